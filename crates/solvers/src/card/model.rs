//! The multiplicative updates of CARD.

use cellmosaic_core::{Counts, Error, Result, Run};
use cellmosaic_graph::GaussianKernel;
use cellmosaic_numeric::{Operator, axpy, dot, gram, product, vectorized};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use super::Card;

/// Both the data and the basis are scaled to this mean, which sets the strength of the prior.
const MEAN: f64 = 0.1;
const LEAST_ITERATIONS: usize = 6;
/// Shrinking entries are held here, because arithmetic on subnormal numbers is slow.
const FLOOR: f64 = 1e-100;
/// Keeps the objective finite when the fit is perfect.
const LEAST_NOISE: f64 = 1e-14;

/// What stays fixed during a fit.
pub(super) struct Problem<'a> {
    settings: &'a Card,
    counts: &'a Counts,
    /// X is each spot's counts times its scale.
    spot_scales: DVector<f64>,
    /// ‖X‖².
    squares: f64,
    kernel: &'a GaussianKernel,
    kernel_scale: f64,
    degrees: Vec<f64>,
    /// The order in which the types are updated.
    order: Vec<usize>,
    learns_basis: bool,
}

/// What a fit changes.
#[derive(Clone)]
pub(super) struct Model {
    /// U, genes × types.
    pub(super) basis: DMatrix<f64>,
    /// V, spots × types.
    pub(super) abundances: DMatrix<f64>,
    /// b.
    pub(super) means: DVector<f64>,
    /// λ.
    pub(super) spreads: DVector<f64>,
    pub(super) noise_variance: f64,
    pub(super) correlation: f64,
    pub(super) objective: f64,
    /// The negative objective after each iteration.
    pub(super) trace: Vec<(usize, f64)>,
    pub(super) converged: bool,
}

impl Model {
    pub(super) fn new(basis: &DMatrix<f64>, abundances: DMatrix<f64>) -> Self {
        Self {
            basis: basis * (MEAN / basis.mean()),
            means: DVector::zeros(basis.ncols()),
            spreads: DVector::from_element(basis.ncols(), 10.0),
            noise_variance: 0.1,
            correlation: 0.0,
            objective: f64::NEG_INFINITY,
            trace: Vec::new(),
            converged: false,
            abundances,
        }
    }

    /// Starts with equal amounts of every type that expresses one of the genes.
    pub(super) fn evenly_mixed(basis: &DMatrix<f64>, n_spots: usize) -> Self {
        let shares = basis.row_sum().map(|total| if total > 0.0 { 1.0 / basis.ncols() as f64 } else { 0.0 });
        Self::new(basis, DMatrix::from_fn(n_spots, basis.ncols(), |_, cell_type| shares[cell_type]))
    }

    /// Gives types with the same column of `start` their mean, since the order of the updates alone set them apart.
    pub(super) fn share_between_twins(&mut self, start: &DMatrix<f64>) {
        for first in 0..start.ncols() {
            let is_twin = |&other: &usize| column(start, other) == column(start, first);
            let twins: Vec<usize> = (0..start.ncols()).filter(is_twin).collect();
            if twins.len() > 1 && twins[0] == first {
                for values in [&mut self.abundances, &mut self.basis] {
                    let mean = values.select_columns(&twins).column_mean();
                    twins.iter().for_each(|&twin| values.set_column(twin, &mean));
                }
                for values in [&mut self.means, &mut self.spreads] {
                    let mean = values.select_rows(&twins).mean();
                    twins.iter().for_each(|&twin| values[twin] = mean);
                }
            }
        }
    }

    /// Returns the basis with columns that sum to 1, and scales the rest to match, so that abundances are RNA.
    pub(super) fn move_scale_to_abundances(&mut self) -> DMatrix<f64> {
        let totals = self.basis.row_sum_tr();
        let scales = &totals / totals.mean();
        self.abundances.column_iter_mut().zip(&scales).for_each(|(mut column, &scale)| column *= scale);
        self.means.component_mul_assign(&scales);
        self.spreads.component_mul_assign(&scales.component_mul(&scales));
        self.basis.map_with_location(|_, cell_type, value| value / totals[cell_type].max(FLOOR))
    }
}

/// Products that one step leaves for the next.
struct Products {
    /// XᵀU.
    targets: DMatrix<f64>,
    /// UᵀU.
    gram: DMatrix<f64>,
    /// W V, before the kernel's scale.
    smoothed: DMatrix<f64>,
}

