//! The verdict on a result, and the reliability of each type.

use cellmosaic_core::{Composition, Counts, Matched, Names, Note, NoteKind, Result, Signatures, Spots, Table};
use cellmosaic_numeric::stats::{highest, median, variance};
use serde::{Deserialize, Serialize};

use crate::marker_map::marker_counts;
use crate::markers::MarkerScores;
use crate::resolution::Resolution;
use crate::survey::{Survey, sorted_once};

/// A gene starts to count as foreign at this many times its share in the mixture, and counts in full e² above that.
const FOREIGN_FOLD: f64 = 6.0;
/// What a unit of foreign expression takes from the agreement of the markers.
const FOREIGN_COST: f64 = 1.35;
/// The scores under which a pairing is a mismatch, and is doubtful.
const MISMATCH: f64 = 0.15;
const DOUBTFUL: f64 = 0.25;
/// The weights in a type's log odds: a constant, its marker agreement, and the log of its map's standard deviation.
const LOG_ODDS: [f64; 3] = [1.2, 4.9, 0.94];
/// With fewer spots or genes than this, no pairing can be judged.
const FEWEST: usize = 20;
/// The squared coefficient of variation of a count beyond counting noise, in telling types apart.
const SCATTER: f64 = 0.01;

/// Whether a result can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The reference describes the slide. Individual types may still be unreliable.
    Sound,
    /// The reference describes the slide poorly, most cells are of unreliable types, or there are too few spots, genes
    /// or types to judge.
    Doubtful,
    /// The reference seems to be of another tissue.
    Mismatch,
}

impl Verdict {
    /// Its name in files.
    pub fn name(self) -> &'static str {
        ["sound", "doubtful", "mismatch"][self as usize]
    }
}

/// How well a reference describes a slide. It is computed from the counts and the signatures, and does not depend on
/// the deconvolution.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Evidence {
    /// How closely the correlations of marker genes across spots follow the pattern that the signatures predict. It is
    /// at most about 1, and higher is better.
    pub marker_agreement: f64,
    /// How much of the slide's expression is far above what a mixture of the types predicts. It is 0 if no gene exceeds
    /// six times its prediction, and lower is better.
    ///
    /// It is √(Σ w c / Σ w) over the genes, where w = √o and c = ln(o / (6 p)), clamped between 0 and 2. Here o is the
    /// gene's fraction of the counts, and p is its fraction in the best-fitting mixture.
    pub foreign_expression: f64,
}

impl Evidence {
    /// `marker_agreement` − 1.35 × `foreign_expression`. Below 0.25 the verdict is doubtful, and below 0.15 it is a
    /// mismatch.
    pub fn score(&self) -> f64 {
        self.marker_agreement - FOREIGN_COST * self.foreign_expression
    }
}

/// The checks on one cell type.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TypeCheck {
    /// The type.
    pub name: String,
    /// Its mean proportion.
    pub mean_proportion: f64,
    /// r √α, or 0 if r is negative. Here r is Pearson's correlation, within slides, of the type's proportions with the
    /// score of its 20 best markers, and α is that score's internal consistency (Cronbach's alpha). A fit follows its
    /// markers even when they are only noise, but α is then near 0.
    pub marker_agreement: f64,
    /// Those markers, the best first.
    #[serde(default)]
    pub markers: Vec<String>,
    /// The number of its cells in the reference, if known.
    pub reference_cells: Option<usize>,
    /// The types from which it cannot be distinguished in a spot of median library size.
    pub confused_with: Vec<String>,
    /// The estimated probability that the correlation of its proportions with the true ones exceeds 0.6.
    pub reliability: f64,
}

impl TypeCheck {
    /// Whether its reliability is below 0.5.
    pub fn is_unreliable(&self) -> bool {
        self.reliability < 0.5
    }
}

/// A verdict on a composition, with its reasons and a check of each type.
///
/// The checks use an evenly spread sample of 1,000 to 8,000 spots, or all the spots of a smaller slide. The verdict
/// rests on two kinds of [`Evidence`] that a platform effect leaves nearly unchanged. A type's reliability is the
/// logistic function of 1.2 + 4.9 a + 0.94 ln(s + 0.001), where a is its
/// [marker agreement](TypeCheck::marker_agreement) and s is the standard deviation of its proportions. The
/// [crate page](crate) has an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Checks {
    /// Whether the result can be trusted.
    pub verdict: Verdict,
    /// The reasons for the verdict, as sentences without full stops.
    pub reasons: Vec<String>,
    /// The statistics on which the verdict rests.
    pub evidence: Evidence,
    /// The checks on each type, in the order of the composition.
    #[serde(rename = "checks")]
    pub types: Vec<TypeCheck>,
}

