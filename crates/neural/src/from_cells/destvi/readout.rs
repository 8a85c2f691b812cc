//! Reading every spot's shares, states and expression from the trained networks.

use cellmosaic_core::nalgebra::{DMatrix, DVector};
use cellmosaic_core::{Result, Run};
use cellmosaic_numeric::rows::{axpy, dot, softmax, sum};
use cellmosaic_numeric::vectorized;
use cellmosaic_train::Values;
use rayon::prelude::*;

use super::likelihood::sizes;
use super::spatial::{Networks, Slide};
use crate::dense::dense_rows;

/// The spots whose counts are dense at one time.
const SPOTS_AT_ONCE: usize = 512;
/// Added to each share before refining: a multiplicative step cannot lift a share from zero.
const REFINING_FLOOR: f32 = 0.01;

/// What was found. Each matrix has a row for each matched spot.
pub(super) struct Found {
    /// Each type's share of the RNA.
    pub(super) shares: DMatrix<f64>,
    /// The unknown type's.
    pub(super) unknown: DMatrix<f64>,
    /// Types × latent.
    pub(super) states: DMatrix<f64>,
    /// Types × wanted genes: ρ.
    pub(super) profiles: DMatrix<f64>,
    /// Types × wanted genes: the counts assigned.
    pub(super) assigned: DMatrix<f64>,
    /// For each gene, e^β and θ.
    pub(super) genes: DMatrix<f64>,
}

impl Found {
    pub(super) fn is_finite(&self) -> bool {
        let all = [&self.shares, &self.unknown, &self.states, &self.profiles, &self.assigned, &self.genes];
        all.into_iter().flatten().all(|value| value.is_finite())
    }
}

struct Reader<'a> {
    slide: &'a Slide<'a>,
    wanted: &'a [usize],
    platform: &'a [f32],
    unknown: &'a [f32],
    sizes: &'a [f32],
}

pub(super) fn read(slide: &Slide, networks: &Networks, wanted: &[usize], run: &Run) -> Result<Found> {
    let (platform, sizes) = (Values::of(networks.platform.val()), sizes(&Values::of(networks.log_sizes.val())));
    let (mut unknown, n_genes) = (Values::of(networks.unknown.val()).to_vec(), sizes.len());
    softmax(&mut unknown, n_genes);
    let reader = Reader { slide, wanted, platform: &platform, unknown: &unknown, sizes: &sizes };

    let (n_spots, n_types, at_once, mut rows) =
        (slide.counts.n_rows(), slide.n_types(), slide.spots_at_once(), Vec::new());
    for spots in Vec::from_iter(0..n_spots).chunks(SPOTS_AT_ONCE) {
        run.report("reading spots", spots[0], n_spots)?;
        let counts = dense_rows(slide.counts.matrix(), spots.iter().copied());
        let [shares, states] = slide.outputs(networks, &counts, None).map(Values::of);
        let tiles = (
            counts.par_chunks(at_once * n_genes),
            shares.par_chunks(at_once * (n_types + 1)),
            states.par_chunks(at_once * slide.state_width()),
        );
        rows.par_extend(
            tiles.into_par_iter().flat_map_iter(|(counts, shares, states)| reader.rows(counts, shares, states)),
        );
    }

    let (width, mut start) = (rows.len() / n_spots, 0);
    let mut columns = |len: usize| {
        start += len;
        DMatrix::from_fn(n_spots, len, |spot, column| f64::from(rows[spot * width + start - len + column]))
    };
    let of_genes = |values: &[f32]| DVector::from_iterator(n_genes, values.iter().map(|&value| f64::from(value)));
    Ok(Found {
        shares: columns(n_types),
        unknown: columns(1),
        states: columns(n_types * slide.model.prior.latent),
        profiles: columns(n_types * wanted.len()),
        assigned: columns(n_types * wanted.len()),
        genes: DMatrix::from_columns(&[of_genes(&platform).map(f64::exp), of_genes(&sizes)]),
    })
}

impl Reader<'_> {
    /// For each of some spots, its row of each matrix of [`Found`], end to end.
    fn rows(&self, counts: &[f32], share_outputs: &[f32], state_outputs: &[f32]) -> Vec<f32> {
        let (slide, n_genes, n_types) = (self.slide, self.sizes.len(), self.slide.n_types());
        let (mut encoded, latent) = (slide.encoded(share_outputs, state_outputs), slide.model.prior.latent);
        let decoded = slide.model.decoder.decode(&encoded.states, &encoded.types, self.platform);
        let mut rows = Vec::new();
        for (at, (counts, shares)) in
            counts.chunks_exact(n_genes).zip(encoded.shares.chunks_exact_mut(n_types + 1)).enumerate()
        {
            let (mut profiles, mut states) = (vec![0.0; n_types * n_genes], vec![0.0; n_types * latent]);
            for state in at * slide.n_states()..(at + 1) * slide.n_states() {
                let (code, share) = (encoded.types[state], encoded.state_shares[state]);
                axpy(&mut profiles[code * n_genes..], share, &decoded.profiles[state * n_genes..][..n_genes]);
                axpy(&mut states[code * latent..], share, &encoded.states[state * latent..][..latent]);
            }
            profiles.extend_from_slice(self.unknown);
            self.refine(counts, &profiles, shares);

            let made = |code: usize, gene: usize| shares[code] * profiles[code * n_genes + gene];
            let totals =
                Vec::from_iter(self.wanted.iter().map(|&gene| (0..=n_types).map(|code| made(code, gene)).sum::<f32>()));
            let entries = || {
                (0..n_types)
                    .flat_map(|code| self.wanted.iter().zip(&totals).map(move |(&gene, &total)| (code, gene, total)))
            };
            rows.extend(shares.iter().chain(&states));
            rows.extend(entries().map(|(code, gene, _)| profiles[code * n_genes + gene]));
            rows.extend(entries().map(|(code, gene, total)| counts[gene] * made(code, gene) / total));
        }
        rows
    }

    /// Multiplicative steps up the negative binomial likelihood of the shares of fixed profiles.
    fn refine(&self, counts: &[f32], profiles: &[f32], shares: &mut [f32]) {
        let (steps, n_genes, depth) = (self.slide.settings.refining_steps, counts.len(), sum(counts));
        if steps == 0 {
            return;
        }
        let (mut rises, mut falls, known) = (vec![0.0; n_genes], vec![0.0; n_genes], shares.len() - 1);
        shares[..known].iter_mut().for_each(|share| *share += REFINING_FLOOR);
        vectorized(
            #[inline(always)]
            || {
                for _ in 0..steps {
                    rises.fill(1e-10);
                    for (share, profile) in shares.iter().zip(profiles.chunks_exact(n_genes)) {
                        axpy(&mut rises, depth * share, profile);
                    }
                    for ((rise, fall), (count, size)) in
                        rises.iter_mut().zip(&mut falls).zip(counts.iter().zip(self.sizes))
                    {
                        (*rise, *fall) = (count * size / (*rise * (*rise + size)), size / (*rise + size));
                    }
                    for (share, profile) in shares[..known].iter_mut().zip(profiles.chunks_exact(n_genes)) {
                        *share = (*share * dot(profile, &rises) / dot(profile, &falls)).clamp(1e-12, 1e6);
                    }
                }
            },
        );
        let total = sum(shares);
        shares.iter_mut().for_each(|share| *share /= total);
    }
}
