//! Lengths, times, text and quantities. Nothing here knows of holds or of Kubernetes objects.

mod helpers;
mod quantities;
mod small_map;
mod text;
mod time;

pub use self::{
    helpers::{is_default, lock},
    quantities::Resources,
    small_map::SmallMap,
    text::{label_for, last_lines, printable, truncated},
    time::{
        CLOCK_TOLERANCE, DEADLINE_PATTERN, LENGTH_PATTERN, Length, MONTHS_ADVICE, MONTHS_PATTERN, looks_like_months,
        parse_deadline, parse_time, whole_seconds,
    },
};
