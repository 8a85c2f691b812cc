//! The Poisson likelihood under heavy-tailed log-normal noise, tabulated for one σ.
//!
//! For y ≥ 1, y · Poisson(y; eᵘ) is the density of u = ln Gamma(y). So y times the likelihood is the density of the
//! noise, blurred by that one, at the distance from ln λ to ln y. It changes slowly with y: large counts share rows,
//! and none needs a cap. Each row is a cubic spline whose knots spread out into the tails.

use std::f64::consts::{SQRT_2, TAU};
use std::ops::RangeInclusive;

use cellmosaic_core::{Result, setting};
use cellmosaic_numeric::{ln, vectorized};
use rayon::prelude::*;
use statrs::function::erf::erfc;
use statrs::function::gamma::ln_gamma;

use super::zeros::Remainder;
use crate::regression::{BLOCK, Loss};

pub(super) const SIGMAS: RangeInclusive<f64> = 0.1..=2.0;
/// Counts below this have a row each. Larger ones have [`ROWS_A_DOUBLING`], until the blur is negligible.
const EXACT_ROWS: usize = 32;
const ROWS_A_DOUBLING: f64 = 8.0;
pub(super) const ROWS: usize = EXACT_ROWS + 73;
/// The least that is added to every mean.
const LEAST_FLOOR: f64 = 1e-4;
const PIECES: usize = 128;
const HALF: f64 = PIECES as f64 / 2.0;
/// Half of the knots lie within this many standard deviations of the centre.
const REACH: f64 = 4.0;

/// The noise in units of σ is normal up to 3, and past that `TAIL` / (|x| − `POLE`)², all times `NORMALISER`.
const JOIN: f64 = 3.0;
const POLE: f64 = 7.0 / 3.0;
const TAIL: f64 = 0.001_969_710_405_31;
const NORMALISER: f64 = 0.996_800_931_729_6;

/// The density of the noise, and its derivative.
fn density(x: f64) -> [f64; 2] {
    if x.abs() < JOIN {
        let density = NORMALISER * (-x * x / 2.0).exp() / TAU.sqrt();
        return [density, -x * density];
    }
    let inverse = (x.abs() - POLE).recip();
    let density = NORMALISER * TAIL * inverse * inverse;
    [density, -2.0 * inverse.copysign(x) * density]
}

/// The distribution function of the noise, and its derivative.
fn distribution(x: f64) -> [f64; 2] {
    let normal_tail = |x: f64| erfc(x / SQRT_2) / 2.0;
    let centre = if x.abs() < JOIN { normal_tail(x.abs()) - normal_tail(JOIN) } else { 0.0 };
    let beyond = NORMALISER * (centre + TAIL / (x.abs().max(JOIN) - POLE));
    [if x < 0.0 { beyond } else { 1.0 - beyond }, density(x)[0]]
}

/// The row of a count, which is rounded to a whole number.
fn row_of(count: f64) -> usize {
    if count < EXACT_ROWS as f64 {
        return (count + 0.5) as usize;
    }
    (EXACT_ROWS + (ROWS_A_DOUBLING * (count / EXACT_ROWS as f64).log2() + 0.5) as usize).min(ROWS - 1)
}

/// The count that a row is tabulated for.
fn count_of(row: usize) -> f64 {
    if row <= EXACT_ROWS {
        row as f64
    } else {
        EXACT_ROWS as f64 * ((row - EXACT_ROWS) as f64 / ROWS_A_DOUBLING).exp2()
    }
}

/// A count's row, the point from which its distance is measured, and the part of its log-likelihood that is constant.
#[inline(always)]
pub(super) fn locate(count: f64) -> (usize, f64, f64) {
    let row = row_of(count);
    let count = if row < EXACT_ROWS { row.max(1) as f64 } else { count };
    (row, ln(count - 0.5), -ln(count))
}

pub(super) struct Likelihood {
    pub(super) sigma: f64,
    rows: Vec<Row>,
}

struct Row {
    reach: f64,
    /// Each piece's cubic, lowest power first.
    pieces: [[f64; 4]; PIECES],
}

