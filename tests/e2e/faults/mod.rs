//! Crashes, outages and a misbehaving API server.

mod bounds;
mod disturbance;
mod errors;
mod heartbeat;
mod leader;
mod life_cycles;
mod load;
mod outages;
mod portrait;
mod self_test;
mod upgrades;
mod watches;
