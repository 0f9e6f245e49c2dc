//! The memory that many policies take, whose statuses are much larger than their specs.

use anyhow::Result;
use serde_json::{Value, json};

use super::Setup;
use crate::bench::fleet::for_each;
use crate::bench::table::Line;
use crate::bench::watch::{Seen, Sightings};
use crate::{Kind, Object};

/// The status of a policy for every pool describes each of these.
const SHARED_POOLS: u32 = 25;

pub(super) async fn both_shapes(setup: &mut Setup<'_>, policies: u32) -> Result<Vec<Line>> {
    setup.fleet.add_pools(SHARED_POOLS, 1).await?;
    let general = peak(setup, (0..policies).map(|_| json!({"timeout": "48h"}))).await?;

    let setup = &mut Setup::start(setup.binary, false).await?;
    let pools = setup.fleet.add_pools(policies, 1).await?;
    let named = peak(setup, pools.iter().map(|pool| json!({"pools": [pool.name], "timeout": "48h"}))).await?;
    Ok(vec![
        Line::policies(&format!("{policies} policies that each name a pool"), policies, named),
        Line::policies(&format!("{policies} policies for all of {SHARED_POOLS} pools"), SHARED_POOLS, general),
    ])
}

/// The higher peak of two controllers, in KiB: one writes every status, and the next finds them there. Both are
/// scraped.
async fn peak(setup: &Setup<'_>, specs: impl Iterator<Item = Value>) -> Result<u32> {
    let api = setup.world.control();
    let policy = |(number, spec)| json!({"metadata": {"name": format!("policy-{number}")}, "spec": spec});
    let policies: Vec<Value> = specs.enumerate().map(policy).collect();
    for_each(&policies, |policy| api.create(Kind::PRESERVATION_POLICY, policy.clone())).await?;
    let mut described = Sightings::start(api, Kind::PRESERVATION_POLICY, Seen::is_observed).await?;

    let mut peak = 0;
    for _ in 0..2 {
        let subject = setup.start_controller().await?;
        for policy in &policies {
            described.time_of(policy.name()).await?;
        }
        subject.until_quiet().await?;
        peak = peak.max(subject.controller().peak_kibibytes()?);
    }
    Ok(peak)
}
