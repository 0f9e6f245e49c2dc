//! The heartbeat: a Lease in the target cluster that the leader renews every few seconds. It is how someone
//! who sees only that cluster can tell that a controller runs, and what it found. It also carries the
//! [`Overview`] of the pools. No hold depends on it.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};
use serde_json::{Value, json};

use crate::{
    api::{Api, Error, Meta, Resource, to_json},
    base::Length,
    installation::{Installation, NAMESPACE_LABEL},
    policy::Overview,
};

const COMPONENT: &str = "heartbeat";
const CONTROLLER: &str = "machine-preserver.io/controller";
const FINDINGS: &str = "machine-preserver.io/findings";
const EVIDENCE: &str = "machine-preserver.io/evidence-problem";
const OVERVIEW: &str = "machine-preserver.io/overview";
const IDLE: &str = "machine-preserver.io/idle";

/// For each part of the guard, what is wrong with it.
pub type Findings = BTreeMap<String, Option<String>>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Heartbeat {
    /// Its version, provider and namespace, in words.
    pub controller: String,
    /// The controller's own.
    pub namespace: String,
    pub has_stopped: bool,
    /// Whether it was `cleanup` that stopped its work.
    pub is_idle: bool,
    pub at: Timestamp,
    /// How long that may be believed.
    pub valid_for: Length,
    pub findings: Findings,
    /// What would keep evidence from being captured.
    pub evidence_problem: Option<String>,
    pub overview: Option<Overview>,
}

impl Heartbeat {
    pub const RENEWAL: Duration = Duration::from_secs(10);
    /// Long enough for a standby to take over from a leader that was killed.
    pub const VALID_FOR: Length = Length::seconds(35);
    /// The finding about the controller's own clock. It is there only while something is wrong.
    pub const OWN_CLOCK: &str = "own-clock";
    /// The finding about the controller's rights in a target cluster that refused it at its start.
    pub const ACCESS: &str = "access";

    /// Whether the controller is running, as far as can be told.
    pub fn is_alive(&self, now: Timestamp) -> bool {
        !self.has_stopped && now <= self.valid_for.after(self.at)
    }

    /// The heartbeats of every installation, the latest first.
    pub async fn all(api: &Api, namespace: &str) -> Result<Vec<Self>, Error> {
        let mut all = Vec::new();
        let leases = Resource::LEASES.within(namespace).of_component(COMPONENT);
        api.list(&leases, |text| all.extend(Self::read(text))).await?;
        all.sort_by_key(|heartbeat| std::cmp::Reverse(heartbeat.at));
        Ok(all)
    }

    fn read(text: &str) -> Option<Self> {
        let Lease { metadata, spec } = serde_json::from_str(text).ok()?;
        let (annotations, spec) = metadata.annotations.zip(spec)?;
        Some(Self {
            namespace: metadata.labels?.remove(NAMESPACE_LABEL)?,
            is_idle: annotations.get(IDLE).is_some_and(|idle| idle == "true"),
            controller: annotations.get(CONTROLLER)?.clone(),
            has_stopped: spec.holder_identity.is_none(),
            at: spec.renew_time?.0,
            valid_for: Length::seconds(spec.lease_duration_seconds?.try_into().ok()?),
            findings: serde_json::from_str(annotations.get(FINDINGS)?).ok()?,
            evidence_problem: annotations.get(EVIDENCE).filter(|text| !text.is_empty()).cloned(),
            overview: annotations.get(OVERVIEW).and_then(|text| serde_json::from_str(text).ok()),
        })
    }

    /// The Lease, to create or to merge.
    fn lease(&self, installation: &Installation) -> Result<Value, Error> {
        let annotations = BTreeMap::from([
            (CONTROLLER.into(), self.controller.clone()),
            (IDLE.into(), self.is_idle.to_string()),
            (FINDINGS.into(), serde_json::to_string(&self.findings)?),
            (EVIDENCE.into(), self.evidence_problem.clone().unwrap_or_default()),
            (OVERVIEW.into(), self.overview.clone().map(Overview::into_text).unwrap_or_default()),
        ]);
        let mut lease = to_json(&Lease {
            metadata: ObjectMeta {
                annotations: Some(annotations),
                ..installation.metadata(&installation.heartbeat_name(), COMPONENT)
            },
            spec: Some(LeaseSpec {
                holder_identity: Some(installation.instance()),
                renew_time: Some(MicroTime(self.at)),
                lease_duration_seconds: Some(self.valid_for.as_seconds().try_into().unwrap_or(i32::MAX)),
                ..LeaseSpec::default()
            }),
        });
        if self.has_stopped {
            // A merge patch removes a field with `null`, which the type cannot say.
            lease["spec"]["holderIdentity"] = Value::Null;
        }
        Ok(lease)
    }

    /// Renews the one that [`Self::write`] has stored, without sending all of it again.
    pub async fn renew(api: &Api, namespace: &str, last: &Meta, now: Timestamp) -> Result<Meta, Error> {
        let change = json!({"spec": {"renewTime": MicroTime(now)}});
        Ok(Meta::of(&api.merge(&Resource::LEASES.within(namespace), last, change).await?)?)
    }

    /// Says in an installation's heartbeat, if it has one, that `cleanup` has made its controller idle.
    pub async fn mark_idle(api: &Api, namespace: &str, installation: &Installation) -> Result<(), Error> {
        let leases = Resource::LEASES.within(namespace);
        let Some(text) = api.get(&leases, &installation.heartbeat_name()).await? else { return Ok(()) };
        let change = json!({"metadata": {"annotations": {IDLE: "true"}}, "spec": {"holderIdentity": null}});
        api.merge(&leases, &Meta::of(&text)?, change).await.map(drop)
    }

    /// Stores it. `last` is what the previous call returned, which saves a read.
    pub async fn write(
        &self,
        api: &Api,
        namespace: &str,
        installation: &Installation,
        last: Option<Meta>,
    ) -> Result<Meta, Error> {
        let (leases, name) = (Resource::LEASES.within(namespace), installation.heartbeat_name());
        let lease = self.lease(installation)?;
        let last = match last {
            None => api.get(&leases, &name).await?.as_deref().map(Meta::of).transpose()?,
            known => known,
        };
        Ok(Meta::of(&api.store(&leases, last.as_ref(), lease).await?)?)
    }
}
