//! Two passes over every spot: one on its own counts, and one with the prior that the first gives.

use cellmosaic_core::{Result, Run};
use cellmosaic_numeric::rows::sum_of;
use cellmosaic_numeric::vectorized;
use rayon::prelude::*;

use crate::constants::Constants;
use crate::dictionary::Dictionary;
use crate::neighbourhood::{Layout, Neighbourhood, Smoothness};
use crate::panel::Panel;
use crate::programme::Programme;
use crate::rows::{Rows, normalize};
use crate::solver::{Pass, Solver};
use crate::states::States;
use crate::stop::Stop;

/// A count is allowed this many standard deviations, and one molecule, above its mean.
const ALLOWED_DEVIATIONS: f32 = 2.0;

/// What the passes found in one spot, besides its shares.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spot {
    /// The weighted total of its counts.
    pub(crate) depth: f32,
    /// Its cells, if one cell of each type gave the counts that `sizes` says.
    pub(crate) amount: f32,
    pub(crate) fit_score: f32,
    pub(crate) converged: bool,
}

pub(crate) struct Passes {
    /// Spots × types shares of cells.
    pub(crate) shares: Rows,
    pub(crate) spots: Vec<Spot>,
    /// That of the first pass, which gave the second its prior.
    pub(crate) smoothness: Smoothness,
    /// Each state's share of its type's cells.
    pub(crate) state_frequencies: Vec<f32>,
}

/// The model that the passes fit.
pub(crate) struct Model<'a> {
    pub(crate) panel: &'a Panel<'a>,
    pub(crate) layout: &'a Layout,
    pub(crate) states: &'a States,
    pub(crate) dictionary: &'a Dictionary,
    /// One for each slide.
    pub(crate) programmes: &'a [Programme],
    /// The counts in one cell of each type.
    pub(crate) sizes: &'a [f64],
    /// The prior of the study, which these spots take in place of their own.
    pub(crate) study: Option<(Smoothness, &'a [f32])>,
}

