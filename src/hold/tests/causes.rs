//! Why a machine is said to have failed.

use std::sync::Arc;

use super::fixture::{Case, length};
use crate::hold::{Cause, FailureCondition, NodeCondition, Status};

fn armed() -> Case {
    Case::new().ask("when-failed").settle().after("1h")
}

fn given_up(case: Case) -> Case {
    case.with(|case| case.machine.status = Status::Failed { id: "1".into() }).settle()
}

fn saying(case: Case, kind: &str, status: Option<bool>, message: &str) -> Case {
    let said = Cause::of_condition(&NodeCondition { kind: kind.into(), status, since: None }, "Why", message);
    case.report(kind, status).with_node(|node| node.symptoms = vec![said])
}

fn cause(case: &Case) -> String {
    case.hold().cause.clone().unwrap().to_string()
}

#[test]
fn the_condition_that_a_policy_names_is_the_cause_even_if_the_node_then_dies() {
    let rule = FailureCondition { kind: "GpuOk".into(), status: Some(false), lasting: length("1m") };
    let case = saying(armed().policy(|v| v.failure_conditions = Some(vec![rule])), "GpuOk", Some(false), "off\nbus");
    assert_eq!(cause(&case.sleep("1m").sicken().settle()), r#"GpuOk=False (Why): "off\nbus""#);
}

#[test]
fn of_the_conditions_of_a_silent_kubelet_ready_is_the_cause() {
    assert_eq!(cause(&armed().report("DiskPressure", None).sleep("1s").fail().settle()), "Ready=Unknown");
}

#[test]
fn a_ready_node_is_given_up_for_a_condition_that_turned_bad_and_not_for_one_that_it_always_had() {
    let always = Case::new().report("EtcdIsVoter", Some(true)).sleep("1m").report("Ready", None).heal();
    let always = always.ask("when-failed").settle().after("1h");
    assert_eq!(cause(&given_up(always.clone().report("GpuXid", Some(true)))), "GpuXid=True");
    let case = given_up(always.where_facts(|facts, _| {
        facts.machine.complaint = Some(Arc::new(Cause::of_manager("Failed", "it never joined")));
    }));
    assert_eq!(cause(&case), r#"pool manager (Failed): "it never joined""#);
}

#[test]
fn a_cause_stands_until_the_next_failure() {
    assert_eq!(Case::held().hold().cause.clone(), None);
    let failed = given_up(saying(Case::held().without_replacements(), "Ready", Some(false), "PLEG: 3m"));
    let later = saying(failed.afresh(), "Ready", Some(false), "PLEG: 4m").settle();
    assert_eq!((cause(&later).as_str(), later.writes.len()), (r#"Ready=False (Why): "PLEG: 3m""#, 0));
    let recovered = later.recover();
    assert!(cause(&recovered).contains("PLEG: 3m"));
    assert_eq!(cause(&given_up(recovered.report("KernelDeadlock", Some(true)))), "KernelDeadlock=True");
}
