//! `kubectl preserve` and case files.

mod cases;
