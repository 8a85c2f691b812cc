//! Both tests on 10,000 genes and 15 types, as the spots grow.

use cellmosaic::Shares;
use cellmosaic::compare::{CompositionTest, Design, ExpressionTest};
use cellmosaic::prelude::*;
use cellmosaic_benches::{Result, timed};
use cpu_time::ProcessTime;

pub(crate) fn scaling() -> Result<()> {
    let run = Run::seeded(1);
    let signatures = SyntheticCells { genes: 10_000, types: 15, ..Default::default() }.signatures(&run)?;
    println!(
        "| Spots | Design | Pairs tested | Seconds of one core | Seconds on all {} |",
        rayon::current_num_threads()
    );
    for n_spots in [5_000, 10_000, 20_000] {
        let tissue = Simulator { spots: n_spots, ..Default::default() }.simulate(&signatures, &run)?;
        let (shares, positions) =
            (tissue.truth.row_shares(), tissue.spots.positions().ok_or("there are no positions")?);
        let composition = Composition::new(shares.clone(), Shares::Cells, shares, vec![Status::Fitted; n_spots]);
        let halves = Design::new((0..n_spots).map(|spot| Some((2 * spot / n_spots).to_string())))?;
        let units = Groups::from_labels((0..n_spots).map(|spot| (12 * spot / n_spots).to_string()));
        let designs = [
            ("One slide", halves.clone().with_positions(positions.clone())?),
            ("Six against six", halves.with_units(units)?),
        ];
        for (name, design) in designs {
            let both = || {
                CompositionTest::new(&composition, &design, &run)?;
                ExpressionTest::new(&composition, &tissue.spots, &design, &run)
            };
            let (one_thread, start) = (rayon::ThreadPoolBuilder::new().num_threads(1).build()?, ProcessTime::now());
            let tested = one_thread.install(both)?.rows.len();
            let seconds = start.elapsed().as_secs_f64();
            println!("| {n_spots} | {name} | {tested} | {seconds:.1} | {:.1} |", timed(both).1);
        }
    }
    Ok(())
}
