//! Cutting spots into tiles, and genes into stripes and blocks.

use cellmosaic_core::{Counts, Groups};
use nalgebra::DMatrix;
use rayon::prelude::*;

/// Spots in a tile: three vectors of the widest instruction set.
pub(super) const TILE: usize = 48;
/// Genes in a block, chosen so that a block's counts, products and signatures share the first-level cache.
pub(super) const BLOCK: usize = 48;
/// Rows of a product that are made at once. With two vectors each, they just fit the registers of AVX2.
pub(super) const PANEL: usize = 6;

/// With fewer genes than this a phase is too noisy, and saves little beside the rest of a step.
const GENES_PER_PHASE: usize = 700;
const MOST_PHASES: usize = 16;

/// The most phases that leave every spot enough genes, and every gene some spots of each batch, in each.
pub(super) fn natural_phases(counts: &Counts, batches: &Groups) -> usize {
    let tiles_per_batch = counts.n_rows().div_ceil(TILE) / batches.n_groups().max(1);
    (counts.n_genes() / GENES_PER_PHASE).min(tiles_per_batch).clamp(1, MOST_PHASES)
}

#[derive(Debug)]
pub(super) struct Layout {
    pub(super) stripes: Vec<Stripe>,
    pub(super) tiles: Vec<Tile>,
}

/// The genes that one tile meets in one phase.
#[derive(Debug)]
pub(super) struct Stripe {
    pub(super) genes: Vec<usize>,
    pub(super) blocks: Vec<Block>,
    /// The index, among the blocks of all stripes, of the first here.
    pub(super) first_block: usize,
}

/// The signatures of up to `BLOCK` genes, padded with zeros and packed in the order in which each product reads them.
#[derive(Debug)]
pub(super) struct Block {
    /// For each panel of genes, for each type.
    pub(super) forward: Vec<[f32; PANEL]>,
    /// For each panel of types, for each gene.
    pub(super) backward: Vec<[f32; PANEL]>,
}

/// Up to `TILE` spots of one batch, and their non-zero counts block by block.
#[derive(Debug)]
pub(super) struct Tile {
    pub(super) spots: Vec<usize>,
    pub(super) batch: usize,
    starts: Vec<usize>,
    /// The gene within its block, and the spot within the tile.
    places: Vec<[u8; 2]>,
    counts: Vec<f32>,
}

impl Layout {
    pub(super) fn new(counts: &Counts, batches: &Groups, signatures: &DMatrix<f64>, phases: usize) -> Self {
        // Dealing the genes out from the most to the least counted gives every stripe a like share of the evidence.
        let totals = counts.gene_totals();
        let mut ranked = Vec::from_iter(0..counts.n_genes());
        ranked.sort_by(|&left, &right| totals[right].total_cmp(&totals[left]));

        let (mut stripes, mut slot_of, mut n_blocks) = (Vec::new(), vec![0; ranked.len()], 0);
        for stripe in 0..phases {
            let mut genes: Vec<usize> = ranked.iter().copied().skip(stripe).step_by(phases).collect();
            genes.sort_unstable();
            genes.iter().enumerate().for_each(|(index, &gene)| slot_of[gene] = n_blocks * BLOCK + index);
            let blocks: Vec<Block> = genes.chunks(BLOCK).map(|genes| Block::new(signatures, genes)).collect();
            let first_block = n_blocks;
            n_blocks += blocks.len();
            stripes.push(Stripe { genes, blocks, first_block });
        }
        let members = batches.members();
        let groups =
            members.iter().enumerate().flat_map(|(batch, spots)| spots.chunks(TILE).map(move |spots| (batch, spots)));
        let tile = |(batch, spots)| Tile::new(counts, spots, batch, &slot_of, n_blocks);
        Self { stripes, tiles: Vec::from_iter(groups).into_par_iter().map(tile).collect() }
    }
}

impl Block {
    fn new(signatures: &DMatrix<f64>, genes: &[usize]) -> Self {
        let types = signatures.ncols();
        let at = |gene, kind| genes.get(gene).and_then(|&gene| signatures.get((gene, kind))).map_or(0.0, |&v| v as f32);
        let pack = |rows: usize, depth: usize, entry: &dyn Fn(usize, usize) -> f32| {
            let places = (0..rows).step_by(PANEL).flat_map(|first| (0..depth).map(move |inner| (first, inner)));
            places.map(|(first, inner)| std::array::from_fn(|row| entry(first + row, inner))).collect()
        };
        Self { forward: pack(BLOCK, types, &at), backward: pack(types, BLOCK, &|kind, gene| at(gene, kind)) }
    }
}

impl Tile {
    fn new(counts: &Counts, spots: &[usize], batch: usize, slot_of: &[usize], n_blocks: usize) -> Self {
        let mut starts = vec![0; n_blocks + 1];
        spots.iter().flat_map(|&spot| counts.row(spot)).for_each(|(gene, _)| starts[slot_of[gene] / BLOCK + 1] += 1);
        (0..n_blocks).for_each(|block| starts[block + 1] += starts[block]);
        let (mut next, mut places, mut values) =
            (starts.clone(), vec![[0; 2]; starts[n_blocks]], vec![0.0; starts[n_blocks]]);
        for (lane, &spot) in spots.iter().enumerate() {
            for (gene, count) in counts.row(spot) {
                let at = &mut next[slot_of[gene] / BLOCK];
                (places[*at], values[*at]) = ([(slot_of[gene] % BLOCK) as u8, lane as u8], count);
                *at += 1;
            }
        }
        Self { spots: spots.to_vec(), batch, starts, places, counts: values }
    }

    /// The `(gene within the block, spot within the tile, count)` of each non-zero of one block.
    #[inline(always)]
    pub(super) fn entries(&self, block: usize) -> impl Iterator<Item = (usize, usize, f32)> + '_ {
        let span = self.starts[block]..self.starts[block + 1];
        let entries = self.places[span.clone()].iter().zip(&self.counts[span]);
        entries.map(|(&[gene, lane], &count)| (gene.into(), lane.into(), count))
    }
}
