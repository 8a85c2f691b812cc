//! Doublet and multi modes: choosing a few types for a spot.

use super::problem::Spot;
use super::{Mode, Rctd};
use crate::regression::Minimum;

/// A type is a candidate if its weight in the full fit is above this.
const CANDIDATE: f64 = 0.01;
/// Scores are compared with thresholds of 5 and 20, so their fits can stop early.
const SCORE_TOLERANCE: f64 = 0.01;

/// How doublet mode classifies a spot (`spot_class` in spacexr).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// One type explains the spot. The first type gets a proportion of 1.
    Singlet,
    /// It holds two types, and both are confident.
    DoubletCertain,
    /// It holds two types, and only the first is confident.
    DoubletUncertain,
    /// Neither type of the best pair is confident. The pair is still reported.
    Reject,
}

impl Class {
    /// The name used in result files.
    pub fn name(self) -> &'static str {
        match self {
            Self::Singlet => "singlet",
            Self::DoubletCertain => "doublet_certain",
            Self::DoubletUncertain => "doublet_uncertain",
            Self::Reject => "reject",
        }
    }
}

/// The call on one spot in doublet mode.
///
/// Types are indices into the types of the signatures. A score is a negative log-likelihood, so lower is better.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Doublet {
    /// Whether the spot is a singlet, a doublet or a reject.
    pub class: Class,
    /// The best pair, with the more certain type first. If the signatures have only one type, it appears twice.
    pub types: [usize; 2],
    /// The two types' proportions of RNA when they are fitted together, even if the spot is a singlet.
    pub weights: [f64; 2],
    /// For each type, whether the call is confident only of its class in [`Rctd::classes`].
    pub stands_for_class: [bool; 2],
    /// The score of the best pair.
    pub pair_score: f64,
    /// The score of the first type alone; for a reject, the pair's plus twice the doublet threshold.
    pub singlet_score: f64,
    /// The score of each pair of candidate types. A pair that repeats one type holds the score of that type alone.
    pub scores: Vec<([usize; 2], f64)>,
}

/// The call on one spot in multi mode. Types are indices into the types of the signatures.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Multi {
    /// The types, in the order they were added.
    pub types: Vec<usize>,
    /// Whether each type is confident: replacing it by any other candidate lowers the log-likelihood by at least
    /// `confidence_threshold`.
    pub confident: Vec<bool>,
    /// The negative log-likelihood of the chosen types; lower is better.
    pub score: f64,
}

/// What doublet or multi mode chose for a spot.
#[derive(Clone, Debug, PartialEq)]
pub enum Call {
    /// In doublet mode.
    Doublet(Doublet),
    /// In multi mode.
    Multi(Multi),
}

/// Types here are columns of the design.
pub(super) struct Chooser<'a> {
    pub(super) settings: &'a Rctd,
    pub(super) spot: &'a Spot<'a>,
    pub(super) classes: &'a [usize],
}

