//! What each policy of the guard refuses, in CEL.
//!
//! | Policy | Refuses | Until |
//! |---|---|---|
//! | `deletion` | The pool manager's DELETE of a held machine | Its deadline, or `guard-until` if that is later |
//! | | … of an unhealthy machine that is armed | One hold's length after it turned unhealthy |
//! | | … of any other failed machine | Its verdict, or 5 minutes after the failure |
//! | `scale-down` | The taint that begins a node's removal, on a held Node | Its deadline, or `guard-until` |
//! | | … on a plain node that is armed and not ready | One hold's length after it stopped being ready |
//! | | … on a Node with an unanswered `now` | The controller answers, or 72 hours after it was written |
//!
//! A garbled time or length protects nothing, or a refusal could last for ever. So a hold shows its time twice.

use k8s_openapi::api::admissionregistration::v1::NamedRuleWithOperations;

use super::{
    DeletionRules, GuardRules,
    admission::rule,
    cel::{ANNOTATIONS, DURATION_PATTERN, LABELS, NEW_ANNOTATIONS, NEW_LABELS, NOW, annotation, time_passes},
    manager::by_manager,
    values::{own_marks, own_signatures, readable_values},
};
use crate::hold::keys::{
    self, ARMED, DETACHED, EXPIRES_AT, GUARD_UNTIL, PREFIX, PRESERVE, PRESERVE_SHARED, PRESERVED, STATE, VERDICT,
};

/// How long a failed machine that nobody asked about waits for a verdict.
const VERDICT_TIMEOUT: &str = "5m";

/// How long a `now` that no controller answers protects its Node: as long as the usual hold would have.
const ANSWER_TIMEOUT: &str = "72h";

/// What one policy says, without the frame that all share.
pub struct Rules {
    pub matches: NamedRuleWithOperations,
    /// CEL: whether the policy looks at this request.
    pub applies: String,
    /// CEL that must be true, each with the message if it is not.
    pub checks: Vec<(String, String)>,
}

/// Whether the object shows a hold. It says so twice, and losing one of the two to a slip does not lift the guard.
fn shows_hold() -> String {
    format!("('{PRESERVED}' in {LABELS} || {} == 'held')", annotation(ANNOTATIONS, STATE))
}

fn is_held() -> String {
    let is_ahead = |key| time_passes(&annotation(ANNOTATIONS, key), &format!("{NOW} < t"));
    format!("{} && ({} || {})", shows_hold(), is_ahead(EXPIRES_AT), is_ahead(GUARD_UNTIL))
}

/// Whether the object is armed, and less than the length of its hold has passed since `since`.
fn is_armed_since(since: &str) -> String {
    let length = annotation(ANNOTATIONS, ARMED);
    let is_recent = time_passes(since, &format!("{NOW} < t + duration({length})"));
    format!("{length} != '' && {length}.matches('{DURATION_PATTERN}') && {is_recent}")
}

pub(super) fn deletion(rules: &DeletionRules) -> Rules {
    let failed_since = format!("({})", rules.failed_since);
    let since = format!("({failed_since} != '' ? {failed_since} : ({}))", rules.unhealthy_since);
    let judged = format!("({failed_since} != '' && {ANNOTATIONS}[?'{VERDICT}'].orValue('') == {failed_since})");
    let never_held = rules.exempt.as_ref().map(|exempt| format!("{exempt} || ")).unwrap_or_default();
    let exempt = format!("{never_held}{LABELS}[?'force-deletion'].orValue('') == 'True'");
    let unless =
        |refused: String| format!("has(dyn(oldObject).metadata.deletionTimestamp) || ({exempt}) || !({refused})");
    Rules {
        matches: rule(rules.machines.group, &[rules.machines.plural], &["DELETE"]),
        applies: by_manager(rules),
        checks: vec![
            (unless(is_held()), format!("this machine is held until the time in its annotation {EXPIRES_AT}")),
            (
                unless(format!("!{judged} && {}", is_armed_since(&since))),
                "this machine is unhealthy and has a when-failed request".into(),
            ),
            (
                // A hold is a verdict too: once it is past its deadline, nothing else keeps the machine.
                unless(format!(
                    "!{} && !{judged} && {}",
                    shows_hold(),
                    time_passes(&failed_since, &format!("{NOW} < t + duration('{VERDICT_TIMEOUT}')"))
                )),
                format!("this machine has failed, and waits up to {VERDICT_TIMEOUT} for a verdict"),
            ),
        ],
    }
}

pub(super) fn adoption(rules: &DeletionRules) -> Rules {
    let controlled =
        |object| format!("dyn({object}).metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))");
    Rules {
        matches: rule(rules.machines.group, &[rules.machines.plural], &["UPDATE"]),
        applies: format!("{} && '{DETACHED}' in {ANNOTATIONS}", by_manager(rules)),
        checks: vec![(
            format!("{} || !{}", controlled("oldObject"), controlled("object")),
            "this machine is detached from its set while it is held".into(),
        )],
    }
}

/// Whether a Node's request is older than [`ANSWER_TIMEOUT`], by the API server's note of who last wrote it, and when.
fn has_lapsed() -> String {
    let owns = |key| format!("m.?fieldsV1[?'f:metadata'][?'f:annotations'][?'f:{key}'].hasValue()");
    let writes = format!(
        "dyn(oldObject).metadata.?managedFields.orValue([]).filter(m, {} || {})",
        owns(PRESERVE),
        owns(PRESERVE_SHARED)
    );
    let is_old = time_passes("m.?time.orValue('')", &format!("t + duration('{ANSWER_TIMEOUT}') <= {NOW}"));
    format!("[{writes}].all(w, size(w) > 0 && w.all(m, {is_old}))")
}

