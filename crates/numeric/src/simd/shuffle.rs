//! Operations on as many vectors as a vector has lanes.

use super::{Lanes, MOST_LANES, Simd};

/// The lanes of 128 bits, within which shuffles are the cheapest.
const NEAR: usize = 4;

impl<S: Simd> Lanes<S> {
    /// The vector whose lane i is the sum of the lanes of `vector(i)`. It costs far less than a [`sum`](Self::sum) of each.
    #[inline(always)]
    pub fn sums(vector: impl Fn(usize) -> Self) -> Self {
        match S::F32_LANES {
            1 => vector(0),
            4 => Self::sums_of_four(&vector, 0),
            8 => Self::sums_of_eight(&vector, 0),
            _ => Self::sums_of_eight(&vector, 0).add_pairs(Self::sums_of_eight(&vector, 8), true),
        }
    }

    #[inline(always)]
    fn sums_of_eight(vector: &impl Fn(usize) -> Self, first: usize) -> Self {
        Self::sums_of_four(vector, first).add_pairs(Self::sums_of_four(vector, first + 4), true)
    }

    #[inline(always)]
    fn sums_of_four(vector: &impl Fn(usize) -> Self, first: usize) -> Self {
        let two = vector(first).add_pairs(vector(first + 1), false);
        two.add_pairs(vector(first + 2).add_pairs(vector(first + 3), false), false)
    }

    #[inline(always)]
    fn add_pairs(self, other: Self, is_far: bool) -> Self {
        let [even, odd] = self.deinterleave(other, is_far);
        even + odd
    }

    /// Swaps the rows and columns of the square that the first `S::F32_LANES` of `vectors` make.
    #[inline(always)]
    pub fn transpose(mut vectors: [Self; MOST_LANES]) -> [Self; MOST_LANES] {
        // Written out, since the vectors of a loop that is not unrolled would leave the registers.
        if S::F32_LANES >= 4 {
            vectors = Self::deinterleave_all(Self::deinterleave_all(vectors, false), false);
        }
        if S::F32_LANES >= 8 {
            vectors = Self::deinterleave_all(vectors, true);
        }
        if S::F32_LANES >= 16 {
            vectors = Self::deinterleave_all(vectors, true);
        }
        vectors
    }

    #[inline(always)]
    fn deinterleave_all(vectors: [Self; MOST_LANES], is_far: bool) -> [Self; MOST_LANES] {
        let (mut result, half) = (vectors, S::F32_LANES / 2);
        macro_rules! pairs {
            ($($pair:literal)*) => {$(
                if $pair < half {
                    [result[$pair], result[half + $pair]] = vectors[2 * $pair].deinterleave(vectors[2 * $pair + 1], is_far);
                }
            )*};
        }
        pairs!(0 1 2 3 4 5 6 7);
        result
    }

    /// The even items of `self` and then of `other`, and their odd items. The items are the lanes within each run of
    /// [`NEAR`] lanes or, if `is_far`, those runs within the vector.
    #[inline(always)]
    fn deinterleave(self, other: Self, is_far: bool) -> [Self; 2] {
        #[cfg(target_arch = "x86_64")]
        if let Some(parts) = self.deinterleave_on_x86(other, is_far) {
            return parts;
        }
        let (item, span) = if is_far { (NEAR, S::F32_LANES.max(NEAR)) } else { (1, NEAR) };
        let (mut sources, mut parts) = ([[0.0; MOST_LANES]; 2], [[0.0; MOST_LANES]; 2]);
        self.store(&mut sources[0]);
        other.store(&mut sources[1]);
        for lane in 0..S::F32_LANES {
            let (source, place) = (&sources[lane % span / (span / 2)], lane % (span / 2));
            let even = lane / span * span + place / item * 2 * item + place % item;
            (parts[0][lane], parts[1][lane]) = (source[even], source[even + item]);
        }
        [Self::load(self.simd, &parts[0]), Self::load(self.simd, &parts[1])]
    }

    /// pulp has no portable form of these shuffles, and the compiler moves single lanes for several in a row.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    fn deinterleave_on_x86(self, other: Self, is_far: bool) -> Option<[Self; 2]> {
        use bytemuck::cast;
        use pulp::x86::{V3, V4};

        const EVEN: i32 = 0b10_00_10_00;
        const ODD: i32 = 0b11_01_11_01;
        let simd: &dyn std::any::Any = &self.simd;
        let (even, odd) = if let Some(V4 { avx512f, .. }) = simd.downcast_ref() {
            let (a, b) = (cast(self.values), cast(other.values));
            match is_far {
                true => {
                    (cast(avx512f._mm512_shuffle_f32x4::<EVEN>(a, b)), cast(avx512f._mm512_shuffle_f32x4::<ODD>(a, b)))
                }
                false => (cast(avx512f._mm512_shuffle_ps::<EVEN>(a, b)), cast(avx512f._mm512_shuffle_ps::<ODD>(a, b))),
            }
        } else {
            let V3 { avx, .. } = simd.downcast_ref()?;
            let (a, b) = (cast(self.values), cast(other.values));
            match is_far {
                true => {
                    (cast(avx._mm256_permute2f128_ps::<0x20>(a, b)), cast(avx._mm256_permute2f128_ps::<0x31>(a, b)))
                }
                false => (cast(avx._mm256_shuffle_ps::<EVEN>(a, b)), cast(avx._mm256_shuffle_ps::<ODD>(a, b))),
            }
        };
        Some([self.with(even), self.with(odd)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{WithSimd, dispatch};

    struct Check;

    impl WithSimd for Check {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let lanes = S::F32_LANES;
            let values = Vec::from_iter((0..lanes * MOST_LANES).map(|at| (at * at % 1009) as f32));
            let (vector, mut found) = (|index: usize| Lanes::load(simd, &values[index * lanes..]), vec![0.0; lanes]);
            Lanes::sums(vector).store(&mut found);
            assert_eq!(found, Vec::from_iter(values.chunks(lanes).take(lanes).map(|row| row.iter().sum::<f32>())));
            for (column, transposed) in Lanes::transpose(std::array::from_fn(vector))[..lanes].iter().enumerate() {
                transposed.store(&mut found);
                assert_eq!(found, Vec::from_iter((0..lanes).map(|row| values[row * lanes + column])));
            }
        }
    }

    #[test]
    fn sums_and_transposes_match_plain_loops_at_every_number_of_lanes() {
        dispatch(Check);
        pulp::Scalar::new().vectorize(Check);
        pulp::Scalar128b.vectorize(Check);
        pulp::Scalar256b.vectorize(Check);
        pulp::Scalar512b.vectorize(Check);
    }
}
