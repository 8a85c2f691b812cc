//! The building blocks of cellmosaic's networks, on top of [burn]: seeded weight initialisation and dropout, fused
//! layers, and the training loop.
//!
//! burn draws its random numbers from one generator for the whole process. Here every draw comes from a
//! [`Stream`](cellmosaic_core::Stream) that the caller passes in, and every sum is taken in a fixed order. One seed
//! therefore gives identical results on any number of threads, even while other fits are running.
//!
//! ```
//! use cellmosaic_core::{Run, nalgebra::DMatrix};
//! use cellmosaic_train::{Activation, Dense, Training, cpu, to_matrix, to_tensor};
//!
//! // Learn y = 2x + 1.
//! let (run, device) = (Run::default(), cpu());
//! let x = to_tensor(&DMatrix::from_fn(8, 1, |row, _| row as f32 / 8.0), &device);
//! let y = x.clone() * 2.0 + 1.0;
//! let loss = |line: &Dense| (line.forward(x.clone()) - y.clone()).square().mean();
//!
//! let line = Dense::new([1, 1], Activation::Identity, &mut run.stream("weights", 0), &device);
//! let training = Training { epochs: 300, rate: 0.1, ..Training::default() };
//! let trained = training.fit(line, 1, |line, _, _| loss(line), |line| loss(line).into_scalar::<f32>().into(), &run)?;
//! assert!((to_matrix(trained.best.weight.val())[0] - 2.0).abs() < 0.01);
//! # Ok::<(), cellmosaic_core::Error>(())
//! ```

mod activation;
mod adam;
mod archive;
mod dense;
mod device;
mod host;
mod random;
#[doc(hidden)]
pub mod testing;
mod training;

pub use activation::Activation;
pub use archive::Archive;
pub use burn;
pub use cellmosaic_core::Processor;
pub use dense::{Dense, RowTiles, linear, sum_in_order};
pub use device::device;
pub use host::{Input, Values, cpu, host_op, tensor, to_matrix, to_tensor};
pub use random::{dropout, dropout_mask, glorot, uniform};
pub use training::{Epoch, Optimizer, RateSchedule, Trained, Training};

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct Readme;
