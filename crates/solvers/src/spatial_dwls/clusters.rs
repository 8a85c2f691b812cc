//! Clustering spots by their expression, in time linear in their number.

use cellmosaic_core::{Error, Groups, Names, Result, Run, SparseMatrix, setting};
use cellmosaic_graph::{Leiden, Metric, Neighbours};
use cellmosaic_numeric::{Operator, pca, scaled_sparse};
use nalgebra::DMatrix;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::enrichment::Normalised;
use crate::selection::{by_name, spread_by_total};

const COMPONENTS: usize = 10;
const NEIGHBOURS: usize = 15;
/// Finding neighbours is quadratic, so only this many spots are clustered; the rest join the nearest centre.
const MOST_CLUSTERED: usize = 5000;
/// Points closer than this on every axis are one spot, projected twice.
const SAME_PLACE: f64 = 1e-7;

/// Where the clusters lie among the principal components, so that any spot can be given one.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Atlas {
    /// The weights of the genes in each component. With none, there is one cluster.
    axes: Vec<Vec<f64>>,
    centres: Vec<Vec<f64>>,
    /// The clustered spots that lie nearer another centre than their own, with their clusters, along the first axis.
    outliers: Vec<(Vec<f64>, usize)>,
}

impl Atlas {
    pub(super) fn learn(data: &Normalised, resolution: f64, run: &Run) -> Result<Self> {
        let (names, n_spots, logged) = (data.counts.rows(), data.counts.n_rows(), logged(data));
        let found = pca(&logged, COMPONENTS, &mut run.stream("spatial-dwls components", 0));
        let mut atlas = Self { axes: Vec::new(), centres: vec![Vec::new()], outliers: Vec::new() };
        if n_spots <= NEIGHBOURS || found.axes.ncols() == 0 {
            return Ok(atlas);
        }
        let sample =
            by_name(names, spread_by_total((0..n_spots).collect(), data.scales.as_slice(), names, MOST_CLUSTERED));
        let nearest =
            Neighbours::in_expression(&found.scores.select_rows(&sample), None, NEIGHBOURS, Metric::Euclidean)?;
        let clusters =
            Leiden { resolution, ..Leiden::default() }.communities(&nearest.graph().shared_neighbours(), run)?;

        atlas.axes = found.axes.column_iter().map(|axis| axis.as_slice().to_vec()).collect();
        let points = atlas.project(&logged).select_columns(&sample);
        let centre_of = |members: Vec<usize>| points.select_columns(&members).column_mean().as_slice().to_vec();
        atlas.centres = clusters.members().into_iter().map(centre_of).collect();
        let placed = points.column_iter().map(|point| point.as_slice().to_vec()).zip(clusters.codes().iter().copied());
        atlas.outliers = placed.filter(|(point, cluster)| atlas.cluster_at(point) != *cluster).collect();
        atlas.outliers.sort_by(|first, second| first.0[0].total_cmp(&second.0[0]));
        Ok(atlas)
    }

    /// The cluster of each spot, named by number.
    pub(super) fn assign(&self, data: &Normalised) -> Result<Groups> {
        let points = self.project(&logged(data));
        let codes = (0..points.ncols()).into_par_iter().map(|spot| self.cluster_at(points.column(spot).as_slice()));
        Groups::from_codes(codes.collect(), Names::numbered("", self.centres.len()))
    }

    /// Components × spots.
    fn project(&self, logged: &SparseMatrix) -> DMatrix<f64> {
        logged.times(&DMatrix::from_vec(logged.cols(), self.axes.len(), self.axes.concat())).transpose()
    }

    fn cluster_at(&self, point: &[f64]) -> usize {
        let first = self.outliers.partition_point(|(at, _)| at[0] < point[0] - SAME_PLACE);
        let mut level = self.outliers[first..].iter().take_while(|(at, _)| at[0] <= point[0] + SAME_PLACE);
        let known = level.find(|(at, _)| at.iter().zip(point).all(|(at, own)| (at - own).abs() <= SAME_PLACE));
        known.map(|&(_, cluster)| cluster).unwrap_or_else(|| {
            let squared = |centre: &Vec<f64>| centre.iter().zip(point).map(|(at, own)| (at - own).powi(2)).sum::<f64>();
            let distances = self.centres.iter().map(squared).enumerate();
            distances.min_by(|first, second| first.1.total_cmp(&second.1)).map_or(0, |(cluster, _)| cluster)
        })
    }

    pub(super) fn check(&self, n_genes: usize) -> Result<()> {
        self.axes.iter().try_for_each(|axis| Error::check_length("weights of a component", n_genes, axis.len()))?;
        setting::at_least("clusters of the platform", self.centres.len(), 1)?;
        for (point, cluster) in &self.outliers {
            Error::check_length("components of a spot", self.axes.len().max(1), point.len())?;
            setting::at_least("components of the platform", self.axes.len(), 1)?;
            setting::within("cluster of a spot", *cluster, 0..=self.centres.len() - 1)?;
        }
        Ok(())
    }
}

fn logged(data: &Normalised) -> SparseMatrix {
    scaled_sparse(data.counts.matrix(), |spot, _, count| ((f64::from(count) * data.scales[spot]) as f32).ln_1p())
}
