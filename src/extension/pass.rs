//! One look at one shoot: it does what the `Extension` calls for, and reports on it.

use std::time::Duration;

use anyhow::Context;
use serde_json::{Value, json};
use tokio::sync::watch;

use super::{
    config::Config,
    constraints::{self, Wanted},
    gardener::{Cluster, EXTENSIONS, Extension, FINALIZER, Finding, OPERATION, OperationType, Status},
    health,
    holds::{Holds, held_machines},
    names::{CHARTS_CONTROLLER, TYPE},
    objects::{DEPLOYMENTS, Object, Objects},
    operation::{self, Due, Progress},
    policies::Policies,
    seed::{Seed, Write},
    teardown::Teardown,
};
use crate::{api::PatchKind, hold::Lifecycle, provider::MACHINES};

/// When the shoot needs the next look, if no watch asks for one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// It waits for something that no watch shows.
    Soon,
    Later,
    /// It has no `Extension` of ours.
    Never,
}

pub struct Pass<'a> {
    seed: &'a Seed,
    namespace: &'a str,
    extension: Extension,
    cluster: Cluster,
    constraints: &'a watch::Sender<Option<Wanted>>,
}

pub async fn look(seed: &Seed, namespace: &str, constraints: &watch::Sender<Option<Wanted>>) -> anyhow::Result<Next> {
    let text = seed.api.get(&EXTENSIONS.within(namespace), TYPE).await.context("cannot read the Extension")?;
    let extension: Option<Extension> = text.as_deref().map(serde_json::from_str).transpose()?;
    let Some(extension) = extension.filter(Extension::is_ours) else { return Ok(Next::Never) };
    let cluster = seed.cluster(namespace).await?;
    let mut pass = Pass { seed, namespace, extension, cluster, constraints };
    match operation::due(&pass.extension) {
        Due::Operation(kind) => pass.operate(kind).await,
        Due::Upkeep => pass.upkeep().await,
        Due::Moved => pass.write_metadata(Finalizer::Off, &["migrate"]).await.map(|()| Next::Later),
        Due::Nothing => Ok(Next::Later),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Finalizer {
    On,
    Off,
}

impl Pass<'_> {
    async fn operate(&mut self, kind: OperationType) -> anyhow::Result<Next> {
        let is_ending = matches!(kind, OperationType::Migrate | OperationType::Delete);
        // The status first: without the annotation, gardenlet could take the last success for this one.
        self.write_status(operation::begun(&self.extension, kind, self.seed.now())).await?;
        if !is_ending {
            self.write_metadata(Finalizer::On, &["reconcile"]).await?;
        }

        let mut status = self.extension.status.clone();
        let age = operation::age(&status, self.seed.now());
        let teardown = Teardown { seed: self.seed, namespace: self.namespace, cluster: &self.cluster, age };
        let outcome = match kind {
            OperationType::Migrate => teardown.migrate().await,
            OperationType::Delete => teardown.delete(self.constraints).await,
            _ => self.reconcile(&mut status, age).await,
        };
        let failing = outcome.as_ref().err().map(|error| Progress::Failing(format!("{error:#}")));
        if let Some(progress) = outcome.as_ref().ok().or(failing.as_ref()) {
            operation::report(&self.extension, &mut status, progress, self.seed.now());
        }
        self.write_status(status).await?;

        let Progress::Done(description) = outcome? else { return Ok(Next::Soon) };
        tracing::info!(operation = ?kind, description, "an operation has succeeded");
        let finalizer = if is_ending { Finalizer::Off } else { Finalizer::On };
        self.write_metadata(finalizer, &["restore", "migrate"]).await?;
        Ok(Next::Soon)
    }

    async fn reconcile(&self, status: &mut Status, age: Duration) -> anyhow::Result<Progress> {
        // Once it waits for a hibernation, it has written everything.
        let write = if operation::is_waiting(status) { Write::IfOutdated } else { Write::Always };
        self.keep_all(status, write).await?;
        if self.cluster.lifecycle != Lifecycle::Hibernating || self.cluster.is_asleep {
            return Ok(Progress::Done("The controller's objects are written".into()));
        }
        // Once we succeed, Gardener stops MCM without waiting for a machine that no set counts.
        let holds = Holds::among(&self.seed.api, MACHINES, self.namespace).await?;
        holds.hurry_detached(&self.seed.api, self.namespace).await?;
        let Some(left) = holds.unfinished() else {
            return Ok(Progress::Done("Every hold has ended for the hibernation".into()));
        };
        // Gardener starts a stopped MCM only after it has waited for us.
        Ok(if self.seed.manager_runs(self.namespace).await? == Some(false) {
            Progress::Done(format!("MCM is stopped, so the hibernation does not wait for {left}"))
        } else if age < self.seed.hibernation_wait {
            Progress::Waiting(format!("Hibernation waits for {left}"))
        } else {
            Progress::Failing(format!(
                "MCM has not deleted {left}, and that VM would run until the Shoot wakes. MCM's log says why"
            ))
        })
    }

    async fn upkeep(&mut self) -> anyhow::Result<Next> {
        let mut status = self.extension.status.clone();
        let outcome =
            self.keep_all(&mut status, if self.cluster.is_staying() { Write::IfOutdated } else { Write::Never }).await;
        if let Err(error) = &outcome {
            health::unwritten(error).enter(&mut status.conditions, self.seed.now());
        }
        self.write_status(status).await?;
        outcome
    }

    /// Writes the shoot's objects, and enters their health into `status`.
    async fn keep_all(&self, status: &mut Status, write: Write) -> anyhow::Result<Next> {
        let (seed, namespace) = (self.seed, self.seed.namespace(self.namespace).await?);
        let mut findings = Vec::new();
        if write != Write::Never {
            // The guard and the policies come first, so that the controller's first verdict is by them.
            seed.label(&namespace, Some("true")).await?;
            findings.push(self.keep_policies(status).await?);
        }
        let objects = Objects::new(seed, &namespace, &self.cluster, &Config::stored(&status.state))?;
        for object in objects.roles.iter().chain(&objects.secrets) {
            seed.keep(object, write).await?;
        }
        let managed_resource = self.keep_managed_resource(&objects.managed_resource, write).await?;
        let deployment = seed.keep(&objects.deployment, write).await?;
        let mut problem = None;
        for object in seed.served(objects.extras).await? {
            problem = problem.or(seed.keep(&object, write).await.err().map(|error| format!("{error:#}")));
        }
        let is_complete = problem.is_none();
        findings.push(health::extras(problem));

        // A probe looks like a write, so an idle shoot sends none. Its controller goes on testing the guard.
        let is_proven = |kind: &str, state: &str| kind == health::CONTROL_PLANE && state == "True";
        let was_proven = status.conditions.iter().any(|stored| is_proven(&stored.kind, &stored.status));
        let is_guarded = (was_proven && write != Write::Always) || seed.is_guarded(self.namespace).await?;
        findings.extend(match (self.cluster.is_asleep, is_guarded) {
            (true, _) => health::asleep(),
            (false, true) => [health::controller(&deployment), health::shoot_side(&managed_resource)],
            (false, false) => [health::unguarded(), health::shoot_side(&managed_resource)],
        });
        for finding in &findings {
            finding.enter(&mut status.conditions, seed.now());
        }
        if write == Write::Never {
            // So that they are written afresh when a move is over.
            self.constraints.send_replace(None);
        } else {
            self.want_constraints(findings, write).await?;
        }
        Ok(if is_guarded && is_complete { Next::Later } else { Next::Soon })
    }

    /// Gardener removes it before it asks us for a deletion or a move, and waits until it is gone. By then the
    /// `Cluster` says why, though it may not have when this look began.
    async fn keep_managed_resource(&self, object: &Object, write: Write) -> anyhow::Result<Value> {
        if write != Write::IfOutdated {
            return self.seed.keep(object, write).await;
        }
        let stored = self.seed.keep(object, Write::Never).await?;
        if object.is_stored_as(&stored) || !self.seed.cluster(self.namespace).await?.is_staying() {
            return Ok(stored);
        }
        self.seed.keep(object, Write::Always).await
    }

    async fn keep_policies(&self, status: &mut Status) -> anyhow::Result<Finding> {
        let mut last_good = Config::stored(&status.state);
        last_good.inherit_from(&self.seed.read(&DEPLOYMENTS.within(self.namespace), CHARTS_CONTROLLER).await?);
        let follow = async {
            let policies = Policies::read(&self.seed.api, self.namespace).await?;
            policies.follow(&self.extension.spec.provider_config, last_good).await
        };
        let outcome = follow.await.context("cannot write the policies")?;
        status.state = outcome.in_force.to_json();
        Ok(health::config(outcome.problem, &outcome.in_force.unknown_names(&self.cluster)))
    }

    async fn want_constraints(&self, mut findings: Vec<Finding>, write: Write) -> anyhow::Result<()> {
        findings.retain(|finding| finding.kind == health::CONFIG && !finding.is_true);
        let holds = Holds::among(&self.seed.api, held_machines(), self.namespace).await?;
        findings.extend(constraints::about(&holds.running()));
        let wanted = Some(Wanted { shoot: self.cluster.shoot.clone(), findings });
        self.constraints
            .send_if_modified(|old| std::mem::replace(old, wanted.clone()) != wanted || write == Write::Always);
        Ok(())
    }

    async fn write_status(&mut self, status: Status) -> anyhow::Result<()> {
        if status == self.extension.status {
            return Ok(());
        }
        self.patch(PatchKind::Status, json!({"status": status})).await
    }

    /// Also removes the annotation of the operation, if it is one of `answered`.
    async fn write_metadata(&mut self, finalizer: Finalizer, answered: &[&str]) -> anyhow::Result<()> {
        let mut metadata = serde_json::Map::new();
        if self.extension.has_finalizer() != (finalizer == Finalizer::On) {
            let others =
                self.extension.metadata.finalizers.iter().map(String::as_str).filter(|name| *name != FINALIZER);
            metadata
                .insert("finalizers".into(), others.chain((finalizer == Finalizer::On).then_some(FINALIZER)).collect());
        }
        if self.extension.annotation(OPERATION).is_some_and(|asked| answered.contains(&asked)) {
            metadata.insert("annotations".into(), json!({OPERATION: null}));
        }
        if metadata.is_empty() { Ok(()) } else { self.patch(PatchKind::Main, json!({"metadata": metadata})).await }
    }

    /// Refused if gardenlet has asked for something else meanwhile.
    async fn patch(&mut self, kind: PatchKind, change: Value) -> anyhow::Result<()> {
        let stored =
            self.seed.api.patch(&EXTENSIONS.within(self.namespace), TYPE, kind, self.extension.version(), change).await;
        self.extension = serde_json::from_str(&stored.context("cannot write the Extension")?)?;
        Ok(())
    }
}
