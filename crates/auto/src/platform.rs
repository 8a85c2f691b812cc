//! Everything that slides fitted together share.

use cellmosaic_core::{Error, Matched, Names, Result, Table, setting};
use nalgebra::DMatrix;
use serde::{Deserialize, Serialize};

use crate::adapt::{Adapted, excess_share};
use crate::method::MOST_STATES;
use crate::rows::Rows;

/// From the first spread to the second, a slide goes from the reference's platform to another.
const OTHER_PLATFORM: [f64; 2] = [0.5, 1.0];
const LARGEST_FACTOR: f32 = 1e18;

/// How a set of slides differs from the reference.
///
/// Every fit returns one in [`AutoExtras::platform`](crate::AutoExtras::platform), and
/// [`Auto::learn_platform`](crate::Auto::learn_platform) finds that of a study from a sample. Hand it to
/// [`Auto::fit_with`](crate::Auto::fit_with) to measure further slides with the same ruler, in this process or,
/// through serde, in another. Use the same reference and seed, since the factors belong to them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct AutoPlatform {
    genes: Vec<String>,
    types: Vec<String>,
    /// Genes × types, by row.
    factors: Vec<f32>,
    gene_weights: Vec<f32>,
    /// The share of a spot's RNA that each type seems to have where it is absent.
    pub(crate) background: Vec<f32>,
    /// What counted nuclei say that each type's cell numbers must be multiplied by.
    pub(crate) cell_factors: Vec<f32>,
    pub(crate) states_per_type: usize,
    spread: f64,
    dispersion: f64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) study: Option<Study>,
}

/// What one slide cannot know of the study that it belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Study {
    /// The non-zeros of all its slides, which set the steps that a fit takes.
    pub(crate) non_zeros: usize,
    /// The mean cells of its spots, and the mean level of counts that goes with them.
    pub(crate) cells: f64,
    pub(crate) level: f64,
    /// The prior of the second pass: each state's share of its type, the strength, and the weight of neighbours.
    pub(crate) state_frequencies: Vec<f32>,
    pub(crate) concentration: f64,
    /// `None` if the sample was too thin to hold a spot's true neighbours.
    pub(crate) borrowed: Option<f64>,
}

impl AutoPlatform {
    pub(crate) fn new(matched: &Matched, adapted: Adapted, spread: f64, states_per_type: usize) -> Self {
        Self {
            genes: matched.signatures().genes().to_vec(),
            types: matched.signatures().types().to_vec(),
            factors: (0..matched.n_genes()).flat_map(|gene| adapted.factors.row(gene)).copied().collect(),
            gene_weights: adapted.gene_weights,
            background: vec![0.0; matched.n_types()],
            cell_factors: vec![1.0; matched.n_types()],
            states_per_type,
            spread,
            dispersion: adapted.dispersion,
            study: None,
        }
    }

    /// The standard deviation of the genes' log factors: under 0.3 within one platform, over 1 across platforms.
    pub fn spread(&self) -> f64 {
        self.spread
    }

    /// The scatter of the counts about the fit, in units of counting noise. It is 1 if the model is exact.
    pub fn dispersion(&self) -> f64 {
        self.dispersion
    }

    /// The genes × types factors by which the signatures are multiplied. They hold up to one factor for each type.
    ///
    /// # Errors
    /// If the value was deserialised from damaged data.
    pub fn factors(&self) -> Result<Table> {
        self.check()?;
        let factors = self.factors.iter().map(|&factor| f64::from(factor));
        let factors = DMatrix::from_row_iterator(self.genes.len(), self.types.len(), factors);
        Table::new(factors, self.genes.clone(), self.types.clone())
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

    /// The share of the scatter that is not counting noise.
    pub(crate) fn excess(&self) -> f64 {
        excess_share(self.dispersion)
    }

    /// 0 on the reference's platform, and 1 on another.
    pub(crate) fn foreignness(&self) -> f64 {
        ((self.spread - OTHER_PLATFORM[0]) / (OTHER_PLATFORM[1] - OTHER_PLATFORM[0])).clamp(0.0, 1.0)
    }

    pub(crate) fn factor_rows(&self) -> Rows {
        let n_types = self.types.len();
        Rows::build(self.genes.len(), n_types, |gene, row| {
            row.copy_from_slice(&self.factors[gene * n_types..][..n_types])
        })
    }

    pub(crate) fn gene_weights(&self) -> &[f32] {
        &self.gene_weights
    }

    /// The same effect in the order of `matched`, which may have fewer genes.
    pub(crate) fn aligned(&self, matched: &Matched) -> Result<Self> {
        self.check()?;
        let signatures = matched.signatures();
        let genes = Names::from(self.genes.clone()).locate(signatures.genes(), "genes of the platform effect")?;
        let types = Names::from(self.types.clone()).locate(signatures.types(), "types of the platform effect")?;
        let pick = |values: &[f32], indices: &[usize]| Vec::from_iter(indices.iter().map(|&index| values[index]));
        Ok(Self {
            genes: signatures.genes().to_vec(),
            types: signatures.types().to_vec(),
            factors: genes.iter().flat_map(|gene| pick(&self.factors[gene * self.types.len()..], &types)).collect(),
            gene_weights: pick(&self.gene_weights, &genes),
            background: pick(&self.background, &types),
            cell_factors: pick(&self.cell_factors, &types),
            study: self.study.clone(),
            ..*self
        })
    }

    fn check(&self) -> Result<()> {
        let (n_genes, n_types) = (self.genes.len(), self.types.len());
        let positive = f32::MIN_POSITIVE..=LARGEST_FACTOR;
        for (what, values, len, range) in [
            ("factors of the platform effect", &self.factors, n_genes * n_types, positive.clone()),
            ("gene weights of the platform effect", &self.gene_weights, n_genes, positive.clone()),
            ("backgrounds of the platform effect", &self.background, n_types, 0.0..=1.0),
            ("cell factors of the platform effect", &self.cell_factors, n_types, positive),
        ] {
            Error::check_length(what, len, values.len())?;
            values.iter().try_for_each(|&value| setting::within(what, value, range.clone()))?;
        }
        setting::within("states_per_type of the platform effect", self.states_per_type, 1..=MOST_STATES)?;
        if let Some(study) = &self.study {
            let sizes = [study.cells, study.level, study.concentration];
            sizes.into_iter().try_for_each(|size| setting::positive("a size in the platform effect", size))?;
            let mut shares = study.state_frequencies.iter().map(|&share| share.into()).chain(study.borrowed);
            shares.try_for_each(|share: f64| setting::within("a share in the platform effect", share, 0.0..=1.0))?;
        }
        setting::non_negative("spread of the platform effect", self.spread)?;
        setting::positive("dispersion of the platform effect", self.dispersion)
    }
}
