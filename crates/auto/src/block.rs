//! The sweep of [`kernel`](crate::kernel) for counts with few zeros, which it is quicker not to skip.
//!
//! Many spots (or genes) lie side by side in the SIMD lanes, so each entry of the table is read once for all of them.

use cellmosaic_numeric::simd::{Lanes, Simd, WithSimd, dispatch};

use crate::gathered::Gathered;
use crate::kernel::{Entries, LEAST_MEAN};
use crate::rows::{COLUMNS, Rows};

/// The spots or genes of a block. They fill a whole number of the groups of vectors below, under every instruction set.
pub(crate) const MEMBERS: usize = 48;
/// The rows of the table whose means, or the columns whose gradients, are summed at once.
const ROWS: usize = 6;
/// The rows of the table whose ratios stay in the first-level cache.
const CACHED_ROWS: usize = 10 * ROWS;

/// One number for each member.
#[derive(Clone, Copy)]
#[repr(align(64))]
struct Across([f32; MEMBERS]);

const ZEROS: Across = Across([0.0; MEMBERS]);

/// The values of up to [`MEMBERS`] spots or genes, zeros included.
pub(crate) struct Block(Vec<Across>);

/// What one thread's sweeps read and write.
#[derive(Default)]
pub(crate) struct Workspace {
    pub(crate) gathered: Gathered,
    weights: Vec<Across>,
    gradients: Vec<Across>,
    means: Vec<Across>,
}

impl Block {
    /// The block of `members`, if that is the quicker way to sweep them over a table of this length and width.
    pub(crate) fn of<'a>(members: impl Iterator<Item = &'a Entries> + Clone, len: usize, width: usize) -> Option<Self> {
        if !Self::pays(members.clone().map(|entries| entries.indices.len()).sum(), len, width) {
            return None;
        }
        let mut block = Self(vec![ZEROS; len.next_multiple_of(ROWS)]);
        block.fill(members);
        Some(block)
    }

    /// Writes the non-zeros of `members` over what is there.
    pub(crate) fn fill<'a>(&mut self, members: impl Iterator<Item = &'a Entries>) {
        for (member, entries) in members.enumerate() {
            entries.iter().for_each(|(index, value)| self.0[index].0[member] = value);
        }
    }

    /// Whether a block is swept sooner than this many non-zeros.
    pub(crate) fn pays(stored: usize, len: usize, width: usize) -> bool {
        let all = MEMBERS * len;
        // A stored entry costs about twice as much for each state, and twenty states' worth to find.
        2 * stored * (width + 20) >= all * (width + 3) && 4 * stored >= all
    }

    /// Finds every member's means and gradient at the weights in `workspace`.
    pub(crate) fn sweep(&self, table: &Rows, workspace: &mut Workspace) {
        dispatch(self.prepare(table, workspace));
    }

    fn prepare<'a>(&'a self, table: &'a Rows, workspace: &'a mut Workspace) -> Sweep<'a> {
        workspace.gradients.clear();
        workspace.gradients.resize(table.width().next_multiple_of(COLUMNS), ZEROS);
        workspace.means.resize(self.0.len(), ZEROS);
        Sweep { values: &self.0, table, workspace }
    }
}

impl Workspace {
    /// Gives a member one weight for each column of the table.
    pub(crate) fn set_weights(&mut self, member: usize, weights: &[f32]) {
        self.weights.resize(weights.len(), ZEROS);
        self.weights.iter_mut().zip(weights).for_each(|(all, &weight)| all.0[member] = weight);
    }

    pub(crate) fn copy_gradient(&self, member: usize, gradient: &mut [f32]) {
        gradient.iter_mut().zip(&self.gradients).for_each(|(value, all)| *value = all.0[member]);
    }

    pub(crate) fn copy_means(&self, member: usize, indices: &[u32], means: &mut [f32]) {
        means.iter_mut().zip(indices).for_each(|(mean, &index)| *mean = self.means[index as usize].0[member]);
    }
}

