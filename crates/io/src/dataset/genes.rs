//! Giving equal genes equal names.

use std::collections::{HashMap, HashSet};

use cellmosaic_core::{Names, Note};

use crate::frame::Cells;
use crate::names::{Join, loose_key};
use crate::{Column, Frame};

/// What a gene is matched by: its name, without letter case, R's dots or the version of an Ensembl ID.
///
/// ```
/// use cellmosaic_io::gene_key;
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
pub(crate) fn overlap(ours: &Names, theirs: &Names) -> usize {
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
pub(crate) fn gene_lists(genes: &Frame) -> Vec<Names> {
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
        notes.insert(0, Note::info(format!("genes are matched by the spots' {ours} and the reference's {theirs}")));
    }
    (spots.rows, source.rows) = (our_names.clone(), join.respell(our_names, their_names));
    notes
}

/// The different names in the order they first appear, and the place of each name among them.
pub(crate) fn merge_repeats(names: &Names, notes: &mut Vec<Note>) -> (Names, Vec<u32>) {
    let (mut first_place, mut unique, mut repeats) = (HashMap::new(), Vec::new(), Vec::new());
    let mut places = Vec::with_capacity(names.len());
    for name in names.iter() {
        let place = *first_place.entry(name).or_insert(unique.len());
        if place == unique.len() { &mut unique } else { &mut repeats }.push(name);
        places.push(place as u32);
    }
    notes.extend(Note::info("repeats of a gene name, added to its first use").about(&repeats.into()));
    (unique.into(), places)
}
