//! Signatures from a reference with batches or covariates.

mod model;

use cellmosaic_core::{Convergence, Note, NoteKind, Reference, Result, Run, Scale, Signatures};
use serde::{Deserialize, Serialize};

use self::model::Cells;
use crate::{Posterior, Schedule, variational};

const NAME: &str = "the reference regression";

/// cell2location's negative binomial regression, which takes batch and covariate effects out of a reference.
///
/// The count of gene g in a cell of type f and batch e, with level t_j of each covariate j, has overdispersion o_g² and
/// mean
///
/// > (c_gf + s_ge) · h_e · Π_j p_{g, t_j}
///
/// with priors c ~ Gamma(1, 1), h ~ Gamma(1, 1), p ~ Gamma(200, 200), and with ambient RNA s and o as in
/// [`Cell2location`](crate::Cell2location). The signatures are the posterior means of c, scaled by the mean of h · Π p
/// over the cells, so they are in counts per cell. Cells with the same type, batch and covariates have the same mean,
/// so the time of a step does not grow with their number. The number of such combinations times that of the genes may
/// be at most 200 million.
///
/// Kleshchevnikov et al., Nature Biotechnology 40, 661 (2022).
///
/// # Departures from the package
///
/// - The effects of several covariates multiply. The package adds them, which halves the signatures for two.
/// - The signatures are scaled as above. The package intends this scaling, but does not apply it.
/// - Every step uses all the cells, not a minibatch, and the fit stops by a convergence test.
///
/// # Example
///
/// ```
/// use cellmosaic_bayes::Regression;
/// use cellmosaic_core::{nalgebra::DMatrix, *};
///
/// // The deep batch, which has three times the counts, holds most of the T cells.
/// let is_deep = |cell: usize| cell < 45 || cell >= 95;
/// let counts = DMatrix::from_fn(100, 20, |cell, _| if is_deep(cell) { 6.0 } else { 2.0 });
/// let counts = Counts::from_dense(&counts, Names::numbered("cell", 100), Names::numbered("gene", 20))?;
/// let reference = Reference::new(counts, Groups::from_labels((0..100).map(|cell| if cell < 50 { "T" } else { "B" })))?
///     .with_batches(Groups::from_labels((0..100).map(|cell| is_deep(cell).to_string())))?;
///
/// let totals = Regression::default().fit(&reference, &Run::default())?.signatures.totals();
/// assert!((totals[1] / totals[0] - 1.0).abs() < 0.1); // plain means give 2.3
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Regression {
    /// The learning rate and the stopping rule.
    pub schedule: Schedule,
}

/// The result of a [`Regression`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RegressionFit {
    /// The mean counts of a cell of each type, under the reference's average batch and covariates.
    pub signatures: Signatures,
    /// Every latent variable, under the package's names. Genes, where they occur, are the rows.
    pub posterior: Posterior,
    /// Whether the fit converged, and its loss.
    pub convergence: Convergence,
}

impl Regression {
    /// Fits the cells of `reference`, with its batches and covariates.
    ///
    /// # Errors
    /// If a setting is out of range, the reference exceeds that limit, or the run is cancelled.
    pub fn fit(&self, reference: &Reference, run: &Run) -> Result<RegressionFit> {
        self.schedule.check()?;
        let mut model = Cells::new(reference)?;
        let (guide, convergence) = variational::fit(NAME, &mut model, &self.schedule, run)?;
        let mut values = model.signatures(&guide);
        // The prior would otherwise make up expression for a gene that no cell has.
        let seen = reference.counts().gene_totals().map(|total| f64::from(total > 0.0));
        values.column_iter_mut().for_each(|mut column| column.component_mul_assign(&seen));

        let (batches, covariates) = (reference.batches().n_groups(), reference.covariates().len());
        let summary =
            format!("signatures by negative binomial regression (batches: {batches}; covariates: {covariates})");
        let note = if convergence.converged {
            Note::info(NoteKind::Summary, summary)
        } else {
            Note::warning(NoteKind::NotConverged, summary + ", which did not converge")
        };
        let signatures = Signatures::new(values, reference.counts().genes(), reference.labels().names())?
            .with_scale(Scale::CountsPerCell)
            .with_cells_per_type(
                reference.signatures().cells_per_type().map_or_else(|| reference.labels().sizes(), Vec::from),
            )?
            .with_notes(reference.signatures().notes().iter().cloned().chain([note]));
        Ok(RegressionFit { signatures, posterior: Posterior::new(&model.hierarchy, &guide), convergence })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::golden::{Golden, check_by_differences, groups, matrix};
    use crate::variational::{Draw, Gradient};

    fn reference(golden: &Golden) -> Reference {
        Reference::new(golden.counts(), golden.groups("label")).unwrap().with_batches(golden.groups("batch")).unwrap()
    }

    fn evaluate(model: &Cells, draw: &Draw<f64>) -> (f64, Gradient<f64>) {
        let mut gradient = Gradient::zeros(draw.logs.len());
        model.add_gradient_of(draw, &model.exact_rises(draw), &mut gradient);
        (model.log_joint_of(draw), gradient)
    }

    #[test]
    fn densities_and_gradients_match_the_package() {
        let golden = Golden::read("reference");
        let model = Cells::new(&reference(&golden)).unwrap();
        golden.check(&model.hierarchy, &|draw| evaluate(&model, draw));
    }

    /// The package adds the effects of covariates, so its values cannot serve.
    #[test]
    fn gradients_with_covariates_match_finite_differences() {
        let golden = Golden::read("reference_covariates");
        let covariates = matrix(&golden.0["inputs"]["covariates"]);
        let with_covariate = |reference: Reference, column| {
            reference.with_covariate("covariate", groups(covariates.column(column).iter())).unwrap()
        };
        let model = Cells::new(&(0..2).fold(reference(&golden), with_covariate)).unwrap();
        check_by_differences(&golden.logs(&model.hierarchy), &|draw| evaluate(&model, draw));
    }
}
