//! Profiles, the two lists of genes, and the platform effect.

use cellmosaic_core::{Matched, Note, NoteKind, Reference, Result, Signatures, Sources};
use cellmosaic_normalize::{FoldChange, Moments, Transform};
use nalgebra::DMatrix;

use super::{Basis, Rctd};
use crate::lognormal::Zeros;
use crate::regression::{Design, LogLoss, Ordered, Stop};
use crate::selection::by_name;

const FEWEST_GENES: usize = 10;
/// Summed over all spots, a gene needs this many counts to be used at all, and this many to enter the bulk fit.
const LEAST_TOTAL: f64 = 3.0;
const LEAST_BULK_TOTAL: f64 = 10.0;
/// A type that the bulk fit leaves out keeps this share, or the effect on its own genes would be infinite.
const LEAST_BULK_SHARE: f64 = 1e-4;

/// Matrices are matched genes × matched types.
pub(super) struct Prepared {
    /// Each gene's share of each type's RNA.
    pub(super) profiles: DMatrix<f64>,
    /// The profiles times the platform effect.
    pub(super) adjusted: DMatrix<f64>,
    pub(super) platform: Vec<f64>,
    /// The genes on which spots are fitted.
    pub(super) genes: Vec<usize>,
    /// The total of each matched spot.
    pub(super) totals: Vec<f64>,
    pub(super) notes: Vec<Note>,
}

impl Prepared {
    pub(super) fn new(settings: &Rctd, matched: &Matched, sources: &Sources, basis: Basis<'_>) -> Result<Self> {
        let (names, mut notes) = (matched.signatures().genes(), Vec::new());
        let mut profiles = match sources.reference() {
            Some(reference) => mean_shares(&matched.reference(reference)?, matched, settings.least_cell_counts),
            None => matched.signatures().values().clone(),
        };
        let in_order = by_name(names, 0..names.len());
        for mut profile in profiles.column_iter_mut() {
            let total: f64 = in_order.iter().map(|&gene| profile[gene]).sum();
            profile /= total;
        }
        let (mut bulk, mut totals) = (vec![0.0; names.len()], vec![0.0; matched.n_spots()]);
        for (spot, total) in totals.iter_mut().enumerate() {
            for (gene, count) in matched.row(spot) {
                bulk[gene] += f64::from(count);
                *total += f64::from(count);
            }
        }
        if let Basis::Totals(study) = basis {
            bulk = matched.gene_indices().iter().map(|&gene| study[gene]).collect();
        }

        let shares = Signatures::new(profiles.clone(), names, matched.signatures().types())?;
        let is_candidate = |gene: usize| bulk[gene] >= LEAST_TOTAL;
        let mut select = |filter: FoldChange, purpose: &str| -> Result<Vec<usize>> {
            let genes = filter.markers(&shares)?.filter(is_candidate).genes();
            if genes.len() >= FEWEST_GENES {
                notes.push(Note::info(
                    NoteKind::GenesUsed,
                    format!("genes that pass RCTD's filter for {purpose}: {}", genes.len()),
                ));
                return Ok(genes);
            }
            let message = format!("under {FEWEST_GENES} genes pass RCTD's filter for {purpose}, so all are used");
            notes.push(Note::warning(NoteKind::GenesUsed, message));
            Ok(in_order.clone())
        };
        let mut learn = || -> Result<_> {
            let genes = select(Rctd::filter(settings.least_share, settings.log_fold), "fitting spots")?;
            if !settings.platform_effect {
                return Ok((genes, vec![1.0; names.len()]));
            }
            let filter = Rctd::filter(settings.platform_least_share, settings.platform_log_fold);
            Ok((genes, platform_effect(matched, &profiles, &bulk, select(filter, "the platform effect")?)))
        };
        let (genes, platform) = if let Basis::Given(given) = basis { given.aligned(matched)? } else { learn()? };
        let adjusted = profiles.map_with_location(|gene, _, share| share * platform[gene]);
        Ok(Self { profiles, adjusted, platform, genes, totals, notes })
    }
}

/// The mean, over the cells of each type, of count / cell total.
fn mean_shares(reference: &Reference, matched: &Matched, least_counts: f64) -> DMatrix<f64> {
    let (totals, mut members) = (reference.counts().row_totals(), reference.labels().members());
    for cells in &mut members {
        // Summing in order of name keeps rounding, which settles a tie between twin types, the same.
        cells.sort_unstable_by_key(|&cell| &reference.counts().rows()[cell]);
        if cells.iter().any(|&cell| totals[cell] >= least_counts) {
            cells.retain(|&cell| totals[cell] >= least_counts);
        }
    }
    let mut means = Moments::of_members(reference.counts(), &members, Transform::Total(1.0)).means;
    // A type can have a signature and yet only empty cells, if the cells are a sample of an atlas.
    for (mut mean, signature) in means.column_iter_mut().zip(matched.signatures().values().column_iter()) {
        if mean.sum() == 0.0 {
            mean.copy_from(&signature);
        }
    }
    means
}

/// For each gene, its share of the `bulk` over the share that the best mixture of the profiles would give it.
fn platform_effect(matched: &Matched, profiles: &DMatrix<f64>, bulk: &[f64], mut genes: Vec<usize>) -> Vec<f64> {
    if genes.iter().filter(|&&gene| bulk[gene] >= LEAST_BULK_TOTAL).count() >= FEWEST_GENES {
        genes.retain(|&gene| bulk[gene] >= LEAST_BULK_TOTAL);
    }
    let ordered = Ordered::new(matched, genes);
    let design = Design::new(ordered.select(profiles));
    let loss = LogLoss::new(&Vec::from_iter(ordered.genes.iter().map(|&gene| bulk[gene])), Zeros::Censored);
    let weights = loss.fit(&design, design.values().sum(), Stop { tolerance: 1e-10, max_steps: 1000 }).weights;
    let (weight, total) = (weights.iter().sum::<f64>().max(f64::MIN_POSITIVE), bulk.iter().sum::<f64>());
    let effect = |gene: usize| {
        let term = |(&column, own): (&usize, &f64)| profiles[(gene, column)] * (own / weight).max(LEAST_BULK_SHARE);
        let expected: f64 = ordered.types.iter().zip(&weights).map(term).sum();
        // A gene that is never seen keeps its profile, and so still counts against the types that express it.
        if bulk[gene] > 0.0 && expected > 1e-30 { bulk[gene] / total / expected } else { 1.0 }
    };
    (0..bulk.len()).map(effect).collect()
}