impl Model<'_> {
    pub(crate) fn fit(&self, start: &[f32], stop: Stop, constants: &Constants, run: &Run) -> Result<Passes> {
        let states = self.states;
        let cells_per_count = self.dictionary.cells_per_count(states, self.sizes);
        let mut weights = Vec::from_iter(self.layout.members.iter().map(|spots| Rows::zeros(spots.len(), start.len())));
        let alone = |_, _: &mut Solver, weights: &mut [f32]| weights.copy_from_slice(start);
        self.pass(&mut weights, None, stop, (run, "first pass"), &alone, &|_, _| ())?;

        let returned = self.programmes.par_iter().map(|programme| self.returned(programme, &cells_per_count));
        let returned: Vec<Vec<f32>> = returned.collect::<Result<_>>()?;
        let mut shares = Rows::zeros(self.panel.n_spots(), states.n_types);
        self.to_cells(&weights, &cells_per_count, &returned, &mut shares);
        let of_study = self.study.map(|study| study.0);
        let prior = Neighbourhood::new(self.layout, &shares, of_study.and_then(|study| study.borrowed), constants);
        let smoothness = prior.smoothness(of_study);
        let frequencies = match self.study {
            // A slide with fewer types, or another reference, has other states.
            Some((_, frequencies)) if frequencies.len() == states.len() => frequencies.to_vec(),
            _ => self.frequencies_on_slide(&weights, &cells_per_count),
        };
        let pseudo_count = (constants.neighbour_prior * smoothness.concentration) as f32;
        let with_prior = |spot, solver: &mut Solver, _: &mut [f32]| {
            solver.prior_strength = pseudo_count / solver.depth.max(1.0);
            prior.expect(spot, &mut solver.expected[..states.n_types]);
            // Backwards, since no state stands before its type.
            for state in (0..states.len()).rev() {
                solver.expected[state] = solver.expected[states.owners[state]] * frequencies[state];
            }
        };
        let describe = |solver: &Solver, weights: &[f32]| Spot {
            depth: solver.depth,
            amount: solver.depth
                * weights.iter().zip(&cells_per_count).map(|(weight, factor)| weight * factor).sum::<f32>(),
            fit_score: fit_score(solver, &self.dictionary.gene_weights),
            converged: solver.converged,
        };
        let found =
            self.pass(&mut weights, Some(&cells_per_count), stop, (run, "second pass"), &with_prior, &describe)?;
        let mut spots = vec![Spot::default(); shares.len()];
        self.layout.members.iter().flatten().zip(found.into_iter().flatten()).for_each(|(&at, spot)| spots[at] = spot);
        self.to_cells(&weights, &cells_per_count, &returned, &mut shares);
        Ok(Passes { shares, spots, smoothness, state_frequencies: frequencies })
    }

    /// Improves the spots × states `weights` of each slide, with its own programme beside the states.
    fn pass<T: Send>(
        &self,
        weights: &mut [Rows],
        cells_per_count: Option<&[f32]>,
        stop: Stop,
        progress: (&Run, &'static str),
        prepare: &(dyn Fn(usize, &mut Solver, &mut [f32]) + Sync),
        finish: &(dyn Fn(&Solver, &[f32]) -> T + Sync),
    ) -> Result<Vec<Vec<T>>> {
        let on_slide = |(weights, spots, programme): (&mut Rows, &Vec<usize>, &Programme)| {
            let mut dictionary = self.dictionary.clone();
            dictionary.set_programme(&programme.profile);
            let load = |member: usize, solver: &mut Solver, weights: &mut [f32]| {
                solver.load(self.panel.stored(spots[member]), &dictionary.gene_weights);
                solver.steps = stop.max_steps;
                prepare(spots[member], solver, weights);
            };
            let (last, tolerance, progress) = (programme.prior, stop.spot_tolerance(), Some(progress));
            let pass = Pass { cells_per_count, last, tolerance, progress, ..Pass::over(&dictionary.table) };
            pass.run(weights, &load, finish)
        };
        (weights, &self.layout.members, self.programmes).into_par_iter().map(on_slide).collect()
    }

    /// The cells of each type that one count of a programme stands for.
    ///
    /// A programme may be a type's own profile, changed more than its factors allow. So its counts go to the nearest
    /// mixture of the types, as far as the two profiles overlap.
    fn returned(&self, programme: &Programme, cells_per_count: &[f32]) -> Result<Vec<f32>> {
        let (mut dictionary, mut cells) = (self.dictionary.clone(), vec![0.0; self.states.n_types]);
        dictionary.set_programme(&programme.profile);
        let (mixture, rates) = dictionary.nearest_mixture()?;
        let shared = |(gene, rate): (usize, &f32)| {
            dictionary.gene_weights[gene] * rate.min(dictionary.table.row(gene)[self.states.len()])
        };
        let overlap: f32 = rates.iter().enumerate().map(shared).sum();
        for ((&owner, share), factor) in self.states.owners.iter().zip(mixture).zip(cells_per_count) {
            cells[owner] += overlap * share * factor;
        }
        Ok(cells)
    }

    fn to_cells(&self, weights: &[Rows], cells_per_count: &[f32], returned: &[Vec<f32>], shares: &mut Rows) {
        let mut places = vec![0; shares.len()];
        self.layout.members.iter().flat_map(|spots| spots.iter().enumerate()).for_each(|(at, &spot)| places[spot] = at);
        shares.update(|spot, cells| {
            let slide = self.layout.slides.codes()[spot];
            let weights = weights[slide].row(places[spot]);
            cells.iter_mut().zip(&returned[slide]).for_each(|(cells, part)| *cells = part * weights[self.states.len()]);
            for ((&owner, weight), factor) in self.states.owners.iter().zip(weights).zip(cells_per_count) {
                cells[owner] += weight * factor;
            }
            normalize(cells);
        });
    }

    /// Each state's share of its type's cells, over all the spots.
    fn frequencies_on_slide(&self, weights: &[Rows], cells_per_count: &[f32]) -> Vec<f32> {
        let (mut cells, mut totals) = (vec![0.0; self.states.len()], vec![0.0; self.states.n_types]);
        for sums in weights.iter().map(|weights| weights.weighted_sum(|_| 1.0)) {
            cells
                .iter_mut()
                .zip(sums)
                .zip(cells_per_count)
                .for_each(|((cells, sum), &by)| *cells += sum * f64::from(by));
        }
        self.states.owners.iter().zip(&cells).for_each(|(&owner, cells)| totals[owner] += cells);
        self.states.owners.iter().zip(&cells).map(|(&owner, cells)| (cells / totals[owner]) as f32).collect()
    }
}

/// How far a count lies above what its mean and counting noise allow.
#[inline(always)]
pub(crate) fn surplus(count: f32, mean: f32) -> f32 {
    (count - mean - 1.0 - ALLOWED_DEVIATIONS * mean.sqrt()).max(0.0)
}

/// The share of the spot's counts that lie within counting noise of the fit.
fn fit_score(solver: &Solver, gene_weights: &[f32]) -> f32 {
    let weights = Vec::from_iter(solver.entries.indices.iter().map(|&gene| gene_weights[gene as usize]));
    let (depth, rows) = (solver.depth, [&solver.entries.values[..], &weights, &solver.means]);
    vectorized(
        #[inline(always)]
        || {
            let beyond = sum_of(rows, |[share, weight, mean]| surplus(share * depth / weight, mean * depth));
            1.0 - beyond / (sum_of(rows, |[share, weight, _]| share * depth / weight) + f32::MIN_POSITIVE)
        },
    )
}
