//! Dampened weighted least squares.

pub(crate) mod dampening;
mod grams;
pub(crate) mod markers;
pub(crate) mod reweighting;
#[cfg(test)]
mod tests;

use cellmosaic_core::{
    Convergence, Error, Estimate, Extras, Fit, Matched, Method, Note, NoteKind, Output, Result, Run, Share, Splitting,
    Study,
};
use cellmosaic_core::{Sources, Spots, Table, setting};
use cellmosaic_numeric::gram;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::selection::{by_name, counts_in, dependence_note, spread_by_total};
use dampening::{LARGEST_DAMPENING, Subsets};
use reweighting::{Design, Problem, SHORTEST_STEP, Schedule};

/// The spots whose median dampening a large slide takes.
const SHARED_SEARCHES: usize = 21;

/// Dampened weighted least squares (DWLS): NNLS that weights each gene by the inverse square of its fitted value, up to
/// a cap.
///
/// With signatures S on marker genes and μ = S x, the weight of gene g is
///
/// ```text
/// w_g = min((max μ / μ_g)², 2^(j − 1))
/// ```
///
/// The coefficients x start at the NNLS solution and are iteratively reweighted until they converge. The dampening
/// constant j is chosen to minimise the variance of the weighted solution between random halves of the genes. At most
/// 400 types are accepted.
///
/// Tsoucas et al. 2019, Nature Communications 10:2975.
///
/// | Setting | Default | Original |
/// |---|---|---|
/// | `select_markers` | `true` | a separate step |
/// | `dampening` | searched | searched |
/// | `searched_spots` | 64 | all |
/// | `subsets` | 100 | 100 |
/// | `longest_step` | 1 | 0.2 |
/// | `tolerance` | 0.001 of Σx | 0.01, whatever the units |
/// | `max_steps` | 1000 | 1000 |
///
/// # Departures from the original
/// - The search for j costs far more than the fit, so a slide with more than `searched_spots` spots uses one j for all.
/// - The step size grows where that does not overshoot, which meets the same stopping rule in far fewer iterations.
/// - j is at most 30, and the stopping rule does not depend on the units of the counts.
/// - Markers come from a Wilcoxon rank-sum test in place of MAST, or from fold changes alone if there are no single
///   cells. The number of markers for each type, from 50 to 200, is the one that minimises the exact condition number
///   of S.
///
/// ```
/// use cellmosaic_core::{Counts, Method, Run, Signatures, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::Dwls;
///
/// let genes = ["CD3E", "MS4A1", "ACTB"];
/// let signatures = Signatures::new(dmatrix![10.0, 0.0; 0.0, 8.0; 5.0, 5.0], genes, ["T", "B"])?;
/// let spots = Spots::new(Counts::from_dense(&dmatrix![30.0, 8.0, 20.0], ["spot"], genes)?);
/// let fit = Dwls::default().fit(&spots, &signatures, &Run::default())?;
/// assert!((fit.proportions().get("spot", "T").unwrap() - 0.75).abs() < 1e-9);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Dwls {
    /// Whether to choose marker genes; turn it off if the signatures hold only markers already.
    pub select_markers: bool,
    /// A fixed dampening constant j, from 1 (plain NNLS) to 30, which caps the gene weights at 2^(j − 1). If unset, j
    /// is chosen from the data.
    pub dampening: Option<u32>,
    /// With at most this many spots, j is chosen for each spot. With more, all spots use the median j of 21 spots that
    /// span the range of library sizes.
    pub searched_spots: usize,
    /// The number of random halves of the genes in the search for j.
    pub subsets: usize,
    /// The largest step size, as a fraction of the distance to the reweighted solution, from 0.2 (as in the original)
    /// to 1.
    pub longest_step: f64,
    /// The convergence tolerance: stop when a step of size 0.2 would change the coefficients by at most this fraction
    /// of their sum.
    pub tolerance: f64,
    /// The maximum number of reweighting iterations for one spot.
    pub max_steps: usize,
}

impl Default for Dwls {
    fn default() -> Self {
        Self {
            select_markers: true,
            dampening: None,
            searched_spots: 64,
            subsets: 100,
            longest_step: 1.0,
            tolerance: 1e-3,
            max_steps: 1000,
        }
    }
}

/// The dampening constant common to all spots of a study. It is absent if the spots are so few that each has its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct DwlsPlatform {
    dampening: Option<u32>,
}

/// The results of [`Dwls`] other than the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct DwlsExtras {
    /// A row for each spot, with the columns `dampening` (j) and `steps`.
    pub spot_fits: Table,
    /// Genes × types: the signatures on the genes used.
    pub marker_signatures: Table,
}

impl Extras for DwlsExtras {
    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("spot_fits", "The dampening and the number of steps of each spot.", &self.spot_fits),
            Output::new("marker_signatures", "The signatures on the genes used.", &self.marker_signatures),
        ]
    }
}

impl Method for Dwls {
    type Spots = Spots;
    type Source = Sources;
    type Extras = DwlsExtras;
    const NAME: &'static str = "dwls";
    const CITATION: &'static str = "Tsoucas et al. 2019, Nature Communications 10:2975";

