//! The diagnostics that `auto` gives with its proportions.

use cellmosaic_checks::ConfusablePair;
use cellmosaic_core::{Extras, Merging, Names, Output, Role, Table};
use nalgebra::DMatrix;

use crate::platform::AutoPlatform;

/// The results of [`Auto`](crate::Auto) other than the composition: probabilities of presence, and diagnostics.
///
/// A table of spots has a row for every spot given, with zeros for those that were not fitted.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AutoExtras {
    /// Spots × types: the probability that the spot holds at least one cell of the type.
    pub presence: Table,
    /// Spots × 1: the fraction of the spot's counts in marker genes that is within Poisson noise of the fitted means.
    /// 1 is best.
    pub fit_score: Table,
    /// Spots × 1: the fraction of the spot's RNA that no type explains. A patch of high values suggests that a type is
    /// missing from the reference.
    pub unexplained: Table,
    /// The genes that make up the unexplained RNA, as in [`Unexplained`](cellmosaic_checks::Unexplained).
    pub unexplained_genes: Table,
    /// The pairs of types that the counts of a typical spot cannot tell apart, worst first.
    pub confusable_pairs: Vec<ConfusablePair>,
    /// Types × (`pearson`, `rmse`, `bias`): the accuracy on simulated mixtures of the reference, at the slide's library
    /// size. They have no platform effect, so a type that is recovered badly here will not do better on the slide.
    pub self_test: Table,
    /// The estimated platform effect. Pass it to [`Method::fit_with`](cellmosaic_core::Method::fit_with) to fit further
    /// slides with the same one.
    pub platform: AutoPlatform,
    /// The weight of a spot's neighbours in its prior mean, from 0 (no spatial smoothing) to 0.8.
    pub borrowed: f64,
}

impl AutoExtras {
    fn pairs_table(&self) -> Option<Table> {
        let pairs = &self.confusable_pairs;
        let values = pairs.iter().flat_map(|pair| [pair.correlation, pair.standard_error]);
        let names: Names = pairs.iter().map(|pair| pair.types.join(" | ")).collect();
        let table =
            Table::new(DMatrix::from_row_iterator(pairs.len(), 2, values), names, ["correlation", "standard_error"]);
        table.ok().filter(|_| !pairs.is_empty())
    }
}

impl Extras for AutoExtras {
    fn outputs(&self) -> Vec<Output> {
        let presence = "The probability that the spot holds at least one cell of the type.";
        let score = "The fraction of a spot's marker counts within Poisson noise of the fit; 1 is best.";
        let unexplained = "The fraction of a spot's RNA that no reference type explains; a patch of high values \
                           suggests a missing type.";
        let test = "Accuracy on simulated mixtures of the reference; a type that scores badly here will do no \
                    better on the slide.";
        let spread = "The standard deviation of the log platform effect: under 0.4 within one platform, about 1 \
                      across platforms.";
        let dispersion = "The overdispersion of the counts about the fit; 1 is Poisson noise alone.";
        let borrowed = "The weight of a spot's neighbours in its prior, as learned from the slides.";
        let mut outputs = vec![
            Output::new("presence", presence, &self.presence).with_role(Role::Presence),
            Output::new("fit_score", score, &self.fit_score).with_role(Role::FitScore),
            Output::new("unexplained", unexplained, &self.unexplained).with_role(Role::Unexplained),
            Output::new("self_test", test, &self.self_test).with_role(Role::SelfTest).merged_by(Merging::Mean),
            Output::new("platform_spread", spread, self.platform.spread()),
            Output::new("dispersion", dispersion, self.platform.dispersion()),
            Output::new("neighbour_weight", borrowed, self.borrowed),
        ];
        if !self.unexplained_genes.rows().is_empty() {
            let about = "The genes that make up the unexplained RNA, largest contribution first.";
            outputs.push(
                Output::new("unexplained_genes", about, &self.unexplained_genes).with_role(Role::UnexplainedGenes),
            );
        }
        if let Some(pairs) = self.pairs_table() {
            let about = "Pairs of types that the counts cannot tell apart; their sum is more reliable than either.";
            outputs.push(
                Output::new("confusable_pairs", about, &pairs)
                    .with_role(Role::ConfusablePairs)
                    .merged_by(Merging::Mean),
            );
        }
        let about =
            "Each marker gene's platform effect (the slides relative to the reference), and its weight in the fit.";
        outputs.extend(self.platform.by_gene().ok().map(|table| Output::new("platform_effect", about, &table)));
        outputs
    }
}
