//! How much spatial correlation widens the error of a difference between two regions of one slide.
//!
//! Each region is cut into tiles. The tiles' residuals are independent noise plus a stationary Gaussian field, whose
//! strength, range and roughness are the candidates. So the cost is linear in the spots.

use cellmosaic_core::Positions;
use cellmosaic_numeric::{View, multiply};
use nalgebra::{DMatrix, DVector};

/// A region is halved this many times at most.
const CUTS: u32 = 5;
const FEWEST_IN_TILE: usize = 3;
/// The spots that stand for a tile in its correlation with another.
const POINTS: usize = 8;
/// As shares of the side of a square with the spread of the spots. A field of longer range is a trend, which no test
/// can tell from a difference between the regions.
const RANGES: [f64; 5] = [1.0 / 32.0, 1.0 / 16.0, 1.0 / 8.0, 1.0 / 4.0, 1.0 / 2.0];
/// The variances of the field, as powers of 2 of that of a tile's independent noise.
const STRENGTHS: std::ops::RangeInclusive<i32> = -4..=9;

/// The two regions in compact pieces.
pub(crate) struct Tiles {
    /// The spots of each, as places in their region's list.
    pub(crate) members: [Vec<Vec<usize>>; 2],
    /// Tiles × tiles, for each range and roughness.
    correlations: Vec<DMatrix<f64>>,
}

impl Tiles {
    pub(crate) fn new(positions: &Positions, regions: [&[usize]; 2]) -> Self {
        let coordinates = regions.map(|spots| positions.coordinates().select_rows(spots));
        let members = coordinates.each_ref().map(|at| halve(at, Vec::from_iter(0..at.nrows()), CUTS, FEWEST_IN_TILE));
        let (mut points, mut owners) = (Vec::new(), Vec::new());
        for (tile, (side, own)) in (0..2).flat_map(|side| members[side].iter().map(move |own| (side, own))).enumerate()
        {
            let parts = halve(&coordinates[side], own.clone(), POINTS.ilog2(), 1);
            for part in &parts {
                points.push(coordinates[side].row(part[part.len() / 2]).into_owned());
                owners.push((tile, part.len() as f64 / own.len() as f64));
            }
        }
        let side = (6.0 * DMatrix::from_rows(&points).row_variance().sum()).sqrt().max(f64::MIN_POSITIVE);
        let n_tiles = members[0].len() + members[1].len();
        let mut correlations = vec![DMatrix::zeros(n_tiles, n_tiles); 2 * RANGES.len()];
        for (point, &(tile, weight)) in points.iter().zip(&owners) {
            for (other, &(other_tile, other_weight)) in points.iter().zip(&owners) {
                let distance = point.metric_distance(other) / side;
                // Matérn's correlations of smoothness 1/2 and 3/2.
                for (pair, range) in correlations.chunks_exact_mut(2).zip(RANGES) {
                    let rough = (-distance / range).exp();
                    pair[0][(tile, other_tile)] += weight * other_weight * rough;
                    pair[1][(tile, other_tile)] +=
                        weight * other_weight * (1.0 + 2.0 * distance / range) * rough * rough;
                }
            }
        }
        Self { members, correlations }
    }

    /// The sum of `term(side, place)` over the spots of each tile.
    pub(crate) fn sums(&self, term: impl Fn(usize, usize) -> f64) -> DVector<f64> {
        let tiles = (0..2).flat_map(|side| self.members[side].iter().map(move |own| (side, own)));
        DVector::from_vec(tiles.map(|(side, own)| own.iter().map(|&place| term(side, place)).sum()).collect())
    }

