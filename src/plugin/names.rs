//! Names as kubectl takes them: `w1`, `no/w1`, `node w1`, `machine.cluster.x-k8s.io/w1`.

use anyhow::{Context, ensure};

use crate::hold::Carrier;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Carrier(Carrier),
    CaseFile,
}

impl Kind {
    /// Reads a kind, a plural or a short name, with or without its version and group.
    fn read(word: &str) -> Option<Self> {
        match word.split('.').next()?.to_ascii_lowercase().as_str() {
            "no" | "node" | "nodes" => Some(Self::Carrier(Carrier::Node)),
            "mc" | "ma" | "machine" | "machines" | "nodeclaim" | "nodeclaims" => Some(Self::Carrier(Carrier::Machine)),
            "cm" | "configmap" | "configmaps" => Some(Self::CaseFile),
            _ => None,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Named {
    /// What its prefix says that it is.
    pub carrier: Option<Carrier>,
    pub name: String,
}

impl Named {
    pub fn read(text: &str) -> anyhow::Result<Self> {
        let (word, name) = text.split_once('/').map_or((None, text), |(word, name)| (Some(word), name));
        let kind = word.map(|word| Kind::read(word).context("expected NAME, node/NAME or machine/NAME")).transpose()?;
        let is_valid = name.starts_with(|c: char| c.is_ascii_alphanumeric())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        ensure!(is_valid, "expected a name of letters, digits, dashes and dots");
        Ok(Self {
            carrier: if let Some(Kind::Carrier(carrier)) = kind { Some(carrier) } else { None },
            name: name.into(),
        })
    }

    /// What it stands for if it is a resource's word. A name may have dots too, so this takes no group.
    pub fn as_resource(&self) -> Option<Carrier> {
        let kind = Kind::read(&self.name).filter(|_| self.carrier.is_none() && !self.name.contains('.'));
        if let Some(Kind::Carrier(carrier)) = kind { Some(carrier) } else { None }
    }
}

/// Reads a name, and drops its prefix.
pub fn name(text: &str) -> anyhow::Result<String> {
    Named::read(text).map(|named| named.name)
}

/// The names of this carrier among the words of a command line. A bare name belongs to the `usual` one.
pub fn of_carrier(words: &[Named], carrier: Carrier, usual: Carrier) -> Vec<&str> {
    let leading = words.first().and_then(Named::as_resource);
    let names = words.iter().skip(usize::from(leading.is_some()));
    let mut unique = std::collections::HashSet::new();
    let fitting = names.filter(|named| named.carrier.or(leading).unwrap_or(usual) == carrier);
    fitting.map(|named| named.name.as_str()).filter(|name| unique.insert(*name)).collect()
}

/// The carriers that a command line is about.
pub fn carriers(words: &[Named], usual: Carrier) -> Vec<Carrier> {
    let mut all = vec![Carrier::Node, Carrier::Machine];
    all.retain(|carrier| !of_carrier(words, *carrier, usual).is_empty());
    if all.is_empty() { vec![words.first().and_then(Named::as_resource).unwrap_or(usual)] } else { all }
}

/// " Did you mean …?", if one of `known` is close to `name`.
pub fn suggestion<'a>(name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let name = name.to_lowercase();
    let distance = |known: &str| if known.contains(&name) { 1 } else { strsim::damerau_levenshtein(&name, known) };
    let mut close: Vec<_> = known.map(|known| (distance(known), known)).filter(|(far, _)| *far <= 3).collect();
    close.sort_unstable();
    close.dedup();
    let best = close.iter().take_while(|(far, _)| *far == close[0].0 && *far < name.len()).take(3);
    let best: Vec<&str> = best.map(|(_, known)| *known).collect();
    if best.is_empty() { String::new() } else { format!(" Did you mean {}?", best.join(" or ")) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each name with what it is taken for.
    fn read(line: &str) -> String {
        let words: Vec<_> = line.split_whitespace().map(|word| Named::read(word).unwrap()).collect();
        let show = |carrier: Carrier| format!("{}{:?}", carrier.name(), of_carrier(&words, carrier, Carrier::Node));
        carriers(&words, Carrier::Node).into_iter().map(show).collect::<Vec<_>>().join(" ").replace('"', "")
    }

    #[test]
    fn a_resource_is_named_in_any_way_that_kubectl_knows() {
        for line in ["w1", "no/w1", "Node/w1", "nodes.v1./w1", "node w1", "no w1 w1 node/w1"] {
            assert_eq!(read(line), "node[w1]", "{line}");
        }
        for line in ["mc/w1", "machine.machine.sapcloud.io/w1", "nodeclaim.karpenter.sh/w1", "machines w1"] {
            assert_eq!(read(line), "machine[w1]", "{line}");
        }
        assert_eq!(read("machine/a node/b c"), "node[b, c] machine[a]");
        assert_eq!([read(""), read("nodes"), read("machines")], ["node[]", "node[]", "machine[]"]);
        assert_eq!([read("node/node"), read("node.example.com")], ["node[node]", "node[node.example.com]"]);
    }

    #[test]
    fn only_the_closest_names_are_suggested() {
        let suggest = |name| suggestion(name, ["gpu-a-x7k2p", "gpu-a-x7k9q", "web-1"].into_iter());
        assert_eq!(suggest("gpu-a-x72kp"), " Did you mean gpu-a-x7k2p?");
        assert_eq!(suggest("x7k"), " Did you mean gpu-a-x7k2p or gpu-a-x7k9q?");
        assert_eq!(suggest("WEB-1"), " Did you mean web-1?");
        assert_eq!(suggest("database"), "");
    }

    #[test]
    fn a_name_cannot_lead_to_another_path() {
        assert_eq!(name("cm/web-1").unwrap(), "web-1");
        assert!(
            ["", "..", "node/", "web-1/status", "no/a/status", "pod/a", "a?b"].iter().all(|text| name(text).is_err())
        );
    }
}
