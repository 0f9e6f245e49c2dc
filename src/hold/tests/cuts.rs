//! The one rule for endings: a cut gives notice, and is withdrawn when its reason goes.

use super::fixture::{Case, Change, On, START, at, budget, layer, length};
use crate::hold::{Cordon, EndReason, Fate, HoldEvent, Layer, Peer, PeerStamp, Pinned, Rank, Refusal, Values, keys};

fn count(limit: u32) -> impl Fn(&mut Values) {
    move |values| values.auto_preserve_max = Some(limit)
}

fn pin_volume(case: Case, count: u32) -> Case {
    case.with(|c| c.extra.pinned = Some((START, Pinned { count, is_certain: true, ..Pinned::default() })))
}

/// The automatic hold `name`, which starts while the pool has this many slots and these other holds.
fn failing(name: &str, slots: u32, others: &[&Case]) -> Case {
    let case = Case::new().policy(count(slots)).with(|c| c.machine.name = name.into());
    others.iter().fold(case, |case, other| case.beside(&other.machine.name, other)).fail().settle()
}

fn recovered() -> Case {
    Case::automatic().recover()
}

/// A hold, what gives it a cut, what takes the reason away, the notice, and the ending.
type Row = (fn() -> Case, Change, Change, &'static str, EndReason);

const CUTS: [Row; 8] = [
    (
        Case::automatic,
        |c| c.policy(|v| v.max_timeout = Some(length("2s"))),
        |c| c.policy(|v| v.max_timeout = None),
        "2h",
        EndReason::LimitLowered,
    ),
    (Case::automatic, |c| c.policy(count(0)), |c| c.policy(count(1)), "2h", EndReason::LimitLowered),
    (Case::automatic, |c| c.policy(count(0)), |c| c.ask("now"), "2h", EndReason::LimitLowered),
    (
        || Case::cordoned().fail().settle(),
        |c| c.policy(|v| v.cordoned_max = Some(0)),
        |c| c.policy(|v| v.cordoned_max = Some(1)),
        "2h",
        EndReason::LimitLowered,
    ),
    (
        Case::automatic,
        |c| c.policy(|v| v.budget = budget("cpu", 3)),
        |c| c.policy(|v| v.budget = budget("cpu", 4)),
        "2h",
        EndReason::LimitLowered,
    ),
    (
        recovered,
        |c| c.beside("next", &failing("next", 1, &[&recovered()])),
        |c| c.beside("next", &Case::new()),
        "2h",
        EndReason::SlotTaken,
    ),
    (
        || Case::held().without_replacements().settle(),
        Case::wanted,
        |c| c.with(|c| c.wanted_from = None),
        "15m",
        EndReason::Displaced,
    ),
    (Case::automatic, |c| pin_volume(c, 1), |c| pin_volume(c, 0), "15m", EndReason::VolumesPinned),
];

#[test]
fn every_cut_gives_its_notice_shows_it_and_is_withdrawn_when_its_reason_goes() {
    for (held, cut, undo, notice, ending) in CUTS {
        let case = cut(held().after("10h").afresh()).settle();
        let end = length(notice).after(case.now);
        assert_eq!(case.get(On::Node, keys::EXPIRES_AT), Some(&*end.to_string()), "{ending:?}");
        assert!(case.warned().iter().any(|warning| warning.to_string().contains(&end.to_string())), "{ending:?}");
        assert!(Fate::of(case.record(), false).destroys_vm());
        assert_eq!(case.get(On::Machine, keys::GUARD_UNTIL), Some("2030-01-04T00:00:00Z"), "only we can confirm a cut");

        let last_second = case.with(|c| c.now = length("1s").before(end)).settle();
        assert_eq!(last_second.clone().after("1s").endings(), [ending]);
        for late_by in ["0s", "1h"] {
            let undone = undo(last_second.clone().sleep(late_by)).settle();
            assert_eq!((undone.hold().deadline, undone.endings()), (at("72h"), vec![]), "{ending:?}");
        }
    }
}

#[test]
fn a_reason_that_comes_back_gives_its_whole_notice_again() {
    for (held, cut, undo, notice, ending) in
        CUTS.into_iter().filter(|row| row.2(row.0()).settle().hold().trigger == row.0().hold().trigger)
    {
        let case = cut(undo(cut(held()).settle().after("14m")).settle()).settle();
        assert_eq!(case.hold().deadline, length(notice).after(case.now), "{ending:?}");
    }
}

#[test]
fn a_cut_waits_out_a_freeze_and_gives_its_whole_notice_after_it() {
    for (held, cut, _, notice, ending) in CUTS {
        let frozen = cut(held()).settle().frozen(true).settle().after("10h");
        assert_eq!(frozen.hold().deadline, at("72h"));
        let thawed = frozen.frozen(false).settle();
        assert_eq!(thawed.hold().deadline, length(notice).after(thawed.now), "{ending:?}");
    }
}

#[test]
fn a_cut_that_destroys_nothing_waits_ten_seconds_unless_the_machine_falls_ill_meanwhile() {
    let cut = Case::cordoned().policy(|v| v.cordoned_max = Some(0)).settle().after("10s");
    assert_eq!(cut.clone().after("1s").endings(), [EndReason::LimitLowered]);
    for risk in [Case::sicken, Case::fail, Case::wanted] {
        assert_eq!(risk(cut.clone().sleep("1s")).settle().hold().deadline, at("2h11s"));
    }
}

#[test]
fn the_thaw_of_an_overdue_hold_gives_notice_if_it_would_destroy_the_vm() {
    let overdue = |case: Case| case.frozen(true).after("80h").frozen(false).settle();
    let case = overdue(Case::automatic());
    assert_eq!((case.hold().deadline, case.count("NoticeGiven")), (at("82h"), 1));
    assert_eq!(case.get(On::Machine, keys::GUARD_UNTIL), Some("2030-01-04T10:00:00Z"));
    assert_eq!(case.clone().after("1h").lasting("9d").settle().hold().deadline, at("9d"));
    assert_eq!(case.after("2h").endings(), [EndReason::Expired]);
    assert_eq!(overdue(Case::held()).endings(), [EndReason::Expired]);
}

#[test]
fn a_lowered_count_cuts_no_more_holds_than_it_must_however_long_the_notice_runs() {
    let mut all = ["9h", "5h", "7h"].map(|time| failing(time, 3, &[]).lasting(time).settle().policy(count(2)));
    for _ in 0..3 {
        for own in 0..3 {
            all[own] = all.iter().fold(all[own].clone(), |it, other| it.beside(&other.machine.name, other)).after("1m");
        }
    }
    assert_eq!(all.map(|case| case.hold().deadline), [at("9h"), at("2h1m"), at("7h")]);
}

#[test]
fn a_hold_that_is_leaving_anyway_spares_another_a_lowered_limit() {
    let leaving = pin_volume(failing("z", 2, &[]), 1).settle();
    let case = failing("a", 2, &[&leaving]).policy(count(1)).settle();
    assert_eq!(case.hold().deadline, at("72h"));
    assert_eq!(case.beside("z", &pin_volume(leaving, 0).settle()).settle().hold().deadline, at("2h"));
}

#[test]
fn only_a_count_that_a_person_changed_is_a_lowered_one() {
    let policy = |name: &str, rank, slots, created: &str| {
        let mut policy = layer(rank, count(slots));
        (policy.source.name, policy.source.created) = (name.into(), Some(at(created)));
        policy
    };
    let own = |name, slots| policy(name, Rank::PoolPolicy, slots, "0s");
    let all = |name, slots, created| policy(name, Rank::GeneralPolicy, slots, created);
    let is_cut = |steps: Vec<Vec<Layer>>| {
        let start = Case::new().with(|c| c.layers = vec![own("gpu", 3), all("all", 1, "0s")]).fail().settle();
        let case = start.beside("y", &Case::automatic()).beside("z", &Case::automatic());
        let case = steps.into_iter().fold(case, |case, layers| case.with(|c| c.layers = layers).after("1m"));
        case.count("LimitLowered") > 0
    };
    let rows = [
        ("deleted", false, vec![vec![all("all", 1, "0s")], vec![]]),
        ("deleted, and the rest restored", false, vec![vec![all("all", 1, "0s")], vec![], vec![all("all", 1, "1h")]]),
        (
            "restored one by one",
            false,
            vec![vec![], vec![all("all", 1, "1h")], vec![all("all", 1, "1h"), own("gpu", 3)]],
        ),
        (
            "deleted, and the rest renamed",
            false,
            vec![vec![all("all", 1, "0s"), all("every", 1, "1h")], vec![all("every", 1, "1h")]],
        ),
        ("deleted, and the rest raised", false, vec![vec![all("all", 1, "0s")], vec![all("all", 2, "0s")]]),
        (
            "added behind, and then uncovered",
            false,
            vec![vec![own("gpu", 3), all("new", 0, "1h")], vec![all("new", 0, "1h")]],
        ),
        ("lowered to what another says", true, vec![vec![own("gpu", 1), all("all", 1, "0s")]]),
        ("replaced by a lower one", true, vec![vec![own("other", 1), all("all", 1, "0s")]]),
        ("deleted, and the rest lowered", true, vec![vec![all("all", 1, "0s")], vec![all("all", 0, "0s")]]),
    ];
    for (what, expected, steps) in rows {
        assert_eq!(is_cut(steps), expected, "{what}");
    }
}

#[test]
fn a_failed_machine_takes_the_slot_of_one_that_has_recovered_and_of_no_other() {
    let is_refused = |case: Case| case.told.contains(&HoldEvent::Refused(Refusal::CountFull));
    let (first, recovering) = (recovered(), Case::automatic().heal().settle());
    let second = failing("second", 1, &[&first]);
    assert!(second.is_held() && failing("next", 1, &[&recovering]).is_held());
    assert!(is_refused(failing("next", 1, &[&recovering.sicken().settle()])));
    assert!(is_refused(failing("third", 1, &[&first, &second])), "one slot is not taken twice");

    let first = first.beside("second", &second).settle();
    let second = second.beside("m", &first).settle();
    assert_eq!((first.hold().deadline, &second.hold().takes_slot_of), (at("2h10m"), &None));
    let relapsed = first.beside("second", &second).fail().settle();
    assert_eq!(relapsed.hold().deadline, at("2h10m"), "only a free slot withdraws the notice");
    assert!(is_refused(failing("third", 1, &[&relapsed, &second])));
    assert_eq!(relapsed.policy(count(2)).settle().hold().deadline, at("72h"));
}

#[test]
fn a_recovered_machine_is_not_cut_for_a_pool_that_is_merely_over_its_count() {
    let case = recovered().beside("y", &Case::automatic()).beside("z", &Case::automatic()).settle();
    assert_eq!(case.hold().deadline, at("72h"));
}

#[test]
fn by_default_only_a_request_from_a_template_can_be_displaced() {
    let crowded = |case: Case| (0..9).fold(case, |case, n| case.beside(&n.to_string(), &Case::held().fail().settle()));
    let template = |on| Case::new().give_by_template(on, keys::PRESERVE, "now").settle();
    let taken_over = template(On::Node).annotate(On::Node, keys::OWNER, "ann").settle().afresh();
    for case in [Case::held(), Case::cordoned(), taken_over, Case::new().policy(count(1)).fail()] {
        let case = crowded(case).wanted().settle();
        assert_eq!((case.is_detached(), case.hold().deadline, case.count("ReplacementsLimited")), (true, at("72h"), 0));
    }
    for case in [
        template(On::Node),
        template(On::Machine),
        Case::new().policy(|v| v.max_replacements = Some(3)).ask("now").settle(),
    ] {
        assert_eq!(case.events()[..2], ["HoldStarted", "ReplacementsLimited"], "it says so when it is granted");
        assert!(case.clone().wanted().settle().is_detached());
        assert_eq!(crowded(case).wanted().settle().hold().deadline, at("15m"));
    }
}

#[test]
fn a_hold_on_notice_of_displacement_is_detached_once_a_replacement_is_free() {
    let case = Case::held().without_replacements().wanted().settle().after("14m");
    let case = case.policy(|v| v.max_replacements = Some(1)).after("1m");
    assert_eq!((case.is_detached(), case.hold().deadline), (true, at("72h")));
}

#[test]
fn a_scheduled_hibernation_is_shown_as_the_deadline_and_ends_nothing() {
    let peer = Some(Peer { deadline: at("1h"), stamp: PeerStamp::Routine, is_ours: false });
    let case =
        Case::new().with(|c| (c.extra.hibernates_at, c.machine.peer) = (Some(at("19h")), peer)).ask("now").settle();
    assert_eq!(case.get(On::Node, keys::EXPIRES_AT), Some("2030-01-01T19:00:00Z"));
    assert_eq!(Fate::of(case.record(), false).at_deadline(Some(case.hold())), Fate::Hibernates);
    assert_eq!(case.machine.peer.unwrap().deadline, at("72h"));
    assert!([On::Node, On::Machine].iter().all(|on| case.get(*on, keys::GUARD_UNTIL) == Some("2030-01-04T00:00:00Z")));

    let due = case.after("19h");
    assert_eq!((due.is_held(), due.wake_at()), (true, Some(at("19h30s"))));
    let next = |time| due.clone().with(|c| c.extra.hibernates_at = Some(at(time))).after("30s").hold().deadline;
    assert_eq!([next("43h"), next("91h")], [at("43h"), at("72h")]);
}

#[test]
fn what_is_written_under_the_old_addendum_key_ends_nothing() {
    let on_notice = Case::held().wanted().settle().after("10h").ask("when-failed").settle();
    for garbage in ["{", "{}"] {
        let case = on_notice.clone().annotate(On::Machine, keys::ADDENDUM, garbage).annotate(
            On::Node,
            keys::ADDENDUM,
            garbage,
        );
        assert_eq!(case.after("1h").hold().deadline, at("12h"));
    }
}

#[test]
fn the_guard_is_told_of_a_programs_cordon_for_as_long_as_that_stands_on_a_held_node() {
    for held in [Case::held(), Case::held().frozen(true)] {
        let case = held.cordon(Cordon::ByProgram).settle();
        assert_eq!(case.get(On::Node, keys::PROGRAM_CORDON), Some("true"));
        assert_eq!(case.clone().cordon(Cordon::None).settle().get(On::Node, keys::PROGRAM_CORDON), None);
        assert!(case.frozen(false).release().settle().is_as_found());
    }
}

#[test]
fn the_notice_for_a_volume_is_withdrawn_when_a_person_names_a_length_or_another_drain() {
    let on_notice = pin_volume(Case::automatic(), 1).settle();
    assert_eq!(on_notice.hold().deadline, at("15m"));
    for (key, value, deadline) in
        [(keys::FOR, "72h1m", "72h1m"), (keys::DRAIN, "never", "72h"), (keys::DRAIN, "force", "72h")]
    {
        let case = on_notice.clone().annotate(On::Node, key, value).settle().after("1h");
        assert_eq!((case.hold().deadline, &case.hold().cuts), (at(deadline), &vec![]), "{key}={value}");
    }
}
