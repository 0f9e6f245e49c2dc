//! A hold harms no workload: it keeps no volume for long, and is misled neither by a sick node nor by a program.

mod cordons;
mod sick_nodes;
mod unserved;
pub mod volumes;
