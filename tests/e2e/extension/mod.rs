//! The Gardener extension, run from its chart under the shipped roles. The tests play gardenlet, Gardener's resource
//! manager and the kubelet.

mod chart;
mod life_cycle;
mod seed;
mod shoots;
mod turning_off;