impl Row {
    fn new(count: f64, sigma: f64) -> Self {
        // For a count of 0, integrating by parts gives the blur of a count of 1 on the distribution function.
        let (shape, noise): (f64, fn(f64) -> [f64; 2]) =
            if count == 0.0 { (1.0, distribution) } else { (count, density) };
        let unit = if count == 0.0 { 1.0 } else { sigma.recip() };
        let (centre, width) = ((shape - 0.5).ln(), shape.sqrt().recip());
        let step = sigma.min(width) / 2.5;
        let (first, ln_scale) = (shape.ln() - 7.0 * width - 22.0 / shape, (step * unit).ln() - ln_gamma(shape));
        let nodes = (0..).map(|node| first + f64::from(node) * step).take_while(|&u| u < shape.ln() + 7.5 * width);
        let blur: Vec<(f64, f64)> =
            nodes.map(|u| ((u - centre) / sigma, (shape * u - u.exp() + ln_scale).exp())).collect();

        let reach = REACH * sigma.hypot(width);
        let knot = |knot: usize| {
            // The outermost knots would be infinitely far, and are never reached.
            let place = knot.clamp(1, PIECES - 1) as f64 / HALF - 1.0;
            let distance = reach * place / (1.0 - place.abs());
            let (mut value, mut derivative) = (0.0, 0.0);
            for &(node, weight) in &blur {
                let [height, rise] = noise(node - distance / sigma);
                (value, derivative) = (value + weight * height, derivative - weight * rise / sigma);
            }
            (value.ln(), derivative / value * reach / (1.0 - place.abs()).powi(2) / HALF)
        };
        let knots: Vec<(f64, f64)> = (0..=PIECES).map(knot).collect();
        let piece = |piece: usize| {
            let ((left, left_derivative), (right, right_derivative)) = (knots[piece], knots[piece + 1]);
            if piece == 0 || piece == PIECES - 1 {
                return [left, 0.0, 0.0, 0.0];
            }
            let rise = right - left;
            [
                left,
                left_derivative,
                3.0 * rise - 2.0 * left_derivative - right_derivative,
                left_derivative + right_derivative - 2.0 * rise,
            ]
        };
        Self { reach, pieces: std::array::from_fn(piece) }
    }

    /// The value at a `position` among the knots, and its derivative.
    #[inline(always)]
    fn read(&self, position: f64) -> (f64, f64) {
        let piece = position as i32;
        let (along, [constant, linear, square, cube]) =
            (position - f64::from(piece), self.pieces[piece as usize % PIECES]);
        let inner = square + along * cube;
        let middle = linear + along * inner;
        (constant + along * middle, middle + along * (inner + along * cube))
    }
}

/// Where a distance lies among the knots, and the derivative of that.
#[inline(always)]
fn position(distance: f64, reach: f64) -> (f64, f64) {
    let inverse = 1.0 / (reach + distance.abs());
    (HALF + HALF * distance * inverse, HALF * reach * inverse * inverse)
}

impl Likelihood {
    pub(super) fn new(sigma: f64) -> Self {
        Self { sigma, rows: (0..ROWS).into_par_iter().map(|row| Row::new(count_of(row), sigma)).collect() }
    }

    /// −ln P(0 | `mean`).
    pub(super) fn score_of_zero(&self, mean: f64) -> f64 {
        -self.at(0, ln(mean + LEAST_FLOOR) - locate(0.0).1)
    }

    /// The log-likelihood, less its constant, at a distance from the centre that [`locate`] gives.
    pub(super) fn at(&self, row: usize, distance: f64) -> f64 {
        self.rows[row].read(position(distance, self.rows[row].reach).0).0
    }
}

/// RCTD's log-likelihood of `count` given `mean` and σ: ln E\[Poisson(count; mean · exp ε)\].
///
/// Each call tabulates one row, so it is for checks and plots, not for loops over a slide.
///
/// # Errors
/// If the count is negative, the mean is not positive, or σ is not from 0.1 to 2.
pub fn log_likelihood(count: f64, mean: f64, sigma: f64) -> Result<f64> {
    setting::non_negative("count", count)?;
    setting::positive("mean", mean)?;
    setting::within("sigma", sigma, SIGMAS)?;
    let (row, centre, constant) = locate(count);
    let row = Row::new(count_of(row), sigma);
    Ok(constant + row.read(position(mean.ln() - centre, row.reach).0).0)
}

