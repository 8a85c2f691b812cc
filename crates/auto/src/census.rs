//! From each type's RNA in a spot to its cells.

use cellmosaic_checks::Resolution;
use cellmosaic_core::{CellsPerSpot, Note, NoteKind, Result, Run};
use cellmosaic_numeric::stats::mean;

use crate::constants::Constants;
use crate::dictionary::Dictionary;
use crate::hurdle::{Hurdle, Leak};
use crate::neighbourhood::{Layout, Neighbourhood, Smoothness};
use crate::passes::Passes;
use crate::platform::AutoPlatform;
use crate::rows::normalize;
use crate::sizes::{self, Sizes};
use crate::stop::Stop;
use crate::weights::inexactness;

/// Limits that keep the numbers of cells, and of their pieces, within single precision.
const MOST_CELLS: f64 = 1e6;
const LEAST_WHOLENESS: f64 = 1e-3;

/// What was found of the spots' cells, besides their shares.
pub(crate) struct Census {
    /// The RNA in one cell of each type.
    pub(crate) sizes: Vec<f64>,
    /// The cells in each spot, and the mean level of counts that goes with them.
    pub(crate) cells: Vec<f32>,
    pub(crate) level: f64,
    /// That of the second pass.
    pub(crate) smoothness: Smoothness,
    pub(crate) inexactness: f64,
    pub(crate) resolution: Resolution,
    pub(crate) notes: Vec<Note>,
}

pub(crate) struct Counting<'a> {
    pub(crate) layout: &'a Layout,
    pub(crate) known: &'a CellsPerSpot,
    /// One profile for each type.
    pub(crate) types: &'a Dictionary,
    pub(crate) sizes: Sizes,
    pub(crate) stop: Stop,
    pub(crate) constants: &'a Constants,
    pub(crate) run: &'a Run,
}

impl Counting<'_> {
    /// Replaces the shares of `passes` by their posterior means. If `learning`, the platform's cell factors and leak
    /// are learned on the way.
    pub(crate) fn count(self, passes: &mut Passes, platform: &mut AutoPlatform, learning: bool) -> Result<Census> {
        let Self { layout, known, stop, constants, run, .. } = self;
        let depths = Vec::from_iter(passes.spots.iter().map(|spot| spot.depth));
        let depth = depths.iter().map(|&depth| f64::from(depth)).sum::<f64>() / depths.len() as f64;
        let of_study = platform.study.as_ref().and_then(|study| study.second);
        // A thin sample of a study parts spots from their neighbours, so what rests on those is left to each slide.
        let is_thin = of_study.is_some_and(|study| study.borrowed.is_none());
        let of_study = of_study.filter(|_| !is_thin);
        let borrowed = of_study.and_then(|study| study.borrowed);
        let smoothness = Neighbourhood::new(layout, &passes.shares, borrowed, constants).smoothness(of_study);
        let mean_cells = known.mean().unwrap_or_else(|| self.guess_cells(passes, platform, smoothness));
        // Whole cells make at least one type scatter as much as their number does.
        let evenness = constants.evenness * smoothness.least_concentration / (mean_cells + 1.0);
        let wholeness = (1.0 + evenness.powi(6)).recip().max(LEAST_WHOLENESS);
        // In few counts a wrong model does not show as overdispersion.
        let unseen = constants.half_excess * passes.smoothness.concentration / depth;
        let inexactness = inexactness(platform.dispersion() - 1.0 + unseen, constants);

        let (mut sizes, spread) = (self.sizes.relative, platform.spread());
        let attenuation = inexactness * sizes::attenuation(spread, mean_cells, constants);
        sizes::rescale(passes, &Vec::from_iter(sizes.iter().map(|size| size.powf(attenuation) as f32)));
        if learning {
            platform.cell_factors = sizes::factors(passes, layout, known, spread * wholeness * inexactness, constants);
        }
        sizes::rescale(passes, &platform.cell_factors);
        sizes.iter_mut().zip(&platform.cell_factors).for_each(|(size, &factor)| *size /= f64::from(factor));
        let levels = sizes::levels(passes, constants);
        let cells = sizes::numbers(known, &levels, mean_cells, platform.study.as_ref().map(|study| study.level));

        let usual = passes.shares.mean();
        let mut usual_rna = Vec::from_iter(usual.iter().zip(&sizes).map(|(share, size)| (share * size) as f32));
        normalize(&mut usual_rna);
        let resolution = self.types.resolution(&usual_rna, depth / platform.dispersion());
        let in_roots = |(error, share): (f64, &f64)| (error / (share + 0.01).sqrt()) as f32;
        let hurdle = Hurdle {
            shares: &passes.shares,
            neighbourhood: &Neighbourhood::new(layout, &passes.shares, smoothness.borrowed, constants),
            cells: &cells,
            depths: &depths,
            counting: &Vec::from_iter(resolution.errors().into_iter().zip(&usual).map(in_roots)),
            wholeness,
            inexactness,
            constants,
        };
        if learning || is_thin {
            let (leak, convergence) = hurdle.learn(spread, stop, run)?;
            platform.set_leak(&leak.rates);
            platform.convergence.converged &= convergence.converged;
        }
        passes.shares = hurdle.posterior(&Leak::new(platform.leak(), constants), stop);
        let notes = Vec::from_iter(known.mean().is_none().then(|| {
            Note::info(
                NoteKind::Assumed,
                format!(
                    "cells per spot were not given, so cell numbers assume a rough guess of {mean_cells:.1} per spot"
                ),
            )
        }));
        Ok(Census { sizes, cells, level: mean(&levels), smoothness, inexactness, resolution, notes })
    }

    /// The study's mean; or as many cells as would scatter as the spots do, and no fewer than their counts need.
    fn guess_cells(&self, passes: &Passes, platform: &AutoPlatform, smoothness: Smoothness) -> f64 {
        let amount = mean(&Vec::from_iter(passes.spots.iter().map(|spot| f64::from(spot.amount))));
        let by_counts = self.sizes.counts_per_cell.filter(|_| !platform.is_another()).map_or(0.0, |size| amount / size);
        let own = smoothness.concentration.min(self.constants.usual_cells).max(by_counts.min(MOST_CELLS));
        platform.study.as_ref().map_or(own, |study| study.cells)
    }
}
