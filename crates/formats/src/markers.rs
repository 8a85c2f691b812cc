//! Lists of marker genes, one for each cell type.

use std::path::Path;

use cellmosaic_core::{Names, Note, NoteKind};
use cellmosaic_files::{list, quote};

use crate::names::{heading_key, letters};
use crate::text::{Headings, Sheet};
use crate::{Error, Result};

const MOST_ROWS: usize = 200_000;
const MOST_TYPES: usize = 500;
const TYPE_HEADINGS: [&str; 9] =
    ["celltype", "type", "celltypes", "cellname", "cluster", "group", "label", "class", "annotation"];
const GENE_HEADINGS: [&str; 10] =
    ["gene", "genes", "marker", "markers", "markergene", "markergenes", "genesymbol", "symbol", "genename", "names"];
/// Seurat's, scanpy's and limma's.
const FOLD_HEADINGS: [&str; 5] = ["avglog2fc", "avglogfc", "logfoldchanges", "log2foldchange", "logfc"];
const REMEDY: &str = "give a table with the columns type and gene, or with a column of genes under each type's name";

/// Each type's name and genes.
type Markers = Vec<(String, Names)>;

/// Reads marker genes: a table with the columns `type` and `gene`, or with a column of genes under each type's name.
///
/// One field of the table may list several genes. Seurat's and scanpy's tables of markers are read as they are, without
/// the rows whose log fold change is negative. The types keep their order of first appearance.
///
/// ```
/// # let folder = tempfile::tempdir()?;
/// # let file = folder.path().join("markers.csv");
/// std::fs::write(&file, "type,gene\nT,CD3E\nB,MS4A1 CD79A\nT,CD3D\n")?;
/// let (markers, _notes) = cellmosaic_formats::read_markers(&file)?;
/// assert_eq!(markers[0], ("T".into(), ["CD3E", "CD3D"].into()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// If the file is not such a table, or has fewer than two types, more than 500, or more than 200,000 rows.
pub fn read_markers(path: impl AsRef<Path>) -> Result<(Markers, Vec<Note>)> {
    let (path, mut notes) = (path.as_ref(), Vec::new());
    let (headings, rows) = Sheet::open(path, Headings::Required, &mut notes)?.into_rows(MOST_ROWS)?;
    let column = |keys: &[&str]| keys.iter().find_map(|key| headings.iter().position(|ours| heading_key(ours) == *key));
    let mut lists = Vec::<(String, Vec<&str>)>::new();
    let mut lowered = Vec::new();
    let long = column(&TYPE_HEADINGS).zip(column(&GENE_HEADINGS));
    if long.is_none() && column(&TYPE_HEADINGS).or(column(&GENE_HEADINGS)).is_some() {
        let cause = format!("its columns ({}) are neither type and gene, nor the names of types", list(&headings));
        return Err(Error::unrecognised(path, cause, REMEDY));
    }
    let fold = column(&FOLD_HEADINGS);
    for (line, cells) in &rows {
        let refuse = |cause: String, remedy| Err(Error::invalid(path, format_args!("line {line}"), cause, remedy));
        let entries = match long {
            Some((_, gene)) if fold.is_some_and(|fold| cells[fold].starts_with(['-', '−'])) => {
                lowered.push(&cells[gene]);
                continue;
            }
            Some((cell_type, gene)) => vec![(&cells[cell_type], &cells[gene])],
            // A column with no heading holds row numbers.
            None => headings.iter().zip(cells).filter(|(heading, _)| !heading.is_empty()).collect(),
        };
        for (name, cell) in entries.into_iter().filter(|(_, cell)| !matches!(cell.as_str(), "" | "NA")) {
            if name.is_empty() {
                return refuse(format!("{} has no type", quote(cell)), "give every row its type");
            }
            if cell.parse::<f64>().is_ok_and(f64::is_finite) {
                return refuse(format!("{} is a number, not a gene", quote(cell)), REMEDY);
            }
            let place = lists.iter().position(|(known, _)| letters(known) == letters(name)).unwrap_or(lists.len());
            if place == MOST_TYPES {
                return refuse(format!("the limit is {MOST_TYPES} types"), REMEDY);
            }
            lists.extend((place == lists.len()).then(|| (name.clone(), Vec::new())));
            let is_gap = |letter: char| letter.is_whitespace() || ",;|".contains(letter);
            lists[place].1.extend(cell.split(is_gap).filter(|gene| !gene.is_empty()));
        }
    }
    if lists.len() < 2 {
        return Err(Error::unrecognised(path, "it has markers of fewer than two types", REMEDY));
    }
    let note = Note::info(NoteKind::GenesLeftOut, "genes that are lower in their type, and so do not mark it");
    notes.extend(note.in_file(path).about(&lowered.into()));
    Ok((lists.into_iter().map(|(name, genes)| (name, Names::from(genes).distinct().0)).collect(), notes))
}
