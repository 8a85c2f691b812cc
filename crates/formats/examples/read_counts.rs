//! Reads every count of the files named, and says how many there are. `benches/rds/compare.py` times it.

use cellmosaic_formats::{SpotOptions, open};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    for path in std::env::args_os().skip(1) {
        let spots = open(path)?.into_spots(&SpotOptions::default())?.spots;
        let counts = spots.counts();
        let non_zeros: usize = (0..spots.len()).map(|spot| counts.row(spot).len()).sum();
        println!("{} cells, {} genes, {non_zeros} non-zero counts", spots.len(), counts.n_genes());
    }
    Ok(())
}
