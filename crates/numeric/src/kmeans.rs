//! Clustering by k-means.

use cellmosaic_core::Stream;
use nalgebra::{DMatrix, DVector};
use rand::RngExt;
use rayon::prelude::*;

use crate::{View, multiply};

/// Lloyd's k-means from k-means++ starts (Arthur and Vassilvitskii 2007).
///
/// ```
/// use cellmosaic_core::Run;
/// use cellmosaic_numeric::KMeans;
///
/// let points = nalgebra::dmatrix![0.0; 1.0; 10.0; 11.0];
/// let fit = KMeans::new(2).fit(&points, &mut Run::default().stream("k-means", 0));
/// assert_eq!(fit.labels, [0, 0, 1, 1]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KMeans {
    /// The number of clusters. There are fewer if there are fewer distinct points.
    pub clusters: usize,
    /// The number of starts, of which the best is kept.
    pub restarts: usize,
    /// The maximum number of iterations from each start.
    pub max_steps: usize,
}

/// The clusters that [`KMeans`] found, numbered by their first point. None is empty.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KMeansFit {
    /// The cluster of each point.
    pub labels: Vec<usize>,
    /// Clusters × dimensions.
    pub centres: DMatrix<f64>,
    /// The within-cluster sum of squared distances from the centres.
    pub inertia: f64,
}

impl KMeans {
    /// The settings for this many clusters, with four starts of at most 100 iterations.
    pub fn new(clusters: usize) -> Self {
        Self { clusters, restarts: 4, max_steps: 100 }
    }

    /// Clusters the rows of `points`.
    pub fn fit(&self, points: &DMatrix<f64>, stream: &mut Stream) -> KMeansFit {
        if points.nrows() == 0 {
            return KMeansFit { labels: Vec::new(), centres: points.clone(), inertia: 0.0 };
        }
        // Centring keeps distances exact enough when they are found from inner products.
        let (mean, mut centred) = (points.row_mean_tr(), points.transpose());
        centred.column_iter_mut().for_each(|mut point| point -= &mean);
        let mut best = self.descend(&centred, stream);
        for _ in 1..self.restarts {
            let fit = self.descend(&centred, stream);
            if fit.inertia < best.inertia {
                best = fit;
            }
        }
        best.centres.row_iter_mut().for_each(|mut centre| centre += mean.transpose());
        best
    }

    /// Here and below, points and centres are columns.
    fn descend(&self, points: &DMatrix<f64>, stream: &mut Stream) -> KMeansFit {
        let (mut centres, mut labels) = (self.seed(points, stream), Vec::new());
        for _ in 0..self.max_steps.max(1) {
            let nearest = nearest_centres(points, &centres);
            if nearest == labels {
                break;
            }
            labels = nearest;
            centres = renumber_and_average(points, &mut labels, centres.ncols());
        }
        let distance = |(point, &label)| squared_distance(points, point, centres.column(label).as_slice());
        KMeansFit { inertia: labels.iter().enumerate().map(distance).sum(), centres: centres.transpose(), labels }
    }

    fn seed(&self, points: &DMatrix<f64>, stream: &mut Stream) -> DMatrix<f64> {
        let mut chosen = vec![stream.random_range(0..points.ncols())];
        let mut distances = vec![f64::INFINITY; points.ncols()];
        while chosen.len() < self.clusters {
            let latest = points.column(chosen[chosen.len() - 1]);
            distances.par_iter_mut().with_min_len(1024).enumerate().for_each(|(point, distance)| {
                *distance = distance.min(squared_distance(points, point, latest.as_slice()));
            });
            let mut remaining = stream.random::<f64>() * distances.iter().sum::<f64>();
            let drawn = distances.iter().position(|distance| {
                remaining -= distance;
                remaining < 0.0
            });
            let Some(point) = drawn else { break };
            chosen.push(point);
        }
        points.select_columns(&chosen)
    }
}

fn squared_distance(points: &DMatrix<f64>, point: usize, centre: &[f64]) -> f64 {
    points.column(point).as_slice().iter().zip(centre).map(|(value, centre)| (value - centre).powi(2)).sum()
}

fn nearest_centres(points: &DMatrix<f64>, centres: &DMatrix<f64>) -> Vec<usize> {
    const TILE: usize = 256;
    let offsets =
        DVector::from_iterator(centres.ncols(), centres.column_iter().map(|centre| centre.norm_squared() / 2.0));
    let mut labels = vec![0; points.ncols()];
    labels.par_chunks_mut(TILE).enumerate().for_each(|(tile, labels)| {
        let mut scores = DMatrix::zeros(centres.ncols(), labels.len());
        multiply(
            &mut scores,
            View::from(centres).t(),
            View::from(points).columns(tile * TILE..tile * TILE + labels.len()),
        );
        for (label, mut scores) in labels.iter_mut().zip(scores.column_iter_mut()) {
            scores -= &offsets;
            *label = scores.argmax().0;
        }
    });
    labels
}

fn renumber_and_average(points: &DMatrix<f64>, labels: &mut [usize], clusters: usize) -> DMatrix<f64> {
    let (mut numbers, mut sizes) = (vec![None; clusters], Vec::new());
    let mut sums = DMatrix::zeros(points.nrows(), clusters);
    for (label, point) in labels.iter_mut().zip(points.column_iter()) {
        *label = *numbers[*label].get_or_insert_with(|| {
            sizes.push(0.0);
            sizes.len() - 1
        });
        sizes[*label] += 1.0;
        sums.column_mut(*label).axpy(1.0, &point, 1.0);
    }
    DMatrix::from_fn(points.nrows(), sizes.len(), |dimension, cluster| sums[(dimension, cluster)] / sizes[cluster])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{stream, uniform};

    #[test]
    fn separate_clouds_are_found() {
        let offset = |point: usize, axis: usize, noise: f64| 1e9 + noise + if point % 4 == axis { 20.0 } else { 0.0 };
        let fit = KMeans::new(4).fit(&uniform(600, 4, 1).map_with_location(offset), &mut stream(2));
        assert!(fit.labels.iter().enumerate().all(|(point, &label)| label == point % 4));
        assert!((fit.centres[(1, 1)] - 1e9 - 20.5).abs() < 0.1);
        // A uniform variable has variance 1/12.
        assert!((fit.inertia / 2400.0 - 1.0 / 12.0).abs() < 0.01);
    }

    #[test]
    fn repeated_points_give_fewer_clusters() {
        let fit = KMeans::new(5).fit(&nalgebra::dmatrix![1.0; 1.0; 4.0], &mut stream(1));
        assert_eq!((fit.labels, fit.centres.nrows(), fit.inertia), (vec![0, 0, 1], 2, 0.0));
    }
}
