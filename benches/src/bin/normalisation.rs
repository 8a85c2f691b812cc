//! The figures of `docs/normalisation-and-typing.md`.
//!
//! Usage: `normalisation genorm | typing [CELLS] | geomx`. `peers/normalisation.py` times NumPy on inputs of the same
//! size and distribution.

use cellmosaic::counts::typing::{Background, Context, Typing};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::normalize::{Average, GeNorm, Negatives, Profiles, SizeFactors};
use cellmosaic::rand::RngExt;
use cellmosaic::solvers::spatialdecon::Segments;
use cellmosaic::solvers::{LogNormal, Nnls, SpatialDecon};
use cellmosaic::{Counts, Groups, Method, Names, Run, Signatures, SparseMatrix, Spots, Table, eval, io};
use cellmosaic_benches::{Result, data_folder, timed};
use rand_distr::{Exp1, StandardNormal};
use rayon::prelude::*;

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["genorm"] => genorm(),
        ["typing"] => typing(1_000_000),
        ["typing", cells] => typing(cells.parse()?),
        ["geomx"] => geomx(),
        _ => Err("usage: normalisation genorm | typing [CELLS] | geomx".into()),
    }
}

fn genorm() -> Result<()> {
    let (n_samples, n_genes, mut stream) = (1000, 2000, Run::default().stream("expression", 0));
    let value = |_, gene| (8.0 + (0.2 + gene as f64 / 2000.0) * stream.sample::<f64, _>(StandardNormal)).exp2();
    let values = DMatrix::from_fn(n_samples, n_genes, value);
    let table = Table::new(values, Names::numbered("sample", n_samples), Names::numbered("gene", n_genes))?;
    let mut best = f64::INFINITY;
    for _ in 0..5 {
        let (ranked, seconds) = timed(|| GeNorm::default().rank(&table));
        ranked?;
        best = best.min(seconds);
    }
    println!("geNorm, {n_genes} genes x {n_samples} samples, best of 5: {best:.3} s");
    Ok(())
}

/// Each cell has 200 molecules of its type, over 1,000 genes and 20 types.
fn typing(n_cells: usize) -> Result<()> {
    let (n_genes, n_types, run) = (1000, 20, Run::default());
    let mut stream = run.stream("signatures", 0);
    let means = DMatrix::from_fn(n_genes, n_types, |_, _| stream.sample::<f64, _>(Exp1).powi(2));
    let pickers =
        means.column_iter().map(|column| rand_distr::weighted::WeightedAliasIndex::new(column.as_slice().to_vec()));
    let pickers = pickers.collect::<std::result::Result<Vec<_>, _>>()?;
    let cell = |cell: usize| {
        let (mut stream, mut counts) = (run.stream("cell", cell as u64), vec![0.0_f32; n_genes]);
        (0..200).for_each(|_| counts[stream.sample(&pickers[cell % n_types])] += 1.0);
        (0..).zip(counts).filter(|entry| entry.1 > 0.0).collect::<Vec<(u32, f32)>>()
    };
    let (mut starts, mut genes, mut values) = (vec![0], Vec::new(), Vec::new());
    for first in (0..n_cells).step_by(10_000) {
        for row in (first..n_cells.min(first + 10_000)).into_par_iter().map(cell).collect::<Vec<_>>() {
            genes.extend(row.iter().map(|entry| entry.0));
            values.extend(row.iter().map(|entry| entry.1));
            starts.push(values.len());
        }
    }
    let names = Names::numbered("gene", n_genes);
    let matrix = SparseMatrix::new((n_cells, n_genes), starts, genes, values);
    let cells = Spots::new(Counts::new(matrix, Names::numbered("cell", n_cells), &names)?);
    let signatures = Signatures::new(means, names, Names::numbered("type", n_types))?;
    let context = Context { background: Background::Given(vec![0.02; n_cells]), cohorts: None };
    let (found, seconds) = timed(|| Typing::default().annotate(&cells, &signatures, &context, &run));
    let labels = found?.labels;
    let right = (0..n_cells).filter(|&cell| labels.label(cell) == signatures.types()[cell % n_types]).count();
    println!("typing, {n_cells} cells x {n_genes} genes x {n_types} types: {seconds:.2} s, {right} right");
    Ok(())
}

/// Section 5.2.2 of the dissertation: two cell lines mixed in known proportions, and profiles from the pure regions.
fn geomx() -> Result<()> {
    let file = |name: &str| data_folder().map(|folder| folder.join("geomx-pellets/raw").join(name));
    let (raw, probes) = (io::read_table(file("counts.csv")?)?, io::read_frame(file("probes.csv")?)?);
    let probes = probes.select(&probes.rows().locate(raw.columns(), "probes")?);
    let flags = probes.numbers("is.neg")?;
    let negative: Names = probes.rows().iter().zip(flags).filter(|probe| probe.1 == 1.0).map(|probe| probe.0).collect();
    let (raw, negatives) = Negatives::split(&raw, &negative, Some(&probes.groups("Module")?))?;

    let housekeeping = GeNorm { candidates: Some(50), ..GeNorm::default() }.rank(&raw)?.best(27)?;
    println!("housekeeping genes: {}", housekeeping.join(" "));
    let factors = SizeFactors::housekeeping(&raw, &housekeeping)?;
    let (expression, background) =
        (factors.apply(&raw)?, negatives.scaled(&factors)?.background().table(raw.columns())?);

    let regions = io::read_frame(file("annotations.csv")?)?;
    let share = regions.select(&regions.rows().locate(raw.rows(), "regions")?).numbers("mixprop")?;
    let (pure, mixed): (Vec<usize>, Vec<usize>) = (0..share.len()).partition(|&region| share[region].fract() == 0.0);
    let lines = ["CCRF-CEM", "HEK293T"];
    let labels = Groups::from_labels(pure.iter().map(|&region| lines[share[region] as usize]));
    let truth = DMatrix::from_fn(mixed.len(), 2, |row, line| [1.0 - share[mixed[row]], share[mixed[row]]][line]);
    let truth = Table::new(truth, raw.rows().select(&mixed), lines)?;
    // A model that adds the background needs profiles that do not already hold it.
    let above = (expression.values() - background.values()).map(|value| value.max(0.0));
    let above = Table::new(above, raw.rows(), raw.columns())?;

    let (mixtures, run) = (expression.select_rows(&mixed), Run::default());
    let spots = Spots::new(Counts::from_dense(mixtures.values(), mixtures.rows(), mixtures.columns())?);
    let segments = Segments { background: Some(background), raw: Some(raw), ..mixtures.into() };
    println!("{} pure and {} mixed regions\n", pure.len(), mixed.len());
    println!("| Medians made equal | Method | RMSE | MAE | Pearson |\n|---|---|---|---|---|");
    for equal_medians in [true, false] {
        let medians = Profiles { average: Average::Median, equal_medians, ..Profiles::default() };
        let profiles = medians.of_table(&expression.select_rows(&pure), &labels)?;
        let net_profiles = medians.of_table(&above.select_rows(&pure), &labels)?;
        for (name, found) in [
            ("NNLS", Nnls::default().fit(&spots, &profiles, &run)?.composition),
            ("Log-normal", LogNormal::default().fit(&spots, &profiles, &run)?.composition),
            ("SpatialDecon", SpatialDecon::default().fit_segments(&segments, &net_profiles, &run)?.composition),
        ] {
            let scores = eval::score(&truth, &found.proportions)?;
            println!("| {equal_medians} | {name} | {:.4} | {:.4} | {:.4} |", scores.rmse, scores.mae, scores.pearson);
        }
    }
    Ok(())
}
