//! LocNet. See [`LocNet`].

mod network;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Error, Estimate, Extras, Fit, Matched, Method, Note, NoteKind, Output, Reference, Result, Run};
use cellmosaic_core::{Signatures, Spots, Table, setting};
use cellmosaic_solvers::LogNormal;
use cellmosaic_train::{Processor, RateSchedule, Values};
use serde::{Deserialize, Serialize};

use self::network::Problem;
use super::descent::{Descent, MOST_STEPS, Stop};
use super::sample_cells;

#[doc = include_str!("locnet/method.md")]
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct LocNet {
    /// The width of each hidden layer of a type's network. With none, a profile is a weighted sum of cells.
    pub hidden: Vec<usize>,
    /// Whether the last layer's weights may be negative, as in Venegas (2024). Those of hidden layers always may.
    pub signed: bool,
    /// The pseudo-count e inside both logarithms.
    pub pseudocount: f64,
    /// The weight λ of the penalty that shrinks each profile towards its type's mean.
    pub penalty: f64,
    /// The maximum number of reference cells per type. Larger types are subsampled.
    pub most_cells: usize,
    /// The learning rate of the proportions, which are optimised as their square roots.
    pub rate: f64,
    /// The learning rate of the network's weights. At 0 the profiles keep their initial values.
    pub profile_rate: f64,
    /// The maximum number of Adam steps, rounded up to a multiple of ten.
    pub max_steps: usize,
    /// The convergence tolerance: the fit stops once the relative change in the loss over ten steps is below it.
    pub tolerance: f64,
    /// The device asked for. This model always runs on the CPU, and `gpu` only adds a note that says so.
    pub device: Processor,
}

impl Default for LocNet {
    fn default() -> Self {
        Self {
            hidden: Vec::new(),
            signed: false,
            pseudocount: 1.0,
            penalty: 0.1,
            most_cells: 500,
            rate: 0.01,
            profile_rate: 0.05,
            max_steps: 1000,
            tolerance: 1e-4,
            device: Processor::Cpu,
        }
    }
}

/// The outputs of [`LocNet`] besides the composition.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LocNetExtras {
    /// The learned profiles F, in counts per cell. Any method can use them as its signatures.
    pub profiles: Signatures,
    /// The regression coefficients β of the profiles, spots × types.
    pub weights: Table,
}

impl Extras for LocNetExtras {
    fn outputs(&self) -> Vec<Output> {
        vec![
            Output::new("profiles", "The learned profile of each type, in counts per cell.", self.profiles.table()),
            Output::new("weights", "The weight of each profile in each spot.", &self.weights),
        ]
    }
}

impl LocNet {
    /// The limit on the entries of one layer's weights or outputs.
    pub const MOST_ENTRIES: usize = 200_000_000;

    fn check_size(&self, matched: &Matched, n_cells: usize) -> Result<()> {
        let width = self.hidden.iter().copied().max().unwrap_or(1);
        let found = width * n_cells.max(matched.n_types() * matched.n_genes().max(width));
        if found <= Self::MOST_ENTRIES {
            return Ok(());
        }
        Err(Error::TooLarge {
            what: "numbers in one layer of LocNet",
            found: found as u64,
            limit: Self::MOST_ENTRIES as u64,
            remedy: "narrow the hidden layers, or lower most_cells",
        })
    }
}

impl Method for LocNet {
    type Spots = Spots;
    type Source = Reference;
    type Extras = LocNetExtras;
    const NAME: &'static str = "locnet";
    const CITATION: &'static str = "Venegas 2024, Integrative Learning of Cellular Systems and Networks, section 5.2";

    fn check(&self) -> Result<()> {
        setting::require("hidden", self.hidden.len(), self.hidden.len() <= 100, "a list of at most 100 widths")?;
        self.hidden.iter().try_for_each(|&width| setting::within("hidden", width, 1..=4096))?;
        setting::within("pseudocount", self.pseudocount, 1e-9..=1e9)?;
        setting::non_negative("penalty", self.penalty)?;
        setting::at_least("most_cells", self.most_cells, 1)?;
        setting::positive("rate", self.rate)?;
        setting::non_negative("profile_rate", self.profile_rate)?;
        setting::within("max_steps", self.max_steps, 1..=MOST_STEPS)?;
        setting::non_negative("tolerance", self.tolerance)
    }

    fn estimate(&self, spots: &Spots, reference: &Reference, run: &Run) -> Result<Fit<LocNetExtras>> {
        let matched = Matched::new(spots, reference.signatures())?;
        let (reference, means) = (matched.reference(reference)?, matched.signatures());
        let (members, sampled) = sample_cells(&reference, self.most_cells, run);
        self.check_size(&matched, members.iter().map(Vec::len).sum())?;

        let problem = Problem::new(self, matched.counts(), reference.counts(), &members);
        let start = LogNormal::default().fit(matched.spots(), means, run)?.composition.rna_shares;
        let network = problem.start(start.values(), run);
        let (schedule, stop) = (RateSchedule::Constant, Stop::Early { tolerance: self.tolerance });
        let descent = Descent { method: Self::NAME, steps: self.max_steps, rate: self.rate, schedule, stop };
        let (network, convergence) = descent.train(network, |network, _, _| problem.loss(network), run)?;

        let (shares, totals) = (Values::of(problem.profiles(&network)), means.totals());
        if !shares.iter().all(|share| share.is_finite()) {
            return Err(Error::Diverged { method: Self::NAME, step: convergence.steps });
        }
        let (n_genes, n_types) = (matched.n_genes(), matched.n_types());
        let profile = |gene, column| f64::from(shares[column * n_genes + gene]) * totals[column];
        let profiles = Signatures::new(DMatrix::from_fn(n_genes, n_types, profile), means.genes(), means.types())?;
        let rna = problem.amounts(&Values::of(network.roots.val()));
        let weight = |spot, column| f64::from(rna[spot * n_types + column]) / totals[column];
        let weights = DMatrix::from_fn(matched.n_spots(), n_types, weight);
        let extras = LocNetExtras {
            profiles: profiles.with_scale(means.scale()),
            weights: matched.spot_type_table(weights.clone())?,
        };
        let mut fit = matched.finish(Self::NAME, Estimate::cell_weights(weights), convergence, extras)?;
        let message = "most counts are zero, and a log-normal loss suits deep segments; a count model should do better";
        let is_sparse = 2 * matched.counts().matrix().nnz() < matched.n_spots() * n_genes;
        fit.notes.extend(sampled.into_iter().chain(is_sparse.then(|| Note::warning(NoteKind::Unsuitable, message))));
        fit.notes.extend(self.device.cpu_note(Self::NAME));
        Ok(fit)
    }
}
