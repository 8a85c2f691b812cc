//! How well the checks tell right from wrong.

use std::collections::BTreeMap;

use cellmosaic::checks::{Checks, Unexplained, Verdict};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::numeric::roc_auc;
use cellmosaic::numeric::stats::{mean, median, pearson};
use cellmosaic::pipeline::ChosenMethod;
use cellmosaic::{Composition, Names, Run, Shares, Signatures, Spots, Status, Table};
use cellmosaic_benches::{Result, Results, Task, timed};
use serde::{Deserialize, Serialize};

use crate::cases::Case;

/// Real slides with neither a truth nor evidence, and their organs.
const OTHER_SLIDES: [(&str, &str); 3] =
    [("visium-lymph-node", "blood"), ("visium-hippocampus", "brain"), ("slideseq-cerebellum", "brain")];
/// A type is major if it is at least this share of the cells, and a spot is its own from the second share.
const MAJOR: [f64; 2] = [0.08, 0.1];
const FEWEST_GENES: usize = 20;

/// A slide and its own reference, with genes in capitals, as the readers would match them.
struct Side<'a> {
    name: &'a str,
    organ: &'a str,
    is_given: bool,
    spots: Spots,
    signatures: Signatures,
}

impl<'a> Side<'a> {
    fn new(name: &'a str, tissue: &'a str, is_given: bool, task: &Task) -> Result<Self> {
        let organs = [("marrow", "blood"), ("pdac", "pancreas"), ("hypothalamus", "brain")];
        let organ = organs.iter().find(|pair| pair.0 == tissue).map_or(tissue, |pair| pair.1);
        let capitals = |genes: &Names| Names::from_iter(genes.iter().map(|gene| gene.to_uppercase()));
        let (counts, known) = (task.spots.counts(), &task.signatures);
        let counts = cellmosaic::Counts::new(counts.matrix().clone(), counts.rows(), capitals(counts.genes()))?;
        let signatures = Signatures::new(known.values().clone(), capitals(known.genes()), known.types())?;
        Ok(Self {
            name,
            organ,
            is_given,
            spots: Spots::new(counts).with_slides(task.spots.slides().clone())?,
            signatures,
        })
    }

    /// Whether a pairing is a mismatch owes nothing to the composition, so an even one serves.
    fn with(&self, signatures: &Signatures) -> Option<Checks> {
        let shared = self.spots.counts().genes().shared_with(signatures.genes()).0.len();
        let even = DMatrix::from_element(self.spots.len(), signatures.n_types(), 1.0);
        let even = Table::new(even, self.spots.names(), signatures.types()).ok()?.row_shares();
        let composition = Composition::new(even.clone(), Shares::Rna, even, vec![Status::Fitted; self.spots.len()]);
        Checks::new(&self.spots, signatures, &composition).ok().filter(|_| shared >= FEWEST_GENES)
    }
}

/// Every slide with its own reference, and each given slide with the given references of all other organs.
pub(crate) fn verdicts(cases: &[Case]) -> Result<()> {
    let own =
        cases.iter().map(|Case { entry, task, .. }| Side::new(&entry.name, &entry.tissue, entry.kind == "given", task));
    let others = OTHER_SLIDES.iter().map(|(name, organ)| Side::new(name, organ, true, &Task::load(name)?));
    let sides: Vec<Side<'_>> = own.chain(others).collect::<Result<_>>()?;
    // An embryo and a dish of cell lines belong to no one organ.
    let of_organs = || sides.iter().filter(|side| side.is_given && !["embryo", "cell"].contains(&side.organ));
    let wrong = of_organs()
        .flat_map(|slide| of_organs().filter(|other| other.organ != slide.organ).map(move |other| (slide, other)));
    let mut found = [Vec::new(), Vec::new()];
    for (slide, other) in sides.iter().map(|side| (side, side)).chain(wrong) {
        let Some(Checks { verdict, evidence, .. }) = slide.with(&other.signatures) else { continue };
        eprintln!(
            "{},{},{},{},{}",
            slide.name, other.name, slide.organ, evidence.marker_agreement, evidence.foreign_expression
        );
        found[usize::from(slide.organ != other.organ)].push((
            slide.organ,
            evidence.score(),
            verdict == Verdict::Mismatch,
        ));
    }
    // The threshold that a choice without an organ would have made: just under the other organs' lowest right score.
    let threshold = |organ| found[0].iter().filter(|one| one.0 != organ).map(|one| one.1).fold(1.0, f64::min) - 0.01;
    println!("| Pairing | Number | Median score | Mismatches | With the slide's organ left out |");
    for (name, found) in ["Right", "Another organ's reference"].iter().zip(&found) {
        let (mismatches, left_out) =
            (found.iter().filter(|one| one.2), found.iter().filter(|one| one.1 < threshold(one.0)));
        let middle = median(&mut Vec::from_iter(found.iter().map(|one| one.1)));
        println!("| {name} | {} | {middle:.2} | {} | {} |", found.len(), mismatches.count(), left_out.count());
    }
    Ok(())
}

