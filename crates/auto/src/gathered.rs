//! The sweep of [`kernel`](crate::kernel) for a shallow spot that takes many steps.
//!
//! The table's rows for the spot's genes are copied once, transposed. Its non-zeros then lie side by side in the SIMD
//! lanes, so a step follows no indices and spends nothing on padding between the states.

use cellmosaic_numeric::simd::{Lanes, MOST_LANES, Simd, WithSimd, dispatch};

use crate::kernel::{Entries, LEAST_MEAN};
use crate::products::Selected;
use crate::rows::{Aligned, Rows};

/// One spot's part of a table.
#[derive(Default)]
pub(crate) struct Gathered {
    /// States × entries. This and the next three are padded to whole vectors of entries.
    rates: Aligned,
    values: Aligned,
    means: Aligned,
    ratios: Aligned,
    /// The indices of the states, in order.
    states: Vec<u32>,
}

impl Gathered {
    /// Takes the rows of `table` for these entries.
    pub(crate) fn load(&mut self, table: &Rows, entries: &Entries) {
        dispatch(Load { gathered: self, table, entries });
    }

    /// Adds the gradient at `weights` to `gradient`. Both are padded rows.
    pub(crate) fn add_gradient(&mut self, weights: &[f32], gradient: &mut [f32]) {
        dispatch(Sweep { gathered: self, weights, gradient });
    }

    /// The fitted mean of each entry, as of the last sweep.
    pub(crate) fn copy_means(&self, means: &mut [f32]) {
        means.copy_from_slice(&self.means[..means.len()]);
    }
}

struct Load<'a> {
    gathered: &'a mut Gathered,
    table: &'a Rows,
    entries: &'a Entries,
}

impl WithSimd for Load<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Self { gathered: Gathered { rates, values, means, ratios, states }, table, entries } = self;
        let (len, lanes) = (entries.indices.len().next_multiple_of(S::F32_LANES), S::F32_LANES);
        rates.set_len(table.stride() * len);
        [&mut *values, means, ratios].into_iter().for_each(|row| row.set_len(len));
        values[..entries.values.len()].copy_from_slice(&entries.values);
        values[entries.values.len()..].fill(0.0);
        if states.len() != table.width() {
            *states = Vec::from_iter(0..table.width() as u32);
        }
        for (group, indices) in entries.indices.chunks(lanes).enumerate() {
            let mut rows = [&[][..]; MOST_LANES];
            for (lane, row) in rows[..lanes].iter_mut().enumerate() {
                // Past the last entry the values are zero, so any row serves.
                *row = table.padded_row(indices[lane.min(indices.len() - 1)] as usize);
            }
            for first in (0..table.width()).step_by(lanes) {
                let mut square = [Lanes::splat(simd, 0.0); MOST_LANES];
                for lane in 0..lanes {
                    square[lane] = Lanes::load(simd, &rows[lane][first..]);
                }
                let (square, rates) = (Lanes::transpose(square), &mut rates[first * len + group * lanes..]);
                for lane in 0..lanes {
                    square[lane].store(&mut rates[lane * len..]);
                }
            }
        }
    }
}

struct Sweep<'a> {
    gathered: &'a mut Gathered,
    weights: &'a [f32],
    gradient: &'a mut [f32],
}

impl WithSimd for Sweep<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let Gathered { rates, values, means, ratios, states } = self.gathered;
        let (values, means, ratios) = (&values[..], &mut means[..], &mut ratios[..]);
        let by_state = Selected { table: rates, stride: values.len() as u32, indices: states };
        means.fill(0.0);
        by_state.add_multiples(simd, self.weights, means);
        for at in (0..values.len()).step_by(S::F32_LANES) {
            (Lanes::load(simd, &values[at..]) / (Lanes::load(simd, &means[at..]) + LEAST_MEAN))
                .store(&mut ratios[at..]);
        }
        by_state.add_inner_products(simd, ratios, self.gradient);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::kernel::tests::check_sweep;

    #[test]
    fn a_gathered_sweep_matches_plain_loops_at_every_width_and_length() {
        let mut gathered = Gathered::default();
        check_sweep(|table, entries, weights| {
            let (mut gradient, mut means) = (vec![0.0; weights.len()], vec![0.0; entries.indices.len()]);
            gathered.load(table, entries);
            gathered.add_gradient(weights, &mut gradient);
            gathered.copy_means(&mut means);
            (gradient, means)
        });
    }
}
