//! Merging types, and the tables that SpatialDecon reports.

use std::f64::consts::SQRT_2;

use cellmosaic_core::{
    Estimate, Extras, Fit, Groups, Matched, Method, Names, Note, NoteKind, Output, Result, Role, Run,
};
use cellmosaic_core::{Signatures, Table};
use nalgebra::DMatrix;
use statrs::function::erf::erfc;

use super::inputs::Inputs;
use super::segment::SegmentFit;
use super::{Errors, Reverse, SpatialDecon, TUMOUR, reverse_deconvolve};
use crate::lognormal::doubts;
use crate::regression::{Minimum, Ordered};

/// The results of [`SpatialDecon`] other than the composition. Tables are segments × merged types unless they say
/// otherwise.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct SpatialDeconExtras {
    /// The coefficients β, here called weights.
    pub weights: Table,
    /// The standard error of each weight.
    pub standard_errors: Table,
    /// The p-value of each weight against zero; 1 where nothing was fitted.
    pub p_values: Table,
    /// The weights before merging, with a column for each tumour profile.
    pub fine_weights: Table,
    /// 100 β / (the largest Σβ of any segment), without the tumour. Adding a segment can therefore change every value.
    pub cells_per_100: Table,
    /// `cells_per_100` × the segment's nuclei / 100, if nuclei were given. It is 0 for a segment whose number is
    /// missing.
    pub cell_counts: Option<Table>,
    /// The proportions among the types that are not tumour, if tumour profiles were learned.
    pub non_tumour_proportions: Option<Table>,
    /// The genes × profiles that were learned from the pure tumour segments.
    pub tumour_profiles: Option<Table>,
    /// For each segment, the indices, among the genes given, of the outliers that were left out of its second fit.
    pub outliers: Vec<Vec<usize>>,
    /// Segments × genes log₂ residuals from the second fit, outliers included, if asked for.
    pub residuals: Option<Table>,
    /// Each gene regressed on the weights of the types that are not tumour, if asked for.
    pub reverse: Option<Reverse>,
}

impl Extras for SpatialDeconExtras {
    fn outputs(&self) -> Vec<Output> {
        let counts =
            DMatrix::from_iterator(self.outliers.len(), 1, self.outliers.iter().map(|genes| genes.len() as f64));
        let outliers = Table::new(counts, self.weights.rows(), ["outliers"]).ok();
        let fine = Some(&self.fine_weights).filter(|fine| fine.columns() != self.weights.columns());
        let errors = Output::new("standard_errors", "The standard error of each weight.", &self.standard_errors);
        let reverse = |part: fn(&Reverse) -> &Table| self.reverse.as_ref().map(part);
        [
            ("weights", "The weight of each type in each segment.", Some(&self.weights)),
            ("p_values", "The p-value of each weight against zero; small means present.", Some(&self.p_values)),
            ("fine_weights", "The weights before types were merged.", fine),
            ("cells_per_100", "Cells per 100, taking the fullest segment as 100.", Some(&self.cells_per_100)),
            ("cell_counts", "Cells per 100 times each segment's nuclei, over 100.", self.cell_counts.as_ref()),
            ("non_tumour_proportions", "Proportions with the tumour left out.", self.non_tumour_proportions.as_ref()),
            ("tumour_profiles", "The profiles learned from pure tumour segments.", self.tumour_profiles.as_ref()),
            ("outliers", "The number of genes left out of each second fit; fewer is better.", outliers.as_ref()),
            ("residuals", "The log2 of observed over fitted expression.", self.residuals.as_ref()),
            ("reverse_coefficients", "Each gene regressed on the composition.", reverse(|found| &found.coefficients)),
            ("reverse_quality", "How well composition explains each gene.", reverse(|found| &found.quality)),
            (
                "reverse_residuals",
                "Log2 expression minus what composition explains.",
                reverse(|found| &found.residuals),
            ),
        ]
        .into_iter()
        .filter_map(|(name, description, table)| Some(Output::new(name, description, table?)))
        .chain([errors.with_role(Role::StandardErrors)])
        .collect()
    }
}

/// Which reported type each fitted type belongs to.
pub(super) struct Merging {
    /// The groups are in order of their first members.
    groups: Groups,
    /// The mean signature of each group.
    signatures: Signatures,
    tumour: Option<usize>,
}

impl Merging {
    /// The types of `fine` past the first `n_given` are tumour profiles.
    pub(super) fn new(settings: &SpatialDecon, fine: &Signatures, n_given: usize) -> Result<Self> {
        let given = &fine.types()[..n_given];
        Names::from_iter(given).locate(&settings.merge.keys().collect(), "types of the signatures")?;
        let merged = given.iter().map(|name| settings.merge.get(name).unwrap_or(name).as_str());
        let (mut names, mut codes) = (Vec::new(), Vec::new());
        for label in merged.chain(std::iter::repeat_n(TUMOUR, fine.n_types() - n_given)) {
            codes.push(names.iter().position(|&name| name == label).unwrap_or(names.len()));
            if !names.contains(&label) {
                names.push(label);
            }
        }
        let groups = Groups::from_codes(codes, names)?;
        let mut means = sum_columns(fine.values(), &groups);
        means.column_iter_mut().zip(groups.sizes()).for_each(|(mut column, size)| column /= size as f64);
        let signatures = Signatures::new(means, fine.genes(), groups.names())?
            .with_scale(fine.scale())
            .with_notes(fine.notes().iter().cloned());
        Ok(Self { tumour: groups.codes().get(n_given).copied(), groups, signatures })
    }

