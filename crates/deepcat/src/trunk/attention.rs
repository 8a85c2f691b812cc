//! Multi-head self-attention with its backward pass, for every token or for the summary token alone.

use cellmosaic_numeric::rows::{LEAST_LOGIT, add, dot};
use cellmosaic_numeric::simd::{Lanes, MOST_LANES, Simd, WithSimd, dispatch};
use cellmosaic_numeric::{View, ViewMut, multiply, multiply_add, multiply_scaled, vectorized};

use super::layers::{Affine, Layout, Mask, sized, zeroed};

/// The maps to queries, keys and values. The map that joins the heads belongs to the layer.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Attention {
    pub(crate) maps: [Affine; 3],
    pub(crate) heads: usize,
    width: usize,
    tokens: usize,
}

/// The output of [`Attention`], and what its backward pass needs.
#[derive(Debug, Default)]
pub(crate) struct Attended {
    pub(crate) output: Vec<f32>,
    /// Before dropout: sequences × heads × queries × [`Attention::stride`].
    pub(crate) shares: Vec<f32>,
    mapped: [Vec<f32>; 3],
    /// For the summary token: its rows of the input, the input with a column of ones, and the weighted inputs.
    first_rows: Vec<f32>,
    extended: Vec<f32>,
    pooled: Vec<f32>,
}

/// Buffers that outlive no call.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    kept: Vec<f32>,
    of_shares: Vec<f32>,
    of_mapped: [Vec<f32>; 3],
    of_pooled: Vec<f32>,
}

/// Row 0 of each sequence.
pub(crate) fn first_rows(rows: &[f32], tokens: usize, width: usize, first: &mut Vec<f32>) {
    first.clear();
    rows.chunks_exact(tokens * width).for_each(|sequence| first.extend_from_slice(&sequence[..width]));
}

/// Adds `first` to row 0 of each sequence.
pub(crate) fn add_to_first_rows(rows: &mut [f32], tokens: usize, width: usize, first: &[f32]) {
    rows.chunks_exact_mut(tokens * width).zip(first.chunks_exact(width)).for_each(|(rows, first)| add(rows, first));
}

impl Attention {
    pub(crate) fn new(layout: &mut Layout, width: usize, heads: usize, tokens: usize) -> Self {
        Self { maps: [(); 3].map(|()| layout.affine(width, width)), heads, width, tokens }
    }

    /// The distance between rows of shares, which are padded to whole vectors.
    pub(crate) fn stride(&self) -> usize {
        self.tokens.next_multiple_of(MOST_LANES)
    }

    fn head_width(&self) -> usize {
        self.width / self.heads
    }

    fn scale(&self) -> f32 {
        (self.head_width() as f32).sqrt().recip()
    }

    /// Where one sequence's columns for one head start; `block` counts heads through the sequences.
    fn start(&self, block: usize) -> usize {
        block / self.heads * self.tokens * self.width + block % self.heads * self.head_width()
    }

