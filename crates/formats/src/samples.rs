//! The slides of a study, from a sample sheet or from their paths.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use cellmosaic_core::{Names, Note};
use cellmosaic_files::{list, quote};

use crate::names::{heading_key, letters};
use crate::text::{Headings, Sheet};
use crate::{Error, Result};

const NAME_HEADINGS: [&str; 7] = ["sample", "sampleid", "samplename", "slide", "slideid", "slidename", "name"];
const PATH_HEADINGS: [&str; 4] = ["path", "spots", "file", "folder"];
const MOST_SLIDES: usize = 100_000;

/// One slide of a study.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Slide {
    /// Its name, which is prefixed to the names of its spots.
    pub name: String,
    /// Its spots, in any format that [`open`](crate::open) takes.
    pub path: PathBuf,
    /// As [`OpenOptions::positions`](crate::OpenOptions::positions).
    pub positions: Option<PathBuf>,
    /// As [`OpenOptions::annotations`](crate::OpenOptions::annotations).
    pub annotations: Option<PathBuf>,
    /// The sheet's other columns, such as `patient` or `condition`, as headings and values. They become annotations
    /// of the slide's spots.
    pub columns: Vec<(String, String)>,
}

impl Slide {
    /// A slide with no separate tables of positions or annotations.
    pub fn new(name: impl Into<String>, path: impl Into<PathBuf>) -> Self {
        Self { name: name.into(), path: path.into(), positions: None, annotations: None, columns: Vec::new() }
    }

    /// A slide for each path. Each is named after the last component of its path that distinguishes it from all the
    /// others, or is numbered if there is none.
    ///
    /// ```
    /// let slides = cellmosaic_formats::Slide::named_after(&["left/outs".into(), "right/outs".into()]);
    /// assert_eq!(slides[1].name, "right");
    /// ```
    pub fn named_after(paths: &[PathBuf]) -> Vec<Self> {
        let part = |path: &Path, back: usize| match path.components().nth_back(back)? {
            Component::Normal(name) => {
                let name = name.to_string_lossy();
                let stem = Path::new(name.trim_end_matches(".gz").trim_end_matches(".zip")).file_stem()?;
                Some(if back == 0 && !path.is_dir() { stem.to_string_lossy().into_owned() } else { name.to_string() })
            }
            _ => None,
        };
        let mut levels = (0..).map_while(|back| paths.iter().map(|path| part(path, back)).collect::<Option<Names>>());
        let names = levels
            .find(|names| names.check_unique("slide").is_ok())
            .unwrap_or_else(|| (1..=paths.len()).map(|number| format!("slide{number}")).collect());
        names.iter().zip(paths).map(|(name, path)| Self::new(name, path)).collect()
    }
}

/// Reads a sample sheet: a table with the columns `sample` and `path`, and perhaps `positions` and `annotations`.
///
/// Other [columns](Slide::columns) describe the slides. A relative path starts from the sheet's folder. The slides
/// themselves are not opened. The notes say which lines, if any, were skipped.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let sheet = folder.path().join("samples.csv");
/// std::fs::write(&sheet, "sample,path\nTonsil 1,runs/a/outs\n")?;
/// let (slides, _notes) = cellmosaic_formats::read_samples(&sheet)?;
/// assert_eq!(slides, [cellmosaic_formats::Slide::new("Tonsil 1", folder.path().join("runs/a/outs"))]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the file is not such a table, a row lacks its name or path, or a name or a slide is listed twice.
pub fn read_samples(path: impl AsRef<Path>) -> Result<(Vec<Slide>, Vec<Note>)> {
    let (path, mut notes) = (path.as_ref(), Vec::new());
    let (headings, rows) = Sheet::open(path, Headings::Required, &mut notes)?.into_rows(MOST_SLIDES)?;
    let column = |keys: &[&str]| keys.iter().find_map(|key| headings.iter().position(|ours| heading_key(ours) == *key));
    let require = |keys: &[&str]| {
        let remedy = format!("head the columns sample and path (it has {})", list(&headings));
        column(keys).ok_or_else(|| Error::MissingColumn {
            path: path.into(),
            column: keys[0].into(),
            remedy,
            option: None,
        })
    };
    let (names, paths) = (require(&NAME_HEADINGS)?, require(&PATH_HEADINGS)?);
    let tables = [column(&["positions"]), column(&["annotations"])];
    let is_read = |column: usize| [Some(names), Some(paths)].iter().chain(&tables).any(|&known| known == Some(column));
    let others = Vec::from_iter((0..headings.len()).filter(|&column| !is_read(column) && !headings[column].is_empty()));
    let folder = path.parent().unwrap_or(Path::new(""));

    let (mut slides, mut lines_of_names, mut lines_of_paths) = (Vec::new(), HashMap::new(), HashMap::new());
    for (line, cells) in rows {
        let refuse = |cause: String, remedy| Err(Error::invalid(path, format_args!("line {line}"), cause, remedy));
        let name = &cells[names];
        if name.is_empty() || cells[paths].is_empty() {
            let lacking = if name.is_empty() { "the sample has no name" } else { "the sample has no path" };
            return refuse(lacking.into(), "give it one, or remove the line");
        }
        if let Some(cell) = [name, &cells[paths]].into_iter().find(|cell| cell.contains(char::is_control)) {
            return refuse(format!("{} holds a line break or control character", quote(cell)), "remove it");
        }
        // R writes NA where a slide has no table.
        let table = |column: Option<usize>| Some(&cells[column?]).filter(|cell| !matches!(cell.as_str(), "" | "NA"));
        let [positions, annotations] = tables.map(|column| Some(folder.join(table(column)?)));
        let columns = others.iter().map(|&column| (headings[column].clone(), cells[column].clone())).collect();
        let slide = Slide { positions, annotations, columns, ..Slide::new(name, folder.join(&cells[paths])) };
        // Folders are named after the samples, and many file systems ignore case.
        if let Some(first) = lines_of_names.insert(letters(name), line) {
            return refuse(format!("the name {} is on line {first} too", quote(name)), "give each sample its own");
        }
        if let Some(first) = lines_of_paths.insert(slide.path.clone(), line) {
            return refuse(format!("the path {} is on line {first} too", quote(&cells[paths])), "list each slide once");
        }
        slides.push(slide);
    }
    Ok((slides, notes))
}
