//! Who is behind a step of a hold.

use crate::{
    api::Meta,
    base::truncated,
    hold::{Carrier, EffectiveRequest, EndReason, HoldEvent, Mode, Order, Person, Record, Trigger, request::signature},
};

const MAX_NAME: usize = 256;

/// A machine's objects as the controller saw them when it took a step, with the records before and after.
pub struct Witness<'a> {
    pub node: Option<&'a Meta>,
    pub machine: Option<&'a Meta>,
    pub before: Option<&'a Record>,
    pub after: Option<&'a Record>,
}

impl Witness<'_> {
    /// `None` if the step was nobody's doing. A name that is vouched for here has yet to be checked against the guard.
    pub fn person_behind(&self, event: &HoldEvent) -> Option<Person> {
        let mut carriers = [Carrier::Node, Carrier::Machine].into_iter();
        match event {
            HoldEvent::Started { trigger, .. } if trigger.is_manual() => {
                let after = self.after?;
                let has_asked = |request: &EffectiveRequest| {
                    if *trigger == Trigger::Now { request.is_for_now() } else { request.is_request() }
                };
                let carrier = carriers.find(|carrier| has_asked(after.requests.on(*carrier)))?;
                Some(self.author(carrier, after.requests.on(carrier), after.requests.on(carrier).owner.as_deref()))
            }
            HoldEvent::DrainOrdered => self.drain_orderer(self.after?),
            HoldEvent::DrainWithdrawn => self.drain_orderer(self.before?),
            HoldEvent::DrainChanged { .. } if self.before?.requests.drain() == self.after?.requests.drain() => {
                self.drain_orderer(self.after?)
            }
            HoldEvent::ReturnOrdered { .. } => {
                let has_order = |object: &Meta| object.annotations.has(Order::Return.key());
                let carrier = carriers.find(|carrier| self.object(*carrier).is_some_and(has_order));
                Some(carrier.and_then(|carrier| self.order_signer(carrier)).unwrap_or(Person::Unknown))
            }
            HoldEvent::Moved { .. }
            | HoldEvent::TakenOver { .. }
            | HoldEvent::DrainChanged { .. }
            | HoldEvent::ReasonChanged(_) => {
                let (before, after) = self.before.zip(self.after)?;
                let carrier = carriers.find(|carrier| before.requests.on(*carrier) != after.requests.on(*carrier))?;
                let (was, is) = (before.requests.on(carrier), after.requests.on(carrier));
                // An owner who was there already need not be who made this change.
                Some(self.author(carrier, is, is.owner.as_deref().filter(|_| was.owner != is.owner)))
            }
            HoldEvent::Ended(EndReason::Released) => {
                let before = self.before?;
                let withdrawn = carriers.filter(|carrier| self.request(*carrier).is_some_and(|it| is_withdrawal(&it)));
                // Of two requests, the one that went last has ended the hold.
                let last = withdrawn.min_by_key(|carrier| {
                    let is_opt_out = self.request(*carrier).is_some_and(|request| request.mode.is_some());
                    (!before.requests.on(*carrier).is_request(), !is_opt_out, self.signer(*carrier).is_none())
                });
                Some(last.and_then(|carrier| self.signer(carrier)).unwrap_or(Person::Unknown))
            }
            _ => None,
        }
    }

    fn object(&self, carrier: Carrier) -> Option<&Meta> {
        if carrier == Carrier::Node { self.node } else { self.machine }
    }

    fn request(&self, carrier: Carrier) -> Option<EffectiveRequest> {
        self.object(carrier).map(|object| object.request().effective())
    }

    /// The object may have moved on to somebody else's request since this one was read.
    fn author(&self, carrier: Carrier, request: &EffectiveRequest, owner: Option<&str>) -> Person {
        let signer = self.signer(carrier).filter(|_| self.request(carrier).as_ref() == Some(request));
        signer.or(owner.map(|owner| Person::Typed(truncated(owner, MAX_NAME).into()))).unwrap_or(Person::Unknown)
    }

    fn signer(&self, carrier: Carrier) -> Option<Person> {
        let object = self.object(carrier)?;
        signature::signer(object.signed_as(carrier), |key| object.annotations.get(key))
            .map(|name| person(carrier, name))
    }

    fn order_signer(&self, carrier: Carrier) -> Option<Person> {
        let object = self.object(carrier)?;
        signature::order_signer(object.signed_as(carrier), |key| object.annotations.get(key))
            .map(|name| person(carrier, name))
    }

    /// Who last changed the orders on the object that has this record's order to drain.
    fn drain_orderer(&self, record: &Record) -> Option<Person> {
        let carrier =
            if record.hold()?.orders.drain.as_ref()?.is_on_machine { Carrier::Machine } else { Carrier::Node };
        Some(self.order_signer(carrier).unwrap_or(Person::Unknown))
    }
}

