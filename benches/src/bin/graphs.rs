//! Times the neighbour search and, with the feature `neural`, a GATv2 step. `peers/graphs.py` times the peers.

use std::hint::black_box;

use cellmosaic::graph::Neighbours;
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::rand::RngExt;
use cellmosaic::{Names, Positions, Run};
use cellmosaic_benches::{Result, timed};

fn main() -> Result<()> {
    println!("threads: {}", rayon::current_num_threads());
    let lattice = DMatrix::from_fn(1_000_000, 2, |spot, axis| [spot % 1000, spot / 1000][axis] as f64);
    for (name, points) in
        [("uniform", uniform(1_000_000, 2)), ("lattice", lattice), ("uniform 3D", uniform(1_000_000, 3))]
    {
        let positions = Positions::new(points, Names::numbered("spot", 1_000_000))?;
        let seconds = median_seconds(3, || Ok(Neighbours::nearest(&positions, None, 6)?.graph()))?;
        println!("6-neighbour graph of a million points, {name}: {seconds:.3} s");
    }
    #[cfg(feature = "neural")]
    for inputs in [64, 256] {
        println!("GATv2 step, {inputs} inputs: {:.1} ms", 1000.0 * attention_step(inputs)?);
    }
    Ok(())
}

/// Forward and backward, to the weights and the inputs: 5,000 nodes, 8 neighbours, 4 heads of 64.
#[cfg(feature = "neural")]
fn attention_step(inputs: usize) -> Result<f64> {
    use cellmosaic::gnn::{Activation, GatV2, Topology, cpu, to_tensor};

    let positions = Positions::new(uniform(5000, 2), Names::numbered("node", 5000))?;
    let topology = Topology::new(&Neighbours::nearest(&positions, None, 8)?.graph());
    let layer = GatV2::new([inputs, 64], 4, Activation::Identity, &mut Run::default().stream("weights", 0), &cpu());
    let features = to_tensor(&uniform(5000, inputs).cast(), &cpu()).require_grad();
    let upstream = to_tensor(&uniform(5000, 256).cast(), &cpu());
    median_seconds(15, || Ok((layer.forward(features.clone(), &topology, None).0 * upstream.clone()).sum().backward()))
}

fn uniform(rows: usize, columns: usize) -> DMatrix<f64> {
    let mut stream = Run::default().stream("points", columns as u64);
    DMatrix::from_fn(rows, columns, |_, _| stream.random())
}

fn median_seconds<T>(repeats: usize, work: impl Fn() -> Result<T>) -> Result<f64> {
    let mut seconds = Vec::new();
    for _ in 0..repeats {
        let (result, time) = timed(&work);
        black_box(result?);
        seconds.push(time);
    }
    Ok(cellmosaic::numeric::stats::median(&mut seconds))
}
