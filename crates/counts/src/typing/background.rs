//! The background of each cell.

use cellmosaic_core::{Counts, Error, Note, NoteKind, Result, Spots};

/// The background of a cell that would otherwise have none, which would make one stray count impossible.
const STAND_IN: f64 = 1e-5;
/// Products of a dozen means must not underflow.
const LEAST: f64 = 1e-12;

/// Where each cell's background comes from.
///
/// A cell's own negative-probe counts are too noisy to use. Its background is instead its mean count per gene times the
/// slope of a regression, over all cells, of the mean negative-probe count on the mean count per gene.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Background {
    /// The cells' own [negative probes](Spots::controls). If they have none, a nominal 10⁻⁵ counts per gene.
    #[default]
    Controls,
    /// Each cell's mean count over negative probes.
    NegativeMeans(Vec<f64>),
    /// Each cell's background itself, in counts per gene.
    Given(Vec<f64>),
}

impl Background {
    /// The background of each cell, and the measurement behind it.
    pub(super) fn levels(&self, cells: &Spots, notes: &mut Vec<Note>) -> Result<(Vec<f64>, Vec<f64>)> {
        let measured = match (self, cells.controls()) {
            (Self::NegativeMeans(values) | Self::Given(values), _) => values.clone(),
            (Self::Controls, Some(controls)) => row_means(&controls.counts),
            (Self::Controls, None) => {
                notes.push(Note::info(
                    NoteKind::Assumed,
                    "there are no negative probes, so cells are typed without background",
                ));
                vec![0.0; cells.len()]
            }
        };
        Error::check_length("background values, one a cell", cells.len(), measured.len())?;
        if let Some(cell) = measured.iter().position(|value| !(0.0..=f64::from(Counts::LARGEST)).contains(value)) {
            let (row, column) = (cells.names()[cell].clone(), "background".to_owned());
            return Err(Error::Value {
                what: "number",
                row,
                column,
                value: measured[cell],
                expected: "from 0 to 1e15",
            });
        }
        let mut levels = measured.clone();
        if !matches!(self, Self::Given(_)) {
            let depths = row_means(cells.counts());
            let slope = cellmosaic_numeric::dot(&depths, &measured) / cellmosaic_numeric::dot(&depths, &depths);
            levels = depths.into_iter().map(|depth| slope * depth).collect();
        }
        let stand_in = levels.iter().copied().filter(|&level| level > 0.0).fold(STAND_IN, f64::min);
        levels.iter_mut().for_each(|level| *level = level.max(stand_in).max(LEAST));
        Ok((levels, measured))
    }
}

fn row_means(counts: &Counts) -> Vec<f64> {
    counts.row_totals().iter().map(|total| total / counts.n_genes().max(1) as f64).collect()
}
