//! Which requests a running hold rests on, and how long each keeps it. `decide` and the plugin both ask here.

use jiff::Timestamp;

use super::{
    hold::{Condition, Hold},
    reason::Trigger,
    state::Record,
};
use crate::hold::{Carrier, EffectiveRequest, request::Requests};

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

/// The deadline that a request names. Its length counts from the start of the hold, unless it `joined` late.
pub fn named_by(request: &EffectiveRequest, joined: Option<Timestamp>, hold: &Hold) -> Option<Timestamp> {
    let until = request.until.filter(|until| *until > hold.start);
    until.or(request.length.map(|length| length.after(joined.unwrap_or(hold.start))))
}

/// How long a request that takes part keeps the hold, before any limit.
pub fn given_by(request: &EffectiveRequest, joined: Option<Timestamp>, hold: &Hold) -> Timestamp {
    named_by(request, joined, hold).unwrap_or_else(|| usual(hold))
}

/// The request on this object, if the running hold rests on it.
pub fn supporting_request(record: &Record, carrier: Carrier) -> Option<&EffectiveRequest> {
    let (request, hold) = (record.requests.on(carrier), record.hold()?);
    takes_part(request, hold).then_some(request)
}

/// The request on this object, if it alone would keep the hold running beyond `now`.
pub fn lasting_request(record: &Record, carrier: Carrier, now: Timestamp) -> Option<&EffectiveRequest> {
    let (request, hold) = (supporting_request(record, carrier)?, record.hold()?);
    let [on_machine, on_node] = hold.joined_late;
    (given_by(request, if carrier == Carrier::Node { on_node } else { on_machine }, hold) > now).then_some(request)
}