impl<'a> Problem<'a> {
    /// Every row of `counts` must have a count.
    pub(super) fn new(
        settings: &'a Card,
        counts: &'a Counts,
        kernel: &'a GaussianKernel,
        order: Vec<usize>,
        learns_basis: bool,
    ) -> Self {
        let spot_scales = counts.row_totals().map(|total| MEAN * counts.n_genes() as f64 / total);
        let square = |spot| counts.row(spot).map(|(_, count)| (f64::from(count) * spot_scales[spot]).powi(2)).sum();
        let squares = (0..counts.n_rows()).into_par_iter().map(square).collect::<Vec<f64>>().iter().sum();
        let mean_degree = kernel.degrees().iter().sum::<f64>() / counts.n_rows() as f64;
        let kernel_scale = settings.most_neighbours / mean_degree.max(settings.most_neighbours);
        let degrees = kernel.degrees().iter().map(|degree| degree * kernel_scale).collect();
        Self { settings, counts, spot_scales, squares, kernel, kernel_scale, degrees, order, learns_basis }
    }

    /// Fits each correlation from the same start, and keeps the last of the best.
    pub(super) fn best_fit(&self, start: &Model, run: &Run) -> Result<Model> {
        let mut best: Option<Model> = None;
        for &correlation in &self.settings.correlations {
            let model = self.fit(Model { correlation, ..start.clone() }, run)?;
            best = best.filter(|best| best.objective > model.objective).or(Some(model));
        }
        best.ok_or(Error::Empty { what: "correlations" })
    }

    fn fit(&self, mut model: Model, run: &Run) -> Result<Model> {
        let (n_spots, total_degree) = (self.degrees.len() as f64, self.degrees.iter().sum::<f64>());
        let smoothed = self.kernel.times(&model.abundances);
        let mut products = Products { targets: self.targets(&model.basis), gram: gram(&model.basis), smoothed };
        let mut roughness = self.roughness(&model, &products);
        let mut before = (model.abundances.clone(), self.objective(&model, self.misfit(&model, &products), &roughness));
        for iteration in 1..=self.settings.max_steps {
            run.report("fitting", iteration - 1, self.settings.max_steps)?;
            model.means = each_column(&model.abundances, |_, map| match total_degree > 0.0 {
                true => dot(map, &self.degrees) / total_degree,
                false => map.iter().sum::<f64>() / n_spots,
            });
            model.spreads = roughness.map(|roughness| (roughness + n_spots) / (n_spots + 4.0));
            self.update_abundances(&mut model, &products);
            if self.learns_basis {
                self.update_basis(&mut model);
                (products.targets, products.gram) = (self.targets(&model.basis), gram(&model.basis));
            }
            products.smoothed = self.kernel.times(&model.abundances);
            let misfit = self.misfit(&model, &products);
            model.noise_variance = (misfit / (n_spots * self.counts.n_genes() as f64)).max(LEAST_NOISE);
            roughness = self.roughness(&model, &products);
            model.objective = self.objective(&model, misfit, &roughness);
            model.trace.push((iteration, -model.objective));

            let moved = each_column(&model.abundances, |cell_type, map| {
                map.iter().zip(column(&before.0, cell_type)).map(|(new, old)| (new - old).powi(2)).sum()
            });
            let gain = 2.0 * (model.objective - before.1) / (model.objective + before.1).abs();
            let has_settled = (moved.sum() / model.abundances.len() as f64).sqrt() < self.settings.tolerance
                || (gain > 0.0 && gain < self.settings.objective_tolerance);
            if !has_settled {
                before.0.as_mut_slice().copy_from_slice(model.abundances.as_slice());
                before.1 = model.objective;
            } else if iteration >= LEAST_ITERATIONS {
                model.converged = true;
                break;
            }
        }
        Ok(model)
    }

    fn targets(&self, basis: &DMatrix<f64>) -> DMatrix<f64> {
        self.scale_spots(self.counts.matrix().times(basis))
    }

    fn scale_spots(&self, mut values: DMatrix<f64>) -> DMatrix<f64> {
        values.column_iter_mut().for_each(|mut column| column.component_mul_assign(&self.spot_scales));
        values
    }

