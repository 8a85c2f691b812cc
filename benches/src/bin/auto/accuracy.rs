//! Errors and intervals beside the peers'.

use std::collections::BTreeMap;

use cellmosaic::auto::Auto;
use cellmosaic::numeric::stats::mean;
use cellmosaic::{Method, Run};
use cellmosaic_benches::{Result, geometric_mean};
use rayon::prelude::*;

use crate::cases::Case;
use crate::measure::{Measured, Told, measure};

const TOLD: [Told; 4] = [Told::MeanCells, Told::Nothing, Told::Nuclei, Told::LabelledSpots];

/// A row for each task with a truth, and then one for each group of them and each kind of made task.
pub(crate) fn on_tasks(cases: &[Case]) -> Result<()> {
    let cases = Vec::from_iter(cases.iter().filter(|case| !case.is_slide()));
    let applies = |case: &Case, told| match told {
        Told::MeanCells => true,
        Told::Nothing => case.entry.kind == "given",
        Told::Nuclei => case.entry.kind == "given" && case.spots.cells_per_spot().mean().is_some(),
        Told::LabelledSpots => case.task.labelled.is_some(),
    };
    let of_case = |case: &&Case| -> Result<Vec<Option<Measured>>> {
        TOLD.iter().map(|&told| applies(case, told).then(|| measure(case, told)).transpose()).collect()
    };
    let measured: Vec<_> = cases.par_iter().with_max_len(1).map(of_case).collect::<Result<_>>()?;

    println!("| Task | RMSE | Over the best peer's | No cell number | Nuclei | Labelled spots | Coverage |");
    let mut groups: BTreeMap<String, Vec<(f64, Measured)>> = BTreeMap::new();
    for (case, found) in cases.iter().zip(measured) {
        let ratios = found.iter().map(|of| of.map_or(String::new(), |of| format!("{:.2}", of.rmse / case.best_peer)));
        let (name, ratios, usual) = (&case.entry.name, Vec::from_iter(ratios).join(" | "), found[0].ok_or("no fit")?);
        println!("| `{name}` | {:.4} | {ratios} | {:.0}% |", usual.rmse, 100.0 * usual.coverage);
        let mut add =
            |group: String, of: Measured| groups.entry(group).or_default().push((of.rmse / case.best_peer, of));
        for (told, of) in TOLD.iter().zip(&found).filter_map(|(told, of)| Some((told, (*of)?))) {
            add(format!("{}, told {told:?}", case.group()), of);
        }
        if case.entry.kind != "given" {
            add(format!("{}: {}", case.entry.family, case.entry.kind), usual);
        }
    }
    println!(
        "\n| Tasks | Number | Ratio | Worst | JSD | AUPRC | Coverage | Least coverage | Width | Brier | Converged |"
    );
    for (group, members) in groups {
        let ratios = Vec::from_iter(members.iter().map(|member| member.0));
        let (ratio, worst) = (geometric_mean(&ratios), ratios.iter().copied().fold(0.0, f64::max));
        let fields: [fn(&Measured) -> f64; 5] =
            [|of| of.jsd, |of| of.auprc, |of| of.coverage, |of| of.width, |of| of.brier];
        let [jsd, auprc, coverage, width, brier] =
            fields.map(|field| mean(&Vec::from_iter(members.iter().map(|member| field(&member.1)))));
        let least = members.iter().map(|member| member.1.coverage).fold(1.0, f64::min);
        let (number, converged) = (members.len(), members.iter().filter(|member| member.1.converged).count());
        println!(
            "| {group} | {number} | {ratio:.3} | {worst:.2} | {jsd:.3} | {auprc:.3} | {coverage:.3} | {least:.3} | \
             {width:.3} | {brier:.3} | {converged} |"
        );
    }
    Ok(())
}

/// Each real slide's agreement with its evidence.
pub(crate) fn on_slides(cases: &[Case]) -> Result<()> {
    for case in cases.iter().filter(|case| case.is_slide()) {
        let fit = Auto::default().fit(&case.spots, &case.sources, &Run::default())?;
        let lead = -case.loss(fit.proportions())?;
        println!(
            "\n| `{}`: {:.3}, and the best peer {:.3} | r |",
            case.entry.name,
            case.best_peer + lead,
            case.best_peer
        );
        case.agreement(fit.proportions())?
            .iter()
            .for_each(|(heading, r)| println!("| {} | {r:.2} |", heading.replace('|', ", ")));
    }
    Ok(())
}
