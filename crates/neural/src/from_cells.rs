//! The methods that learn from reference cells and the slide itself, with no labelled spots.

mod descent;
mod destvi;
mod locnet;

mod tangram;

use cellmosaic_core::rand::seq::IndexedRandom;
use cellmosaic_core::{Note, NoteKind, Reference, Run};

pub use destvi::{DestVi, DestViExtras, DestViModel};
pub use locnet::{LocNet, LocNetExtras};
pub use tangram::{Tangram, TangramDensity, TangramExtras, TangramMode};

/// The cells of each type: all of them, or `most` at random. The note says how many were left out.
fn sample_cells(reference: &Reference, most: usize, run: &Run) -> (Vec<Vec<usize>>, Option<Note>) {
    let mut members = reference.labels().members();
    for (cells, index) in members.iter_mut().zip(0..).filter(|(cells, _)| cells.len() > most) {
        *cells = cells.sample(&mut run.stream("reference cells", index), most).copied().collect();
        cells.sort_unstable();
    }
    let (used, given) = (members.iter().map(Vec::len).sum::<usize>(), reference.labels().len());
    let note = Note::info(
        NoteKind::CellsLeftOut,
        format!("reference cells used: {used} of {given}, at most {most} of each type"),
    );
    (members, (used < given).then_some(note))
}

#[cfg(test)]
mod testing {
    use cellmosaic_core::{Reference, Run, Spots};
    use cellmosaic_eval::{SyntheticCells, mixtures::Mixtures};

    /// Shallow mixtures of three types, and their reference.
    pub(super) fn slide(spots: usize, genes: usize, cells_per_type: usize) -> (Spots, Reference) {
        let run = Run::seeded(2);
        let cells = SyntheticCells { genes, types: 3, cells_per_type, counts_per_cell: 60.0, ..Default::default() };
        let reference = cells.reference(&run).unwrap();
        let mixtures = Mixtures { spots, most_cells: 4, ..Default::default() }.draw(&reference, &run).unwrap();
        (mixtures.spots().clone(), reference)
    }
}
