//! From estimated proportions to cells: a hurdle model in which a type is absent from a spot or has whole cells in it,
//! and in which some of each type's cells are read as other types.

use cellmosaic_checks::spread_indices;
use cellmosaic_core::{Convergence, Result, Run};
use cellmosaic_numeric::simd::{Lanes, Simd, WithSimd, dispatch};
use rayon::prelude::*;

use crate::constants::Constants;
use crate::neighbourhood::Neighbourhood;
use crate::rows::Rows;
use crate::stop::Stop;

/// The most spots from which the leak is learned, and the fewest that it is fully believed from.
const MOST_SPOTS: usize = 4000;
const ENOUGH_SPOTS: f32 = 75.0;
const ENOUGH_FOR_A_TYPE: f32 = 20.0;
const SPOTS_IN_A_TILE: usize = 128;
/// The most sweeps over one spot's types, which settle in a few unless two explain each other away.
const MOST_SWEEPS: usize = 8;
/// A type keeps at least this much of its own cells, however much it leaks.
const LEAST_KEPT: f32 = 0.3;
/// The least expected or leaked pieces, so that no type is impossible.
const LEAST_PIECES: f32 = 1e-4;

/// The model of some spots.
pub(crate) struct Hurdle<'a> {
    /// Spots × types: the estimates that it explains.
    pub(crate) shares: &'a Rows,
    pub(crate) neighbourhood: &'a Neighbourhood<'a>,
    pub(crate) cells: &'a [f32],
    pub(crate) depths: &'a [f32],
    /// The standard error of the root of each type's share, from one count.
    pub(crate) counting: &'a [f32],
    /// From 0, where spots are as even as if RNA were smeared between them, to 1, where they hold whole cells.
    pub(crate) wholeness: f64,
    /// From 0, where the model of the counts is exact, to 1.
    pub(crate) inexactness: f64,
    pub(crate) constants: &'a Constants,
}

/// Types × types: what is read as each column's type, for one cell of the row's.
pub(crate) struct Leak {
    pub(crate) rates: Rows,
    /// What a type is read as itself; a padded row.
    kept: Vec<f32>,
}

impl Leak {
    pub(crate) fn new(rates: Rows, constants: &Constants) -> Self {
        let lost = |index: usize| constants.leak_lost as f32 * rates.row(index).iter().sum::<f32>();
        let mut kept = Vec::from_iter((0..rates.len()).map(|index| (1.0 - lost(index)).max(LEAST_KEPT)));
        kept.resize(rates.stride(), 1.0);
        Self { rates, kept }
    }
}

/// One spot's padded rows.
#[derive(Clone)]
struct Spot {
    pieces: f32,
    /// The estimated shares.
    observed: Vec<f32>,
    /// The variance that counting adds to the root of each type's pieces.
    counting: Vec<f32>,
    /// What its neighbourhood is estimated to hold, and that less the leak.
    around: Vec<f32>,
    expected: Vec<f32>,
    /// The posterior: the mean shares, the shares leaked by them, and the probabilities of presence.
    shares: Vec<f32>,
    leaked: Vec<f32>,
    presence: Vec<f32>,
    next: Vec<f32>,
}

