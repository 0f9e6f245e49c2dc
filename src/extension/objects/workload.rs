//! The pods of one shoot: its controller, and the Job that ends its holds.

use std::collections::BTreeMap;

use k8s_openapi::{
    api::{
        apps::v1::{Deployment, DeploymentSpec},
        batch::v1::{Job, JobSpec},
        core::v1::{
            Capabilities, Container, ContainerPort, HTTPGetAction, KeyToPath, PodSecurityContext, PodSpec,
            PodTemplateSpec, Probe, ProjectedVolumeSource, ResourceRequirements, SeccompProfile, SecretProjection,
            SecurityContext, Volume, VolumeMount, VolumeProjection,
        },
    },
    apimachinery::pkg::{
        api::resource::Quantity,
        apis::meta::v1::{LabelSelector, ObjectMeta},
        util::intstr::IntOrString,
    },
};
use serde_json::{Value, json};

use super::{AUTOSCALERS, NAME, custom, metadata, shoot};
use crate::{api::strings, extension::gardener::Cluster, installation::SYSTEM_NAMESPACE};

pub const PORT: i32 = 8080;
/// Where the generic kubeconfig expects the token.
const SHOOT_ACCESS: &str = "/var/run/secrets/gardener.cloud/shoot/generic-kubeconfig";
/// What a controller takes for a small shoot, by the benchmark. The autoscaler raises it for a large one.
const MEMORY: &str = "16Mi";

pub struct Workload<'a> {
    pub namespace: &'a str,
    pub image: &'a str,
    pub cluster: &'a Cluster,
    pub keep_logs: bool,
}

/// The labels that select the pods of a component.
pub fn selector(component: &str) -> Option<BTreeMap<String, String>> {
    metadata("", &[("app.kubernetes.io/component", component)]).labels
}

fn probe(path: &str, failure_threshold: i32) -> Probe {
    let get = HTTPGetAction { path: Some(path.into()), port: IntOrString::Int(PORT), ..HTTPGetAction::default() };
    Probe {
        http_get: Some(get),
        period_seconds: Some(5),
        timeout_seconds: Some(5),
        failure_threshold: Some(failure_threshold),
        ..Probe::default()
    }
}

impl Workload<'_> {
    pub fn deployment(&self) -> Deployment {
        let listen = format!("--listen=:{PORT}");
        let mut command = vec!["run", "--default-drain=force", &listen];
        command.extend(self.keep_logs.then_some("--keep-logs"));
        let controller = Container {
            ports: Some(vec![ContainerPort {
                name: Some("metrics".into()),
                container_port: PORT,
                ..ContainerPort::default()
            }]),
            readiness_probe: Some(probe("/readyz", 3)),
            liveness_probe: Some(probe("/healthz", 12)),
            ..self.container("controller", &command)
        };
        let spec = DeploymentSpec {
            replicas: Some((!self.cluster.is_asleep).into()),
            revision_history_limit: Some(2),
            selector: LabelSelector { match_labels: selector("controller"), match_expressions: None },
            template: self.pod(controller, "Always"),
            ..DeploymentSpec::default()
        };
        // By this label Gardener gives a highly available shoot two replicas, and spreads them.
        let labels = [("high-availability-config.resources.gardener.cloud/type", "controller")];
        Deployment { metadata: metadata("", &labels), spec: Some(spec), status: None }
    }

    pub fn cleanup(&self) -> Job {
        // Restarting in place leaves a log to read.
        let template = self.pod(self.container("cleanup", &["cleanup", "--yes"]), "OnFailure");
        Job {
            metadata: metadata("-cleanup", &[]),
            spec: Some(JobSpec { template, ..JobSpec::default() }),
            status: None,
        }
    }

    fn container(&self, name: &str, command: &[&str]) -> Container {
        let mut args = strings(command);
        args.extend([
            "--provider=gardener".into(),
            format!("--namespace={}", self.namespace),
            format!("--target-kubeconfig={SHOOT_ACCESS}/kubeconfig"),
            format!("--case-namespace={SYSTEM_NAMESPACE}"),
        ]);
        let requests = [("cpu", "5m"), ("memory", MEMORY)].map(|(name, amount)| (name.into(), Quantity(amount.into())));
        Container {
            name: name.into(),
            image: Some(self.image.into()),
            image_pull_policy: Some("IfNotPresent".into()),
            args: Some(args),
            termination_message_policy: Some("FallbackToLogsOnError".into()),
            resources: Some(ResourceRequirements {
                requests: Some(requests.into()),
                ..ResourceRequirements::default()
            }),
            security_context: Some(SecurityContext {
                allow_privilege_escalation: Some(false),
                read_only_root_filesystem: Some(true),
                capabilities: Some(Capabilities { drop: Some(strings(&["ALL"])), add: None }),
                ..SecurityContext::default()
            }),
            volume_mounts: Some(vec![VolumeMount {
                name: "shoot".into(),
                mount_path: SHOOT_ACCESS.into(),
                read_only: Some(true),
                ..VolumeMount::default()
            }]),
            ..Container::default()
        }
    }

    fn pod(&self, container: Container, restart_policy: &str) -> PodTemplateSpec {
        let mut labels = selector(&container.name).unwrap_or_default();
        let egress = [
            "networking.gardener.cloud/to-dns",
            "networking.gardener.cloud/to-runtime-apiserver",
            "networking.resources.gardener.cloud/to-kube-apiserver-tcp-443",
        ];
        labels.extend(egress.map(|key| (key.into(), "allowed".into())));
        let file = |secret: String, key: &str| {
            let items = Some(vec![KeyToPath { key: key.into(), path: key.into(), mode: None }]);
            let secret = Some(SecretProjection { name: secret, items, optional: None });
            VolumeProjection { secret, ..VolumeProjection::default() }
        };
        let files = vec![
            file(self.cluster.generic_kubeconfig.clone(), "kubeconfig"),
            file(format!("{NAME}{}", shoot::ACCESS), "token"),
        ];
        let projected = Some(ProjectedVolumeSource { sources: Some(files), default_mode: None });
        let spec = PodSpec {
            service_account_name: Some(NAME.into()),
            automount_service_account_token: Some(true),
            enable_service_links: Some(false),
            // That of MCM.
            priority_class_name: Some("gardener-system-300".into()),
            restart_policy: Some(restart_policy.into()),
            security_context: Some(PodSecurityContext {
                run_as_non_root: Some(true),
                run_as_user: Some(65532),
                run_as_group: Some(65532),
                seccomp_profile: Some(SeccompProfile { type_: "RuntimeDefault".into(), localhost_profile: None }),
                ..PodSecurityContext::default()
            }),
            containers: vec![container],
            volumes: Some(vec![Volume { name: "shoot".into(), projected, ..Volume::default() }]),
            ..PodSpec::default()
        };
        PodTemplateSpec {
            metadata: Some(ObjectMeta { labels: Some(labels), ..ObjectMeta::default() }),
            spec: Some(spec),
        }
    }
}

pub fn autoscaler() -> Value {
    let spec = json!({
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": NAME},
        "updatePolicy": {"updateMode": "Recreate"},
        "resourcePolicy": {"containerPolicies": [{"containerName": "controller", "controlledValues": "RequestsOnly"}]},
    });
    custom(&AUTOSCALERS, &metadata("", &[]), &spec)
}
