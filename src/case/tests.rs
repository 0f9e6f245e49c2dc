//! The stored format, its bounds, and retention.