    /// ‖X − U Vᵀ‖².
    fn misfit(&self, model: &Model, products: &Products) -> f64 {
        let cross = each_column(&model.abundances, |cell_type, map| dot(map, column(&products.targets, cell_type)));
        (self.squares - 2.0 * cross.sum() + products.gram.dot(&gram(&model.abundances))).max(0.0)
    }

    /// (v − b)ᵀ L (v − b) for each type.
    fn roughness(&self, model: &Model, products: &Products) -> DVector<f64> {
        each_column(&model.abundances, |cell_type, map| {
            let (mean, smoothed) = (model.means[cell_type], column(&products.smoothed, cell_type));
            let term = |((value, degree), smoothed): ((&f64, &f64), &f64)| {
                let neighbours = self.kernel_scale * smoothed - mean * degree;
                (value - mean) * (degree * (value - mean) - model.correlation * neighbours)
            };
            map.iter().zip(&self.degrees).zip(smoothed).map(term).sum::<f64>().max(0.0)
        })
    }

    fn objective(&self, model: &Model, misfit: f64, roughness: &DVector<f64>) -> f64 {
        let (n_spots, noise) = (self.degrees.len() as f64, model.noise_variance);
        let prior =
            |spread: f64, roughness: f64| (n_spots / 2.0 + 2.0) * spread.ln() + (roughness + n_spots) / (2.0 * spread);
        let likelihood = -(n_spots * self.counts.n_genes() as f64 * noise.ln() + misfit / noise) / 2.0;
        likelihood - model.spreads.zip_map(roughness, prior).sum()
    }

    /// Updates each type in turn. Spots do not wait for each other, so each task takes a stretch of every column.
    fn update_abundances(&self, model: &mut Model, products: &Products) {
        const TILE: usize = 128;
        let Model { abundances, means, spreads, noise_variance, correlation, .. } = model;
        let (n_spots, noise, correlation) = (abundances.nrows(), *noise_variance, *correlation);
        let mut tiles: Vec<Vec<&mut [f64]>> =
            (0..n_spots.div_ceil(TILE)).map(|_| Vec::with_capacity(means.len())).collect();
        for map in abundances.as_mut_slice().chunks_mut(n_spots) {
            tiles.iter_mut().zip(map.chunks_mut(TILE)).for_each(|(tile, stretch)| tile.push(stretch));
        }
        tiles.into_par_iter().enumerate().for_each(|(tile, mut maps)| {
            let spots = tile * TILE..n_spots.min((tile + 1) * TILE);
            vectorized(
                #[inline(always)]
                || {
                    for &cell_type in &self.order {
                        let fitted = &mut [0.0; TILE][..spots.len()];
                        for (map, &weight) in maps.iter().zip(column(&products.gram, cell_type)) {
                            axpy(fitted, weight, map);
                        }
                        let (mean, spread, degrees) =
                            (means[cell_type], spreads[cell_type], &self.degrees[spots.clone()]);
                        let targets = &column(&products.targets, cell_type)[spots.clone()];
                        let smoothed = &column(&products.smoothed, cell_type)[spots.clone()];
                        for (spot, value) in maps[cell_type][..spots.len()].iter_mut().enumerate() {
                            let neighbours = self.kernel_scale * smoothed[spot].max(0.0);
                            let up = spread * targets[spot] + noise * (correlation * neighbours + degrees[spot] * mean);
                            let down = spread * fitted[spot] + noise * degrees[spot] * (*value + correlation * mean);
                            *value = if *value > 0.0 && down > 0.0 { (*value * up / down).max(FLOOR) } else { 0.0 };
                        }
                    }
                },
            );
        });
    }

    fn update_basis(&self, model: &mut Model) {
        let up = self.counts.matrix().transposed_times(&self.scale_spots(model.abundances.clone()));
        let down = product(&model.basis, &gram(&model.abundances));
        model.basis.zip_zip_apply(&up, &down, |value, up, down| {
            *value = if *value > 0.0 && down > 0.0 { (*value * up / down).max(FLOOR) } else { 0.0 };
        });
    }
}

fn column(matrix: &DMatrix<f64>, index: usize) -> &[f64] {
    &matrix.as_slice()[index * matrix.nrows()..][..matrix.nrows()]
}

/// One number from each column and its index, on all cores.
fn each_column(matrix: &DMatrix<f64>, summary: impl Fn(usize, &[f64]) -> f64 + Sync) -> DVector<f64> {
    DVector::from_vec((0..matrix.ncols()).into_par_iter().map(|index| summary(index, column(matrix, index))).collect())
}
