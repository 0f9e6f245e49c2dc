//! The end of a hold. One write to the Machine makes it final. The rest follows from the record, even after a crash.

use super::{
    confirm::{Check, Confirmed, confirm},
    cuts,
    follow_up::FollowUp,
    given::{Given, OrRead},
    placement,
    requests::{has_ended_request, request_in},
    waiting,
};
use crate::hold::{
    Cordon, CutReason, EffectiveRequest, EndReason, Health, Hold, Lifecycle, MarkKey, Mode, NodeFacts, Placement,
    Record, Request, State, Trigger, Verdict, Vm, Warning,
    record::{Ending, takes_part},
    request::Requests,
};

/// The reasons to end the hold now, the strongest first, each with what must be confirmed for it.
pub fn candidates(
    given: &Given,
    placement: &Placement,
    hold: &Hold,
    basis: Result<Trigger, EndReason>,
) -> Vec<(EndReason, Check)> {
    let forced = forced(given, placement, hold);
    if forced.is_some() || given.is_frozen() {
        return Vec::from_iter(forced);
    }
    // The cuts of a hold that has lost its basis are not followed, so they may be out of date.
    let cuts = hold.cuts.iter().filter(|cut| basis.is_ok() && cuts::may_end(given, hold, cut.reason));
    let deadlines = [(hold.own_end(), None)].into_iter().chain(cuts.map(|cut| (cut.at, Some(cut.reason))));
    // If either clock has passed the deadline, the ending is a candidate. Confirming it takes every clock.
    let due = deadlines.filter(|(deadline, _)| *deadline <= given.now.max(given.own_clock));
    let expiries = due.map(|(deadline, cut)| {
        (cut.map_or(EndReason::Expired, CutReason::ending), Check::Expiry { deadline, cut, clock_lag: hold.clock_lag })
    });
    expiries.chain(basis.err().map(|reason| (reason, Check::OnNode))).collect()
}

/// An ending that comes from outside: a teardown, or the removal of the machine.
fn forced(given: &Given, placement: &Placement, hold: &Hold) -> Option<(EndReason, Check)> {
    let is_deleting = given.machine.deleting;
    Some(match (given.teardown(), &given.node) {
        _ if given.lifecycle == Lifecycle::Moving => return None,
        (Some(reason), _) if is_deleting => (reason, Check::Deletion),
        (Some(EndReason::Cleanup), _) => (EndReason::Cleanup, Check::Cleanup(given.fate(placement, hold))),
        (Some(reason), _) => (reason, Check::Teardown),
        // Past the deadline, the guard lets the pool manager through by itself.
        _ if is_deleting && given.now >= hold.guarded_until() => (EndReason::Expired, Check::Deletion),
        _ if is_deleting => (EndReason::Deleted, Check::Deletion),
        _ if given.is_frozen() => return None,
        _ if given.machine.vm == Vm::Gone => (EndReason::Lost, Check::OnNode),
        (_, Some(node)) if node.deleting => (EndReason::Deleted, Check::OnNode),
        (_, Some(node)) if node.doomed && !node.shows_hold() && !placement.is_outside() => {
            (EndReason::TooLate, Check::OnNode)
        }
        _ => return None,
    })
}

