//! `kubectl preserve` and case files.

mod cases;
mod commands;
mod doctor;
mod habits;
mod krew;
mod orders;
mod platforms;
mod pools;
mod weekend;
