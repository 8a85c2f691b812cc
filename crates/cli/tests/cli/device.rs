//! `--device`.

use crate::Desk;

const FIT: &str = "deconvolve spots.csv --signatures signatures.csv --out result";

#[test]
fn any_method_takes_the_cpu_and_few_take_a_gpu() {
    let desk = Desk::new();
    desk.refuse(&format!("{FIT} -m nnls --device gpu"), 2, &["nnls", "only on the CPU", "leave out --device"]);
    desk.succeed(&format!("{FIT} -m nnls --device cpu"));
}

#[cfg(all(feature = "neural", not(feature = "gpu")))]
#[test]
fn a_build_without_the_feature_names_it() {
    Desk::new().refuse(&format!("{FIT} -m tangram --device gpu"), 1, &["feature `gpu`"]);
}

#[cfg(all(feature = "gpu", target_os = "linux"))]
#[test]
#[ignore = "needs a GPU, or a software driver such as lavapipe"]
fn a_gpu_is_used_and_a_missing_one_is_an_error() {
    let (desk, fit) = (Desk::new(), format!("{FIT} -m tangram --set steps=3 --device gpu"));
    // With these, neither Vulkan nor OpenGL finds a driver.
    let hidden = [("VK_ICD_FILENAMES", "none.json"), ("__EGL_VENDOR_LIBRARY_FILENAMES", "none.json")];
    let output = desk.command(&fit).envs(hidden).output().unwrap();
    let message = crate::errors(&output);
    assert!(output.status.code() == Some(1) && message.lines().count() == 1, "{message}");
    assert!(message.contains("no GPU was found") && !desk.path("result").exists(), "{message}");

    desk.succeed(&fit);
    assert_eq!(desk.record("result").settings["device"], "gpu");
}
