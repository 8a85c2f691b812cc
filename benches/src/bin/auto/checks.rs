//! The checks that are not about error on the tasks: twelve slides, markers and scaling.

use cellmosaic::auto::Auto;
use cellmosaic::eval::{Design, Simulator, score};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::numeric::stats::{mean, median, pearson};
use cellmosaic::{Counts, Groups, Method, Names, Run, Signatures, Spots, Table, io};
use cellmosaic_benches::{Result, Task, data_folder, timed};
use rand_distr::{Distribution, LogNormal, Poisson};

const MARKERS: usize = 5;

/// Every third type of the lung atlas on its 3,000 commonest genes, at 2,000 counts a cell.
fn lung() -> Result<Signatures> {
    let atlas = io::read_signatures(data_folder()?.join("lung-signatures/signatures.csv.gz"))?;
    let (totals, mut genes) = (atlas.values().column_sum(), Vec::from_iter(0..atlas.n_genes()));
    genes.sort_by(|&one, &other| totals[other].total_cmp(&totals[one]));
    let kept = atlas.select_genes(&genes[..3000]).select_types(&Vec::from_iter((0..atlas.n_types()).step_by(3)));
    Ok(Signatures::new(kept.values() * (2000.0 / kept.totals().mean()), kept.genes(), kept.types())?)
}

/// Redraws the counts with a log-normal factor (σ 0.5) for each gene.
fn on_another_platform(counts: &Counts, run: &Run) -> Result<Counts> {
    let (mut stream, mut values, factors) = (run.stream("platform", 0), counts.to_dense(), LogNormal::new(0.0, 0.5)?);
    values.column_iter_mut().for_each(|mut column| column *= factors.sample(&mut stream));
    values.apply(|value| *value = Poisson::new(*value).map_or(0.0, |count| count.sample(&mut stream)));
    Ok(Counts::from_dense(&values, counts.rows(), counts.genes())?)
}

/// Twelve slides on one platform, with one type doubled on six: each type's ratio between the two groups.
pub(crate) fn twelve_slides(settings: &Auto) -> Result<()> {
    const SPOTS: usize = 200;
    let (signatures, run) = (lung()?, Run::seeded(2));
    let design = Simulator {
        spots: SPOTS,
        slides: 12,
        design: Design::Random,
        cells_per_spot: Some(10.0),
        ..Simulator::default()
    };
    let tissue = design.simulate(&signatures, &run)?;
    println!("| Type doubled | Its mean share | True ratio | Found | Largest error among the other types |");
    for doubled in 0..3 {
        let is_case = |spot: usize| spot >= 6 * SPOTS;
        let mut stream = run.stream("cells", doubled as u64);
        let cells = tissue.truth.values().map_with_location(|spot, index, cells| {
            let expected = (cells + 0.1) * if index == doubled && is_case(spot) { 2.0 } else { 1.0 };
            Poisson::new(expected).map_or(0.0, |cells| cells.sample(&mut stream))
        });
        let means = Counts::from_dense(
            &(&cells * signatures.values().transpose() * 0.25),
            tissue.spots.names(),
            signatures.genes(),
        )?;
        let slides =
            Groups::from_codes((0..12 * SPOTS).map(|spot| spot / SPOTS).collect(), Names::numbered("slide", 12))?;
        let spots = Spots::new(on_another_platform(&means, &run)?).with_slides(slides)?;
        let spots = spots.with_positions(tissue.spots.positions().ok_or("no positions")?)?;
        let truth = Table::new(cells, spots.names(), signatures.types())?.row_shares();
        let ratios = |shares: &DMatrix<f64>| {
            shares.rows(6 * SPOTS, 6 * SPOTS).row_sum().component_div(&shares.rows(0, 6 * SPOTS).row_sum())
        };
        let (wanted, found) =
            (ratios(truth.values()), ratios(settings.fit(&spots, &signatures, &run)?.proportions().values()));
        let others = (0..wanted.len()).filter(|&index| index != doubled);
        let worst = 100.0 * others.map(|index| (found[index] / wanted[index] - 1.0).abs()).fold(0.0, f64::max);
        let (name, share) = (&signatures.types()[doubled], truth.values().column(doubled).mean());
        println!("| {name} | {share:.3} | {:.2} | {:.2} | {worst:.1}% |", wanted[doubled], found[doubled]);
    }
    Ok(())
}

