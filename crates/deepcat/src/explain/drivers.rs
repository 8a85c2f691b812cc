//! How much each task rests on each motif, and whether held-out labels agree.

use std::ops::{Range, RangeInclusive};

use cellmosaic_core::nalgebra::{DMatrix, Matrix4, Vector4};
use cellmosaic_core::{Names, Run};
use cellmosaic_dna::enrichment::{Association, Case};
use cellmosaic_dna::kmers::words;
use cellmosaic_dna::scores::sigmoid;
use cellmosaic_numeric::stats::q_values;
use rayon::prelude::*;

use super::Site;
use super::knockout::{Stretch, knock_out};
use super::pattern::Pattern;
use crate::{Labels, Model, Ranged, Result};

/// The most sites of one motif that are knocked out.
const MOST_SITES: usize = 120;
/// The most held-out sequences over which a task's mean prediction is taken.
const MOST_PREDICTED: usize = 2000;
/// A driver's stretch is a run of these equal parts of the sequence.
const PARTS: usize = 20;
/// A driver has this importance, and this share of that of its task's first.
const LEAST_IMPORTANCE: f64 = 0.01;
const LEAST_SHARE_OF_FIRST: f64 = 0.1;
const MOST_DRIVERS: usize = 10;
const SIGNIFICANT: f64 = 0.05;
/// What each pair of bases counts before any is seen.
const PSEUDOCOUNT: f64 = 4.0;

/// A motif on which one task's predictions depend.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Driver {
    /// The index of the task.
    pub task: usize,
    /// The index of the motif.
    pub motif: usize,
    /// Σ Δp / Σ p, where Δp is the decrease in the task's probability when one held-out site in `bases` is knocked out,
    /// and p is the probability of each held-out sequence. Sites that overlap those of an earlier driver of the task
    /// are left out.
    pub importance: f64,
    /// The mean decrease in the task's logit when one of those sites is knocked out.
    pub effect: f64,
    /// The region in which the motif acts, counting from 1. It is the least-squares fit of a constant knockout effect
    /// inside the region and none outside.
    pub bases: RangeInclusive<usize>,
    /// The median position of those sites, weighted by their effects.
    pub centre: usize,
    /// The enrichment test on held-out labels. It is `None` without labels, or if the labels or the motif's presence
    /// are constant.
    pub enrichment: Option<Enrichment>,
    /// The indices of the positive sequences, held out or not, that have a site in `bases`.
    pub positives: Vec<usize>,
}

/// A test of whether held-out sequences with a site in a [`Driver`]'s region are positive more often than the others.
///
/// To control for composition, sequences are grouped into strata of about 40 by the motif's expected frequency, given
/// their dinucleotide frequencies in that region. The test is the exact conditional test of a common odds ratio (Birch
/// 1964), so it is valid with few positives.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Enrichment {
    /// The common odds ratio and its 95% mid-p confidence interval, which is unbounded under complete separation.
    pub odds_ratio: Ranged,
    /// Twice the one-sided p-value.
    pub p_value: f64,
    /// The Benjamini–Hochberg adjusted p-value (false discovery rate) among the drivers of all tasks.
    pub q_value: f64,
    /// The number of held-out sequences with a site and a known label.
    pub carriers: usize,
    /// The number of those that are positive.
    pub positive_carriers: usize,
}

impl Driver {
    /// Whether held-out labels support it, at q < 0.05.
    pub fn is_supported(&self) -> bool {
        self.enrichment.is_some_and(|found| found.q_value < SIGNIFICANT)
    }

    /// Whether `site` belongs to this driver's motif and lies in its region.
    pub fn acts_at(&self, site: &Site) -> bool {
        site.motif == self.motif && self.bases.contains(&site.middle())
    }
}

/// What knocking out one site does to one task.
#[derive(Clone, Copy)]
struct Fall<'a> {
    /// The other motifs that have a site that overlaps it, which its knockout may break.
    under: &'a [usize],
    middle: usize,
    logit: f64,
    probability: f64,
}

