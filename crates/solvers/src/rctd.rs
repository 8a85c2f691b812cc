//! rctd
