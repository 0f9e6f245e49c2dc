//! A real control plane with simulated pool managers.
