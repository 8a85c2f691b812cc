//! The unknowns of a pass.

use nalgebra::{DMatrix, Scalar};

/// The unknowns of the [mixture](super), or the gradient with respect to each. No unknown may be negative.
#[derive(Clone, Debug, PartialEq)]
pub struct Point<T: Scalar> {
    /// Spots × types: how much of each signature a spot holds.
    pub weights: DMatrix<T>,
    /// Spots × 1: how much background a spot takes.
    pub exposure: DMatrix<T>,
    /// Genes × batches: the sensitivity to each gene, relative to the signatures.
    pub gain: DMatrix<T>,
    /// Genes × batches: the count that no cell accounts for, per unit of exposure.
    pub background: DMatrix<T>,
    /// Genes × batches: the scatter beyond Poisson, as the [`Family`](super::Family) defines it.
    pub dispersion: DMatrix<T>,
}

impl<T: Scalar> Point<T> {
    /// The five matrices, in the order of the fields.
    pub fn parts(&self) -> [&DMatrix<T>; 5] {
        [&self.weights, &self.exposure, &self.gain, &self.background, &self.dispersion]
    }

    /// The five matrices, in the order of the fields.
    pub fn parts_mut(&mut self) -> [&mut DMatrix<T>; 5] {
        [&mut self.weights, &mut self.exposure, &mut self.gain, &mut self.background, &mut self.dispersion]
    }

    /// The point with `change` applied to every entry.
    pub fn map<U: Scalar>(&self, change: impl Fn(T) -> U) -> Point<U> {
        let [weights, exposure, gain, background, dispersion] = self.parts().map(|part| part.map(&change));
        Point { weights, exposure, gain, background, dispersion }
    }
}
