//! LocNet, DestVI and Tangram on planted truth, on real slides, and on input that they must refuse.

mod destvi;
mod locnet;
mod tangram;

use std::path::PathBuf;

use cellmosaic_core::{DynMethod, Error, LabelledSpots, Reference, Run, Sources, Table};
use cellmosaic_eval::{Comparison, SyntheticCells, mixtures::Mixtures};
use cellmosaic_io::{read_reference, read_spots, read_table};
use cellmosaic_neural::{DestVi, LocNet, Tangram, TangramMode};

/// Mixtures of four types, and a reference of other cells.
fn planted() -> (LabelledSpots, Reference) {
    let run = Run::seeded(4);
    let design = SyntheticCells { genes: 100, types: 4, cells_per_type: 80, marker_fold: 8.0, ..Default::default() };
    let all = design.reference(&run).unwrap();
    let [mixed, reference] = [0, 1].map(|half| {
        let cells = Vec::from_iter(all.labels().members().iter().flat_map(|cells| &cells[40 * half..][..40]).copied());
        Reference::new(all.counts().select_rows(&cells), all.labels().select(&cells)).unwrap()
    });
    let mixtures = Mixtures { spots: 80, least_cells: 8, most_cells: 12, ..Default::default() };
    (mixtures.draw(&mixed, &run).unwrap(), reference)
}

/// The RMSE, as a share of that of guessing the slide's true mean everywhere.
fn error_ratio(truth: &Table, found: &Table) -> f64 {
    let comparison = Comparison::new(truth, found).unwrap();
    comparison.scores().rmse / comparison.constant_guess().scores().rmse
}

fn data(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("CELLMOSAIC_DATA").expect("CELLMOSAIC_DATA is not set")).join("data").join(path)
}

/// The truth of a task, and the proportions that `method` finds.
fn on_task(method: &dyn DynMethod, task: &str) -> [Table; 2] {
    let (spots, cells) = (read_spots(data(task).join("spots.h5ad")), read_reference(data(task).join("reference.h5ad")));
    let fit = method.fit_dyn(&spots.unwrap(), &Sources::from(&cells.unwrap()), &Run::default()).unwrap();
    [read_table(data(task).join("truth.csv")).unwrap(), fit.composition.proportions]
}

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn each_beats_the_constant_guess_on_real_slides() {
    let methods: [&dyn DynMethod; 3] = [&LocNet::default(), &DestVi::default(), &Tangram::default()];
    for (method, task) in methods.into_iter().flat_map(|method| [(method, "merfish-mpoa"), (method, "seqfish-embryo")])
    {
        let [truth, found] = on_task(method, task);
        assert!(error_ratio(&truth, &found) < 0.8, "{} on {task}", method.name());
    }
}

#[test]
fn signatures_are_refused_where_cells_are_needed() {
    let (slide, reference) = planted();
    let [cells, constrained] =
        [TangramMode::Cells, TangramMode::Constrained].map(|mode| Tangram { mode, ..Default::default() });
    let methods: [&dyn DynMethod; 4] = [&LocNet::default(), &DestVi::default(), &cells, &constrained];
    for method in methods {
        let error = method.fit_dyn(slide.spots(), &reference.signatures().into(), &Run::default()).unwrap_err();
        assert!(error.to_string().contains("needs a reference of labelled single cells"), "{error}");
    }
}

#[test]
fn a_run_that_blows_up_is_an_error() {
    let (slide, reference) = planted();
    for rate in [1e4, 1e30] {
        let destvi = DestVi { reference_steps: 20, spatial_steps: 20, ..Default::default() };
        let methods: [&dyn DynMethod; 5] = [
            &LocNet { rate, max_steps: 20, ..Default::default() },
            &Tangram { rate, steps: 20, ..Default::default() },
            &Tangram { rate: 1e300, mode: TangramMode::Cells, steps: 20, ..Default::default() },
            &DestVi { reference_rate: rate, ..destvi.clone() },
            &DestVi { spatial_rate: rate, ..destvi },
        ];
        for (index, method) in methods.into_iter().enumerate() {
            let found = method.fit_dyn(slide.spots(), &(&reference).into(), &Run::default()).map(|fit| fit.convergence);
            assert!(
                matches!(found, Err(Error::Diverged { method: name, .. }) if name == method.name()),
                "{index} at {rate}: {found:?}"
            );
        }
    }
}
