//! Crashes, outages and a misbehaving API server.
