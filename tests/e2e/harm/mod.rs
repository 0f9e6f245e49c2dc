//! With us, a pool is no worse off than without us.

mod cluster_api;
mod karpenter;
mod mcm;
mod mcm_scenarios;
mod policies;
