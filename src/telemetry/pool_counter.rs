//! A counter for each pool, whose series end with the pool.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use prometheus_client::{
    metrics::{family::Family, gauge::Gauge},
    registry::Registry,
};
use tokio::time::Instant;

use super::exposition::register_counter;
use crate::base::lock;

/// How long an increase is shown after its pool has gone, from the first scrape that had it. Losing a pool's last
/// machine must still raise an alert, and each of several Prometheus servers scrapes in its own time.
const LAST_INCREASE_SHOWN_FOR: Duration = Duration::from_mins(2);

#[derive(Default)]
struct Count {
    value: u32,
    /// When a scrape first had this value.
    shown_since: Option<Instant>,
}

/// Only what has been counted takes memory. The zeros are made up at each scrape.
pub(super) struct PoolCounter {
    name: &'static str,
    help: &'static str,
    /// The label beside `pool`, and its values.
    label: &'static str,
    values: Vec<&'static str>,
    counts: Mutex<BTreeMap<Arc<str>, BTreeMap<&'static str, Count>>>,
}

impl PoolCounter {
    pub fn new(name: &'static str, help: &'static str, label: &'static str, values: Vec<&'static str>) -> Self {
        Self { name, help, label, values, counts: Mutex::default() }
    }

    pub fn increase(&self, pool: &Arc<str>, value: &'static str) {
        let mut counts = lock(&self.counts);
        let count = counts.entry(pool.clone()).or_default().entry(value).or_default();
        *count = Count { value: count.value.wrapping_add(1), shown_since: None };
    }

    /// Registers the series of a scrape, and forgets those that have outlived their pool for long enough.
    pub fn scrape(&self, existing: impl Iterator<Item = Arc<str>>, registry: &mut Registry) {
        let now = Instant::now();
        // A counter that first appears at 1 shows no increase, so each starts at zero when its pool is first seen.
        let zeros = || self.values.iter().map(|value| (*value, 0)).collect::<BTreeMap<_, _>>();
        let mut series: BTreeMap<_, _> = existing.map(|pool| (pool, zeros())).collect();
        lock(&self.counts).retain(|pool, counts| {
            // Nodes without a machine are counted under the empty name, which is no pool that could go.
            let exists = series.contains_key(pool) || pool.is_empty();
            counts.retain(|_, count| {
                let is_recent = now - *count.shown_since.get_or_insert(now) < LAST_INCREASE_SHOWN_FOR;
                exists || is_recent
            });
            series.entry(pool.clone()).or_default().extend(counts.iter().map(|(value, count)| (*value, count.value)));
            !counts.is_empty()
        });
        let family = Family::<_, Gauge>::default();
        for (pool, counts) in &series {
            for (value, count) in counts {
                family
                    .get_or_create(&[("pool", pool.to_string()), (self.label, (*value).to_owned())])
                    .set((*count).into());
            }
        }
        register_counter(registry, self.name, self.help, family);
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::advance;

    use super::*;
    use crate::telemetry::exposition::{new_registry, text_of};

    const ONE_LOST: &str = r#"machine_preserver_ended_total{pool="web",reason="Lost"} 1"#;

    fn counter() -> PoolCounter {
        PoolCounter::new("ended_total", "Help.", "reason", vec!["Expired", "Lost"])
    }

    fn scrape(counter: &PoolCounter, pools: &[&str]) -> Vec<String> {
        let mut registry = new_registry();
        counter.scrape(pools.iter().map(|&pool| pool.into()), &mut registry);
        let text = text_of(&[&registry]);
        let mut lines: Vec<_> = text.lines().filter(|line| !line.starts_with('#')).map(str::to_owned).collect();
        lines.sort();
        lines
    }

    #[tokio::test(start_paused = true)]
    async fn a_count_stays_for_as_long_as_its_pool_and_an_old_one_no_longer() {
        let counter = counter();
        counter.increase(&"web".into(), "Lost");
        for _ in 0..2 {
            let zero = r#"machine_preserver_ended_total{pool="web",reason="Expired"} 0"#;
            assert_eq!(scrape(&counter, &["web"]), [zero, ONE_LOST]);
            advance(Duration::from_hours(1)).await;
        }
        assert!(scrape(&counter, &[]).is_empty());
        assert!(counter.counts.lock().unwrap().is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn the_last_increase_of_a_pool_is_shown_for_two_minutes_from_the_next_scrape() {
        let counter = counter();
        counter.increase(&"web".into(), "Lost");
        advance(Duration::from_hours(1)).await;
        assert_eq!(scrape(&counter, &[]), [ONE_LOST]);
        advance(Duration::from_secs(119)).await;
        assert_eq!(scrape(&counter, &[]), [ONE_LOST]);
        advance(Duration::from_secs(1)).await;
        assert!(scrape(&counter, &[]).is_empty());
    }

    #[tokio::test(start_paused = true)]
    async fn what_is_counted_for_no_pool_stays() {
        let counter = counter();
        counter.increase(&"".into(), "Lost");
        let first = scrape(&counter, &[]);
        advance(Duration::from_hours(1)).await;
        assert_eq!((first.len(), scrape(&counter, &[])), (1, first));
    }
}
