//! An opened file or folder: one matrix, and what is known of its rows and columns.

mod bins;
mod controls;
mod filters;
mod genes;
mod genomes;
mod images;
mod keep;
mod positions;
mod reference;
mod scaling;
mod slides;
mod spots;

use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Counts, Names, Note, NoteKind, file_name};

pub(crate) use bins::bin_size_in;
#[cfg(feature = "hdf5")]
pub(crate) use controls::PROBE_PREFIX;
pub(crate) use controls::{PROBE_POOL, Role, is_tenx_type};
pub use genes::{gene_key, gene_lists, overlap};
pub(crate) use genes::{harmonise_genes, merge_repeats, warn_of_dates};
pub(crate) use genomes::Genomes;
pub use keep::Keep;
pub(crate) use positions::{Placement, coordinates_in, require_coordinates};
pub use reference::ReferenceOptions;
pub use spots::{CellNumbers, SpotData, SpotOptions};

use crate::histology::Imaging;
use crate::matrix::Matrix;
use crate::sparse::{DROPPED, Sparse};
use crate::{Error, Format, Frame, Result};
use cellmosaic_files::{InFile, quote};

/// A matrix of spots or cells by genes, counts or not, with its annotations. Made by [`open`](crate::open).
///
/// The values of .h5ad, 10x HDF5 and Zarr stay in the file until the dataset becomes
/// [spots](Self::into_spots) or a [reference](Self::into_reference), so opening an atlas is cheap.
#[derive(Debug)]
pub struct Dataset {
    pub(crate) path: PathBuf,
    pub(crate) format: Format,
    pub(crate) matrix: Matrix,
    pub(crate) matrix_name: String,
    /// What each matrix of the file holds, if none holds counts.
    pub(crate) lacks_counts: Option<String>,
    pub(crate) obs: Frame,
    pub(crate) var: Frame,
    /// The genes' names before they were matched with another input's.
    pub(crate) own_genes: Names,
    /// The column of the matrix that holds each gene.
    pub(crate) gene_columns: Vec<usize>,
    pub(crate) probes: Frame,
    pub(crate) probe_columns: Vec<usize>,
    pub(crate) n_features: usize,
    pub(crate) placement: Option<Placement>,
    pub(crate) imaging: Imaging,
    /// The size of the bins, if they were added up from smaller ones.
    pub(crate) bin_microns: Option<u32>,
    pub(crate) notes: Vec<Note>,
    pub(crate) files: Vec<PathBuf>,
}

impl Dataset {
    /// Sorts the `features`, one a column of `matrix`, into genes, negative controls and the rest.
    pub(crate) fn new(path: &Path, format: Format, matrix: Matrix, obs: Frame, features: &Frame) -> Result<Self> {
        let roles = Role::of_each(features);
        let having = |role| Vec::from_iter((0..roles.len()).filter(|&column| roles[column] == role));
        let (gene_columns, mut probe_columns) = (having(Role::Gene), having(Role::Probe));
        let mut others = having(Role::Other);
        // Unused codewords measure only errors of decoding, so they serve only where there is no probe.
        if probe_columns.is_empty() { &mut probe_columns } else { &mut others }.extend(having(Role::Codeword));
        if gene_columns.is_empty() {
            let cause = match features.rows.is_empty() {
                true => "the matrix has no features".to_owned(),
                false => format!("none of its {} features ({}) is a gene", roles.len(), features.rows.examples()),
            };
            return Err(Error::unrecognised(path, cause, "give a matrix of gene expression"));
        }
        let probes = features.select(&probe_columns);
        let notes = [
            Note::info(NoteKind::GenesLeftOut, "control probes, set aside as background").about(&probes.rows),
            Note::info(NoteKind::GenesLeftOut, "features that are not genes, left out")
                .about(&features.rows.select(&others)),
        ];
        Ok(Self {
            path: path.into(),
            format,
            matrix,
            matrix_name: "counts".into(),
            lacks_counts: None,
            obs,
            var: features.select(&gene_columns),
            own_genes: features.rows.select(&gene_columns),
            gene_columns,
            probes,
            probe_columns,
            n_features: roles.len(),
            placement: None,
            imaging: Imaging::Absent,
            bin_microns: None,
            notes: notes.into_iter().flatten().collect(),
            files: vec![path.into()],
        })
    }

