//! What holds have cost.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Serialize;

use super::period::Period;
use crate::{
    base::Resources,
    case::{Case, CaseFile},
};

/// Which holds, and which part of each, a command is about.
#[derive(Clone, Copy, Default)]
pub struct Filter<'a> {
    pub owner: Option<&'a str>,
    pub pool: Option<&'a str>,
    pub period: Period,
    pub now: Timestamp,
}

impl Filter<'_> {
    /// The stretches of a hold that pass, each with its owner and its hours. Time without an owner has the empty name.
    pub fn shares<'c>(&self, case: &'c Case) -> Vec<(&'c str, f64)> {
        let last = case.end.as_ref().map_or(self.now, |end| end.at).max(case.start);
        let mut starts: Vec<_> = case
            .holders
            .iter()
            .map(|holder| (holder.owner.as_deref().unwrap_or_default(), holder.since.min(last)))
            .collect();
        starts.extend(starts.is_empty().then_some(("", case.start)));
        let ends = starts.iter().skip(1).map(|(_, since)| *since).chain([last]);
        let is_wanted = |owner: &str| {
            self.pool.is_none_or(|pool| pool == case.pool)
                && self.owner.is_none_or(|wanted| wanted.trim().to_lowercase() == owner.to_lowercase())
        };
        let stretches = starts.iter().zip(ends).filter(|((owner, _), _)| is_wanted(owner));
        let share = |((owner, start), end): (&(&'c str, Timestamp), Timestamp)| {
            let (start, end) = self.period.clip(*start, end)?;
            Some((*owner, start.duration_until(end).as_secs_f64().max(0.0) / 3600.0))
        };
        stretches.filter_map(share).collect()
    }

    /// An unreadable file passes every filter, so that it is still listed.
    pub fn passes(&self, file: &CaseFile) -> bool {
        file.case.as_ref().ok().is_none_or(|case| !self.shares(case).is_empty())
    }
}

#[derive(Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Hours<'a> {
    pub by_pool: BTreeMap<&'a str, f64>,
    pub by_owner: BTreeMap<&'a str, f64>,
}

/// The three sums have the same pools and owners as keys.
#[derive(Debug, Default, Serialize)]
pub struct Sums<'a> {
    #[serde(rename = "machineHours")]
    pub machines: Hours<'a>,
    #[serde(rename = "cpuHours")]
    pub cpus: Hours<'a>,
    #[serde(rename = "gpuHours")]
    pub gpus: Hours<'a>,
}

impl<'a> Sums<'a> {
    pub fn of(files: &'a [CaseFile], filter: &Filter) -> Self {
        let mut sums = Self::default();
        for case in files.iter().flat_map(|file| &file.case).filter(|case| case.is_of_hold()) {
            let size = case.size.as_ref();
            let (cpus, gpus) = (count(size, |name| name == "cpu"), count(size, is_gpu));
            for (owner, share) in filter.shares(case) {
                for (hours, units) in [(&mut sums.machines, 1.0), (&mut sums.cpus, cpus), (&mut sums.gpus, gpus)] {
                    *hours.by_pool.entry(&case.pool).or_default() += units * share;
                    *hours.by_owner.entry(owner).or_default() += units * share;
                }
            }
        }
        sums
    }
}

/// As the device plugins of NVIDIA, AMD and Intel name whole GPUs.
fn is_gpu(resource: &str) -> bool {
    resource.ends_with("/gpu") || matches!(resource, "gpu.intel.com/i915" | "gpu.intel.com/xe")
}

fn count(size: Option<&Resources>, is_counted: impl Fn(&str) -> bool) -> f64 {
    let counted = size.into_iter().flat_map(|size| size.0.iter()).filter(|(name, _)| is_counted(name));
    counted.fold(0.0, |sum, (_, thousandths)| sum + f64::from(u32::try_from(*thousandths).unwrap_or(u32::MAX)) / 1000.0)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// On 8 CPUs and 4 GPUs: ann's from the 4th at 17:00, and ben's from the 5th at 09:00 to the 7th at 09:00.
    fn file() -> CaseFile {
        let size = json!({"size": {"cpu": 8000, "nvidia.com/gpu": 4000, "example.com/fpga": 1000}});
        let data = json!({"case.json": include_str!("../../case/golden/v1.json"), "supplement.json": size.to_string()});
        CaseFile::parse(&json!({"metadata": {}, "data": data}).to_string()).unwrap()
    }

    fn between(since: &str, until: &str) -> Filter<'static> {
        let day = |day: &str| format!("2030-01-{day}:00:00Z").parse().ok();
        Filter { period: Period { since: day(since), until: day(until) }, ..Filter::default() }
    }

    #[test]
    fn each_owner_pays_for_their_own_part_of_the_period() {
        let files = [file()];
        assert_eq!(
            serde_json::to_value(Sums::of(&files, &between("05T00", "06T00"))).unwrap(),
            json!({
                "machineHours": {"byPool": {"gpu": 24.0}, "byOwner": {"ann": 9.0, "ben": 15.0}},
                "cpuHours": {"byPool": {"gpu": 192.0}, "byOwner": {"ann": 72.0, "ben": 120.0}},
                "gpuHours": {"byPool": {"gpu": 96.0}, "byOwner": {"ann": 36.0, "ben": 60.0}},
            })
        );
        let anns = Sums::of(&files, &Filter { owner: Some("Ann"), ..Filter::default() });
        assert_eq!(
            serde_json::to_value(anns.machines).unwrap(),
            json!({"byPool": {"gpu": 16.0}, "byOwner": {"ann": 16.0}})
        );
    }

    #[test]
    fn a_hold_passes_only_if_one_stretch_of_it_fits_every_filter() {
        assert!(between("07T08", "09T00").passes(&file()));
        for filter in [
            between("07T09", "09T00"),
            between("01T00", "04T17"),
            Filter { owner: Some("ann"), ..between("06T00", "09T00") },
            Filter { pool: Some("web"), ..Filter::default() },
        ] {
            assert!(!filter.passes(&file()));
        }
    }
}
