//! Neighbours in expression, or in any other space of many dimensions.

use std::ops::Range;

use cellmosaic_core::{Error, Groups, Result, setting};
use cellmosaic_numeric::{View, ViewMut, dot, multiply, vectorized};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::Neighbours;
use crate::neighbours::{Lists, nearest_lists, slides_or_one, unit_of};

/// The sides of a tile of inner products, which fits the second-level cache.
const QUERIES: usize = 192;
const TARGETS: usize = 256;
/// The targets that are screened together.
const LANES: usize = 32;

/// How far apart two profiles are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    /// The length of their difference.
    #[default]
    Euclidean,
    /// One minus the cosine of their angle. A profile of zeros is at distance 1 from all others.
    Cosine,
}

impl Neighbours {
    /// The `count` most alike of the other rows of `points` in each row's own sample.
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

    /// Links between samples: for each row of `points`, the `count` most alike rows of every other sample.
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
    /// Half of each squared length for distances, and zero for cosines.
    offsets: Vec<f64>,
    /// The columns in single precision, whose products rule out nearly all targets.
    rough: DMatrix<f32>,
    /// Each column's share of a bound on the rounding in those products.
    slacks: Vec<f64>,
    /// The offsets less the slacks.
    floors: Vec<f32>,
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
        let floors = offsets.iter().zip(&slacks).map(|(offset, slack)| (offset - slack) as f32).collect();
        let rough = columns.map(|value| value as f32);
        let mut starts = vec![0];
        members.iter().for_each(|sample| starts.push(starts[starts.len() - 1] + sample.len()));
        Ok(Self { columns, offsets, rough, slacks, floors, rows, starts, metric, unit })
    }

    fn search(&self, lists: Lists, count: usize, is_searched: impl Fn(usize, usize) -> bool + Sync) -> Neighbours {
        let sample = |index: usize| self.starts[index]..self.starts[index + 1];
        let n_samples = self.starts.len() - 1;
        let tiles = (0..n_samples).flat_map(|own| sample(own).step_by(QUERIES).map(move |start| (own, start)));
        tiles.collect::<Vec<_>>().into_par_iter().for_each(|(own, start)| {
            let queries = start..sample(own).end.min(start + QUERIES);
            let mut found = vec![Vec::new(); queries.len()];
            for other in (0..n_samples).filter(|&other| is_searched(own, other)) {
                let count = count.min(sample(other).len() - usize::from(own == other));
                for ((query, best), found) in
                    queries.clone().zip(self.best(&queries, sample(other), count)).zip(&mut found)
                {
                    let exact = |&(_, target): &(f64, u32)| {
                        (self.distance(query, target as usize), self.rows[target as usize] as u32)
                    };
                    found.extend(best.iter().map(exact));
                }
            }
            for (query, mut found) in queries.zip(found) {
                found.sort_unstable_by_key(|&(distance, row)| (distance.to_bits(), row));
                lists.set(self.rows[query], found.into_iter());
            }
        });
        lists.finish()
    }

    /// Ranks targets by |y|²/2 − x·y, which orders them as |x − y| does and is a matrix product.
    fn best(&self, queries: &Range<usize>, targets: Range<usize>, count: usize) -> Vec<Vec<(f64, u32)>> {
        if count == 0 {
            return Vec::new();
        }
        let all = View::from(&self.rough);
        let mut best = vec![vec![(f64::INFINITY, u32::MAX); count]; queries.len()];
        let mut products = DMatrix::zeros(TARGETS.min(targets.len()), queries.len());
        for start in targets.clone().step_by(TARGETS) {
            let tile = start..targets.end.min(start + TARGETS);
            let out = ViewMut::from(&mut products).rows(0..tile.len());
            multiply(out, all.columns(tile.clone()).t(), all.columns(queries.clone()));
            let by_query = products.as_slice().chunks_exact(products.nrows());
            for ((query, best), products) in queries.clone().zip(&mut best).zip(by_query) {
                vectorized(
                    #[inline(always)]
                    || self.screen(query, tile.clone(), products, best),
                );
            }
        }
        best
    }

    /// Scores exactly those `targets` whose rough `products` with `query` leave them a chance of a place in `best`.
    #[inline(always)]
    fn screen(&self, query: usize, targets: Range<usize>, products: &[f32], best: &mut Vec<(f64, u32)>) {
        let bar_of = |best: &[(f64, u32)]| ((best[best.len() - 1].0 + self.slacks[query]) as f32).next_up();
        let (mut bar, floors) = (bar_of(best), &self.floors[targets.clone()]);
        let ((whole_floors, _), (whole_products, _)) = (floors.as_chunks::<LANES>(), products.as_chunks::<LANES>());
        for (group, first) in (0..floors.len()).step_by(LANES).enumerate() {
            // A bit for each target that passes. All of a last, short group pass.
            let mut passed = match whole_floors.get(group).zip(whole_products.get(group)) {
                Some((floors, products)) => {
                    (0..LANES).fold(0, |bits, lane| bits | u32::from(floors[lane] - products[lane] <= bar) << lane)
                }
                None => (1 << (floors.len() - first)) - 1,
            };
            while passed != 0 {
                let target = targets.start + first + passed.trailing_zeros() as usize;
                passed &= passed - 1;
                if target == query {
                    continue;
                }
                let product = dot(self.columns.column(query).as_slice(), self.columns.column(target).as_slice());
                // Targets come in order, so a tie stays with the earlier.
                let score = self.offsets[target] - product;
                if best.pop_if(|worst| score < worst.0).is_some() {
                    best.insert(best.partition_point(|held| held.0 <= score), (score, target as u32));
                    bar = bar_of(best);
                }
            }
        }
    }

    fn distance(&self, first: usize, second: usize) -> f64 {
        let (first, second) = (self.columns.column(first), self.columns.column(second));
        match self.metric {
            Metric::Euclidean => first.metric_distance(&second) * self.unit,
            Metric::Cosine => (1.0 - dot(first.as_slice(), second.as_slice())).max(0.0),
        }
    }
}