impl Checks {
    /// Checks a `composition` of `spots` that was made with `signatures`.
    ///
    /// # Errors
    /// If the spots and signatures cannot be [matched](Matched::new), or the composition lacks a spot or a type.
    pub fn new(spots: &Spots, signatures: &Signatures, composition: &Composition) -> Result<Self> {
        let matched = Matched::new(spots, signatures)?;
        let survey = Survey::new(&matched);

        let mut rows = Vec::from_iter(survey.spots.iter().map(|&spot| matched.spot_indices()[spot]));
        let (scores, names) = (MarkerScores::new(&survey, spots.slides().select(&rows)), matched.signatures().types());
        if composition.spots() != spots.names() {
            rows = composition.spots().locate(&spots.names().select(&rows), "spots of the composition")?;
        }
        composition.types().locate(names, "types of the composition")?;
        let (maps, pairs) = (composition.proportions.select_rows(&rows), resolution(&survey).confusable(names));
        let of_type = |((column, name), mean_proportion): ((usize, &String), f64)| {
            let (map, index) = (maps.column(column), names.position(name));
            let marker_agreement = index.map_or(0.0, |index| scores.followed_by(index, map));
            let deviation = if map.len() > 1 { variance(map).sqrt() } else { 0.0 };
            let log_odds = LOG_ODDS[0] + LOG_ODDS[1] * marker_agreement + LOG_ODDS[2] * (deviation + 1e-3).ln();
            let partners = pairs.iter().filter(|pair| pair.types.contains(name)).flat_map(|pair| &pair.types);
            TypeCheck {
                name: name.clone(),
                mean_proportion,
                marker_agreement,
                markers: index
                    .map_or(Vec::new(), |index| matched.signatures().genes().select(&survey.markers[index]).to_vec()),
                reference_cells: signatures
                    .types()
                    .position(name)
                    .zip(signatures.cells_per_type())
                    .map(|(at, cells)| cells[at]),
                confused_with: partners.filter(|other| *other != name).cloned().collect(),
                reliability: (1.0 + (-log_odds).exp()).recip(),
            }
        };
        let types =
            Vec::from_iter(composition.types().iter().enumerate().zip(composition.mean_proportions()).map(of_type));
        let evidence =
            Evidence { marker_agreement: scores.agreement(), foreign_expression: foreign_expression(&survey) };
        let (verdict, reasons) = judge(&survey, evidence, &types);
        Ok(Self { verdict, reasons, evidence, types })
    }

    /// Combines the checks of a study's parts, each given with its name and its number of spots.
    ///
    /// Statistics are averaged with the numbers of spots as weights. The study is a mismatch if most of its spots are
    /// in parts that are mismatches, and sound only if every part is sound. Returns `None` if there are no parts.
    pub fn of_study(parts: &[(&str, usize, &Self)]) -> Option<Self> {
        let (mut study, all) = (parts.first()?.2.clone(), parts.iter().map(|part| part.1).sum::<usize>().max(1));
        let mean = |figure: &dyn Fn(&Self) -> f64| {
            parts.iter().map(|(_, spots, checks)| *spots as f64 * figure(checks)).sum::<f64>() / all as f64
        };
        study.evidence.marker_agreement = mean(&|checks| checks.evidence.marker_agreement);
        study.evidence.foreign_expression = mean(&|checks| checks.evidence.foreign_expression);
        for check in &mut study.types {
            let of_type =
                |figure: fn(&TypeCheck) -> f64| mean(&|checks| checks.of_type(&check.name).map_or(0.0, figure));
            [check.mean_proportion, check.marker_agreement, check.reliability] = [
                of_type(|check| check.mean_proportion),
                of_type(|check| check.marker_agreement),
                of_type(|check| check.reliability),
            ];
            let partners =
                parts.iter().filter_map(|part| part.2.of_type(&check.name)).flat_map(|own| &own.confused_with);
            check.confused_with = Names::from_iter(partners).distinct().0.to_vec();
        }
        let is_mostly_wrong = mean(&|checks| f64::from(checks.verdict == Verdict::Mismatch)) > 0.5;
        let worst = parts.iter().map(|part| part.2.verdict).max()?;
        study.verdict = if is_mostly_wrong { worst } else { worst.min(Verdict::Doubtful) };
        study.reasons.clear();
        for verdict in [Verdict::Mismatch, Verdict::Doubtful, Verdict::Sound] {
            let slides = Names::from_iter(parts.iter().filter(|part| part.2.verdict == verdict).map(|part| part.0));
            let (name, count, all) = (verdict.name(), slides.len(), parts.len());
            study.reasons.extend(
                (count > 0).then(|| format!("it is {name} for {count} of {all} slides ({})", slides.examples())),
            );
        }
        Some(study)
    }

