//! The signatures of CARD, and the genes that it fits.

use std::collections::HashSet;

use cellmosaic_core::{Counts, Error, Matched, Names, Reference, Result, Scale, Signatures, Sources, Spots};
use cellmosaic_normalize::{FoldChange, Moments, Transform};
use cellmosaic_numeric::stats;
use nalgebra::DMatrix;

use crate::selection::MarkerLists;

/// The signatures as given, unless the reference has several batches: then each batch of a type weighs the same.
pub(super) fn signatures(sources: &Sources) -> Result<Signatures> {
    let given = sources.signatures();
    let Some(reference) = sources.reference().filter(|reference| reference.batches().n_groups() > 1) else {
        return Ok(given.clone());
    };
    let (counts, batches) = (reference.counts(), reference.batches());
    let mut basis = DMatrix::zeros(given.n_genes(), given.n_types());
    for (mut column, mut cells) in basis.column_iter_mut().zip(reference.labels().members()) {
        cells.retain(|&cell| counts.row(cell).any(|(_, count)| count > 0.0));
        cells.sort_by_key(|&cell| batches.codes()[cell]);
        let (mut cell_size, mut n_batches) = (0.0, 0.0_f64);
        for batch in cells.chunk_by(|&first, &second| batches.codes()[first] == batches.codes()[second]) {
            let entries = || batch.iter().flat_map(|&cell| counts.row(cell));
            let total: f64 = entries().map(|(_, count)| f64::from(count)).sum();
            entries().for_each(|(gene, count)| column[gene] += f64::from(count) / total);
            cell_size += total / batch.len() as f64;
            n_batches += 1.0;
        }
        column *= cell_size / n_batches.max(1.0).powi(2);
    }
    Ok(Signatures::new(basis, given.genes(), given.types())?
        .with_scale(given.scale())
        .with_notes(given.notes().to_vec()))
}

/// The matched genes that mark a type, are seen on the slide and are not among the noisiest; and each type's list.
pub(super) fn informative_genes(
    spots: &Spots,
    matched: &Matched,
    sources: &Sources,
    least_log_fold: f64,
) -> Result<(Vec<usize>, MarkerLists)> {
    let signatures = matched.signatures();
    let given = Moments::of_members(spots.counts(), &[matched.spot_indices().to_vec()], Transform::Raw);
    // More than five spots, or a twentieth of a small slide.
    let least_share = ((matched.n_spots() / 20).min(5) as f64 + 0.5) / matched.n_spots() as f64;
    let is_usable = |gene: usize| given.detected[matched.gene_indices()[gene]] > least_share;
    let mut markers = FoldChange { least_log_fold, ..FoldChange::default() }.markers(signatures)?.filter(is_usable);
    let mut noisy = HashSet::new();
    if let Some(reference) = sources.reference() {
        noisy = noisiest(reference, signatures.genes(), &markers.genes())?;
        markers = markers.filter(|gene| !noisy.contains(&gene));
    }
    let lists = MarkerLists::new(&markers, signatures, |gene| is_usable(gene) && !noisy.contains(&gene))?;
    let mut genes = lists.union(usize::MAX, signatures.genes());
    genes.sort_unstable();
    Ok((genes, lists))
}

/// The hundredth of `candidates` whose variance over mean, averaged over the types, is highest.
fn noisiest(reference: &Reference, names: &Names, candidates: &[usize]) -> Result<HashSet<usize>> {
    /// Among fewer, the one gene that would go is no outlier, and may be a type's only marker.
    const FEWEST_CANDIDATES: usize = 20;
    if candidates.len() < FEWEST_CANDIDATES {
        return Ok(HashSet::new());
    }
    let genes = reference.counts().genes().locate(&names.select(candidates), "genes of the reference")?;
    let (labels, counts) = (reference.labels(), reference.counts());
    let (moments, sizes) = (Moments::of(counts, labels, Transform::Raw), labels.sizes());
    let dispersion = |&gene: &usize| {
        let types = (0..sizes.len()).filter(|&index| sizes[index] > 1 && moments.means[(gene, index)] > 0.0);
        stats::mean(&Vec::from_iter(types.map(|index| moments.variances[(gene, index)] / moments.means[(gene, index)])))
    };
    let dispersions: Vec<f64> = genes.iter().map(dispersion).collect();
    let limit = stats::quantile(&mut dispersions.clone(), 0.99);
    Ok(candidates
        .iter()
        .zip(dispersions)
        .filter(|(_, dispersion)| *dispersion > limit)
        .map(|(&gene, _)| gene)
        .collect())
}

/// `genes` × types: 1 where the gene is in the type's list.
pub(super) fn marks(lists: &MarkerLists, genes: &[usize], n_genes: usize) -> DMatrix<f64> {
    let mut marks = DMatrix::zeros(n_genes, lists.by_type.len());
    for (mut column, list) in marks.column_iter_mut().zip(&lists.by_type) {
        list.iter().for_each(|&gene| column[gene] = 1.0);
    }
    marks.select_rows(genes)
}

/// Signatures on `genes` that are 1 where a gene is in a type's list, whatever its case.
pub(super) fn from_lists(markers: &[(String, Names)], genes: &Names) -> Result<Signatures> {
    let capitals = |names: &Names| names.iter().map(|name| name.to_uppercase()).collect::<Vec<String>>();
    let lists: Vec<HashSet<String>> = markers.iter().map(|(_, list)| HashSet::from_iter(capitals(list))).collect();
    let (on_slide, types) = (capitals(genes), Names::from_iter(markers.iter().map(|(name, _)| name)));
    let marks =
        DMatrix::from_fn(genes.len(), lists.len(), |gene, list| f64::from(lists[list].contains(&on_slide[gene])));
    let listed: Vec<usize> = (0..genes.len()).filter(|&gene| marks.row(gene).sum() > 0.0).collect();
    if listed.is_empty() {
        let wanted: Names = markers.iter().flat_map(|(_, list)| list.iter()).collect();
        return Err(Error::NoSharedGenes { spots: genes.examples(), reference: wanted.examples() });
    }
    Ok(Signatures::new(marks.select_rows(&listed), genes.select(&listed), types)?.with_scale(Scale::Relative))
}

/// A basis for CARD-free to start from: each gene's total on the slide, mostly in the types that it marks.
pub(super) fn first_guess(marks: &DMatrix<f64>, counts: &Counts) -> DMatrix<f64> {
    const UNMARKED: f64 = 0.05;
    let totals = counts.gene_totals();
    let mut basis = marks.map_with_location(|gene, _, mark| totals[gene] * mark.max(UNMARKED));
    for (mut column, marks) in basis.column_iter_mut().zip(marks.column_iter()) {
        // A type none of whose markers is seen is absent.
        let scale = if marks.dot(&totals) > 0.0 { column.sum().recip() } else { 0.0 };
        column *= scale;
    }
    basis
}
