//! Whole fits on planted truth.

mod cell2location;
mod reference;
mod tissue;
