//! A motif in the making, measured against the composition of the sequences.

use cellmosaic_dna::sequences::UNKNOWN;

use crate::{Motif, Result};

/// The fewest positions of a motif.
pub(super) const NARROWEST: usize = 5;
/// The share of the background in a weight, which keeps it finite.
const SMOOTHING: f64 = 0.02;

/// The shares of A, C, G and T, on both strands together.
#[derive(Clone, Copy, Debug)]
pub(super) struct Background(pub(super) [f64; 4]);

impl Background {
    pub(super) fn of(sequences: &[&[u8]]) -> Self {
        let mut counts = [1.0; 5];
        sequences.iter().copied().flatten().for_each(|&code| counts[usize::from(code)] += 1.0);
        let total: f64 = counts[..usize::from(UNKNOWN)].iter().sum();
        Self([0, 1, 2, 3].map(|base| (counts[base] + counts[3 - base]) / (2.0 * total)))
    }

    fn bits(&self, shares: &[f64; 4]) -> f64 {
        shares
            .iter()
            .zip(self.0)
            .filter(|pair| *pair.0 > 0.0)
            .map(|(share, usual)| share * (share / usual).log2())
            .sum()
    }
}

/// Each position's shares of A, C, G and T.
#[derive(Clone, Debug)]
pub(super) struct Pattern(pub(super) Vec<[f64; 4]>);

impl Pattern {
    /// The run of positions that holds most information beyond `least_bits` each, and where it starts. `None` if
    /// that is too narrow.
    pub(super) fn core(&self, least_bits: f64, background: &Background) -> Option<(Self, usize)> {
        let mut best = (0.0, 0..0);
        let mut run = (0.0, 0);
        for (position, shares) in self.0.iter().enumerate() {
            run.0 += background.bits(shares) - least_bits;
            if run.0 <= 0.0 {
                run = (0.0, position + 1);
            } else if run.0 > best.0 {
                best = (run.0, run.1..position + 1);
            }
        }
        (best.1.len() >= NARROWEST).then(|| (Self(self.0[best.1.clone()].into()), best.1.start))
    }

    pub(super) fn reverse_complement(&self) -> Self {
        let mut other = self.clone();
        other.0.as_flattened_mut().reverse();
        other
    }

    /// Log-odds against the background, in bits.
    pub(super) fn weights(&self, background: &Background) -> Vec<[f64; 4]> {
        let weight = |share: f64, usual: f64| ((1.0 - SMOOTHING) * share / usual + SMOOTHING).log2();
        self.0.iter().map(|shares| [0, 1, 2, 3].map(|base| weight(shares[base], background.0[base]))).collect()
    }

    /// Whether its clear positions are only a run of A, of T, or of one and then the other.
    pub(super) fn is_run(&self) -> bool {
        let mut bases: Vec<usize> =
            self.0.iter().filter_map(|shares| shares.iter().position(|&share| share > 0.6)).collect();
        bases.dedup();
        bases.len() <= 2 && bases.iter().all(|base| [0, 3].contains(base))
    }

    pub(super) fn motif(&self, id: String, sites: usize) -> Result<Motif> {
        Ok(Motif::from_shares(id, "", &self.0, sites.max(1) as f64)?.named_by_consensus())
    }
}
