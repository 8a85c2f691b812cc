//! Which types are found together.

use cellmosaic_core::{Role, Table};
use nalgebra::DMatrix;

use super::{MANY_SPOTS, MOST_NAMED, Report, trust};
use crate::text::{counted, pair};
use crate::{Bar, Bars, Heatmap, Ramp, Shading, Svg, Unit};

/// Correlations between the proportions of types.
pub(super) struct Colocation {
    /// Types × types, in clustered order, with NaN on the diagonal.
    table: Table,
    /// The pairs of its rows that the counts cannot tell apart.
    confused: Vec<(usize, usize)>,
    /// What the correlations run across.
    pub(super) across: String,
}

impl Colocation {
    pub(super) fn of(report: &Report<'_>) -> Option<Self> {
        let (places, across) = places(report);
        let named = &report.order[..report.order.len().min(MOST_NAMED)];
        if places.len() < 5 {
            return None;
        }
        let mut shares = DMatrix::from_fn(places.len(), named.len(), |place, rank| {
            let shares = report.composition.proportions.column(named[rank]);
            places[place].iter().map(|&spot| shares[spot as usize]).sum::<f64>() / places[place].len() as f64
        });
        let mut varying = Vec::new();
        for (rank, mut column) in shares.column_iter_mut().enumerate() {
            column.add_scalar_mut(-column.mean());
            varying.extend(column.try_normalize_mut(1e-9).map(|_| rank));
        }
        // Two shares that sum to 1 always correlate at −1.
        if varying.len() < 3 {
            return None;
        }
        let correlations = shares.tr_mul(&shares);
        let order = cluster_order(&correlations, &varying);
        let indices = Vec::from_iter(order.iter().map(|&rank| named[rank]));
        let (names, types) = (report.labels.select(&indices), report.composition.types().select(&indices));
        let confused =
            pairs_of(types.len()).filter(|&(first, second)| are_confused(report, &types[first], &types[second]));
        let mut values = correlations.select_rows(&order).select_columns(&order);
        values.fill_diagonal(f64::NAN);
        Some(Self { table: Table::new(values, &names, &names).ok()?, confused: confused.collect(), across })
    }

    pub(super) fn heatmap(&self) -> Svg {
        Heatmap { table: self.table.clone(), shading: self.shading() }.svg().labelled("Co-location")
    }

    /// The pairs with the highest correlations, if any is clearly above zero. Types that cannot be told apart go
    /// together whatever the tissue holds, and are left out.
    pub(super) fn closest_pairs(&self) -> Option<Svg> {
        let (names, values) = (self.table.rows(), self.table.values());
        let is_close = |entry: &(usize, usize)| values[*entry] >= 0.1 && !self.confused.contains(entry);
        let mut pairs = Vec::from_iter(pairs_of(names.len()).filter(is_close));
        pairs.sort_by(|&a, &b| values[b].total_cmp(&values[a]));
        let bar = |&(first, second): &(usize, usize)| Bar {
            color: Ramp::Diverging.at(0.8),
            ..Bar::new(pair(&names[first], &names[second]), (100.0 * values[(first, second)]).round() / 100.0)
        };
        (!pairs.is_empty()).then(|| Bars { bars: pairs.iter().take(12).map(bar).collect(), unit: Unit::Plain }.svg())
    }

    fn shading(&self) -> Shading {
        let largest = self.table.values().iter().fold(0.5, |most: f64, value| most.max(value.abs()));
        let reach = (10.0 * largest - 1e-6).ceil() / 10.0;
        Shading { ramp: Ramp::Diverging, unit: Unit::Plain, range: Some([-reach, reach]) }
    }
}

fn pairs_of(count: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).flat_map(|second| (0..second).map(move |first| (first, second)))
}

/// By the checks, or by the method's own account.
fn are_confused(report: &Report<'_>, first: &str, second: &str) -> bool {
    let checked = report.checks.and_then(|checks| checks.of_type(first));
    let listed = trust::find(report, Role::ConfusablePairs).map(|(table, _)| table.rows());
    checked.is_some_and(|check| check.confused_with.iter().any(|other| other == second))
        || listed.is_some_and(|pairs| {
            pairs.iter().any(|pair| [Some((first, second)), Some((second, first))].contains(&pair.split_once(" | ")))
        })
}

/// Groups of fitted spots, and what to call them.
fn places(report: &Report<'_>) -> (Vec<Vec<u32>>, String) {
    let n_fitted = report.fitted.len();
    if let Some(map) = report.map.as_ref().filter(|_| n_fitted > MANY_SPOTS) {
        let mut patches = map.patches((n_fitted / 16).min(MANY_SPOTS));
        patches.iter_mut().for_each(|patch| patch.retain(|&spot| report.composition.status[spot as usize].is_fitted()));
        patches.retain(|patch| !patch.is_empty());
        let size = patches.iter().map(Vec::len).sum::<usize>() / patches.len().max(1);
        let across = format!("{} of about {}", counted(patches.len(), "square"), counted(size, "neighbouring spot"));
        return (patches, across);
    }
    let sample = report.fitted.iter().step_by(n_fitted.div_ceil(MANY_SPOTS).max(1));
    let spots: Vec<Vec<u32>> = sample.map(|&spot| vec![spot as u32]).collect();
    let across = counted(spots.len(), report.noun());
    (spots, across)
}

/// The leaves of an average-linkage tree over `items`.
fn cluster_order(similarity: &DMatrix<f64>, items: &[usize]) -> Vec<usize> {
    let mut clusters: Vec<Vec<usize>> = items.iter().map(|&item| vec![item]).collect();
    let linkage = |first: &[usize], second: &[usize]| {
        let total: f64 = first.iter().flat_map(|&a| second.iter().map(move |&b| similarity[(a, b)])).sum();
        total / (first.len() * second.len()) as f64
    };
    loop {
        let scored = pairs_of(clusters.len())
            .map(|(first, second)| (linkage(&clusters[first], &clusters[second]), first, second));
        let Some((_, first, second)) = scored.max_by(|a, b| a.0.total_cmp(&b.0)) else { return clusters.concat() };
        let joined = clusters.remove(second);
        clusters[first].extend(joined);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn types_that_go_together_end_up_side_by_side() {
        let similarity = DMatrix::from_fn(6, 6, |a, b| if a % 2 == b % 2 { 0.8 } else { -0.3 });
        let parities: Vec<usize> =
            cluster_order(&similarity, &[0, 1, 2, 3, 4, 5]).iter().map(|item| item % 2).collect();
        assert_eq!(parities, [0, 0, 0, 1, 1, 1]);
    }
}
