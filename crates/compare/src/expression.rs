//! Whether a type expresses a gene more in one group than in another.

mod confounding;
mod pooling;
mod rates;
mod regression;
mod shrinkage;

use std::f64::consts::LN_2;

use cellmosaic_core::{Composition, Counts, Error, Names, Note, NoteKind, Result, Run, Signatures, Spots, Status};
use cellmosaic_numeric::stats::{highest, q_values};
use nalgebra::DMatrix;
use rayon::prelude::*;

use self::confounding::{Leakage, Programmes};
use self::pooling::Pooled;
use self::rates::{Data, Sample};
use crate::design::{Plan, unsuitable};
use crate::inference::{Candidates, Noise};
use crate::space::Tiles;
use crate::{Contrast, Design, Replication};

/// A rate is measured once it is this many standard errors.
const LEAST_SIGNAL: f64 = 5.0;
/// The genes with the most counts, from which whatever all genes share is learned.
const COMMON_GENES: usize = 2000;
/// A type's genes share a prior on their noise in groups of about this many, by expression.
const STRATUM: usize = 500;
/// The weight of the even prior beside them.
const PRIOR_GENES: f64 = 2.0;
const MOST_TYPES: u64 = 100;

/// The test of one gene's expression in one type, in one contrast.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct GeneChange {
    /// The contrast, as an index into [`ExpressionTest::contrasts`].
    pub contrast: usize,
    /// An index into [`ExpressionTest::types`].
    pub cell_type: usize,
    /// An index into [`ExpressionTest::genes`].
    pub gene: usize,
    /// The gene's expression in the group, in counts per 10,000 of the type's counts.
    pub rate_group: f64,
    /// Its expression in the baseline, in the same unit.
    pub rate_versus: f64,
    /// The shrunken log₂ fold change of the group over the baseline.
    pub log2_fold_change: f64,
    /// Its posterior standard deviation, widened by the bias that errors in the proportions could cause.
    pub standard_error: f64,
    /// The two-sided p-value of the difference of the rates.
    pub p: f64,
    /// The Benjamini–Hochberg adjusted p-value (false discovery rate), over all the rows.
    pub q: f64,
}

/// Why a pair of type and gene is not tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The gene's rate in the type is less than five standard errors above zero.
    TooFaint,
    /// Leakage from other types that express the gene accounts for at least half of its apparent rate in this type.
    Leakage,
    /// The type's rate can be separated from the other types' in fewer than two units of a group.
    Unreplicated,
    /// Some slides did not measure the gene.
    Unmeasured,
}

impl Reason {
    /// The name used in files.
    pub fn name(self) -> &'static str {
        match self {
            Self::TooFaint => "too_faint",
            Self::Leakage => "leakage",
            Self::Unreplicated => "unreplicated",
            Self::Unmeasured => "unmeasured",
        }
    }
}

/// A pair of type and gene that was not tested. Its change is unknown, which is not the same as zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LeftOut {
    /// An index into [`ExpressionTest::contrasts`]; `None` for all of them.
    pub contrast: Option<usize>,
    /// An index into [`ExpressionTest::types`]; `None` for all of them.
    pub cell_type: Option<usize>,
    /// An index into [`ExpressionTest::genes`].
    pub gene: usize,
    /// Why it was not tested.
    pub reason: Reason,
}

#[doc = include_str!("expression.md")]
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ExpressionTest {
    /// The contrasts that could be tested.
    pub contrasts: Vec<Contrast>,
    /// The types of the composition.
    pub types: Names,
    /// The genes of the spots.
    pub genes: Names,
    /// The pairs of type and gene that were tested, sorted by contrast and then by p-value.
    pub rows: Vec<GeneChange>,
    /// The pairs that were not tested, with the reasons.
    pub left_out: Vec<LeftOut>,
    /// What was tested, and what could not be.
    pub notes: Vec<Note>,
}

