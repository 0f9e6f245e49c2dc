//! Takes a held machine out of its set, and gives it back.

use super::{
    confirm::{Check, is_confirmed},
    given::{Given, OrRead},
    requests::request_in,
};
use crate::{
    base::Length,
    hold::{
        Condition, CutReason, EffectiveRequest, Found, Hold, NodeWatch, Placement, Record, SetFacts, Warning,
        request::Requests,
    },
};

/// How long a pool manager gets to see that a returning machine is healthy, and again to count it in its set.
pub const RETURN_TIMEOUT: Length = Length::minutes(1);

/// Detaches or hands back as the pool needs, and warns where `maxReplacements` can keep the machine in its set.
pub fn follow(given: &Given, record: &mut Record, hold: &Hold) -> OrRead<()> {
    if record.placement.is_outside() {
        let is_ordered_back = hold.orders.is_returning() && !hold.condition.is_failed();
        let may_return = is_ordered_back || (hold.condition == Condition::Recovered && !given.is_frozen());
        if let Some(next) = hand_back(given, &record.placement, may_return, hold.orders.makes_room)? {
            record.placement = next;
        }
        return Ok(());
    }
    if let Placement::Arriving { .. } = record.placement {
        record.placement = settle_in(given, &record.placement, has_its_place(given)?)?;
    }
    let Some(set) = given.own_set(&record.placement) else { return Ok(()) };
    let may_detach = may_detach(given, &record.requests, hold);
    let is_unsafe = given.has_come(set.unsafe_from) && given.nodes != NodeWatch::NeverListed;
    let must_leave = (hold.condition.is_down() && !set.is_braking)
        || (is_unsafe && may_detach)
        || (hold.cut(CutReason::Displaced).is_some() && !may_detach)
        || is_wanted_gone(given)?;
    if must_leave && may_detach {
        record.placement = Placement::Detached { from: set.origin.clone(), rejected: false };
    } else if must_leave {
        record.warnings.insert(Warning::NotReplaced);
    } else if let Some(limit) = replacement_limit(given, &record.requests, hold) {
        record.warnings.insert(Warning::ReplacementsLimited { limit });
    }
    Ok(())
}

/// Whether the machine's set wants to remove it, as a live read shows.
pub fn is_wanted_gone(given: &Given) -> OrRead<bool> {
    Ok(given.has_come(given.machine.set.as_ref().and_then(|set| set.wanted_from))
        && is_confirmed(given, Check::SetSize)?)
}

/// The `maxReplacements` that applies to this hold. Slots bound the holds that nobody asked for, and a person's
/// request is deliberate, so the default is only for requests that a template gives to every machine.
fn replacement_limit(given: &Given, requests: &Requests, hold: &Hold) -> Option<u32> {
    let set = given.machine.set.as_ref().filter(|set| set.replaces)?;
    let is_from = |asked: &EffectiveRequest, template: Option<&Found>| {
        *asked == EffectiveRequest::default() || template.is_some_and(|it| *asked == request_in(it))
    };
    let is_from_template = hold.trigger.is_manual()
        && is_from(&requests.machine, Some(&set.template))
        && is_from(&requests.node, given.node.as_ref().map(|node| &node.template));
    let limit = &given.settings.max_replacements;
    limit.written().or(is_from_template.then_some(limit.value))
}

pub fn may_detach(given: &Given, requests: &Requests, hold: &Hold) -> bool {
    replacement_limit(given, requests, hold).is_none_or(|limit| given.usage.may_detach(&given.machine.name, limit))
}

/// Whether the pool needs the machine's place, and cannot get it by detaching the machine.
pub fn is_in_the_way(given: &Given, record: &Record, hold: &Hold, was: &Hold) -> OrRead<bool> {
    let Some(set) = given.own_set(&record.placement) else { return Ok(false) };
    let is_needed = (given.has_come(set.wanted_from) && !set.is_wish_a_guess) || given.has_come(set.blocks_from);
    // The cache shows a surplus for a moment at each scale-up, so a new cut takes a live read.
    Ok(is_needed
        && !may_detach(given, &record.requests, hold)
        && (was.cut(CutReason::Displaced).is_some()
            || (!given.usage.frees_replacement() && is_confirmed(given, Check::SetSize)?)))
}

/// Where a detached machine goes next: toward its set if it `may_return` and the set has room or may `make_room`, and
/// away from it otherwise. `None` if that cannot be decided yet.
pub fn hand_back(given: &Given, placement: &Placement, may_return: bool, make_room: bool) -> OrRead<Option<Placement>> {
    let (from, since) = match placement.clone() {
        Placement::Detached { from, rejected: false } => (from, given.now),
        Placement::Returning { from, since } => (from, since),
        other => return Ok(Some(other)),
    };
    let has_room = |set: &&SetFacts| set.has_room || (make_room && given.vacancy.has_spare);
    let welcoming = given.machine.set.as_ref().filter(|_| may_return && given.health.is_healthy()).filter(has_room);
    if let Some(set) = welcoming.filter(|set| set.replaces) {
        // Store the order to make room first. Machines that have just returned read it, and mark themselves to be
        // spared.
        let is_announced = given.stored_hold().is_some_and(|it| it.orders.makes_room);
        if !is_confirmed(given, Check::SetSize)? || (!set.has_room && (given.vacancy.must_wait || !is_announced)) {
            return Ok(None);
        }
    }
    Ok(Some(match welcoming {
        None => Placement::Detached { from, rejected: false },
        Some(set) if !set.replaces => Placement::Member,
        Some(set) if set.would_keep => Placement::Arriving { from, since: given.now },
        Some(_) if RETURN_TIMEOUT.after(since) <= given.now => Placement::Detached { from, rejected: true },
        Some(_) => Placement::Returning { from, since },
    }))
}

/// Whether the machine's set counts it and has no surplus, as a live read shows.
pub fn has_its_place(given: &Given) -> OrRead<bool> {
    Ok(given.vacancy.is_member && !given.vacancy.has_surplus && is_confirmed(given, Check::SetSize)?)
}

/// Where a machine that was handed back stands now. If no set takes it, it is detached again so that we delete it.
pub fn settle_in(given: &Given, placement: &Placement, has_arrived: bool) -> OrRead<Placement> {
    Ok(match placement.clone() {
        _ if has_arrived => Placement::Member,
        Placement::Arriving { from, since }
            if !given.vacancy.is_member
                && RETURN_TIMEOUT.after(since) <= given.now
                && is_confirmed(given, Check::SetSize)? =>
        {
            Placement::Detached { from, rejected: true }
        }
        unchanged => unchanged,
    })
}
