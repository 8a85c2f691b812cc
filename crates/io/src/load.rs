//! Reading everything that one fit needs, with the names made to agree.

use std::path::{Path, PathBuf};

use cellmosaic_core::{Histologies, LabelledSpots, Names, Note, NoteKind, Sources, Spots, file_name};
use cellmosaic_files::InFile;
use cellmosaic_formats::{SignatureTable, gene_lists, open_knowing};

use crate::request::{check_distinct, open_alike};
use crate::{
    Dataset, Error, Format, Frame, OpenOptions, ReferenceOptions, Request, Result, Slide, Source, SpotData, SpotOptions,
};
use crate::{align_table, join, read_table, slides};

/// What [`load`] read.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Inputs {
    /// The spots.
    pub spots: Spots,
    /// The kind of file or folder that the spots came from.
    pub format: Format,
    /// The signatures and any reference, with genes named as in the spots. Their notes are attached to the signatures.
    pub sources: Sources,
    /// The annotations of the spots, with the columns of the sample sheet.
    pub annotations: Frame,
    /// The tissue image and the scale of each slide that has them.
    pub histologies: Histologies,
    /// Notes on how the spots were read, and what was left out.
    pub notes: Vec<Note>,
    /// The files that were read, which no output may replace.
    pub files: Vec<PathBuf>,
}

/// Reads the spots and the cell types, transposing tables and renaming genes so that the two match.
///
/// # Errors
/// If a file cannot be read or used, a slide is given twice, the spots and the cell types have no gene in common, or
/// spots × types exceeds 500 million.
pub fn load(request: &Request) -> Result<Inputs> {
    let slides = request.each_slide()?;
    let (cell_types, known_genes) = CellTypes::open(request)?;
    let mut first = request.open_slide(&slides[0], &known_genes)?;
    let (options, sources, files) = cell_types.finish(request, &mut first)?;
    read_slides(request, &slides, first, &options, sources, files)
}

/// As [`load`], with cell types that are already in memory in place of the request's `source`. The spots' genes take
/// the names of the signatures'.
///
/// # Errors
/// As for [`load`].
pub fn load_onto(request: &Request, sources: Sources) -> Result<Inputs> {
    let slides = request.each_slide()?;
    let first = request.open_alike(&slides[0], sources.signatures().genes())?;
    let files = request.gene_files().chain([request.source.path().into()]).collect();
    read_slides(request, &slides, first, &request.spot_options()?, sources, files)
}

