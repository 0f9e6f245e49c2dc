//! The settings that a worker pool carries in its `MachineDeployment`s, one for each zone.

use std::str::FromStr;

use crate::{
    base::{Length, MONTHS_ADVICE, looks_like_months, printable, truncated},
    hold::{Layer, Rank, Source, Values},
    model::{Fleet, Machine},
};

pub const POOL_TIMEOUT: &str = "machine-preserver.io/pool-timeout";
pub const POOL_COUNT: &str = "machine-preserver.io/pool-auto-preserve-max";
pub const MCM_TIMEOUT: &str = "machinePreserveTimeout";
pub const MCM_COUNT: &str = "autoPreserveFailedMachineMax";
pub const CLASS: &str = "class";
pub const ORCHESTRATION: &str = "orchestrationType";
pub const NO_HEALTH_TIMEOUT: &str = "disableHealthTimeout";

/// One setting of a machine's own deployment.
pub fn of<'a>(fleet: &'a Fleet, machine: &Machine, key: &str) -> Option<&'a str> {
    fleet.deployment_of(machine)?.settings.iter().find(|(name, _)| *name == key).map(|(_, text)| text.as_str())
}

pub fn layers(fleet: &Fleet, pool: &str) -> Vec<Layer> {
    // Gardener splits MCM's count over the zones, and repeats an annotation in each. While the zones disagree, in
    // the middle of an update, the larger value keeps more.
    let sum: fn(u32, u32) -> u32 = u32::saturating_add;
    [
        (Rank::PoolAnnotation, POOL_TIMEOUT, POOL_COUNT, u32::max as fn(u32, u32) -> u32),
        (Rank::PoolField, MCM_TIMEOUT, MCM_COUNT, sum),
    ]
    .into_iter()
    .map(|(rank, timeout, count, combine)| {
        let mut problems = Vec::new();
        let timeouts: Vec<Length> = read(fleet, pool, timeout, "a length such as 72h", &mut problems);
        let counts: Vec<u32> = read(fleet, pool, count, "a whole number, 0 or more", &mut problems);
        problems.dedup();
        let values = Values {
            timeout: timeouts.into_iter().max().filter(|length| *length > Length::ZERO),
            auto_preserve_max: counts.into_iter().reduce(combine),
            ..Values::default()
        };
        Layer { source: Source { rank, created: None, name: pool.into() }, position: None, values, problems }
    })
    .collect()
}

fn written<'a>(fleet: &'a Fleet, pool: &'a str, key: &'a str) -> impl Iterator<Item = &'a String> {
    let zones = fleet.deployments.values().filter(move |deployment| &*deployment.pool == pool);
    zones.flat_map(|deployment| &deployment.settings).filter(move |(name, _)| *name == key).map(|(_, text)| text)
}

fn read<T: FromStr>(fleet: &Fleet, pool: &str, key: &str, expected: &str, problems: &mut Vec<String>) -> Vec<T> {
    written(fleet, pool, key)
        .filter_map(|text| {
            let value = text.trim().parse().ok().filter(|_| !looks_like_months(text));
            if value.is_none() {
                let why = if looks_like_months(text) { MONTHS_ADVICE.into() } else { format!("expected {expected}") };
                problems.push(format!("cannot read {key}=\"{}\": {why}", printable(truncated(text, 64))));
            }
            value
        })
        .collect()
}
