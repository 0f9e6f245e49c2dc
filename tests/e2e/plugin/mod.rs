//! `kubectl preserve` and case files.
