//! Tangram on a GPU against Tangram on the CPU. It is a binary of its own, so that a GPU build compiles few crates.

use cellmosaic_core::{Error, Fit, Method, Processor, Result, Run};
use cellmosaic_eval::{Simulator, SyntheticCells};
use cellmosaic_neural::{Tangram, TangramExtras, TangramMode};

fn fit(tangram: Tangram) -> Result<Fit<TangramExtras>> {
    let run = Run::default();
    let reference = SyntheticCells { genes: 40, types: 3, cells_per_type: 20, ..Default::default() }.reference(&run)?;
    let tissue = Simulator { spots: 36, ..Default::default() }.simulate(&reference, &run)?;
    Tangram { steps: 10, ..tangram }.fit(&tissue.spots, &reference, &run)
}

#[test]
#[ignore = "needs a GPU, or a software driver such as lavapipe"]
fn a_gpu_maps_single_cells_as_the_cpu_does() {
    for (mode, target_cells) in [(TangramMode::Cells, None), (TangramMode::Constrained, Some(30.0))] {
        let [expected, found] = [Processor::Cpu, Processor::Gpu]
            .map(|device| fit(Tangram { mode, target_cells, device, ..Tangram::default() }).unwrap());
        let gap = (found.proportions().values() - expected.proportions().values()).amax();
        // Adam's first steps are as long for a gradient that is only rounding as for any other.
        assert!(gap < 1e-3, "{mode:?}: {gap}");
        assert!(found.notes.iter().all(|note| !note.message.contains("ran on the CPU")), "{:?}", found.notes);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_missing_driver_is_an_error() {
    // With these, neither Vulkan nor OpenGL finds a driver. They are read once, so the test starts itself again.
    let hidden = [("VK_ICD_FILENAMES", "none.json"), ("__EGL_VENDOR_LIBRARY_FILENAMES", "none.json")];
    if hidden.iter().any(|&(name, value)| std::env::var(name).as_deref() != Ok(value)) {
        let mut again = std::process::Command::new(std::env::current_exe().unwrap());
        let output = again.args(["--exact", "a_missing_driver_is_an_error"]).envs(hidden).output().unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains("1 passed"), "{report}");
        return;
    }
    let on_gpu = |mode| fit(Tangram { mode, device: Processor::Gpu, ..Tangram::default() });
    let error = on_gpu(TangramMode::Cells).unwrap_err();
    assert!(matches!(error, Error::Device { cause: "no GPU was found", .. }), "{error}");
    assert!(on_gpu(TangramMode::Clusters).is_ok());
}
