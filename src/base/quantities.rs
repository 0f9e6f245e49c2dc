//! Amounts of machines, CPU, memory and devices.

use serde::{Deserialize, Serialize};

use super::{SmallMap, time::split_where};

/// An amount of each named resource, in thousandths of its unit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources(pub SmallMap<String, u64>);

impl Resources {
    /// The resource of which every machine has one.
    pub const MACHINES: &str = "machines";

    pub fn of_machine(capacity: impl IntoIterator<Item = (String, u64)>) -> Self {
        Self(capacity.into_iter().chain([(Self::MACHINES.to_owned(), 1000)]).collect())
    }

    /// Whether a budget can name this resource: machines, CPU, memory, or an extended resource such as a GPU.
    pub fn is_counted(name: &str) -> bool {
        matches!(name, Self::MACHINES | "cpu" | "memory") || name.contains('/')
    }

    pub fn get(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or(0)
    }

    /// Reads a Kubernetes quantity such as `64`, `500m` or `256Gi`, as thousandths. A huge one saturates.
    pub fn parse_quantity(text: &str) -> Option<u64> {
        let (number, suffix) = split_where(text.trim(), |c| !c.is_ascii_digit() && c != '.');
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return None;
        }
        let whole: u128 = format!("0{whole}").parse().unwrap_or(u128::MAX);
        let attos: u128 = format!("{fraction:0<18.18}").parse().ok()?;
        let power = |units: [&str; 6]| (1..).zip(units).find_map(|(power, unit)| (unit == suffix).then_some(power));
        let thousandths: u128 = match (suffix, power(["k", "M", "G", "T", "P", "E"])) {
            ("m", _) => 1,
            ("", _) => 1000,
            (_, Some(power)) => 1000_u128.pow(power + 1),
            _ => match power(["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]) {
                Some(power) => 1000 * 1024_u128.pow(power),
                None => 10_u128.saturating_pow(suffix.strip_prefix(['e', 'E'])?.parse().ok()?).saturating_mul(1000),
            },
        };
        let of_fraction = attos.saturating_mul(thousandths).div_ceil(10_u128.pow(18));
        Some(whole.saturating_mul(thousandths).saturating_add(of_fraction).try_into().unwrap_or(u64::MAX))
    }

    /// Prints thousandths as a Kubernetes quantity.
    pub fn format_quantity(thousandths: u64) -> String {
        if !thousandths.is_multiple_of(1000) {
            return format!("{thousandths}m");
        }
        let units = thousandths / 1000;
        [(40, "Ti"), (30, "Gi"), (20, "Mi")]
            .into_iter()
            .find(|(bits, _)| units > 0 && units.trailing_zeros() >= *bits)
            .map_or_else(|| units.to_string(), |(bits, suffix)| format!("{}{suffix}", units >> bits))
    }
}
