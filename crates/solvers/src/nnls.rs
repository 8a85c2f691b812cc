//! Non-negative least squares.

use cellmosaic_core::{Convergence, Estimate, Extras, Fit, Matched, Method, Output, Result, Run, Splitting};
use cellmosaic_core::{Signatures, Spots, Table};
use cellmosaic_numeric::{gram, nnls};
use serde::{Deserialize, Serialize};

use crate::selection::{counts_times, dependence_note};

/// Fits each spot's counts y as a non-negative sum of the signatures S. It has no settings.
///
/// ```text
/// minimise ‖y − S x‖² over x ≥ 0
/// ```
///
/// The solution is that of `scipy.optimize.nnls`, computed from SᵀS and Sᵀy so that the counts are read only once. If
/// the signatures are linearly dependent, the minimum-norm solution is returned with a warning, so identical types get
/// equal coefficients. As in all unweighted least squares, the most highly expressed genes dominate the fit.
///
/// Lawson and Hanson 1974, *Solving Least Squares Problems*, chapter 23.
///
/// ```
/// use cellmosaic_core::{Counts, Method, Run, Signatures, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::Nnls;
///
/// let genes = ["CD3E", "MS4A1", "ACTB"];
/// let signatures = Signatures::new(dmatrix![10.0, 0.0; 0.0, 8.0; 5.0, 5.0], genes, ["T", "B"])?;
/// let spots = Spots::new(Counts::from_dense(&dmatrix![30.0, 8.0, 20.0], ["spot"], genes)?);
/// let fit = Nnls::default().fit(&spots, &signatures, &Run::default())?;
/// assert!((fit.proportions().get("spot", "T").unwrap() - 0.75).abs() < 1e-12);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Nnls {}

/// The results of [`Nnls`] other than the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct NnlsExtras {
    /// Spots × types: x, before it is divided by its sum.
    pub coefficients: Table,
}

impl Extras for NnlsExtras {
    fn outputs(&self) -> Vec<Output> {
        vec![Output::new("coefficients", "The weight of each signature in each spot.", &self.coefficients)]
    }
}

impl Method for Nnls {
    type Spots = Spots;
    type Source = Signatures;
    type Extras = NnlsExtras;
    const NAME: &'static str = "nnls";
    const CITATION: &'static str = "Lawson and Hanson 1974, Solving Least Squares Problems";

    fn splitting(&self) -> Splitting<'_> {
        Splitting::Apart
    }

    fn estimate(&self, spots: &Spots, signatures: &Signatures, run: &Run) -> Result<Fit<NnlsExtras>> {
        let matched = Matched::new(spots, signatures)?;
        let design = matched.signatures().values();
        let (gram, targets) = (gram(design), counts_times(spots, &matched, design));
        run.report("fitting", 0, 1)?;
        let batch = nnls(&gram, &targets);
        let extras = NnlsExtras { coefficients: matched.spot_type_table(batch.solutions.clone())? };
        let convergence = Convergence::after(0, !batch.converged.contains(&false));
        let estimate = Estimate::cell_weights(batch.solutions).with_converged(batch.converged);
        let mut fit = matched.finish(Self::NAME, estimate, convergence, extras)?;
        fit.notes.extend(dependence_note(&gram));
        Ok(fit)
    }
}
