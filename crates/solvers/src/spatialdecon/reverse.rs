//! Reverse deconvolution: how much of each gene the composition explains.

use cellmosaic_core::{Error, Names, Result, Run, Table, setting};
use cellmosaic_numeric::stats::{pearson, quantile, variance};
use nalgebra::{DMatrix, DVector};

use crate::lognormal::Zeros;
use crate::regression::{Design, LogLoss, Stop, each, minimise};

const STOP: Stop = Stop { tolerance: 1e-8, max_steps: 1000 };
/// A column with less than this share of its length outside the earlier ones depends on them.
const INDEPENDENT: f64 = 1e-7;

/// The result of [`reverse_deconvolve`].
#[derive(Clone, Debug, PartialEq)]
pub struct Reverse {
    /// Genes × (`intercept`, then each type that was not constant or a combination of earlier ones).
    pub coefficients: Table,
    /// Genes × (`correlation` of observed and fitted values, `residual_sd` on the log₂ scale).
    pub quality: Table,
    /// Segments × genes fitted values.
    pub fitted: Table,
    /// Segments × genes log₂ residuals: expression with the effect of composition taken out.
    pub residuals: Table,
}

/// Regresses each gene of segments × genes `expression` on segments × types `abundance`, joined by name.
///
/// It minimises Σ_j (ln y_j − ln(c₀ + Σ_k c_k β_jk))² over c ≥ 0. Observed and fitted values below `floor` are replaced
/// by it before residuals are computed; the default is the 0.01 quantile of the positive values.
///
/// # Errors
/// If a value is negative or missing, a segment has no abundance, there are no segments, the floor is not positive, or
/// the run is cancelled.
pub fn reverse_deconvolve(expression: &Table, abundance: &Table, floor: Option<f64>, run: &Run) -> Result<Reverse> {
    expression.check_non_negative("expression")?;
    abundance.check_non_negative("abundance")?;
    let positive = || Vec::from_iter(expression.values().iter().copied().filter(|&value| value > 0.0));
    if expression.values().iter().all(|&value| value == 0.0) {
        return Err(Error::Empty { what: "segments with any expression" });
    }
    let floor = floor.unwrap_or_else(|| quantile(&mut positive(), 0.01));
    setting::positive("floor", floor)?;
    let abundance = abundance.select_rows(&abundance.rows().locate(expression.rows(), "segments of the abundances")?);
    let abundance = abundance.select_columns(&independent_columns(abundance.values()));
    let design = Design::new(abundance.values().clone().insert_column(0, 1.0));
    let column_totals = design.values().row_sum();

    let (genes, n_segments) = (expression.columns(), design.n_rows());
    let observed = |gene: usize| &expression.values().as_slice()[gene * n_segments..][..n_segments];
    let coefficients = each(genes.len(), "regressing genes", run, |gene| {
        let each_share = observed(gene).iter().sum::<f64>() / column_totals.len() as f64;
        let start = column_totals.iter().map(|total| each_share / total).collect();
        minimise(&design, design.all(), &LogLoss::new(observed(gene), Zeros::Censored), start, STOP).weights
    })?;
    let coefficients = DMatrix::from_vec(column_totals.len(), genes.len(), coefficients.concat());
    let fitted = cellmosaic_numeric::product(design.values(), &coefficients);
    let residuals =
        expression.values().zip_map(&fitted, |observed, fitted| (observed.max(floor) / fitted.max(floor)).log2());
    let quality = DMatrix::from_fn(genes.len(), 2, |gene, measure| match measure {
        0 => pearson(observed(gene), fitted.column(gene).as_slice()),
        _ => variance(residuals.column(gene).as_slice()).sqrt(),
    });
    let terms: Names = ["intercept"].into_iter().chain(abundance.columns().iter().map(String::as_str)).collect();
    Ok(Reverse {
        coefficients: Table::new(coefficients.transpose(), genes, terms)?,
        quality: Table::new(quality, genes, ["correlation", "residual_sd"])?,
        fitted: Table::new(fitted, expression.rows(), genes)?,
        residuals: Table::new(residuals, expression.rows(), genes)?,
    })
}

/// The columns that are not combinations of a constant and earlier ones.
fn independent_columns(values: &DMatrix<f64>) -> Vec<usize> {
    let mut basis = vec![DVector::from_element(values.nrows(), 1.0).normalize()];
    let is_new = |&column: &usize| {
        let mut rest = values.column(column).into_owned();
        basis.iter().for_each(|direction| rest.axpy(-direction.dot(&rest), direction, 1.0));
        let direction = rest.try_normalize(INDEPENDENT * values.column(column).norm());
        direction.map(|direction| basis.push(direction)).is_some()
    };
    (0..values.ncols()).filter(is_new).collect()
}
