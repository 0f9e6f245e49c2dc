//! The Prometheus text format, as far as tests need it.

use std::collections::BTreeMap;

#[derive(Clone, Debug)]
pub struct Sample {
    pub name: String,
    pub labels: BTreeMap<String, String>,
    pub value: f64,
}

/// One scrape. Names may be given without the prefix `machine_preserver_`.
#[derive(Clone, Debug, Default)]
pub struct Metrics {
    pub text: String,
    pub samples: Vec<Sample>,
}

impl Metrics {
    pub fn parse(text: String) -> Self {
        let samples = text.lines().filter(|line| !line.starts_with('#')).filter_map(sample).collect();
        Self { text, samples }
    }

    /// The series of a metric that have all of `labels`.
    pub fn series(&self, name: &str, labels: &[(&str, &str)]) -> Vec<&Sample> {
        let named =
            |sample: &&Sample| sample.name == name || sample.name.strip_prefix("machine_preserver_") == Some(name);
        let labelled =
            |sample: &&Sample| labels.iter().all(|(key, value)| sample.labels.get(*key).is_some_and(|it| it == value));
        self.samples.iter().filter(named).filter(labelled).collect()
    }

    /// The sum over [`Self::series`].
    pub fn sum(&self, name: &str, labels: &[(&str, &str)]) -> f64 {
        self.series(name, labels).iter().map(|sample| sample.value).sum()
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
}