/// Each task's drivers, without their tests. No label is read.
pub(super) fn find(
    model: &Model,
    codes: &[&[u8]],
    held_out: &[usize],
    sites: &[Site],
    motifs: usize,
    run: &Run,
) -> Result<Vec<Driver>> {
    let mut by_motif = vec![Vec::new(); motifs];
    sites
        .iter()
        .filter(|site| held_out.binary_search(&site.sequence).is_ok())
        .for_each(|site| by_motif[site.motif].push(site));
    let sampled: Vec<Vec<&Site>> = by_motif.iter().map(|own| evenly(own, MOST_SITES)).collect();
    let stretches: Vec<Stretch> = sampled.iter().flatten().map(|site| (site.sequence, site.indices())).collect();
    let [before, after] = knock_out(model, codes, &stretches, run)?;
    let predicted: Vec<&[u8]> = evenly(held_out, MOST_PREDICTED).into_iter().map(|index| codes[index]).collect();
    let expected = model.logits(&predicted, run)?.map(sigmoid).row_mean() * held_out.len() as f64;

    let covers: Vec<Vec<usize>> = sampled.iter().flatten().map(|site| covering(site, sites)).collect();

    let of_task = |task: usize| {
        let mut rows = 0..;
        let fall = |(site, row): (&&Site, usize)| {
            let [before, after] = [before[(row, task)], after[(row, task)]];
            Fall {
                under: &covers[row],
                middle: site.middle(),
                logit: before - after,
                probability: sigmoid(before) - sigmoid(after),
            }
        };
        let falls = sampled.iter().map(|own| own.iter().zip(&mut rows).map(fall).collect()).collect();
        let worth = |motif: usize| by_motif[motif].len() as f64 / sampled[motif].len() as f64 / expected[task];
        rank(task, falls, worth, model.length())
    };
    Ok((0..before.ncols()).into_par_iter().flat_map_iter(of_task).collect())
}

/// The other motifs that have a site that overlaps this one.
fn covering(site: &Site, sites: &[Site]) -> Vec<usize> {
    let first = sites.partition_point(|other| other.sequence < site.sequence);
    let overlaps = |other: &Site| other.bases.start() <= site.bases.end() && site.bases.start() <= other.bases.end();
    let own = sites[first..].iter().take_while(|other| other.sequence == site.sequence);
    own.filter(|other| other.motif != site.motif && overlaps(other)).map(|other| other.motif).collect()
}

/// One task's drivers from each motif's falls, each chosen on the sites that those before it leave. `worth` turns a
/// motif's summed falls in probability into its importance.
fn rank(task: usize, falls: Vec<Vec<Fall<'_>>>, worth: impl Fn(usize) -> f64, length: usize) -> Vec<Driver> {
    let driver = |(motif, falls): &(usize, Vec<Fall<'_>>)| {
        let bases = acting_stretch(falls, length)?;
        let inside: Vec<Fall<'_>> = falls.iter().copied().filter(|fall| bases.contains(&fall.middle)).collect();
        Some(Driver {
            task,
            motif: *motif,
            importance: worth(*motif) * inside.iter().map(|fall| fall.probability).sum::<f64>(),
            effect: inside.iter().map(|fall| fall.logit).sum::<f64>() / inside.len() as f64,
            bases,
            centre: centre(inside)?,
            enrichment: None,
            positives: Vec::new(),
        })
    };
    let mut pending: Vec<_> = falls.into_iter().enumerate().collect();
    let mut drivers: Vec<Driver> = Vec::new();
    while drivers.len() < MOST_DRIVERS {
        let least = drivers.first().map_or(0.0, |first| LEAST_SHARE_OF_FIRST * first.importance).max(LEAST_IMPORTANCE);
        let left: Vec<Driver> = pending.iter().filter_map(driver).filter(|driver| driver.importance >= least).collect();
        let Some(best) = left.iter().max_by(|one, other| one.importance.total_cmp(&other.importance)) else { break };
        pending.retain(|(motif, _)| *motif != best.motif && left.iter().any(|driver| driver.motif == *motif));
        pending.iter_mut().for_each(|(_, falls)| falls.retain(|fall| !fall.under.contains(&best.motif)));
        drivers.push(best.clone());
    }
    drivers.sort_by(|one, other| other.importance.total_cmp(&one.importance));
    drivers
}

fn evenly<T: Copy>(items: &[T], most: usize) -> Vec<T> {
    let count = items.len().min(most);
    (0..count).map(|index| items[index * items.len() / count]).collect()
}

