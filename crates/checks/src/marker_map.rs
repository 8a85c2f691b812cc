//! The counts of each type's marker genes in every spot, to compare with its proportions.

use cellmosaic_core::{Counts, Names, large_zeros};
use nalgebra::DMatrix;
use rayon::prelude::*;

const SPOTS_AT_ONCE: usize = 2048;

/// Spots × lists: the counts of the genes of the list, per thousand counts of the spot.
pub(crate) fn marker_counts(counts: &Counts, lists: &[Names]) -> DMatrix<f64> {
    // Slot 0 is for the genes of no list, so that a row's markers are picked out without a branch.
    let mut slots = vec![0; counts.n_genes()];
    let mut columns_of = vec![Vec::new()];
    let lookup = counts.genes().lookup();
    for (column, list) in lists.iter().enumerate() {
        for &gene in list.iter().filter_map(|gene| lookup.get(gene.as_str())) {
            if slots[gene] == 0 {
                slots[gene] = columns_of.len() as u32;
                columns_of.push(Vec::new());
            }
            columns_of[slots[gene] as usize].push(column);
        }
    }

    let n_spots = counts.n_rows();
    let mut shares = large_zeros(n_spots * lists.len());
    let mut tiles = Vec::from_iter((0..n_spots.div_ceil(SPOTS_AT_ONCE)).map(|_| Vec::new()));
    for column in shares.chunks_mut(n_spots.max(1)) {
        tiles.iter_mut().zip(column.chunks_mut(SPOTS_AT_ONCE)).for_each(|(tile, part)| tile.push(part));
    }
    tiles.into_par_iter().enumerate().for_each(|(tile, mut columns): (usize, Vec<&mut [f64]>)| {
        let mut found = vec![(0, 0.0); counts.n_genes() + 1];
        for (row, spot) in (tile * SPOTS_AT_ONCE..n_spots).take(SPOTS_AT_ONCE).enumerate() {
            let (mut n_found, mut total) = (0, 0.0);
            for (gene, count) in counts.row(spot) {
                found[n_found] = (slots[gene], count);
                n_found += usize::from(slots[gene] > 0);
                total += count;
            }
            for &(slot, count) in found[..n_found].iter().filter(|(_, count)| *count > 0.0) {
                columns_of[slot as usize]
                    .iter()
                    .for_each(|&column| columns[column][row] += f64::from(1000.0 * count / total));
            }
        }
    });
    DMatrix::from_vec(n_spots, lists.len(), shares)
}

#[cfg(test)]
mod tests {
    use nalgebra::dmatrix;

    use super::*;

    #[test]
    fn a_gene_counts_for_every_list_that_has_it() {
        let counts = Counts::from_dense(&dmatrix![1.0, 2.0, 5.0; 0.0, 0.0, 0.0], ["a", "b"], ["x", "y", "z"]).unwrap();
        let shares = marker_counts(&counts, &[["x", "y"].into(), ["y", "absent"].into()]);
        assert_eq!(shares, dmatrix![375.0, 250.0; 0.0, 0.0]);
    }
}
