//! The Prometheus text format, as far as tests need it.

use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

/// One scrape. Names may be given without the prefix `machine_preserver_`.
#[derive(Clone, Debug)]
pub struct Metrics {
    pub text: String,
    pub samples: Vec<Sample>,
}

impl Metrics {
    /// Panics on a text that is no scrape, since every series would seem to be absent.
    pub fn parse(text: String) -> Self {
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        let samples: Vec<_> =
            lines.map(|line| sample(line).unwrap_or_else(|| panic!("not a sample: {line}"))).collect();
        assert!(!samples.is_empty(), "the scrape has no samples");
        Self { text, samples }
    }

    fn declares_counter(&self, name: &str) -> bool {
        ["", "machine_preserver_"].iter().any(|prefix| self.text.contains(&format!("# TYPE {prefix}{name} counter")))
    }

    /// The series of a metric that have all of `labels`. This is the way to ask whether something is absent.
    pub fn series(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let named =
            |sample: &&Sample| sample.name == name || sample.name.strip_prefix("machine_preserver_") == Some(name);
        let labelled =
            |sample: &&Sample| labels.iter().all(|(key, value)| sample.labels.get(*key).is_some_and(|it| it == value));
        self.samples.iter().filter(named).filter(labelled).collect()
    }

    /// The sum over [`Self::series`]. Panics if there is none, unless the metric is a counter that has these labels
    /// with other values, or no series yet: a counter may leave out what has not happened yet.
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        let (all, matching) = (self.series(name, &[]), self.series(name, labels));
        let has_keys = |sample: &&Sample| labels.iter().all(|(key, _)| sample.labels.contains_key(*key));
        let has_not_happened =
            name.ends_with("_total") && (all.iter().any(has_keys) || (all.is_empty() && self.declares_counter(name)));
        assert!(!matching.is_empty() || has_not_happened, "the scrape has no {name} with {labels:?}, but {all:?}");
        matching.iter().map(|sample| sample.value).sum()
    }

    /// [`Self::sum`] as a whole number, for comparing counters.
    #[expect(clippy::cast_possible_truncation, clippy::cast_sign_loss, reason = "counts are small and not negative")]
    pub fn count(&self, name: &str, labels: &[(&str, &str)]) -> u64 {
        self.sum(name, labels).round() as u64
    }

    /// Whether the controller has proven each of its guards.
    pub fn guard_in_force(&self) -> bool {
        let guards = self.series("guard_in_force", &[]);
        !guards.is_empty() && guards.iter().all(|guard| guard.value > 0.0)
    }
}

fn sample(line: &str) -> Option<Sample> {
    let (series, value) = line.rsplit_once(' ')?;
    let (name, mut rest) = series.split_once('{').unwrap_or((series, ""));
    let mut labels = BTreeMap::new();
    while let Some((key, quoted)) = rest.split_once('=') {
        // The format's escapes are a subset of JSON's.
        let mut strings = serde_json::Deserializer::from_str(quoted).into_iter::<String>();
        labels.insert(key.trim_start_matches(',').to_owned(), strings.next()?.ok()?);
        rest = &quoted[strings.byte_offset()..];
    }
    Some(Sample { name: name.into(), labels, value: value.parse().ok()? })
}

#[cfg(test)]
mod tests {
    use super::Metrics;

    #[test]
    fn labels_may_hold_the_characters_that_separate_them() {
        let text = "# TYPE a counter\nmachine_preserver_a{x=\"1,y=\\\"} \",y=\"2\"} 3\nmachine_preserver_a 4\n";
        let metrics = Metrics::parse(text.into());
        assert_eq!(metrics.count("a", &[("x", "1,y=\"} "), ("y", "2")]), 3);
        assert_eq!(metrics.count("a", &[]), 7);
    }

    #[test]
    fn what_is_missing_is_an_error_except_for_what_a_counter_has_not_counted() {
        let metrics = Metrics::parse("up{api=\"control\"} 1\ncalls_total{code=\"200\"} 2\n".into());
        let count = |name, labels: &[_]| std::panic::catch_unwind(|| metrics.count(name, labels)).ok();
        assert_eq!(count("calls_total", &[("code", "409")]), Some(0));
        assert_eq!(count("calls_total", &[("status", "409")]), None);
        assert_eq!(count("other_total", &[]), None);
        assert_eq!(count("up", &[("api", "target")]), None);
    }

    #[test]
    #[should_panic(expected = "no samples")]
    fn an_empty_text_is_no_scrape() {
        Metrics::parse(String::new());
    }
}
