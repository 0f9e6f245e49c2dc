//! Which requests a running hold rests on, and how long each keeps it. `decide` and the plugin both ask here.

use jiff::Timestamp;

use super::{Carrier, Condition, DrainMode, EffectiveRequest, Hold, Record, Requests, Terms, Trigger};

/// Whether the machine has failed during this hold, so that a `when-failed` request counts.
pub fn has_failed(hold: &Hold) -> bool {
    hold.condition != Condition::Healthy
}

/// Whether the hold rests on this request.
pub fn takes_part(request: &EffectiveRequest, hold: &Hold) -> bool {
    if has_failed(hold) { request.is_request() } else { request.is_for_now() }
}

/// The trigger that the requests give to a running hold.
pub fn trigger(requests: &Requests, hold: &Hold) -> Option<Trigger> {
    if has_failed(hold) { requests.trigger_if_failed() } else { requests.trigger_if_healthy() }
}

/// The deadline of a hold for which nobody names one.
pub fn usual(hold: &Hold) -> Timestamp {
    hold.terms.timeout.after(hold.start)
}

/// The latest deadline that the limit allows.
pub fn latest(hold: &Hold) -> Timestamp {
    hold.terms.limit.after(hold.start)
}

/// The deadline that a request names. Its length counts from the start of the hold, unless it `joined` late.
pub fn named_by(request: &EffectiveRequest, joined: Option<Timestamp>, hold: &Hold) -> Option<Timestamp> {
    let until = request.until.filter(|until| *until > hold.start);
    until.or(request.length.map(|length| length.after(joined.unwrap_or(hold.start))))
}

/// How long a request that takes part keeps the hold, before any limit.
pub fn given_by(request: &EffectiveRequest, joined: Option<Timestamp>, hold: &Hold) -> Timestamp {
    named_by(request, joined, hold).unwrap_or_else(|| usual(hold))
}

/// The drain mode in force. An order overrides the requests as they were when it was given, and no later one.
pub fn drain_mode(requests: &Requests, hold: &Hold) -> DrainMode {
    let ordered = hold.orders.drain.iter().filter(|order| order.overrides == requests.drain());
    let ordered = ordered.map(|order| if order.is_forced { DrainMode::Force } else { DrainMode::Evict });
    ordered.fold(requests.drain().unwrap_or(hold.terms.drain), DrainMode::max)
}

/// When a failed machine counts as recovered, if it stays healthy.
pub fn recovered_at(terms: &Terms, healthy_since: Timestamp) -> Timestamp {
    terms.recovery_grace.after(healthy_since)
}

/// The request on this object, if the running hold rests on it.
pub fn supporting_request(record: &Record, carrier: Carrier) -> Option<&EffectiveRequest> {
    let (request, hold) = (carrier.recorded(record), record.hold()?);
    takes_part(request, hold).then_some(request)
}

/// The request on this object, if it alone would keep the hold running beyond `now`.
pub fn lasting_request(record: &Record, carrier: Carrier, now: Timestamp) -> Option<&EffectiveRequest> {
    let (request, hold) = (supporting_request(record, carrier)?, record.hold()?);
    (given_by(request, carrier.joined_late(hold), hold) > now).then_some(request)
}