impl ExpressionTest {
    /// Tests every type and gene in every contrast of `design`. The `spots` are matched to the composition by name.
    ///
    /// # Errors
    /// If a fitted spot has no row of counts, there are over 100 types, no contrast is replicated, no gene has 25
    /// counts, or the run is cancelled.
    pub fn new(composition: &Composition, spots: &Spots, design: &Design, run: &Run) -> Result<Self> {
        let types = composition.types().clone();
        Error::check_limit("cell types", types.len() as u64, MOST_TYPES, "merge similar types")?;
        composition.rna_shares.check_non_negative("RNA share")?;
        spots.counts().check_not_logarithms()?;
        let fitted = composition.fitted_spots();
        let rows = spots.names().locate(&composition.spots().select(&fitted), "spots of the counts")?;
        let (genes, left_out) = choose_genes(spots)?;
        let counts = spots.counts().select(&rows, &genes);

        let (mut usable, mut places) = (composition.clone(), vec![0; composition.status.len()]);
        let depths = counts.row_totals();
        for (row, &spot) in fitted.iter().enumerate() {
            places[spot] = row;
            if depths[row] == 0.0 {
                usable.status[spot] = Status::NoCounts;
            }
        }
        let shares = composition.rna_shares.select_rows(&fitted).row_shares().values().transpose();
        let (data, (plans, _)) = (Data { counts, places, depths, shares }, design.plans(&usable)?);

        let contrasts = plans.iter().map(|plan| plan.contrast.clone()).collect();
        let names = spots.counts().genes().clone();
        let mut found = Self { contrasts, types, genes: names, rows: Vec::new(), left_out, notes: Vec::new() };
        for (contrast, plan) in plans.iter().enumerate() {
            found.add(contrast, &genes, test(&data, plan, design, run)?);
        }
        let adjusted = q_values(&Vec::from_iter(found.rows.iter().map(|row| row.p)));
        found.rows.iter_mut().zip(adjusted).for_each(|(row, q)| row.q = q);
        found.rows.sort_by(|one, other| one.contrast.cmp(&other.contrast).then(one.p.total_cmp(&other.p)));
        Ok(found)
    }

    /// The test of one type and gene, given by name, in one contrast; `None` if the pair was left out.
    pub fn get(&self, contrast: usize, cell_type: &str, gene: &str) -> Option<&GeneChange> {
        let wanted = (contrast, self.types.position(cell_type)?, self.genes.position(gene)?);
        self.rows.iter().find(|row| (row.contrast, row.cell_type, row.gene) == wanted)
    }

    /// `genes` are the places among the spots' genes of those that were fitted.
    fn add(&mut self, contrast: usize, genes: &[usize], outcomes: Vec<Vec<Outcome>>) {
        let (before, mut has_tests) = (self.rows.len(), vec![false; self.types.len()]);
        for (&gene, by_type) in genes.iter().zip(outcomes) {
            for (cell_type, outcome) in by_type.into_iter().enumerate() {
                has_tests[cell_type] |= outcome.is_ok();
                match outcome {
                    Ok(row) => self.rows.push(GeneChange { contrast, cell_type, gene, ..row }),
                    Err(reason) => self.left_out.push(LeftOut {
                        contrast: Some(contrast),
                        cell_type: Some(cell_type),
                        gene,
                        reason,
                    }),
                }
            }
        }
        let (name, tested) = (&self.contrasts[contrast], self.rows.len() - before);
        let message = format!("{name}: {tested} of {} pairs of type and gene", self.types.len() * self.genes.len());
        let untested = self.types.iter().zip(has_tests).filter(|(_, has)| !has).map(|(name, _)| name).collect();
        self.notes.push(match tested {
            0 => Note::warning(NoteKind::Unsuitable, format!("{message} can be tested")).adding(
                "each unit needs more spots of a group than there are types, and proportions that vary among them",
            ),
            _ => {
                let note = Note::info(NoteKind::GenesUsed, format!("{message} are tested"));
                note.clone().adding("types with none").about(&untested).unwrap_or(note)
            }
        });
    }
}

/// The genes with enough counts for any type's rate to be measured, commonest first, and the others.
fn choose_genes(spots: &Spots) -> Result<(Vec<usize>, Vec<LeftOut>)> {
    let (counts, mut reasons): (&Counts, _) = (spots.counts(), vec![None; spots.counts().n_genes()]);
    let totals = counts.gene_totals();
    let usual = Signatures::new(DMatrix::from_columns(std::slice::from_ref(&totals)), counts.genes(), ["all"])?;
    for slide in spots.unmeasured(&usual) {
        counts.genes().locate(&slide.genes, "genes")?.iter().for_each(|&gene| reasons[gene] = Some(Reason::Unmeasured));
    }
    for (reason, &total) in reasons.iter_mut().zip(&totals) {
        *reason = reason.or((total < LEAST_SIGNAL * LEAST_SIGNAL).then_some(Reason::TooFaint));
    }
    let genes = highest(totals.iter().copied().enumerate().filter(|&(gene, _)| reasons[gene].is_none()), usize::MAX);
    if genes.is_empty() {
        return Err(unsuitable("no gene has 25 counts".into(), "give the raw counts of the spots"));
    }
    let left_out = |(gene, reason): (usize, Option<Reason>)| {
        Some(LeftOut { contrast: None, cell_type: None, gene, reason: reason? })
    };
    Ok((genes, reasons.into_iter().enumerate().filter_map(left_out).collect()))
}

/// A row that has yet to be given its places, or why there is none.
type Outcome = Result<GeneChange, Reason>;

#[derive(Clone, Copy, Default)]
struct Test {
    p: f64,
    /// The variance of the difference, with that between units or places, over that from sampling alone.
    inflation: f64,
    /// The square of the bias that errors in the shares could cause.
    allowance: f64,
}

