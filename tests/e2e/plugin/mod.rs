//! `kubectl preserve` and case files.

mod cases;
mod commands;
mod doctor;
mod habits;
mod krew;
mod orders;
mod people;
mod platforms;
mod pools;
mod rights;
mod weekend;
