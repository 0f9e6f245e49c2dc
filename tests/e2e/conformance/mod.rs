//! The promises, written once and run against every provider.
