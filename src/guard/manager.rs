//! Who counts as the pool manager.

use super::DeletionRules;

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
