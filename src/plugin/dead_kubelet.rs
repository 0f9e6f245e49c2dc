//! What to do about a node whose kubelet is silent, for `describe` and `collect`.

use super::{seen::Seen, session::Session};
use crate::{api::Resource, base::printable, case::NodeState, hold::Part};

/// Each line with its label. There is none while the kubelet reports.
pub async fn advice(session: &Session, seen: &Seen) -> Vec<(&'static str, String)> {
    if !seen.is_silent {
        return Vec::new();
    }
    let text = session.scope.api.get(&Resource::NODES, &seen.meta.name).await.ok().flatten().unwrap_or_default();
    let NodeState { addresses, provider_id, .. } = NodeState::read(&serde_json::from_str(&text).unwrap_or_default());
    let ways = [
        (!addresses.is_empty()).then(|| format!("by SSH at {}", addresses.join(", "))),
        Some(format!(
            "by the cloud's serial console{}",
            if provider_id.is_empty() { String::new() } else { format!(" of {provider_id}") }
        )),
    ];
    let usual = "the logs are in /var/log/pods, and the emptyDir files in /var/lib/kubelet/pods/UID/volumes/kubernetes.io~empty-dir";
    let evidence = seen.hold().and_then(|hold| hold.evidence.as_ref());
    let (files, restart) = match evidence.and_then(|it| it.of(&Part::Node)).filter(|outcome| outcome.has_succeeded) {
        Some(kept) => (
            printable(&kept.text),
            "deletes the containers of evicted pods and their volumes in memory. The kept files stay",
        ),
        None => (
            usual.into(),
            "deletes the logs, emptyDir files and containers of evicted pods within seconds. Copy them first",
        ),
    };
    vec![
        (
            "Kubelet:",
            "silent, so it serves no log and starts no pod, not even for kubectl debug. Deleted pods may still run"
                .into(),
        ),
        ("Reach it:", printable(&ways.into_iter().flatten().collect::<Vec<_>>().join(", or "))),
        ("Why it died:", "on the VM, read `dmesg | tail -50` and `journalctl -u kubelet -u containerd -e`".into()),
        ("Files:", files),
        ("A restart:", format!("starting the kubelet, or rebooting, {restart}")),
    ]
}