impl Chooser<'_> {
    /// The call, and the final weights of all types. `None` in full mode, or if there is nothing to explain.
    pub(super) fn choose(&self, full: &Minimum) -> Option<(Call, Minimum)> {
        let (call, types, minimum) = match self.settings.mode {
            _ if full.weights.iter().all(|&weight| weight == 0.0) => return None,
            Mode::Full => return None,
            Mode::Doublet => self.doublet(full),
            Mode::Multi => self.multi(full),
        };
        let mut weights = vec![0.0; full.weights.len()];
        types.iter().zip(&minimum.weights).for_each(|(&column, weight)| weights[column] += weight);
        let steps = minimum.steps.max(full.steps);
        Some((call, Minimum { weights, steps, converged: minimum.converged && full.converged, ..minimum }))
    }

    /// The types of some weight in the full fit, or the heaviest `fewest` if that is more.
    fn candidates(&self, full: &Minimum, fewest: usize) -> Vec<usize> {
        let mut types = self.spot.problem.design.all().to_vec();
        types.sort_by(|&a, &b| full.weights[b].total_cmp(&full.weights[a]));
        types.truncate(
            fewest.max(full.weights.iter().filter(|&&weight| weight > CANDIDATE * self.spot.loss.total).count()),
        );
        types.sort_unstable();
        types
    }

    /// Fits `types` alone, from their proportions in the full fit.
    fn fit(&self, types: &[usize], full: &Minimum, tolerance: f64) -> Minimum {
        let weight = |&column: &usize| full.weights[column] + CANDIDATE * self.spot.loss.total;
        let factor = full.weights.iter().sum::<f64>() / types.iter().map(weight).sum::<f64>();
        let start = types.iter().map(|column| factor * weight(column)).collect();
        self.spot.fit(types, start, tolerance)
    }

    fn score(&self, types: &[usize], full: &Minimum) -> f64 {
        self.fit(types, full, SCORE_TOLERANCE).loss
    }

    fn given(&self, column: usize) -> usize {
        self.spot.problem.ordered.matched.type_indices()[self.spot.problem.ordered.types[column]]
    }

    fn doublet(&self, full: &Minimum) -> (Call, Vec<usize>, Minimum) {
        let candidates = self.candidates(full, 2);
        let mut alone = vec![f64::INFINITY; self.classes.len()];
        candidates.iter().for_each(|&column| alone[column] = self.score(&[column], full));
        let mut pairs = Vec::new();
        for (place, &first) in candidates.iter().enumerate() {
            pairs.extend(
                candidates[place + 1..].iter().map(|&second| ([first, second], self.score(&[first, second], full))),
            );
        }
        let singles: Vec<([usize; 2], f64)> = candidates.iter().map(|&column| ([column; 2], alone[column])).collect();
        let (mut types, pair_score) = pairs.iter().copied().min_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or(singles[0]);

        let close =
            || pairs.iter().filter(|pair| pair.1 < pair_score + self.settings.confidence_threshold).map(|pair| pair.0);
        // For each member: its score alone if it is confident, and whether only its class is.
        let mut standing = types.map(|member| {
            if close().all(|pair| pair.contains(&member)) {
                return (Some(alone[member]), false);
            }
            let is_alike = |other: &usize| self.classes[*other] == self.classes[member];
            let holds_class = close().all(|pair| pair.iter().any(is_alike));
            let best_alike = close().flatten().filter(is_alike).map(|other| alone[other]).reduce(f64::min);
            (best_alike.filter(|_| holds_class), holds_class)
        });
        let rank = |member: usize| (standing[member].0.unwrap_or(f64::INFINITY), alone[types[member]]);
        if rank(1) < rank(0) {
            types.swap(0, 1);
            standing.swap(0, 1);
        }
        let threshold = self.settings.doublet_threshold;
        let (class, singlet_score) = match (standing[0].0, standing[1].0) {
            (None, _) => (Class::Reject, pair_score + 2.0 * threshold),
            (Some(score), _) if score - pair_score < threshold || pairs.is_empty() => (Class::Singlet, score),
            (Some(score), None) => (Class::DoubletUncertain, score),
            (Some(score), Some(_)) => (Class::DoubletCertain, score),
        };

        let minimum = self.fit(&types, full, self.spot.problem.stop.tolerance);
        let total = (minimum.weights[0] + minimum.weights[1]).max(f64::MIN_POSITIVE);
        let given = |types: [usize; 2]| types.map(|column| self.given(column));
        let call = Doublet {
            class,
            types: given(types),
            weights: [minimum.weights[0] / total, minimum.weights[1] / total],
            stands_for_class: standing.map(|member| member.1),
            pair_score,
            singlet_score,
            scores: singles.iter().chain(&pairs).map(|&(types, score)| (given(types), score)).collect(),
        };
        (Call::Doublet(call), if class == Class::Singlet { vec![types[0]; 2] } else { types.to_vec() }, minimum)
    }

    fn multi(&self, full: &Minimum) -> (Call, Vec<usize>, Minimum) {
        let (mut others, mut chosen, mut score) = (self.candidates(full, 1), Vec::new(), f64::INFINITY);
        while chosen.len() < self.settings.max_types {
            let with = |(place, other): (usize, &usize)| (place, self.score(&[&chosen[..], &[*other]].concat(), full));
            match others.iter().enumerate().map(with).min_by(|a, b| a.1.total_cmp(&b.1)) {
                Some((place, lower)) if chosen.is_empty() || lower <= score - self.settings.doublet_threshold => {
                    chosen.push(others.remove(place));
                    score = lower;
                }
                _ => break,
            }
        }
        let is_confident = |place: usize| {
            others.iter().all(|&other| {
                let mut swapped = chosen.clone();
                swapped[place] = other;
                self.score(&swapped, full) >= score + self.settings.confidence_threshold
            })
        };
        let confident = (0..chosen.len()).map(is_confident).collect();
        let minimum = self.fit(&chosen, full, self.spot.problem.stop.tolerance);
        let types = chosen.iter().map(|&column| self.given(column)).collect();
        (Call::Multi(Multi { types, confident, score: minimum.loss }), chosen, minimum)
    }
}
