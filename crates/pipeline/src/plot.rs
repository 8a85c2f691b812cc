//! Drawing a saved result again: one figure, or the whole report.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use cellmosaic_core::{Note, Run};
use cellmosaic_files::{OutputFile, list, quote, write_whole};
use cellmosaic_io::read_frame;
use cellmosaic_report::{Report, Svg};

use crate::{Deconvolution, Error, Result};

/// One figure of a result.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Plot {
    /// The map of the proportions of the type of this name.
    Type(String),
    /// The map of the counts of that type's marker genes.
    Markers(String),
    /// The map of each spot's most abundant type.
    Dominant,
    /// The map with a pie for each spot.
    Pies,
    /// The map of the annotation of this name.
    Annotation(String),
    /// The mean proportions: overall, or for each group of the annotation of this name, which may be `slide`.
    Composition(Option<String>),
}

/// Saves one figure of a result as SVG or PNG, as `cellmosaic plot` does. It is the figure that the report has.
///
/// ```
/// use cellmosaic_core::Run;
/// use cellmosaic_pipeline::{Plot, PlotJob, demo};
///
/// # let folder = tempfile::tempdir()?;
/// # let (result, figure) = (folder.path().join("demo"), folder.path().join("map.svg"));
/// demo(Default::default(), &result, &Run::default())?;
/// PlotJob::new(&result, Plot::Dominant).run(&figure, &Run::default())?;
/// assert!(std::fs::read_to_string(figure)?.starts_with("<svg"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PlotJob {
    /// The result folder, or its `result.h5ad`.
    pub result: PathBuf,
    /// The figure.
    pub plot: Plot,
    /// Tables of further annotations, joined to the spots by name.
    pub annotations: Vec<PathBuf>,
    /// The resolution of a PNG, in dots per inch; 300 by default.
    pub dpi: f64,
}

impl PlotJob {
    /// A job that draws `plot` from `result`.
    pub fn new(result: impl Into<PathBuf>, plot: Plot) -> Self {
        Self { result: result.into(), plot, annotations: Vec::new(), dpi: 300.0 }
    }

    /// Does the job, and writes `out`, whose name ends in `.svg` or, with the feature `png`, in `.png`. Returns the
    /// notes on the annotations.
    ///
    /// # Errors
    /// If the result cannot be read, has no such type or annotation, or has no positions for a map; or if `out`
    /// cannot be written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let ending = out.extension().map(|ending| ending.to_string_lossy().to_lowercase());
        let is_png = match ending.as_deref() {
            Some("svg") => false,
            Some("png") => true,
            _ => return Err(refusal(out, "its name gives no format", "end it in .svg or .png")),
        };
        let (result, notes) = open(&self.result, &self.annotations)?;
        let file = OutputFile::new(out, &result.opened, run)?;
        let figure = self.draw(&result, &result.plots()?)?;
        let bytes = if is_png { self.png(&figure, out)? } else { figure.to_string().into_bytes() };
        file.write(run, |path| write_whole(path, |path| std::fs::write(path, &bytes)))?;
        Ok(notes)
    }

    #[cfg(feature = "png")]
    fn png(&self, figure: &Svg, _: &Path) -> Result<Vec<u8>> {
        Ok(figure.to_png(self.dpi)?)
    }

    #[cfg(not(feature = "png"))]
    fn png(&self, _: &Svg, out: &Path) -> Result<Vec<u8>> {
        Err(cellmosaic_io::Error::NeedsFeature { path: out.into(), format: "PNG", feature: "png" }.into())
    }

    fn draw(&self, result: &Deconvolution, report: &Report<'_>) -> Result<Svg> {
        let refuse = |cause: String, remedy: String| refusal(&self.result, cause, remedy);
        let choose = |what: &str, name: &str, known: Vec<&str>| {
            let alike = Vec::from_iter(known.iter().filter(|other| other.eq_ignore_ascii_case(name)));
            match (known.contains(&name), &alike[..]) {
                (true, _) => Ok(name.to_owned()),
                (false, [only]) => Ok(only.to_string()),
                _ if known.is_empty() => Err(refuse(format!("it has no {what}"), "give a table of annotations".into())),
                _ => {
                    Err(refuse(format!("it has no {what} {}", quote(name)), format!("choose one of {}", list(&known))))
                }
            }
        };
        let cell_type =
            |name| choose("cell type", name, result.fit.composition.types().iter().map(String::as_str).collect());
        if report.tissue().is_none() && !matches!(self.plot, Plot::Composition(_)) {
            return Err(refuse(
                "its spots have no positions".into(),
                "plot the composition, or fit with positions".into(),
            ));
        }
        let (figure, cause, remedy) = match &self.plot {
            Plot::Type(name) => (report.type_map(&cell_type(name)?), "no spot is on the tissue", "fit another slide"),
            Plot::Markers(name) => (report.marker_map(&cell_type(name)?), "it holds no markers", "fit the slide again"),
            Plot::Dominant => (report.dominant_map(), "no spot is on the tissue", "fit another slide"),
            Plot::Pies => (report.pie_map(), "it has over 5,000 spots, too many for pies", "plot the dominant type"),
            Plot::Annotation(name) => {
                let name = choose("annotation", name, report.annotation_names().collect())?;
                (report.annotation_map(&name), "no spot is on the tissue", "fit another slide")
            }
            Plot::Composition(None) => return Ok(report.composition()),
            Plot::Composition(Some(name)) => {
                let name = choose("column of up to 250 groups", name, report.grouping_names().collect())?;
                (report.composition_by(&name), "no fitted spot is in a group", "choose another column")
            }
        };
        figure.ok_or_else(|| refuse(cause.into(), remedy.into()))
    }
}

/// Writes the report of a saved result again, with further annotations or another title, as `cellmosaic report` does.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ReportJob {
    /// The result folder, or its `result.h5ad`.
    pub result: PathBuf,
    /// Tables of further annotations, such as a pathologist's regions, joined to the spots by name.
    pub annotations: Vec<PathBuf>,
    /// The heading, in place of the result's own.
    pub title: Option<String>,
}

impl ReportJob {
    /// A job that writes the report of `result`, with no further annotations.
    pub fn new(result: impl Into<PathBuf>) -> Self {
        Self { result: result.into(), annotations: Vec::new(), title: None }
    }

    /// Does the job, and writes the page `out`. Returns the notes on the annotations.
    ///
    /// # Errors
    /// If an input cannot be read, or `out` cannot be written.
    pub fn run(&self, out: &Path, run: &Run) -> Result<Vec<Note>> {
        let (mut result, notes) = open(&self.result, &self.annotations)?;
        let file = OutputFile::new(out, &result.opened, run)?;
        result.record.title = self.title.clone().or(result.record.title);
        let page = result.report()?;
        file.write(run, |path| write_whole(path, |path| std::fs::write(path, &page)))?;
        Ok(notes)
    }
}

fn refusal(path: &Path, cause: impl Display, remedy: impl Display) -> Error {
    cellmosaic_io::Error::unrecognised(path, cause, remedy).into()
}

fn open(result: &Path, annotations: &[PathBuf]) -> Result<(Deconvolution, Vec<Note>)> {
    let (mut result, mut notes) = (Deconvolution::read(result)?, Vec::new());
    for path in annotations {
        let (table, mut found) = read_frame(path)?.aligned(result.fit.composition.spots())?;
        table.columns().for_each(|(heading, column)| result.annotations.insert(heading, column.clone()));
        notes.append(&mut found);
        result.opened.push(path.clone());
    }
    Ok((result, notes))
}
