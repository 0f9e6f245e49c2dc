//! Which trigger keeps a running hold going: a request, a failure or a cordon.

use jiff::Timestamp;

use super::{deadline::is_weakened, given::Given};
use crate::{
    base::Length,
    hold::{Condition, Cordon, EndReason, Health, Hold, Mode, Placement, Record, Return, Trigger, record::term},
};

/// The hold's trigger now, or why nothing keeps the hold any longer.
pub fn of(given: &Given, record: &Record, hold: &Hold) -> Result<Trigger, EndReason> {
    let requests = &record.requests;
    let uncordoned = given.node.as_ref().is_some_and(|node| node.cordon == Cordon::None);
    let trigger = match (term::trigger(requests, hold), hold.trigger) {
        (None, trigger) if is_weakened(given, record, hold) => trigger,
        (None, trigger) if trigger.is_manual() || requests.any(Mode::Never) => return Err(EndReason::Released),
        (None, Trigger::Cordon) if uncordoned && !hold.cordon_lost => return Err(EndReason::Uncordoned),
        (Some(trigger), _) | (None, trigger) => trigger,
    };
    let is_back_in_service = match hold.orders.back {
        Some(Return::Done) => true,
        Some(Return::UnderWay | Return::AwaitsPlace) => false,
        Some(Return::Refused(_)) | None => given.has_come(end_of_grace(given, hold)),
    };
    // A detached machine stays held, since the end of its hold would destroy it.
    let recovered =
        hold.condition == Condition::Recovered && record.placement == Placement::Member && is_back_in_service;
    if recovered && matches!(trigger, Trigger::WhenFailed | Trigger::Automatic) {
        return Err(EndReason::Recovered);
    }
    Ok(trigger)
}

/// When the machine will have been healthy for `recoveryGrace`. It counts anew after each relapse.
pub fn end_of_grace(given: &Given, hold: &Hold) -> Option<Timestamp> {
    let Health::Healthy { since } = given.health else { return None };
    // The node's clock may be a little ahead of ours. A time that is far ahead would delay the recovery for too long.
    let since = since.filter(|since| *since <= Length::minutes(1).after(given.now));
    Some(since.map_or(given.now, |since| hold.terms.recovery_grace.after(since)))
}

/// Whether the cordon went with a Node that registered anew. Nobody uncordoned it, so the hold goes on.
pub fn is_cordon_lost(given: &Given, hold: &Hold) -> bool {
    let Some((stored, node)) = given.stored.zip(given.node.as_ref()) else { return hold.cordon_lost };
    let registered_anew = stored.changed.node_uid.as_ref().is_some_and(|uid| *uid != node.uid);
    hold.trigger == Trigger::Cordon && node.cordon == Cordon::None && (registered_anew || hold.cordon_lost)
}
