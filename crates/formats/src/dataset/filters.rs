//! Leaving out genes by name, and spots with few counts.

use std::path::Path;

use cellmosaic_core::{Counts, Names, Note, NoteKind};
use cellmosaic_files::InFile;
use glob::Pattern;

use super::genes::{gene_key, gene_lists};
use crate::sparse::Sparse;
use crate::{Error, Frame, Result};

/// The places of the genes that no pattern matches, under their `own` names or any in `var`.
pub(super) fn kept_genes(var: &Frame, own: &Names, patterns: &[String], notes: &mut Vec<Note>) -> Result<Vec<usize>> {
    let namings = Vec::from_iter(gene_lists(var).into_iter().chain([own.clone()]));
    let all = || namings.iter().flat_map(|names| names.iter().enumerate());
    let mut by_key = std::collections::HashMap::<_, Vec<_>>::new();
    all().for_each(|(gene, name)| by_key.entry(gene_key(name)).or_default().push(gene));
    let (mut is_dropped, mut unmatched) = (vec![false; own.len()], Vec::new());
    for pattern in patterns {
        let genes = if pattern.contains(['*', '?', '[']) || pattern.ends_with('-') {
            let glob = pattern.to_lowercase() + if pattern.ends_with('-') { "*" } else { "" };
            let glob = Pattern::new(&glob).map_err(|cause| {
                let cause = format!("{pattern:?} is not a pattern ({})", cause.msg);
                Error::needs_option(&var.path, cause, "give one such as RP[LS]*", "drop_genes")
            })?;
            all().filter(|(_, name)| glob.matches(&name.to_lowercase())).map(|(gene, _)| gene).collect()
        } else {
            by_key.get(&gene_key(pattern)).cloned().unwrap_or_default()
        };
        genes.iter().for_each(|&gene| is_dropped[gene] = true);
        unmatched.extend(genes.is_empty().then_some(pattern));
    }
    let (dropped, kept): (Vec<usize>, Vec<usize>) = (0..own.len()).partition(|&gene| is_dropped[gene]);
    if kept.is_empty() {
        return Err(Error::needs_option(&var.path, "every gene would be dropped", "name fewer", "drop_genes"));
    }
    notes.extend(Note::info(NoteKind::GenesLeftOut, "genes dropped as asked").about(&own.select(&dropped)));
    let note = Note::warning(NoteKind::NotUsed, "genes to drop that match none of its genes").in_file(&var.path);
    notes.extend(
        note.about(&unmatched.into()).map(|note| note.advising("end a prefix with * in what you give", "drop_genes")),
    );
    Ok(kept)
}

/// Empties the spots whose total is under `least`, so that nothing learns from them, and flags them.
pub(super) fn without_few(
    counts: Counts,
    least: u64,
    path: &Path,
    notes: &mut Vec<Note>,
) -> Result<(Counts, Vec<bool>)> {
    let (totals, rows, genes) = (counts.row_totals(), counts.rows().clone(), counts.genes().clone());
    let has_few = Vec::from_iter(totals.iter().map(|&total| total < least as f64));
    if !has_few.contains(&false) {
        let cause = format!("no spot has {least} counts, and the most is {}", totals.max());
        return Err(Error::needs_option(path, cause, "ask for fewer", "min_counts"));
    }
    let few = rows.iter().zip(&has_few).filter(|(_, has_few)| **has_few).map(|(name, _)| name).collect();
    notes
        .extend(Note::info(NoteKind::SpotsLeftOut, format!("spots with under {least} counts, not fitted")).about(&few));
    let mut lanes = Sparse::from(counts.into_matrix());
    lanes.empty_lanes(&has_few);
    Ok((Counts::new(lanes.into_matrix(), rows, genes).in_file(path)?, has_few))
}
