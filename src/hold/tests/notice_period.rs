//! Edits that would destroy a VM at once, and the notice that they give instead.

use jiff::Timestamp;

use super::{
    fixture::{Case, Change, On, at, length},
    objects::Style,
};
use crate::hold::{Cordon, EndReason, Peer, PeerStamp, Warning, keys};

fn limit(case: Case, limit: Option<&str>) -> Case {
    case.policy(|v| v.max_timeout = limit.map(length)).settle()
}

fn until(case: Case, time: Timestamp) -> Case {
    case.annotate(On::Node, keys::UNTIL, &time.to_string()).settle()
}

/// Every way in which a machine held by `now` can have its VM to lose.
const AT_RISK: [Change; 5] = [
    Case::fail,
    |case| case.without_replacements().fail(),
    Case::sicken,
    Case::wanted,
    |case| case.where_facts(|facts, now| facts.machine.retires_from = Some(now)),
];

/// An edit that takes a hold's deadline into the past when it is ten hours old, and the edit that takes it back.
const SLIPS: [(Change, Change); 3] = [
    (|case| limit(case, Some("2s")), |case| limit(case, None)),
    (|case| limit(case, Some("11h")), |case| limit(case, Some("14d"))),
    (|case| until(case, at("9h58m")), |case| case.remove(On::Node, keys::UNTIL).settle()),
];

#[test]
fn a_slip_gives_notice_and_can_be_taken_back_until_that_runs_out() {
    for (risk, (slip, undo)) in AT_RISK.into_iter().flat_map(|risk| SLIPS.map(|slip| (risk, slip))) {
        let case = slip(risk(Case::held()).settle().after("10h"));
        assert_eq!(
            (case.get(On::Node, keys::EXPIRES_AT), case.count("NoticeGiven")),
            (Some("2030-01-01T12:00:00Z"), 1)
        );
        let case = case.after("1h59m59s");
        assert_eq!((case.hold().deadline, case.count("NoticeGiven")), (at("12h"), 1));
        assert!(!case.clone().after("1s").is_held());
        let undone = undo(case);
        assert_eq!((undone.hold().deadline, &undone.hold().cuts), (at("72h"), &vec![]));
    }
}

#[test]
fn a_second_slip_does_not_shorten_the_notice_and_a_notice_extends_nothing() {
    let case = limit(limit(Case::automatic().after("10h"), Some("5h")).after("1h"), Some("1s"));
    assert_eq!(case.hold().deadline, at("12h"));
    assert_eq!(limit(Case::automatic().after("71h"), Some("1s")).hold().deadline, at("72h"));
}

#[test]
fn a_notice_stands_when_the_machine_gets_well() {
    let case = limit(Case::held().sicken().settle().after("10h"), Some("1h")).heal().after("1h");
    assert_eq!(case.hold().deadline, at("12h"));
}

#[test]
fn a_lower_limit_that_leaves_enough_time_can_be_taken_back_too() {
    let case = limit(Case::automatic(), Some("5h"));
    assert_eq!((case.hold().deadline, case.count("NoticeGiven")), (at("5h"), 0));
    assert_eq!(limit(case, None).hold().deadline, at("72h"));
}

#[test]
fn a_healthy_machine_in_its_set_gets_no_notice() {
    let old = Case::held().after("10h");
    assert_eq!(until(old.clone(), at("9h")).endings(), [EndReason::Expired]);
    let cut = limit(old, Some("1h"));
    assert_eq!(limit(cut.clone().after("10s"), None).hold().deadline, at("72h"));
    let cut = cut.after("11s");
    assert_eq!((cut.endings(), cut.count("NoticeGiven")), (vec![EndReason::LimitLowered], 0));
}

#[test]
fn a_release_and_a_deadline_of_about_now_end_a_hold_at_once_even_on_notice() {
    let failed = Case::held().fail().settle().after("10h");
    for case in [failed.clone(), limit(failed, Some("1h"))] {
        assert!(until(case.clone(), at("9h59m")).is_deleted() && case.clone().release().settle().is_deleted());
        assert_eq!(until(case, at("10h5m")).hold().deadline, at("10h5m"));
    }
}

#[test]
fn a_release_of_the_request_that_reached_further_ends_a_hold_at_once() {
    let case = Case::held().annotate(On::Machine, keys::PRESERVE, "now").annotate(On::Machine, keys::FOR, "1h");
    assert!(case.fail().settle().after("10h").release().settle().is_deleted());
}

#[test]
fn removing_a_term_gives_notice_if_what_is_left_is_used_up() {
    for (key, value) in [(keys::FOR, "10d"), (keys::UNTIL, "2030-01-11T00:00:00Z")] {
        let case = Case::automatic().annotate(On::Node, key, value).settle().after("5d").remove(On::Node, key).settle();
        assert_eq!((case.hold().deadline, case.count("NoticeGiven")), (at("5d2h"), 1));
        assert_eq!(case.annotate(On::Node, key, value).settle().hold().deadline, at("10d"));
    }
}

#[test]
fn an_edit_of_the_managers_deadline_into_the_past_gives_notice() {
    let edit = Some(Peer { deadline: at("9h"), stamp: PeerStamp::Edited, is_ours: false });
    let case = Case::automatic().after("10h").with(|case| case.machine.peer = edit).settle();
    assert_eq!(case.machine.peer.unwrap().deadline, at("12h"));
}

