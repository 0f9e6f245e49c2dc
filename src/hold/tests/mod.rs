//! Tests of the core: tables for its rules, and properties for its parsers.

mod causes;
mod confirmation;
mod cuts;
mod deadlines;
mod drain;
mod endings;
mod events;
mod evidence;
mod fixture;
mod frozen;
mod limits;
mod marks;
mod migration;
mod notice_period;
mod objects;
mod observations;
mod orders;
mod parsers;
mod peers;
mod placement;
mod records;
mod requests;
mod settings;
mod side_effects;
mod signatures;
mod starts;