/// Correlates each type's share of RNA with its markers' share of the counts, with the markers in the fit and
/// with all of them held out of it.
pub(crate) fn markers(settings: &Auto) -> Result<()> {
    for name in ["visium-lymph-node", "visium-hippocampus", "slideseq-cerebellum"] {
        let task = Task::load(name)?;
        let (counts, sources) = (task.spots.counts(), task.sources());
        let markers = marker_genes(sources.signatures(), counts);
        let others =
            Vec::from_iter((0..counts.n_genes()).filter(|gene| !markers.iter().flatten().any(|marker| marker == gene)));
        let without = task.spots.select(&Vec::from_iter(0..counts.n_rows()), &others);
        let [whole, held_out] = [&task.spots, &without].map(|spots| settings.fit(spots, &sources, &Run::default()));
        let (fits, dense, depths) = ([whole?, held_out?], counts.to_dense(), counts.row_totals());
        let mut correlations = [Vec::new(), Vec::new()];
        println!("\n| {name} | Mean share | Correlation | With markers held out |");
        for (index, genes) in markers.iter().enumerate() {
            let marked = dense.select_columns(genes).column_sum().component_div(&depths.add_scalar(1e-9));
            let found = fits
                .each_ref()
                .map(|fit| pearson(fit.composition.rna_shares.values().column(index).as_slice(), marked.as_slice()));
            correlations.iter_mut().zip(found).for_each(|(all, one)| all.push(one));
            let share = mean(fits[0].proportions().values().column(index).as_slice());
            println!("| {} | {share:.3} | {:.2} | {:.2} |", sources.signatures().types()[index], found[0], found[1]);
        }
        println!("| median | | {:.2} | {:.2} |", median(&mut correlations[0]), median(&mut correlations[1]));
    }
    Ok(())
}

/// For each type, the genes of `counts` whose share of its RNA most exceeds that in any other type, in roots.
fn marker_genes(signatures: &Signatures, counts: &Counts) -> Vec<Vec<usize>> {
    let (lookup, totals) = (signatures.genes().lookup(), signatures.totals());
    let shared = Vec::from_iter(
        counts.genes().iter().enumerate().filter_map(|(gene, name)| Some((gene, *lookup.get(name.as_str())?))),
    );
    let of_type = |index: usize| {
        let root = |row: usize, column: usize| (signatures.values()[(row, column)] / totals[column]).sqrt();
        let rival =
            |row| (0..totals.len()).filter(|&other| other != index).map(|other| root(row, other)).fold(0.0, f64::max);
        let mut leads = Vec::from_iter(shared.iter().map(|&(gene, row)| (root(row, index) - rival(row), gene)));
        leads.sort_by(|one, other| other.0.total_cmp(&one.0));
        leads.into_iter().take(MARKERS).map(|(_, gene)| gene).collect()
    };
    (0..totals.len()).map(of_type).collect()
}

/// Times the fit alone on a tenth of the task folder at `path`, and on all of it.
pub(crate) fn scaling(path: &str, settings: &Auto) -> Result<()> {
    let task = Task::load(path)?;
    for n_spots in [task.spots.len() / 10, task.spots.len()] {
        let kept = Vec::from_iter(0..n_spots);
        let spots = task.spots.select(&kept, &Vec::from_iter(0..task.spots.counts().n_genes()));
        let (fit, seconds) = timed(|| settings.fit(&spots, task.sources(), &Run::default()));
        let truth = task.truth.as_ref().ok_or("no truth")?.select_rows(&kept);
        println!("{n_spots} spots: {seconds:.2} s, RMSE {:.4}", score(&truth, fit?.proportions())?.rmse);
    }
    Ok(())
}
