//! What sets a deadline, what moves it, and what must not.

use super::fixture::{Case, On, at, length};
use crate::hold::{EffectiveRequest, EndReason, HoldEvent, Warning, keys};

fn limited(case: Case, limit: &str) -> Case {
    case.policy(|v| v.max_timeout = Some(length(limit))).settle()
}

#[test]
fn a_deadline_wins_over_a_length_which_wins_over_the_pool() {
    let case = Case::new().policy(|v| v.timeout = Some(length("5h"))).ask("now");
    assert_eq!(case.clone().settle().hold().deadline, at("5h"));
    let case = case.lasting("9h");
    assert_eq!(case.clone().settle().hold().deadline, at("9h"));
    assert_eq!(case.annotate(On::Node, keys::UNTIL, "2030-01-01T03:00:00+01:00").settle().hold().deadline, at("2h"));
}

#[test]
fn a_request_names_its_until_only_if_that_is_after_the_start() {
    let asked = EffectiveRequest { until: Some(at("2h")), length: Some(length("9h")), ..EffectiveRequest::default() };
    assert_eq!(
        ["1h", "2h", "3h"].map(|start| asked.deadline(at(start))),
        ["2h", "11h", "12h"].map(|end| Some(at(end)))
    );
}

#[test]
fn the_later_of_two_requests_sets_the_deadline() {
    let case = Case::new().ask("now").lasting("9h").annotate(On::Machine, keys::PRESERVE, "now");
    let case = case.annotate(On::Machine, keys::FOR, "2h").settle();
    assert_eq!(case.hold().deadline, at("9h"));
    assert_eq!(case.release().remove(On::Node, keys::FOR).settle().hold().deadline, at("2h"));
}

#[test]
fn the_length_of_a_when_failed_request_counts_once_the_machine_has_failed() {
    let case = Case::new().ask("now").lasting("1h").annotate(On::Machine, keys::PRESERVE, "when-failed");
    let case = case.annotate(On::Machine, keys::FOR, "9h").settle();
    assert_eq!(case.hold().deadline, at("1h"));
    assert_eq!(case.fail().settle().hold().deadline, at("9h"));
}

#[test]
fn a_changed_length_counts_from_the_start_of_the_hold() {
    let case = Case::held().after("1h").lasting("100h").settle();
    assert_eq!((case.hold().deadline, case.count("HoldExtended")), (at("100h"), 1));
    assert_eq!(case.get(On::Machine, keys::EXPIRES_AT), Some("2030-01-05T04:00:00Z"));
    let case = case.lasting("4h").settle();
    assert_eq!((case.hold().deadline, case.count("HoldShortened")), (at("4h"), 1));
    assert_eq!(case.lasting("61m").settle().after("1m").endings(), [EndReason::Expired]);
}

#[test]
fn a_request_whose_length_is_used_up_when_it_joins_a_hold_counts_from_then() {
    let case = Case::automatic().after("10h").ask("now").lasting("2h").settle();
    assert_eq!((case.hold().deadline, case.endings()), (at("12h"), vec![]));
    assert_eq!(case.after("1h").lasting("3h").settle().hold().deadline, at("13h"));

    let case = Case::automatic().after("10h").ask("now").lasting("11h").settle();
    assert_eq!(case.hold().deadline, at("11h"));
}

#[test]
fn a_failure_late_in_a_cordon_hold_gets_the_length_of_its_when_failed_request() {
    let case = Case::cordoned().ask("when-failed").lasting("2h").settle().after("10h").fail().settle();
    assert_eq!((case.hold().deadline, case.endings()), (at("12h"), vec![]));
}

#[test]
fn only_a_shortening_needs_a_fresh_node() {
    let case = Case::held().with(|c| c.node_can_be_read = false);
    assert_eq!(case.clone().lasting("1h").settle().hold().deadline, at("72h"));
    assert_eq!(case.lasting("99h").settle().hold().deadline, at("99h"));
}

