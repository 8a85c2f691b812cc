//! Where a network's attention goes.

use std::ops::RangeInclusive;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Run, Table};

use super::Model;
use crate::trunk::layers::Mask;
use crate::{Result, Sequences};

/// Attention weights between windows, averaged over heads and sequences.
///
/// They show where a network looks, which is not proof that two motifs act together; test that by
/// [mutagenesis](Model::mutagenesis).
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AttentionMap {
    /// The bases in each window's receptive field, counting from 1.
    pub windows: Vec<RangeInclusive<usize>>,
    /// The last layer's attention from the summary token to each window. The remainder is its attention to itself.
    pub summary: Vec<f64>,
    /// The attention from each window (a row) to each (a column), averaged over the layers before the last.
    /// A network of one layer has none.
    pub pairs: Option<Table>,
}

/// Attention from one window to another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    /// The index of the window that attends.
    pub from: usize,
    /// The index of the window attended to.
    pub to: usize,
    /// The weight, as a multiple of uniform attention.
    pub enrichment: f64,
}

impl AttentionMap {
    /// The name of each window, as `first-last`.
    pub fn names(&self) -> Names {
        self.windows.iter().map(|bases| format!("{}-{}", bases.start(), bases.end())).collect()
    }

    /// The links between windows with at least `gap` bases between them, strongest first.
    pub fn long_range(&self, gap: usize) -> Vec<Link> {
        let (Some(pairs), count) = (&self.pairs, self.windows.len()) else { return Vec::new() };
        let is_far = |&(from, to): &(usize, usize)| {
            *self.windows[from.max(to)].start() > self.windows[from.min(to)].end().saturating_add(gap)
        };
        let link = |(from, to)| Link { from, to, enrichment: pairs.values()[(from, to)] * (count + 1) as f64 };
        let mut links: Vec<Link> =
            (0..count * count).map(|at| (at / count, at % count)).filter(is_far).map(link).collect();
        links.sort_by(|one, other| other.enrichment.total_cmp(&one.enrichment));
        links
    }
}

impl Model {
    /// The first network's mean attention over `sequences`. It is `None` if the network has no attention layer or there
    /// are no sequences.
    ///
    /// # Errors
    /// If a sequence is not of the model's length, or the run is cancelled.
    pub fn attention(&self, sequences: &Sequences, run: &Run) -> Result<Option<AttentionMap>> {
        let (sequences, member) = (self.codes(sequences)?, &self.members[0]);
        let (trunk, weights) = (&member.network.trunk, member.trunk_weights());
        let Some(encoder) = trunk.encoder.as_ref().filter(|_| !sequences.is_empty()) else { return Ok(None) };
        let (tokens, attention, earlier) = (encoder.tokens, encoder.layers[0].attention, encoder.layers.len() - 1);
        // A column for each token that attends.
        let (mut summary, mut pairs) = (DMatrix::zeros(tokens, 1), DMatrix::zeros(tokens, earlier.min(1) * tokens));
        for (done, batch) in (0..).step_by(member.network.batch_len()).zip(sequences.chunks(member.network.batch_len()))
        {
            run.report("reading attention", done, sequences.len())?;
            for tile in &trunk.forward(&weights, batch, Mask::default()).1.tiles {
                for (layer, saved) in tile.encoded.layers.iter().enumerate() {
                    let sums: &mut DMatrix<f64> = if layer == earlier { &mut summary } else { &mut pairs };
                    for (query, shares) in
                        (0..sums.ncols()).cycle().zip(saved.attended.shares.chunks(attention.stride()))
                    {
                        sums.column_mut(query)
                            .iter_mut()
                            .zip(shares)
                            .for_each(|(sum, &share)| *sum += f64::from(share));
                    }
                }
            }
        }
        let (scan, draws) = (trunk.scan, (sequences.len() * attention.heads) as f64);
        let base = |laid_out: usize| (laid_out + 1).saturating_sub(scan.margin).clamp(1, self.length());
        let windows =
            (0..scan.windows).map(|window| base(window * scan.pool)..=base((window + 1) * scan.pool + scan.width - 2));
        let summary = summary.iter().skip(1).map(|sum| sum / draws).collect();
        let mut map = AttentionMap { windows: windows.collect(), summary, pairs: None };
        if earlier > 0 {
            let means = pairs.view_range(1.., 1..).transpose() / (draws * earlier as f64);
            map.pairs = Some(Table::new(means, map.names(), map.names())?);
        }
        Ok(Some(map))
    }
}
