//! Annotating single cells with a reference from another platform.

use cellmosaic_core::{Method, NoteKind, Result, Run, Signatures, Sources, Spots};
use cellmosaic_counts::typing::{Annotation, Context, Typing};
use nalgebra::{DMatrix, DVector};

use crate::method::Auto;

/// The strength of the prior that is a type's reference profile, as a number of the slide's cells.
const PRIOR_CELLS: f64 = 10.0;
/// The fraction of the types' mean profile that is added to each, so that one stray count rules out no type.
const LEAK: f64 = 0.02;
/// The coefficients of a type's proportion and of its likelihood in its log odds.
const WEIGHTS: [f64; 2] = [0.8, 1.2];
/// The log-likelihood difference per detected gene beyond which evidence is discounted, as genes are not independent.
const GAP_PER_GENE: f64 = 0.11;

impl Auto {
    /// Annotates each single cell with a type and a calibrated probability, allowing for the platform effect.
    ///
    /// The cells are first deconvolved like spots. Each type's profile on the marker genes is then re-estimated from
    /// the cells, each weighted by its squared proportion of the type, and `typing` scores every cell against those
    /// profiles. Let a be the cell's proportion of a type, d the best type's log posterior minus this type's, and n one
    /// plus the number of marker genes detected in the cell. The type's log odds are
    ///
    /// > 0.8 ln(a + 0.01) − 1.2 ln(1 + d / (0.11 n))
    ///
    /// # Errors
    /// As for [`Method::fit`] and [`Typing::annotate`].
    ///
    /// ```
    /// use cellmosaic_auto::Auto;
    /// use cellmosaic_core::{Counts, Run, Signatures, Spots, nalgebra::dmatrix};
    ///
    /// let genes = ["CD3E", "MS4A1"];
    /// let signatures = Signatures::new(dmatrix![9.0, 0.5; 0.5, 6.0], genes, ["T", "B"])?;
    /// let cells = Spots::new(Counts::from_dense(&dmatrix![1.0, 7.0; 9.0, 0.0], ["a", "b"], genes)?);
    /// let found = Auto::default().annotate(&cells, &signatures, &Default::default(), &Default::default(), &Run::default())?;
    /// assert_eq!([found.labels.label(0), found.labels.label(1)], ["B", "T"]);
    /// # Ok::<(), cellmosaic_core::Error>(())
    /// ```
    pub fn annotate(
        &self,
        cells: &Spots,
        sources: impl Into<Sources>,
        typing: &Typing,
        context: &Context,
        run: &Run,
    ) -> Result<Annotation> {
        let sources = sources.into();
        let fit = self.fit(cells, sources.clone(), run)?;
        let markers = sources.signatures().only_genes(fit.extras.platform.by_gene()?.rows())?;
        let (shares, counts) = (fit.proportions().values(), cells.counts());
        let places = markers.genes().positions(counts.genes());
        let (n_types, mut detected) = (markers.n_types(), vec![1.0; cells.len()]);
        let (mut totals, mut weights) = (DMatrix::zeros(n_types, markers.n_genes()), DVector::zeros(n_types));
        for (cell, detected) in detected.iter_mut().enumerate() {
            weights.iter_mut().zip(&shares.row(cell)).for_each(|(weight, share)| *weight = share * share);
            weights /= weights.sum().max(f64::MIN_POSITIVE);
            for (gene, count) in counts.row(cell).filter_map(|(gene, count)| Some((places[gene]?, f64::from(count)))) {
                totals.column_mut(gene).axpy(count, &weights, 1.0);
                *detected += 1.0;
            }
        }
        let depth = totals.sum() / fit.composition.fitted_spots().len().max(1) as f64;
        let profiles =
            Signatures::new(relearn(markers.values(), &totals.transpose(), depth), markers.genes(), markers.types())?;
        let log_odds = |cell: usize, cell_type: usize, gap: f64| {
            WEIGHTS[0] * (shares[(cell, cell_type)] + 0.01).ln()
                - WEIGHTS[1] * (gap / (GAP_PER_GENE * detected[cell])).ln_1p()
        };
        let mut found = typing.annotate_with(cells, &profiles, context, &log_odds, run)?;
        let is_of_the_inputs =
            |kind| matches!(kind, NoteKind::GenesUsed | NoteKind::GenesLeftOut | NoteKind::PlatformEffect);
        found.notes.retain(|note| note.kind != NoteKind::GenesUsed);
        let notes = fit.notes.iter().filter(|note| is_of_the_inputs(note.kind) || markers.notes().contains(note));
        found.notes.splice(..0, notes.cloned());
        Ok(found)
    }
}

/// The genes × types `totals` of the cells, with the `known` profiles, times a factor for each gene, as their prior.
fn relearn(known: &DMatrix<f64>, totals: &DMatrix<f64>, depth: f64) -> DMatrix<f64> {
    let to_shares = |rates: DMatrix<f64>| cellmosaic_core::row_shares(rates.transpose()).transpose();
    let known = to_shares(known.clone());
    let (mean, is_expressed) = (known.column_mean(), known.row_sum().map(|sum| f64::from(sum > 0.0)));
    let known = known + LEAK * mean * is_expressed;
    let factors =
        totals.column_sum().add_scalar(1.0).component_div(&(&known * totals.row_sum().transpose()).add_scalar(1.0));
    totals + to_shares(known.map_with_location(|gene, _, share| share * factors[gene])) * (PRIOR_CELLS * depth)
}
