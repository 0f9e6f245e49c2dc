//! What the guard refuses a pool manager, after the table on the architecture page.

use super::object::{EXPIRES_AT, GUARD_UNTIL, Object, PRESERVE, PRESERVED, Seconds, VERDICT, length_of, time_of};

const VERDICT_TIMEOUT: Seconds = 300;

fn shows_hold(object: &Object) -> bool {
    object.label(PRESERVED).is_some() || object.is_held()
}

fn is_guarded(object: &Object, now: Seconds) -> bool {
    shows_hold(object) && object.time(EXPIRES_AT).max(object.time(GUARD_UNTIL)) > Some(now)
}

fn is_armed(object: &Object, unhealthy_since: Option<Seconds>, now: Seconds) -> bool {
    let length = object.annotation("machine-preserver.io/armed").map(length_of);
    length.zip(unhealthy_since).is_some_and(|(length, since)| now < since + length)
}

fn unhealthy_since(machine: &Object) -> Option<&str> {
    match (machine.phase(), machine.condition("NodeHealthy")) {
        (Some(("Unknown", since)), _) | (_, Some(("False" | "Unknown", since))) => Some(since),
        _ => machine.annotation("machine-preserver.io/unhealthy-since"),
    }
}

pub fn refuses_deletion(machine: &Object, now: Seconds) -> bool {
    let failure = machine.failure();
    let is_judged = failure.is_some() && machine.annotation(VERDICT) == failure;
    let awaits_verdict = !shows_hold(machine) && failure.is_some_and(|since| now < time_of(since) + VERDICT_TIMEOUT);
    let since = failure.or_else(|| unhealthy_since(machine)).map(time_of);
    is_guarded(machine, now) || (!is_judged && (awaits_verdict || is_armed(machine, since, now)))
}

pub fn refuses_removal_taint(node: &Object, now: Seconds) -> bool {
    let is_unanswered = node.annotation(PRESERVE) == Some("now") && matches!(node.state(), None | Some("armed"));
    is_guarded(node, now) || is_unanswered || is_armed(node, node.unready_since(), now)
}
