//! The variables of one spot (w, z, y, n and b), fitted with the global variables fixed.
//!
//! The objective is the ELBO of the joint fit, with the same log-normal factors. Its expectations are approximated by
//! quadrature, so that the iterations are free of noise: w and z take EM steps with momentum, y a Newton step, and n
//! and b have closed-form updates.

mod factors;
mod likelihood;
mod matrix;

use cellmosaic_core::Matched;
use cellmosaic_numeric::rows::sum;
use cellmosaic_numeric::simd::{Lanes, Real, Simd, WithSimd, dispatch};

use self::factors::{Factors, PRECISIONS, Terms, WEIGHTS};
use self::likelihood::{Genes, Likelihood};
use self::matrix::{Matrix, Padded, pair};
use super::Cell2location;
use super::model::{Fitted, Spatial};
use crate::variational::Site;

/// The likelihood is reweighted, and convergence is tested, once a round.
const ITERATIONS_PER_ROUND: usize = 8;
const MOST_ROUNDS: usize = 250;
/// A spot has converged when a round changes w by at most this, in relative L1 norm.
const TOLERANCE: f32 = 0.005;
/// The least shape of the prior of w. The square of its inverse is a normal `f32`.
const SMALLEST_SHAPE: f32 = 1e-12;
/// The least proportion of a type in a group. Its square is a normal `f32`.
const SMALLEST_PROPORTION: f64 = 1e-9;

/// The sites that have a row for each spot, in the order of their results.
pub(super) fn sites(model: &Spatial) -> [Site; 5] {
    [model.cells, model.group_cells, model.detection, model.spot_cells, model.spot_groups]
}

/// What the spots of one batch have in common, from the fit of a sample.
pub(super) struct Globals {
    genes: Genes,
    types: usize,
    groups: usize,
    /// v_w x, as types × groups and as its transpose.
    forward: Matrix,
    backward: Matrix,
    /// v_w Σ_f x_rf.
    loadings: Padded,
    /// The logarithms of the sample's mean w and mean z, for each cell of the prior.
    starts: [Padded; 2],
    /// v_w.
    abundance_rate: f32,
    /// The shape and the expected rate of the prior of y.
    detection_prior: [f32; 2],
    cells_mean_to_variance: f32,
    groups_per_spot: f32,
}

impl Globals {
    pub(super) fn new(
        settings: &Cell2location,
        model: &Spatial,
        fitted: &Fitted,
        matched: &Matched,
        batch: usize,
        name: &str,
    ) -> Self {
        let (types, groups) = (model.cells.columns, settings.groups);
        let variable = |site: Site| fitted.posterior.variable(site);
        let loadings = variable(model.group_types).mean().map(|x| model.abundance_rate * x.max(SMALLEST_PROPORTION));
        let start = |site: Site, room| {
            let (means, mut start) = (variable(site).mean().row_mean(), Padded::filled(room, 0.0));
            start.iter_mut().zip(&means).for_each(|(ln, mean)| *ln = (mean / model.mean_cells).ln() as f32);
            start
        };
        let (alpha, detection) = (settings.detection_alpha_of(name), variable(model.batch_detection));
        let inverse_detection = (0.5 * detection.scale[batch].powi(2) - detection.location[batch]).exp();
        let mut totals = Padded::filled(groups, 1.0);
        totals.iter_mut().zip(&loadings.column_sum()).for_each(|(total, &sum)| *total = sum as f32);
        Self {
            genes: Genes::new(matched.signatures().values(), &fitted.means, batch),
            types,
            groups,
            forward: Matrix::from_fn(types, groups, |kind, group| loadings[(group, kind)]),
            backward: Matrix::from_fn(groups, types, |group, kind| loadings[(group, kind)]),
            loadings: totals,
            starts: [start(model.cells, types + 1), start(model.group_cells, groups)],
            abundance_rate: model.abundance_rate as f32,
            detection_prior: [alpha as f32, (alpha * inverse_detection) as f32],
            cells_mean_to_variance: settings.cells_mean_to_variance as f32,
            groups_per_spot: settings.groups_per_spot as f32,
        }
    }

    /// Fits each of `spots`, whose prior numbers of cells are in `cells`.
    pub(super) fn fit(&self, matched: &Matched, spots: &[usize], cells: &[f64]) -> SpotFits {
        dispatch(Tile { globals: self, matched, spots, cells })
    }
}

/// The results of some spots.
#[derive(Default)]
pub(super) struct SpotFits {
    /// The log mean and the precision 1/σ² of every variable of the first spot, in the order of [`sites`], then those
    /// of the second, and so on.
    pub(super) parameters: Vec<[f32; 2]>,
    pub(super) converged: Vec<bool>,
}

struct Tile<'a> {
    globals: &'a Globals,
    matched: &'a Matched,
    spots: &'a [usize],
    cells: &'a [f64],
}

