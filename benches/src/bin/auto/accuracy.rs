//! Errors and intervals beside the peers'.

use cellmosaic::auto::Auto;
use cellmosaic::numeric::stats::mean;
use cellmosaic_benches::{Peer, Result, geometric_mean, peers};

use crate::cases::Case;
use crate::measure::{Measured, Told, measure};

const PEERS: [&str; 5] = ["cell2location", "rctd", "flashdeconv", "tangram", "nnls"];

/// The least RMSE of any peer on the task that `case` comes from.
pub(crate) fn best_peer(case: &Case) -> Result<f64> {
    let is_rival = |peer: &Peer| peer.task == case.task && PEERS.contains(&peer.method.as_str());
    Ok(peers()?.into_iter().filter(is_rival).map(|peer| peer.rmse).fold(f64::INFINITY, f64::min))
}

fn mean_of(measured: &[Measured], field: fn(&Measured) -> f64) -> f64 {
    mean(&Vec::from_iter(measured.iter().map(field)))
}

pub(crate) fn on_given(cases: &[Case], settings: &Auto) -> Result<()> {
    const TOLD: [Told; 4] = [Told::MeanCells, Told::Nothing, Told::Nuclei, Told::LabelledSpots];
    println!("| Task | RMSE | Over the best peer's | No cell number | Nuclei | Labelled spots | Coverage |");
    let (mut ratios, mut measured) = ([const { Vec::new() }; 4], [const { Vec::new() }; 4]);
    for case in cases {
        let mut cells = Vec::new();
        for (column, told) in TOLD.into_iter().enumerate() {
            if told == Told::LabelledSpots && case.labelled.is_none() {
                cells.push(String::new());
                continue;
            }
            let found = measure(case, told, settings)?;
            let ratio = found.rmse / best_peer(case)?;
            cells.push(format!("{ratio:.2}"));
            ratios[column].push(ratio);
            measured[column].push(found);
        }
        let usual = measured[0][measured[0].len() - 1];
        println!("| `{}` | {:.4} | {} | {:.0}% |", case.task, usual.rmse, cells.join(" | "), 100.0 * usual.coverage);
    }
    println!("\n| Told | RMSE ratio | JSD | AUPRC | Coverage | Least coverage | Width | Brier |");
    for ((told, ratios), all) in TOLD.iter().zip(&ratios).zip(&measured) {
        let least = all.iter().map(|found| found.coverage).fold(1.0, f64::min);
        let fields: [fn(&Measured) -> f64; 5] =
            [|of| of.jsd, |of| of.auprc, |of| of.coverage, |of| of.width, |of| of.brier];
        let [jsd, auprc, coverage, width, brier] = fields.map(|field| mean_of(all, field));
        let ratio = geometric_mean(ratios);
        println!(
            "| {told:?} | {ratio:.3} | {jsd:.3} | {auprc:.3} | {coverage:.3} | {least:.3} | {width:.3} | {brier:.3} |"
        );
    }
    for name in PEERS {
        let is_its = |peer: &Peer| peer.method == name && cases.iter().any(|case| case.task == peer.task);
        let (jsd, auprc): (Vec<f64>, Vec<f64>) =
            peers()?.into_iter().filter(is_its).map(|peer| (peer.jsd, peer.auprc)).unzip();
        println!("| {name} | | {:.3} | {:.3} |", mean(&jsd), mean(&auprc));
    }
    Ok(())
}

/// No peer was run on the made tasks, so the yardstick is the NNLS of this workspace.
pub(crate) fn on_made(cases: &[Case], settings: &Auto, nnls: &dyn Fn(&Case) -> Result<f64>) -> Result<()> {
    println!("| Made by | Tasks | RMSE over NNLS's | Worst | Coverage | Least coverage |");
    let mut kinds = Vec::from_iter(cases.iter().map(|case| case.kind));
    kinds.sort_unstable();
    kinds.dedup();
    for kind in kinds {
        let (mut ratios, mut coverages) = (Vec::new(), Vec::new());
        for case in cases.iter().filter(|case| case.kind == kind) {
            let found = measure(case, Told::MeanCells, settings)?;
            ratios.push(found.rmse / nnls(case)?);
            coverages.push(100.0 * found.coverage);
        }
        let (worst, least) =
            (ratios.iter().copied().fold(0.0, f64::max), coverages.iter().copied().fold(100.0, f64::min));
        let (ratio, coverage) = (geometric_mean(&ratios), mean(&coverages));
        println!("| {kind} | {} | {ratio:.2} | {worst:.2} | {coverage:.0}% | {least:.0}% |", ratios.len());
    }
    Ok(())
}
