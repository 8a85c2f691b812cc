//! The layers against torch-geometric, and whole networks against finite differences.

mod golden;
mod networks;