    /// The checks on the type of this name.
    pub fn of_type(&self, name: &str) -> Option<&TypeCheck> {
        self.types.iter().find(|check| check.name == name)
    }

    /// Spots × types: the counts of the type's [markers](TypeCheck::markers), per thousand counts of the spot.
    pub fn marker_counts(&self, counts: &Counts) -> Table {
        let markers = Vec::from_iter(self.types.iter().map(|check| Names::from_iter(&check.markers)));
        let types = Names::from_iter(self.types.iter().map(|check| &check.name));
        Table::new(marker_counts(counts, &markers), counts.rows(), types).expect("a row a spot and a column a type")
    }

    /// The checks as notes: the confusable types, the unreliable types, and then the verdict, which is a warning if it
    /// is a mismatch.
    pub fn notes(&self) -> Vec<Note> {
        let named = |holds: fn(&TypeCheck) -> bool| {
            self.types.iter().filter(|check| holds(check)).map(|check| &check.name).collect()
        };
        let confused =
            Note::info(NoteKind::SimilarTypes, "types that the counts cannot distinguish well from another type");
        let unreliable = Note::info(NoteKind::Verdict, "types whose maps are more likely wrong than right");
        let message = format!("verdict: {}; {}", self.verdict.name(), self.reasons.join("; "));
        let verdict = match self.verdict {
            Verdict::Mismatch => Note::warning(NoteKind::Verdict, message),
            _ => Note::info(NoteKind::Verdict, message),
        };
        let confused = confused.about(&named(|check| !check.confused_with.is_empty()));
        [confused, unreliable.about(&named(TypeCheck::is_unreliable)), Some(verdict)].into_iter().flatten().collect()
    }
}

fn foreign_expression(survey: &Survey<'_>) -> f64 {
    let (weights, least) = (survey.observed.map(f64::sqrt), FOREIGN_FOLD.ln());
    let excess =
        weights.iter().enumerate().map(|(gene, weight)| weight * (survey.log_excess(gene) - least).clamp(0.0, 2.0));
    (excess.sum::<f64>() / weights.sum()).sqrt()
}

/// The other genes say little more than the markers, and are many.
fn resolution(survey: &Survey<'_>) -> Resolution {
    let (genes, depth) = (sorted_once(survey.markers.iter().flatten().copied()), median(&mut survey.depths.clone()));
    let mut scaled = survey.profiles.select_rows(&genes);
    for (mut rates, &gene) in scaled.row_iter_mut().zip(&genes) {
        let (mean, found) = (survey.expected[gene] + survey.floor, survey.observed[gene]);
        rates *= (found / (1.0 + SCATTER * depth * found)).sqrt() / mean;
    }
    Resolution::new(&scaled, depth)
}

fn judge(survey: &Survey<'_>, evidence: Evidence, types: &[TypeCheck]) -> (Verdict, Vec<String>) {
    let (matched, score) = (survey.matched, evidence.score());
    if matched.n_spots().min(matched.n_genes()) < FEWEST || matched.n_types() < 2 {
        let reason = format!(
            "at least {FEWEST} spots, {FEWEST} genes and 2 types are needed to judge whether the reference suits \
             the slide"
        );
        return (Verdict::Doubtful, vec![reason]);
    }
    let unreliable: f64 = types.iter().filter(|check| check.is_unreliable()).map(|check| check.mean_proportion).sum();
    let (verdict, how) = match score {
        ..MISMATCH => (Verdict::Mismatch, "the reference does not describe this slide, and may be of another tissue"),
        ..DOUBTFUL => (Verdict::Doubtful, "the reference describes this slide poorly, and may lack some of its types"),
        _ => (Verdict::Sound, "marker genes vary across the slide as the reference predicts"),
    };
    let mut reasons = vec![format!("{how} (score {score:.2}, where a mismatch is under {MISMATCH})")];
    if verdict != Verdict::Sound {
        let excesses = (0..matched.n_genes()).filter(|&gene| survey.log_excess(gene) > FOREIGN_FOLD.ln() + 1.0);
        let foreign = highest(excesses.map(|gene| (gene, survey.observed[gene])), 5);
        let foreign =
            Vec::from_iter(foreign.iter().map(|&gene| matched.signatures().genes()[gene].as_str())).join(", ");
        reasons
            .extend((!foreign.is_empty()).then(|| format!("no type accounts for the slide's expression of {foreign}")));
    }
    if unreliable > 0.5 {
        reasons.push(format!("{:.0}% of the cells are assigned to unreliable types", 100.0 * unreliable));
        return (verdict.max(Verdict::Doubtful), reasons);
    }
    (verdict, reasons)
}
