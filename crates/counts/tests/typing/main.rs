//! Technical effects, cell typing and mixtures of cells.

mod cells;
mod golden;
mod models;