impl WithSimd for Tile<'_> {
    type Output = SpotFits;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> SpotFits {
        let (mut state, mut fitted) = (Spot::new(self.globals), SpotFits::default());
        for &spot in self.spots {
            let library_size = state.likelihood.load(self.matched.row(spot));
            state.start(simd, library_size, self.cells[spot] as f32);
            fitted.converged.push(state.iterate(simd));
            let scalars = [state.detection, state.spot_cells, state.spot_groups];
            fitted.parameters.extend(state.abundance.parameters().chain(state.group_cells.parameters()));
            fitted.parameters.extend(scalars.map(|scalar| [scalar.mean.ln(), scalar.precision]));
        }
        fitted
    }
}

/// The log-normal factor of a scalar.
#[derive(Clone, Copy, Default)]
struct Scalar {
    mean: f32,
    precision: f32,
}

impl Scalar {
    #[inline(always)]
    fn new(mean: f32, precision: f32) -> Self {
        Self { mean, precision: precision.clamp(PRECISIONS.0, PRECISIONS.1) }
    }
}

/// The state of the fit of one spot.
struct Spot<'a> {
    globals: &'a Globals,
    likelihood: Likelihood<'a>,
    /// w, followed by the weight of ambient RNA.
    abundance: Factors,
    /// z.
    group_cells: Factors,
    /// y.
    detection: Scalar,
    /// n.
    spot_cells: Scalar,
    /// b.
    spot_groups: Scalar,
    /// The shape of the prior of n.
    cells_shape: f32,
    /// The shapes a = v_w z x of the prior of w, at the effective values of z and at its means.
    shapes: [Padded; 2],
    by_type: [Padded; 2],
    by_group: [Padded; 2],
    /// The means of w at the end of the last round.
    previous: Vec<f32>,
}

impl<'a> Spot<'a> {
    fn new(globals: &'a Globals) -> Self {
        let Globals { types, groups, .. } = *globals;
        Self {
            globals,
            likelihood: Likelihood::new(&globals.genes),
            abundance: Factors::new(types, types + 1),
            group_cells: Factors::new(groups, groups),
            detection: Scalar::default(),
            spot_cells: Scalar::default(),
            spot_groups: Scalar::default(),
            cells_shape: 0.0,
            shapes: pair(types + 1),
            by_type: pair(types + 1),
            by_group: pair(groups),
            previous: vec![0.0; types],
        }
    }

    /// Starts at the sample's mean composition, with the y that gives the spot's library size.
    #[inline(always)]
    fn start<S: Simd>(&mut self, simd: S, library_size: f32, cells: f32) {
        let globals = self.globals;
        self.abundance.start(&globals.starts[0]);
        self.group_cells.start(&globals.starts[1]);
        self.shift_abundance(simd, cells.ln());
        self.group_cells.shift(simd, cells.ln());
        let expected = self.likelihood.library_size(self.abundance.means());
        self.detection = Scalar::new(library_size / expected, library_size);
        self.spot_cells = Scalar::new(self.group_cells.total(), globals.groups_per_spot);
        self.spot_groups = Scalar::new(globals.groups_per_spot, globals.groups as f32);
        self.cells_shape = cells * globals.cells_mean_to_variance;
    }

    #[inline(always)]
    fn shift_abundance<S: Simd>(&mut self, simd: S, shift: f32) {
        self.abundance.shift(simd, shift);
        self.abundance.values.iter_mut().for_each(|values| values[self.globals.types] = 1.0);
    }

    /// Returns whether w converged.
    #[inline(always)]
    fn iterate<S: Simd>(&mut self, simd: S) -> bool {
        self.previous.fill(0.0);
        for _ in 0..MOST_ROUNDS {
            self.likelihood.reweight(simd, self.abundance.means(), self.detection.mean);
            for iteration in 0..ITERATIONS_PER_ROUND {
                self.globals.forward.times(simd, self.group_cells.values.each_ref(), self.shapes.each_mut());
                self.update_abundance(simd);
                self.update_groups(simd);
                if iteration % 2 == 1 {
                    self.update_parents(simd);
                }
            }
            let (total, mut change) = (self.abundance.total(), 0.0);
            for (previous, mean) in self.previous.iter_mut().zip(self.abundance.means().iter()) {
                change += (std::mem::replace(previous, *mean) - mean).abs();
            }
            if change <= TOLERANCE * total {
                return true;
            }
        }
        false
    }

