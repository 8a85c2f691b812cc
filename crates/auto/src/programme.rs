//! A slide's own programme: expression that no type of the reference has, such as that of one patient's tumour.

use cellmosaic_core::{Result, Run};
use serde::{Deserialize, Serialize};

use crate::constants::Constants;
use crate::dictionary::Dictionary;
use crate::rows::{Rows, normalize};
use crate::sample::Sample;
use crate::solver::{Gamma, Pass};
use crate::states::States;
use crate::stop::Stop;

const FIRST_STEPS: usize = 10;
/// The profiles move between steps, so the spots' shares keep less momentum than in a pass.
const MOST_MOMENTUM: f32 = 0.7;
/// The share of each spot that the programme starts with.
const FIRST_SHARE: f32 = 0.02;
/// The pseudo-count of a mean gene, which keeps a programme that has no counts like its slide.
const LEAST_COUNT: f32 = 1e-3;

/// Its profile on the panel, and the prior of its share of a spot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Programme {
    /// A sum of the slide's counts, by which it is known again.
    pub(crate) slide: f64,
    pub(crate) profile: Vec<f32>,
    pub(crate) prior: Gamma,
}

/// The rate of the prior on a programme that is learned from this many counts in this many genes.
///
/// Each gene is a free parameter, which gains about one unit of log likelihood by chance. Charging the counts for it
/// keeps the programme of a slide of a few spots from being those spots.
fn penalty(n_genes: usize, counts: f32, constants: &Constants) -> f32 {
    constants.programme_penalty as f32 + n_genes as f32 / counts.max(1.0)
}

/// The shares that a fit starts from, given those of the states.
pub(crate) fn with_programme(mut shares: Vec<f32>) -> Vec<f32> {
    normalize(&mut shares);
    shares.push(FIRST_SHARE);
    shares
}

/// The sample of one slide, while EM learns from it.
pub(crate) struct SlideFit {
    pub(crate) sample: Sample,
    pub(crate) profile: Vec<f32>,
    prior: Gamma,
    steadiness: f32,
    /// Spots × states and programme, in weighted counts.
    pub(crate) loads: Rows,
    shares: Rows,
    totals: Vec<f32>,
    /// Spots × types, as of the last round.
    by_type: Rows,
    rounds: usize,
}

/// What a round of EM found on one slide.
pub(crate) struct Round {
    /// Genes × states and programme: the counts attributed to each.
    pub(crate) attributed: Rows,
    /// The squared change in the types' shares, summed over the spots.
    pub(crate) squared_change: f64,
}

impl SlideFit {
    pub(crate) fn new(sample: Sample, start: &[f32], n_types: usize, constants: &Constants) -> Self {
        let (totals, shares) = (sample.gene_totals(), sample.start(start));
        let (penalty, steadiness) =
            (penalty(totals.len(), totals.iter().sum(), constants), constants.programme_steadiness as f32);
        Self {
            profile: totals.iter().map(|total| total + LEAST_COUNT).collect(),
            prior: Gamma { pseudo_count: steadiness * FIRST_SHARE, rate: steadiness + penalty },
            steadiness,
            by_type: Rows::zeros(shares.len(), n_types),
            loads: shares.clone(),
            rounds: 0,
            sample,
            shares,
            totals,
        }
    }

    /// Steps the spots' shares, and then the programme.
    pub(crate) fn round(&mut self, dictionary: &mut Dictionary, states: &States) -> Round {
        dictionary.set_programme(&self.profile);
        let pass = Pass { last: self.prior, most_momentum: MOST_MOMENTUM, ..Pass::over(&dictionary.table) };
        self.loads = self.sample.climb_on(&pass, &mut self.shares, if self.rounds == 0 { FIRST_STEPS } else { 1 });
        self.rounds += 1;
        self.prior.pseudo_count = self.steadiness * self.shares.mean()[states.len()] as f32;
        let attributed = self.sample.attribute(dictionary, &self.loads);
        let mean = self.totals.iter().sum::<f32>() / self.totals.len() as f32 + LEAST_COUNT;
        for (gene, (rate, total)) in self.profile.iter_mut().zip(&self.totals).enumerate() {
            *rate = attributed.row(gene)[states.len()] + LEAST_COUNT * (total + LEAST_COUNT) / mean;
        }
        let by_type = Rows::build(self.shares.len(), states.n_types, |spot, row| {
            states.owners.iter().zip(self.shares.row(spot)).for_each(|(&owner, share)| row[owner] += share);
        });
        let changes = by_type.values().iter().zip(self.by_type.values());
        let squared_change = changes.map(|(now, before)| f64::from(now - before).powi(2)).sum();
        self.by_type = by_type;
        Round { attributed, squared_change }
    }

    pub(crate) fn into_programme(self, slide: f64) -> Programme {
        Programme { slide, profile: self.profile, prior: self.prior }
    }

    /// Learns the programme alone, on a platform that is known. Says whether that converged.
    pub(crate) fn settle(
        &mut self,
        dictionary: &mut Dictionary,
        states: &States,
        stop: Stop,
        run: &Run,
    ) -> Result<bool> {
        self.sample.weigh(&dictionary.gene_weights);
        for round in 0..stop.max_steps {
            run.report("programme", round, stop.max_steps)?;
            if stop.is_met(self.round(dictionary, states).squared_change, self.loads.len()) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
