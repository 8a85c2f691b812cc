//! The RNA that no type of the reference explains.

use cellmosaic_core::{Names, Result, Run, Table};
use nalgebra::DMatrix;
use rayon::prelude::*;

use crate::bulk;
use crate::constants::Constants;
use crate::dictionary::Dictionary;
use crate::kernel::sweep;
use crate::panel::Panel;
use crate::passes::surplus;
use crate::rows::{Rows, normalize};
use crate::sample::{Budget, Sample, spread_over};
use crate::solver::{Pass, Solver};
use crate::states::abundance_weights;

/// One profile deserves less work than the platform effect, but where spots are cheap it takes more: the type may be rare.
const SAMPLE: Budget = Budget { enough: 50, work: 27_000_000 };
const FIRST_STEPS: usize = 6;
const ROUNDS: usize = 12;
const LAST_STEPS: usize = 4;
const STEPS_IN_A_ROUND: usize = 2;
/// The share of each spot that the unknown type starts with.
const FIRST_SHARE: f32 = 0.1;
/// The counts that hold a gene's factor at its start, and its unknown profile at the slide's.
const ANCHOR: f32 = 1.0;
/// The share of all counts that joins the surplus ones in the first guess at the unknown profile.
const FIRST_FLOOR: f32 = 0.02;
/// No gene factor of the known types exceeds this many spreads, or it would hide a missing type's markers.
const MOST_SPREADS: f64 = 2.5;
const MOST_GENES: usize = 50;

pub(crate) struct Unexplained {
    /// One share of RNA for each spot.
    pub(crate) shares: DMatrix<f64>,
    pub(crate) genes: Table,
}

/// Fits one more type, whose profile is free, beside the known ones, on a `panel` of all the genes. Only the part of that profile which no
/// mixture of them can imitate counts as unexplained.
///
/// The known types get a factor for each gene but none for each type, which would hide a missing type in its relatives.
/// `start` writes a spot's shares of the known types.
pub(crate) fn find(
    panel: &Panel<'_>,
    profiles: &DMatrix<f64>,
    genes: &Names,
    constants: &Constants,
    start: &(dyn Fn(usize, &mut [f32]) + Sync),
    run: &Run,
) -> Result<Unexplained> {
    let (n_types, n_spots) = (profiles.ncols(), panel.n_spots());
    let whole = learn(panel, profiles, constants, run)?;
    let (excess, novelty) = novel_part(&whole)?;
    let counts_per_weighted = whole.counts_per_weighted();
    let prepare = |spot, solver: &mut Solver, shares: &mut [f32]| {
        solver.load(panel.stored(spot), &whole.gene_weights);
        solver.steps = LAST_STEPS;
        start(spot, &mut shares[..n_types]);
        shares[n_types] = FIRST_SHARE;
    };
    let share_of = |_: &Solver, shares: &[f32]| {
        let counts = shares.iter().zip(&counts_per_weighted).map(|(&share, counts)| f64::from(share) * counts);
        novelty * f64::from(shares[n_types]) * counts_per_weighted[n_types] / counts.sum::<f64>()
    };
    let pass = Pass { progress: Some((run, "unexplained share")), ..Pass::over(&whole.table) };
    let shares = pass.run(&mut Rows::zeros(n_spots, n_types + 1), &prepare, &share_of)?;
    Ok(Unexplained { shares: DMatrix::from_vec(n_spots, 1, shares), genes: top_genes(&excess, genes)? })
}

