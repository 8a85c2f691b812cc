//! The files of one fit.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use cellmosaic_core::Names;
use cellmosaic_files::InFile;
use cellmosaic_formats::{open_knowing, read_gene_list};

use crate::{CellNumbers, Dataset, Error, Keep, OpenOptions, ReferenceOptions, Result, Slide, SpotOptions};

/// The file that describes the cell types.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// Labelled single cells, in any format that [`open`](crate::open) takes.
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
    /// The file or folder of the spots.
    pub spots: PathBuf,
    /// Further slides. Each keeps its own genes and is named after its path, and spots are named `<slide>_<name>`.
    pub more_spots: Vec<PathBuf>,
    /// Slides with names and tables of their own, as [`read_samples`](crate::read_samples) returns. If there are any,
    /// they are read instead of `spots` and `more_spots`, and `spots` (the sample sheet, say) only names them in
    /// messages.
    pub slides: Vec<Slide>,
    /// How to open the spots.
    pub open: OpenOptions,
    /// The reference or the signatures.
    pub source: Source,
    /// How to open the reference or the signatures.
    pub source_open: OpenOptions,
    /// The paths of labelled training spots, and of the table of their known compositions.
    pub labelled: Option<(PathBuf, PathBuf)>,
    /// The reference's column of cell types.
    pub label_key: String,
    /// The spots' column of slides.
    pub slide_key: Option<String>,
    /// The column of batches, in the spots, the reference or both.
    pub batch_key: Option<String>,
    /// The reference's columns of other technical effects.
    pub covariates: Vec<String>,
    /// Filters on the reference's cells. A filter on a column that only the spots have applies to the spots.
    pub keep: Vec<Keep>,
    /// Genes to leave out of the spots, as in [`SpotOptions::drop_genes`], or the paths of files that list them.
    pub drop_genes: Vec<String>,
    /// The minimum total count of a spot, after genes are dropped. A spot below it keeps its row in every output, but
    /// is not fitted.
    pub min_counts: Option<u64>,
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
            drop_genes: Vec::new(),
            min_counts: None,
            cells_per_spot: None,
        }
    }

    /// Those of `drop_genes` that are files. No gene's name has a folder or a table's ending.
    pub(crate) fn gene_files(&self) -> impl Iterator<Item = PathBuf> {
        let is_meant = |entry: &str| entry.contains('/') || [".txt", ".csv", ".tsv"].iter().any(|e| entry.ends_with(e));
        self.drop_genes.iter().filter(move |entry| is_meant(entry) || Path::new(entry).is_file()).map(PathBuf::from)
    }

    pub(crate) fn spot_options(&self) -> Result<SpotOptions> {
        let Self { slide_key, batch_key, cells_per_spot, keep, mut drop_genes, min_counts, .. } = self.clone();
        for file in self.gene_files() {
            drop_genes.retain(|entry| Path::new(entry) != file);
            drop_genes.extend_from_slice(&read_gene_list(file)?);
        }
        Ok(SpotOptions { slide_key, batch_key, cells_per_spot, keep, drop_genes, min_counts })
    }

    /// The inputs that are no slide, though they may lie in a slide's folder.
    fn other_inputs(&self) -> Vec<PathBuf> {
        let labelled = self.labelled.iter().flat_map(|(spots, truth)| [spots, truth]);
        labelled.chain(&self.source_open.annotations).cloned().chain([self.source.path().into()]).collect()
    }

    /// At least one.
    pub(crate) fn each_slide(&self) -> Result<Vec<Slide>> {
        let slides = match self.slides.is_empty() {
            true => Slide::named_after(&Vec::from_iter([&self.spots].into_iter().chain(&self.more_spots).cloned())),
            false => self.slides.clone(),
        };
        check_distinct(slides.iter().map(|slide| slide.path.as_path()))?;
        Names::from_iter(slides.iter().map(|slide| &slide.name)).check_unique("slide").in_file(&self.spots)?;
        match self.open.positions.as_ref().or(self.open.annotations.as_ref()) {
            Some(table) if slides.len() > 1 => {
                let cause = "one table cannot describe several slides, whose spots have the same names";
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

    pub(crate) fn open_slide(&self, slide: &Slide, known_genes: &[Names]) -> Result<Dataset> {
        open_knowing(&slide.path, &self.options_for(slide), known_genes, &self.other_inputs())
    }

    pub(crate) fn open_alike(&self, slide: &Slide, genes: &Names) -> Result<Dataset> {
        open_alike(&slide.path, &self.options_for(slide), genes, &self.other_inputs())
    }
}

/// Refuses a slide that is given twice, by any spelling or link.
pub(crate) fn check_distinct<'a>(slides: impl Iterator<Item = &'a Path>) -> Result<()> {
    let mut seen = HashMap::new();
    for path in slides {
        if let Some(first) = path.canonicalize().ok().and_then(|real| seen.insert(real, path)) {
            let cause = format!("it is given twice, the first time as {}", first.display());
            return Err(Error::unrecognised(path, cause, "give each slide once"));
        }
    }
    Ok(())
}

/// Opens spots, and gives those of `genes` that they have those very names.
pub(crate) fn open_alike(path: &Path, options: &OpenOptions, genes: &Names, others: &[PathBuf]) -> Result<Dataset> {
    let mut dataset = open_knowing(path, options, std::slice::from_ref(genes), others)?;
    dataset.name_genes_like(genes);
    Ok(dataset)
}
