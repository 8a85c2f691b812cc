//! Narrowing many rough scores down to the few that could be the lowest.

use cellmosaic_numeric::simd::{Lanes, Simd, WithSimd, dispatch};

/// The targets that are screened together.
const LANES: usize = 32;

/// One query's search. A target's score lies between its floor and its ceiling, less its product with the query.
pub(crate) struct Best {
    pub(crate) query: usize,
    pub(crate) count: usize,
    /// The targets are dealt into groups, and these are the highest that each group's lowest score can be.
    minima: Vec<[f32; LANES]>,
    dealt: usize,
    /// At least `count` targets score no more than this.
    pub(crate) bar: f32,
    /// The lowest possible score and the index of each target that was under the bar when it was seen.
    pub(crate) passed: Vec<(f32, u32)>,
    /// The bits of the distance, which sort as it does, and the row of the nearest targets measured so far.
    pub(crate) settled: Vec<(u64, u32)>,
}

/// Neighbouring targets, numbered from `start`.
pub(crate) struct Tile<'a> {
    pub(crate) start: usize,
    pub(crate) floors: &'a [f32],
    pub(crate) ceilings: &'a [f32],
}

struct Offer<'a> {
    best: &'a mut Best,
    tile: &'a Tile<'a>,
    products: &'a [f32],
    slack: Option<f64>,
}

impl WithSimd for Offer<'_> {
    type Output = ();

    #[inline(always)]
    fn with_simd<S: Simd>(self, simd: S) {
        self.best.lower_minima(simd, self.tile.ceilings, self.products);
        if let Some(slack) = self.slack {
            self.best.lower_bar(slack);
        }
        self.best.screen(simd, self.tile.start, self.tile.floors, self.products);
    }
}

impl Best {
    pub(crate) fn new(query: usize, count: usize) -> Self {
        // With thrice as many groups as places, few of the best share a group, so the bar is tight.
        let (minima, bar) = (vec![[f32::INFINITY; LANES]; (3 * count).div_ceil(LANES)], f32::INFINITY);
        let (passed, settled) = (Vec::with_capacity(4 * count), Vec::with_capacity(2 * count));
        Self { query, count, minima, dealt: 0, bar, passed, settled }
    }

    /// Takes in a tile of targets. If `slack` is given, which is the query's share of the rounding, the bar is
    /// brought up to date first.
    pub(crate) fn offer(&mut self, tile: &Tile<'_>, products: &[f32], slack: Option<f64>) {
        dispatch(Offer { best: self, tile, products, slack });
    }

    #[inline(always)]
    fn lower_minima<S: Simd>(&mut self, simd: S, ceilings: &[f32], products: &[f32]) {
        for (ceilings, products) in ceilings.as_chunks::<LANES>().0.iter().zip(products.as_chunks::<LANES>().0) {
            self.dealt = if self.dealt + 1 < self.minima.len() { self.dealt + 1 } else { 0 };
            let minima = &mut self.minima[self.dealt];
            for vector in 0..LANES / S::F32_LANES {
                let at = vector * S::F32_LANES;
                let scores = Lanes::load(simd, &ceilings[at..]) - Lanes::load(simd, &products[at..]);
                scores.min(Lanes::load(simd, &minima[at..])).store(&mut minima[at..]);
            }
        }
    }

    /// The bar is the highest of the minima that have fewer than `count` below them. Counting takes no branch.
    #[inline(always)]
    fn lower_bar(&mut self, slack: f64) {
        const MOST_COUNTED: usize = 4 * LANES;
        let (all, mut last) = (self.minima.as_flattened(), f32::NEG_INFINITY);
        if all.len() > MOST_COUNTED {
            last = *all.to_vec().select_nth_unstable_by(self.count - 1, f32::total_cmp).1;
        } else {
            for minima in &self.minima {
                let mut below = [0_u32; LANES];
                for &other in all {
                    for lane in 0..LANES {
                        below[lane] += u32::from(other < minima[lane]);
                    }
                }
                for lane in 0..LANES {
                    let is_early = below[lane] < self.count as u32;
                    last = last.max(std::hint::select_unpredictable(is_early, minima[lane], f32::NEG_INFINITY));
                }
            }
        }
        self.bar = ((f64::from(last) + 2.0 * slack) as f32).next_up();
    }

    /// Notes the targets, numbered from `start`, that could be under the bar.
    #[inline(always)]
    fn screen<S: Simd>(&mut self, simd: S, start: usize, floors: &[f32], products: &[f32]) {
        let ((whole_floors, _), (whole_products, _)) = (floors.as_chunks::<LANES>(), products.as_chunks::<LANES>());
        let bar = self.bar;
        for (group, first) in (0..floors.len()).step_by(LANES).enumerate() {
            // A bit for each target that passes. All of a last, short group pass.
            let mut passed = match whole_floors.get(group).zip(whole_products.get(group)) {
                Some((floors, products)) => {
                    let mut lowest = Lanes::splat(simd, f32::INFINITY);
                    for vector in 0..LANES / S::F32_LANES {
                        let at = vector * S::F32_LANES;
                        lowest = lowest.min(Lanes::load(simd, &floors[at..]) - Lanes::load(simd, &products[at..]));
                    }
                    if -(-lowest).largest() > bar {
                        continue;
                    }
                    let mut bits = 0;
                    for lane in 0..LANES {
                        bits |= u32::from(floors[lane] - products[lane] <= bar) << lane;
                    }
                    bits
                }
                None => (1 << (floors.len() - first)) - 1,
            };
            while passed != 0 {
                let place = first + passed.trailing_zeros() as usize;
                passed &= passed - 1;
                self.passed.push((floors[place] - products[place], (start + place) as u32));
            }
        }
    }
}
