//! What people write on a Node or a Machine: requests, orders and signatures.

mod annotations;
mod carrier;
mod order;
mod requests;
pub mod signature;

pub use self::{
    annotations::{DrainMode, EffectiveRequest, Mode, Reading, Request},
    carrier::Carrier,
    order::Order,
    requests::Requests,
    signature::Person,
};