    fn check(&self) -> Result<()> {
        setting::within("dampening", self.dampening.unwrap_or(1), 1..=LARGEST_DAMPENING)?;
        setting::at_least("searched_spots", self.searched_spots, 1)?;
        setting::within("subsets", self.subsets, 2..=Subsets::MOST)?;
        setting::within("longest_step", self.longest_step, SHORTEST_STEP..=1.0)?;
        setting::non_negative("tolerance", self.tolerance)?;
        setting::at_least("max_steps", self.max_steps, 1)
    }

    fn splitting(&self) -> Splitting<'_> {
        if self.dampening.is_some() { Splitting::Apart } else { Splitting::Shares(self) }
    }

    fn estimate(&self, spots: &Spots, sources: &Sources, run: &Run) -> Result<Fit<DwlsExtras>> {
        let matched = Matched::new(spots, sources.signatures())?;
        check_size(&matched)?;
        let (genes, marker_note) = if self.select_markers {
            let lists = markers::find(&matched, sources)?;
            (markers::best_conditioned(&lists, matched.signatures()), lists.note)
        } else {
            (by_name(matched.signatures().genes(), 0..matched.n_genes()), None)
        };
        let (signatures, counts) = (matched.signatures().select_genes(&genes), counts_in(spots, &matched, &genes));
        let design = Design::new(signatures.values());
        let mixture = |spot| {
            let mut mixture = DVector::zeros(genes.len());
            counts.row(spot).for_each(|(gene, count)| mixture[gene] = f64::from(count));
            mixture
        };

        let mut dampenings = vec![self.dampening.unwrap_or(1); matched.n_spots()];
        if self.dampening.is_none() {
            let totals = counts.row_totals();
            let candidates: Vec<usize> = (0..totals.len()).filter(|&spot| totals[spot] > 0.0).collect();
            let is_shared = candidates.len() > self.searched_spots;
            let count = if is_shared { SHARED_SEARCHES } else { candidates.len() };
            let searched = spread_by_total(candidates, totals.as_slice(), counts.rows(), count);
            let subsets = Subsets::draw(genes.len(), self.subsets, run);
            let search = |&spot: &usize| {
                run.report("choosing the dampening", 0, 1)?;
                Ok(dampening::choose(&design, &mixture(spot), &subsets))
            };
            let mut chosen = searched.par_iter().map(search).collect::<Result<Vec<u32>>>()?;
            if is_shared {
                chosen.sort_unstable();
                dampenings.fill(chosen[chosen.len() / 2]);
            } else {
                searched.iter().zip(chosen).for_each(|(&spot, chosen)| dampenings[spot] = chosen);
            }
        }

        let schedule = Schedule {
            absolute: 0.0,
            relative: self.tolerance,
            longest_step: self.longest_step,
            max_steps: self.max_steps,
        };
        let problem = |spot| Problem { mixture: mixture(spot), dampening: dampenings[spot], allowed: None };
        let solved = design.solve(matched.n_spots(), &problem, schedule, run)?;

        let spot_fit = |spot: usize, column: usize| [f64::from(dampenings[spot]), solved[spot].steps as f64][column];
        let extras = DwlsExtras {
            spot_fits: matched.spot_table(DMatrix::from_fn(solved.len(), 2, spot_fit), ["dampening", "steps"])?,
            marker_signatures: signatures.table().clone(),
        };
        let (estimate, convergence) = summarise(&solved);
        let mut fit = matched.finish(Self::NAME, estimate, convergence, extras)?;
        fit.notes.push(Note::info(NoteKind::GenesUsed, format!("genes fitted: {}", genes.len())));
        fit.notes.extend(marker_note.into_iter().chain(dependence_note(&gram(signatures.values()))));
        Ok(fit)
    }
}

impl Share for Dwls {
    type Platform = DwlsPlatform;

    fn learn_platform(&self, sample: &Spots, sources: &Sources, _: &Study, run: &Run) -> Result<DwlsPlatform> {
        // The dampening is chosen before the first step.
        let spot_fits = Self { max_steps: 1, ..self.clone() }.estimate(sample, sources, run)?.extras.spot_fits;
        let mut chosen = spot_fits.column(0).iter().filter(|&&dampening| dampening > 0.0);
        let common = chosen.next().filter(|&first| chosen.all(|other| other == first));
        Ok(DwlsPlatform { dampening: common.map(|&dampening| dampening as u32) })
    }

    fn estimate_with(
        &self,
        spots: &Spots,
        sources: &Sources,
        platform: &DwlsPlatform,
        run: &Run,
    ) -> Result<Fit<DwlsExtras>> {
        Self { dampening: platform.dampening, ..self.clone() }.fit(spots, sources, run)
    }
}

/// The search holds hundreds of types × types matrices on each thread.
pub(crate) fn check_size(matched: &Matched) -> Result<()> {
    const MOST_TYPES: u64 = 400;
    Error::check_limit("cell types", matched.n_types() as u64, MOST_TYPES, "merge similar types, or use nnls")
}

/// The estimate made of one solution for each matched spot.
pub(crate) fn summarise(solved: &[reweighting::Solution]) -> (Estimate, Convergence) {
    let weights = DMatrix::from_fn(solved.len(), solved[0].weights.len(), |spot, column| solved[spot].weights[column]);
    let converged: Vec<bool> = solved.iter().map(|solution| solution.converged).collect();
    let steps = solved.iter().map(|solution| solution.steps).max().unwrap_or(0);
    let convergence = Convergence::after(steps, !converged.contains(&false));
    (Estimate::cell_weights(weights).with_converged(converged), convergence)
}
