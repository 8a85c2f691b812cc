//! The time and memory that reading takes: `reading spots PATH`, or `reading reference PATH [COLUMN=VALUE...]`.
//!
//! `benches/peers/reading.py` makes the inputs, and times anndata and scanpy on them.

use cellmosaic::io::{ReferenceOptions, open, read_spots};
use cellmosaic_benches::{Result, peak_memory, timed};

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (counts, seconds) = match arguments.as_slice() {
        [kind, path] if kind == "spots" => timed(|| read_spots(path).map(|spots| spots.counts().clone())),
        [kind, path, filters @ ..] if kind == "reference" => {
            let keep = filters.iter().map(|filter| filter.parse()).collect::<cellmosaic::Result<_>>()?;
            let options = ReferenceOptions { keep, ..ReferenceOptions::default() };
            timed(|| open(path)?.into_reference(&options).map(|reference| reference.counts().clone()))
        }
        _ => return Err("usage: reading spots PATH, or reading reference PATH [COLUMN=VALUE...]".into()),
    };
    let (counts, peak) = (counts?, peak_memory().unwrap_or(f64::NAN));
    let matrix = 8.0 * counts.matrix().nnz() as f64 / 1e9;
    let (rows, genes) = (counts.n_rows(), counts.n_genes());
    println!("{rows} x {genes} in {seconds:.2} s; peak {peak:.3} GB for a matrix of {matrix:.3} GB");
    Ok(())
}
