//! Merging a pool's settings.

use super::fixture::{START, at, budget, layer, length};
use crate::{
    base::Length,
    hold::{DrainMode, FailureCondition, Layer, Rank, Settings},
};

const RANKS: [Rank; 4] = [Rank::PoolPolicy, Rank::PoolAnnotation, Rank::PoolField, Rank::GeneralPolicy];

#[test]
fn a_pool_that_nothing_configures_holds_on_request_only() {
    let s = Settings::default();
    assert_eq!([s.auto_preserve_max.value, s.cordoned_max.value, s.max_replacements.value], [0, 0, 3]);
    let lengths = [s.timeout, s.max_timeout, s.recovery_grace, s.expiry_warning, s.failed_after];
    assert!(lengths.iter().all(|setting| setting.written().is_none()));
    assert_eq!(lengths.map(|setting| setting.value), ["72h", "14d", "10m", "2h", "5m"].map(length));
    assert_eq!((s.drain.value, s.paused.value, s.frozen.value, s.budget.len()), (DrainMode::Auto, false, false, 0));
}

#[test]
fn the_strongest_source_of_each_key_wins_in_any_order() {
    for (index, strong) in RANKS.into_iter().enumerate() {
        for weak in RANKS.into_iter().skip(index + 1) {
            let strong = layer(strong, |v| v.timeout = Some(length("9h")));
            let weak = layer(weak, |v| (v.timeout, v.cordoned_max) = (Some(length("1h")), Some(2)));
            let merged = Settings::merge([&weak, &strong]);
            assert_eq!(merged, Settings::merge([&strong, &weak]));
            assert_eq!((merged.timeout.value, merged.timeout.source), (length("9h"), Some(strong.source)));
            assert_eq!((merged.cordoned_max.value, merged.cordoned_max.source), (2, Some(weak.source)));
        }
    }
}

#[test]
fn between_equal_policies_the_older_wins() {
    let policy = |name: &str, created, count| {
        let mut policy = layer(Rank::PoolPolicy, |v| v.auto_preserve_max = Some(count));
        (policy.source.name, policy.source.created) = (name.into(), Some(created));
        policy
    };
    assert_eq!(Settings::merge(&[policy("a", at("1s"), 1), policy("b", START, 2)]).auto_preserve_max.value, 2);
}

#[test]
fn the_strictest_written_limit_wins_even_above_the_default() {
    let strong = layer(Rank::PoolPolicy, |v| (v.max_timeout, v.budget) = (Some(length("40d")), budget("cpu", 64)));
    let weak = layer(Rank::GeneralPolicy, |v| (v.max_timeout, v.budget) = (Some(length("30d")), budget("cpu", 8)));
    let other = layer(Rank::PoolAnnotation, |v| v.budget = budget("machines", 2));
    let merged = Settings::merge([&strong, &weak, &other]);
    assert_eq!(merged.max_timeout.written(), Some(length("30d")));
    assert_eq!((merged.budget["cpu"].value, merged.budget["machines"].value), (8000, 2000));
}

#[test]
fn a_timeout_implies_a_count_of_one_unless_it_is_the_pool_managers() {
    for rank in RANKS {
        let merged = Settings::merge([&layer(rank, |v| v.timeout = Some(length("1h")))]);
        let count = u32::from(rank != Rank::PoolField);
        assert_eq!((merged.auto_preserve_max.value, merged.max_replacements.value), (count, count + 3), "{rank:?}");
    }
    let timeout = layer(Rank::PoolPolicy, |v| v.timeout = Some(length("1h")));
    let none = layer(Rank::GeneralPolicy, |v| v.auto_preserve_max = Some(0));
    assert_eq!(Settings::merge([&timeout, &none]).auto_preserve_max.value, 0);
}

#[test]
fn failure_conditions_imply_a_count_of_one_unless_there_are_none() {
    let rule = FailureCondition { kind: "Sick".into(), status: None, lasting: Length::ZERO };
    for (rules, count) in [(vec![rule], 1), (vec![], 0)] {
        let policy = layer(Rank::PoolPolicy, |v| v.failure_conditions = Some(rules));
        assert_eq!(Settings::merge([&policy]).auto_preserve_max.value, count);
    }
}

#[test]
fn the_largest_count_does_not_overflow_the_replacements() {
    let policy = layer(Rank::PoolPolicy, |v| v.auto_preserve_max = Some(u32::MAX));
    assert_eq!(Settings::merge([&policy]).max_replacements.value, u32::MAX);
}

#[test]
fn a_problem_names_its_source() {
    let layers = RANKS.map(|rank| Layer { problems: vec!["bad".into()], ..layer(rank, |_| {}) });
    assert_eq!(
        Settings::merge(&layers).problems,
        ["policy/policy: bad", "pool annotation: bad", "pool manager: bad", "policy/policy: bad"]
    );
}
