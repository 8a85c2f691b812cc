//! The log prior of a hierarchy, and its gradient.
//!
//! Densities are those of the *logarithms* of the variables, so they include the Jacobian. With u = ln θ,
//! ln p(u) = a (ln b + u) − lnΓ(a) − bθ. Its derivatives with respect to u and to ln b are both a − bθ.

use std::ops::Range;

use cellmosaic_numeric::simd::{Formula, Real};
use rayon::prelude::*;
use statrs::function::gamma::ln_gamma;

use super::hierarchy::{Factor, Prior, Product};
use super::{Draw, ENTRIES_PER_TASK, Float, Gradient, Hierarchy, Site, tasks, tasks_mut};

impl Hierarchy {
    /// The log prior of every site but the [free](Self::free) ones.
    pub(crate) fn log_prior<T: Float>(&self, draw: &Draw<T>) -> f64 {
        let of_site = |Prior { site, shape, rate }: &Prior| {
            let at = |product: &Product, index| product.ln_at(&draw.logs, index % site.rows, index / site.rows).exp();
            site.log_gamma_density(draw, |index| (at(shape, index), at(rate, index)))
        };
        self.priors.iter().map(of_site).sum()
    }

    /// Adds the gradient of [`log_prior`](Self::log_prior).
    pub(crate) fn add_prior_gradient<T: Float>(&self, draw: &Draw<T>, gradient: &mut Gradient<T>) {
        let (mut blocks, mut rest, mut passed) = (Vec::new(), [&mut gradient.shapes[..], &mut gradient.pulls], 0);
        for prior in self.priors.iter().filter(|prior| prior.site.columns > 0) {
            let range = prior.site.range();
            let [shapes, pulls] = rest.map(|rest| rest[range.start - passed..].split_at_mut(range.len()));
            rest = [shapes.1, pulls.1];
            passed = range.end;
            blocks.extend(Block::cut(prior, shapes.0, pulls.0));
        }
        let to_parents: Vec<_> =
            blocks.into_par_iter().with_max_len(1).map(|block| block.differentiate(draw)).collect();
        for (parent, derivative) in to_parents.iter().flatten() {
            gradient.sampled[*parent] += *derivative;
        }
    }
}

impl Site {
    /// The log density of this site, given the shape and rate of the Gamma prior of each entry.
    pub(crate) fn log_gamma_density<T: Float>(self, draw: &Draw<T>, prior: impl Fn(usize) -> (f64, f64) + Sync) -> f64 {
        let of_task = |(task, [logs, values]): (usize, [&[T]; 2])| -> f64 {
            let of_entry = |index: usize| {
                let (shape, rate) = prior(task * ENTRIES_PER_TASK + index);
                shape * (rate.ln() + logs[index].into()) - ln_gamma(shape) - rate * values[index].into()
            };
            (0..logs.len()).map(of_entry).sum()
        };
        let tasks = tasks([self.of(&draw.own_logs), self.of(&draw.own_values)]);
        tasks.into_par_iter().enumerate().map(of_task).collect::<Vec<_>>().iter().sum()
    }

    /// The log density of this site under the prior Gamma(`rate` · `means`, `rate`).
    pub(crate) fn log_density_around<T: Float>(self, draw: &Draw<T>, means: &[T], rate: f64) -> f64 {
        self.log_gamma_density(draw, |index| (rate * (means[index].into() + SMALLEST_MEAN), rate))
    }

    /// Adds the gradient of [`log_density_around`](Self::log_density_around), and replaces each of `means` by the
    /// derivative with respect to it.
    pub(crate) fn add_gradient_around<T: Float>(
        self,
        draw: &Draw<T>,
        means: &mut [T],
        rate: f64,
        gradient: &mut Gradient<T>,
    ) {
        let inputs = tasks([self.of(&draw.own_logs), self.of(&draw.own_values)]);
        let outputs = tasks_mut([self.of_mut(&mut gradient.shapes), self.of_mut(&mut gradient.pulls), means]);
        let formula = DerivativesAround { rate, ln_rate: rate.ln() };
        inputs.into_par_iter().zip(outputs).for_each(|(inputs, outputs)| T::map(formula, inputs, outputs));
    }
}

/// Added to a prior mean so that the reciprocal in ψ stays finite.
const SMALLEST_MEAN: f64 = 1e-20;

/// Some rows of some columns of a site, whose priors differ only by row.
struct Block<'a, T> {
    prior: &'a Prior,
    rows: Range<usize>,
    first_column: usize,
    /// The site's own shapes and pulls, column by column.
    own: Vec<[&'a mut [T]; 2]>,
}

