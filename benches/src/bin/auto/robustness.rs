//! Changes to a task that should not change its answer.

use cellmosaic::auto::Auto;
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::{Counts, Method, Names, Reference, Run, Sources, Spots, Table};
use cellmosaic_benches::{Result, geometric_mean};
use rand_distr::{Distribution, LogNormal, Poisson, Uniform};
use rayon::prelude::*;

use crate::cases::Case;

const COMMON_GENES: usize = 500;
const UNNAMED_GENES: usize = 20;
const REPEATS: usize = 10;

fn fit(spots: &Spots, sources: &Sources) -> Result<Table> {
    Ok(cellmosaic_auto::tuning::proportions(&Auto::default(), &[], spots, sources)?)
}

/// The genes of a family, and the fraction of all counts that it is given.
fn family(name: &str, counts: &Counts, run: &Run) -> Result<(Vec<usize>, f64)> {
    let named = |is_member: fn(&str) -> bool| {
        Vec::from_iter((0..counts.n_genes()).filter(|&gene| is_member(&counts.genes()[gene].to_uppercase())))
    };
    Ok(match name {
        "mitochondrial" => (named(|gene| gene.starts_with("MT-") || gene.starts_with("MT.")), 0.25),
        "ribosomal" => (named(|gene| gene.starts_with("RPL") || gene.starts_with("RPS")), 0.3),
        _ => {
            let (totals, mut genes) = (counts.gene_totals(), Vec::from_iter(0..counts.n_genes()));
            genes.sort_by(|&one, &other| totals[other].total_cmp(&totals[one]));
            let ranks = Uniform::new(0, COMMON_GENES)?.sample_iter(run.stream("unnamed genes", 0));
            (ranks.take(UNNAMED_GENES).map(|rank| genes[rank]).collect(), 0.2)
        }
    })
}

/// The spots with further counts in a family of genes, by an amount that varies between spots.
fn contaminated(spots: &Spots, name: &str) -> Result<Option<Spots>> {
    let (run, counts) = (Run::seeded(1), spots.counts());
    let ((genes, fraction), totals) = (family(name, counts, &run)?, counts.gene_totals());
    let in_family: f64 = genes.iter().map(|&gene| totals[gene]).sum();
    if in_family == 0.0 {
        return Ok(None);
    }
    let (mut values, mut stream): (DMatrix<f64>, _) = (counts.to_dense(), run.stream("contamination", 0));
    for (spot, depth) in counts.row_totals().iter().enumerate() {
        let added = depth * fraction / (1.0 - fraction) * LogNormal::new(-0.125, 0.5)?.sample(&mut stream);
        for &gene in &genes {
            values[(spot, gene)] +=
                Poisson::new(added * totals[gene] / in_family).map_or(0.0, |count| count.sample(&mut stream));
        }
    }
    let mut changed = Spots::new(Counts::from_dense(&values, counts.rows(), counts.genes())?);
    if let Some(positions) = spots.positions() {
        changed = changed.with_positions(positions)?;
    }
    Ok(Some(changed.with_cells_per_spot(spots.cells_per_spot().clone())?))
}

/// The error with a family of genes raised, over that without.
pub(crate) fn gene_families(cases: &[&Case]) -> Result<()> {
    println!("\n| Genes raised | Tasks | RMSE over that without | Worst |");
    let clean: Vec<f64> =
        cases.par_iter().map(|case| case.loss(&fit(&case.spots, &case.sources)?)).collect::<Result<_>>()?;
    for name in ["mitochondrial", "ribosomal", "unnamed"] {
        let ratio = |(case, clean): (&&Case, &f64)| -> Result<Option<(f64, String)>> {
            let Some(spots) = contaminated(&case.spots, name)? else { return Ok(None) };
            Ok(Some(((case.loss(&fit(&spots, &case.sources)?)? - clean).exp(), case.entry.name.clone())))
        };
        let found: Vec<_> = cases.par_iter().zip(&clean).map(ratio).collect::<Result<_>>()?;
        let (ratios, tasks): (Vec<f64>, Vec<String>) = found.into_iter().flatten().unzip();
        let (worst, task) = ratios.iter().zip(tasks).max_by(|one, other| one.0.total_cmp(other.0)).ok_or("no task")?;
        println!("| {name} | {} | {:.3} | {worst:.2} (`{task}`) |", ratios.len(), geometric_mean(&ratios));
    }
    Ok(())
}

/// The largest change in any type's mean proportion when the reference has more or fewer cells of its commonest type.
pub(crate) fn reference_sizes(cases: &[&Case]) -> Result<()> {
    println!("\n| Task | Its cells repeated {REPEATS} times | Half of its cells |");
    for (case, reference) in cases.iter().filter_map(|case| Some((case, case.task.reference.as_ref()?))) {
        let commonest = reference.labels().members().into_iter().max_by_key(Vec::len).ok_or("no type")?;
        let means = |cells: Vec<usize>| -> Result<_> {
            let all = reference.counts().matrix();
            let mut rows = cellmosaic::SparseMatrix::zero((0, all.cols()));
            for &cell in &cells {
                rows = rows.append_outer_csvec(all.outer_view(cell).ok_or("no such cell")?);
            }
            let counts = Counts::new(rows, Names::numbered("cell", cells.len()), reference.counts().genes())?;
            let resampled = Reference::new(counts, reference.labels().select(&cells))?;
            let fit = Auto::default().fit(&case.spots, &resampled, &Run::default())?;
            Ok(fit.proportions().values().row_mean())
        };
        let all = || 0..reference.counts().n_rows();
        let (usual, repeated) = (means(all().collect())?, means(all().chain(commonest.repeat(REPEATS - 1)).collect())?);
        let halved = means(all().filter(|cell| !commonest[..commonest.len() / 2].contains(cell)).collect())?;
        println!("| `{}` | {:.3} | {:.3} |", case.entry.name, (repeated - &usual).amax(), (halved - usual).amax());
    }
    Ok(())
}