/// Minus the log-likelihood of one spot: its score.
pub(super) struct SpotLoss<'a> {
    likelihood: &'a Likelihood,
    pub(super) rows: Vec<u8>,
    centres: Vec<f64>,
    reaches: Vec<f64>,
    constant: f64,
    /// Added to every mean, so that a stray count is never impossible.
    floor: f64,
    /// The spot's total over all the matched genes.
    pub(super) total: f64,
    /// Whether it has no count in the genes of the fit.
    pub(super) is_empty: bool,
    /// The score of the zeros that have no row.
    pub(super) remainder: Option<Remainder>,
    /// With a remainder, each row's observed information about the logarithm of its mean.
    observed: Vec<f64>,
}

impl<'a> SpotLoss<'a> {
    pub(super) fn new(likelihood: &'a Likelihood, counts: &[f64], total: f64) -> Self {
        let (mut rows, mut centres, mut constant) = (vec![0; counts.len()], vec![locate(0.0).1; counts.len()], 0.0);
        for (gene, &count) in counts.iter().enumerate().filter(|(_, count)| **count > 0.0) {
            let found = locate(count);
            (rows[gene], centres[gene], constant) = (found.0 as u8, found.1, constant + found.2);
        }
        let reaches = rows.iter().map(|&row| likelihood.rows[usize::from(row)].reach).collect();
        let (floor, is_empty) = (LEAST_FLOOR.max(1e-7 * total), rows.iter().all(|&row| row == 0));
        Self {
            likelihood,
            rows,
            centres,
            reaches,
            constant,
            floor,
            total,
            is_empty,
            remainder: None,
            observed: Vec::new(),
        }
    }

    /// The loss of `n_genes` genes, of which all but these `counts` are in `remainder`.
    pub(super) fn with_remainder(self, mut remainder: Remainder, counts: &[f64], n_genes: usize) -> Self {
        remainder.constant += (n_genes - counts.len()) as f64 * (self.floor - LEAST_FLOOR);
        let observed = counts.iter().map(|count| count / (1.0 + self.likelihood.sigma.powi(2) * count)).collect();
        Self { remainder: Some(remainder), observed, ..self }
    }

    /// The distance of a gene's mean from the centre of its count.
    #[inline(always)]
    pub(super) fn distance(&self, gene: usize, mean: f64) -> f64 {
        ln(mean + self.floor) - self.centres[gene]
    }
}

impl Loss for SpotLoss<'_> {
    fn evaluate(&self, start: usize, means: &[f64], derivatives: &mut [f64], curvatures: &mut [f64]) -> f64 {
        let len = means.len().min(BLOCK);
        let (centres, reaches, rows) =
            (&self.centres[start..][..len], &self.reaches[start..][..len], &self.rows[start..][..len]);
        let (means, derivatives, curvatures) = (&means[..len], &mut derivatives[..len], &mut curvatures[..len]);
        let (floor, variance, table) = (self.floor, self.likelihood.sigma.powi(2), &self.likelihood.rows);
        let observed = self.observed.get(start..).unwrap_or_default();
        let mut total = if start == 0 { self.constant } else { 0.0 };
        vectorized(
            #[inline(always)]
            move || {
                let mut positions = [0.0; BLOCK];
                for gene in 0..len {
                    let mean = means[gene] + floor;
                    let (position, stretch) = position(ln(mean) - centres[gene], reaches[gene]);
                    // One over the variance of the count: about the expected curvature, and never negative.
                    let information = 1.0 / (mean + variance * mean * mean);
                    (positions[gene], curvatures[gene]) = (position, information);
                    derivatives[gene] = -stretch * information * (1.0 + variance * mean);
                }
                // The expected curvature is mostly that of the zeros, so it serves only if they all have rows.
                for ((curvature, mean), observed) in curvatures.iter_mut().zip(means).zip(observed) {
                    *curvature = observed / ((mean + floor) * (mean + floor));
                }
                for gene in 0..len {
                    let (value, derivative) = table[usize::from(rows[gene])].read(positions[gene]);
                    total += value;
                    derivatives[gene] *= derivative;
                }
                -total
            },
        )
    }

    fn remainder(&self, columns: &[usize], weights: &[f64], gradient: &mut [f64]) -> f64 {
        self.remainder.as_ref().map_or(0.0, |remainder| remainder.score(columns, weights, gradient))
    }

    fn remainder_curvature(&self, column: usize) -> f64 {
        self.remainder.as_ref().map_or(0.0, |remainder| remainder.curvature(column))
    }
}
