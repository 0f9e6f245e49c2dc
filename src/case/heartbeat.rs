//! The heartbeat: a Lease in the target cluster that the leader renews after each test of the guard. It is how someone
//! who sees only that cluster can tell that a controller runs, and what it found. Nothing else depends on it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::store::{labels, select};
use crate::{
    api::{Api, Error, Meta, PatchKind, Resource, parse_time},
    hold::Length,
    installation::Installation,
};

const COMPONENT: &str = "heartbeat";
const CONTROLLER: &str = "machine-preserver.io/controller";
const FINDINGS: &str = "machine-preserver.io/findings";

/// For each part of the guard, what is wrong with it.
pub type Findings = BTreeMap<String, Option<String>>;

/// What a controller last said of itself.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    /// Its version, provider and namespace, in words.
    pub controller: String,
    /// Whether it was shutting down.
    pub has_stopped: bool,
    /// When it said so.
    pub at: Timestamp,
    /// How long that may be believed.
    pub valid_for: Length,
    /// What its test of the guard found.
    pub findings: Findings,
}

impl Heartbeat {
    /// The one finding that is not about the guard. It is there only while something is wrong.
    pub(crate) const OWN_CLOCK: &str = "own-clock";

    /// The name of an installation's Lease.
    pub fn name(installation: &Installation) -> String {
        installation.heartbeat_name()
    }

    /// Whether the controller is running, as far as can be told.
    pub fn is_alive(&self, now: Timestamp) -> bool {
        !self.has_stopped && now <= self.valid_for.after(self.at)
    }

    /// The heartbeats of every installation, the latest first.
    ///
    /// # Errors
    /// If they cannot be listed.
    pub async fn all(api: &Api, namespace: &str) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        let leases = select(Resource::LEASES.within(namespace), COMPONENT, None);
        api.list(&leases, |text| all.extend(Self::read(text))).await?;
        all.sort_by_key(|heartbeat| std::cmp::Reverse(heartbeat.at));
        Ok(all)
    }

    fn read(text: &str) -> Option<Self> {
        let lease: Value = serde_json::from_str(text).ok()?;
        let spec = &lease["spec"];
        Some(Self {
            controller: lease["metadata"]["annotations"][CONTROLLER].as_str()?.into(),
            has_stopped: spec["holderIdentity"].is_null(),
            at: parse_time(spec["renewTime"].as_str())?,
            valid_for: Length::seconds(spec["leaseDurationSeconds"].as_u64()?.try_into().ok()?),
            findings: serde_json::from_str(lease["metadata"]["annotations"][FINDINGS].as_str()?).ok()?,
        })
    }

    /// Stores it. `last` is what the previous call returned, which saves a read.
    ///
    /// # Errors
    /// If a call fails.
    pub async fn write(
        &self,
        api: &Api,
        namespace: &str,
        installation: &Installation,
        last: Option<Meta>,
    ) -> Result<Meta, Error> {
        let (leases, name) = (Resource::LEASES.within(namespace), Self::name(installation));
        let lease = json!({
            "apiVersion": leases.api_version(),
            "kind": leases.kind,
            "metadata": {
                "name": name,
                "labels": labels(installation, COMPONENT),
                "annotations": {CONTROLLER: self.controller, FINDINGS: serde_json::to_string(&self.findings)?},
            },
            "spec": {
                "holderIdentity": (!self.has_stopped).then(|| installation.instance()),
                "renewTime": format!("{:.6}", self.at),
                "leaseDurationSeconds": i32::try_from(self.valid_for.as_seconds()).unwrap_or(i32::MAX),
            },
        });
        let last = match last {
            None => api.get(&leases.path_of(&name)).await?.as_deref().map(Meta::of).transpose()?,
            known => known,
        };
        let stored = match last {
            Some(meta) => api.patch(&leases.path_of(&name), PatchKind::Merge, &meta.version, lease).await?,
            None => api.create(&leases.path(), &lease, false).await?,
        };
        Ok(Meta::of(&stored)?)
    }
}
