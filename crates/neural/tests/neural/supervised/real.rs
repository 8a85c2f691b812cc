use std::path::PathBuf;

use cellmosaic_core::{Run, Sources};
use cellmosaic_io::{read_reference, read_spots, read_table};

use super::{methods, relative_error};

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn each_beats_a_constant_guess_of_the_true_mean_on_real_tissue() {
    let data = PathBuf::from(std::env::var_os("CELLMOSAIC_DATA").expect("CELLMOSAIC_DATA is not set")).join("data");
    for task in ["merfish-mpoa", "seqfish-embryo"] {
        let file = |name| data.join(task).join(name);
        let (spots, truth) = (read_spots(file("spots.h5ad")).unwrap(), read_table(file("truth.csv")).unwrap());
        let sources = Sources::from(&read_reference(file("reference.h5ad")).unwrap());
        for method in methods() {
            let error =
                relative_error(&truth, method.fit_dyn(&spots, &sources, &Run::default()).unwrap().proportions());
            assert!(error < 1.0, "{} on {task}: {error}", method.name());
        }
    }
}
