//! `cellmosaic pseudospots`.

use std::path::PathBuf;

use cellmosaic::Run;
use cellmosaic::pipeline::{PseudoSpotsJob, Shape};
use clap::Args;

use crate::Result;
use crate::inputs::{Labels, Opening, pair};
use crate::terminal::Terminal;

const EXAMPLES: &str = "\
Examples:
  cellmosaic pseudospots cells.h5ad --size 100 --out task
  cellmosaic pseudospots xenium/outs --annotations types.csv --size 100 --hexagons --out task
  cellmosaic pseudospots cosmx_export --annotations types.csv --grid 5x4 --field-key fov --out task";

/// Sum labelled cells into pseudo-spots whose composition is known
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Arguments {
    /// Labelled cells with positions, in any format that `inspect` opens
    cells: PathBuf,
    /// The task folder to write
    #[arg(long, short, value_name = "DIR")]
    out: PathBuf,
    /// The distance between neighbouring spots, in the unit of the positions
    #[arg(long, value_name = "LENGTH", required_unless_present = "grid", allow_negative_numbers = true)]
    size: Option<f64>,
    /// Make hexagons, not squares
    #[arg(long)]
    hexagons: bool,
    /// Cut each field of view into this many tiles, as SpatialCTD does
    #[arg(long, value_name = "COLUMNSxROWS", value_parser = pair::<usize>, conflicts_with_all = ["size", "hexagons"])]
    grid: Option<[usize; 2]>,
    /// The column that holds each cell's field of view
    #[arg(long, value_name = "COLUMN", default_value = "fov", conflicts_with = "size")]
    field_key: String,
    /// The size of a field of view, if positions are relative to it [default: the bounding box of its cells]
    #[arg(long, value_name = "WIDTHxHEIGHT", value_parser = pair::<f64>, conflicts_with = "size")]
    field_size: Option<[f64; 2]>,
    /// Leave out a spot with fewer labelled cells than this
    #[arg(long, value_name = "N", default_value_t = 1)]
    least_cells: usize,
    /// Add unlabelled cells to the counts, though not to the truth
    #[arg(long)]
    count_unlabelled: bool,
    /// The column that says which slide a cell is on
    #[arg(long, value_name = "COLUMN")]
    slide_key: Option<String>,
    #[command(flatten)]
    labels: Labels,
    #[command(flatten)]
    opening: Opening,
}

impl Arguments {
    pub(crate) fn run(self, terminal: &Terminal, run: &Run) -> Result {
        let fields = self.grid.map(|grid| Shape::Fields { key: self.field_key, grid, extent: self.field_size });
        let tiles = self.size.map(if self.hexagons { Shape::Hexagons } else { Shape::Squares });
        let mut job = PseudoSpotsJob::new(self.cells, fields.or(tiles).expect("clap requires one of the two"));
        job.open = self.opening.into();
        job.options.slide_key = self.slide_key;
        job.options.keep = self.labels.keep;
        job.label_key = self.labels.label_key;
        job.least_cells = self.least_cells;
        job.count_unlabelled = self.count_unlabelled;
        terminal.wrote(&job.run(&self.out, run)?.notes, &self.out);
        Ok(())
    }
}
