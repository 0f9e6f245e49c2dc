//! What each policy of the guard refuses, in CEL.

use super::{
    DeletionRules, GuardRules, Policy,
    cel::{ANNOTATIONS, LABELS, NEW_ANNOTATIONS, NEW_LABELS, NOW},
    rule,
};
use crate::hold::{
    DrainMode, Mode, Request,
    keys::{
        self, ARMED, DETACHED, EXPIRES_AT, GUARD_UNTIL, PREFIX, PRESERVE, PRESERVE_SHARED, PRESERVED, STATE, VERDICT,
    },
    time::{DEADLINE_PATTERN, LENGTH_PATTERN},
};

/// How long a failed machine that nobody asked about waits for a verdict.
const VERDICT_PATIENCE: &str = "5m";
const IS_KUBELET: &str = "'system:nodes' in request.userInfo.groups";

fn is_held() -> String {
    let before = |key| format!("('{key}' in {ANNOTATIONS} && {NOW} < timestamp({ANNOTATIONS}['{key}']))");
    format!("'{PRESERVED}' in {LABELS} && ({} || {})", before(EXPIRES_AT), before(GUARD_UNTIL))
}

fn by_manager(rules: &DeletionRules) -> String {
    format!("request.userInfo.username == '{}'", rules.subject)
}

pub(super) fn deletion(rules: &DeletionRules) -> Policy {
    let failed_since = format!("({})", rules.failed_since);
    let since = format!("({failed_since} != '' ? {failed_since} : ({}))", rules.unhealthy_since);
    let judged = format!("({failed_since} != '' && {ANNOTATIONS}[?'{VERDICT}'].orValue('') == {failed_since})");
    let waits = |since: &str, patience: &str| {
        format!("{since} != '' && !{judged} && {NOW} < timestamp({since}) + duration({patience})")
    };
    let never_held = rules.exempt.as_ref().map(|exempt| format!("{exempt} || ")).unwrap_or_default();
    let exempt = format!("{never_held}{LABELS}[?'force-deletion'].orValue('') == 'True'");
    let unless =
        |refused: String| format!("has(dyn(oldObject).metadata.deletionTimestamp) || ({exempt}) || !({refused})");
    Policy {
        matches: rule(rules.machines.group, &[rules.machines.plural], &["DELETE"]),
        applies: by_manager(rules),
        checks: vec![
            (unless(is_held()), format!("this machine is held until the time in its annotation {EXPIRES_AT}")),
            (
                unless(format!(
                    "'{ARMED}' in {ANNOTATIONS} && {}",
                    waits(&since, &format!("{ANNOTATIONS}['{ARMED}']"))
                )),
                "this machine is unhealthy and has a when-failed request".into(),
            ),
            (
                // A hold is a verdict too: once it is past its deadline, nothing else keeps the machine.
                unless(format!(
                    "!('{PRESERVED}' in {LABELS}) && {}",
                    waits(&failed_since, &format!("'{VERDICT_PATIENCE}'"))
                )),
                format!("this machine has failed, and waits up to {VERDICT_PATIENCE} for a verdict"),
            ),
        ],
    }
}

pub(super) fn adoption(rules: &DeletionRules) -> Policy {
    let controlled =
        |object| format!("dyn({object}).metadata.?ownerReferences.orValue([]).exists(o, o.?controller.orValue(false))");
    Policy {
        matches: rule(rules.machines.group, &[rules.machines.plural], &["UPDATE"]),
        applies: format!("{} && '{DETACHED}' in {ANNOTATIONS}", by_manager(rules)),
        checks: vec![(
            format!("{} || !{}", controlled("oldObject"), controlled("object")),
            "this machine is detached from its set while it is held".into(),
        )],
    }
}

