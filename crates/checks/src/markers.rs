//! How the markers of each type covary over the spots. The scores are computed from the counts, without a fit.

use cellmosaic_core::Groups;
use cellmosaic_numeric::stats::pearson;
use cellmosaic_numeric::{View, product};
use nalgebra::{DMatrix, DVector};

use crate::survey::{Survey, sorted_once};

/// The squared coefficient of variation that is allowed for beyond counting noise, and the largest residual.
const SCATTER: f32 = 0.3;
const LARGEST_RESIDUAL: f32 = 6.0;
/// With fewer sampled spots a slide than this, the slides are taken as one.
const FEWEST_IN_A_SLIDE: usize = 20;
/// Where the correlations are mostly noise, the agreement is drawn to that of a usual right reference, with this
/// weight beside the ratio of signal to noise.
const USUAL_AGREEMENT: (f64, f64) = (0.65, 0.5);
/// The part of the noise's expected power that is taken off, and the least part of the whole that is left.
const NOISE_TAKEN_OFF: (f64, f64) = (0.7, 0.3);

pub(crate) struct MarkerScores<'a> {
    survey: &'a Survey<'a>,
    slides: Groups,
    genes: Vec<usize>,
    /// Genes × types: 1 for a marker.
    membership: DMatrix<f32>,
    /// Spots × genes: Pearson residuals from the mean of the slide, free of depth, each of length 1.
    residuals: DMatrix<f32>,
    /// Spots × types: the sum of the markers' residuals.
    scores: DMatrix<f32>,
}

impl<'a> MarkerScores<'a> {
    /// `slides` are those of the sampled spots.
    pub(crate) fn new(survey: &'a Survey<'a>, slides: Groups) -> Self {
        let (genes, n_spots) = (sorted_once(survey.markers.iter().flatten().copied()), survey.spots.len());
        let is_marker = |row: usize, column: usize| f32::from(survey.markers[column].contains(&genes[row]));
        let membership = DMatrix::from_fn(genes.len(), survey.markers.len(), is_marker);
        let are_large = n_spots >= FEWEST_IN_A_SLIDE * slides.n_groups();
        let slides = if are_large { slides } else { Groups::single("all", n_spots) };
        let depths = DVector::from_iterator(n_spots, survey.depths.iter().map(|&depth| depth as f32));
        let trend = depths.map(f32::ln);
        let trend = trend.add_scalar(-trend.mean()).try_normalize(1e-3).unwrap_or_else(|| DVector::zeros(n_spots));
        let slide_depths = sums_by(&slides, depths.as_slice());
        let mut residuals = survey.counts(&genes);
        for mut column in residuals.column_iter_mut() {
            let mut rates = sums_by(&slides, column.as_slice());
            rates.iter_mut().zip(&slide_depths).for_each(|(rate, depth)| *rate /= depth);
            for ((count, depth), &slide) in column.as_mut_slice().iter_mut().zip(depths.as_slice()).zip(slides.codes())
            {
                let mean = depth * rates[slide];
                let residual = (*count - mean) / (mean + SCATTER * mean * mean + 0.01).sqrt();
                *count = residual.clamp(-LARGEST_RESIDUAL, LARGEST_RESIDUAL);
            }
            column.add_scalar_mut(-column.mean());
            column.axpy(-trend.dot(&column), &trend, 1.0);
            column /= column.norm().max(1e-3);
        }
        Self { scores: product(&residuals, &membership), survey, slides, genes, membership, residuals }
    }

    /// How far each marker follows the types that the reference says express it, and no others: up to about 1.
    ///
    /// A marker's correlations with every type's other markers are compared with the roots of its rates in the types.
    pub(crate) fn agreement(&self) -> f64 {
        let Survey { profiles, floor, spots, .. } = self.survey;
        let own =
            DVector::from_iterator(self.genes.len(), self.residuals.column_iter().map(|gene| gene.norm_squared()));
        let lengths = Vec::from_iter(self.scores.column_iter().map(|score| score.norm_squared()));
        let covariances = product(View::from(&self.residuals).t(), &self.scores);
        let [mut cross, mut scale, mut power] = [0.0; 3];
        for (row, &gene) in self.genes.iter().enumerate() {
            let found = DVector::from_fn(lengths.len(), |column, _| {
                let (part, covariance) = (self.membership[(row, column)], covariances[(row, column)]);
                let length = lengths[column] - part * (2.0 * covariance - own[row]);
                f64::from((covariance - part * own[row]) / length.max(1.0).sqrt())
            });
            let rates = profiles.row(gene).transpose().add_scalar(0.3 * floor);
            let [found, claimed] =
                [found, (&rates / rates.max()).map(f64::sqrt)].map(|all| all.add_scalar(-all.mean()));
            cross += found.dot(&claimed);
            scale += found.norm() * claimed.norm();
            power += found.norm_squared();
        }
        if scale <= 0.0 {
            return USUAL_AGREEMENT.0;
        }
        let power = power * spots.len() as f64 / (self.genes.len() * (lengths.len() - 1)) as f64;
        let signal = (power - NOISE_TAKEN_OFF.0).max(NOISE_TAKEN_OFF.1 * power);
        let (usual, weight) = USUAL_AGREEMENT;
        (signal * cross / scale * (power / signal).sqrt() + weight * usual) / (signal + weight)
    }

    /// The correlation of a `map` with the score of a type's markers, within slides, times the root of Cronbach's
    /// alpha of that score. A map made from markers that are only noise follows their sum, but alpha is then 0.
    pub(crate) fn followed_by(&self, cell_type: usize, map: &[f64]) -> f64 {
        let (score, markers) = (self.scores.column(cell_type), f64::from(self.membership.column(cell_type).sum()));
        let lengths = self.residuals.column_iter().zip(self.membership.column(cell_type));
        let apart: f32 = lengths.filter(|(_, part)| **part > 0.0).map(|(gene, _)| gene.norm_squared()).sum();
        let alpha = markers / (markers - 1.0).max(1.0) * f64::from(1.0 - apart / score.norm_squared().max(1e-6));
        let (sums, sizes) = (sums_by(&self.slides, map), self.slides.sizes());
        let centred =
            map.iter().zip(self.slides.codes()).map(|(share, &slide)| share - sums[slide] / sizes[slide] as f64);
        let correlation = pearson(&Vec::from_iter(centred), score.clone_owned().cast().as_slice());
        if correlation > 0.0 { correlation * alpha.clamp(0.0, 1.0).sqrt() } else { 0.0 }
    }
}

fn sums_by<T: Copy + Default + std::ops::AddAssign>(groups: &Groups, values: &[T]) -> Vec<T> {
    let mut sums = vec![T::default(); groups.n_groups()];
    values.iter().zip(groups.codes()).for_each(|(&value, &group)| sums[group] += value);
    sums
}
