//! The checks on the way in, and the bookkeeping around a fit.

mod inputs;
mod matching;