#[derive(Serialize, Deserialize)]
struct Checked {
    /// Each type's correlation with the truth, and its reliability.
    types: Vec<(f64, f64)>,
    verdict: Verdict,
    /// Of the fit, and of the checks.
    seconds: [f64; 2],
    /// The most cells in a spot, over the median.
    crowding: Option<f64>,
}

fn check(case: &Case, method: &ChosenMethod) -> Result<Checked> {
    let (fit, fitting) = timed(|| method.fit_dyn(&case.spots, &case.sources, &Run::default()));
    let composition = fit?.composition;
    let (checks, checking) = timed(|| Checks::new(&case.spots, case.sources.signatures(), &composition));
    let (checks, truth) = (checks?, case.task.truth.as_ref().ok_or("no truth")?.row_shares());
    let truth = truth.select_rows(&truth.rows().locate(composition.spots(), "truth")?);
    let correlation = |(index, name): (usize, &String)| {
        let found = truth
            .columns()
            .position(name)
            .map(|column| pearson(truth.column(column), composition.proportions.column(index)));
        (found.filter(|r| r.is_finite()).unwrap_or(0.0), checks.types[index].reliability)
    };
    let cells = composition.abundance.as_ref().map(|cells| cells.values().column_sum());
    let crowding = cells.map(|mut cells| cells.max() / median(cells.as_mut_slice()));
    let types = composition.types().iter().enumerate().map(correlation).collect();
    Ok(Checked { types, verdict: checks.verdict, seconds: [fitting, checking], crowding })
}

/// How well `reliability` tells the types that are found with r above 0.6 from the rest.
pub(crate) fn reliability(cases: &[Case]) -> Result<()> {
    let results = Results::open("reliability");
    println!(
        "| Method | Types | ROC-AUC | Sound tasks | Checks' time over the fit's: median, most | Most cells over the median |"
    );
    for name in ["auto", "rctd", "cell2location"] {
        let method = ChosenMethod::named(name, &[])?;
        let checked = |case: &Case| results.get_or_run(&format!("{name}-{}", case.entry.name), || check(case, &method));
        let all: Vec<Checked> = cases.iter().map(checked).collect::<Result<_>>()?;
        let (is_found, scores): (Vec<_>, Vec<_>) =
            all.iter().flat_map(|one| &one.types).map(|&(r, score)| (r > 0.6, score)).unzip();
        let (auc, sound) =
            (roc_auc(&is_found, &scores).ok_or("one class")?, all.iter().filter(|one| one.verdict == Verdict::Sound));
        let mut times = Vec::from_iter(all.iter().map(|one| one.seconds[1] / one.seconds[0]));
        let (usual, most) = (median(&mut times), times.iter().copied().fold(0.0, f64::max));
        let crowding = all.iter().filter_map(|one| one.crowding).fold(0.0, f64::max);
        println!(
            "| `{name}` | {} | {auc:.3} | {} of {} | {usual:.3}, {most:.3} | {crowding:.1} |",
            scores.len(),
            sound.count(),
            all.len()
        );
    }
    Ok(())
}

/// Takes each major type out of the reference in turn, and ranks the spots by their unexplained share.
pub(crate) fn missing_type(cases: &[Case]) -> Result<()> {
    let mut by_family = BTreeMap::<&str, Vec<f64>>::new();
    for Case { entry, task, spots, .. } in cases {
        let (truth, types) = (task.truth.as_ref().ok_or("no truth")?.row_shares(), task.signatures.types());
        let truth = truth.select_rows(&truth.rows().locate(spots.names(), "truth")?);
        for (column, removed) in truth.columns().iter().enumerate().filter(|(_, name)| types.contains(name)) {
            let is_own = Vec::from_iter(truth.column(column).iter().map(|&share| share >= MAJOR[1]));
            let own = is_own.iter().filter(|&&is_own| is_own).count();
            if mean(truth.column(column)) < MAJOR[0] || own.min(is_own.len() - own) < 10 {
                continue;
            }
            let rest = task.signatures.only_types(Names::from_iter(types.iter().filter(|name| *name != removed)))?;
            let found = Unexplained::find(spots, &rest, &Run::default())?;
            let auc = roc_auc(&is_own, found.shares.column(0)).ok_or("one class")?;
            eprintln!(
                "{}, {removed}: {auc:.2}, mean {:.3}, {}",
                entry.name,
                found.shares.values().mean(),
                found.genes.rows().examples()
            );
            by_family.entry(&entry.family).or_default().push(auc);
        }
    }
    println!("| Family | Types removed | Median ROC-AUC | At least 0.9 |");
    for (family, mut aucs) in by_family {
        let good = aucs.iter().filter(|&&auc| auc >= 0.9).count();
        println!("| {family} | {} | {:.2} | {good} |", aucs.len(), median(&mut aucs));
    }
    Ok(())
}
