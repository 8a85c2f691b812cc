//! Which tasks are alike: k-means groups, and a dendrogram.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Names, Run, Table, setting};
use cellmosaic_numeric::{KMeans, gram};
use cellmosaic_report::{Canvas, Color, Font, Svg};

use crate::labels::filled;
use crate::{Dataset, Error, Part, Result};

/// Each column centred and of length 1, or of zeros if it is constant.
fn unit_columns(values: &DMatrix<f64>) -> DMatrix<f64> {
    let mut values = filled(values);
    for mut column in values.column_iter_mut() {
        let is_constant = column.iter().all(|&value| value == column[0]);
        column.add_scalar_mut(-column.mean());
        column *= if is_constant { 0.0 } else { column.norm().recip() };
    }
    values
}

/// The correlations of the columns. A constant one correlates only with itself.
pub(crate) fn correlations(values: &DMatrix<f64>) -> DMatrix<f64> {
    let mut correlations = gram(&unit_columns(values));
    correlations.fill_diagonal(1.0);
    correlations
}

/// Profiles for clustering the tasks: each task's standardised fold changes or labels, over the training sequences
/// only.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskProfiles(Table);

impl TaskProfiles {
    /// Profiles from the binary labels.
    pub fn from_labels(data: &Dataset) -> Self {
        Self(data.part(Part::Train).labels.table().clone())
    }

    /// Profiles from log2 fold changes, with a row for each training sequence and a column for each task. NaN is
    /// unknown.
    ///
    /// # Errors
    /// If a training sequence or a task is missing from the table, or a fold change is infinite.
    pub fn from_fold_changes(data: &Dataset, changes: &Table) -> Result<Self> {
        let rows = changes.rows().locate(data.part(Part::Train).sequences.ids(), "fold changes")?;
        let changes =
            changes.select_rows(&rows).select_columns(&changes.columns().locate(data.tasks(), "fold changes")?);
        if !filled(changes.values()).norm_squared().is_finite() {
            return Err(Error::data("a fold change is infinite", "give a number, or NA"));
        }
        Ok(Self(changes))
    }

    /// Clusters the tasks into at most `count` groups, by the best of 10 runs of k-means, and returns each task's
    /// group. Groups are numbered from 0 in the order of their first tasks.
    ///
    /// # Errors
    /// Unless `count` is from 1 to the number of tasks.
    pub fn groups(&self, count: usize, run: &Run) -> Result<Vec<usize>> {
        setting::within("groups", count, 1..=self.0.columns().len())?;
        let points = unit_columns(self.0.values()).transpose();
        let clusters =
            KMeans { restarts: 10, ..KMeans::new(count) }.fit(&points, &mut run.stream("deepcat groups", 0)).labels;
        let mut seen = Vec::new();
        let renumber = |cluster: usize| {
            seen.iter().position(|&other| other == cluster).unwrap_or_else(|| {
                seen.push(cluster);
                seen.len() - 1
            })
        };
        Ok(clusters.into_iter().map(renumber).collect())
    }

    /// The tree of the tasks, by average linkage on 1 − correlation.
    pub fn dendrogram(&self) -> Dendrogram {
        let (mut distances, tasks) =
            (correlations(self.0.values()).map(|value| (1.0 - value).max(0.0)), self.0.columns());
        // Each living cluster as its row of the distances, its node and its size.
        let mut clusters: Vec<(usize, usize, f64)> = (0..tasks.len()).map(|task| (task, task, 1.0)).collect();
        let mut merges = Vec::new();
        loop {
            let pairs = (0..clusters.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
            let spaced =
                pairs.map(|(first, second)| (distances[(clusters[first].0, clusters[second].0)], first, second));
            let Some((distance, first, second)) = spaced.min_by(|one, other| one.0.total_cmp(&other.0)) else { break };
            let ((gone, right, right_size), (kept, left, left_size)) = (clusters.remove(second), clusters[first]);
            let mean =
                (distances.column(kept) * left_size + distances.column(gone) * right_size) / (left_size + right_size);
            distances.set_column(kept, &mean);
            distances.set_row(kept, &mean.transpose());
            clusters[first] = (kept, tasks.len() + merges.len(), left_size + right_size);
            merges.push(Merge { nodes: [left, right], distance });
        }
        Dendrogram { tasks: tasks.clone(), merges }
    }
}

/// A node of a [`Dendrogram`], at which two branches join.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Merge {
    /// The branches. The tasks are numbered first, then the merges.
    pub nodes: [usize; 2],
    /// The mean of 1 − correlation between their tasks.
    pub distance: f64,
}

/// A tree of tasks.
#[derive(Clone, Debug, PartialEq)]
pub struct Dendrogram {
    tasks: Names,
    merges: Vec<Merge>,
}

impl Dendrogram {
    /// The merges, closest first.
    pub fn merges(&self) -> &[Merge] {
        &self.merges
    }

    /// Draws the tree, with a dot in the colour of each task's group. `groups` may be empty.
    pub fn svg(&self, groups: &[usize]) -> Svg {
        const ROW: f64 = 15.0;
        const TREE: f64 = 260.0;
        const NAMES: f64 = 280.0;
        let (mut canvas, leaves) = (Canvas::default(), self.tasks.len());
        let colors = Color::distinct(groups.iter().max().map_or(0, |last| last + 1));
        let (mut points, mut pending, mut level) = (vec![[0.0; 2]; leaves], vec![2 * leaves - 2], 0.0);
        while let Some(node) = pending.pop() {
            if let Some(merge) = node.checked_sub(leaves) {
                pending.extend(self.merges[merge].nodes.iter().rev());
                continue;
            }
            level += ROW;
            points[node] = [TREE, level];
            canvas.circle([TREE + 7.0, level], 4.5, groups.get(node).map_or(Color::OTHER, |&group| colors[group]));
            canvas.text([TREE + 16.0, level], &self.tasks[node], Font::sized(11.0).within(NAMES - 20.0));
        }
        let farthest = self.merges.last().map_or(0.0, |merge| merge.distance).max(1.0);
        let across = |distance: f64| TREE - (TREE - 12.0) * distance / farthest;
        for merge in &self.merges {
            let ([upper, lower], left) = (merge.nodes.map(|node| points[node]), across(merge.distance));
            canvas.line(&[upper, [left, upper[1]], [left, lower[1]], lower], Color::INK, 1.0);
            points.push([left, upper[1].midpoint(lower[1])]);
        }
        canvas.line(&[[across(farthest), level + ROW], [TREE, level + ROW]], Color::MUTED, 1.0);
        for tick in [0.0, 0.5, 1.0] {
            canvas.text([across(tick), level + 1.7 * ROW], &tick.to_string(), Font::SMALL.centred());
        }
        canvas.text([TREE + 16.0, level + 1.7 * ROW], "1 − correlation", Font::SMALL);
        canvas.finish("Dendrogram of the tasks", [TREE + NAMES, level + 2.5 * ROW])
    }
}
