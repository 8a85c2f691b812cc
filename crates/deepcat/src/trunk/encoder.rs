//! From motif activations to the summary token: the position code and the transformer layers.

use cellmosaic_numeric::rows::add;
use cellmosaic_numeric::vectorized;

use super::attention::{self, Attended, Attention, add_to_first_rows, first_rows};
use super::layers::{Affine, Layout, Mask, Norm, Normed};

/// The sizes of an [`Encoder`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sizes {
    pub(crate) kernels: usize,
    pub(crate) windows: usize,
    /// The width of a token that is a learnt map of the activations. Without one, a token is a flag and the activations.
    pub(crate) projection: Option<usize>,
    pub(crate) layers: usize,
    pub(crate) heads: usize,
    pub(crate) feed_forward: usize,
}

/// A transformer encoder that returns only its summary token.
#[derive(Clone, Debug)]
pub(crate) struct Encoder {
    pub(crate) width: usize,
    pub(crate) tokens: usize,
    pub(crate) projection: Option<(Affine, Norm)>,
    /// What is added to the tokens: the position code, and the summary token's flag.
    pub(crate) positions: Vec<f32>,
    pub(crate) layers: Vec<Layer>,
    pub(crate) last_norm: Norm,
}

/// Attention, then a feed-forward network, each on normalised input and added to the tokens.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Layer {
    pub(crate) norms: [Norm; 2],
    pub(crate) attention: Attention,
    pub(crate) join: Affine,
    pub(crate) widen: Affine,
    pub(crate) narrow: Affine,
    /// Nothing reads the last layer's other rows, so it works out row 0 alone.
    is_last: bool,
}

/// What the backward pass of an [`Encoder`] needs.
#[derive(Debug, Default)]
pub(crate) struct Encoded {
    projected: Normed,
    pub(crate) layers: Vec<Layered>,
    pub(crate) summary: Normed,
}

#[derive(Debug, Default)]
pub(crate) struct Layered {
    normed: [Normed; 2],
    pub(crate) attended: Attended,
    hidden: Vec<f32>,
}

/// Buffers that outlive no pass.
#[derive(Debug, Default)]
pub(crate) struct Scratch {
    /// The tokens going forward, and their gradient going back.
    stream: Vec<f32>,
    branch: Vec<f32>,
    spare: Vec<f32>,
    of_hidden: Vec<f32>,
    attention: attention::Scratch,
}

impl Encoder {
    pub(crate) fn new(layout: &mut Layout, sizes: Sizes) -> Self {
        let (width, tokens) = (sizes.projection.unwrap_or(sizes.kernels + 1), sizes.windows + 1);
        let code = |index: usize| {
            let (position, column) = (index / width, index % width);
            let angle = position as f64 * 10_000_f64.powf(-((column / 2 * 2) as f64) / width as f64);
            (if column % 2 == 0 { angle.sin() } else { angle.cos() }) as f32 + f32::from(index == 0)
        };
        let projection = sizes.projection.map(|width| (layout.affine(sizes.kernels, width), layout.norm(width)));
        let layer = |number: usize| Layer {
            norms: [layout.norm(width), layout.norm(width)],
            attention: Attention::new(layout, width, sizes.heads, tokens),
            join: layout.affine(width, width),
            widen: layout.affine(width, sizes.feed_forward),
            narrow: layout.affine(sizes.feed_forward, width),
            is_last: number == sizes.layers,
        };
        let layers = (1..=sizes.layers).map(layer).collect();
        let positions = (0..tokens * width).map(code).collect();
        Self { width, tokens, projection, positions, layers, last_norm: layout.norm(width) }
    }

    /// The columns of a token that come from the activations.
    fn filled(&self) -> usize {
        self.width - usize::from(self.projection.is_none())
    }

    /// Leaves each sequence's summary in `saved.summary.output`.
    pub(crate) fn forward(
        &self,
        weights: &[f32],
        activations: &[f32],
        mask: Mask,
        saved: &mut Encoded,
        scratch: &mut Scratch,
    ) {
        let mut content = activations;
        if let Some((map, norm)) = &self.projection {
            map.forward(weights, activations, &mut scratch.branch);
            norm.forward(weights, &scratch.branch, &mut saved.projected);
            content = &saved.projected.output;
        }
        let (stream, filled) = (&mut scratch.stream, self.filled());
        stream.clear();
        for sequence in content.chunks_exact((self.tokens - 1) * filled) {
            let after_summary = stream.len() + self.width;
            stream.extend_from_slice(&self.positions);
            for (token, content) in
                stream[after_summary..].chunks_exact_mut(self.width).zip(sequence.chunks_exact(filled))
            {
                add(&mut token[self.width - filled..], content);
            }
        }
        mask.branch(0).apply(stream);
        saved.layers.resize_with(self.layers.len(), Layered::default);
        for (index, (layer, saved)) in self.layers.iter().zip(&mut saved.layers).enumerate() {
            layer.forward(self, weights, mask.branch(1 + index), saved, scratch);
        }
        self.last_norm.forward(weights, &scratch.stream, &mut saved.summary);
    }

