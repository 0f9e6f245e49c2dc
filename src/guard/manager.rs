//! What the guard must know about a pool manager.

use crate::api::Resource;

/// What the guard must know about a pool manager.
#[derive(Clone, Debug)]
pub struct GuardRules {
    /// How it deletes, if it does so through the API server.
    pub deletion: Option<DeletionRules>,
    /// The taints with which the removal of a node begins.
    pub removal_taints: Vec<&'static str>,
    /// Other users under which it copies a pool's annotations to nodes. A typo there must not stop it.
    pub node_writers: Vec<String>,
}

/// How a pool manager deletes machines. The expressions are CEL, and may use `oldObject` and the pieces in
/// [`cel`].
#[derive(Clone, Debug)]
pub struct DeletionRules {
    pub machines: Resource,
    /// The user whose DELETE is refused.
    pub subject: String,
    /// A label that our machines have, if others share their namespace.
    pub only_labelled: Option<(&'static str, String)>,
    /// Whether a machine is of a sort that is never held, if the pool manager has such.
    pub exempt: Option<String>,
    /// The time of a machine's failure, or `''`. It must equal the `id` that the provider gives that failure.
    pub failed_since: String,
    /// Since when a machine has been unhealthy, or `''`.
    pub unhealthy_since: String,
    /// Whether a set may take a detached machine back, from a stale view of it.
    pub readopts: bool,
}

/// What a subject starts with if it names a group.
pub const GROUP: &str = "group:";

/// The users under which a pool manager also commonly runs. They are refused beside the subject. Karpenter has them on
/// Azure, when installed into a namespace of its own, and on EKS Auto Mode.
pub fn other_subjects(rules: &DeletionRules) -> &'static [&'static str] {
    match rules.machines.group {
        "karpenter.sh" => &[
            "system:serviceaccount:kube-system:karpenter-sa",
            "system:serviceaccount:karpenter:karpenter",
            "group:eks:managed",
        ],
        _ => &[],
    }
}

/// CEL: whether the pool manager makes the request. The chart fills in the subject as text, so it is CEL that tells a
/// user from a group.
pub(super) fn by_manager(rules: &DeletionRules) -> String {
    let subjects: Vec<&str> =
        [rules.subject.as_str()].into_iter().chain(other_subjects(rules).iter().copied()).collect();
    let list = format!("['{}']", subjects.join("', '"));
    format!("(request.userInfo.username in {list} || request.userInfo.groups.exists(g, '{GROUP}' + g in {list}))")
}
