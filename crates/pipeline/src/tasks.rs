//! Task folders, for benchmarks: spots, their true composition, and a reference or signatures.

mod visium;

use std::path::{Path, PathBuf};

use cellmosaic_core::{Groups, Names, Note, NoteKind, Reference, Run, Signatures, Sources, Spots, Table};
use cellmosaic_eval::{Binned, PseudoSpots, Simulation, Simulator, SyntheticCells, Tiling};
use cellmosaic_io::{OpenOptions, OutputFolder, ReferenceOptions, Source, SpotOptions};
use cellmosaic_io::{open, open_with, read_signatures, write_labels, write_reference, write_spots};
use serde::Serialize;
use serde_json::json;

use crate::Result;
use crate::error::concerning;
use crate::output::{Destination, Files};
use crate::record::{job_json, path_json};

/// Simulates a tissue and writes a task folder, as `cellmosaic simulate` does.
///
/// It writes `spots.h5ad`, `truth.csv`, `signatures.csv`, `subsets.csv` (each type's abundance subset) and `task.json`.
/// Unless it starts from signatures, it also writes `reference.h5ad`, with cells that were held out of the spots.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct SimulateJob {
    /// What to simulate from; `None` for synthetic cells.
    pub source: Option<Source>,
    /// How to read a reference.
    pub cells: ReferenceOptions,
    /// The settings of the synthetic cells.
    pub synthetic: SyntheticCells,
    /// The settings of the tissue.
    pub simulator: Simulator,
    /// Whether also to write each slide as Space Ranger would, into `<slide>/outs`, and list them in `samples.csv`.
    pub visium: bool,
}

impl SimulateJob {
    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// If the source cannot be read, a setting is out of range, the output cannot be written, or the run is
    /// cancelled.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Simulation> {
        run.report("reading", 0, 1)?;
        let (sources, inputs, origin) = match &self.source {
            None => (Sources::from(&self.synthetic.reference(run)?), Vec::new(), json!(self.synthetic)),
            Some(Source::Signatures(path)) => ((&read_signatures(path)?).into(), vec![path.clone()], path_json(path)),
            Some(Source::Reference(path)) => {
                let cells = open(path)?;
                let files = cells.files().to_vec();
                ((&cells.into_reference(&self.cells)?).into(), files, path_json(path))
            }
        };
        let slides = if self.visium { visium::names(self.simulator.slides) } else { Vec::new() };
        let mut names = [&ALWAYS_WRITTEN[..], &["subsets.csv"]].concat();
        names.extend(sources.reference().map(|_| "reference.h5ad"));
        names.extend(slides.iter().map(String::as_str));
        let destination = Destination::new(out, "task", &inputs, &names, run)?;
        let mut tissue = self.simulator.simulate(&sources, run).map_err(concerning(&inputs))?;
        tissue.notes.splice(..0, sources.signatures().notes().iter().cloned());

        let mut files = destination.open(run)?;
        write_task(&mut files, &tissue.spots, &tissue.truth, &tissue.signatures)?;
        if self.visium {
            visium::write(&mut files, &tissue.spots)?;
        }
        if let Some(reference) = &tissue.reference {
            files.write("reference.h5ad", |path| write_reference(path, reference))?;
        }
        let members = tissue.subsets.iter().flat_map(|(subset, types)| types.iter().map(|name| (name, subset.name())));
        let (types, subsets): (Vec<&String>, Vec<&str>) = members.unzip();
        let (types, subsets) = (Names::from(types), Groups::from_labels(subsets));
        files.write("subsets.csv", |path| write_labels(path, "type", &types, &[("subset", &subsets)]))?;
        let settings = json!({ "source": origin, "simulator": self.simulator, "seed": run.seed() });
        files.write_record("task.json", &job_json("simulate", settings, &tissue.notes))?;
        files.commit()?;
        Ok(tissue)
    }
}

/// A [`Tiling`] whose fields are named by a column.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Squares with this side.
    Squares(f64),
    /// Hexagons whose centres are this far apart.
    Hexagons(f64),
    /// A grid in each field of view, as for [`Tiling::Fields`].
    Fields {
        /// The column that holds each cell's field.
        key: String,
        /// The tiles along x and along y.
        grid: [usize; 2],
        /// The width and height of a field, if positions are measured within it.
        extent: Option<[f64; 2]>,
    },
}