/// The outcome for each gene and type in one comparison.
fn test(data: &Data, plan: &Plan, design: &Design, run: &Run) -> Result<Vec<Vec<Outcome>>> {
    let positions = design.positions.as_ref().filter(|_| plan.contrast.replication == Replication::OneSlide);
    let tiles = positions.map(|positions| Tiles::new(positions, plan.sides.each_ref().map(|units| &units[0][..])));
    let (mut samples, total) = ([Vec::new(), Vec::new()], plan.sides[0].len() + plan.sides[1].len());
    for (side, units) in plan.sides.iter().enumerate() {
        for spots in units {
            run.report("fitting expression rates", samples[0].len() + samples[1].len(), total)?;
            samples[side].push(Sample::fit(data, spots, tiles.as_ref().map(|tiles| &tiles.members[side][..])));
        }
    }
    run.report("testing genes", 0, 1)?;
    let pooled = Pooled::new(&samples, plan.contrast.replication);
    let (leakage, programmes) = (Leakage::new(&pooled), Programmes::new(data, &samples, &pooled, run));

    let (n_genes, n_types) = pooled.level.shape();
    let of_type = |cell_type: usize| {
        run.report("testing genes", 0, 1)?;
        let reason = |gene: usize| {
            let pair = (gene, cell_type);
            let is_faint = pooled.level[pair] <= LEAST_SIGNAL * pooled.level_variance[pair].sqrt();
            let reason = (!pooled.is_replicated[pair]).then_some(Reason::Unreplicated);
            reason.or(is_faint.then_some(Reason::TooFaint)).or(leakage.explains(pair).then_some(Reason::Leakage))
        };
        let mut tests = Vec::from_iter((0..n_genes).map(|gene| reason(gene).map_or(Ok(Test::default()), Err)));
        let levels =
            (0..n_genes).filter(|&gene| tests[gene].is_ok()).map(|gene| (gene, pooled.level[(gene, cell_type)]));
        let genes = highest(levels, usize::MAX);
        if genes.is_empty() {
            return Ok(tests);
        }
        let bias = programmes.bias(&pooled, cell_type);
        let field = tiles.as_ref().map(|tiles| pooling::field(tiles, &samples, cell_type));
        for stratum in genes.chunks(genes.len().div_ceil((genes.len() / STRATUM).max(1))) {
            let mut candidates: Vec<Candidates> = match &field {
                Some(field) => pooled.in_space(field, cell_type, stratum),
                None => stratum.iter().map(|&gene| pooled.between_units((gene, cell_type))).collect(),
            };
            let allowance = |gene: usize| bias[gene].powi(2) + leakage.variances[(gene, cell_type)];
            for (candidates, &gene) in candidates.iter_mut().zip(stratum) {
                candidates.variances.iter_mut().for_each(|variance| *variance += allowance(gene));
            }
            for (noise, &gene) in Noise::learn(candidates, PRIOR_GENES).iter().zip(stratum) {
                let pair = (gene, cell_type);
                let inflation = (noise.standard_error().powi(2) - allowance(gene)) / pooled.variance[pair];
                tests[gene] =
                    Ok(Test { p: noise.p_value(pooled.difference(pair)), inflation, allowance: allowance(gene) });
            }
        }
        Ok(tests)
    };
    let tests: Vec<Vec<_>> = (0..n_types).into_par_iter().map(of_type).collect::<Result<_>>()?;

    let of_gene = |gene: usize| rows_of(&pooled, gene, &Vec::from_iter(tests.iter().map(|tests| tests[gene])));
    run.report("testing genes", 1, 1)?;
    Ok((0..n_genes).into_par_iter().map(of_gene).collect())
}

/// Adds the fold changes to the `tests` of one gene in each type.
fn rows_of(pooled: &Pooled<'_>, gene: usize, tests: &[Result<Test, Reason>]) -> Vec<Outcome> {
    // A type that is not tested is taken to be as noisy as the worst that is.
    let worst = tests.iter().flatten().map(|test| test.inflation).reduce(f64::max);
    let changes = worst.map(|worst| {
        shrinkage::changes(
            pooled,
            gene,
            &Vec::from_iter(tests.iter().map(|test| test.map_or(worst, |test| test.inflation))),
        )
    });
    let row = |cell_type: usize| {
        let (Test { p, allowance, .. }, pair) = (tests[cell_type]?, (gene, cell_type));
        let [change, error] = changes.as_ref().and_then(|changes| changes[cell_type]).ok_or(Reason::TooFaint)?;
        let [versus, group] = pooled.rates.each_ref().map(|rates| rates[pair].max(0.0));
        let size = ((versus + group) / 2.0).max(pooled.level_variance[pair].sqrt());
        Ok(GeneChange {
            contrast: 0,
            cell_type,
            gene,
            rate_group: 1e4 * group,
            rate_versus: 1e4 * versus,
            log2_fold_change: change / LN_2,
            standard_error: error.hypot(allowance.sqrt() / size) / LN_2,
            p,
            q: 1.0,
        })
    };
    (0..tests.len()).map(row).collect()
}
