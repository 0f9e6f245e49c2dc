//! Holds failed or suspicious machines for debugging while their pool keeps working.
#![warn(missing_docs)]

pub mod hold;
