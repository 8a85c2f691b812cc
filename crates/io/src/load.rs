//! Reading everything that one fit needs, with the names made to agree.

mod slides;

use std::path::{Path, PathBuf};

use cellmosaic_core::{LabelledSpots, Names, Note, Reference, Sources, Spots};

use crate::dataset::{gene_lists, harmonise_genes, overlap};
use crate::error::InFile;
use crate::tables::SignatureTable;
use crate::{CellNumbers, Dataset, Format, Frame, Keep, OpenOptions, ReferenceOptions, Result, SpotOptions};
use crate::{Error, align_table, open, read_table};

/// Reads the spots of any file or folder that [`open`] takes. [`Dataset::into_spots`] also gives the notes.
///
/// # Errors
/// As for [`open`] and [`Dataset::into_spots`].
pub fn read_spots(path: impl AsRef<Path>) -> Result<Spots> {
    Ok(open(path)?.into_spots(&SpotOptions::default())?.spots)
}

/// Reads single cells whose types are in the column `cell_type`.
///
/// # Errors
/// As for [`open`] and [`Dataset::into_reference`].
pub fn read_reference(path: impl AsRef<Path>) -> Result<Reference> {
    open(path)?.into_reference(&ReferenceOptions::default())
}

/// The file that describes the cell types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// Labelled single cells, in any format that [`open`] takes.
    Reference(PathBuf),
    /// A text table of mean counts per cell.
    Signatures(PathBuf),
}

/// The files of one fit, and how to read them.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The spots.
    pub spots: PathBuf,
    /// More slides. All are joined on the genes they share, with spots named `<slide>_<name>` after their paths.
    pub more_spots: Vec<PathBuf>,
    /// How to open the spots.
    pub open: OpenOptions,
    /// The cell types.
    pub source: Source,
    /// How to open the cell types.
    pub source_open: OpenOptions,
    /// Other spots, and the table of their known compositions.
    pub labelled: Option<(PathBuf, PathBuf)>,
    /// The reference's column of cell types.
    pub label_key: String,
    /// The spots' column of slides.
    pub slide_key: Option<String>,
    /// The column of batches, in the spots, the reference or both.
    pub batch_key: Option<String>,
    /// The reference's columns of other technical effects.
    pub covariates: Vec<String>,
    /// Filters on the reference. One whose column only the spots have filters the spots.
    pub keep: Vec<Keep>,
    /// The number of cells in a spot, if it is known.
    pub cells_per_spot: Option<CellNumbers>,
}

impl Request {
    /// A request with every choice left to the defaults.
    pub fn new(spots: impl Into<PathBuf>, source: Source) -> Self {
        Self {
            spots: spots.into(),
            more_spots: Vec::new(),
            open: OpenOptions::default(),
            source,
            source_open: OpenOptions::default(),
            labelled: None,
            label_key: ReferenceOptions::default().label_key,
            slide_key: None,
            batch_key: None,
            covariates: Vec::new(),
            keep: Vec::new(),
            cells_per_spot: None,
        }
    }

    fn spot_options(&self) -> SpotOptions {
        let Self { slide_key, batch_key, cells_per_spot, keep, .. } = self.clone();
        SpotOptions { slide_key, batch_key, cells_per_spot, keep }
    }
}

/// What [`load`] read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Inputs {
    /// The spots.
    pub spots: Spots,
    /// The kind of file or folder that the spots came from.
    pub format: Format,
    /// The cell types, whose genes are named as the spots' are. Notes on them travel in their signatures.
    pub sources: Sources,
    /// The annotations of the spots.
    pub annotations: Frame,
    /// What was chosen, joined or left out of the spots.
    pub notes: Vec<Note>,
    /// The files that were read, which no output may replace.
    pub files: Vec<PathBuf>,
}

