//! Matching gene names between datasets.

use std::collections::HashSet;
use std::path::Path;

use cellmosaic_core::{Names, Note, NoteKind};
use foldhash::fast::RandomState;

use crate::column::Cells;
use crate::names::{Join, loose_key};
use crate::{Column, Frame};

/// The key by which a gene is matched: its name, ignoring letter case, the dots that R substitutes, and the version
/// suffix of an Ensembl ID.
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

fn keys(names: &Names) -> HashSet<String, RandomState> {
    names.iter().map(|name| gene_key(name)).collect()
}

/// How many genes two lists have in common, however they are spelled.
#[doc(hidden)]
pub fn overlap(ours: &Names, theirs: &Names) -> usize {
    keys(ours).intersection(&keys(theirs)).count()
}

/// Whether [`overlap`] is above zero, which a few names usually show.
pub(super) fn share_any(ours: &Names, theirs: &Names) -> bool {
    ours.iter().take(8).any(|name| theirs.contains(name)) || overlap(ours, theirs) > 0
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
        let is_text = !matches!(column.cells, Cells::Numbers(_));
        let is_id = heading.to_ascii_lowercase().contains("id");
        if is_text && (is_id || column.numbers().is_err()) && column.distinct(half).len() == half {
            namings.push((Some(heading), names_from(column, &genes.rows)));
        }
    }
    namings
}

/// Every list of names for the genes: the row names, and the columns of symbols or IDs.
#[doc(hidden)]
pub fn gene_lists(genes: &Frame) -> Vec<Names> {
    namings(genes).into_iter().map(|(_, names)| names).collect()
}

/// The places of the first two namings that overlap most.
fn best_pair(ours: &[(Option<&str>, Names)], theirs: &[(Option<&str>, Names)]) -> [usize; 2] {
    let (mut best, mut most) = ([0, 0], 0);
    if ours.len() * theirs.len() == 1 {
        return best;
    }
    let their_keys: Vec<_> = theirs.iter().map(|(_, names)| keys(names)).collect();
    for (our_place, (_, names)) in ours.iter().enumerate() {
        let our_keys = keys(names);
        for (their_place, their_keys) in their_keys.iter().enumerate() {
            let shared = our_keys.intersection(their_keys).count();
            if shared > most {
                (best, most) = ([our_place, their_place], shared);
            }
        }
    }
    best
}

/// Renames the rows of both frames after the pair of columns that overlap most, in the spots' spelling.
pub(crate) fn harmonise_genes(spots: &mut Frame, source: &mut Frame) -> Vec<Note> {
    let (ours, theirs) = (namings(spots), namings(source));
    let [our_place, their_place] = best_pair(&ours, &theirs);
    let ((our_heading, our_names), (their_heading, their_names)) = (&ours[our_place], &theirs[their_place]);
    let join = Join::by_key(our_names, their_names, gene_key);
    let mut notes = Vec::from_iter(join.note("gene names"));
    notes.extend(other_species(our_names, their_names).map(|said| Note::warning(NoteKind::OtherSpecies, said)));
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

/// The species of most of these genes, where their names show it.
fn species(genes: &Names) -> Option<&'static str> {
    const BY_ID: [(&str, &str); 5] =
        [("ENSG0", "human"), ("ENSMUSG", "mouse"), ("ENSRNOG", "rat"), ("ENSDARG", "zebrafish"), ("FBgn", "fly")];
    let of_gene = |gene: &str| {
        let by_id = BY_ID.iter().find(|(prefix, _)| gene.starts_with(prefix)).map(|(_, species)| *species);
        by_id.or(match gene.as_bytes() {
            _ if gene.starts_with("ENS") => None,
            [b'A'..=b'Z', b'A'..=b'Z', ..] => Some("human"),
            [b'A'..=b'Z', b'a'..=b'z', ..] => Some("mouse or rat"),
            _ => None,
        })
    };
    let votes = Vec::from_iter(genes.iter().step_by(genes.len().div_ceil(200).max(1)).map(|gene| of_gene(gene)));
    let is_most = |species: &&str| 2 * votes.iter().filter(|vote| **vote == Some(species)).count() > votes.len();
    votes.iter().flatten().copied().find(is_most)
}

/// Says so if the genes of the spots and of the reference are named as those of two species are.
pub(super) fn other_species(spots: &Names, reference: &Names) -> Option<String> {
    let (ours, theirs) = (species(spots)?, species(reference)?);
    (!ours.contains(theirs) && !theirs.contains(ours)).then(|| {
        format!("by their genes' names the spots are of {ours}, and the reference of another species, {theirs}")
    })
}

/// As [`Names::distinct`], with a note on the repeats.
pub(crate) fn merge_repeats(names: &Names, notes: &mut Vec<Note>) -> (Names, Vec<usize>) {
    let ((unique, places), mut seen) = (names.distinct(), HashSet::<_, RandomState>::default());
    let repeats = names.iter().zip(&places).filter(|(_, place)| !seen.insert(**place)).map(|(name, _)| name).collect();
    notes.extend(Note::info(NoteKind::RepeatedNames, "repeats of a gene name, added to its first use").about(&repeats));
    (unique, places)
}

/// Excel turns MARCH1 and SEPT2 into dates, and MARC1 into the same one as MARCH1.
pub(crate) fn warn_of_dates(genes: &Names, path: &Path) -> Option<Note> {
    const MONTHS: [&str; 9] = ["feb", "mar", "mrz", "apr", "sep", "sept", "oct", "nov", "dec"];
    let is_number = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit());
    let is_month = |part: &str| MONTHS.iter().any(|month| part.eq_ignore_ascii_case(month));
    let are_named = 2 * genes.iter().filter(|name| name.starts_with(char::is_alphabetic)).count() > genes.len();
    let is_date = |name: &&String| {
        // R puts an X before a name that starts with a digit.
        let parts = name.trim_start_matches('X').split(['-', '/', '.', ' ']).filter(|part| !part.is_empty());
        let mut parts = parts.take(3);
        match [parts.next(), parts.next(), parts.next()] {
            [Some("date"), Some(_), _] => true,
            [Some(day), Some(month), _] if is_number(day) && is_month(month) => true,
            [Some(month), Some(day), None] => is_month(month) && is_number(day) && day.len() == 2,
            [Some(days), None, _] => {
                are_named && name.len() == 5 && days.parse().is_ok_and(|n: u32| (36_000..50_000).contains(&n))
            }
            [Some(first), Some(second), Some(third)] => [first, second, third].into_iter().all(is_number),
            _ => false,
        }
    };
    let message = "genes that a spreadsheet has turned into dates, which match nothing or the wrong gene";
    let note = Note::warning(NoteKind::Respelled, message).in_file(path).about(&genes.iter().filter(is_date).collect());
    note.map(|note| note.adding("restore their names, such as MARCH1 for 1-Mar"))
}
