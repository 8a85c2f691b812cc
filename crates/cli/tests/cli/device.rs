//! `--device`. The tests that need a GPU are in `cellmosaic-neural`.

use crate::Desk;

const FIT: &str = "deconvolve spots.csv --signatures signatures.csv";

#[test]
fn a_method_without_a_network_takes_only_the_cpu() {
    let desk = Desk::new();
    let fit = format!("{FIT} -m nnls --out result");
    desk.refuse(&format!("{fit} --device gpu"), 2, &["nnls", "only on the CPU", "leave out --device"]);
    desk.succeed(&format!("{fit} --device cpu"));
}

#[cfg(feature = "neural")]
#[test]
fn a_model_that_is_faster_on_the_cpu_runs_there_and_says_so_once() {
    let desk = Desk::new();
    for (device, notes) in [("cpu", 0), ("gpu", 1)] {
        let (_, said) = desk.succeed(&format!("{FIT} -m tangram --set steps=3 --device {device} --out {device}"));
        assert_eq!(said.matches("ran on the CPU").count(), notes, "{said}");
    }
    assert_eq!(desk.text("gpu/proportions.csv"), desk.text("cpu/proportions.csv"));
}

#[cfg(all(feature = "neural", not(feature = "gpu")))]
#[test]
fn a_build_without_the_feature_names_it() {
    let desk = Desk::new();
    desk.succeed("simulate --spots 30 --genes 40 --types 3 --out demo");
    let fit = "deconvolve demo/spots.h5ad --reference demo/reference.h5ad --out result";
    desk.refuse(&format!("{fit} -m tangram --set mode=cells --device gpu"), 1, &["feature `gpu`"]);
}