/// Reads the spots and the cell types, turning tables and renaming genes so that the two match.
///
/// # Errors
/// If a file cannot be read or used, or the two sides share no gene.
pub fn load(request: &Request) -> Result<Inputs> {
    let (spots, options, mut sources, mut files) = match &request.source {
        Source::Reference(path) => with_reference(request, path)?,
        Source::Signatures(path) => with_signatures(request, path)?,
    };
    files.extend_from_slice(spots.files());
    let (format, genes) = (spots.format(), spots.var.rows.clone());
    let mut open_alike = |path: &Path, options: &OpenOptions| {
        let mut other = open_knowing(path, options, std::slice::from_ref(&genes))?;
        harmonise_genes(&mut Frame::new(path, &genes), &mut other.var);
        files.extend_from_slice(other.files());
        Ok(other)
    };
    let mut data = spots.into_spots(&options)?;
    if !request.more_spots.is_empty() {
        if let Some(table) = request.open.positions.as_ref().or(request.open.annotations.as_ref()) {
            let cause = "one table cannot describe several slides, whose spots share names";
            return Err(Error::unrecognised(table, cause, "put each slide's table in its own folder"));
        }
        let mut parts = vec![data];
        for path in &request.more_spots {
            parts.push(open_alike(path, &request.open)?.into_spots(&options)?);
        }
        let paths: Vec<&Path> = [&request.spots].into_iter().chain(&request.more_spots).map(AsRef::as_ref).collect();
        data =
            slides::join(&slides::slide_names(&paths), parts, options.batch_key.is_some()).in_file(&request.spots)?;
    }
    if let Some((spots_path, truth_path)) = &request.labelled {
        let labelled: Dataset = open_alike(spots_path, &OpenOptions::default())?;
        files.push(truth_path.clone());
        let labelled = labelled.into_spots(&SpotOptions::default())?;
        let (truth, notes) =
            align_table(&read_table(truth_path)?, labelled.spots.names(), sources.signatures().types());
        let about = |note: Note| Note { message: format!("labelled spots: {note}"), ..note };
        data.notes.extend(labelled.notes.into_iter().chain(notes).map(about));
        sources = sources.with_labelled(LabelledSpots::new(labelled.spots, &truth).in_file(truth_path)?);
    }
    Ok(Inputs { spots: data.spots, format, sources, annotations: data.annotations, notes: data.notes, files })
}

/// The opened spots and how to finish them, the sources, and the sources' files.
type Sides = (Dataset, SpotOptions, Sources, Vec<PathBuf>);

fn open_knowing(path: &Path, options: &OpenOptions, known_genes: &[Names]) -> Result<Dataset> {
    crate::open::Request::new(options, known_genes)?.open(path)
}

fn with_signatures(request: &Request, path: &Path) -> Result<Sides> {
    let mut table = SignatureTable::read(path)?;
    let mut spots = open_knowing(&request.spots, &request.open, &table.axes())?;
    table.orient(request.source_open.genes_in, &gene_lists(&spots.var));
    spots.notes.extend(harmonise_genes(&mut spots.var, &mut table.genes));
    check_shared(&spots, &table.genes)?;
    Ok((spots, request.spot_options(), Sources::from(&table.finish()?), vec![path.into()]))
}

fn with_reference(request: &Request, path: &Path) -> Result<Sides> {
    let mut cells = open_knowing(path, &request.source_open, &[]).map_err(with_reference_flags)?;
    cells.obs.require(&request.label_key).map_err(with_reference_flags)?;
    let mut spots = open_knowing(&request.spots, &request.open, &gene_lists(&cells.var))?;
    spots.match_genes(&mut cells);
    check_shared(&spots, &cells.var)?;

    let has = |dataset: &Dataset, column: &str| dataset.obs.column(column).is_some();
    let only_in_spots = |column: &str| has(&spots, column) && !has(&cells, column);
    let mut options = request.spot_options();
    let keep;
    (options.keep, keep) = request.keep.iter().cloned().partition(|keep| only_in_spots(&keep.column));
    options.batch_key.take_if(|key| !has(&spots, key) && has(&cells, key));
    let cell_options = ReferenceOptions {
        label_key: request.label_key.clone(),
        batch_key: request.batch_key.clone().filter(|key| has(&cells, key)),
        covariates: request.covariates.clone(),
        keep,
        ..ReferenceOptions::default()
    };
    let files = cells.files.clone();
    Ok((spots, options, Sources::from(&cells.into_reference(&cell_options)?), files))
}

/// The reference has flags of its own on the command line.
fn with_reference_flags(mut error: Error) -> Error {
    match &mut error {
        Error::Choice { option, .. } if *option == "--matrix" => *option = "--reference-matrix",
        Error::MissingColumn { remedy, .. } => *remedy = remedy.replace("--annotations", "--labels"),
        _ => {}
    }
    error
}

/// Fails before the counts are read, which may take a while.
fn check_shared(spots: &Dataset, genes: &Frame) -> Result<()> {
    if overlap(&spots.var.rows, &genes.rows) > 0 {
        return Ok(());
    }
    let (ours, theirs) = (spots.var.rows.examples(), format!("{}, in {}", genes.rows.examples(), genes.path.display()));
    Err(cellmosaic_core::Error::NoSharedGenes { spots: ours, reference: theirs }).in_file(&spots.path)
}
