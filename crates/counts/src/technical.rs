//! technical
