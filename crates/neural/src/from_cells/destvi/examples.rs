//! What the spatial stage trains on: each spot as it is, a simulated spot as deep, and a blend of the two.

use cellmosaic_core::Stream;
use cellmosaic_core::rand::{RngExt, SeedableRng};
use cellmosaic_counts::NegativeBinomial;
use cellmosaic_numeric::rows::{axpy, sum};
use rand_distr::{Beta, Gamma};
use rayon::prelude::*;

use super::decoder::select_rows;
use super::prior::Anchor;
use super::spatial::Slide;
use crate::dense::dense_rows;

/// Added to the depth of a simulated spot, so that it is never empty.
const MORE_COUNTS: f32 = 50.0;
/// A simulated type below this share is absent, which spares decoding most of them.
const LEAST_SHARE: f64 = 1e-4;

/// The three copies of a spot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Kind {
    Measured,
    Simulated,
    Blended,
}

/// The truth of a simulated spot.
struct Simulated {
    shares: Vec<f32>,
    /// Types × latent.
    states: Vec<f32>,
    /// Its share of the blend.
    blend: f32,
}

/// The three copies of each spot of a step, one spot after another.
pub(super) struct Examples {
    /// Copies × genes.
    pub(super) counts: Vec<f32>,
    simulated: Vec<Simulated>,
}

impl Examples {
    /// Simulates from the present `platform` effect and `sizes`.
    pub(super) fn draw(slide: &Slide, spots: &[usize], [platform, sizes]: [&[f32]; 2], stream: &mut Stream) -> Self {
        let streams = Vec::from_iter(spots.iter().map(|_| Stream::from_rng(stream)));
        let mut counts = vec![0.0; 3 * spots.len() * sizes.len()];
        let of_spot = |((copies, &spot), mut stream): ((&mut [f32], &usize), Stream)| {
            let measured = dense_rows(slide.counts.matrix(), spot..spot + 1);
            let (truth, profile) = simulate(slide, platform, &mut stream);
            let (depth, n_genes) = (sum(&measured) + MORE_COUNTS, sizes.len());
            for (gene, (&share, &size)) in profile.iter().zip(sizes).enumerate() {
                // A mean that is not finite makes the loss so, and the training then says that it diverged.
                let noise = NegativeBinomial::new((depth * share).into(), size.into());
                let drawn = noise.map_or(f32::NAN, |noise| stream.sample(noise) as f32);
                copies[gene] = measured[gene];
                copies[n_genes + gene] = drawn;
                copies[2 * n_genes + gene] = (1.0 - truth.blend) * measured[gene] + truth.blend * drawn;
            }
            truth
        };
        let simulated = counts.par_chunks_mut(3 * sizes.len()).zip(spots).zip(streams).map(of_spot).collect();
        Self { counts, simulated }
    }

    pub(super) fn len(&self) -> usize {
        3 * self.simulated.len()
    }

    pub(super) fn kind(&self, example: usize) -> Kind {
        [Kind::Measured, Kind::Simulated, Kind::Blended][example % 3]
    }

    /// The shares of the simulated spot behind an example.
    pub(super) fn simulated_shares(&self, example: usize) -> &[f32] {
        &self.simulated[example / 3].shares
    }

    /// The simulated state of one type, weighted by how much of that type's RNA it made.
    pub(super) fn anchor(&self, example: usize, code: usize) -> Anchor<'_> {
        let Simulated { shares, states, blend } = &self.simulated[example / 3];
        let (latent, made) = (states.len() / shares.len(), blend * shares[code]);
        let weight = match self.kind(example) {
            Kind::Measured => 0.0,
            Kind::Simulated => 1.0,
            Kind::Blended => made / (1.0 - blend + made).max(f32::MIN_POSITIVE),
        };
        Anchor { state: &states[code * latent..][..latent], weight }
    }
}

/// A made-up spot, and its expected share of each gene.
fn simulate(slide: &Slide, platform: &[f32], stream: &mut Stream) -> (Simulated, Vec<f32>) {
    let (decoder, prior) = (&slide.model.decoder, &slide.model.prior);
    let gamma = Gamma::new(slide.settings.concentration, 1.0).expect("the concentration is checked");
    let amounts = Vec::from_iter((0..decoder.n_types()).map(|_| stream.sample(gamma) + f64::MIN_POSITIVE));
    let least = LEAST_SHARE * amounts.iter().copied().fold(0.0, f64::max);
    let present = Vec::from_iter((0..amounts.len()).filter(|&code| amounts[code] > least));
    let total: f64 = present.iter().map(|&code| amounts[code]).sum();
    let shares =
        Vec::from_iter(amounts.iter().map(|&amount| if amount > least { (amount / total) as f32 } else { 0.0 }));

    let mut states = vec![0.0; shares.len() * prior.latent];
    states.chunks_exact_mut(prior.latent).enumerate().for_each(|(code, state)| prior.draw(code, stream, state));
    let decoded = decoder.decode(&select_rows(&states, shares.len(), &present), &present, platform);
    let mut profile = vec![0.0; platform.len()];
    for (&code, of_type) in present.iter().zip(decoded.profiles.chunks_exact(platform.len())) {
        axpy(&mut profile, shares[code], of_type);
    }
    let blend = stream.sample(Beta::new(0.4, 0.5).expect("both are positive"));
    (Simulated { shares, states, blend }, profile)
}
