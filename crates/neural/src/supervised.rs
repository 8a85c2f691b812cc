//! Networks that learn from spots of known composition, real or mixed from single cells.

mod convolution;
mod dstg;
mod examples;
mod gnn_deconvolver;
mod loss;
mod scaden;
mod tensors;

pub use dstg::{Dstg, DstgExtras};
pub use gnn_deconvolver::{GnnDeconvolver, GnnDeconvolverExtras, Trial};
pub use loss::Loss;
pub use scaden::{Scaden, ScadenExtras, ScadenModel};
