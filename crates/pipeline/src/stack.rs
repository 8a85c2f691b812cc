//! Concatenating results.

use cellmosaic_core::{Composition, Error, Intervals, Names, Result, Table};
use cellmosaic_io::join;

/// One composition under another, with types joined by name.
pub(crate) fn compositions(parts: &[&Composition], rows: &Names) -> Result<Composition> {
    let stacked = |table: fn(&Composition) -> Option<&Table>| {
        tables(&parts.iter().map(|part| table(part)).collect::<Option<Vec<_>>>()?, rows)
    };
    let required = |table| stacked(table).ok_or(Error::Empty { what: "proportions for every type" });
    let status = parts.iter().flat_map(|part| part.status.iter().copied()).collect();
    let (proportions, rna_shares) =
        (required(|part| Some(&part.proportions))?, required(|part| Some(&part.rna_shares))?);
    let mut composition = Composition::new(proportions, parts[0].shares_of, rna_shares, status);
    let lower = stacked(|part| Some(&part.intervals.as_ref()?.lower));
    let ends = lower.zip(stacked(|part| Some(&part.intervals.as_ref()?.upper)));
    composition.intervals = ends.map(|(lower, upper)| Intervals { lower, upper });
    composition.abundance = stacked(|part| part.abundance.as_ref());
    Ok(composition)
}

/// One table under another, in the first one's order of columns; `None` unless all have the same columns.
pub(crate) fn tables(tables: &[&Table], rows: &Names) -> Option<Table> {
    let columns = tables[0].columns();
    let aligned = |table: &&Table| {
        let places = table.columns().locate(columns, "columns").ok()?;
        (places.len() == table.columns().len()).then(|| table.select_columns(&places))
    };
    let tables: Vec<Table> = tables.iter().map(aligned).collect::<Option<_>>()?;
    Table::new(join::rows(&Vec::from_iter(tables.iter().map(Table::values))), rows, columns).ok()
}
