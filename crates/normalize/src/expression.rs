//! Changes to an expression table that need no other sample.

use cellmosaic_core::{Error, Groups, Result, Table, setting};
use nalgebra::{DMatrix, DVector};

/// What an entry of an expression table must be. A missing value (NaN) is always allowed.
#[derive(Clone, Copy)]
pub(crate) enum Range {
    NotNegative,
    Positive,
    Cycle,
}

impl Range {
    pub(crate) fn check(self, table: &Table) -> Result<()> {
        let (least, most, expected) = match self {
            Self::NotNegative => (0.0, 1e100, "from 0 to 1e100, so give values on a linear scale"),
            Self::Positive => (
                f64::MIN_POSITIVE,
                1e100,
                "above 0 and at most 1e100, since its logarithm is taken; leave the gene out, or read zeros as ones",
            ),
            Self::Cycle => (-100.0, 100.0, "a cycle number from -100 to 100; leave an undetected well empty"),
        };
        let (values, is_outside) = (table.values().as_slice(), |&value: &f64| (value < least) | (value > most));
        // Folding without an early exit lets the common case, no bad value, vectorise.
        if !values.iter().fold(false, |any, value| any | is_outside(value)) {
            return Ok(());
        }
        let index = values.iter().take_while(|value| !is_outside(value)).count();
        let (row, column) = (&table.rows()[index % table.rows().len()], &table.columns()[index / table.rows().len()]);
        Err(Error::Value {
            what: "value",
            row: row.clone(),
            column: column.clone(),
            value: table.values()[index],
            expected,
        })
    }
}

/// `values` under the names of `table`, whose shape they have.
pub(crate) fn like(table: &Table, values: DMatrix<f64>) -> Table {
    Table::new(values, table.rows(), table.columns()).expect("the shapes are equal")
}

/// The mean of the values that are not missing; NaN if all are.
pub(crate) fn mean_present(values: impl IntoIterator<Item = f64>) -> f64 {
    let present = values.into_iter().filter(|value| !value.is_nan());
    let (sum, count) = present.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    sum / count
}

/// Each sample's geometric mean over the columns of `table`.
///
/// A missing value stands at its column's usual distance from the others, so that a gap in a high gene does not pass
/// for a shallow sample.
pub(crate) fn geometric_means(table: &Table) -> Result<DVector<f64>> {
    Range::Positive.check(table)?;
    let mut logs = table.values().map(f64::ln);
    let levels: Vec<f64> = logs.column_iter().map(|column| mean_present(column.iter().copied())).collect();
    logs.column_iter_mut().zip(&levels).for_each(|(mut column, level)| column.add_scalar_mut(-level));
    let level = mean_present(levels);
    Ok(DVector::from_fn(logs.nrows(), |sample, _| (level + mean_present(logs.row(sample).iter().copied())).exp()))
}

/// Turns qPCR cycle numbers c (Cq or Ct values) into relative quantities, `efficiency`⁻ᶜ. A perfect assay has an
/// efficiency of 2.
///
/// # Errors
/// Unless the efficiency is above 1 and at most 3, and each cycle number is missing (NaN) or from −100 to 100.
pub fn from_cycles(cycles: &Table, efficiency: f64) -> Result<Table> {
    let expected = "above 1 and at most 3 (2 is a doubling in each cycle)";
    setting::require("efficiency", efficiency, efficiency > 1.0 && efficiency <= 3.0, expected)?;
    Range::Cycle.check(cycles)?;
    Ok(like(cycles, cycles.values().map(|cycle| efficiency.powf(-cycle))))
}

/// Replaces each 0 by 1, as the GeoMx tools do before they take a geometric mean of counts.
pub fn zeros_as_ones(counts: &Table) -> Table {
    like(counts, counts.values().map(|count| if count == 0.0 { 1.0 } else { count }))
}

/// log₂(x + `pseudocount`). Missing values stay missing.
///
/// # Errors
/// If the pseudocount or a value is negative, or both are zero.
pub fn log2(expression: &Table, pseudocount: f64) -> Result<Table> {
    setting::non_negative("pseudocount", pseudocount)?;
    if pseudocount > 0.0 { Range::NotNegative } else { Range::Positive }.check(expression)?;
    Ok(like(expression, expression.values().map(|value| (value + pseudocount).log2())))
}

/// Turns samples × probes into samples × genes, each gene being the geometric mean of its probes.
///
/// # Errors
/// If the number of gene labels is not the number of probes, or a value is zero or negative; see [`zeros_as_ones`].
pub fn collapse_probes(probes: &Table, genes: &Groups) -> Result<Table> {
    Error::check_length("gene labels, one per probe", probes.columns().len(), genes.len())?;
    let mut collapsed = DMatrix::zeros(probes.rows().len(), genes.n_groups());
    for (gene, members) in genes.members().iter().enumerate() {
        collapsed.set_column(gene, &geometric_means(&probes.select_columns(members))?);
    }
    Table::new(collapsed, probes.rows(), genes.names())
}
