//! Everything that slides fitted together share.

use cellmosaic_core::{Convergence, Error, Matched, Names, Result, Table, setting};
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::adapt::Adapted;
use crate::constants::Constants;
use crate::neighbourhood::Smoothness;
use crate::programme::Programme;
use crate::rows::Rows;
use crate::states::MOST_STATES;
use crate::weights::inexactness;

/// The spread from which a slide is taken to be from another platform than its reference.
const OTHER_PLATFORM: f64 = 0.6;
const LARGEST_FACTOR: f32 = 1e18;

/// How a set of slides differs from the reference.
///
/// Every fit returns one in [`AutoExtras::platform`](crate::AutoExtras::platform), and
/// [`Share::learn_platform`](cellmosaic_core::Share::learn_platform) finds that of a study from a sample. Hand it to
/// [`Method::fit_with`](cellmosaic_core::Method::fit_with) to fit further slides with the same genes and factors, in this process or,
/// through serde, in another. Use the same reference and seed, since the factors belong to them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutoPlatform {
    genes: Vec<String>,
    types: Vec<String>,
    /// Genes × types, by row.
    factors: Vec<f32>,
    gene_weights: Vec<f32>,
    /// What the factors do to the counts in a cell of each type. Version 0.3.0 took them to do nothing.
    #[serde(default)]
    pub(crate) size_factors: Vec<f32>,
    /// What the spots' amounts of RNA say that each type's cell numbers must be multiplied by.
    pub(crate) cell_factors: Vec<f32>,
    /// Types × types, by row. Version 0.3.0 stored one row, which stands for all.
    #[serde(alias = "background")]
    leak: Vec<f32>,
    #[serde(default)]
    pub(crate) programmes: Vec<Programme>,
    pub(crate) states_per_type: usize,
    spread: f64,
    dispersion: f64,
    #[serde(default = "Convergence::exact")]
    pub(crate) convergence: Convergence,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) study: Option<StudyPrior>,
}

/// What one slide cannot know of the study that it belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct StudyPrior {
    /// The mean cells of its spots, and the mean level of counts that goes with them.
    pub(crate) cells: f64,
    pub(crate) level: f64,
    /// Each state's share of its type.
    pub(crate) state_frequencies: Vec<f32>,
    /// The smoothness after the first pass, and after the second.
    #[serde(flatten)]
    pub(crate) first: Smoothness,
    #[serde(default)]
    pub(crate) second: Option<Smoothness>,
}

impl AutoPlatform {
    pub(crate) fn new(genes: &Names, types: &Names, adapted: Adapted, states_per_type: usize) -> Self {
        Self {
            genes: genes.to_vec(),
            types: types.to_vec(),
            factors: adapted.factors.to_vec(),
            gene_weights: adapted.gene_weights,
            size_factors: adapted.size_factors,
            cell_factors: vec![1.0; types.len()],
            leak: vec![0.0; types.len().pow(2)],
            programmes: Vec::new(),
            states_per_type,
            spread: adapted.spread,
            dispersion: adapted.dispersion,
            convergence: adapted.convergence,
            study: None,
        }
    }

    /// The standard deviation of the genes' log factors: under 0.4 within one platform, about 1 across platforms.
    pub fn spread(&self) -> f64 {
        self.spread
    }

    /// The scatter of the counts about the fit, in units of counting noise. It is 1 if the model is exact.
    pub fn dispersion(&self) -> f64 {
        self.dispersion
    }

    /// The factors by which the signatures are multiplied, marker genes × types. They hold up to one factor for each
    /// type.
    ///
    /// # Errors
    /// If the value was deserialised from damaged data.
    pub fn factors(&self) -> Result<Table> {
        self.check()?;
        Table::new(self.factor_rows().to_matrix(), self.genes.clone(), self.types.clone())
    }

    /// Each gene's geometric mean factor, and its weight in the likelihood.
    pub(crate) fn by_gene(&self) -> Result<Table> {
        let n_types = self.types.len();
        let entry = |gene: usize, column| match column {
            0 => f64::from(
                self.factors[gene * n_types..][..n_types].iter().map(|x| x.ln()).sum::<f32>() / n_types as f32,
            )
            .exp(),
            _ => f64::from(self.gene_weights[gene]),
        };
        Table::new(DMatrix::from_fn(self.genes.len(), 2, entry), self.genes.clone(), ["factor", "weight"])
    }

    /// From 0, where the counts scatter about the fit by counting noise alone, to 1.
    pub(crate) fn overdispersion(&self, constants: &Constants) -> f64 {
        inexactness((self.dispersion - 1.0).max(0.0), constants)
    }

