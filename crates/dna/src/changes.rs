//! Fold changes, as a table of conditions or as the results of DESeq2, edgeR and limma.

use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Note, NoteKind, Table, setting};
use cellmosaic_formats::{Frame, read_frame};
use cellmosaic_numeric::stats::q_values;

use crate::error::InFile;
use crate::tables::numbers_of;
use crate::{Direction, Error, Labels, Result};

/// Headings in lower case, with only their letters and digits.
const CHANGES: [&str; 3] = ["log2foldchange", "logfc", "log2fc"];
const ADJUSTED: [&str; 7] = ["padj", "fdr", "adjpval", "adjp", "pvaladj", "qval", "svalue"];
const UNADJUSTED: [&str; 2] = ["pvalue", "pval"];
const OTHER_STATISTICS: [&str; 4] = ["basemean", "lfcse", "logcpm", "aveexpr"];

/// Each gene's log2 fold change in each condition, and its adjusted p-value where a test was made.
///
/// | A file from | Gives one task, named after the file, from |
/// |---|---|
/// | DESeq2 | `log2FoldChange` and `padj` |
/// | edgeR | `logFC` and `FDR` |
/// | limma | `logFC` and `adj.P.Val` |
///
/// Unadjusted p-values get the Benjamini–Hochberg adjustment. A file without test statistics gives one task for each
/// column. A gene's label in a task is unknown if that file lacks the gene, or has `NA` as its fold change or p-value.
///
/// ```
/// use cellmosaic_dna::{Direction, FoldChanges};
///
/// let path = std::env::temp_dir().join(format!("cellmosaic-heat-{}.csv", std::process::id()));
/// std::fs::write(&path, "gene,baseMean,log2FoldChange,padj\nHSP70,90,4.2,1e-9\nRD29A,3,1.5,0.6\nPR1,0,NA,NA\n")?;
/// let labels = FoldChanges::read(&[&path])?.labels(1.0, Direction::Up, 0.05)?;
/// assert!(matches!(labels.table().column(0), [1.0, 0.0, unknown] if unknown.is_nan()));
/// # std::fs::remove_file(path)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct FoldChanges {
    changes: Table,
    /// 0 where no test was made.
    adjusted_p: DMatrix<f64>,
    notes: Vec<Note>,
}

impl FoldChanges {
    /// Reads the files, and joins them by gene.
    ///
    /// # Errors
    /// If there is no file, one cannot be read, mixes several contrasts or has no gene in common with those before it,
    /// or a gene or a task repeats.
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Self> {
        let paths: Vec<PathBuf> = paths.iter().map(|path| path.as_ref().into()).collect();
        let mut genes = Names::default();
        let mut files = Vec::new();
        for path in &paths {
            let is_namesake = paths.iter().any(|other| other != path && stem(other) == stem(path));
            let folder = path.parent().and_then(Path::file_name).filter(|_| is_namesake);
            let name = folder.map_or_else(|| stem(path), |folder| format!("{}_{}", folder.display(), stem(path)));
            let file = Self::from_frame(&read_frame(path)?, &name).in_file(path)?;
            let own = file.changes.rows();
            if !genes.is_empty() && genes.shared_with(own).0.is_empty() {
                let cause = format!(
                    "its ids look like {}, and those of the other files like {}",
                    own.examples(),
                    genes.examples()
                );
                return Err(Error::data(cause, "name the genes alike in all files")).in_file(path);
            }
            genes = genes.iter().chain(own.iter()).collect::<Names>().distinct().0;
            files.push(file);
        }
        let tasks: Names = files.iter().flat_map(|file| file.changes.columns().iter()).collect();
        let last = paths.last().ok_or(cellmosaic_core::Error::Empty { what: "files of fold changes" })?;
        tasks.check_unique("task").in_file(last)?;
        let joined = |values: fn(&Self) -> &DMatrix<f64>| {
            let mut all = Vec::new();
            for file in &files {
                let rows = file.changes.rows().positions(&genes);
                for column in values(file).column_iter() {
                    all.extend(rows.iter().map(|row| row.map_or(f64::NAN, |row| column[row])));
                }
            }
            DMatrix::from_vec(genes.len(), tasks.len(), all)
        };
        let notes =
            files.iter().zip(&paths).flat_map(|(file, path)| file.notes.iter().map(|note| note.clone().in_file(path)));
        let changes = Table::new(joined(|file| file.changes.values()), &genes, &tasks)?;
        Ok(Self { changes, adjusted_p: joined(|file| &file.adjusted_p), notes: notes.collect() })
    }

