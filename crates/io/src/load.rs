//! Reading everything that one fit needs, with the names made to agree.

mod slides;
mod study;

use std::path::{Path, PathBuf};

use cellmosaic_core::{LabelledSpots, Names, Note, Reference, Sources, Spots};

pub use self::study::{SampleSize, StudySample, sample_study};
use crate::dataset::{gene_lists, harmonise_genes, overlap};
use crate::error::InFile;
use crate::tables::SignatureTable;
use crate::{CellNumbers, Dataset, Format, Frame, Keep, OpenOptions, ReferenceOptions, Result, SpotOptions};
use crate::{Error, Slide, align_table, open, read_table};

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

impl Source {
    /// The file, of either kind.
    pub fn path(&self) -> &Path {
        let (Self::Reference(path) | Self::Signatures(path)) = self;
        path
    }
}

/// The files of one fit, and how to read them.
#[derive(Clone, Debug, PartialEq)]
pub struct Request {
    /// The spots.
    pub spots: PathBuf,
    /// More slides. All are joined on the genes they share, with spots named `<slide>_<name>` after their paths.
    pub more_spots: Vec<PathBuf>,
    /// Slides with names and tables of their own, as [`read_samples`](crate::read_samples) gives. If there are any,
    /// they are joined in place of the two above, and `spots` (the sample sheet, say) stands for them in messages.
    pub slides: Vec<Slide>,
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
            slides: Vec::new(),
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

    /// At least one.
    fn each_slide(&self) -> Result<Vec<Slide>> {
        let slides = match self.slides.is_empty() {
            true => Slide::named_after(&Vec::from_iter([&self.spots].into_iter().chain(&self.more_spots).cloned())),
            false => self.slides.clone(),
        };
        Names::from_iter(slides.iter().map(|slide| &slide.name)).check_unique("slide").in_file(&self.spots)?;
        match self.open.positions.as_ref().or(self.open.annotations.as_ref()) {
            Some(table) if slides.len() > 1 => {
                let cause = "one table cannot describe several slides, whose spots share names";
                let remedy = "put each slide's table in its own folder, or name it in a sample sheet";
                Err(Error::unrecognised(table, cause, remedy))
            }
            _ => Ok(slides),
        }
    }

    fn options_for(&self, slide: &Slide) -> OpenOptions {
        let shared = self.open.clone();
        let positions = slide.positions.clone().or(shared.positions);
        OpenOptions { positions, annotations: slide.annotations.clone().or(shared.annotations), ..shared }
    }

    fn open_slide(&self, slide: &Slide, known_genes: &[Names]) -> Result<Dataset> {
        open_knowing(&slide.path, &self.options_for(slide), known_genes)
    }