    pub(crate) fn is_another(&self) -> bool {
        self.spread > OTHER_PLATFORM
    }

    pub(crate) fn factor_rows(&self) -> Rows {
        Rows::from_slice(&self.factors, self.types.len())
    }

    pub(crate) fn leak(&self) -> Rows {
        Rows::from_slice(&self.leak, self.types.len())
    }

    pub(crate) fn set_leak(&mut self, leak: &Rows) {
        self.leak = leak.to_vec();
    }

    pub(crate) fn gene_weights(&self) -> &[f32] {
        &self.gene_weights
    }

    /// The same effect on the genes and types of `matched`, in their order; and the places of its genes there.
    pub(crate) fn aligned(&self, matched: &Matched) -> Result<(Self, Vec<usize>)> {
        self.check()?;
        let (signatures, ours) = (matched.signatures(), Names::from(self.genes.clone()));
        let (places, genes) = signatures.genes().shared_with(&ours);
        if genes.is_empty() {
            return Err(Error::NoSharedGenes { spots: signatures.genes().examples(), reference: ours.examples() });
        }
        let types = Names::from(self.types.clone()).locate(signatures.types(), "types of the platform effect")?;
        let pick = |values: &[f32], indices: &[usize]| Vec::from_iter(indices.iter().map(|&index| values[index]));
        let n_types = self.types.len();
        let leak =
            |from: usize, to: usize| if from == to { 0.0 } else { self.leak[(from * n_types + to) % self.leak.len()] };
        let programme = |of: &Programme| Programme { profile: pick(&of.profile, &genes), ..*of };
        let aligned = Self {
            genes: ours.select(&genes).to_vec(),
            types: signatures.types().to_vec(),
            factors: genes.iter().flat_map(|gene| pick(&self.factors[gene * n_types..], &types)).collect(),
            gene_weights: pick(&self.gene_weights, &genes),
            size_factors: types.iter().map(|&index| self.size_factors.get(index).copied().unwrap_or(1.0)).collect(),
            cell_factors: pick(&self.cell_factors, &types),
            leak: types.iter().flat_map(|&from| types.iter().map(move |&to| leak(from, to))).collect(),
            programmes: self.programmes.iter().map(programme).collect(),
            convergence: self.convergence.clone(),
            study: self.study.clone(),
            ..*self
        };
        Ok((aligned, places))
    }

    fn check(&self) -> Result<()> {
        let (n_genes, n_types) = (self.genes.len(), self.types.len());
        setting::at_least("types of the platform effect", n_types, 1)?;
        let (positive, not_negative) = (f32::MIN_POSITIVE..=LARGEST_FACTOR, 0.0..=LARGEST_FACTOR);
        let size_factors = if self.size_factors.is_empty() { 0 } else { n_types };
        let leaks = if self.leak.len() == n_types { n_types } else { n_types * n_types };
        let programmes = self.programmes.iter();
        let programmes = programmes.map(|of| ("programme of the platform effect", &of.profile, n_genes, &not_negative));
        let tables = [
            ("factors of the platform effect", &self.factors, n_genes * n_types, &positive),
            ("gene weights of the platform effect", &self.gene_weights, n_genes, &positive),
            ("size factors of the platform effect", &self.size_factors, size_factors, &positive),
            ("cell factors of the platform effect", &self.cell_factors, n_types, &positive),
            ("leaks of the platform effect", &self.leak, leaks, &not_negative),
        ];
        for (what, values, len, range) in tables.into_iter().chain(programmes) {
            Error::check_length(what, len, values.len())?;
            values.iter().try_for_each(|&value| setting::within(what, value, range.clone()))?;
        }
        let mut priors = self.programmes.iter().flat_map(|of| [of.prior.pseudo_count, of.prior.rate]);
        priors.try_for_each(|value| setting::within("a prior in the platform effect", value, not_negative.clone()))?;
        setting::within("states_per_type of the platform effect", self.states_per_type, 1..=MOST_STATES)?;
        if let Some(study) = &self.study {
            let smoothness = std::iter::once(study.first).chain(study.second);
            let mut sizes = smoothness.clone().map(|of| of.concentration).chain([study.cells, study.level]);
            sizes.try_for_each(|size| setting::positive("a size in the platform effect", size))?;
            let borrowed = smoothness.filter_map(|of| of.borrowed);
            let mut shares = study.state_frequencies.iter().map(|&share| share.into()).chain(borrowed);
            shares
                .try_for_each(|share: f64| setting::within("a proportion in the platform effect", share, 0.0..=1.0))?;
        }
        setting::non_negative("spread of the platform effect", self.spread)?;
        setting::positive("dispersion of the platform effect", self.dispersion)
    }
}
