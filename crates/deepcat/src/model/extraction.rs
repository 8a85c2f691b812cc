//! From kernels to motifs.

use std::sync::Arc;

use cellmosaic_core::{Run, setting};

use super::{Member, Model};
use crate::trunk::Trunk;
use crate::trunk::layers::Mask;
use crate::{Motif, Result, Sequences};

/// How kernels are read as motifs: each sequence gives a kernel at most one site, where it fires most.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Extraction {
    /// A site counts if its activation is above this share of the kernel's largest. Default 0.7; DeepBind's is 0.
    pub threshold: f32,
    /// A kernel with fewer sites is dead, and gives no motif. Default 10.
    pub least_sites: usize,
    /// Positions at the ends with fewer bits of information are cut off. Default 0.2.
    pub least_bits: f64,
}

impl Default for Extraction {
    fn default() -> Self {
        Self { threshold: 0.7, least_sites: 10, least_bits: 0.2 }
    }
}

impl Model {
    /// The motifs of the living kernels, from their sites in `sequences`, which should be held out.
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
            for (kernel, counts) in member.count_sites(&sequences, extraction, run)?.into_iter().enumerate() {
                let Some(counts) = counts else { continue };
                let motif = Motif::from_counts(format!("{prefix}kernel{}", kernel + 1), "", &counts)?;
                motifs.extend(motif.trimmed(extraction.least_bits).map(Motif::named_by_consensus));
            }
        }
        Ok(motifs)
    }
}

impl Member {
    /// For each living kernel, the counts of the bases of its sites.
    fn count_sites(
        &self,
        sequences: &[&[u8]],
        extraction: Extraction,
        run: &Run,
    ) -> Result<Vec<Option<Vec<[f64; 4]>>>> {
        let scan = self.network.trunk.scan;
        let (trunk, weights) = (Arc::new(Trunk::new(scan, None, false)), self.trunk_weights());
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
        let largest =
            |kernel: usize| sites.iter().skip(kernel).step_by(scan.kernels).fold(0.0, |top, site| site.0.max(top));
        let bars: Vec<f32> = (0..scan.kernels).map(|kernel| extraction.threshold * largest(kernel)).collect();
        let (mut tallies, mut strands) = (vec![(0, vec![[0.0; 4]; scan.width]); scan.kernels], Vec::new());
        for (codes, sites) in sequences.iter().zip(sites.chunks(scan.kernels)) {
            strands.clear();
            scan.lay_out(codes, &mut strands);
            for (((found, counts), site), _) in
                tallies.iter_mut().zip(sites).zip(&bars).filter(|((_, site), bar)| site.0 > **bar)
            {
                *found += 1;
                let bases = counts.iter_mut().zip(&strands[site.1 as usize..]);
                bases.filter_map(|(counts, &code)| counts.get_mut(usize::from(code))).for_each(|count| *count += 1.0);
            }
        }
        Ok(tallies
            .into_iter()
            .map(|(found, counts)| (found >= extraction.least_sites.max(1)).then_some(counts))
            .collect())
    }
}