    fn head<'a>(&self, rows: &'a [f32], block: usize) -> View<'a, f32> {
        View::strided(&rows[self.start(block)..], self.tokens, self.head_width(), self.width, 1)
    }

    fn head_mut<'a>(&self, rows: &'a mut [f32], block: usize) -> ViewMut<'a, f32> {
        ViewMut::strided(&mut rows[self.start(block)..], self.tokens, self.head_width(), self.width, 1)
    }

    fn shares<'a>(&self, shares: &'a [f32]) -> View<'a, f32> {
        View::strided(shares, shares.len() / self.stride(), self.tokens, self.stride(), 1)
    }

    fn shares_mut<'a>(&self, shares: &'a mut [f32]) -> ViewMut<'a, f32> {
        let rows = shares.len() / self.stride();
        ViewMut::strided(shares, rows, self.tokens, self.stride(), 1)
    }

    /// The shares that dropout leaves.
    fn kept<'a>(&self, shares: &[f32], mask: Mask, kept: &'a mut Vec<f32>) -> View<'a, f32> {
        shares.clone_into(kept);
        mask.apply(kept);
        self.shares(kept)
    }

    /// Writes softmax(queries · keysᵀ / √head width).
    fn weigh(&self, queries: View<'_, f32>, keys: View<'_, f32>, shares: &mut [f32]) {
        multiply_scaled(self.shares_mut(shares), 0.0, self.scale(), queries, keys.t());
        dispatch(Softmax { rows: shares, len: self.tokens, stride: self.stride() });
    }

    /// The gradient of queries · keysᵀ, from that of the weighted values.
    fn weigh_back<'a>(
        &self,
        [upstream, values]: [View<'_, f32>; 2],
        shares: &[f32],
        mask: Mask,
        flow: &'a mut Vec<f32>,
    ) -> View<'a, f32> {
        let (flow, scale, stride) = (zeroed(flow, shares.len()), self.scale(), self.stride());
        multiply(self.shares_mut(flow), upstream, values.t());
        mask.apply(flow);
        let rows = flow.chunks_exact_mut(stride).zip(shares.chunks_exact(stride));
        vectorized(
            #[inline(always)]
            move || {
                for (flow, shares) in rows {
                    let mean = dot(flow, shares);
                    for (flow, share) in flow.iter_mut().zip(shares) {
                        *flow = (*flow - mean) * share * scale;
                    }
                }
            },
        );
        self.shares(flow)
    }

    /// Every token attends to every token of its sequence.
    pub(crate) fn forward(
        &self,
        weights: &[f32],
        input: &[f32],
        mask: Mask,
        saved: &mut Attended,
        scratch: &mut Scratch,
    ) {
        self.maps.iter().zip(&mut saved.mapped).for_each(|(map, mapped)| map.forward(weights, input, mapped));
        let ([queries, keys, values], output) = (&saved.mapped, sized(&mut saved.output, input.len()));
        let shares = sized(&mut saved.shares, input.len() / self.width * self.heads * self.stride());
        for (block, shares) in shares.chunks_exact_mut(self.tokens * self.stride()).enumerate() {
            self.weigh(self.head(queries, block), self.head(keys, block), shares);
            let kept = self.kept(shares, mask.branch(block), &mut scratch.kept);
            multiply(self.head_mut(output, block), kept, self.head(values, block));
        }
    }

    /// Turns `flow` from the gradient of the output of [`forward`](Self::forward) into that of its input.
    pub(crate) fn backward(
        &self,
        (weights, gradient): (&[f32], &mut [f32]),
        (input, mask, saved): (&[f32], Mask, &Attended),
        flow: &mut [f32],
        scratch: &mut Scratch,
    ) {
        let [queries, keys, values] = &saved.mapped;
        let [of_queries, of_keys, of_values] = scratch.of_mapped.each_mut().map(|buffer| sized(buffer, input.len()));
        for (block, shares) in saved.shares.chunks_exact(self.tokens * self.stride()).enumerate() {
            let (mask, upstream) = (mask.branch(block), self.head(flow, block));
            multiply(self.head_mut(of_values, block), self.kept(shares, mask, &mut scratch.kept).t(), upstream);
            let of_scores = self.weigh_back([upstream, self.head(values, block)], shares, mask, &mut scratch.of_shares);
            multiply(self.head_mut(of_queries, block), of_scores, self.head(keys, block));
            multiply(self.head_mut(of_keys, block), of_scores.t(), self.head(queries, block));
        }
        flow.fill(0.0);
        for (map, upstream) in self.maps.iter().zip(&scratch.of_mapped) {
            map.learn(input, upstream, gradient);
            map.add_back(weights, upstream, flow);
        }
    }

    /// One head's rows of a list of sequences × heads × (width + 1).
    fn of_head<'a>(&self, rows: &'a [f32], head: usize) -> View<'a, f32> {
        let (wide, stride) = (self.width + 1, self.heads * (self.width + 1));
        View::strided(&rows[head * wide..], rows.len() / stride, wide, stride, 1)
    }

    fn of_head_mut<'a>(&self, rows: &'a mut [f32], head: usize) -> ViewMut<'a, f32> {
        let (wide, stride, len) = (self.width + 1, self.heads * (self.width + 1), rows.len());
        ViewMut::strided(&mut rows[head * wide..], len / stride, wide, stride, 1)
    }

    fn columns(&self, head: usize) -> std::ops::Range<usize> {
        head * self.head_width()..(head + 1) * self.head_width()
    }

    /// Only the summary token attends. No token is mapped to a key or a value: the key map is folded into the one
    /// query, and the value map is applied after the weighting, which gives the same result.
    pub(crate) fn summarise(
        &self,
        weights: &[f32],
        input: &[f32],
        mask: Mask,
        saved: &mut Attended,
        scratch: &mut Scratch,
    ) {
        let (Self { maps: [to_query, to_key, to_value], heads, width, tokens }, wide) = (*self, self.width + 1);
        let (count, [queries, folded, _]) = (input.len() / (tokens * width), &mut saved.mapped);
        saved.extended.clear();
        input.chunks_exact(width).for_each(|row| saved.extended.extend(row.iter().chain(&[1.0])));
        first_rows(input, tokens, width, &mut saved.first_rows);
        to_query.forward(weights, &saved.first_rows, queries);
        let (queries, folded) = (View::by_rows(queries, count, width), sized(folded, count * heads * wide));
        for head in 0..heads {
            let map = to_key.extended(weights).columns(self.columns(head));
            multiply(self.of_head_mut(folded, head), queries.columns(self.columns(head)), map.t());
        }
        let pooled = sized(&mut saved.pooled, count * heads * wide);
        let shares = sized(&mut saved.shares, count * heads * self.stride());
        for (sequence, shares) in shares.chunks_exact_mut(heads * self.stride()).enumerate() {
            let rows = View::by_rows(&saved.extended[sequence * tokens * wide..], tokens, wide);
            self.weigh(View::by_rows(&folded[sequence * heads * wide..], heads, wide), rows, shares);
            let kept = self.kept(shares, mask.branch(sequence), &mut scratch.kept);
            multiply(ViewMut::by_rows(&mut pooled[sequence * heads * wide..], heads, wide), kept, rows);
        }
        let output = sized(&mut saved.output, count * width);
        for head in 0..heads {
            let output = ViewMut::by_rows(output, count, width).columns(self.columns(head));
            multiply(output, self.of_head(pooled, head), to_value.extended(weights).columns(self.columns(head)));
        }
    }

    /// Turns `flow` from the gradient of the output of [`summarise`](Self::summarise) into that of its input.
    pub(crate) fn summarise_back(
        &self,
        (weights, gradient): (&[f32], &mut [f32]),
        (mask, saved): (Mask, &Attended),
        flow: &mut Vec<f32>,
        scratch: &mut Scratch,
    ) {
        let (Self { maps: [to_query, to_key, to_value], heads, width, tokens }, wide) = (*self, self.width + 1);
        let (count, [queries, folded, _]) = (flow.len() / width, &saved.mapped);
        let [of_queries, of_folded, of_first_rows] = &mut scratch.of_mapped;
        let of_pooled = sized(&mut scratch.of_pooled, count * heads * wide);
        for head in 0..heads {
            let columns = || self.columns(head);
            let upstream = View::by_rows(flow, count, width).columns(columns());
            let of_map = to_value.extended_mut(gradient).columns(columns());
            multiply_add(of_map, self.of_head(&saved.pooled, head).t(), upstream);
            multiply(self.of_head_mut(of_pooled, head), upstream, to_value.extended(weights).columns(columns()).t());
        }
        let (flow, of_folded) = (sized(flow, count * tokens * width), sized(of_folded, count * heads * wide));
        for (sequence, shares) in saved.shares.chunks_exact(heads * self.stride()).enumerate() {
            let (mask, at) = (mask.branch(sequence), sequence * heads * wide);
            let rows = View::by_rows(&saved.extended[sequence * tokens * wide..], tokens, wide);
            let (upstream, folded) =
                (View::by_rows(&of_pooled[at..], heads, wide), View::by_rows(&folded[at..], heads, wide));
            let of_scores = self.weigh_back([upstream, rows], shares, mask, &mut scratch.of_shares);
            multiply(ViewMut::by_rows(&mut of_folded[at..], heads, wide), of_scores, rows);
            let of_rows = &mut flow[sequence * tokens * width..];
            let kept = self.kept(shares, mask, &mut scratch.kept);
            multiply(ViewMut::by_rows(of_rows, tokens, width), kept.t(), upstream.columns(0..width));
            multiply_add(ViewMut::by_rows(of_rows, tokens, width), of_scores.t(), folded.columns(0..width));
        }
        let of_queries = sized(of_queries, count * width);
        for head in 0..heads {
            let (columns, upstream) = (|| self.columns(head), self.of_head(of_folded, head));
            let queries = View::by_rows(queries, count, width).columns(columns());
            multiply_add(to_key.extended_mut(gradient).columns(columns()), upstream.t(), queries);
            let of_queries = ViewMut::by_rows(of_queries, count, width).columns(columns());
            multiply(of_queries, upstream, to_key.extended(weights).columns(columns()));
        }
        to_query.learn(&saved.first_rows, of_queries, gradient);
        to_query.pass_back(weights, of_queries, of_first_rows);
        add_to_first_rows(flow, tokens, width, of_first_rows);
    }
}

/// The softmax of the first `len` entries of each row.
struct Softmax<'a> {
    rows: &'a mut [f32],
    len: usize,
    stride: usize,
}

impl WithSimd for Softmax<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        for row in self.rows.chunks_exact_mut(self.stride) {
            row[self.len..].fill(f32::MIN);
            let (mut top, mut total) = (Lanes::splat(simd, f32::MIN), Lanes::splat(simd, 0.0));
            for chunk in row.chunks_exact(S::F32_LANES) {
                top = top.max(Lanes::load(simd, chunk));
            }
            let top = top.largest();
            for chunk in row.chunks_exact_mut(S::F32_LANES) {
                let share = (Lanes::load(simd, chunk) - top).max(total.constant(LEAST_LOGIT)).exp();
                share.store(chunk);
                total += share;
            }
            let factor = total.sum().recip();
            for chunk in row.chunks_exact_mut(S::F32_LANES) {
                (Lanes::load(simd, chunk) * factor).store(chunk);
            }
        }
    }
}
