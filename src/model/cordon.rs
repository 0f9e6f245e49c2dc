//! Tells a program's cordon from a person's.
//!
//! People cordon through kubectl, k9s, web consoles and scripts of any name, and to pass over their cordon can cost the
//! evidence. So a cordon is a person's unless there is a sign of a program: in the name of whatever wrote the field, or
//! in an annotation.

use crate::api::{FIELD_MANAGER, Pairs};

/// Parts of the names of programs that cordon nodes, in lower case.
const PROGRAM_WORDS: [&str; 28] = [
    "agent",
    "autoscal",
    "brupop",
    "controller",
    "daemon",
    "draino",
    "drainer",
    "fleetlock",
    "handler",
    "karpenter",
    "kubelet",
    "kured",
    "locksmith",
    "machine",
    "maintenance",
    "manager",
    "medik8s",
    "operator",
    "problem",
    "reboot",
    "remediat",
    "scheduler",
    "sentinel",
    "talos",
    "terminat",
    "updat",
    "upgrad",
    "zincati",
];
/// How the tools that people use begin their names, whatever follows.
const TOOLS: [&str; 4] = ["kubectl", "k9s", "mozilla", "headlamp"];
/// Talos and kured leave one of these while they work.
const SIGNS: [&str; 2] = ["talos.dev/cordoned", "weave.works/kured-reboot-in-progress"];
const OPENSHIFT_DRAIN: &str = "machineconfiguration.openshift.io/desiredDrain";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct CordonAuthor {
    pub is_program: bool,
    /// Whether the API server names somebody other than this controller.
    pub is_another: bool,
}

impl CordonAuthor {
    /// `writer` is the manager of the field `spec.unschedulable`.
    pub fn of(annotations: &Pairs, writer: Option<&str>) -> Self {
        Self {
            is_program: is_programs(annotations, writer),
            is_another: writer.is_some_and(|name| name != FIELD_MANAGER),
        }
    }
}

fn is_programs(annotations: &Pairs, writer: Option<&str>) -> bool {
    let writer = writer.unwrap_or_default().to_ascii_lowercase();
    let is_tool = TOOLS.iter().any(|tool| writer.starts_with(tool));
    (!is_tool && PROGRAM_WORDS.iter().any(|word| writer.contains(word)))
        || SIGNS.iter().any(|key| annotations.has(key))
        || annotations.get(OPENSHIFT_DRAIN).is_some_and(|wish| wish.starts_with("drain-"))
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn node(annotations: &Value) -> Pairs {
        serde_json::from_value(annotations.clone()).unwrap()
    }

    #[test]
    fn a_cordon_is_a_persons_unless_its_writer_is_named_like_a_program() {
        let is_programs = |writer| is_programs(&node(&json!({})), Some(writer));
        for person in ["kubectl", "kubectl-node-manager", "k9s", "Mozilla", "node-fetch", "rancher", "curl", "unknown"]
        {
            assert!(!is_programs(person), "{person}");
        }
        for program in ["kubelet", "kured", "machined", "manager", "update-agent", "acme-rebooter", "machine-preserver"]
        {
            assert!(is_programs(program), "{program}");
        }
    }

    #[test]
    fn a_cordon_is_anothers_only_if_the_api_server_names_another() {
        let is_anothers = |writer| CordonAuthor::of(&node(&json!({})), writer).is_another;
        assert_eq!([Some("kubectl"), Some(FIELD_MANAGER), None].map(is_anothers), [true, false, false]);
    }

    #[test]
    fn a_program_that_runs_kubectl_is_known_by_its_annotation() {
        let is_programs = |annotations| is_programs(&node(&annotations), Some("kubectl"));
        assert!(is_programs(json!({"talos.dev/cordoned": "true"})));
        assert!(is_programs(json!({OPENSHIFT_DRAIN: "drain-rendered-worker-1"})));
        assert!(!is_programs(json!({OPENSHIFT_DRAIN: "uncordon-rendered-worker-1"})));
    }
}
