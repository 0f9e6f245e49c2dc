//! Tests of the core: tables for its rules, properties for its parsers, and a simulation for its promises.

mod deadlines;
mod drain;
mod endings;
mod evidence;
mod fixture;
mod frozen;
mod limits;
mod marks;
mod notice_period;
mod notices;
mod objects;
mod parsers;
mod peers;
mod placement;
mod records;
mod requests;
mod settings;
mod simulation;
mod starts;
