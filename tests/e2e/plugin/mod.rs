//! `kubectl preserve` and case files.

mod cases;
mod commands;
mod doctor;
mod krew;
mod platforms;
mod user;
mod weekend;
