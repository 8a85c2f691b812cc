//! A large sparse slide in two stages: the whole model on a sample of the spots, and then each spot by itself.

use cellmosaic_core::{Error, Matched, Method, Result, Run, Spots};
use rand::seq::IndexedRandom;
use rayon::prelude::*;

use super::Cell2location;
use super::local::{self, Globals};
use super::model::{Fitted, Spatial, prior_cells};
use crate::variational::Marginals;

/// The spots that are sampled, over all batches.
pub(super) const SAMPLE: usize = 5000;
/// A batch has its own ambient RNA and overdispersion, so it gives at least this many spots if it has them.
const LEAST_OF_BATCH: usize = 250;
/// Two stages are used if there are more than this many spots for each one sampled.
const SPOTS_PER_SAMPLED: usize = 4;
/// The largest fraction of non-zero counts for which two stages are used.
const LARGEST_DENSITY: f64 = 0.1;
const SPOTS_PER_TASK: usize = 128;
/// Tasks whose results are held at once.
const TASKS_PER_WAVE: usize = 128;

/// The matched spots of the first stage, about `size` of them, unless the slide is too small or dense for two stages.
pub(super) fn sample(matched: &Matched, size: usize, run: &Run) -> Option<Vec<usize>> {
    let spots = matched.n_spots();
    if spots <= SPOTS_PER_SAMPLED * size {
        return None;
    }
    let mut sample = Vec::new();
    for (members, batch) in matched.layout().batches().members().iter().zip(0..) {
        let wanted = (members.len() * size).div_ceil(spots).max(LEAST_OF_BATCH);
        sample.extend(members.sample(&mut run.stream("sampled spots", batch), wanted));
    }
    sample.sort_unstable();
    let non_zeros: usize = sample.iter().map(|&spot| matched.row(spot).count()).sum();
    let is_sparse = non_zeros as f64 <= LARGEST_DENSITY * (sample.len() * matched.n_genes()) as f64;
    (is_sparse && spots > SPOTS_PER_SAMPLED * sample.len()).then_some(sample)
}

/// Replaces the sample's spots in `fitted` by all those of `matched`. `layout` is [`Matched::layout`].
pub(super) fn fit_spots(
    settings: &Cell2location,
    model: &Spatial,
    fitted: &mut Fitted,
    matched: &Matched,
    layout: &Spots,
    run: &Run,
) -> Result<()> {
    let batches = layout.batches();
    let cells: Vec<f64> = prior_cells(layout).collect();
    let mut sites = local::sites(model).map(|site| Marginals::zeros(site.name, layout.len(), site.columns));
    let width = local::sites(model).iter().map(|site| site.columns).sum();
    let mut done = 0;
    fitted.converged = vec![fitted.convergence.converged; layout.len()];
    for (batch, members) in batches.members().iter().enumerate() {
        let globals = Globals::new(settings, model, fitted, matched, batch, &batches.names()[batch]);
        for wave in members.chunks(TASKS_PER_WAVE * SPOTS_PER_TASK) {
            run.report("fitting spots", done, layout.len())?;
            let tasks = wave.par_chunks(SPOTS_PER_TASK).with_max_len(1);
            let results: Vec<_> = tasks.map(|spots| globals.fit(matched, spots, &cells)).collect();
            for (spots, result) in wave.chunks(SPOTS_PER_TASK).zip(&results) {
                if !result.parameters.as_flattened().iter().all(|value| value.is_finite()) {
                    return Err(Error::Diverged { method: Cell2location::NAME, step: fitted.convergence.steps });
                }
                spots.iter().zip(&result.converged).for_each(|(&spot, &converged)| fitted.converged[spot] &= converged);
                let columns = sites.iter_mut().flat_map(Marginals::columns_mut);
                for (column, [ln_means, scales]) in columns.enumerate() {
                    for (&spot, parameters) in spots.iter().zip(result.parameters.chunks_exact(width)) {
                        let [ln_mean, precision] = parameters[column];
                        (ln_means[spot], scales[spot]) = (ln_mean, precision.sqrt().recip());
                    }
                }
            }
            done += wave.len();
        }
    }
    sites.into_iter().for_each(|site| fitted.posterior.replace(site));
    let detection = fitted.posterior.variable(model.detection).mean();
    fitted.means.weights = fitted.posterior.means(model.cells);
    fitted.means.weights.column_iter_mut().for_each(|mut column| column.component_mul_assign(&detection));
    fitted.means.exposure = detection;
    Ok(())
}
