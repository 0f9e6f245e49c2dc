//! The image and the chart on real nodes. Each test has a cluster of its own, and `cargo real-nodes` runs them.

mod drain;
mod isolation;
mod release;
mod site;