    /// The kind of file or folder.
    pub fn format(&self) -> Format {
        self.format
    }

    /// Which matrix of the file this is: `X`, `layers/NAME`, `raw/X`, a genome, or `counts` if there is only one.
    pub fn matrix_name(&self) -> &str {
        &self.matrix_name
    }

    /// The spots or cells, with their annotations.
    pub fn obs(&self) -> &Frame {
        &self.obs
    }

    /// The genes, with their annotations. Controls and other features are not among them.
    pub fn var(&self) -> &Frame {
        &self.var
    }

    /// The names of the negative controls.
    pub fn control_probes(&self) -> &Names {
        &self.probes.rows
    }

    /// Notes on how the file was read, and what was left out.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// The files that were read, which no output may replace.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Adds the columns of `table` to the spots of the same names, and says where each spot stands in it.
    pub(crate) fn annotate(&mut self, table: &Frame) -> Result<Vec<Option<usize>>> {
        let places = table.locate(&self.obs.rows, &mut self.notes)?;
        self.obs.join(table, &places);
        self.files.push(table.path.clone());
        Ok(places)
    }

    /// Joins `table` to the spots by name, and takes their positions from `coordinates`, which has its rows.
    pub(crate) fn place(&mut self, table: &Frame, coordinates: &DMatrix<f64>, is_required: bool) -> Result<()> {
        let places = self.annotate(table)?;
        let coordinate = |spot: usize, axis| places[spot].map_or(f64::NAN, |row| coordinates[(row, axis)]);
        let coordinates = DMatrix::from_fn(places.len(), coordinates.ncols(), coordinate);
        self.placement = Some(Placement { coordinates, source: table.path.clone(), is_required });
        self.notes.push(Note::info(NoteKind::ReadAs, "its positions are joined by name").in_file(&table.path));
        Ok(())
    }

    /// Spots that have no positions, and are all named like `10x13` as on the first ST arrays, lie where that says.
    pub(crate) fn place_by_names(&mut self) {
        let point = |name: &String| {
            let (x, y) = name.strip_prefix('X').unwrap_or(name).split_once('x')?;
            Some([x.parse::<f64>().ok()?, y.parse().ok()?])
        };
        let points: Option<Vec<[f64; 2]>> = self.obs.rows.iter().map(point).collect();
        if let Some(points) = points.filter(|points| !points.is_empty() && self.placement.is_none()) {
            let coordinates = DMatrix::from_row_slice(points.len(), 2, points.as_flattened());
            self.placement = Some(Placement { coordinates, source: self.path.clone(), is_required: false });
            self.notes.push(Note::info(NoteKind::ReadAs, "positions are taken from the names of the spots"));
        }
    }

    /// Keeps the genes at these places.
    fn select_genes(&mut self, genes: &[usize]) {
        self.gene_columns = genes.iter().map(|&gene| self.gene_columns[gene]).collect();
        (self.var, self.own_genes) = (self.var.select(genes), self.own_genes.select(genes));
    }

    /// Keeps the genes of the genome that is `wanted`, or of the only one, without its name before theirs.
    pub(crate) fn choose_genome(&mut self, wanted: Option<&str>) {
        let Some(genomes) = Genomes::of(&self.var) else { return };
        let Some(genome) = wanted.filter(|wanted| genomes.has(wanted)).or(genomes.only()) else { return };
        let kept = genomes.choose(&mut self.var, genome);
        self.own_genes = self.var.rows.clone();
        self.select_genes(&kept);
        if wanted == Some(genome) && self.matrix_name == "counts" {
            self.matrix_name = genome.into();
        }
        let message = format!("the {} genes of {} are read, without that prefix", kept.len(), quote(genome));
        self.notes.push(Note::info(NoteKind::ReadAs, message).in_file(&self.path));
    }

