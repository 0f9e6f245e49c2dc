//! The collector's `DaemonSet`, and what its pods need to be admitted and reached.

use serde_json::{Value, json};

use crate::{
    api::to_json,
    capture::{KEYS_ANNOTATION, Names, protocol::PORT},
    guard::collectors::COLLECTOR_NAME,
    hold::keys,
    installation::{SYSTEM_NAMESPACE, metadata},
};

const COMPONENT: &str = "collector";
/// A kubelet that is short of memory or disk admits only critical pods, and evicts all others.
const PRIORITY: &str = "system-node-critical";

pub fn objects(names: &Names, image: &str, kubelet_dir: &str) -> Vec<Value> {
    let Names { installation, namespace } = names;
    let name = [COLLECTOR_NAME, &installation.namespace].into_iter().chain(installation.cluster_name.as_deref());
    let mut of_set = to_json(&installation.metadata(&name.collect::<Vec<_>>().join("-"), COMPONENT));
    let mut labels = of_set["labels"].clone();
    // No selector of the controller's own pods may match these.
    labels["app.kubernetes.io/name"] = COLLECTOR_NAME.into();
    of_set["namespace"] = namespace.as_str().into();
    // A pod on a dead node is never ready, which is no fault of the installation.
    of_set["annotations"] = json!({"resources.gardener.cloud/skip-health-check": "true", "argocd.argoproj.io/ignore-healthcheck": "true",
        "argocd.argoproj.io/sync-wave": "1"});
    let daemon_set = json!({"apiVersion": "apps/v1", "kind": "DaemonSet", "metadata": of_set, "spec": {
        "selector": {"matchLabels": labels},
        "revisionHistoryLimit": 1,
        "updateStrategy": {"rollingUpdate": {"maxUnavailable": "100%"}},
        "template": {
            "metadata": {"labels": labels, "annotations": {KEYS_ANNOTATION: names.keys()}},
            "spec": pod(names, image, kubelet_dir),
        },
    }});

    let metadata = metadata(&installation.cluster_wide_name("collector-pods"), Some(namespace), COMPONENT);
    let admitting = if namespace == SYSTEM_NAMESPACE {
        // Gardener can deny all traffic there. The API server calls from outside the cluster, and so is the store.
        let ingress = json!([{"ports": [{"port": PORT, "protocol": "TCP"}]}]);
        let spec = json!({"podSelector": {"matchLabels": labels}, "policyTypes": ["Ingress", "Egress"], "ingress": ingress, "egress": [{}]});
        json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "metadata": metadata, "spec": spec})
    } else {
        // GKE admits a critical pod only into a namespace that has a quota for them.
        let scope = json!({"scopeName": "PriorityClass", "operator": "In", "values": [PRIORITY]});
        let spec = json!({"hard": {"pods": "1M"}, "scopeSelector": {"matchExpressions": [scope]}});
        json!({"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec})
    };
    vec![admitting, daemon_set]
}

fn pod(names: &Names, image: &str, kubelet_dir: &str) -> Value {
    // Only the two folders in which it keeps files can be written.
    let paths = [("host", "/", true), ("logs", "/var/log", false), ("kubelet", kubelet_dir, false)];
    let volumes = paths.map(|(name, path, _)| json!({"name": name, "hostPath": {"path": path, "type": "Directory"}}));
    let mounts = paths.map(|(name, path, is_read_only)| {
        let place = format!("/host{}", path.trim_end_matches('/'));
        // Without the propagation, it would pin every volume that was mounted when it started.
        json!({"name": name, "mountPath": place, "readOnly": is_read_only, "mountPropagation": "HostToContainer"})
    });
    let (keys, keys_mount) = (
        json!({"name": "keys", "configMap": {"name": names.keys()}}),
        json!({"name": "keys", "mountPath": "/keys", "readOnly": true}),
    );
    json!({
        "nodeSelector": {keys::COLLECTOR: names.label(), "kubernetes.io/os": "linux"},
        "tolerations": [{"operator": "Exists"}],
        "priorityClassName": PRIORITY,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 2,
        "volumes": volumes.into_iter().chain([keys]).collect::<Value>(),
        "containers": [{
            "name": "collector",
            "image": image,
            "args": ["collector", "--node=$(NODE)", format!("--kubelet-dir={kubelet_dir}"), format!("--listen=:{PORT}")],
            "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
            "ports": [{"name": "collector", "containerPort": PORT}],
            "terminationMessagePolicy": "FallbackToLogsOnError",
            // It asks for nothing, so that it fits on a full node. The limit also covers the host's programs.
            "resources": {"requests": {"cpu": "0", "memory": "0"}, "limits": {"memory": "256Mi"}},
            "securityContext": {
                "runAsUser": 0,
                "runAsGroup": 0,
                "allowPrivilegeEscalation": false,
                "readOnlyRootFilesystem": true,
                // To read and link any pod's files, to run the host's programs, and to read the kernel's log.
                "capabilities": {"drop": ["ALL"], "add": ["DAC_OVERRIDE", "FOWNER", "SYS_CHROOT", "SYSLOG"]},
                "seccompProfile": {"type": "RuntimeDefault"},
                "seLinuxOptions": {"type": "spc_t"},
            },
            "volumeMounts": mounts.into_iter().chain([keys_mount]).collect::<Value>(),
        }],
    })
}
