//! The messages of Events, in one snapshot, so that they can be read together.

use super::fixture::{START, at, length};
use crate::hold::{
    CutReason, Drain, DrainMode, EndReason, Fate, HoldEvent, LiveRead, Obstacle, Outcome, Part, Pinned, Refusal,
    Trigger, Warning, keys,
    record::{Relief, Saved},
};

fn life() -> Vec<HoldEvent> {
    let (owner, reason) = (Some("ann".to_owned()), Some("disk hangs".to_owned()));
    let started = |trigger| HoldEvent::Started {
        trigger,
        deadline: at("3d"),
        owner: owner.clone(),
        reason: reason.clone(),
        cannot_stop: None,
    };
    let taken_over = |trigger| HoldEvent::TakenOver { trigger, owner: owner.clone(), reason: None };
    let mut all = vec![HoldEvent::Armed { length: length("3d") }];
    all.extend(Trigger::ALL.map(started));
    all.extend(Refusal::ALL.iter().copied().map(HoldEvent::Refused));
    all.extend(Trigger::ALL.map(Some).into_iter().chain([None]).map(taken_over));
    all.extend([
        HoldEvent::Moved { from: at("1d"), to: at("2d") },
        HoldEvent::DrainChanged { from: DrainMode::Never, to: DrainMode::Evict },
        HoldEvent::ReasonChanged(reason.clone()),
        HoldEvent::Failed,
        HoldEvent::Recovered,
        HoldEvent::Rebooted,
        HoldEvent::Detached,
        HoldEvent::HandedBack,
    ]);
    all.extend(EndReason::ALL.iter().copied().map(HoldEvent::Ended));
    all
}

fn work() -> Vec<HoldEvent> {
    use Obstacle::{DueForRemoval, Frozen, Lapsed, NeedsRoom, Rejected, SetFull, SetOutdated, Unhealthy};
    let waiting = |blocked, stuck, refusal: Option<&str>| Drain::Waiting {
        blocked,
        stuck,
        pods: vec!["db/postgres-0".into()],
        refusal: refusal.map(Into::into),
    };
    let drains = [
        waiting(1, 0, None),
        waiting(1, 0, Some("the webhook says no")),
        waiting(0, 1, None),
        waiting(1, 1, None),
        Drain::Done,
    ];
    let mut all = vec![HoldEvent::DrainOrdered, HoldEvent::DrainWithdrawn];
    all.extend(drains.map(HoldEvent::Drain));
    all.extend([false, true].map(|makes_room| HoldEvent::ReturnOrdered { makes_room }));
    all.extend(
        [Frozen, Unhealthy, DueForRemoval, SetOutdated, SetFull, NeedsRoom, Rejected, Lapsed]
            .map(HoldEvent::ReturnRefused),
    );
    for part in [Part::Node, Part::Cluster, Part::Store, Part::Step("aws".into())] {
        let outcome =
            |(has_succeeded, text): (bool, &str)| Outcome { part: part.clone(), has_succeeded, text: text.into() };
        all.extend([(true, "WHAT"), (false, "WHY")].map(outcome).map(HoldEvent::Evidence));
    }
    all
}

fn warnings() -> Vec<Warning> {
    use CutReason::{Budget, Count, Displaced, Hibernation, MaxTimeout, RequestWeakened, SlotTaken, TermEdited, Thaw};
    let (deadline, read) = (at("2h"), LiveRead::Node);
    let pinned =
        Pinned { count: 1, volumes: vec!["db/data".into()], pods: vec!["db/postgres-0".into()], ..Pinned::default() };
    let mut all = vec![
        Warning::Unreadable { key: keys::FOR.into(), value: "soon".into() },
        Warning::DeadlineIgnored { until: START },
        Warning::Cut { limit: length("14d") },
        Warning::ReplacementsLimited { limit: 2 },
        Warning::NotReplaced,
        Warning::PoolEmpty,
        Warning::ExpiresSoon { deadline },
        Warning::SharedWithManager,
        Warning::EndingWaits { read },
        Warning::VerdictWaits { read },
        Warning::LengthIgnored { length: length("1h"), until: deadline },
        Warning::WillBeRefused { resource: "cpu".into() },
        Warning::RequestMoved,
        Warning::DeadlineEdited,
        Warning::WriteRefused { object: "Node".into(), answer: "ANSWER".into() },
        Warning::OrderIgnored { start: START },
        Warning::EvidenceLeft { why: "WHY".into() },
    ];
    let cuts = [TermEdited, RequestWeakened, Thaw, MaxTimeout, Count, Budget, SlotTaken, Displaced, Hibernation];
    all.extend(cuts.map(|reason| Warning::NoticeGiven { reason, deadline }));
    let reliefs = [Relief::VmGoes(deadline), Relief::PodsAreDeleted, Relief::PodsWait];
    all.extend(reliefs.map(|relief| Warning::VolumesPinned { pinned: pinned.clone(), relief }));
    all
}

#[test]
fn the_messages_are_those_that_were_reviewed() {
    let events = life().into_iter().chain(work()).chain(warnings().into_iter().map(HoldEvent::Warning));
    let mut lines: Vec<_> = events.map(|event| format!("{}: {event}", event.name())).collect();
    let fates = [Fate::Unmarked, Fate::DeletedUnlessNeeded, Fate::LetGo, Fate::Deleted, Fate::Hibernates];
    lines.extend(fates.map(|fate| format!("At the end {fate}")));
    let places = [Saved::InStore, Saved::InCluster, Saved::UnderWay, Saved::OnNode, Saved::Nowhere];
    lines.extend(places.map(|saved| format!("Evidence: {}", saved.meaning())));
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
    insta::assert_snapshot!("events", lines.join("\n"));
    });
}
