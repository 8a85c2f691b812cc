//! Ordinary least squares.

use cellmosaic_core::{Convergence, Error, Estimate, Extras, Fit, Matched, Method, Output, Result, Run, Splitting};
use cellmosaic_core::{Signatures, Spots, Table};
use cellmosaic_numeric::{cholesky, gram};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::selection::{counts_times, dependence_note};

/// Regresses each spot's counts y on the signatures S, with no constraint and no intercept. It has no settings.
///
/// ```text
/// x = (SᵀS)⁻¹ Sᵀy
/// ```
///
/// Negative coefficients count as zero in the proportions, and are kept in the [extras](OlsExtras). If the signatures
/// are linearly dependent, the minimum-norm solution is returned with a warning. This is the usual baseline;
/// [`Nnls`](crate::Nnls) costs about the same and is nearly always more accurate.
///
/// Abbas et al. 2009, PLoS ONE 4:e6098.
///
/// ```
/// use cellmosaic_core::{Counts, Method, Run, Signatures, Spots, nalgebra::dmatrix};
/// use cellmosaic_solvers::Ols;
///
/// let signatures = Signatures::new(dmatrix![4.0, 2.0; 2.0, 4.0], ["CD3E", "MS4A1"], ["T", "B"])?;
/// let spots = Spots::new(Counts::from_dense(&dmatrix![6.0, 0.0], ["spot"], ["CD3E", "MS4A1"])?);
/// let fit = Ols::default().fit(&spots, &signatures, &Run::default())?;
/// assert!((fit.extras.coefficients.get("spot", "B").unwrap() + 1.0).abs() < 1e-12);
/// assert_eq!(fit.proportions().get("spot", "B"), Some(0.0));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ols {}

/// The results of [`Ols`] other than the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct OlsExtras {
    /// Spots × types: x, with its negative entries.
    pub coefficients: Table,
}

impl Extras for OlsExtras {
    fn outputs(&self) -> Vec<Output> {
        let description = "The weight of each signature in each spot, which may be negative.";
        vec![Output::new("coefficients", description, &self.coefficients)]
    }
}

impl Method for Ols {
    type Spots = Spots;
    type Source = Signatures;
    type Extras = OlsExtras;
    const NAME: &'static str = "ols";
    const CITATION: &'static str = "Abbas et al. 2009, PLoS ONE 4:e6098";

    fn splitting(&self) -> Splitting<'_> {
        Splitting::Apart
    }

    fn estimate(&self, spots: &Spots, signatures: &Signatures, run: &Run) -> Result<Fit<OlsExtras>> {
        let matched = Matched::new(spots, signatures)?;
        let (design, n_types) = (matched.signatures().values(), matched.n_types());
        let (gram, mut factor) = (gram(design), vec![0.0; n_types * n_types]);
        if !cholesky::factor_semidefinite(gram.as_slice(), n_types, &mut factor) {
            return Err(Error::Diverged { method: Self::NAME, step: 0 });
        }
        run.report("fitting", 0, 1)?;
        // One solve for each gene gives the pseudo-inverse, and each spot is then only a product.
        let mut inverse = design.transpose();
        inverse.as_mut_slice().par_chunks_mut(n_types).for_each(|gene| cholesky::solve(&factor, n_types, gene));
        let coefficients = counts_times(spots, &matched, &inverse.transpose());
        let estimate = Estimate::cell_weights(coefficients.map(|weight| if weight < 0.0 { 0.0 } else { weight }));
        let extras = OlsExtras { coefficients: matched.spot_type_table(coefficients)? };
        let mut fit = matched.finish(Self::NAME, estimate, Convergence::exact(), extras)?;
        fit.notes.extend(dependence_note(&gram));
        Ok(fit)
    }
}
