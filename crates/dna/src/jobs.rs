//! From files to files: the `cellmosaic deepcat` commands that need no network, each as a value with a `run`.

mod prepare;
mod simulate;

pub use prepare::{LabelsJob, Scheme, SplitJob, WindowsJob, write_split};
pub use simulate::SimulateJob;
