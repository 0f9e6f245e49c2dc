//! `kubectl preserve` and case files.

mod cases;
mod commands;
mod doctor;
mod user;
mod weekend;
