//! One size factor for each sample.

use cellmosaic_core::{Counts, Error, Names, Result, Table, large_zeros, setting};
use cellmosaic_numeric::stats::quantile;
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::expression::{Range, geometric_means, like, mean_present};

/// A size factor for each sample. Normalising divides each sample by its factor.
///
/// Each constructor computes a statistic q of every sample, such as its library size, and the factor is q divided by
/// the geometric mean of all q. Tables are samples × genes, and missing values (NaN) are ignored. The formula in
/// Venegas (2024) multiplies by the factor; we take that for a slip, and divide.
///
/// ```
/// use cellmosaic_core::{Table, nalgebra::dmatrix};
/// use cellmosaic_normalize::SizeFactors;
///
/// let counts = Table::new(dmatrix![1.0, 3.0; 12.0, 4.0], ["a", "b"], ["CD3E", "LYZ"])?;
/// let normalised = SizeFactors::total(&counts)?.apply(&counts)?;
/// assert!((normalised.values() - dmatrix![2.0, 6.0; 6.0, 2.0]).amax() < 1e-12);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct SizeFactors {
    samples: Names,
    statistics: DVector<f64>,
    factors: DVector<f64>,
}

impl SizeFactors {
    /// Factors in proportion to any statistic of the samples; `statistic` names it in an error.
    ///
    /// # Errors
    /// If there is no sample, a name repeats, or a value is not above zero and finite.
    pub fn new(samples: &Names, statistic: &str, values: DVector<f64>) -> Result<Self> {
        Error::check_length("statistics, one per sample", samples.len(), values.len())?;
        samples.check_unique("sample")?;
        if samples.is_empty() {
            return Err(Error::Empty { what: "samples" });
        }
        if let Some(sample) = values.iter().position(|value| !(value.is_finite() && *value > 0.0)) {
            let found = if values[sample].is_nan() { "missing".to_owned() } else { values[sample].to_string() };
            return Err(Error::Unsuitable {
                method: "scaling",
                cause: format!("the {statistic} of sample {:?} is {found}", samples[sample]),
                remedy: "leave out that sample or the genes that are rarely detected, or choose another scaling".into(),
            });
        }
        let centre = mean_present(values.iter().map(|value| value.ln())).exp();
        Ok(Self { samples: samples.clone(), factors: &values / centre, statistics: values })
    }

    /// Size factors from each sample's total, or library size.
    ///
    /// # Errors
    /// If a value is negative, or a sample is empty.
    pub fn total(expression: &Table) -> Result<Self> {
        Self::summarising(expression, "total", |values| values.iter().sum())
    }

    /// Size factors from a quantile of each sample's values. The level 0.75 gives GeoMx's Q3 normalisation.
    ///
    /// # Errors
    /// If the level is not from 0 to 1, a value is negative, or a sample's quantile is zero.
    pub fn quantile(expression: &Table, level: f64) -> Result<Self> {
        setting::within("level", level, 0.0..=1.0)?;
        Self::summarising(expression, &format!("{level} quantile"), |values| quantile(values, level))
    }

    fn summarising(expression: &Table, name: &str, summary: impl Fn(&mut [f64]) -> f64 + Sync) -> Result<Self> {
        Range::NotNegative.check(expression)?;
        // Samples are gathered several cache lines at a time, since the table is stored by gene.
        const TOGETHER: usize = 32;
        let ((n_samples, n_genes), values) = (expression.values().shape(), expression.values().as_slice());
        let of_samples = |first: usize| {
            let mut samples = vec![vec![0.0; n_genes]; TOGETHER.min(n_samples - first)];
            for (gene, column) in values.chunks_exact(n_samples).enumerate() {
                samples.iter_mut().zip(&column[first..]).for_each(|(sample, &value)| sample[gene] = value);
            }
            samples.into_iter().map(|mut sample| {
                sample.retain(|value| !value.is_nan());
                summary(&mut sample)
            })
        };
        let statistics = (0..n_samples).into_par_iter().step_by(TOGETHER).flat_map_iter(of_samples).collect();
        Self::new(expression.rows(), name, DVector::from_vec(statistics))
    }

    /// Size factors from the geometric mean of the given genes, such as the [best by geNorm](crate::Stability::best).
    ///
    /// # Errors
    /// If there is no such gene, one of their values is not positive (see [`zeros_as_ones`](crate::zeros_as_ones)),
    /// or a sample has none of them.
    pub fn housekeeping(expression: &Table, genes: &Names) -> Result<Self> {
        if genes.is_empty() {
            return Err(Error::Empty { what: "housekeeping genes" });
        }
        let chosen = expression.select_columns(&expression.columns().locate(genes, "genes of the table")?);
        Self::new(expression.rows(), "geometric mean of the housekeeping genes", geometric_means(&chosen)?)
    }

    /// The names of the samples.
    pub fn samples(&self) -> &Names {
        &self.samples
    }

    /// The statistic of each sample.
    pub fn statistics(&self) -> &DVector<f64> {
        &self.statistics
    }

    /// The factor of each sample. Their geometric mean is 1.
    pub fn factors(&self) -> &DVector<f64> {
        &self.factors
    }

    /// A table of samples × (`statistic`, `factor`).
    pub fn table(&self) -> Table {
        let values = DMatrix::from_columns(&[self.statistics.clone(), self.factors.clone()]);
        Table::new(values, &self.samples, ["statistic", "factor"]).expect("there is one factor a sample")
    }

    fn of(&self, samples: &Names) -> Result<DVector<f64>> {
        Ok(self.factors.select_rows(&self.samples.locate(samples, "samples of the size factors")?))
    }

    /// Divides each row by its factor, joined by name.
    ///
    /// # Errors
    /// If a row has no factor, or a value is negative.
    pub fn apply(&self, expression: &Table) -> Result<Table> {
        Range::NotNegative.check(expression)?;
        let (factors, given) = (self.of(expression.rows())?, expression.values());
        let mut values = DMatrix::from_vec(given.nrows(), given.ncols(), large_zeros(given.len()));
        for (mut scaled, given) in values.column_iter_mut().zip(given.column_iter()) {
            let pairs = given.as_slice().iter().zip(factors.as_slice());
            scaled.as_mut_slice().iter_mut().zip(pairs).for_each(|(scaled, (value, factor))| *scaled = value / factor);
        }
        Ok(like(expression, values))
    }

    /// As [`apply`](Self::apply), keeping counts sparse.
    ///
    /// # Errors
    /// If a row has no factor, or the results are not valid [`Counts`].
    pub fn apply_to_counts(&self, counts: &Counts) -> Result<Counts> {
        let factors = self.of(counts.rows())?;
        let scaled = cellmosaic_numeric::scaled_sparse(counts.matrix(), |row, _, count| count / factors[row] as f32);
        Counts::new(scaled, counts.rows(), counts.genes())
    }
}
