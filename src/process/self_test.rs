//! Proves by dry run that the guard is in force, and looks for what would keep evidence from being captured.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use backon::{BackoffBuilder, ExponentialBuilder};
use jiff::Timestamp;

use super::{heartbeat::Heartbeats, subject};
use crate::{
    api::{Clusters, Error, pauses},
    base::Length,
    capture,
    guard::{Guard, GuardRules, probe, shared},
    heartbeat::{Findings, Heartbeat},
    install,
    installation::{Installation, Side},
    provider::Provider,
    telemetry::Metrics,
};

/// An API server renews its Lease every ten seconds.
const CLOCK_TOLERANCE: Length = Length::minutes(1);
/// A new policy takes a moment to come into force, so a failure this soon after the start is not reported.
const INSTALL_GRACE: Duration = Duration::from_secs(3);
const FIRST_RETRY: Duration = Duration::from_millis(250);
const PAUSES: ExponentialBuilder = pauses(FIRST_RETRY, Duration::from_mins(2));

pub struct SelfTest {
    pub clusters: Clusters,
    pub installation: Installation,
    pub rules: GuardRules,
    pub metrics: Arc<Metrics>,
    pub heartbeats: Arc<Heartbeats>,
    pub evidence: (capture::Names, capture::Options),
    /// Is there for as long as our rights in the target cluster have not been found complete.
    pub unchecked: Option<Arc<dyn Provider>>,
}

impl SelfTest {
    pub async fn repeat(mut self, interval: Duration) -> Infallible {
        let (mut before, mut pauses, started) = (Findings::new(), PAUSES.build(), Instant::now());
        let mut evidence_problem = None;
        loop {
            let mut findings = self.examine_guard().await;
            if let Some(provider) = &self.unchecked {
                let checked = install::check_target(&self.installation, &**provider, &self.clusters.target).await;
                self.unchecked.take_if(|_| checked.is_ok());
                findings.insert(Heartbeat::ACCESS.into(), checked.err().map(|error| format!("{error:#}")));
            }
            let is_sound = findings.values().all(Option::is_none);
            if !is_sound && started.elapsed() < INSTALL_GRACE {
                tokio::time::sleep(FIRST_RETRY).await;
                continue;
            }
            for (guard, problem) in &findings {
                self.metrics.guard_is_in_force(guard, problem.is_none());
                match problem {
                    _ if before.get(guard) == Some(problem) => {}
                    Some(problem) => tracing::error!(guard, problem, "the guard is not in force"),
                    None => tracing::info!(guard, "the guard is in force"),
                }
            }
            let mut heartbeat = self.heartbeat_for(&findings);
            if let Some(problem) = self.examine_own_clock() {
                tracing::warn!("{problem}");
                heartbeat.findings.insert(Heartbeat::OWN_CLOCK.into(), Some(problem));
            }
            heartbeat.evidence_problem =
                install::evidence_problem(&self.clusters.target, &self.evidence.0, &self.evidence.1).await;
            if let Some(problem) =
                heartbeat.evidence_problem.as_ref().filter(|_| heartbeat.evidence_problem != evidence_problem)
            {
                tracing::warn!(problem, "evidence cannot be captured in full. Holds go on");
            }
            evidence_problem.clone_from(&heartbeat.evidence_problem);
            self.heartbeats.set(heartbeat);
            let is_sound = is_sound && evidence_problem.is_none();
            if is_sound {
                pauses = PAUSES.build();
            }
            let pause = if is_sound { None } else { pauses.next() };
            tokio::time::sleep(pause.map_or(interval, |pause| pause.min(interval))).await;
            before = findings;
        }
    }

    fn heartbeat_for(&self, findings: &Findings) -> Heartbeat {
        let (version, provider) = (env!("CARGO_PKG_VERSION"), self.installation.provider.name());
        Heartbeat {
            controller: format!("machine-preserver {version} for {provider} in {}", self.installation.namespace),
            has_stopped: false,
            at: self.clusters.control.clock().now(),
            valid_for: Heartbeat::VALID_FOR,
            namespace: self.installation.namespace.clone(),
            is_idle: false,
            findings: findings.clone(),
            evidence_problem: None,
            overview: None,
        }
    }

    async fn examine_guard(&self) -> Findings {
        let mut findings = Findings::from([("clock".into(), None)]);
        for guard in Guard::all(&self.rules) {
            let cluster = guard.side().name();
            let ticking =
                self.probe(guard, CLOCK_TOLERANCE.before(self.clusters.api(guard.side()).clock().now())).await;
            let is_ticking = matches!(ticking, Ok(Some(_)));
            let answer =
                if guard.has_clock() && !is_ticking { self.probe(guard, Timestamp::UNIX_EPOCH).await } else { ticking };
            let problem = match &answer {
                Ok(Some(_)) => None,
                Ok(None) => Some(format!(
                    "its policy or binding is missing in the {cluster} cluster{}. Apply what `machine-preserver manifests` prints",
                    if guard.has_clock() {
                        ", or kube-system has no API server identity Lease to serve as its clock"
                    } else {
                        ""
                    }
                )),
                Err(error) => Some(format!("the test failed: {error}")),
            };
            if guard.has_clock() && !is_ticking {
                let why = if problem.is_none() {
                    "is over a minute behind. Holds work, but if the controller goes down, held machines stay protected past \
                     their deadlines. That ends when the API servers next restart"
                } else {
                    "cannot be read"
                };
                findings.insert("clock".into(), Some(format!("its clock in the {cluster} cluster {why}")));
            }
            if let Some(rules) = self.rules.deletion.as_ref().filter(|_| guard == Guard::Deletion) {
                let subject = answer.ok().flatten();
                findings.insert(
                    "subject".into(),
                    subject::examine(&self.clusters.control, rules, subject.as_deref()).await,
                );
            }
            findings.insert(guard.name().into(), problem);
        }
        findings
    }

    fn examine_own_clock(&self) -> Option<String> {
        let skew = self.clusters.control.clock().skew();
        let length = Length::seconds(skew.abs().as_secs().try_into().unwrap_or(u32::MAX));
        let side = if skew.is_negative() { "behind" } else { "ahead of" };
        (!skew.is_zero()).then(|| {
            format!("the controller's clock is {length} {side} the API server's. Holds go by the server's time; mend the skew")
        })
    }

    /// The guard's subject, if the policy refused the probe: our own, or else the one that a seed shares.
    async fn probe(&self, guard: Guard, clock_after: Timestamp) -> Result<Option<String>, Error> {
        let api = self.clusters.api(guard.side());
        let answer = probe::send(api, guard.probe(&self.installation, &self.rules, clock_after)).await?;
        if answer.is_none() && self.rules.may_be_shared && guard.side() == Side::Control {
            return probe::send(api, shared::shared_probe(guard, &self.installation.namespace, clock_after)).await;
        }
        Ok(answer)
    }
}
