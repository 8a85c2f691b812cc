//! What RCTD reports besides the composition.

use cellmosaic_core::{Counts, Extras, Groups, Output, OutputData, Result, SparseMatrix, Table};
use cellmosaic_numeric::scaled_sparse;
use nalgebra::DMatrix;

use super::prepare::Prepared;
use super::{Call, Doublet, Multi, RctdPlatform};
use crate::regression::{Minimum, Ordered};

/// The results of [`Rctd`](super::Rctd) other than the composition. Lists and tables of spots have an entry for every
/// spot given.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RctdExtras {
    /// The overdispersion σ, which is the scale of the log-normal noise.
    pub sigma: f64,
    /// Spots × types weights of the full fit, in every mode. They need not sum to 1.
    pub weights: Table,
    /// The platform effect γ of each gene that was fitted.
    pub platform_effect: Table,
    /// Genes × types: the relative expression μ, before the platform effect, of the genes common to spots and
    /// reference.
    pub profiles: Table,
    /// What doublet or multi mode chose. `None` in full mode, and for a spot that was not fitted.
    pub calls: Vec<Option<Call>>,
    /// The genes, γ and σ. Pass it to [`Method::fit_with`](cellmosaic_core::Method::fit_with) to fit further slides
    /// with the same values.
    pub platform: RctdPlatform,
}

impl RctdExtras {
    pub(super) fn new(
        ordered: &Ordered<'_>,
        prepared: &Prepared,
        sigma: f64,
        fits: Vec<(Minimum, Option<(Call, Minimum)>)>,
    ) -> Result<Self> {
        let (matched, counts) = (ordered.matched, ordered.stack(&fits, |fit| &fit.0.weights));
        let weights =
            matched.spot_type_table(counts.map_with_location(|spot, _, count| count / prepared.totals[spot]))?;
        let mut calls = vec![None; weights.rows().len()];
        fits.into_iter()
            .zip(matched.spot_indices())
            .for_each(|(fit, &spot)| calls[spot] = fit.1.map(|chosen| chosen.0));
        let mut profiles = DMatrix::zeros(matched.n_genes(), weights.columns().len());
        prepared
            .profiles
            .column_iter()
            .zip(matched.type_indices())
            .for_each(|(own, &at)| profiles.set_column(at, &own));
        let (genes, effects) =
            (matched.signatures().genes(), ordered.genes.iter().map(|&gene| prepared.platform[gene]));
        let effects = DMatrix::from_iterator(ordered.genes.len(), 1, effects);
        let platform_effect = Table::new(effects, genes.select(&ordered.genes), ["platform_effect"])?;
        let factors = platform_effect.values().as_slice().to_vec();
        let platform = RctdPlatform { genes: platform_effect.rows().to_vec(), factors, sigma };
        let profiles = Table::new(profiles, genes, weights.columns())?;
        Ok(Self { sigma, platform_effect, profiles, weights, calls, platform })
    }

    /// The call on one spot in doublet mode.
    pub fn doublet(&self, spot: usize) -> Option<&Doublet> {
        if let Some(Call::Doublet(call)) = self.calls.get(spot)? { Some(call) } else { None }
    }

    /// The call on one spot in multi mode.
    pub fn multi(&self, spot: usize) -> Option<&Multi> {
        if let Some(Call::Multi(call)) = self.calls.get(spot)? { Some(call) } else { None }
    }

    /// Splits each count between the first and second type of its spot, in proportion to their expected counts of the
    /// gene.
    ///
    /// A gene that neither type expresses is split evenly. All counts of a spot with no doublet-mode call go to the
    /// first matrix.
    ///
    /// # Errors
    /// If a row of `counts` was not among the spots given.
    pub fn split_doublets(&self, counts: &Counts) -> Result<[SparseMatrix; 2]> {
        const EVEN: f64 = 1e-10;
        let spots = self.weights.rows().locate(counts.rows(), "fitted spots")?;
        let lookup = self.profiles.rows().lookup();
        let genes: Vec<Option<usize>> = counts.genes().iter().map(|gene| lookup.get(gene.as_str()).copied()).collect();
        let share = |row: usize, gene: usize, member: usize| {
            let Some(call) = self.doublet(spots[row]) else { return f64::from(u8::from(member == 0)) };
            let profile =
                |member: usize| genes[gene].map_or(0.0, |gene| self.profiles.values()[(gene, call.types[member])]);
            let expected = [0, 1].map(|member| call.weights[member] * profile(member));
            (expected[member] + EVEN / 2.0) / (expected[0] + expected[1] + EVEN)
        };
        Ok([0, 1]
            .map(|member| scaled_sparse(counts.matrix(), |row, gene, count| count * share(row, gene, member) as f32)))
    }

    fn doublet_outputs(&self) -> [Output; 4] {
        let (spots, types) = (self.weights.rows(), self.weights.columns());
        let labels = |label: &dyn Fn(&Doublet) -> String| {
            let of_spot = |spot| self.doublet(spot).map_or_else(|| "not_fitted".to_owned(), label);
            OutputData::Labels(spots.clone(), Groups::from_labels((0..spots.len()).map(of_spot)))
        };
        let columns =
            ["first_weight", "second_weight", "pair_score", "singlet_score", "first_is_class", "second_is_class"];
        let numbers = |call: &Doublet| {
            [
                call.weights,
                [call.pair_score, call.singlet_score],
                call.stands_for_class.map(|flag| u8::from(flag).into()),
            ]
        };
        let scores = DMatrix::from_fn(spots.len(), columns.len(), |spot, column| {
            self.doublet(spot).map_or(0.0, |call| numbers(call).as_flattened()[column])
        });
        let scores = Table::new(scores, spots, columns).expect("there is one row a spot");
        let [first, second] = [0, 1].map(|member| labels(&|call| types[call.types[member]].clone()));
        [
            Output::new(
                "spot_class",
                "Whether each spot is a singlet or a doublet.",
                labels(&|call| call.class.name().into()),
            ),
            Output::new("first_type", "The more certain type of each spot's best pair.", first),
            Output::new("second_type", "The other type of each spot's best pair.", second),
            Output::new(
                "doublet_scores",
                "The weights and scores of each best pair; a lower score is better.",
                &scores,
            ),
        ]
    }

    fn confident_types(&self) -> Output {
        let mut flags = self.weights.values().map(|_| 0.0);
        for (spot, call) in (0..self.calls.len()).filter_map(|spot| Some((spot, self.multi(spot)?))) {
            call.types
                .iter()
                .zip(&call.confident)
                .for_each(|(&column, &flag)| flags[(spot, column)] = u8::from(flag).into());
        }
        let flags = Table::new(flags, self.weights.rows(), self.weights.columns()).expect("the shapes are equal");
        Output::new("confident_types", "1 where a type was chosen and no other could take its place.", &flags)
    }
}

impl Extras for RctdExtras {
    fn outputs(&self) -> Vec<Output> {
        let mut outputs = vec![
            Output::new("sigma", "The scale of the noise on the log scale; lower means a closer fit.", self.sigma),
            Output::new(
                "weights",
                "Each type's weight in the full fit, as a fraction of the spot's RNA.",
                &self.weights,
            ),
            Output::new(
                "platform_effect",
                "Each gene's platform effect; 1 means that the slide detects it as the reference does.",
                &self.platform_effect,
            ),
        ];
        match self.calls.iter().flatten().next() {
            Some(Call::Doublet(_)) => outputs.extend(self.doublet_outputs()),
            Some(Call::Multi(_)) => outputs.push(self.confident_types()),
            None => {}
        }
        outputs
    }
}