struct Sweep<'a> {
    values: &'a [Across],
    table: &'a Rows,
    workspace: &'a mut Workspace,
}

impl WithSimd for Sweep<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        // Twelve sums and their three terms leave AVX2 one register. With none to spare, some builds spill a sum.
        if S::F32_LANES < 16 { self.run::<S, 2>(simd) } else { self.run::<S, 3>(simd) }
    }
}

impl Sweep<'_> {
    #[inline(always)]
    fn run<S: Simd, const V: usize>(self, simd: S) {
        let (Workspace { weights, gradients, means, .. }, table) = (self.workspace, self.table);
        let split = gradients.len() / ROWS * ROWS;
        let mut ratios = [ZEROS; CACHED_ROWS];
        let stretches = self.values.chunks(CACHED_ROWS).zip(means.chunks_mut(CACHED_ROWS));
        for (start, (values, means)) in (0..).step_by(CACHED_ROWS).zip(stretches) {
            find_means::<S, V>(simd, table, start, weights, means);
            for ((ratios, values), means) in ratios.iter_mut().zip(values).zip(&*means) {
                for vector in 0..MEMBERS / S::F32_LANES {
                    let at = vector * S::F32_LANES;
                    let mean = Lanes::load(simd, &means.0[at..]) + LEAST_MEAN;
                    (Lanes::load(simd, &values.0[at..]) / mean).store(&mut ratios.0[at..]);
                }
            }
            let ratios = &ratios[..values.len()];
            add_gradients::<S, ROWS, V>(simd, table, [start, 0], ratios, &mut gradients[..split]);
            add_gradients::<S, COLUMNS, 3>(simd, table, [start, split], ratios, &mut gradients[split..]);
        }
    }
}

/// The means at the rows of the table from `start`, summed `V` vectors of members at a time.
#[inline(always)]
fn find_means<S: Simd, const V: usize>(simd: S, table: &Rows, start: usize, weights: &[Across], means: &mut [Across]) {
    let last = table.len() - 1;
    for group in 0..MEMBERS / (V * S::F32_LANES) {
        let at = group * V * S::F32_LANES;
        for (index, means) in means.as_chunks_mut::<ROWS>().0.iter_mut().enumerate() {
            let (mut rows, mut sums) = ([&[][..]; ROWS], [[Lanes::splat(simd, 0.0); V]; ROWS]);
            for (offset, row) in rows.iter_mut().enumerate() {
                // Past the table's end the values are zero, so any row serves.
                *row = &table.padded_row(last.min(start + index * ROWS + offset))[..weights.len()];
            }
            for (column, weights) in weights.iter().enumerate() {
                add_products(simd, &mut sums, rows.map(|row| &row[column]), &weights.0[at..]);
            }
            for (means, sums) in means.iter_mut().zip(&sums) {
                for (vector, sum) in sums.iter().enumerate() {
                    sum.store(&mut means.0[at + vector * S::F32_LANES..]);
                }
            }
        }
    }
}

/// Adds the table from a row and column on, each row times its ratios, to `gradients`, `N` columns at a time.
#[inline(always)]
fn add_gradients<S: Simd, const N: usize, const V: usize>(
    simd: S,
    table: &Rows,
    [start, first_column]: [usize; 2],
    ratios: &[Across],
    gradients: &mut [Across],
) {
    let rows = table.values()[start * table.stride()..].chunks_exact(table.stride());
    for group in 0..MEMBERS / (V * S::F32_LANES) {
        let at = group * V * S::F32_LANES;
        for (index, gradients) in gradients.as_chunks_mut::<N>().0.iter_mut().enumerate() {
            let mut sums = [[Lanes::splat(simd, 0.0); V]; N];
            for (row, ratios) in rows.clone().zip(ratios) {
                add_products(simd, &mut sums, row[first_column..].as_chunks().0[index].each_ref(), &ratios.0[at..]);
            }
            for (gradient, sums) in gradients.iter_mut().zip(&sums) {
                for (vector, sum) in sums.iter().enumerate() {
                    sum.add_to(&mut gradient.0[at + vector * S::F32_LANES..]);
                }
            }
        }
    }
}