pub(super) fn scale_down(rules: &GuardRules) -> Policy {
    let tainted =
        |object| format!("dyn({object}).spec.?taints.orValue([]).exists(t, t.key in {:?})", rules.removal_taints);
    let request = format!(
        "({ANNOTATIONS}[?'{PRESERVE}'].orValue('').trim() != '' ? {ANNOTATIONS}['{PRESERVE}'] \
         : {ANNOTATIONS}[?'{PRESERVE_SHARED}'].orValue(''))"
    );
    Policy {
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
                     && {ANNOTATIONS}[?'{STATE}'].orValue('armed') == 'armed')"
                ),
                "this node has a request to be held now".into(),
            ),
            (
                // Only a Node that stands for itself has this annotation. Elsewhere the deletion policy does the job.
                format!(
                    "!('{ARMED}' in {ANNOTATIONS} && dyn(oldObject).?status.?conditions.orValue([]).exists(c, \
                     c.type == 'Ready' && c.status != 'True' && c.?lastTransitionTime.orValue(null) != null \
                     && {NOW} < timestamp(c.lastTransitionTime) + duration({ANNOTATIONS}['{ARMED}'])))"
                ),
                "this node is not ready and has a when-failed request".into(),
            ),
        ],
    }
}

/// For each annotation of a request: it is unchanged, empty or readable.
fn readable_requests() -> Vec<(String, String)> {
    let matches = |pattern: &str| format!("v.matches(r'{pattern}')");
    keys::REQUEST
        .into_iter()
        .map(|key| {
            let readable = match key {
                keys::FOR => format!("{} && v.matches('[1-9]')", matches(LENGTH_PATTERN)),
                keys::UNTIL => matches(DEADLINE_PATTERN),
                keys::DRAIN => matches(DrainMode::PATTERN),
                keys::PRESERVE_WHEN_FAILED => matches(Request::FLAG_PATTERN),
                keys::REASON | keys::OWNER => "true".into(),
                _ => matches(Mode::PATTERN),
            };
            let expression = format!(
                "{NEW_ANNOTATIONS}[?'{key}'] == {ANNOTATIONS}[?'{key}'] \
                 || [string({NEW_ANNOTATIONS}[?'{key}'].orValue(''))].all(v, size(bytes(v)) <= {} && (v.trim() == '' || {readable}))",
                Request::MAX_TEXT
            );
            (expression, format!("the annotation {key} takes {}", keys::accepted(key)))
        })
        .collect()
}

pub(super) fn machine_requests(rules: &DeletionRules) -> Policy {
    Policy {
        matches: rule(rules.machines.group, &[rules.machines.plural], &["CREATE", "UPDATE"]),
        // The pool manager copies annotations from a template. Refusing it would stop the pool.
        applies: format!("!({}) && {NEW_ANNOTATIONS} != {ANNOTATIONS}", by_manager(rules)),
        checks: readable_requests(),
    }
}

pub(super) fn node_requests(rules: &GuardRules) -> Policy {
    let managers: Vec<&String> = rules.deletion.iter().map(|rules| &rules.subject).chain(&rules.node_writers).collect();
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
            format!("!({IS_KUBELET}) || ({} && {})", same(NEW_ANNOTATIONS, ANNOTATIONS), same(NEW_LABELS, LABELS)),
            "a kubelet may not change a request or the state of a hold".to_owned(),
        ),
        (
            format!(
                "!({IS_KUBELET}) || !('{PRESERVED}' in {LABELS}) || ({} == {} && ({} || !{}))",
                condition("object"),
                condition("oldObject"),
                cordoned("object"),
                cordoned("oldObject")
            ),
            "a kubelet may not uncordon its held node or change its Preserved condition".to_owned(),
        ),
    ];
    checks.extend(readable_requests());
    // Every status update of every kubelet comes by here, so nearly all must leave at once.
    Policy {
        matches: rule("", &["nodes", "nodes/status"], &["CREATE", "UPDATE"]),
        applies: format!(
            "!(request.userInfo.username in {managers:?}) && ({NEW_ANNOTATIONS} != {ANNOTATIONS} \
             || ({IS_KUBELET} && ('{PRESERVED}' in {LABELS} || {NEW_LABELS} != {LABELS})))"
        ),
        checks,
    }
}
