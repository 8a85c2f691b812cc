//! The time, memory and size of a report on random proportions, which compress worst.
//!
//! `report [SIDE [TYPES]]` makes one for a square of SIDE × SIDE bins; the default is one Visium HD slide.

use cellmosaic::nalgebra::DMatrix;
use cellmosaic::rand::RngExt;
use cellmosaic::report::{Description, Placement, Report};
use cellmosaic::{Composition, Convergence, Fit, Intervals, Names, Output, Positions, Run, Shares, Status, Table};
use cellmosaic_benches::{Result, peak_memory, timed};

fn main() -> Result<()> {
    let argument = |index, default| std::env::args().nth(index).map_or(Ok(default), |text| text.parse::<usize>());
    let (side, n_types) = (argument(1, 708)?, argument(2, 36)?);
    let (spots, types) = (Names::numbered("bin", side * side), Names::numbered("type ", n_types));
    let places = DMatrix::from_fn(spots.len(), 2, |spot, axis| [spot % side, spot / side][axis] as f64);
    let positions = Positions::new(places, &spots)?;

    let mut stream = Run::default().stream("report", 0);
    let mut random = |columns: Names| {
        Table::new(DMatrix::from_fn(spots.len(), columns.len(), |_, _| stream.random::<f64>()), &spots, columns)
    };
    // Nothing large is freed before the report is made, so the rise of the peak is the report's own.
    let cells = random(types)?;
    let (shares, score) = (cells.row_shares(), random(["score"].into())?);
    let extras = vec![
        Output::new("presence", "", &cells),
        Output::new("fit_score", "", &score),
        Output::new("unexplained", "", &score),
    ];
    let composition = Composition {
        proportions: shares.clone(),
        shares_of: Shares::Cells,
        rna_shares: shares.clone(),
        abundance: Some(cells.clone()),
        intervals: Some(Intervals { lower: shares, upper: cells }),
        status: vec![Status::Fitted; spots.len()],
    };
    let fit = Fit { composition, convergence: Convergence::exact(), notes: Vec::new(), extras };

    let (before, placement) = (peak_memory(), Placement { positions: Some(&positions), ..Placement::default() });
    let (html, seconds) = timed(|| Report::new(&fit, placement).map(|report| report.html(&Description::default())));
    println!("{} bins × {n_types} types: {seconds:.2} s, a page of {:.1} MB", spots.len(), html?.len() as f64 / 1e6);
    if let Some((before, after)) = before.zip(peak_memory()) {
        println!("extra memory: {:.0} MB", 1e3 * (after - before));
    }
    Ok(())
}
