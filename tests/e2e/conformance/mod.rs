//! The promises, written once and run against every provider, and the traps of each provider.

mod cluster_api;
mod cluster_api_marks;
mod karpenter;
mod karpenter_marks;
mod nodes;
mod page;
mod promises;
mod reference;
mod scale_up;
