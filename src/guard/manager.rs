//! What the guard must know about a pool manager.

use crate::api::Resource;

#[derive(Clone, Debug, Default)]
pub struct GuardRules {
    /// How it deletes, if it does so through the API server.
    pub deletion: Option<DeletionRules>,
    /// The taints with which the removal of a node begins.
    pub removal_taints: Vec<&'static str>,
    /// Other users under which it copies a pool's annotations to nodes. A typo there must not stop it.
    pub node_writers: Vec<String>,
    /// CEL: whether an agent other than the kubelet, whose credentials lie on a node, makes the request.
    pub by_node_agent: Option<&'static str>,
    /// Whether one guard may serve the installations of many namespaces.
    pub may_be_shared: bool,
}

/// How a pool manager deletes machines. The expressions are CEL, and may use `oldObject` and the pieces in
/// [`cel`].
#[derive(Clone, Debug)]
pub struct DeletionRules {
    pub machines: Resource,
    /// The user whose DELETE is refused.
    pub subject: String,
    /// The users or groups under which it also commonly runs. They are refused too.
    pub other_subjects: &'static [&'static str],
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

/// CEL: whether the pool manager makes the request. The chart fills in the subject as text, so it is CEL that tells a
/// user from a group.
pub(super) fn by_manager(rules: &DeletionRules) -> String {
    let subjects: Vec<&str> =
        [rules.subject.as_str()].into_iter().chain(rules.other_subjects.iter().copied()).collect();
    let list = format!("['{}']", subjects.join("', '"));
    format!("(request.userInfo.username in {list} || request.userInfo.groups.exists(g, '{GROUP}' + g in {list}))")
}