/// The only way out of a running hold.
pub fn begin(given: &Given, record: &mut Record, hold: &Hold, reason: EndReason, _: Confirmed) -> FollowUp {
    let node = given.node.as_ref();
    // After a release or a recovery, a remaining request is still wanted. Terms without a request end with the hold.
    let keeps_requests = matches!(reason, EndReason::Released | EndReason::Uncordoned | EndReason::Recovered);
    let ended = |request: &Request| {
        let asked = request.effective();
        let is_over = asked.mode.is_none()
            || (!keeps_requests && (takes_part(&asked, hold) || asked.mode == Some(Mode::AutoPreserved)));
        (is_over && *request != Request::default()).then(|| identity(&asked))
    };
    if !keeps_requests {
        // The pool would put a template's request back, and so start the hold again.
        let from_template = |template| Some(identity(&request_in(template))).filter(|it| takes_part(it, hold));
        record.spent.machine = from_template(&given.machine.template);
        record.spent.node = node.and_then(|node| from_template(&node.template));
    }
    // After a recovery, a person's cordon may still start a hold of its own.
    record.spent.cordon |= reason != EndReason::Recovered
        && given.settings.cordoned_max.value > 0
        && node.is_some_and(|node| node.cordon != Cordon::None);
    record.requests = Requests::default();
    record.warnings.retain(|warning| matches!(warning, Warning::Unreadable { .. }));
    record.state = State::Ending(Box::new(Ending {
        reason,
        start: hold.start,
        failed: given.health == Health::Failed || hold.condition.is_down(),
        withdraw: node.and_then(|node| ended(&node.request)),
        node_marked: node.is_some_and(NodeFacts::shows_hold),
    }));
    FollowUp::Ended { withdraws_request: ended(&given.machine.request).is_some() }
}

/// The rules for a hold that has ended: start the next one, dispose of a detached machine, or clean up.
pub fn finish(given: &Given, record: &mut Record, ending: &Ending) -> OrRead<FollowUp> {
    let is_deleting = given.machine.deleting;
    if let Some(trigger) = waiting::requested_trigger(given, record)?
        && waiting::admit(given, trigger).is_ok()
    {
        return waiting::start(given, record, trigger, None);
    }
    if let Placement::Arriving { .. } = record.placement {
        record.placement = placement::settle_in(given, &record.placement, given.vacancy.is_member || is_deleting)?;
        // The write that detaches it again must land before anything follows from that.
        if record.placement != Placement::Member {
            return Ok(FollowUp::None);
        }
    }
    if record.placement.is_outside() && !is_deleting {
        return dispose(given, &mut record.placement, ending.reason);
    }
    if given.node.is_none()
        && let Err(why) = confirm(given, Check::OnNode)?
    {
        return Ok(FollowUp::Waits(why));
    }
    // A taint is written before the Node's copy of the record, so only a live read shows whether it is there.
    let may_be_tainted = record.changed.node.keys().any(|mark| matches!(mark, MarkKey::Taint(_)));
    if may_be_tainted && !ending.node_marked && !is_deleting && !given.has_fresh_node()? {
        return Ok(FollowUp::None);
    }
    let let_go = is_deleting || (ending.failed && !given.health.is_healthy());
    record.state = if let_go { State::LetGo { verdict: Verdict::Ended(ending.reason) } } else { State::Idle };
    if !let_go && given.health != Health::Failed {
        waiting::rest(given, record);
    }
    Ok(FollowUp::Forget { withdraws_request: given.node.as_ref().is_some_and(|node| has_ended_request(node, ending)) })
}

/// A detached machine goes back to its set if it can, and is deleted otherwise.
fn dispose(given: &Given, placement: &mut Placement, reason: EndReason) -> OrRead<FollowUp> {
    if given.lifecycle == Lifecycle::Moving {
        return Ok(FollowUp::None);
    }
    let may_return = !given.lifecycle.is_going() && reason.is_orderly() && !given.is_at_risk(placement);
    let Some(next) = placement::hand_back(given, placement, may_return, false)? else {
        return Ok(confirm(given, Check::SetSize)?.err().map_or(FollowUp::None, FollowUp::Waits));
    };
    *placement = next;
    Ok(match placement {
        Placement::Detached { .. } => confirm(given, Check::OnNode)?.map_or_else(FollowUp::Waits, FollowUp::Delete),
        _ => FollowUp::None,
    })
}

/// A request without the fields that do not make it another request.
fn identity(asked: &EffectiveRequest) -> EffectiveRequest {
    EffectiveRequest { drain: None, reason: None, owner: None, ..asked.clone() }
}