impl Hurdle<'_> {
    /// Learns the leak by EM: a Gamma-Poisson regression of each type's estimate on the other types, where it is absent.
    pub(crate) fn learn(&self, spread: f64, stop: Stop, run: &Run) -> Result<(Leak, Convergence)> {
        let (n_types, constants) = (self.shares.width(), self.constants);
        let load = |spot| {
            let mut state = self.empty_spot();
            self.load(spot, &mut state);
            state
        };
        let mut spots: Vec<Spot> = spread_indices(self.shares.len(), MOST_SPOTS).into_par_iter().map(load).collect();
        let mean = (constants.leak * spread * self.wholeness * self.inexactness / n_types as f64) as f32;
        let pieces: f64 = spots.iter().map(|spot| f64::from(spot.pieces)).sum();
        // An exact model leaks nothing, whatever types lie together.
        let pseudo_count = (constants.leak_prior * pieces / n_types as f64 / self.inexactness.powi(2)).min(1e12) as f32;
        let rates = |rate: &(dyn Fn(usize, usize) -> f32 + Sync)| {
            let fill =
                |from, row: &mut [f32]| (0..n_types).filter(|&to| to != from).for_each(|to| row[to] = rate(from, to));
            Leak::new(Rows::build(n_types, n_types, fill), constants)
        };
        // Among few spots, types lie together by chance.
        let credibility = (spots.len() as f32 / ENOUGH_SPOTS.min(ENOUGH_FOR_A_TYPE * n_types as f32)).min(1.0).powi(2);
        let mut leak = rates(&|_, _| mean);
        for round in 0..stop.max_steps {
            run.report("leak between types", round, stop.max_steps)?;
            let of_tile = |spots: &mut [Spot]| {
                let mut sums = Sums::zeros(n_types);
                for spot in spots {
                    sums.squared_change += f64::from(dispatch(Sweep { hurdle: self, leak: &leak, spot }));
                    dispatch(AddSpot { spot, leak: &leak, sums: &mut sums });
                }
                sums
            };
            let tiles: Vec<Sums> = spots.par_chunks_mut(SPOTS_IN_A_TILE).map(of_tile).collect();
            let sum = |part: fn(&Sums) -> &Rows, from: usize, to: usize| {
                tiles.iter().map(|tile| part(tile).row(from)[to]).sum::<f32>()
            };
            leak = rates(&|from, to| {
                let seen = leak.rates.row(from)[to] * sum(|tile| &tile.seen, from, to);
                credibility * (seen + pseudo_count * mean) / (sum(|tile| &tile.exposed, from, to) + pseudo_count)
            });
            if stop.is_met(tiles.iter().map(|tile| tile.squared_change).sum(), spots.len()) {
                return Ok((leak, Convergence::after(round + 1, true)));
            }
        }
        Ok((leak, Convergence::after(stop.max_steps, false)))
    }

    /// Every spot's shares of cells.
    pub(crate) fn posterior(&self, leak: &Leak, stop: Stop) -> Rows {
        let mut shares = Rows::zeros(self.shares.len(), self.shares.width());
        let unshrunk = self.unshrunk() * self.inexactness as f32;
        shares.padded_rows_mut().enumerate().for_each_init(
            || self.empty_spot(),
            |spot, (index, shares)| {
                self.load(index, spot);
                for _ in 0..MOST_SWEEPS {
                    if stop.is_met(dispatch(Sweep { hurdle: self, leak, spot }).into(), 1) {
                        break;
                    }
                }
                for ((share, mean), observed) in shares.iter_mut().zip(&spot.shares).zip(&spot.observed) {
                    *share = (mean + unshrunk * observed) / (1.0 + unshrunk);
                }
            },
        );
        shares
    }

    fn unshrunk(&self) -> f32 {
        self.constants.unshrunk as f32
    }

    fn empty_spot(&self) -> Spot {
        let [observed, counting, around, expected, shares, leaked, presence, next] =
            [(); 8].map(|()| vec![0.0; self.shares.stride()]);
        Spot { pieces: 0.0, observed, counting, around, expected, shares, leaked, presence, next }
    }

    fn load(&self, index: usize, spot: &mut Spot) {
        spot.pieces = self.cells[index] * (self.constants.pieces / self.wholeness) as f32;
        spot.observed.copy_from_slice(self.shares.padded_row(index));
        spot.shares.copy_from_slice(&spot.observed);
        self.neighbourhood.expect(index, &mut spot.around[..self.shares.width()]);
        spot.expected.copy_from_slice(&spot.around);
        let scale = self.constants.counting_noise as f32 * spot.pieces / self.depths[index].max(1.0);
        spot.counting.iter_mut().zip(self.counting).for_each(|(variance, error)| *variance = scale * error);
    }
}

/// Writes `shares` times the leak.
#[inline(always)]
fn leak_of<S: Simd>(simd: S, shares: &[f32], leak: &Leak, leaked: &mut [f32]) {
    let (rates, stride) = (leak.rates.values(), leak.rates.stride());
    for at in (0..stride).step_by(S::F32_LANES) {
        // Two sums, since each waits for its last term.
        let mut sums = [Lanes::splat(simd, 0.0); 2];
        for (row, &share) in rates.chunks_exact(stride).zip(shares) {
            sums = [sums[1], Lanes::load(simd, &row[at..]).mul_add(Lanes::splat(simd, share), sums[0])];
        }
        (sums[0] + sums[1]).store(&mut leaked[at..]);
    }
}

/// Updates each type's posterior, given the others' means. Gives the squared change in the shares.
struct Sweep<'a> {
    hurdle: &'a Hurdle<'a>,
    leak: &'a Leak,
    spot: &'a mut Spot,
}

