//! The two passes of DWLS over one cluster.

use cellmosaic_core::{Result, Run};
use nalgebra::DMatrix;

use super::SpatialDwls;
use super::enrichment::Normalised;
use super::platform::Plan;
use crate::dwls::dampening::{self, Subsets};
use crate::dwls::reweighting::{Allowed, Design, Problem, Schedule, Solution};

/// What the fits of all clusters share.
pub(super) struct Slide<'a> {
    pub(super) settings: &'a SpatialDwls,
    pub(super) data: &'a Normalised,
    pub(super) signatures: &'a DMatrix<f64>,
    /// The genes of each type.
    pub(super) owned: &'a [Vec<usize>],
    pub(super) run: &'a Run,
}

impl Slide<'_> {
    /// The plans for a cluster of `spots`, with what is known before its passes: the types of the first.
    pub(super) fn plan(&self, spots: &[usize], scores: &DMatrix<f64>) -> [Plan; 2] {
        let highest: Vec<f64> = scores.select_rows(spots).column_iter().map(|scores| scores.max()).collect();
        let mut ranked = highest.clone();
        ranked.sort_by(|first, second| second.total_cmp(first));
        let second = ranked[1.min(ranked.len() - 1)] - 1e-9;
        let enriched = highest.iter().map(|&score| score > self.settings.least_enrichment || score >= second).collect();
        [enriched, vec![false; highest.len()]].map(|types| Plan { types, dampening: self.settings.dampening })
    }

    /// Fits a cluster, and fills in what its `plans` left open.
    pub(super) fn fit_cluster(&self, spots: &[usize], [first, second]: &mut [Plan; 2]) -> Result<Vec<Solution>> {
        let first_pass = self.pass(spots, first, None)?;

        let present_in = |solution: &Solution| -> Vec<bool> {
            let largest = solution.weights.iter().copied().fold(0.0, f64::max);
            let least = (self.settings.least_share * solution.weights.iter().sum::<f64>()).min(largest);
            solution.weights.iter().map(|&weight| weight > 0.0 && weight >= least).collect()
        };
        let present: Vec<Vec<bool>> = first_pass.iter().map(present_in).collect();
        for (index, is_fitted) in second.types.iter_mut().enumerate() {
            *is_fitted |= present.iter().any(|types| types[index]);
        }
        if !second.types.contains(&true) {
            return Ok(first_pass);
        }
        let mut solutions = self.pass(spots, second, Some(&present))?;
        for ((solution, first), present) in solutions.iter_mut().zip(first_pass).zip(&present) {
            // The present types' own genes may hold no count of this spot.
            if solution.weights.iter().all(|&weight| weight == 0.0) {
                solution.weights =
                    first.weights.iter().zip(present).map(|(weight, &kept)| weight * f64::from(kept)).collect();
            }
        }
        Ok(solutions)
    }

    /// Fits `spots` with the types of the `plan` and their genes, each spot narrowed further to its `present` types.
    fn pass(&self, spots: &[usize], plan: &mut Plan, present: Option<&[Vec<bool>]>) -> Result<Vec<Solution>> {
        let flagged = &plan.types;
        let indices = |flags: &[bool]| Vec::from_iter((0..flags.len()).filter(|&index| flags[index]));
        let (types, genes) = (indices(flagged), indices(&self.genes_of(flagged)));
        if genes.is_empty() {
            return Ok(vec![Solution { weights: vec![0.0; flagged.len()], steps: 0, converged: true }; spots.len()]);
        }
        let design = Design::new(&self.signatures.select_rows(&genes).select_columns(&types));
        let dampening = *plan.dampening.get_or_insert_with(|| {
            let mean = self.data.mean(spots).select_rows(&genes);
            dampening::choose(&design, &mean, &Subsets::draw(genes.len(), 100, self.run))
        });
        let narrowed = |present: &Vec<bool>| {
            let own_genes = self.genes_of(present);
            let pick = |flags: &[bool], indices: &[usize]| indices.iter().map(|&index| flags[index]).collect();
            Allowed { types: pick(present, &types), genes: pick(&own_genes, &genes) }
        };
        let problem = |place: usize| Problem {
            mixture: self.data.mean(&spots[place..=place]).select_rows(&genes),
            allowed: present.map(|present| narrowed(&present[place])),
            dampening,
        };
        let schedule = Schedule {
            absolute: 0.0,
            relative: self.settings.tolerance,
            longest_step: self.settings.longest_step,
            max_steps: self.settings.max_steps,
        };
        let mut solutions = design.solve(spots.len(), &problem, schedule, self.run)?;
        for solution in &mut solutions {
            let fitted = std::mem::replace(&mut solution.weights, vec![0.0; flagged.len()]);
            types.iter().zip(fitted).for_each(|(&cell_type, weight)| solution.weights[cell_type] = weight);
        }
        Ok(solutions)
    }

    /// Flags the genes of the flagged types.
    fn genes_of(&self, types: &[bool]) -> Vec<bool> {
        let mut genes = vec![false; self.signatures.nrows()];
        let sets = self.owned.iter().zip(types).filter(|(_, is_flagged)| **is_flagged);
        sets.flat_map(|(set, _)| set).for_each(|&gene| genes[gene] = true);
        genes
    }
}
