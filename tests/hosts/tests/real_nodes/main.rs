//! The image and the chart on real nodes. `cargo real-nodes` runs these tests.
//!
//! A cluster is slow to start, so each test is one story of several steps on a cluster of its own.

mod dead_kubelet;
mod debugging;
mod evidence;
mod extension;
mod git_ops;
mod isolation;
mod leader;
mod manifests;
mod quick_start;
mod release;
mod site;