impl<'a, T: Float> Block<'a, T> {
    fn cut(prior: &'a Prior, shapes: &'a mut [T], pulls: &'a mut [T]) -> Vec<Self> {
        let Prior { site, shape, rate } = prior;
        let width =
            if shape.factors.iter().chain(&rate.factors).any(Factor::varies_by_column) { 1 } else { site.columns };
        let height = (ENTRIES_PER_TASK / width).next_multiple_of(256).max(256);
        let mut blocks: Vec<Self> = Vec::new();
        for (band, (shapes, pulls)) in
            shapes.chunks_mut(width * site.rows).zip(pulls.chunks_mut(width * site.rows)).enumerate()
        {
            let first = blocks.len();
            let rows = (0..site.rows).step_by(height).map(|row| row..site.rows.min(row + height));
            blocks.extend(rows.map(|rows| Self { prior, rows, first_column: band * width, own: Vec::new() }));
            for (shapes, pulls) in shapes.chunks_mut(site.rows).zip(pulls.chunks_mut(site.rows)) {
                let pieces = shapes.chunks_mut(height).zip(pulls.chunks_mut(height));
                blocks[first..].iter_mut().zip(pieces).for_each(|(block, piece)| block.own.push(piece.into()));
            }
        }
        blocks
    }

    /// Sets the site's own gradient, and returns what is to be added to each parent.
    fn differentiate(self, draw: &Draw<T>) -> Vec<(usize, T)> {
        let Self { prior: Prior { site, shape, rate }, rows, first_column, own } = self;
        let ln_by_row = |product: &Product| -> Vec<T> {
            let at = |row| T::of(product.ln_at(&draw.logs, row, first_column));
            if product.varies_by_row() { rows.clone().map(at).collect() } else { vec![at(0); rows.len()] }
        };
        let (mut shapes, mut rates, zeros) = (ln_by_row(shape), ln_by_row(rate), || vec![T::zero(); rows.len()]);
        let (mut offsets, mut shape_derivatives, mut rate_derivatives) = (zeros(), zeros(), zeros());
        T::map(Exponentiate, [], [&mut shapes, &mut rates, &mut offsets]);
        for (column, [own_shapes, pulls]) in (first_column..).zip(own) {
            let start = site.part(column, &rows).start;
            let inputs = [&shapes[..], &rates, &offsets, &draw.own_logs[start..], &draw.own_values[start..]];
            T::map(Derivatives, inputs, [own_shapes, pulls, &mut shape_derivatives, &mut rate_derivatives]);
        }
        let mut to_parents = Vec::new();
        for (product, derivatives) in [(shape, shape_derivatives), (rate, rate_derivatives)] {
            for factor in &product.factors {
                let share =
                    |row, derivative: f64| (factor.parent_of(row, first_column), T::of(factor.power * derivative));
                let derivatives = derivatives.iter().map(|&derivative| derivative.into());
                if factor.varies_by_row() {
                    to_parents.extend(rows.clone().zip(derivatives).map(|(row, derivative)| share(row, derivative)));
                } else {
                    to_parents.push(share(0, derivatives.sum()));
                }
            }
        }
        to_parents
    }
}

/// From ln a and ln b to a, b and ln b − ψ(a).
#[derive(Clone, Copy)]
struct Exponentiate;

impl Formula<0, 3> for Exponentiate {
    #[inline(always)]
    fn apply<R: Real>(self, _: [R; 0], [ln_shape, ln_rate, _]: [R; 3]) -> [R; 3] {
        let shape = ln_shape.exp();
        [shape, ln_rate.exp(), ln_rate - ln_shape - shape.digamma_excess()]
    }
}

/// Gives a and bθ, and adds the derivatives with respect to ln a and ln b.
#[derive(Clone, Copy)]
struct Derivatives;

impl Formula<5, 4> for Derivatives {
    #[inline(always)]
    fn apply<R: Real>(self, [shape, rate, offset, ln_value, value]: [R; 5], [.., of_shape, of_rate]: [R; 4]) -> [R; 4] {
        let pull = rate * value;
        [shape, pull, shape.times_plus(offset + ln_value, of_shape), of_rate + shape - pull]
    }
}

/// Gives a and bθ, and turns the mean a/b into the derivative with respect to it.
#[derive(Clone, Copy)]
struct DerivativesAround {
    rate: f64,
    ln_rate: f64,
}

impl Formula<2, 3> for DerivativesAround {
    #[inline(always)]
    fn apply<R: Real>(self, [ln_value, value]: [R; 2], [.., mean]: [R; 3]) -> [R; 3] {
        let rate = mean.like(self.rate);
        let shape = rate * (mean + mean.like(SMALLEST_MEAN));
        [shape, rate * value, rate * (mean.like(self.ln_rate) + ln_value - shape.digamma())]
    }
}
