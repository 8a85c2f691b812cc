//! Neighbours in expression, or in any other space of many dimensions.

use std::ops::Range;

use cellmosaic_core::{Error, Groups, Result, setting};
use cellmosaic_numeric::{View, ViewMut, dot, multiply, vectorized};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Neighbours;
use crate::best::{Best, Tile};
use crate::neighbours::{Lists, nearest_lists, slides_or_one, unit_of};

/// The sides of a tile of inner products, which fits the second-level cache.
const QUERIES: usize = 120;
const TARGETS: usize = 768;
/// Points are padded with zeros to a multiple of this many dimensions.
const LANES: usize = 4;

/// The distance between two expression profiles.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The Euclidean distance, ‖x − y‖.
    #[default]
    Euclidean,
    /// One minus the cosine similarity. A profile of zeros is at distance 1 from all others.
    Cosine,
}

impl Neighbours {
    /// The `count` nearest neighbours of each row of `points`, within its own sample.
    ///
    /// The search is exact and compares every pair, so give it principal components and not thousands of genes.
    ///
    /// # Errors
    /// If `count` is zero, a value is not finite, `samples` has the wrong length, or there would be more than
    /// [`Graph::MOST_EDGES`](crate::Graph::MOST_EDGES) neighbours in all.
    pub fn in_expression(
        points: &DMatrix<f64>,
        samples: Option<&Groups>,
        count: usize,
        metric: Metric,
    ) -> Result<Self> {
        let samples = slides_or_one(samples, points.nrows())?;
        let lists = nearest_lists(&samples, count)?;
        Ok(Space::new(points, &samples, metric)?.search(lists, count, |own, other| own == other))
    }

    /// Neighbours between samples: for each row of `points`, the `count` nearest rows in every other sample.
    ///
    /// Keep the [`mutual`](crate::Graph::mutual) edges of the graph for mutual nearest neighbours.
    ///
    /// # Errors
    /// As for [`in_expression`](Self::in_expression).
    pub fn across_samples(points: &DMatrix<f64>, samples: &Groups, count: usize, metric: Metric) -> Result<Self> {
        setting::at_least("neighbours", count, 1)?;
        let samples = slides_or_one(Some(samples), points.nrows())?;
        let offered: Vec<usize> = samples.sizes().into_iter().map(|size| size.min(count)).collect();
        let all: usize = offered.iter().sum();
        let lists = Lists::new(samples.codes().iter().map(|&own| all - offered[own]))?;
        Ok(Space::new(points, &samples, metric)?.search(lists, count, |own, other| own != other))
    }
}

/// The points as columns, sample after sample: centred for distances, or of length 1 for cosines.
struct Space {
    columns: DMatrix<f64>,
    /// The points as rows in single precision, whose products rule out nearly all targets.
    rough: DMatrix<f32>,
    /// Each column's share of a bound on the rounding in those products.
    slacks: Vec<f64>,
    /// Half of each squared length for distances, or zero for cosines: less the slack, and plus it.
    floors: Vec<f32>,
    ceilings: Vec<f32>,
    /// The row that each column came from.
    rows: Vec<usize>,
    starts: Vec<usize>,
    metric: Metric,
    unit: f64,
}

impl Space {
    fn new(points: &DMatrix<f64>, samples: &Groups, metric: Metric) -> Result<Self> {
        if let Some(index) = points.iter().position(|value| !value.is_finite()) {
            let (row, column) = ((index % points.nrows()).to_string(), (index / points.nrows()).to_string());
            return Err(Error::Value { what: "feature", row, column, value: points[index], expected: "finite" });
        }
        let (members, unit) = (samples.members(), unit_of(points.iter().copied()));
        let rows = members.concat();
        let mut columns = points.select_rows(&rows).transpose() / unit;
        // Centring on a point, and not on the mean, keeps whole numbers whole and so keeps their ties.
        let origin = columns.column_iter().next().map(|first| first.into_owned());
        let offsets = columns.column_iter_mut().map(|mut column| match (metric, &origin) {
            (Metric::Euclidean, Some(origin)) => {
                column -= origin;
                column.norm_squared() / 2.0
            }
            _ => {
                column.try_normalize_mut(0.0);
                0.0
            }
        });
        let offsets: Vec<f64> = offsets.collect();
        // A sum of n products errs by under n ε |x| |y|, and |x| |y| is at most the mean of the two squares.
        let rounding = (columns.nrows() + 8) as f64 * f64::from(f32::EPSILON);
        let slacks = Vec::from_iter(columns.column_iter().map(|column| rounding * column.norm_squared() / 2.0 + 1e-30));
        let [floors, ceilings] = [-1.0, 1.0]
            .map(|sign| offsets.iter().zip(&slacks).map(|(offset, slack)| (offset + sign * slack) as f32).collect());
        let rough = columns.map(|value| value as f32).transpose();
        let columns = columns.resize_vertically(points.ncols().next_multiple_of(LANES), 0.0);
        let mut starts = vec![0];
        members.iter().for_each(|sample| starts.push(starts[starts.len() - 1] + sample.len()));
        Ok(Self { columns, rough, slacks, floors, ceilings, rows, starts, metric, unit })
    }

