//! End-to-end tests: the real programs, on a real etcd and kube-apiserver, beside simulated pool managers.
//!
//! They are one binary because linking is slow, and so that they can share a control plane.

mod chart;
mod conformance;
mod endings;
mod evidence;
mod extension;
mod faults;
mod gardener;
mod harm;
mod plugin;
mod support;
mod workloads;

/// The controller under test.
const CONTROLLER: &str = env!("CARGO_BIN_EXE_machine-preserver");
