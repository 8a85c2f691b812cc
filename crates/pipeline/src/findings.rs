//! The jobs that start from a result: comparing groups of spots, and finding niches.

mod compare;
mod niches;
mod opened;
mod pages;
mod tables;

pub use self::compare::{CompareJob, Comparison};
pub use self::niches::{FoundNiches, NichesJob};
pub use self::opened::OpenedResult;
pub use self::tables::{Cells, Sheet};
