//! The graphs, their statistics and the layers on them.

use cellmosaic::graph::{DistanceProfile, Enrichment, GaussianKernel, Graph, Lattice, Leiden, Metric, Neighbours};
use cellmosaic::{Groups, Positions, Run, graph, io};
use cellmosaic_benches::Result;

use crate::job::{Job, seconds};

fn search(name: &str, file: &'static str, find: fn(&Positions) -> cellmosaic::Result<Neighbours>) -> Job {
    Job::new(name, "points", move || {
        let positions = io::read_positions(file)?;
        seconds(|| Ok(find(&positions)?.graph()))
    })
}

fn nearest(count: usize) -> Result<Graph> {
    Ok(Neighbours::nearest(&io::read_positions("plane.csv")?, None, count)?.graph())
}

fn on_directed(name: &str, time: fn(&Graph) -> Result<f64>) -> Job {
    Job::new(name, "points", move || time(&nearest(6)?))
}

fn on_symmetric(name: &str, time: fn(&Graph) -> Result<f64>) -> Job {
    Job::new(name, "points", move || time(&nearest(6)?.symmetric()))
}

pub(crate) fn jobs() -> Vec<Job> {
    let with_peers = [
        search("nearest", "plane.csv", |positions| Neighbours::nearest(positions, None, 6)),
        search("nearest-3d", "space.csv", |positions| Neighbours::nearest(positions, None, 6)),
        search("within", "plane.csv", |positions| Neighbours::within(positions, None, 1.6)),
        search("lattice", "lattice.csv", |positions| Neighbours::on_lattice(positions, None, Lattice::Square)),
        on_directed("symmetric", |graph| seconds(|| Ok(graph.symmetric()))),
        on_directed("shared-neighbours", |graph| seconds(|| Ok(graph.shared_neighbours()))),
        on_symmetric("laplacian", |graph| seconds(|| Ok(graph.normalized_laplacian()))),
        on_symmetric("hops", |graph| seconds(|| Ok(graph.within_hops(2)?))),
        on_symmetric("components", |graph| seconds(|| Ok(graph.components()))),
        on_symmetric("leiden", |graph| seconds(|| Ok(Leiden::default().communities(graph, &Run::default())?))),
        on_symmetric("autocorrelation", |graph| {
            let shares = io::read_table("estimate.csv")?;
            seconds(|| Ok(graph::autocorrelation(graph, &shares)?))
        }),
        on_symmetric("enrichment", |graph| {
            let shares = io::read_table("estimate.csv")?;
            let largest = shares.values().row_iter().map(|row| row.transpose().imax()).collect();
            let labels = Groups::from_codes(largest, shares.columns())?;
            seconds(|| Ok(Enrichment { shuffles: 100 }.scores(graph, &labels, None, &Run::default())?))
        }),
        Job::new("in-expression", "features", || {
            let points = io::read_table("features.csv")?.into_values();
            seconds(|| Ok(Neighbours::in_expression(&points, None, 15, Metric::Euclidean)?.graph()))
        }),
        Job::new("across-samples", "features", || {
            let points = io::read_table("features.csv")?.into_values();
            let samples = Groups::from_labels((0..points.nrows()).map(|row| ["even", "odd"][row % 2]));
            seconds(|| Ok(Neighbours::across_samples(&points, &samples, 15, Metric::Euclidean)?))
        }),
    ];
    let with_peers = with_peers.into_iter();
    #[cfg(feature = "neural")]
    let with_peers = with_peers.chain(
        ["gcn", "sgc", "gatv2"].map(|kind| Job::new(&format!("layer-{kind}"), "features", move || layer_step(kind))),
    );
    let alone = [
        Job::new("gaussian-kernel", "points", || {
            let (positions, shares) = (io::read_positions("plane.csv")?, io::read_table("estimate.csv")?);
            seconds(|| Ok(GaussianKernel::new(&positions, None, 0.1)?.times(shares.values())))
        }),
        Job::new("distance-profile", "points", || {
            let (positions, shares) = (io::read_positions("plane.csv")?, io::read_table("estimate.csv")?);
            seconds(|| Ok(DistanceProfile::default().measure(&positions, None, &shares, &Run::default())?))
        }),
    ];
    with_peers.map(|job| job.peer("graphs")).chain(alone).collect()
}

/// Forward and backward, to the weights and the inputs: 8 neighbours, and 64 outputs or 4 heads of 64.
#[cfg(feature = "neural")]
fn layer_step(kind: &str) -> Result<f64> {
    use cellmosaic::gnn::{Activation, GatV2, Gcn, Sgc, Topology, cpu, to_tensor};

    let (values, topology) = (io::read_table("features.csv")?.into_values(), Topology::new(&nearest(8)?));
    let (widths, plain, stream) = ([values.ncols(), 64], Activation::Identity, &mut Run::default().stream(kind, 0));
    let (gcn, sgc) = (Gcn::new(widths, plain, stream, &cpu()), Sgc::new(widths, 2, plain, stream, &cpu()));
    let (gat, inputs) =
        (GatV2::new(widths, 4, plain, stream, &cpu()), to_tensor(&values.cast(), &cpu()).require_grad());
    seconds(|| {
        let outputs = match kind {
            "gcn" => gcn.forward(inputs.clone(), &topology),
            "sgc" => sgc.forward(inputs.clone(), &topology),
            _ => gat.forward(inputs.clone(), &topology, None).0,
        };
        Ok((outputs.clone() * outputs).sum().backward())
    })
}
