//! Writes Prometheus's text format. For the series of holds, a registry would take ten times the memory of the text.

use std::fmt::Write;

pub const PREFIX: &str = "machine_preserver";

pub struct Family<'a> {
    text: &'a mut String,
    name: &'a str,
    /// The type and the help, until the first series has been written.
    heading: Option<(&'a str, &'a str)>,
}

impl<'a> Family<'a> {
    pub fn gauge(text: &'a mut String, name: &'a str, help: &'a str) -> Self {
        Self { text, name, heading: Some(("gauge", help)) }
    }

    pub fn counter(text: &'a mut String, name: &'a str, help: &'a str) -> Self {
        Self { text, name, heading: Some(("counter", help)) }
    }

    pub fn add(&mut self, labels: &[(&str, &str)], value: f64) {
        let Self { text, name, heading } = self;
        // Writing to a String cannot fail.
        if let Some((kind, help)) = heading.take() {
            let _ = writeln!(text, "# HELP {PREFIX}_{name} {help}\n# TYPE {PREFIX}_{name} {kind}");
        }
        let escaped = |value: &str| value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let mut pairs: Vec<_> = labels.iter().map(|(key, value)| format!("{key}=\"{}\"", escaped(value))).collect();
        pairs.sort();
        let labels = if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
        let _ = writeln!(text, "{PREFIX}_{name}{labels} {value}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_cannot_break_out_of_its_quotes_and_an_empty_metric_is_left_out() {
        let mut text = String::new();
        Family::counter(&mut text, "unused_total", "Nothing.");
        let mut family = Family::gauge(&mut text, "size", "Help.");
        family.add(&[("pool", "a\"} 1\n\\"), ("node", "n")], 1.5);
        family.add(&[], 1_900_000_000.0);
        let expected = [
            "# HELP machine_preserver_size Help.",
            "# TYPE machine_preserver_size gauge",
            r#"machine_preserver_size{node="n",pool="a\"} 1\n\\"} 1.5"#,
            "machine_preserver_size 1900000000",
        ];
        assert_eq!(text.lines().collect::<Vec<_>>(), expected);
    }
}