    fn search(&self, lists: Lists, count: usize, is_searched: impl Fn(usize, usize) -> bool + Sync) -> Neighbours {
        let sample = |index: usize| self.starts[index]..self.starts[index + 1];
        let n_samples = self.starts.len() - 1;
        let tiles = (0..n_samples).flat_map(|own| sample(own).step_by(QUERIES).map(move |start| (own, start)));
        tiles.collect::<Vec<_>>().into_par_iter().for_each_init(Vec::new, |products, (own, start)| {
            let queries = start..sample(own).end.min(start + QUERIES);
            let mut found = vec![Vec::new(); queries.len()];
            for other in (0..n_samples).filter(|&other| is_searched(own, other)) {
                let count = count.min(sample(other).len() - usize::from(own == other));
                for (best, found) in self.best(&queries, sample(other), count, products).into_iter().zip(&mut found) {
                    found.extend(best.settled);
                }
            }
            for (query, mut found) in queries.zip(found) {
                found.sort_unstable();
                lists.set(self.rows[query], found.into_iter().map(|(bits, row)| (f64::from_bits(bits), row)));
            }
        });
        lists.finish()
    }

    /// Scores targets by |y|²/2 − x·y, which orders them as |x − y| does and is a matrix product.
    fn best(&self, queries: &Range<usize>, targets: Range<usize>, count: usize, products: &mut Vec<f32>) -> Vec<Best> {
        if count == 0 {
            return Vec::new();
        }
        let all = View::from(&self.rough);
        let mut best: Vec<Best> = queries.clone().map(|query| Best::new(query, count)).collect();
        for start in targets.clone().step_by(TARGETS) {
            let tile = start..targets.end.min(start + TARGETS);
            products.resize(tile.len() * queries.len(), 0.0);
            let out = ViewMut::by_columns(products, tile.len(), queries.len());
            multiply(out, all.rows(tile.clone()), all.rows(queries.clone()).t());
            // The bar falls ever more slowly, so it is found ever less often.
            let (is_last, number) = (tile.end == targets.end, 1 + (start - targets.start) / TARGETS);
            let offered = Tile { start, floors: &self.floors[tile.clone()], ceilings: &self.ceilings[tile.clone()] };
            for (best, products) in best.iter_mut().zip(products.chunks_exact_mut(tile.len())) {
                if tile.contains(&best.query) {
                    products[best.query - start] = f32::NEG_INFINITY;
                }
                best.offer(&offered, products, (is_last || number.is_power_of_two()).then(|| self.slacks[best.query]));
                if is_last || best.passed.len() > 4 * (count + TARGETS) {
                    vectorized(
                        #[inline(always)]
                        || self.settle(best),
                    );
                }
            }
        }
        best
    }

    /// Measures exactly the targets that still have a chance, and keeps the nearest.
    #[inline(always)]
    fn settle(&self, best: &mut Best) {
        let own = self.columns.column(best.query);
        for (score, target) in best.passed.drain(..) {
            if score <= best.bar && target as usize != best.query {
                let other = self.columns.column(target as usize);
                let distance = match self.metric {
                    Metric::Euclidean => squared_distance(own.as_slice(), other.as_slice()).sqrt() * self.unit,
                    Metric::Cosine => (1.0 - dot(own.as_slice(), other.as_slice())).max(0.0),
                };
                best.settled.push((distance.to_bits(), self.rows[target as usize] as u32));
            }
        }
        best.settled.sort_unstable();
        best.settled.truncate(best.count);
    }
}

#[inline(always)]
fn squared_distance(first: &[f64], second: &[f64]) -> f64 {
    let mut sums = [0.0; LANES];
    for (first, second) in first.as_chunks::<LANES>().0.iter().zip(second.as_chunks::<LANES>().0) {
        for lane in 0..LANES {
            sums[lane] += (first[lane] - second[lane]).powi(2);
        }
    }
    (sums[0] + sums[2]) + (sums[1] + sums[3])
}
