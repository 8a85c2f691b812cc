//! Choosing genes, spots and cells in ways that do not depend on the order they came in.

use cellmosaic_core::{Counts, Matched, Names, Note, NoteKind, Result, Signatures, Spots};
use cellmosaic_normalize::{FoldChange, Markers};
use cellmosaic_numeric::Operator;
use nalgebra::DMatrix;

/// A type with fewer markers than this is given its next best genes, or it could never be found.
const FEWEST_MARKERS: usize = 3;

/// The genes that mark each type, best first, as indices into the signatures.
pub(crate) struct MarkerLists {
    pub(crate) by_type: Vec<Vec<usize>>,
    pub(crate) note: Option<Note>,
}

impl MarkerLists {
    /// The markers that pass `usable`, topped up by fold change for each type that has too few.
    pub(crate) fn new(markers: &Markers, signatures: &Signatures, usable: impl Fn(usize) -> bool) -> Result<Self> {
        let usable_of = |markers: &Markers, cell_type| -> Vec<usize> {
            markers.of_type(cell_type).iter().map(|marker| marker.gene).filter(|&gene| usable(gene)).collect()
        };
        let mut by_type: Vec<_> = (0..signatures.n_types()).map(|cell_type| usable_of(markers, cell_type)).collect();
        let short: Vec<usize> = (0..by_type.len()).filter(|&index| by_type[index].len() < FEWEST_MARKERS).collect();
        if !short.is_empty() {
            let pseudocount = 0.1 * signatures.values().mean();
            let ranked = FoldChange { pseudocount, least_mean: 0.0, least_log_fold: f64::MIN }.markers(signatures)?;
            for &cell_type in &short {
                let list = &mut by_type[cell_type];
                let others = usable_of(&ranked, cell_type).into_iter().filter(|gene| !list.contains(gene));
                list.extend(others.take(FEWEST_MARKERS - list.len()).collect::<Vec<_>>());
            }
        }
        let message = format!("types with under {FEWEST_MARKERS} marker genes, given their next best genes");
        Ok(Self {
            by_type,
            note: Note::warning(NoteKind::WeakTypes, message).about(&signatures.types().select(&short)),
        })
    }

    /// The union of each type's best `count`, sorted by name.
    pub(crate) fn union(&self, count: usize, genes: &Names) -> Vec<usize> {
        by_name(genes, self.by_type.iter().flat_map(|list| list.iter().take(count)).copied())
    }
}

/// `indices` sorted by their names, without repeats.
pub(crate) fn by_name(names: &Names, indices: impl IntoIterator<Item = usize>) -> Vec<usize> {
    let mut indices = Vec::from_iter(indices);
    indices.sort_unstable_by_key(|&index| &names[index]);
    indices.dedup();
    indices
}

/// At most `count` of `rows`, evenly spread from the least total to the greatest.
pub(crate) fn spread_by_total(mut rows: Vec<usize>, totals: &[f64], names: &Names, count: usize) -> Vec<usize> {
    rows.sort_unstable_by(|&a, &b| totals[a].total_cmp(&totals[b]).then_with(|| names[a].cmp(&names[b])));
    let count = count.min(rows.len());
    (0..count).map(|place| rows[(2 * place + 1) * rows.len() / (2 * count)]).collect()
}

/// The counts of the matched spots in some of the matched genes.
pub(crate) fn counts_in(spots: &Spots, matched: &Matched, genes: &[usize]) -> Counts {
    let given: Vec<usize> = genes.iter().map(|&gene| matched.gene_indices()[gene]).collect();
    spots.counts().select(matched.spot_indices(), &given)
}

/// Matched spots × matched genes counts times `basis`, without a copy of the counts.
pub(crate) fn counts_times(spots: &Spots, matched: &Matched, basis: &DMatrix<f64>) -> DMatrix<f64> {
    let mut on_all_genes = DMatrix::zeros(spots.counts().n_genes(), basis.ncols());
    for (mut target, source) in on_all_genes.column_iter_mut().zip(basis.column_iter()) {
        matched.gene_indices().iter().zip(&source).for_each(|(&gene, &value)| target[gene] = value);
    }
    let product = spots.counts().matrix().times(&on_all_genes);
    if product.nrows() == matched.n_spots() { product } else { product.select_rows(matched.spot_indices()) }
}

/// A warning if the genes cannot determine the weights of all the types.
pub(crate) fn dependence_note(gram: &DMatrix<f64>) -> Option<Note> {
    let message = "some signatures are mixtures of the others on the genes used, so their proportions are not \
                   identifiable; merge those types or measure more genes";
    (cellmosaic_numeric::regularized(gram) != *gram).then(|| Note::warning(NoteKind::SimilarTypes, message))
}