/// The run of parts that fits the falls best, by least squares, as one positive effect inside and none outside.
/// `None` unless that effect is three standard errors above 0.
fn acting_stretch(falls: &[Fall<'_>], length: usize) -> Option<RangeInclusive<usize>> {
    let part = length.div_ceil(PARTS);
    let mut totals = [[0.0; 3]; PARTS];
    for fall in falls {
        cellmosaic_numeric::rows::add(
            &mut totals[(fall.middle - 1) / part],
            &[1.0, fall.logit, fall.logit * fall.logit],
        );
    }
    let total =
        |parts: &Range<usize>| [0, 1, 2].map(|kind| totals[parts.clone()].iter().map(|own| own[kind]).sum::<f64>());
    let fit = |parts: &Range<usize>| total(parts)[1] / total(parts)[0].sqrt();
    let occupied: Vec<usize> = (0..PARTS).filter(|&part| totals[part][0] > 0.0).collect();
    let runs = occupied
        .iter()
        .flat_map(|&first| occupied.iter().filter(move |&&last| last >= first).map(move |last| first..last + 1));
    let best = runs.max_by(|one, other| fit(one).total_cmp(&fit(other)))?;
    let [count, sum, squares] = total(&best);
    let deviation = ((squares - sum * sum / count).max(0.0) / (count - 1.0)).sqrt();
    (count >= 3.0 && fit(&best) > 3.0 * deviation).then(|| best.start * part + 1..=(best.end * part).min(length))
}

/// The median position, weighted by the falls.
fn centre(mut falls: Vec<Fall<'_>>) -> Option<usize> {
    falls.sort_by_key(|fall| fall.middle);
    let mut left = falls.iter().map(|fall| fall.logit.max(0.0)).sum::<f64>() / 2.0;
    let reaches_half = |fall: &&Fall<'_>| {
        left -= fall.logit.max(0.0);
        left <= 0.0
    };
    falls.iter().find(reaches_half).map(|fall| fall.middle)
}

/// The labels of these sequences and tasks, with NaN for a sequence that has none.
pub(super) fn aligned(labels: &Labels, ids: &Names, tasks: &Names) -> Result<DMatrix<f64>> {
    let columns = labels.tasks().locate(tasks, "labels")?;
    let rows = labels.table().rows().positions(ids);
    if rows.iter().all(Option::is_none) {
        labels.table().rows().locate(ids, "labels")?;
    }
    Ok(DMatrix::from_fn(ids.len(), tasks.len(), |row, task| {
        rows[row].map_or(f64::NAN, |row| labels.values()[(row, columns[task])])
    }))
}

/// What drivers are tested on.
pub(super) struct Evidence<'a> {
    pub(super) codes: &'a [&'a [u8]],
    pub(super) held_out: &'a [usize],
    pub(super) sites: &'a [Site],
    pub(super) patterns: &'a [Pattern],
    pub(super) labels: &'a DMatrix<f64>,
}

/// Gives each driver its positives and its enrichment.
pub(super) fn test(drivers: &mut [Driver], evidence: &Evidence<'_>) {
    drivers.par_iter_mut().for_each(|driver| {
        let labels = evidence.labels.column(driver.task);
        let mut carries = vec![false; labels.len()];
        evidence.sites.iter().filter(|site| driver.acts_at(site)).for_each(|site| carries[site.sequence] = true);
        driver.positives = (0..labels.len()).filter(|&row| carries[row] && labels[row] == 1.0).collect();
        let pattern = &evidence.patterns[driver.motif];
        let case = |&row: &usize| Case {
            propensity: propensity(pattern, &evidence.codes[row][driver.bases.start() - 1..*driver.bases.end()]),
            carries: carries[row],
            is_positive: labels[row] == 1.0,
        };
        let cases: Vec<Case> = evidence.held_out.iter().filter(|&&row| !labels[row].is_nan()).map(case).collect();
        let carriers = cases.iter().filter(|case| case.carries).count();
        let positive_carriers = cases.iter().filter(|case| case.carries && case.is_positive).count();
        driver.enrichment = Association::test(cases).map(|Association { odds_ratio, p_value }| Enrichment {
            odds_ratio,
            p_value,
            q_value: 1.0,
            carriers,
            positive_carriers,
        });
    });
    let tested: Vec<&mut Enrichment> = drivers.iter_mut().filter_map(|driver| driver.enrichment.as_mut()).collect();
    let q_values = q_values(&tested.iter().map(|found| found.p_value).collect::<Vec<_>>());
    tested.into_iter().zip(q_values).for_each(|(found, q_value)| found.q_value = q_value);
}

/// How often a word drawn from the pattern is expected in DNA with the same base pairs as `codes`, on either strand.
fn propensity(pattern: &Pattern, codes: &[u8]) -> f64 {
    let mut pairs = [0_u32; 16];
    words(codes, 2).for_each(|(_, pair)| pairs[pair] += 1);
    let counts = Matrix4::from_fn(|next, last| {
        f64::from(pairs[4 * last + next] + pairs[4 * (3 - next) + 3 - last]) + PSEUDOCOUNT
    });
    let totals = counts.row_sum_tr();
    let transitions = counts * Matrix4::from_diagonal(&totals.map(f64::recip));
    let step = |chances: Vector4<f64>, shares: &[f64; 4]| transitions * chances.component_mul(&Vector4::from(*shares));
    pattern.0.iter().fold(totals, step).sum()
}