    /// Updates w. The counts see only y w, so y is updated by a Newton step at fixed y w, which balances their priors.
    #[inline(always)]
    fn update_abundance<S: Simd>(&mut self, simd: S) {
        let Self { globals, abundance, likelihood, shapes: [_, shapes], .. } = self;
        let Globals { types, abundance_rate, detection_prior: [alpha, detection_rate], .. } = **globals;
        let detection = self.detection.mean;
        let zero = Lanes::splat(simd, 0.0);
        likelihood.moments(simd, &abundance.values[0], &mut abundance.moments);
        for at in shapes.offsets::<S>() {
            let rate = likelihood.rates.lanes(simd, at) * detection + abundance_rate;
            let terms = Terms { shape: shapes.lanes(simd, at), rate, curvature: zero, damping: zero };
            abundance.update(simd, at, abundance.nodes(simd, at), terms);
        }
        abundance.shift(simd, 0.0);
        let rising = sum(shapes) + detection_rate * detection + likelihood.rates[types] * detection;
        let falling = abundance_rate * abundance.total() + alpha + abundance.moments[0][types];
        let shift = 2.0 * (rising - falling) / (rising + falling);
        self.detection = Scalar::new(detection * (-shift).exp(), alpha + sum(&likelihood.effective_counts));
        self.shift_abundance(simd, shift);
    }

    /// Updates z, whose prior is Gamma(b/R, b/n). It enters that of w as Σ_f ln a_f + a_f ln(v_w w_f) − lnΓ(1 + a_f),
    /// where the first term has the form of a count of 1.
    #[inline(always)]
    fn update_groups<S: Simd>(&mut self, simd: S) {
        let Self { globals, abundance, group_cells, shapes, by_type, by_group, .. } = self;
        let (ln_rate, zero) = (globals.abundance_rate.ln(), Lanes::splat(simd, 0.0));
        for at in shapes[0].offsets::<S>() {
            let inverse = shapes[0].lanes(simd, at).max(zero + SMALLEST_SHAPE).recip();
            by_type[0].set(at, inverse);
            by_type[1].set(at, inverse * inverse);
        }
        globals.backward.moments(simd, by_type, &mut group_cells.moments);
        for at in shapes[1].offsets::<S>() {
            let shape = shapes[1].lanes(simd, at) + 1.0;
            by_type[0].set(at, shape.digamma() - abundance.locations(simd, at) - ln_rate);
            by_type[1].set(at, trigamma(shape));
        }
        globals.backward.moments(simd, by_type, by_group);
        let Scalar { mean: cells, precision } = self.spot_cells;
        let shape = zero + self.spot_groups.mean / globals.groups as f32;
        let prior_rate = self.spot_groups.mean * precision.recip().exp() / cells;
        for at in globals.loadings.offsets::<S>() {
            // As z moves from its mean, Σ_f v_w x_f ψ(1 + a_f) is taken to grow like a single logarithm.
            let (loading, nodes) = (globals.loadings.lanes(simd, at), group_cells.nodes(simd, at));
            let mean = group_cells.means().lanes(simd, at);
            let growth = (mean * by_group[1].lanes(simd, at) / loading).min(zero + 0.99);
            let (mut rate, mut curvature) = (by_group[0].lanes(simd, at) + prior_rate, zero);
            for (node, weight) in nodes.into_iter().zip(WEIGHTS) {
                let factor = (node - 1.0) * growth + 1.0;
                rate += loading * factor.ln() * weight;
                curvature += node / factor * weight;
            }
            let curvature = curvature * mean * growth * loading;
            let damping = curvature.max(mean * loading);
            group_cells.update(simd, at, nodes, Terms { shape, rate, curvature, damping });
        }
        group_cells.shift(simd, 0.0);
    }

    /// Sets n and b to where their gradients vanish, given z.
    #[inline(always)]
    fn update_parents<S: Simd>(&mut self, simd: S) {
        let Globals { cells_mean_to_variance: rate, groups_per_spot, .. } = *self.globals;
        let (total, mean, groups) = (self.group_cells.total(), self.spot_groups.mean, self.globals.groups as f32);
        // With M the mean of n, its gradient is shape − rate · M + inverse_term / M.
        let variance = self.spot_cells.precision.recip();
        let (shape, inverse_term) = (self.cells_shape - mean, mean * total * variance.exp());
        let root = (shape * shape + 4.0 * rate * inverse_term).sqrt();
        let cells = if shape > 0.0 { (shape + root) / (2.0 * rate) } else { 2.0 * inverse_term / (root - shape) };
        self.spot_cells = Scalar::new(cells, rate * cells + inverse_term / cells);

        // Writing lnΓ(b/R) as lnΓ(1 + b/R) − ln(b/R) gives the gradient of b the form of a Gamma prior's.
        let shape = Lanes::splat(simd, mean / groups);
        let of_cells = total * variance.exp() / cells + (cells / mean).ln() - 0.5 * variance;
        let rate = of_cells - self.group_cells.mean_location() + (shape + 1.0).digamma().largest();
        let precision = groups_per_spot + groups * (shape * shape * trigamma(shape)).largest() - mean;
        self.spot_groups = Scalar::new((groups_per_spot + groups) / rate.max(1.0), precision);
    }
}

/// ψ′(x), to within 1%: one step of the recurrence, and then the start of a continued fraction.
#[inline(always)]
fn trigamma<S: Simd>(x: Lanes<S>) -> Lanes<S> {
    let shifted = x + 0.5;
    (x * x).recip() + shifted / (shifted * shifted + 1.0 / 12.0)
}
