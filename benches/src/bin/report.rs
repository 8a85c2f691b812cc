//! The time that a result's report takes to write: `report RESULT PAGE`. `benches/report.py` then times the browser.

use std::path::PathBuf;
use std::time::Instant;

use cellmosaic::pipeline::Deconvolution;
use clap::Parser;

#[derive(Parser)]
struct Arguments {
    /// A result folder
    result: PathBuf,
    /// The page to write
    page: PathBuf,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let Arguments { result, page } = Arguments::parse();
    let result = Deconvolution::read(result)?;
    for _ in 0..5 {
        let (start, processor) = (Instant::now(), cpu_time::ProcessTime::now());
        std::fs::write(&page, result.report()?)?;
        let megabytes = page.metadata()?.len() as f64 / 1e6;
        println!("{megabytes:.1} MB in {:.2?}, with {:.2?} of processor time", start.elapsed(), processor.elapsed());
    }
    Ok(())
}