/// Bins labelled cells and writes a task folder, as `cellmosaic pseudospots` does.
///
/// It writes `spots.h5ad` (with the column `n_cells`), `truth.csv`, `cell_to_spot.csv`, `task.json` and
/// `signatures.csv`. Those signatures are the means of the same cells that were binned, so scores obtained with them
/// are optimistic. For a fair test, take the reference from another section.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PseudoSpotsJob {
    /// The cells, which need positions.
    pub cells: PathBuf,
    /// How to open them.
    pub open: OpenOptions,
    /// Their slides, and which of them to keep.
    pub options: SpotOptions,
    /// Their column of types.
    pub label_key: String,
    /// The shape of the spots.
    pub shape: Shape,
    /// As [`PseudoSpots::least_cells`].
    pub least_cells: usize,
    /// As [`PseudoSpots::count_unlabelled`].
    pub count_unlabelled: bool,
}

impl PseudoSpotsJob {
    /// Bins every cell that has a `cell_type`.
    pub fn new(cells: impl Into<PathBuf>, shape: Shape) -> Self {
        let (open, options, ReferenceOptions { label_key, .. }) = Default::default();
        Self { cells: cells.into(), open, options, label_key, shape, least_cells: 1, count_unlabelled: false }
    }

    /// Does the job, and writes into the folder `out`.
    ///
    /// # Errors
    /// If the cells cannot be read, lack positions or labels, or cannot be binned; if the output cannot be written;
    /// or if the run is cancelled.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Binned> {
        run.report("reading", 0, 1)?;
        let dataset = open_with(&self.cells, &self.open)?;
        dataset.obs().require(&self.label_key)?;
        let inputs = dataset.files().to_vec();
        let names = [&ALWAYS_WRITTEN[..], &["cell_to_spot.csv"]].concat();
        let destination = Destination::new(out, "task", &inputs, &names, run)?;
        let data = dataset.into_spots(&self.options)?;
        let in_file = concerning(std::slice::from_ref(&self.cells));
        let cells = data.spots.located().ok_or_else(|| {
            cellmosaic_io::Error::needs_option(
                &self.cells,
                "the cells have no positions",
                "give a table of them",
                "positions",
            )
        })?;
        let labels = data.annotations.cell_types(&self.label_key)?;
        let labels: Vec<Option<&str>> = labels.iter().map(|label| label.as_deref()).collect();

        let tiling = match self.shape {
            Shape::Squares(size) => Tiling::Squares { size },
            Shape::Hexagons(size) => Tiling::Hexagons { size },
            Shape::Fields { ref key, grid, extent } => {
                Tiling::Fields { fields: data.annotations.groups(key)?, grid, extent }
            }
        };
        let binning = PseudoSpots { tiling, least_cells: self.least_cells, count_unlabelled: self.count_unlabelled };
        let mut binned = binning.bin(&cells, &labels, run).map_err(&in_file)?;
        let reference = Reference::from_labels(cells.counts().clone(), labels).map_err(&in_file)?;
        binned.notes.splice(..0, data.notes);
        let advice = "for a fair test, take the reference from other cells";
        binned.notes.push(Note::warning(
            NoteKind::Unsuitable,
            format!("signatures.csv holds the means of the binned cells; {advice}"),
        ));

        let mut files = destination.open(run)?;
        write_task(&mut files, &binned.spots, &binned.truth, reference.signatures())?;
        let name_of = |spot: &Option<usize>| spot.map_or("", |spot| &binned.spots.names()[spot]);
        let spots = Groups::from_labels(binned.spot_of_cell.iter().map(name_of));
        files.write("cell_to_spot.csv", |path| write_labels(path, "cell", cells.names(), &[("spot", &spots)]))?;
        let settings = json!({
            "cells": path_json(&self.cells),
            "label_key": self.label_key,
            "shape": self.shape,
            "least_cells": self.least_cells,
            "count_unlabelled": self.count_unlabelled,
        });
        files.write_record("task.json", &job_json("pseudospots", settings, &binned.notes))?;
        files.commit()?;
        Ok(binned)
    }
}

const ALWAYS_WRITTEN: [&str; 4] = ["spots.h5ad", "truth.csv", "signatures.csv", "task.json"];

fn write_task(files: &mut OutputFolder, spots: &Spots, truth: &Table, signatures: &Signatures) -> Result<()> {
    files.write("spots.h5ad", |path| write_spots(path, spots))?;
    files.table("truth.csv", "spot", truth)?;
    files.table("signatures.csv", "gene", signatures.table())
}