/// The known types, with their gene factors refitted, and the unknown one after them.
fn learn(panel: &Panel<'_>, profiles: &DMatrix<f64>, constants: &Constants, run: &Run) -> Result<Dictionary> {
    let ((n_genes, n_types), spots) = (profiles.shape(), Vec::from_iter(0..panel.n_spots()));
    let sample = &mut Sample::of(panel, spread_over(&spots, SAMPLE.spots(panel, &spots, n_types, n_types)), n_types);
    let totals = Vec::from_iter(sample.gene_totals().into_iter().map(f64::from));
    let gene_weights = Vec::from_iter(abundance_weights(&totals, constants).into_iter().map(|weight| weight as f32));
    sample.weigh(panel, &gene_weights, n_types);
    let bulk = bulk::fit(profiles, &totals);
    let largest = (MOST_SPREADS * bulk.spread).exp() as f32;
    let ratios = Vec::from_iter(bulk.ratios.iter().map(|&ratio| (ratio as f32).min(largest)));
    let rates = Rows::build(n_genes, n_types, |gene, row| {
        row.iter_mut().zip(&profiles.row(gene)).for_each(|(to, &rate)| *to = rate as f32 * ratios[gene]);
    });
    let known = &Dictionary::of_rates(rates, &gene_weights);
    let mut shares = sample.start(&vec![1.0 / n_types as f32; n_types]);
    let loads = sample.climb(known, &mut shares, FIRST_STEPS);
    let (first_profile, totals) = (surprises(sample, known, &loads), sample.gene_totals());
    let mut whole = Dictionary::of_rates(
        Rows::build(n_genes, n_types + 1, |gene, row| {
            row[..n_types].copy_from_slice(known.table.row(gene));
            row[n_types] = first_profile[gene];
        }),
        &known.gene_weights,
    );
    let mut shares = Rows::build(shares.len(), n_types + 1, |spot, row| {
        row[..n_types].copy_from_slice(shares.row(spot));
        row[n_types] = FIRST_SHARE;
    });
    for round in 0..ROUNDS {
        run.report("unexplained genes", round, ROUNDS)?;
        let loads = sample.climb(&whole, &mut shares, STEPS_IN_A_ROUND);
        let attributed = sample.attribute(&whole, &loads);
        let loads: Vec<f32> = loads.weighted_sum(|_| 1.0).iter().map(|&load| load as f32).collect();
        let mean_count = totals.iter().sum::<f32>() / n_genes as f32;
        let rates = Rows::build(n_genes, n_types + 1, |gene, row| {
            let (counts, rates) = (attributed.row(gene), known.table.row(gene));
            let expected: f32 = rates.iter().zip(&loads).map(|(rate, load)| rate * load).sum();
            let factor =
                ((counts[..n_types].iter().sum::<f32>() + ANCHOR) / (expected + ANCHOR)).min(largest / ratios[gene]);
            row.iter_mut().zip(rates).for_each(|(entry, rate)| *entry = factor * rate);
            row[n_types] = (counts[n_types] + ANCHOR * totals[gene] / mean_count) / (loads[n_types] + ANCHOR);
        });
        whole = Dictionary::of_rates(rates, &known.gene_weights);
    }
    Ok(whole)
}

/// Each gene's counts beyond what the fit and counting noise allow, with a little of its total.
fn surprises(sample: &Sample, known: &Dictionary, loads: &Rows) -> Vec<f32> {
    let of_gene = |(gradient, means): &mut (Vec<f32>, Vec<f32>), gene: usize| {
        let entries = &sample.by_gene[gene];
        sweep(loads, entries, known.table.padded_row(gene), gradient, means);
        let beyond = |(&count, &mean): (&f32, &f32)| surplus(count, mean) + FIRST_FLOOR * count;
        entries.values.iter().zip(&*means).map(beyond).sum::<f32>()
    };
    let memory = || (vec![0.0; loads.stride()], Vec::new());
    let mut surprises: Vec<f32> = (0..sample.by_gene.len()).into_par_iter().map_init(memory, of_gene).collect();
    normalize(&mut surprises);
    surprises
}

/// For each gene, the unknown type's share of RNA and that of the nearest mixture of known types; and the total by
/// which the first exceeds the second.
fn novel_part(whole: &Dictionary) -> Result<(Vec<[f64; 2]>, f64)> {
    let (n_genes, n_types) = (whole.table.len(), whole.table.width() - 1);
    let (_, mut nearest) = whole.nearest_mixture()?;
    let mut unknown = Vec::from_iter((0..n_genes).map(|gene| whole.table.row(gene)[n_types]));
    normalize(&mut nearest);
    normalize(&mut unknown);
    let pairs: Vec<[f64; 2]> = unknown.into_iter().zip(nearest).map(|pair| [pair.0.into(), pair.1.into()]).collect();
    let novelty = pairs.iter().map(|[unknown, nearest]| (unknown - nearest).max(0.0)).sum::<f64>();
    Ok((pairs, novelty.min(1.0)))
}

fn top_genes(pairs: &[[f64; 2]], genes: &Names) -> Result<Table> {
    let evidence = |gene: usize| (pairs[gene][0] - pairs[gene][1]) * (pairs[gene][0] / pairs[gene][1]).ln();
    let mut best: Vec<usize> = (0..pairs.len()).filter(|&gene| pairs[gene][0] > pairs[gene][1]).collect();
    best.sort_by(|&first, &second| evidence(second).total_cmp(&evidence(first)));
    best.truncate(MOST_GENES);
    let values = DMatrix::from_fn(best.len(), 2, |row, column| {
        let [unknown, nearest] = pairs[best[row]];
        if column == 0 { unknown - nearest } else { unknown / nearest }
    });
    Table::new(values, genes.select(&best), ["excess_share", "fold"])
}
