//! What people write on a Node or a Machine: requests, orders and signatures.

mod annotations;
mod carrier;
mod drain_mode;
mod order;
mod requests;
pub mod signature;

pub use self::{
    annotations::{EffectiveRequest, Mode, Reading, Request},
    carrier::Carrier,
    drain_mode::DrainMode,
    order::Order,
    requests::Requests,
    signature::Person,
};
