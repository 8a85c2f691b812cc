//! From a dataset to the spots of a fit.

use std::convert::Infallible;
use std::str::FromStr;

use cellmosaic_core::{CellsPerSpot, Counts, Groups, Names, Note, NoteKind, Spots};
use cellmosaic_files::InFile;

use super::controls::{PROBE_POOL, pooled, probes_in};
use super::filters::{kept_genes, without_few};
use super::gene_counts;
use super::keep::kept_rows;
use super::slides::find_slides;
use crate::names::make_unique;
use crate::sparse::places_of;
use crate::{Dataset, Format, Frame, Keep, Result};

/// Where the number of cells in a spot comes from. It parses from a number or the name of a column.
#[derive(Clone, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(untagged)]
pub enum CellNumbers {
    /// The mean over all spots.
    Mean(f64),
    /// A column with a count for each spot.
    Column(String),
}

impl FromStr for CellNumbers {
    type Err = Infallible;

    fn from_str(text: &str) -> Result<Self, Infallible> {
        Ok(text.parse().map_or_else(|_| Self::Column(text.into()), Self::Mean))
    }
}

/// Which annotations of a [`Dataset`] describe its spots.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SpotOptions {
    /// The column of slides. Without it, spots with positions are split by the first of `library_id`, `slide`,
    /// `section`, `sample` and the like that has several values, or else by a column whose groups overlap in space.
    pub slide_key: Option<String>,
    /// The column of batches. Without it, each slide is a batch.
    pub batch_key: Option<String>,
    /// The number of cells in a spot, if it is known.
    pub cells_per_spot: Option<CellNumbers>,
    /// Filters on the spots; with none, all are kept.
    pub keep: Vec<Keep>,
    /// Genes to leave out, in any letter case: names, IDs, globs such as `RP[LS]*`, or prefixes that end in `-`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub drop_genes: Vec<String>,
    /// The minimum total count of a spot, after genes are dropped. A spot below it keeps its row, with its counts set
    /// to zero, and is not fitted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub min_counts: Option<u64>,
}

/// Spots, with the annotations from their file.
#[derive(Clone, Debug, PartialEq)]
pub struct SpotData {
    /// The spots.
    pub spots: Spots,
    /// Their annotations, in the same order.
    pub annotations: Frame,
    /// Notes on how the file was read, and what was left out.
    pub notes: Vec<Note>,
}

impl Dataset {
    /// Reads the counts, and returns them as spots with their positions, slides, tissue flags and control probes.
    ///
    /// Genes with the same name are summed. Repeated spot names get the suffixes `-1`, `-2` and so on.
    ///
    /// # Errors
    /// If the values are not counts, a column is missing, a spot is missing from its file of positions, or the file
    /// is damaged.
    pub fn into_spots(mut self, options: &SpotOptions) -> Result<SpotData> {
        self.check_counts()?;
        let rows = kept_rows(&self.obs, &options.keep, &mut self.notes)?;
        if !options.drop_genes.is_empty() {
            let kept = kept_genes(&self.var, &self.own_genes, &options.drop_genes, &mut self.notes)?;
            self.select_genes(&kept);
        }
        let (genes, places) = self.gene_places();
        let Self { path, matrix, mut obs, mut notes, placement, .. } = self;
        if rows.len() < obs.rows.len() {
            obs = obs.select(&rows);
        }

        // The annotations come first, so that a mistake in them is reported before a long read.
        let slides = options.slide_key.as_ref().map(|key| obs.groups(key)).transpose()?;
        let batches = options.batch_key.as_ref().map(|key| obs.groups(key)).transpose()?;
        let cells_per_spot = match &options.cells_per_spot {
            None => CellsPerSpot::Unknown,
            Some(CellNumbers::Mean(mean)) => CellsPerSpot::Mean(*mean),
            Some(CellNumbers::Column(key)) => {
                CellsPerSpot::Each(obs.numbers(key)?.into_iter().map(|n| (!n.is_nan()).then_some(n)).collect())
            }
        };
        let tissue = obs.column("in_tissue").map(|_| obs.numbers("in_tissue")).transpose()?;

        let name_and_place = || {
            let names = make_unique(&obs.rows, &mut notes);
            if names != obs.rows {
                obs.keep_names();
            }
            obs.rows = names;
            let Some(placement) = placement else {
                let note = Note::info(NoteKind::ReadAs, "it has no positions").in_file(&path);
                notes.push(note.advising("for maps, give a table of them", "positions"));
                return Ok((None, slides.or_else(|| find_slides(&obs, None, &mut notes))));
            };
            let positions = placement.positions(&rows, &obs.rows, &mut notes)?;
            // The segments of one GeoMx region share its coordinates.
            let points =
                positions.as_ref().filter(|_| self.format != Format::Geomx).map(|positions| positions.coordinates());
            let slides = slides.or_else(|| find_slides(&obs, points, &mut notes));
            Ok((positions, slides))
        };
        let (lanes, placed): (_, Result<_>) = rayon::join(|| matrix.rows(&rows), name_and_place);
        let (lanes, (positions, slides)) = (lanes?, placed?);
        let probes = if self.probe_columns.is_empty() {
            probes_in(&obs).map(|(counts, pools)| (counts, Some(pools)))
        } else {
            let probes = lanes.extract(&places_of(&self.probe_columns, self.n_features), self.probe_columns.len());
            let counts = Counts::new(probes.into_matrix(), &obs.rows, make_unique(&self.probes.rows, &mut Vec::new()));
            // Scaled controls are useless as background; if the genes are scaled too, that is reported below.
            counts
                .ok()
                .filter(|counts| counts.check_not_logarithms().is_ok())
                .map(|counts| (counts, self.probes.groups(PROBE_POOL).ok()))
        };
        let counts = gene_counts(&path, lanes, obs.rows.clone(), genes.clone(), &places)?;
        let mut spots = match options.min_counts {
            None => Spots::new(counts),
            Some(least) => {
                let (counts, has_few) = without_few(counts, least, &path, &mut notes)?;
                Spots::new(counts).with_few_counts(has_few).in_file(&path)?
            }
        };
        notes.insert(
            0,
            Note::info(NoteKind::Summary, format!("{} spots and {} genes", spots.len(), genes.len())).in_file(&path),
        );

        if let Some(positions) = positions {
            spots = spots.with_positions(&positions).in_file(&path)?;
        }
        if let Some(slides) = slides {
            spots = spots.with_slides(slides).in_file(&path)?;
        }
        if let Some(batches) = batches {
            spots = spots.with_batches(batches).in_file(&path)?;
        }
        if let Some(tissue) = tissue {
            spots = spots.with_tissue(tissue.iter().map(|&flag| flag != 0.0).collect()).in_file(&path)?;
        }
        if let Some((counts, probe_pools)) = probes {
            let controls = pooled(counts, probe_pools, gene_pools(&self.var, &genes), genes.len());
            spots = spots.with_controls(controls).in_file(&path)?;
        }
        Ok(SpotData { spots: spots.with_cells_per_spot(cells_per_spot).in_file(&path)?, annotations: obs, notes })
    }
}

fn gene_pools(var: &Frame, genes: &Names) -> Option<Groups> {
    Some(var.groups(PROBE_POOL).ok()?.select(&var.rows.locate(genes, "genes").ok()?))
}