/// The guard checks signatures only on Nodes.
fn person(carrier: Carrier, name: &str) -> Person {
    let name = truncated(name, MAX_NAME).into();
    if carrier == Carrier::Node { Person::Vouched(name) } else { Person::Typed(name) }
}

/// Whether nothing is left of a request but, perhaps, `false`.
fn is_withdrawal(request: &EffectiveRequest) -> bool {
    matches!(request.mode, None | Some(Mode::Never)) && request.until.is_none() && request.length.is_none()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use jiff::Timestamp;
    use serde_json::json;

    use super::*;
    use crate::hold::{
        EndReason,
        keys::{OWNER, PRESERVE, SIGNED, UNTIL},
    };

    const NOW: (&str, &str) = (PRESERVE, "now");
    const BY_BOSS: (&str, &str) = (OWNER, "boss");
    const LATER: (&str, &str) = (UNTIL, "2030-01-09T00:00:00Z");

    fn object(annotations: &[(&str, &str)], signer: Option<&str>) -> Meta {
        let mut all: BTreeMap<_, _> = annotations.iter().copied().collect();
        let text = signer.map(|user| signature::sign("id", |key| all.get(key).copied(), user));
        all.extend(text.as_deref().map(|text| (SIGNED, text)));
        Meta::of(&json!({"metadata": {"name": "id", "uid": "id", "annotations": all}}).to_string()).unwrap()
    }

    fn record([node, machine]: [&Meta; 2]) -> Record {
        let mut record = Record::blank("ns", "id", "pool");
        (record.requests.node, record.requests.machine) = (node.request().effective(), machine.request().effective());
        record
    }

    /// The Node and the Machine, before and after.
    fn behind(event: &HoldEvent, before: [&Meta; 2], after: [&Meta; 2]) -> String {
        let (node, machine, before, after) = (Some(after[0]), Some(after[1]), record(before), record(after));
        let witness = Witness { node, machine, before: Some(&before), after: Some(&after) };
        witness.person_behind(event).map_or("nobody".into(), |person| person.to_string())
    }

    #[test]
    fn a_signer_counts_before_a_typed_owner_and_is_vouched_for_only_on_a_node() {
        let (trigger, deadline, bare) = (Trigger::Now, Timestamp::MAX, &object(&[], None));
        let started = HoldEvent::Started { trigger, deadline, owner: None, reason: None, cannot_stop: None };
        let asker = |after| behind(&started, [bare, bare], after);
        let (signed, typed) = (object(&[NOW, BY_BOSS], Some("ann")), object(&[NOW, BY_BOSS], None));
        assert_eq!([asker([&signed, bare]), asker([bare, &signed])], ["vouched: ann", "typed: ann"]);
        let nameless = object(&[NOW], None);
        assert_eq!([asker([&typed, bare]), asker([&nameless, bare])], ["typed: boss", "unknown"]);
    }

    #[test]
    fn a_deadline_is_not_moved_by_the_owner_or_the_last_signer_unless_they_wrote_the_change() {
        let step = HoldEvent::Moved { from: Timestamp::MIN, to: Timestamp::MAX };
        let (bare, first) = (&object(&[], None), &object(&[NOW, BY_BOSS], Some("ann")));
        let mover = |after: &Meta| behind(&step, [first, bare], [after, bare]);
        assert_eq!(mover(&object(&[NOW, BY_BOSS, LATER], Some("ben"))), "vouched: ben");
        assert_eq!(mover(&object(&[NOW, BY_BOSS, LATER], None)), "unknown");
        assert_eq!(mover(first), "nobody", "as when the pool's limit changes");
    }

    #[test]
    fn a_hold_is_released_by_whoever_took_away_its_last_request() {
        let released = HoldEvent::Ended(EndReason::Released);
        let (bare, asked, by_ann) = (&object(&[], None), &object(&[NOW], None), &object(&[], Some("ann")));
        assert_eq!(behind(&released, [asked, bare], [by_ann, bare]), "vouched: ann");
        assert_eq!(behind(&released, [by_ann, asked], [by_ann, bare]), "unknown");
        let extended = &object(&[LATER], Some("ann"));
        assert_eq!(behind(&released, [extended, bare], [extended, &object(&[(PRESERVE, "false")], None)]), "unknown");
    }
}