pub(super) fn scale_down(rules: &GuardRules) -> Rules {
    let tainted =
        |object| format!("dyn({object}).spec.?taints.orValue([]).exists(t, t.key in {:?})", rules.removal_taints);
    let request = format!(
        "({ANNOTATIONS}[?'{PRESERVE}'].orValue('').trim() != '' ? {ANNOTATIONS}['{PRESERVE}'] \
         : {ANNOTATIONS}[?'{PRESERVE_SHARED}'].orValue(''))"
    );
    Rules {
        matches: rule("", &["nodes"], &["UPDATE"]),
        applies: format!(
            "{} && !{} && !has(dyn(oldObject).metadata.deletionTimestamp)",
            tainted("object"),
            tainted("oldObject")
        ),
        checks: vec![
            (format!("!({})", is_held()), format!("this node is held until the time in its annotation {EXPIRES_AT}")),
            (
                // Only until the controller has answered: a refused or spent request protects nothing.
                format!(
                    "!({request}.trim().lowerAscii() in ['now', 'true'] \
                     && {ANNOTATIONS}[?'{STATE}'].orValue('armed') == 'armed') || {}",
                    has_lapsed()
                ),
                "this node has a request to be held now".into(),
            ),
            (
                // Only a Node that stands for itself has this annotation. Elsewhere the deletion policy does the job.
                format!(
                    "!dyn(oldObject).?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status != 'True' \
                     && c.?lastTransitionTime.orValue(null) != null && {})",
                    is_armed_since("c.lastTransitionTime")
                ),
                "this node is not ready and has a when-failed request".into(),
            ),
        ],
    }
}

pub(super) fn machine_requests(rules: &DeletionRules, by_manager: &str) -> Rules {
    Rules {
        matches: rule(rules.machines.group, &[rules.machines.plural], &["CREATE", "UPDATE"]),
        // The pool manager copies annotations from a template. Refusing it would stop the pool.
        applies: format!("!({by_manager}) && {NEW_ANNOTATIONS} != {ANNOTATIONS}"),
        checks: [readable_values(), vec![own_marks("authorizer.requestResource.check('delete').allowed()")]].concat(),
    }
}

/// CEL: whether a node makes the request, through its kubelet or another agent whose credentials lie on it.
fn by_node(rules: &GuardRules) -> String {
    let kubelet = "'system:nodes' in request.userInfo.groups";
    rules.by_node_agent.map_or(kubelet.into(), |agent| format!("({kubelet} || {agent})"))
}

pub(super) fn node_requests(rules: &GuardRules) -> Rules {
    let by_node = by_node(rules);
    let writers = rules.node_writers.iter().map(|user| format!("request.userInfo.username == '{user}'"));
    let managers: Vec<String> = rules.deletion.iter().map(by_manager).chain(writers).collect();
    let by_manager = if managers.is_empty() { "false".into() } else { managers.join(" || ") };
    // A node that has cordoned itself for a reboot may come back.
    let is_programs = format!("'{}' in {ANNOTATIONS}", keys::PROGRAM_CORDON);
    let same = |new: &str, old: &str| {
        let ours = format!("k.startsWith('{PREFIX}') || k.startsWith('{PRESERVE_SHARED}')");
        format!(
            "{new}.all(k, !({ours}) || (k in {old} && {old}[k] == {new}[k])) && {old}.all(k, !({ours}) || k in {new})"
        )
    };
    let condition = |object| {
        format!(
            "dyn({object}).?status.?conditions.orValue([]).filter(c, c.type == '{}').map(c, c.status)",
            keys::CONDITION
        )
    };
    let cordoned = |object| format!("dyn({object}).?spec.?unschedulable.orValue(false)");
    let mut checks = vec![
        (
            // A kubelet brings its pool's labels along, whatever they are called.
            format!(
                "!({by_node}) || ({} && ['{PRESERVED}', '{}'].all(k, {NEW_LABELS}[?k] == {LABELS}[?k]))",
                same(NEW_ANNOTATIONS, ANNOTATIONS),
                keys::COLLECTOR
            ),
            "a kubelet may not change a request or the state of a hold".to_owned(),
        ),
        (
            format!(
                "!({by_node}) || !('{PRESERVED}' in {LABELS}) || ({} == {} && ({} || !{} || {is_programs}))",
                condition("object"),
                condition("oldObject"),
                cordoned("object"),
                cordoned("oldObject")
            ),
            "a kubelet may not uncordon its held node or change its Preserved condition".to_owned(),
        ),
    ];
    checks.extend(readable_values());
    checks.extend(own_signatures());
    checks.push(own_marks("authorizer.group('').resource('nodes').subresource('status').check('patch').allowed()"));
    // Every status update of every kubelet comes by here, so nearly all must leave at once.
    Rules {
        matches: rule("", &["nodes", "nodes/status"], &["CREATE", "UPDATE"]),
        applies: format!(
            "!({by_manager}) && ({NEW_ANNOTATIONS} != {ANNOTATIONS} \
             || ({by_node} && ('{PRESERVED}' in {LABELS} || {NEW_LABELS} != {LABELS})))"
        ),
        checks,
    }
}