/// As [`load_onto`], but also puts the spots' genes in the order of the signatures', so that slides which are read
/// separately are fitted in the same way. A slide that lacks some of the genes is fitted without them, with a warning.
///
/// # Errors
/// As for [`load`], and if a slide lacks over half of the genes of the signatures.
pub fn load_with(request: &Request, sources: Sources) -> Result<Inputs> {
    let genes = sources.signatures().genes().clone();
    let mut inputs = load_onto(request, sources)?;
    let lookup = inputs.spots.counts().genes().lookup();
    let places: Vec<usize> = genes.iter().filter_map(|gene| lookup.get(gene.as_str()).copied()).collect();
    let lacking = slides::lacking(inputs.spots.counts().genes(), &genes);
    let message = "genes of the study that the slide did not measure, left out for this slide only";
    inputs.notes.extend(Note::warning(NoteKind::GenesLeftOut, message).about(&lacking));
    if lacking.len() > places.len() {
        let (count, all, source) = (lacking.len(), genes.len(), file_name(request.source.path()));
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
    let (format, genes) = (first.format(), first.var().rows().clone());
    let mut matrices = vec![first.files()[0].clone()];
    let (mut data, mut histologies) = first.into_spots_with_histology(options)?;
    if slides.len() > 1 || !request.slides.is_empty() {
        let mut parts = vec![(data, histologies)];
        for slide in &slides[1..] {
            let other = request.open_alike(slide, &genes)?;
            files.extend_from_slice(other.files());
            matrices.push(other.files()[0].clone());
            parts.push(other.into_spots_with_histology(options)?);
        }
        // A folder and the matrix in it are one slide.
        check_distinct(matrices.iter().map(PathBuf::as_path))?;
        files.push(request.spots.clone());
        let names = slides.iter().map(|slide| &slide.name).collect();
        histologies = join::histologies(&names, parts.iter().map(|(data, own)| (data.spots.slides(), own)));
        let rows = Vec::from_iter(slides.iter().zip(parts.iter().map(|(data, _)| data.spots.len())));
        let parts = parts.into_iter().map(|(data, _)| data).collect();
        data = slides::join(&names, parts, options.batch_key.is_some()).in_file(&request.spots)?;
        join::add_sheet_columns(&mut data.annotations, &rows);
    }
    check_size(&request.spots, data.spots.len(), sources.signatures().n_types())?;
    if let Some((spots_path, truth_path)) = &request.labelled {
        let held = &request.open.held;
        let labelled =
            open_alike(spots_path, &OpenOptions { held: held.clone(), ..OpenOptions::default() }, &genes, &[])?;
        files.extend(labelled.files().iter().chain([truth_path]).cloned());
        let labelled = labelled.into_spots(&SpotOptions::default())?;
        let truth = held.table(truth_path).cloned().map_or_else(|| read_table(truth_path), Ok)?;
        let (truth, notes) = align_table(&truth, labelled.spots.names(), sources.signatures().types());
        let about = |note: Note| note.adding("this concerns the labelled spots");
        data.notes.extend(labelled.notes.into_iter().chain(notes).map(about));
        sources = sources.with_labelled(LabelledSpots::new(labelled.spots, &truth).in_file(truth_path)?);
    }
    let SpotData { spots, annotations, notes } = data;
    Ok(Inputs { spots, format, sources, annotations, histologies, notes, files })
}

/// Refuses a fit whose dense tables of spots × types could not be held.
fn check_size(path: &Path, spots: usize, types: usize) -> Result<()> {
    const MOST_SHARES: usize = 500_000_000;
    /// A fit's own estimate, and the shares of cells and of RNA.
    const FEWEST_TABLES: usize = 3;
    let (shares, place) = (spots.saturating_mul(types), format!("a fit of {spots} spots × {types} cell types"));
    if shares > MOST_SHARES {
        let remedy = "fit fewer types, larger bins, or one part or slide at a time";
        return Err(Error::invalid(path, place, format_args!("the limit is {MOST_SHARES} proportions"), remedy));
    }
    let (bytes, mut trial) = (shares.saturating_mul(FEWEST_TABLES * size_of::<f64>()), Vec::<u8>::new());
    trial.try_reserve_exact(bytes).map_err(|_| Error::TooLarge { path: path.into(), place, bytes: bytes as u128 })?;
    std::hint::black_box(trial);
    Ok(())
}

/// The opened file of cell types, whose genes may yet be renamed.
pub(crate) enum CellTypes {
    Reference(Box<Dataset>),
    Signatures(Box<SignatureTable>),
}

impl CellTypes {
    /// Also gives every list of names that may be its genes.
    pub(crate) fn open(request: &Request) -> Result<(Self, Vec<Names>)> {
        Ok(match &request.source {
            Source::Reference(path) => {
                let slides = Vec::from_iter(request.each_slide()?.into_iter().map(|slide| slide.path));
                let cells = open_knowing(path, &request.source_open, &[], &slides).map_err(of_source)?;
                cells.obs().require(&request.label_key).map_err(of_source)?;
                let genes = gene_lists(cells.var());
                (Self::Reference(cells.into()), genes)
            }
            Source::Signatures(path) => {
                let table = SignatureTable::read(path, &request.source_open.held)?;
                let genes = table.gene_lists();
                (Self::Signatures(table.into()), genes)
            }
        })
    }

    /// Matches the genes with those of `spots`. Gives how to read the spots, the sources, and the sources' files.
    pub(crate) fn finish(self, request: &Request, spots: &mut Dataset) -> Result<(SpotOptions, Sources, Vec<PathBuf>)> {
        let (options, sources, mut files) = match self {
            Self::Reference(cells) => with_reference(request, *cells, spots)?,
            Self::Signatures(mut table) => {
                table.match_with(spots, request.source_open.genes_in)?;
                (request.spot_options()?, Sources::from(&table.finish()?), vec![request.source.path().into()])
            }
        };
        files.extend(request.gene_files());
        Ok((options, sources, files))
    }
}

fn with_reference(
    request: &Request,
    mut cells: Dataset,
    spots: &mut Dataset,
) -> Result<(SpotOptions, Sources, Vec<PathBuf>)> {
    spots.match_genes(&mut cells);
    spots.check_shared(cells.var())?;

    let has = |dataset: &Dataset, column: &str| dataset.obs().column(column).is_some();
    let only_in_spots = |column: &str| has(spots, column) && !has(&cells, column);
    let mut options = request.spot_options()?;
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
    let files = cells.files().to_vec();
    Ok((options, Sources::from(&cells.into_reference(&cell_options)?), files))
}

/// The reference has options of its own.
fn of_source(mut error: Error) -> Error {
    // A table of signatures reads as a few cells with no annotations.
    if let Error::MissingColumn { remedy, option: Some("annotations"), .. } = &mut error {
        *remedy = String::from(
            "the file has no annotations: if it holds each type's mean profile, give it as signatures instead; \
             if single cells, give a table of their types",
        );
    }
    if let Error::Choice { option, .. } | Error::MissingColumn { option: Some(option), .. } = &mut error {
        *option = match *option {
            "matrix" => "source_open.matrix",
            "annotations" => "source_open.annotations",
            "genes_in" => "source_open.genes_in",
            other => other,
        };
    }
    error
}