    /// Turns `flow` from the gradient of the summaries into that of the activations.
    pub(crate) fn backward(
        &self,
        (weights, gradient): (&[f32], &mut [f32]),
        (activations, mask, saved): (&[f32], Mask, &Encoded),
        flow: &mut Vec<f32>,
        scratch: &mut Scratch,
    ) {
        scratch.stream.clone_from(flow);
        self.last_norm.backward(weights, &saved.summary, &mut scratch.stream, gradient);
        for (index, (layer, saved)) in self.layers.iter().zip(&saved.layers).enumerate().rev() {
            layer.backward(self, (weights, gradient), mask.branch(1 + index), saved, scratch);
        }
        mask.branch(0).apply(&mut scratch.stream);
        let of_content = if self.projection.is_some() { &mut scratch.branch } else { &mut *flow };
        of_content.clear();
        for sequence in scratch.stream.chunks_exact(self.tokens * self.width) {
            for token in sequence.chunks_exact(self.width).skip(1) {
                of_content.extend_from_slice(&token[self.width - self.filled()..]);
            }
        }
        if let Some((map, norm)) = &self.projection {
            norm.backward(weights, &saved.projected, &mut scratch.branch, gradient);
            map.learn(activations, &scratch.branch, gradient);
            map.pass_back(weights, &scratch.branch, flow);
        }
    }
}

impl Layer {
    fn forward(&self, encoder: &Encoder, weights: &[f32], mask: Mask, saved: &mut Layered, scratch: &mut Scratch) {
        let Scratch { stream, branch, attention, .. } = scratch;
        let Layered { normed: [first, second], attended, hidden } = saved;
        self.norms[0].forward(weights, stream, first);
        if self.is_last {
            self.attention.summarise(weights, &first.output, mask.branch(0), attended, attention);
            first_rows(stream, encoder.tokens, encoder.width, branch);
            stream.clone_from(branch);
        } else {
            self.attention.forward(weights, &first.output, mask.branch(0), attended, attention);
        }
        self.join.forward(weights, &attended.output, branch);
        mask.branch(1).apply(branch);
        add(stream, branch);

        self.norms[1].forward(weights, stream, second);
        self.widen.forward(weights, &second.output, hidden);
        hidden.iter_mut().for_each(|unit| *unit = if *unit > 0.0 { *unit } else { 0.0 });
        mask.branch(2).apply(hidden);
        self.narrow.forward(weights, hidden, branch);
        mask.branch(3).apply(branch);
        add(stream, branch);
    }

    fn backward(
        &self,
        encoder: &Encoder,
        (weights, gradient): (&[f32], &mut [f32]),
        mask: Mask,
        saved: &Layered,
        scratch: &mut Scratch,
    ) {
        let Scratch { stream, branch, spare, of_hidden, attention } = scratch;
        let Layered { normed: [first, second], attended, hidden } = saved;
        branch.clone_from(stream);
        mask.branch(3).apply(branch);
        self.narrow.learn(hidden, branch, gradient);
        self.narrow.pass_back(weights, branch, of_hidden);
        // A unit above zero passed both the rectifier and dropout.
        keep_where_positive(of_hidden, hidden, mask.gain());
        self.widen.learn(&second.output, of_hidden, gradient);
        self.widen.pass_back(weights, of_hidden, branch);
        self.norms[1].backward(weights, second, branch, gradient);
        add(stream, branch);

        branch.clone_from(stream);
        mask.branch(1).apply(branch);
        self.join.learn(&attended.output, branch, gradient);
        self.join.pass_back(weights, branch, spare);
        if self.is_last {
            self.attention.summarise_back((weights, gradient), (mask.branch(0), attended), spare, attention);
        } else {
            self.attention.backward((weights, gradient), (&first.output, mask.branch(0), attended), spare, attention);
        }
        self.norms[0].backward(weights, first, spare, gradient);
        if self.is_last {
            add_to_first_rows(spare, encoder.tokens, encoder.width, stream);
        } else {
            add(spare, stream);
        }
        std::mem::swap(stream, spare);
    }
}

/// The backward pass of a rectifier whose output was `outputs`, times `gain`.
pub(crate) fn keep_where_positive(flow: &mut [f32], outputs: &[f32], gain: f32) {
    vectorized(
        #[inline(always)]
        move || {
            for (flow, &output) in flow.iter_mut().zip(outputs) {
                *flow *= if output > 0.0 { gain } else { 0.0 };
            }
        },
    );
}