    pub(super) fn group_of(&self, fine: usize) -> usize {
        self.groups.codes()[fine]
    }
}

fn sum_columns(values: &DMatrix<f64>, groups: &Groups) -> DMatrix<f64> {
    let mut sums = DMatrix::zeros(values.nrows(), groups.n_groups());
    values
        .column_iter()
        .zip(groups.codes())
        .for_each(|(column, &group)| sums.column_mut(group).axpy(1.0, &column, 1.0));
    sums
}

pub(super) fn gather(
    settings: &SpatialDecon,
    inputs: &Inputs,
    ordered: &Ordered<'_>,
    merging: &Merging,
    fits: &[SegmentFit],
    tumour_profiles: Option<Table>,
    run: &Run,
) -> Result<Fit<SpatialDeconExtras>> {
    let (fine, spots) = (ordered.matched, &inputs.spots);
    // The same genes and spots are matched again, now with the merged types.
    let is_changed = merging.tumour.is_some() || !settings.merge.is_empty();
    let rematched = is_changed.then(|| Matched::new(spots, &merging.signatures)).transpose()?;
    let coarse = rematched.as_ref().unwrap_or(fine);
    let groups = merging.groups.select(fine.type_indices());

    let fine_weights = ordered.stack(fits, |fit| &fit.minimum.weights);
    let totals = fine.signatures().totals();
    let rna = sum_columns(&fine_weights.map_with_location(|_, column, weight| weight * totals[column]), &groups);
    let merged = sum_columns(&fine_weights, &groups);
    let error = |spot: usize, column: usize| fits[spot].variances[coarse.type_indices()[column]].max(0.0).sqrt();
    let standard_errors = coarse.spot_type_table(DMatrix::from_fn(fits.len(), coarse.n_types(), error))?;
    let weights = coarse.spot_type_table(merged.clone())?;
    let sides = if settings.errors == Errors::Original { 1.0 } else { 0.5 };
    let p_values = weights.values().zip_map(standard_errors.values(), |weight, error| {
        if weight > 0.0 { sides * erfc(weight / error.max(1e-12 * weight) / SQRT_2) } else { 1.0 }
    });

    let others =
        weights.select_columns(&Vec::from_iter((0..weights.columns().len()).filter(|&at| Some(at) != merging.tumour)));
    let like_others = |values| Table::new(values, others.rows(), others.columns());
    let per_100 = others.values() * 100.0 / others.values().column_sum().max().max(f64::MIN_POSITIVE);
    let cell_counts = spots.cells_per_spot().mean().map(|mean| {
        let is_shared = matches!(spots.cells_per_spot(), cellmosaic_core::CellsPerSpot::Mean(_));
        let nuclei = |spot| if is_shared { mean } else { spots.cells_per_spot().of(spot).unwrap_or(0.0) };
        per_100.map_with_location(|spot, _, cells| cells * nuclei(spot) / 100.0)
    });

    let mut outliers = vec![Vec::new(); spots.len()];
    for (fit, &spot) in fits.iter().zip(fine.spot_indices()) {
        outliers[spot].extend(fit.outliers.iter().map(|&row| fine.gene_indices()[ordered.genes[row as usize]]));
    }
    let residuals = settings.residuals.then(|| {
        let values = DMatrix::from_fn(fits.len(), ordered.genes.len(), |spot, gene| fits[spot].residuals[gene]);
        fine.spot_table(values, fine.signatures().genes().select(&ordered.genes))
    });
    let extras = SpatialDeconExtras {
        p_values: Table::new(p_values, weights.rows(), weights.columns())?,
        fine_weights: fine.spot_type_table(fine_weights)?,
        cell_counts: cell_counts.map(like_others).transpose()?,
        cells_per_100: like_others(per_100)?,
        non_tumour_proportions: merging.tumour.map(|_| others.row_shares()),
        residuals: residuals.transpose()?,
        reverse: settings.reverse.then(|| reverse(inputs, fine, &others, run)).transpose()?,
        weights,
        standard_errors,
        tumour_profiles,
        outliers,
    };

    let (convergence, converged) = Minimum::verdicts(fits.iter().map(|fit| &fit.minimum));
    let estimate = Estimate::cell_weights(merged).with_rna(rna).with_converged(converged);
    let mut fit = coarse.finish(SpatialDecon::NAME, estimate, convergence, extras)?;
    fit.notes.extend(doubts(fine));
    fit.notes.extend(merging.tumour.map(|_| {
        Note::warning(
            NoteKind::Units,
            "a tumour cell is taken to hold as much RNA as the average type, so its proportion is only a guide",
        )
    }));
    Ok(fit)
}

/// Regresses every gene of the fitted segments on their `abundance`.
fn reverse(inputs: &Inputs, matched: &Matched, abundance: &Table, run: &Run) -> Result<Reverse> {
    let (spots, genes) = (matched.spot_indices(), inputs.spots.counts().genes());
    let all = Vec::from_iter(0..genes.len());
    let rows = spots.iter().flat_map(|&spot| inputs.segment(spot, &all).expression);
    let values = DMatrix::from_row_iterator(spots.len(), genes.len(), rows);
    let found =
        reverse_deconvolve(&Table::new(values, inputs.spots.names().select(spots), genes)?, abundance, None, run)?;
    let fitted = matched.spot_table(found.fitted.into_values(), genes)?;
    Ok(Reverse { fitted, residuals: matched.spot_table(found.residuals.into_values(), genes)?, ..found })
}
