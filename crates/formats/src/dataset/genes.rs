//! Giving equal genes equal names.

use std::collections::HashSet;

use cellmosaic_core::{Names, Note, NoteKind};

use crate::frame::Cells;
use crate::names::{Join, loose_key};
use crate::{Column, Frame};

/// What a gene is matched by: its name, without letter case, R's dots or the version of an Ensembl ID.
///
/// ```
/// use cellmosaic_formats::gene_key;
///
/// assert_eq!(gene_key("HLA.DRA"), gene_key("Hla-dra"));
/// assert_eq!(gene_key("ENSG00000198851.9"), gene_key("ENSG00000198851"));
/// ```
pub fn gene_key(name: &str) -> String {
    let unversioned = name.split_once('.').filter(|(id, version)| {
        id.starts_with("ENS") && id.ends_with(|c: char| c.is_ascii_digit()) && version.parse::<u32>().is_ok()
    });
    loose_key(unversioned.map_or(name, |(id, _)| id))
}

fn keys(names: &Names) -> HashSet<String> {
    names.iter().map(|name| gene_key(name)).collect()
}

/// How many genes two lists have in common, however they are spelled.
#[doc(hidden)]
pub fn overlap(ours: &Names, theirs: &Names) -> usize {
    keys(ours).intersection(&keys(theirs)).count()
}

/// The labels of a column, with the row's own name where one is missing.
pub(super) fn names_from(column: &Column, rows: &Names) -> Names {
    column.labels().zip(rows.iter()).map(|(label, row)| label.map_or_else(|| row.clone(), String::from)).collect()
}

/// The row names, then each column that could name the genes, with its heading.
fn namings(genes: &Frame) -> Vec<(Option<&str>, Names)> {
    let half = genes.rows.len().div_ceil(2);
    let mut namings = vec![(None, genes.rows.clone())];
    for (heading, column) in genes.columns() {
        let is_text = !matches!(column.0, Cells::Numbers(_));
        let is_id = heading.to_ascii_lowercase().contains("id");
        if is_text && (is_id || column.numbers().is_err()) && column.distinct(half).len() == half {
            namings.push((Some(heading), names_from(column, &genes.rows)));
        }
    }
    namings
}

/// Every list of names that the genes go by.
#[doc(hidden)]
pub fn gene_lists(genes: &Frame) -> Vec<Names> {
    namings(genes).into_iter().map(|(_, names)| names).collect()
}

/// Renames the rows of both frames after the pair of columns that overlap most, in the spots' spelling.
pub(crate) fn harmonise_genes(spots: &mut Frame, source: &mut Frame) -> Vec<Note> {
    let (ours, theirs) = (namings(spots), namings(source));
    let their_keys: Vec<_> = theirs.iter().map(|(_, names)| keys(names)).collect();
    let (mut best, mut most) = ((&ours[0], &theirs[0]), 0);
    for our in &ours {
        let our_keys = keys(&our.1);
        for (their, their_keys) in theirs.iter().zip(&their_keys) {
            let shared = our_keys.intersection(their_keys).count();
            if shared > most {
                (best, most) = ((our, their), shared);
            }
        }
    }
    let ((our_heading, our_names), (their_heading, their_names)) = best;
    let join = Join::by_key(our_names, their_names, gene_key);
    let mut notes = Vec::from_iter(join.note("gene names"));
    if our_heading.or(*their_heading).is_some() {
        let shown = |heading: &Option<&str>| heading.map_or("row names".into(), |name| format!("column {name:?}"));
        let (ours, theirs) = (shown(our_heading), shown(their_heading));
        notes.insert(
            0,
            Note::info(
                NoteKind::ReadAs,
                format!("genes are matched by the spots' {ours} and the reference's {theirs}"),
            ),
        );
    }
    (spots.rows, source.rows) = (our_names.clone(), join.respell(our_names, their_names));
    notes
}

/// As [`Names::distinct`], with a note on the repeats.
pub(crate) fn merge_repeats(names: &Names, notes: &mut Vec<Note>) -> (Names, Vec<usize>) {
    let ((unique, places), mut seen) = (names.distinct(), HashSet::new());
    let repeats = names.iter().zip(&places).filter(|(_, place)| !seen.insert(**place)).map(|(name, _)| name).collect();
    notes.extend(Note::info(NoteKind::RepeatedNames, "repeats of a gene name, added to its first use").about(&repeats));
    (unique, places)
}