    fn from_frame(frame: &Frame, name: &str) -> Result<Self> {
        let headed = |words: &[&str]| -> Vec<&str> {
            let such = |fits: fn(&str, &str) -> bool| -> Vec<&str> {
                let headings = frame.columns().map(|(heading, _)| heading);
                headings.filter(|heading| words.iter().any(|word| fits(&key(heading), word))).collect()
            };
            let exact = such(|key, word| key == word);
            if exact.is_empty() { such(|key, word| key.starts_with(word) || key.ends_with(word)) } else { exact }
        };
        let [changes, adjusted, unadjusted, others] =
            [&CHANGES[..], &ADJUSTED, &UNADJUSTED, &OTHER_STATISTICS].map(headed);
        if adjusted.is_empty() && unadjusted.is_empty() && others.is_empty() {
            let mut changes = numbers_of(frame)?;
            if matches!(&changes.columns()[..], [heading] if CHANGES.contains(&key(heading).as_str())) {
                changes = Table::new(changes.values().clone(), changes.rows(), [name])?;
            }
            return Ok(Self { adjusted_p: changes.values().map(|_| 0.0), changes, notes: Vec::new() });
        }
        let &[change] = &changes[..] else {
            let cause =
                format!("it holds the statistics of a test, and {} columns of log2 fold changes", changes.len());
            return Err(Error::data(cause, "give a file for each contrast, with one column log2FoldChange or logFC"));
        };
        frame.rows().check_unique("gene")?;
        let column = |values: Vec<f64>, heading: &str| {
            Table::new(DMatrix::from_vec(values.len(), 1, values), frame.rows(), [heading])
        };
        let changes = column(frame.numbers(change)?, name)?;
        let Some(heading) = adjusted.first().or(unadjusted.first()) else {
            let note = Note::warning(NoteKind::ReadAs, "it has no p-values, so the fold change alone decides");
            return Ok(Self { adjusted_p: changes.values().map(|_| 0.0), changes, notes: vec![note] });
        };
        let p_values = column(frame.numbers(heading)?, heading)?;
        p_values.check_entries("p-value", "from 0 to 1", |p| p.is_nan() || (0.0..=1.0).contains(&p))?;
        let mut adjusted_p = p_values.into_values();
        let mut notes = Vec::new();
        if adjusted_p.iter().all(|p| p.is_nan() || *p <= 0.1) {
            let message =
                "it lists only significant genes, so all others are unknown; export the results of every gene";
            notes.push(Note::warning(NoteKind::Unsuitable, message));
        }
        if adjusted.is_empty() {
            adjusted_p = DMatrix::from_vec(adjusted_p.len(), 1, q_values(adjusted_p.as_slice()));
            notes.push(Note::info(
                NoteKind::ReadAs,
                format!("{heading:?} is adjusted by the Benjamini-Hochberg procedure"),
            ));
        }
        Ok(Self { changes, adjusted_p, notes })
    }

    /// The log2 fold changes: a row for each gene, a column for each task, and NaN where one is unknown.
    pub fn table(&self) -> &Table {
        &self.changes
    }

    /// Notes on how the files were read, and warnings about their contents.
    pub fn notes(&self) -> &[Note] {
        &self.notes
    }

    /// Labels a gene as positive where its log2 fold change reaches `threshold` in that direction, with an adjusted
    /// p-value of at most `largest_p`. The labels keep the fold changes, as with [`Labels::with_fold_changes`].
    ///
    /// # Errors
    /// If the threshold is not above 0, `largest_p` is not from 0 to 1, or no label is known.
    pub fn labels(&self, threshold: f64, direction: Direction, largest_p: f64) -> Result<Labels> {
        setting::positive("threshold", threshold)?;
        setting::within("adjusted_p", largest_p, 0.0..=1.0)?;
        let label = |change: f64, p: f64| match change.is_nan() || p.is_nan() {
            true => f64::NAN,
            false => (direction.response(change) >= threshold && p <= largest_p).into(),
        };
        let labels = self.changes.values().zip_map(&self.adjusted_p, label);
        Labels::new(Table::new(labels, self.changes.rows(), self.changes.columns())?)?.with_fold_changes(&self.changes)
    }
}

fn key(heading: &str) -> String {
    heading.chars().filter(char::is_ascii_alphanumeric).collect::<String>().to_lowercase()
}

/// `heat` of `results/heat.csv.gz`.
fn stem(path: &Path) -> String {
    let name = cellmosaic_core::file_name(path);
    Path::new(name.trim_end_matches(".gz")).file_stem().unwrap_or_default().to_string_lossy().into()
}