    fn open_alike(&self, slide: &Slide, genes: &Names) -> Result<Dataset> {
        open_alike(&slide.path, &self.options_for(slide), genes)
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
    let slides = request.each_slide()?;
    let (cell_types, known_genes) = CellTypes::open(request)?;
    let mut first = request.open_slide(&slides[0], &known_genes)?;
    let (options, sources, files) = cell_types.finish(request, &mut first)?;
    read_slides(request, &slides, first, &options, sources, files)
}

/// As [`load`], with cell types that are already in memory in place of the request's `source`.
///
/// The spots' genes take the names and the order of the signatures', and every one of those must be there. So slides
/// that are read apart are fitted on one set of genes.
///
/// # Errors
/// As for [`load`], and if a slide lacks a gene of the signatures.
pub fn load_with(request: &Request, sources: Sources) -> Result<Inputs> {
    let (slides, genes) = (request.each_slide()?, sources.signatures().genes().clone());
    let first = request.open_alike(&slides[0], &genes)?;
    let files = vec![request.source.path().into()];
    let mut inputs = read_slides(request, &slides, first, &request.spot_options(), sources, files)?;
    let lookup = inputs.spots.counts().genes().lookup();
    let places: Vec<usize> = genes.iter().filter_map(|gene| lookup.get(gene.as_str()).copied()).collect();
    if places.len() < genes.len() {
        let lacking: Names = genes.iter().filter(|gene| !lookup.contains_key(gene.as_str())).collect();
        let (count, all, source) = (lacking.len(), genes.len(), request.source.path().display());
        let cause = format!("it lacks {count} of the {all} genes of {source} ({})", lacking.examples());
        let remedy = "check that the slide belongs to this study, and if so prepare the study again with it";
        return Err(Error::unrecognised(&request.spots, cause, remedy));
    }
    if !places.is_sorted() {
        inputs.spots = inputs.spots.select(&Vec::from_iter(0..inputs.spots.len()), &places);
    }
    Ok(inputs)
}

/// Reads the `first` slide, and the others and the labelled spots with their genes named as its are.
fn read_slides(
    request: &Request,
    slides: &[Slide],
    first: Dataset,
    options: &SpotOptions,
    mut sources: Sources,
    mut files: Vec<PathBuf>,
) -> Result<Inputs> {
    files.extend_from_slice(first.files());
    let (format, genes) = (first.format(), first.var.rows.clone());
    let mut data = first.into_spots(options)?;
    if slides.len() > 1 || !request.slides.is_empty() {
        let mut parts = vec![data];
        for slide in &slides[1..] {
            let other = request.open_alike(slide, &genes)?;
            files.extend_from_slice(other.files());
            parts.push(other.into_spots(options)?);
        }
        files.push(request.spots.clone());
        let names = slides.iter().map(|slide| &slide.name).collect();
        data = slides::join(&names, parts, options.batch_key.is_some()).in_file(&request.spots)?;
    }
    if let Some((spots_path, truth_path)) = &request.labelled {
        let labelled = open_alike(spots_path, &OpenOptions::default(), &genes)?;
        files.extend(labelled.files().iter().chain([truth_path]).cloned());
        let labelled = labelled.into_spots(&SpotOptions::default())?;
        let (truth, notes) =
            align_table(&read_table(truth_path)?, labelled.spots.names(), sources.signatures().types());
        let about = |note: Note| Note { message: format!("labelled spots: {note}"), ..note };
        data.notes.extend(labelled.notes.into_iter().chain(notes).map(about));
        sources = sources.with_labelled(LabelledSpots::new(labelled.spots, &truth).in_file(truth_path)?);
    }
    Ok(Inputs { spots: data.spots, format, sources, annotations: data.annotations, notes: data.notes, files })
}

fn open_knowing(path: &Path, options: &OpenOptions, known_genes: &[Names]) -> Result<Dataset> {
    crate::open::Request::new(options, known_genes)?.open(path)
}

/// Opens spots, and gives those of `genes` that they have those very names.
fn open_alike(path: &Path, options: &OpenOptions, genes: &Names) -> Result<Dataset> {
    let mut dataset = open_knowing(path, options, std::slice::from_ref(genes))?;
    harmonise_genes(&mut Frame::new(path, genes), &mut dataset.var);
    Ok(dataset)
}

/// The opened file of cell types, whose genes may yet be renamed.
enum CellTypes {
    Reference(Box<Dataset>),
    Signatures(Box<SignatureTable>),
}

impl CellTypes {
    /// Also gives every list of names that may be its genes.
    fn open(request: &Request) -> Result<(Self, Vec<Names>)> {
        Ok(match &request.source {
            Source::Reference(path) => {
                let cells = open_knowing(path, &request.source_open, &[]).map_err(with_reference_flags)?;
                cells.obs.require(&request.label_key).map_err(with_reference_flags)?;
                let genes = gene_lists(&cells.var);
                (Self::Reference(cells.into()), genes)
            }
            Source::Signatures(path) => {
                let table = SignatureTable::read(path)?;
                let genes = table.axes().into_iter().chain(gene_lists(&table.genes).split_off(1)).collect();
                (Self::Signatures(table.into()), genes)
            }
        })
    }

    /// Matches the genes with those of `spots`. Gives how to read the spots, the sources, and the sources' files.
    fn finish(self, request: &Request, spots: &mut Dataset) -> Result<(SpotOptions, Sources, Vec<PathBuf>)> {
        match self {
            Self::Reference(cells) => with_reference(request, *cells, spots),
            Self::Signatures(mut table) => {
                table.orient(request.source_open.genes_in, &gene_lists(&spots.var));
                spots.notes.extend(harmonise_genes(&mut spots.var, &mut table.genes));
                check_shared(spots, &table.genes)?;
                Ok((request.spot_options(), Sources::from(&table.finish()?), vec![request.source.path().into()]))
            }
        }
    }
}

fn with_reference(
    request: &Request,
    mut cells: Dataset,
    spots: &mut Dataset,
) -> Result<(SpotOptions, Sources, Vec<PathBuf>)> {
    spots.match_genes(&mut cells);
    check_shared(spots, &cells.var)?;

    let has = |dataset: &Dataset, column: &str| dataset.obs.column(column).is_some();
    let only_in_spots = |column: &str| has(spots, column) && !has(&cells, column);
    let mut options = request.spot_options();
    let keep;
    (options.keep, keep) = request.keep.iter().cloned().partition(|keep| only_in_spots(&keep.column));
    options.batch_key.take_if(|key| !has(spots, key) && has(&cells, key));
    let cell_options = ReferenceOptions {
        label_key: request.label_key.clone(),
        batch_key: request.batch_key.clone().filter(|key| has(&cells, key)),
        covariates: request.covariates.clone(),
        keep,
        ..ReferenceOptions::default()
    };
    let files = cells.files.clone();
    Ok((options, Sources::from(&cells.into_reference(&cell_options)?), files))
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