#[test]
fn a_deadline_that_is_past_at_the_start_is_ignored_and_that_is_told() {
    let case = Case::new().ask("now").lasting("9h").annotate(On::Node, keys::UNTIL, "2030-01-01T00:00:00Z").settle();
    assert_eq!((case.hold().deadline, case.count("DeadlineIgnored")), (at("9h"), 1));
}

#[test]
fn a_wrong_year_does_not_end_a_running_hold() {
    let case = Case::held().annotate(On::Node, keys::UNTIL, "2030-01-09T00:00:00Z").settle();
    assert_eq!(case.count("DeadlineIgnored"), 0);
    let case = case.annotate(On::Node, keys::UNTIL, "2029-01-10T00:00:00Z").after("100h");
    assert_eq!((case.hold().deadline, case.count("DeadlineIgnored")), (at("8d"), 1));
}

#[test]
fn a_typo_leaves_a_running_hold_as_it_is_and_is_told_once() {
    let held = Case::new().ask("now").lasting("100h").settle();
    for key in [keys::PRESERVE, keys::FOR, keys::UNTIL, keys::DRAIN] {
        let case = held.clone().annotate(On::Node, key, "flase").settle().after("80h");
        assert_eq!((case.hold(), case.count("UnreadableRequest")), (held.hold(), 1), "{key}");
    }
    assert_eq!(Case::automatic().ask("flase").settle().hold(), Case::automatic().hold());
}

#[test]
fn a_request_beyond_the_limit_is_cut_and_told_so() {
    for (key, value) in [(keys::FOR, "999999999w"), (keys::UNTIL, "9999-12-31T23:59:59Z")] {
        let case = Case::new().ask("now").annotate(On::Node, key, value).settle();
        assert_eq!(case.hold().deadline, at("14d"));
        assert!(case.told.contains(&HoldEvent::Warning(Warning::Cut { limit: length("14d") })));
        assert_eq!(case.after("14d").endings(), [EndReason::Expired]);
    }
    assert_eq!(Case::new().ask("now").lasting("14d").settle().count("HoldCut"), 0);
}

#[test]
fn a_new_default_or_a_deleted_policy_moves_no_running_hold() {
    let long = Case::new().policy(|v| (v.timeout, v.max_timeout) = (Some(length("20d")), Some(length("30d"))));
    let case = long.ask("now").settle().afresh();
    let case = case.policy(|v| v.timeout = Some(length("1h"))).after("2h").with(|c| c.layers.clear()).after("15d");
    assert_eq!((case.hold().deadline, &case.writes), (at("20d"), &vec![]));
}

#[test]
fn a_written_limit_cuts_a_running_hold() {
    let case = limited(Case::held(), "5h");
    assert_eq!((case.hold().deadline, case.count("HoldCut")), (at("5h"), 1));
}

#[test]
fn a_limit_that_rises_gives_back_what_it_took_and_no_more_until_somebody_asks() {
    assert_eq!(limited(limited(Case::held(), "5h"), "50h").hold().deadline, at("50h"));
    let case = limited(limited(Case::new().ask("now"), "5h"), "50h");
    assert_eq!(case.hold().deadline, at("5h"));
    assert_eq!(case.lasting("40h").settle().hold().deadline, at("40h"));
}

#[test]
fn a_hold_that_is_overdue_has_expired_whatever_limit_came_since() {
    assert_eq!(limited(Case::held().sleep("72h"), "1h").endings(), [EndReason::Expired]);
}

#[test]
fn each_deadline_gets_one_reminder() {
    let case = Case::held();
    assert_eq!(case.wake_at(), Some(at("70h")));
    let case = case.after("70h").after("1h");
    assert_eq!(case.count("HoldExpiring"), 1);
    assert_eq!(case.lasting("80h").settle().after("7h").count("HoldExpiring"), 2);
}

#[test]
fn a_hold_that_is_no_longer_than_the_warning_gets_no_reminder() {
    assert_eq!(Case::new().ask("now").lasting("2h").settle().after("119m").count("HoldExpiring"), 0);
    let silent = Case::new().policy(|v| v.expiry_warning = Some(length("0s"))).frozen(true).ask("now").settle();
    assert_eq!(silent.after("73h").count("HoldExpiring"), 0);
}
