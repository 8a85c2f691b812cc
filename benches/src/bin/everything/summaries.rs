//! Metrics, normalisation, markers, cell typing and the simulators.

use cellmosaic::bayes::{Colocation, Regression};
use cellmosaic::counts::typing::{Background, Context, Typing};
use cellmosaic::eval::{PseudoSpots, RankedBrayCurtis, Simulator, Tiling, score, score_proteins};
use cellmosaic::normalize::{GeNorm, OverRepresentation, PairwiseAuc, RankSum, SizeFactors, Transform};
use cellmosaic::normalize::{anova_genes, variable_genes};
use cellmosaic::numeric::{average_precision, roc_auc};
use cellmosaic::{Names, Reference, Run, Table, io};
use cellmosaic_benches::Result;

use crate::job::{Job, seconds};

fn area(name: &str, measure: fn(&[bool], &[f64]) -> Option<f64>) -> Job {
    let time = move || {
        let (truth, estimate) = (io::read_table("truth.csv")?, io::read_table("estimate.csv")?);
        let present = Vec::from_iter(truth.values().column(0).iter().map(|&cells| cells > 0.0));
        seconds(|| Ok(measure(&present, estimate.values().column(0).as_slice())))
    };
    Job::new(name, "points", time).peer("metrics")
}

fn on_samples(name: &str, time: fn(&Table) -> Result<f64>) -> Job {
    Job::new(name, "samples", move || time(&io::read_table("expression.csv")?.transpose())).peer("normalisation")
}

fn on_cells(name: &str, input: &'static str, time: fn(&Reference) -> Result<f64>) -> Job {
    Job::new(name, input, move || time(&io::read_reference("reference.h5ad")?))
}

pub(crate) fn jobs() -> Vec<Job> {
    vec![
        Job::new("score", "points", || {
            let (truth, estimate) = (io::read_table("truth.csv")?, io::read_table("estimate.csv")?);
            seconds(|| Ok(score(&truth, &estimate)?))
        })
        .command("score truth.csv estimate.csv")
        .peer("metrics"),
        Job::new("score-proteins", "points", || {
            let (proteins, estimate) = (io::read_table("truth.csv")?, io::read_table("estimate.csv")?);
            let markers = Vec::from_iter(proteins.columns().iter().map(|name| (name.clone(), Names::from([name]))));
            seconds(|| Ok(score_proteins(&proteins, &estimate, &markers)?))
        })
        .peer("metrics"),
        Job::new("ranked-bray-curtis", "points", || {
            let (settings, shares) =
                (RankedBrayCurtis { ranks: 100, most_spots: 100 }, io::read_table("estimate.csv")?);
            seconds(|| Ok(settings.curve(&shares, &Run::default())?))
        })
        .peer("metrics"),
        area("roc-auc", roc_auc),
        area("average-precision", average_precision),
        on_samples("genorm", |table| seconds(|| Ok(GeNorm::default().rank(table)?)))
            .command("normalize expression.csv --best 10 --out out"),
        on_samples("size-factors", |table| seconds(|| Ok(SizeFactors::quantile(table, 0.75)?.apply(table)?)))
            .command("normalize expression.csv --method q3 --out out"),
        on_cells("log-total", "cells", |cells| seconds(|| Ok(Transform::LogTotal(1e4).apply(cells.counts()))))
            .peer("normalisation"),
        on_cells("variable-genes", "cells", |cells| seconds(|| Ok(variable_genes(cells.counts(), 300))))
            .peer("normalisation"),
        on_cells("anova-genes", "cells", |cells| seconds(|| Ok(anova_genes(cells, 300)))),
        on_cells("rank-sum", "cells", |cells| seconds(|| Ok(RankSum::default().markers(cells)?))).peer("normalisation"),
        on_cells("pairwise-auc", "cells", |cells| seconds(|| Ok(PairwiseAuc::default().markers(cells)?))),
        on_cells("label-clusters", "cells", |cells| {
            let (genes, types) = (cells.counts().genes().chunks(20), cells.labels().names().iter());
            let markers = Vec::from_iter(types.cloned().zip(genes.map(Names::from_iter)));
            seconds(|| {
                Ok(OverRepresentation::default().label(cells.counts(), cells.labels(), &markers, &Run::default())?)
            })
        }),
        on_cells("signatures", "cells", |cells| {
            seconds(|| Ok(Reference::new(cells.counts().clone(), cells.labels().clone())?.signatures().clone()))
        })
        .command("signatures reference.h5ad --out out")
        .peer("normalisation"),
        on_cells("regression", "cells", |cells| seconds(|| Ok(Regression::default().fit(cells, &Run::default())?)))
            .command("signatures reference.h5ad --signature-method regression --out out")
            .peer("methods"),
        Job::new("typing", "cells", typing)
            .command("annotate reference.h5ad --signatures signatures.csv --out out")
            .peer("normalisation"),
        Job::new("pseudospots", "cells", pseudospots).command("pseudospots reference.h5ad --size 3 --out out"),
        Job::new("colocation", "slide", || {
            let (settings, truth) = (Colocation { factors: 5, ..Colocation::default() }, io::read_table("truth.csv")?);
            seconds(|| Ok(settings.fit(&truth, &Run::default())?))
        })
        .peer("normalisation"),
        Job::new("simulate", "slide", || {
            let simulator = Simulator { spots: io::read_table("truth.csv")?.rows().len(), ..Simulator::default() };
            let signatures = io::read_signatures("signatures.csv")?;
            seconds(|| Ok(simulator.simulate(&signatures, &Run::default())?))
        }),
    ]
}

fn typing() -> Result<f64> {
    let (cells, signatures) = (io::read_spots("reference.h5ad")?, io::read_signatures("signatures.csv")?);
    let context = Context { background: Background::Given(vec![0.02; cells.len()]), cohorts: None };
    seconds(|| Ok(Typing::default().annotate(&cells, &signatures, &context, &Run::default())?))
}

fn pseudospots() -> Result<f64> {
    let cells = io::read_spots("reference.h5ad")?.located().ok_or("the cells have no positions")?;
    let types = io::read_reference("reference.h5ad")?.labels().clone();
    let labels = Vec::from_iter((0..types.len()).map(|cell| Some(types.label(cell))));
    seconds(|| Ok(PseudoSpots::new(Tiling::Squares { size: 3.0 }).bin(&cells, &labels, &Run::default())?))
}