    /// What may be asked of a file with one matrix.
    pub(crate) fn matrix_choices(&self) -> Vec<String> {
        Genomes::of(&self.var).map_or_else(|| vec!["counts".into()], |genomes| genomes.names)
    }

    /// Renames the genes that match one of `genes` to exactly that spelling.
    #[doc(hidden)]
    pub fn name_genes_like(&mut self, genes: &Names) {
        harmonise_genes(&mut Frame::new(&self.path, genes), &mut self.var);
    }

    /// Fails, before the counts are read, if the dataset has none of `genes`.
    #[doc(hidden)]
    pub fn check_shared(&self, genes: &Frame) -> Result<()> {
        if genes::share_any(&self.var.rows, &genes.rows) {
            return Ok(());
        }
        for (genes, option) in [(&self.var, "matrix"), (genes, "source_open.matrix")] {
            if let Some(genomes) = Genomes::of(genes).filter(|genomes| genomes.only().is_none()) {
                return Err(Error::choice(&genes.path, "it holds several genomes", &genomes.names, option));
            }
        }
        let species =
            genes::other_species(&self.var.rows, &genes.rows).map(|said| format!("; {said}")).unwrap_or_default();
        let reference = format!("{}, in {}{species}", genes.rows.examples(), file_name(&genes.path));
        Err(cellmosaic_core::Error::NoSharedGenes { spots: self.var.rows.examples(), reference }).in_file(&self.path)
    }

    /// Renames the genes of both datasets from their best-matching columns, so that a gene has the same name in both.
    ///
    /// The row names and every column of symbols or IDs are tried on both sides. Letter case, Ensembl's version
    /// suffixes and the dots that R substitutes are ignored where the match is unambiguous.
    pub fn match_genes(&mut self, other: &mut Self) {
        self.notes.extend(harmonise_genes(&mut self.var, &mut other.var));
    }

    /// Names the genes after a column of [`var`](Self::var), such as `feature_name`. A gene with no entry keeps its name.
    ///
    /// # Errors
    /// If there is no such column.
    pub fn name_genes_by(&mut self, column: &str) -> Result<()> {
        self.var.rows = genes::names_from(self.var.require(column)?, &self.var.rows);
        Ok(())
    }

    fn check_counts(&self) -> Result<()> {
        let refuse = |found: &String| Err(Error::NoCounts { path: self.path.clone(), found: found.clone() });
        self.lacks_counts.as_ref().map_or(Ok(()), refuse)
    }

    /// The unique gene names, and the place among them of each column of the matrix.
    fn gene_places(&mut self) -> (Names, Vec<u32>) {
        let (genes, merged) = merge_repeats(&self.var.rows, &mut self.notes);
        self.notes.extend(warn_of_dates(&self.own_genes, &self.path));
        let mut places = vec![DROPPED; self.n_features];
        self.gene_columns.iter().zip(merged).for_each(|(&column, place)| places[column] = place as u32);
        (genes, places)
    }
}

/// The rows of a matrix as counts of `genes`, given the place of each of its columns among them.
fn gene_counts(path: &Path, mut lanes: Sparse, rows: Names, genes: Names, places: &[u32]) -> Result<Counts> {
    lanes.remap(places, genes.len());
    if lanes.values.iter().all(|&value| value == 0.0) {
        return Err(Error::NoCounts { path: path.into(), found: "every value is zero".into() });
    }
    let counts = Counts::new(lanes.into_matrix(), rows, genes).in_file(path)?;
    counts.check_not_logarithms().in_file(path).map(|()| counts)
}
