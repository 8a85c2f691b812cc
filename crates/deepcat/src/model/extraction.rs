//! From kernels to motifs.

use std::sync::Arc;

use cellmosaic_core::{Run, setting};
use cellmosaic_dna::sequences::complement;
use cellmosaic_numeric::stats::highest;

use super::{Member, Model};
use crate::trunk::Trunk;
use crate::trunk::layers::Mask;
use crate::{Motif, Result, Sequences};

/// More than any score falls short of 0 at a kernel's best sites.
const LIFT: f32 = 64.0;

/// How kernels are converted to motifs. Each sequence contributes at most one site to a kernel: the position of its
/// highest activation.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extraction {
    /// A site is used if its activation exceeds this fraction of the kernel's maximum. Default 0.7; DeepBind uses 0.
    pub threshold: f32,
    /// A kernel with fewer sites than this is inactive, and gives no motif. Default 10.
    pub least_sites: usize,
    /// Flanking positions with less information content than this, in bits, are trimmed. Default 0.2.
    pub least_bits: f64,
}

impl Default for Extraction {
    fn default() -> Self {
        Self { threshold: 0.7, least_sites: 10, least_bits: 0.2 }
    }
}

impl Model {
    /// The motifs of the active kernels, from their sites in `sequences`, which should be held out.
    ///
    /// The first network of each group is read. A motif's id is `kernel7`, or `group2_kernel7`, counting from 1,
    /// and its name is its consensus.
    ///
    /// # Errors
    /// If a setting is out of range, a sequence is not of the model's length, or the run is cancelled.
    pub fn motifs(&self, sequences: &Sequences, extraction: Extraction, run: &Run) -> Result<Vec<Motif>> {
        setting::within("threshold", extraction.threshold, 0.0..=1.0)?;
        setting::within("least_bits", extraction.least_bits, 0.0..=2.0)?;
        let (sequences, mut motifs) = (self.codes(sequences)?, Vec::new());
        for (group, member) in self.members.iter().step_by(self.settings().ensemble).enumerate() {
            let prefix = if self.settings().groups > 1 { format!("group{}_", group + 1) } else { String::new() };
            for (kernel, firings) in member.firings(&sequences, extraction.threshold, 0, run)?.into_iter().enumerate() {
                if firings.len() < extraction.least_sites.max(1) {
                    continue;
                }
                let counts = Firing::count(&firings, &sequences, self.settings().kernel_width);
                let motif = Motif::from_counts(format!("{prefix}kernel{}", kernel + 1), "", &counts)?;
                motifs.extend(motif.trimmed(extraction.least_bits).map(Motif::named_by_consensus));
            }
        }
        Ok(motifs)
    }
}

/// Where a kernel fires most in one sequence.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Firing {
    pub(crate) sequence: usize,
    /// The leftmost base under the kernel, which may hang over the sequence's start.
    pub(crate) start: isize,
    pub(crate) reverse: bool,
}

impl Firing {
    /// The base of the sequence that lies under a position of a kernel of this width.
    pub(crate) fn base(&self, position: usize, width: usize) -> isize {
        self.start + (if self.reverse { width - 1 - position } else { position }) as isize
    }

    /// The counts of A, C, G and T under each position of the kernel.
    pub(crate) fn count(firings: &[Self], sequences: &[&[u8]], width: usize) -> Vec<[f64; 4]> {
        let mut counts = vec![[0.0; 4]; width];
        for firing in firings {
            for (position, counts) in counts.iter_mut().enumerate() {
                let code = usize::try_from(firing.base(position, width))
                    .ok()
                    .and_then(|at| sequences[firing.sequence].get(at));
                let read = code.map(|&code| if firing.reverse { complement(code) } else { code });
                read.and_then(|code| counts.get_mut(usize::from(code))).into_iter().for_each(|count| *count += 1.0);
            }
        }
        counts
    }
}

impl Member {
    /// For each kernel, its firings above `threshold` times its strongest, or its `least` strongest if those are more.
    pub(crate) fn firings(
        &self,
        sequences: &[&[u8]],
        threshold: f32,
        least: usize,
        run: &Run,
    ) -> Result<Vec<Vec<Firing>>> {
        let scan = self.network.trunk.scan;
        let trunk = Arc::new(Trunk::new(scan, None, false));
        // A kernel that never fires still acts through its smooth maximum, so its scores are lifted clear of 0.
        let mut weights = self.trunk_weights().to_vec();
        weights[scan.kernels * scan.width * 4..][..scan.kernels].iter_mut().for_each(|bias| *bias += LIFT);
        // Each sequence's best activation for each kernel, and where it starts.
        let mut sites: Vec<(f32, f32)> = Vec::with_capacity(sequences.len() * scan.kernels);
        for batch in sequences.chunks(self.network.batch_len()) {
            run.report("finding sites", sites.len() / scan.kernels, sequences.len())?;
            for tile in &trunk.forward(&weights, batch, Mask::default()).1.tiles {
                for (activations, winners) in
                    tile.activations.chunks(trunk.features()).zip(tile.winners.chunks(trunk.features()))
                {
                    let of_kernel = |kernel| {
                        activations.iter().copied().zip(winners.iter().copied()).skip(kernel).step_by(scan.kernels)
                    };
                    let better = |best: (f32, f32), site: (f32, f32)| if site.0 > best.0 { site } else { best };
                    sites.extend((0..scan.kernels).map(|kernel| of_kernel(kernel).fold((0.0, 0.0), better)));
                }
            }
        }
        let firing = |(sequence, winner): (usize, f32)| {
            let reverse = winner as usize >= scan.span();
            let laid_out = if reverse { 2 * scan.span() - winner as usize - scan.width } else { winner as usize };
            Firing { sequence, start: laid_out as isize - scan.margin as isize, reverse }
        };
        let of_kernel = |kernel: usize| {
            let own = || sites.iter().skip(kernel).step_by(scan.kernels);
            let bar = threshold * own().fold(0.0_f32, |top, site| top.max(site.0 - LIFT));
            let count = own().filter(|site| site.0 - LIFT > bar).count().max(least);
            let mut chosen =
                highest(own().map(|site| f64::from(site.0)).enumerate().filter(|site| site.1 > 0.0), count);
            chosen.sort_unstable();
            chosen.into_iter().map(|sequence| firing((sequence, sites[sequence * scan.kernels + kernel].1))).collect()
        };
        Ok((0..scan.kernels).map(of_kernel).collect())
    }
}
