//! Tests of the sandbox itself, without the product. They are one binary because linking is slow.

mod managers;
mod plane;
mod programs;
