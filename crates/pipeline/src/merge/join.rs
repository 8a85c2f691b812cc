//! Laying the results of several slides end to end.

use cellmosaic_core::{Composition, Error, Groups, Intervals, Names, Note, Positions, Result, Table};
use cellmosaic_io::{Frame, SavedResult, join};

pub(super) struct Joined {
    pub(super) composition: Composition,
    pub(super) positions: Option<Positions>,
    pub(super) slides: Groups,
    pub(super) annotations: Frame,
}

/// Each spot is named `<slide>_<name>`, and types are joined by name.
pub(super) fn results(slides: &Names, parts: &[SavedResult], notes: &mut Vec<Note>) -> Result<Joined> {
    let names = join::spot_names(slides, parts.iter().map(|part| part.composition.spots()), notes);
    let whole = |part: &SavedResult| Groups::single("slide", part.composition.status.len());
    let inner = Vec::from_iter(parts.iter().map(|part| part.slides.clone().unwrap_or_else(|| whole(part))));
    let stacked = |table: fn(&Composition) -> Option<&Table>| {
        stack(&parts.iter().map(|part| table(&part.composition)).collect::<Option<Vec<_>>>()?, &names)
    };
    let required = |table| stacked(table).ok_or(Error::Empty { what: "shares for every type" });
    let status = parts.iter().flat_map(|part| part.composition.status.iter().copied()).collect();
    let (proportions, rna_shares) =
        (required(|part| Some(&part.proportions))?, required(|part| Some(&part.rna_shares))?);
    let mut composition = Composition::new(proportions, parts[0].composition.shares_of, rna_shares, status);
    let lower = stacked(|part| Some(&part.intervals.as_ref()?.lower));
    let ends = lower.zip(stacked(|part| Some(&part.intervals.as_ref()?.upper)));
    composition.intervals = ends.map(|(lower, upper)| Intervals { lower, upper });
    composition.abundance = stacked(|part| part.abundance.as_ref());
    Ok(Joined {
        composition,
        positions: join::positions(parts.iter().map(|part| part.positions.as_ref()), &names, notes)?,
        slides: join::slide_labels(slides, inner.iter()),
        annotations: Frame::stack(&Vec::from_iter(parts.iter().map(|part| &part.annotations)), &names),
    })
}

/// One table under another, in the first one's order of columns; `None` unless all have the same columns.
pub(super) fn stack(tables: &[&Table], rows: &Names) -> Option<Table> {
    let columns = tables[0].columns();
    let aligned = |table: &&Table| {
        let places = table.columns().locate(columns, "columns").ok()?;
        (places.len() == table.columns().len()).then(|| table.select_columns(&places))
    };
    let tables: Vec<Table> = tables.iter().map(aligned).collect::<Option<_>>()?;
    Table::new(join::rows(&Vec::from_iter(tables.iter().map(Table::values))), rows, columns).ok()
}
