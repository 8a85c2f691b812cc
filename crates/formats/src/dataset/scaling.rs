//! Detecting cells that were normalised to a common library size.

use cellmosaic_core::Counts;

/// Whether most of a sample of the cells were divided by their own size.
///
/// They then have one total. If genes were taken out afterwards, each cell still has its own unit in place of 1.
pub(super) fn cells_look_scaled(counts: &Counts) -> bool {
    const SAMPLE: usize = 200;
    let cells = (0..counts.n_rows()).step_by(counts.n_rows().div_ceil(SAMPLE).max(1));
    let cells = Vec::from_iter(cells.map(|cell| counts.row_slices(cell).1).filter(|values| !values.is_empty()));
    let totals = Vec::from_iter(cells.iter().map(|values| values.iter().map(|&value| f64::from(value)).sum()));
    let total = common_value(totals);
    if cells.iter().all(|values| values.iter().all(|value| value.fract() == 0.0)) {
        // Counts per 10,000 or per million may have been rounded.
        return total.is_some_and(|total| total > 9000.0 && (total.log10() - total.log10().round()).abs() < 0.005);
    }
    let unit = |values: &&[f32]| {
        let unit = values.iter().copied().fold(f32::INFINITY, f32::min);
        let mut multiples = values.iter().map(|value| value / unit).filter(|&multiple| multiple < 20.0);
        multiples.all(|multiple| (multiple - multiple.round()).abs() < 0.01).then_some(f64::from(unit))
    };
    let units = Vec::from_iter(cells.iter().filter_map(unit));
    let mut distinct = Vec::from_iter(units.iter().map(|unit| unit.to_bits()));
    distinct.sort_unstable();
    distinct.dedup();
    total.is_some() || (10 * units.len() >= 7 * cells.len() && 4 * distinct.len() > units.len().max(40))
}

/// The value that nine in ten of several have, within 1%.
fn common_value(mut values: Vec<f64>) -> Option<f64> {
    values.sort_unstable_by(f64::total_cmp);
    let median = *values.get(values.len() / 2).filter(|_| values.len() > 2)?;
    let near = values.iter().filter(|&value| (value / median - 1.0).abs() < 0.01).count();
    (10 * near >= 9 * values.len()).then_some(median)
}