impl WithSimd for Sweep<'_> {
    type Output = f32;

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) -> f32 {
        let (Self { hurdle, leak, spot }, zero) = (self, Lanes::splat(simd, 0.0));
        let (n_types, starts) = (leak.rates.width(), (0..leak.rates.stride()).step_by(S::F32_LANES));
        leak_of(simd, &spot.expected, leak, &mut spot.leaked);
        let mut expected_total = zero;
        for at in starts.clone() {
            let around = Lanes::load(simd, &spot.around[at..]);
            let expected = (around - Lanes::load(simd, &spot.leaked[at..])).max(around * hurdle.unshrunk());
            expected.store(&mut spot.expected[at..]);
            expected_total += expected;
        }
        let scale = (expected_total.sum() + f32::MIN_POSITIVE).recip();
        leak_of(simd, &spot.shares, leak, &mut spot.leaked);
        for at in starts.clone() {
            let expected = Lanes::load(simd, &spot.expected[at..]) * scale;
            expected.store(&mut spot.expected[at..]);
            let entry = Entry {
                observed: Lanes::load(simd, &spot.observed[at..]) * spot.pieces,
                expected: expected * spot.pieces + LEAST_PIECES,
                leaked: Lanes::load(simd, &spot.leaked[at..]) * spot.pieces + LEAST_PIECES,
                kept: Lanes::load(simd, &leak.kept[at..]),
                counting: Lanes::load(simd, &spot.counting[at..]),
            };
            let [mean, presence] = entry.posterior(hurdle);
            // Where no type seems present, the estimate stands.
            (mean + entry.observed * 1e-6).store(&mut spot.next[at..]);
            presence.store(&mut spot.presence[at..]);
        }
        spot.next[n_types..].fill(0.0);
        spot.presence[n_types..].fill(0.0);
        let (mut total, mut change) = (zero, zero);
        for at in starts.clone() {
            total += Lanes::load(simd, &spot.next[at..]);
        }
        let scale = total.sum().recip();
        for at in starts {
            let (next, last) = (Lanes::load(simd, &spot.next[at..]) * scale, Lanes::load(simd, &spot.shares[at..]));
            change += (next - last) * (next - last);
            next.store(&mut spot.shares[at..]);
        }
        change.sum()
    }
}

/// Some types in one spot, in pieces of cells.
#[derive(Clone, Copy)]
struct Entry<S: Simd> {
    observed: Lanes<S>,
    expected: Lanes<S>,
    leaked: Lanes<S>,
    kept: Lanes<S>,
    counting: Lanes<S>,
}

impl<S: Simd> Entry<S> {
    /// The mean number of pieces, and the probability that there are any.
    ///
    /// The prior is negative binomial. Above zero it is taken as normal in the root, as the likelihood is.
    #[inline(always)]
    fn posterior(self, hurdle: &Hurdle<'_>) -> [Lanes<S>; 2] {
        let (Self { observed, expected, leaked, kept, counting }, constants) = (self, hurdle.constants);
        let (clumping, zero, one) = (constants.clumping as f32, observed.constant(0.0), observed.constant(1.0));
        let rate = ((expected * clumping).ln_1p() / clumping).min(one * 80.0);
        let odds = rate.if_below(one * 0.01, rate * (rate * 0.5 + 1.0), rate.exp() - 1.0);
        let mean = expected + expected / odds;
        let variance = (mean * (expected * (1.0 + clumping) + 1.0 - mean)).max(zero) + constants.absent_noise as f32;

        let (root, centre) = (observed.sqrt(), (mean * kept + leaked).sqrt());
        let prior_variance = variance / (centre * centre * 4.0);
        let noise = counting + leaked * constants.leak_noise as f32 + 1e-9;
        let if_present = prior_variance + noise + (constants.present_noise * hurdle.inexactness) as f32;
        let if_absent = noise + (constants.absent_noise * hurdle.inexactness) as f32;
        let (gap, excess) = (root - centre, (root - leaked.sqrt()).max(zero));
        let evidence = (excess * excess / if_absent - gap * gap / if_present) * 0.5;
        let against = (-evidence).clamp(-60.0, 60.0).exp() * (if_present / if_absent).sqrt() / odds;
        let presence = (against + 1.0).recip();
        let shrunk = centre + gap * prior_variance / if_present;
        [(shrunk * shrunk - leaked).max(zero) / kept * presence, presence]
    }
}

/// The sufficient statistics of the leak, types × types.
struct Sums {
    seen: Rows,
    exposed: Rows,
    squared_change: f64,
}

impl Sums {
    fn zeros(n_types: usize) -> Self {
        Self { seen: Rows::zeros(n_types, n_types), exposed: Rows::zeros(n_types, n_types), squared_change: 0.0 }
    }
}

struct AddSpot<'a> {
    spot: &'a mut Spot,
    leak: &'a Leak,
    sums: &'a mut Sums,
}

impl WithSimd for AddSpot<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        let (Self { spot, leak, sums }, one) = (self, Lanes::splat(simd, 1.0));
        let stride = leak.rates.stride();
        leak_of(simd, &spot.shares, leak, &mut spot.leaked);
        for at in (0..stride).step_by(S::F32_LANES) {
            let absent = (one - Lanes::load(simd, &spot.presence[at..])) * spot.pieces;
            let leaked = Lanes::load(simd, &spot.leaked[at..]) + LEAST_PIECES / spot.pieces;
            let ratio = absent * Lanes::load(simd, &spot.observed[at..]) / leaked;
            let rows = sums.seen.values_mut().chunks_mut(stride).zip(sums.exposed.values_mut().chunks_mut(stride));
            for ((seen, exposed), &share) in rows.zip(&spot.shares) {
                (ratio * share).add_to(&mut seen[at..]);
                (absent * share).add_to(&mut exposed[at..]);
            }
        }
    }
}