    /// The candidates for an estimate whose error is the second region's sum over its tiles less the first's.
    ///
    /// `variances` are those of the tiles' independent noise, to within a factor. `loadings` say how much of the field
    /// each takes, and sum to 1 in each region.
    pub(crate) fn field(&self, variances: &DVector<f64>, loadings: &DVector<f64>) -> Field {
        let (n_tiles, n_first) = (variances.len(), self.members[0].len());
        let whitening = (variances / variances.sum()).map(|variance| variance.max(1e-12).sqrt().recip());
        let white = loadings.component_mul(&whitening);
        let mut without_means = DMatrix::identity(n_tiles, n_tiles);
        for is_second in [false, true] {
            let mean =
                white.map_with_location(|tile, _, value| if (tile >= n_first) == is_second { value } else { 0.0 });
            without_means -= &mean * mean.transpose() / mean.norm_squared();
        }
        let signed = loadings.map_with_location(|tile, _, loading| if tile < n_first { -loading } else { loading });
        let unit = n_tiles as f64 / white.norm_squared();

        let mut field = Field { families: Vec::new(), log_determinants: vec![0.0], inflations: vec![1.0] };
        for correlation in &self.correlations {
            let covariance = correlation.component_mul(&(&white * white.transpose())) * unit;
            let modes = (&without_means * covariance * &without_means).symmetric_eigen();
            let strengths = Vec::from_iter(STRENGTHS.map(|power| 2_f64.powi(power)));
            let excess = |row: usize, mode: usize| strengths[row] * modes.eigenvalues[mode].max(0.0);
            let spreads = DMatrix::from_fn(strengths.len(), n_tiles, |row, mode| 1.0 + excess(row, mode));
            field.log_determinants.extend(spreads.map(f64::ln).column_sum().iter());
            let of_difference = unit * signed.dot(&(correlation * &signed)).max(0.0);
            field.inflations.extend(strengths.iter().map(|strength| 1.0 + strength * of_difference));
            let rotation = modes.eigenvectors.transpose() * &without_means * DMatrix::from_diagonal(&whitening);
            field.families.push([rotation, spreads.map(f64::recip)]);
        }
        field
    }
}

/// The candidate fields. The first is none.
pub(crate) struct Field {
    /// For each range and roughness, the map from tiles to independent modes, and strengths × modes of their precisions.
    families: Vec<[DMatrix<f64>; 2]>,
    log_determinants: Vec<f64>,
    /// The variance of the difference under each, as a multiple of that without a field.
    pub(crate) inflations: Vec<f64>,
}

impl Field {
    /// Candidates × tests, from the tiles × tests `residuals` in standard errors of the difference without a field.
    pub(crate) fn log_likelihoods(&self, residuals: &DMatrix<f64>) -> DMatrix<f64> {
        let mut squares = DMatrix::zeros(self.inflations.len(), residuals.ncols());
        let (mut modes, mut first) = (DMatrix::zeros(residuals.nrows(), residuals.ncols()), 1);
        for [rotation, precisions] in &self.families {
            multiply(&mut modes, View::from(rotation), View::from(residuals));
            modes.apply(|mode| *mode *= *mode);
            squares.rows_mut(first, precisions.nrows()).copy_from(&(precisions * &modes));
            first += precisions.nrows();
        }
        squares.row_mut(0).copy_from(&modes.row_sum());
        squares.map_with_location(|candidate, _, squares| -(squares + self.log_determinants[candidate]) / 2.0)
    }
}

/// Cuts `rows` at the median of their widest axis, and each half again, while the parts keep `fewest` rows.
fn halve(coordinates: &DMatrix<f64>, mut rows: Vec<usize>, cuts: u32, fewest: usize) -> Vec<Vec<usize>> {
    if cuts == 0 || rows.len() < 2 * fewest {
        return vec![rows];
    }
    let axis = coordinates.select_rows(&rows).row_variance_tr().argmax().0;
    let (middle, across) = (rows.len() / 2, (axis + 1) % coordinates.ncols());
    let along = |axis: usize, one: usize, other: usize| coordinates[(one, axis)].total_cmp(&coordinates[(other, axis)]);
    rows.select_nth_unstable_by(middle, |&one, &other| along(axis, one, other).then(along(across, one, other)));
    let second = rows.split_off(middle);
    [rows, second].into_iter().flat_map(|half| halve(coordinates, half, cuts - 1, fewest)).collect()
}