/// Adds each of `factors` times the first vectors of `across` to its row of `sums`.
#[inline(always)]
fn add_products<S: Simd, const N: usize, const V: usize>(
    simd: S,
    sums: &mut [[Lanes<S>; V]; N],
    factors: [&f32; N],
    across: &[f32],
) {
    let mut vectors = [Lanes::splat(simd, 0.0); V];
    for (index, vector) in vectors.iter_mut().enumerate() {
        *vector = Lanes::load(simd, &across[index * S::F32_LANES..]);
    }
    for row in 0..N {
        let factor = Lanes::splat(simd, *factors[row]);
        for vector in 0..V {
            sums[row][vector] = vectors[vector].mul_add(factor, sums[row][vector]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::sweep;
    use crate::kernel::tests::{row, table};

    fn members(count: usize, len: usize, one_in: usize) -> Vec<Entries> {
        let member = |member: usize| {
            let (mut entries, stored) =
                (Entries::default(), (0..len).filter(|at| (at + member).is_multiple_of(one_in)));
            stored.for_each(|index| entries.push(index, 1.0 + (index * member % 7) as f32));
            entries
        };
        (0..count).map(member).collect()
    }

    #[test]
    fn a_block_matches_the_sweep_over_non_zeros() {
        let mut workspace = Workspace::default();
        for (len, width, count) in [(2, 1, MEMBERS), (63, 13, 40), (64, 16, MEMBERS), (131, 37, 47), (70, 3, 30)] {
            let (table, members) = (table(len, width), members(count, len, 2));
            let weights = |member| row(&Vec::from_iter((0..width).map(|state| 1.0 / (1 + state + member) as f32)));
            (0..count).for_each(|member| workspace.set_weights(member, &weights(member)[..width]));
            Block::of(members.iter(), len, width).unwrap().sweep(&table, &mut workspace);
            for (member, entries) in members.iter().enumerate() {
                let (mut gradient, mut means) = (weights(0), Vec::new());
                sweep(&table, entries, &weights(member), &mut gradient, &mut means);
                let mut found = [vec![0.0; gradient.len()], vec![0.0; means.len()]];
                workspace.copy_gradient(member, &mut found[0]);
                workspace.copy_means(member, &entries.indices, &mut found[1]);
                // Only the order of single-precision sums differs.
                let close = |(found, expected): (f32, f32)| (found - expected).abs() <= 1e-5 * expected;
                assert!(found.concat().into_iter().zip([gradient, means].concat()).all(close), "{len} {width}");
            }
        }
    }

    #[test]
    fn every_number_of_lanes_gives_the_same_sweep() {
        fn gradients(simd: impl Simd) -> Vec<f32> {
            let (table, members, workspace) = (table(70, 9), members(MEMBERS, 70, 2), &mut Workspace::default());
            (0..MEMBERS).for_each(|member| workspace.set_weights(member, &[1.0 + member as f32; 9]));
            let block = Block::of(members.iter(), 70, 9).unwrap();
            simd.vectorize(block.prepare(&table, workspace));
            workspace.gradients.iter().flat_map(|all| all.0).collect()
        }
        let expected = gradients(pulp::Scalar::new());
        assert!(expected[..9 * MEMBERS].iter().all(|&value| value > 0.0));
        for found in [gradients(pulp::Scalar128b), gradients(pulp::Scalar256b), gradients(pulp::Scalar512b)] {
            assert!(found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() <= 1e-5 * expected));
        }
    }

    #[test]
    fn sparse_or_few_members_make_no_block() {
        assert!(Block::of(members(MEMBERS, 100, 10).iter(), 100, 8).is_none());
        assert!(Block::of(members(3, 100, 1).iter(), 100, 8).is_none());
    }
}
