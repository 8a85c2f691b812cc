//! Section 5.2.2 of Venegas (2024): two cell lines mixed in known proportions, and profiles from the pure regions.

use cellmosaic::nalgebra::DMatrix;
use cellmosaic::normalize::{Average, GeNorm, Negatives, Profiles, SizeFactors};
use cellmosaic::solvers::spatialdecon::Segments;
use cellmosaic::solvers::{LogNormal, Nnls, SpatialDecon};
use cellmosaic::{Counts, Groups, Method, Names, Run, Spots, Table, eval, io};
use cellmosaic_benches::{Result, data_folder};

fn main() -> Result<()> {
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