#[test]
fn a_pool_without_a_warning_period_still_gives_a_slip_ten_seconds() {
    let case = Case::new().policy(|v| v.expiry_warning = Some(length("0s"))).ask("now").fail().settle().after("10h");
    assert_eq!(until(case, at("1h")).hold().deadline, at("10h11s"));
}

#[test]
fn a_length_that_is_used_up_counts_from_its_edit_with_or_without_a_request() {
    for held in [Case::held().fail().settle(), Case::automatic()] {
        let case = held.after("11s").lasting("9s").settle();
        assert_eq!(case.hold().deadline, at("20s"));
        assert_eq!(case.clone().lasting("15s").settle().hold().deadline, at("26s"), "more is never less");
        assert_eq!(case.clone().lasting("72h").settle().hold().deadline, at("72h"));
        assert_eq!(case.clone().remove(On::Node, keys::FOR).settle().hold().deadline, at("72h"));
        assert!(case.after("9s").is_deleted());
    }
}

#[test]
fn an_edit_that_waits_for_the_node_is_still_judged_as_an_edit() {
    let away = Case::automatic().after("10h").with(|case| case.node_can_be_read = false);
    let case = away.annotate(On::Machine, keys::FOR, "1h").settle().after("5h");
    assert_eq!(case.with(|case| case.node_can_be_read = true).settle().hold().deadline, at("16h"));
}

#[test]
fn when_failed_in_place_of_now_is_no_release_of_a_detached_machine() {
    let case = Case::held().wanted().settle().after("10h").ask("when-failed").settle().after("1h");
    assert_eq!((case.hold().deadline, case.count("NoticeGiven")), (at("12h"), 1));
    assert_eq!(case.clone().ask("now").settle().hold().deadline, at("72h"));
    assert!(case.clone().release().settle().is_deleted() && case.after("1h").is_deleted());
    assert_eq!(Case::held().ask("when-failed").settle().endings(), [EndReason::Released]);
}

#[test]
fn the_terms_of_a_released_request_do_not_pass_to_the_next_hold() {
    let terms = [(keys::UNTIL, "2030-01-01T05:00:00Z"), (keys::OWNER, "ann"), (keys::DRAIN, "force")];
    for (on, mode) in [On::Node, On::Machine].into_iter().flat_map(|on| ["now", "when-failed"].map(|mode| (on, mode))) {
        let asked = terms.iter().fold(Case::new(), |case, (key, value)| case.annotate(on, key, value));
        let asked = asked.annotate(on, keys::PRESERVE, mode).settle();
        for released in [asked.clone(), asked.annotate(on, keys::PRESERVE, "false").settle()] {
            assert!(released.remove(on, keys::PRESERVE).settle().is_as_found(), "{on:?} {mode}");
        }
    }
    let extended = Case::cordoned().lasting("5h").settle();
    assert!(extended.cordon(Cordon::None).settle().is_as_found());
}

#[test]
fn a_release_leaves_a_term_that_the_pool_would_put_back() {
    let case = Case::new().give_by_template(On::Node, keys::FOR, "5h").ask("now").settle().release().settle();
    assert_eq!((case.get(On::Node, keys::FOR), case.endings()), (Some("5h"), vec![EndReason::Released]));
}

#[test]
fn a_length_that_is_edited_under_a_deadline_is_told_once_which_counts() {
    let extended = until(Case::held().lasting("5h").settle(), at("9h"));
    assert_eq!(extended.warned(), []);
    let case = extended.lasting("20h").settle().after("1h");
    assert_eq!(case.warned(), [Warning::LengthIgnored { length: length("20h"), until: at("9h") }]);
    assert_eq!(case.remove(On::Node, keys::UNTIL).settle().warnings(), []);
}

#[test]
fn an_edit_of_the_shown_deadline_is_not_undone_in_silence() {
    for on in [On::Machine, On::Node] {
        let case = Case::held().annotate(on, keys::EXPIRES_AT, "2030-02-01T00:00:00Z").settle();
        assert_eq!((case.get(on, keys::EXPIRES_AT), case.count("DeadlineEdited")), (Some("2030-01-04T00:00:00Z"), 1));
    }
}

#[test]
fn a_request_that_the_manager_erases_is_put_back_under_our_key() {
    for mode in ["now", "when-failed"] {
        let asked = Case::of(Style::SharedKey).annotate(On::Machine, keys::PRESERVE_SHARED, mode).fail().settle();
        let erased =
            asked.annotate(On::Node, keys::PRESERVE_SHARED, "false").remove(On::Machine, keys::PRESERVE_SHARED);
        assert!(erased.clone().settle().is_deleted(), "a person's removal is a release");
        let case = erased.where_facts(|facts, _| facts.machine.loses_request = true).settle();
        assert_eq!((case.get(On::Machine, keys::PRESERVE), case.count("RequestMoved")), (Some(mode), 1));
        assert!(case.is_held() && case.remove(On::Machine, keys::PRESERVE).settle().is_deleted());
    }
}

#[test]
fn a_weakened_request_gives_notice_even_if_the_other_one_is_released_with_it() {
    let both = Case::held().annotate(On::Machine, keys::PRESERVE, "now").wanted().settle();
    assert!(both.is_detached());
    let case = both.annotate(On::Machine, keys::PRESERVE, "when-failed").ask("false").settle();
    assert!(case.is_held() && !case.is_deleted());
    assert!(case.after("2h").is_deleted());
}
