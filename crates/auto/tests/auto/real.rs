//! Real tissue, within one platform and across two.

use std::path::PathBuf;

use cellmosaic_io::{read_reference, read_spots, read_table};

use super::*;

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn the_best_peer_is_beaten_on_merfish() {
    let data = PathBuf::from(std::env::var_os("CELLMOSAIC_DATA").expect("CELLMOSAIC_DATA is set")).join("data");
    // The peers' least RMSE in `peers.csv`: NNLS on the first task, cell2location on the second.
    for (task, best_peer) in [("merfish-mpoa", 0.0641), ("merfish-mpoa-scrna", 0.0853)] {
        let file = |name| data.join(task).join(name);
        let fit = fit(&read_spots(file("spots.h5ad")).unwrap(), &read_reference(file("reference.h5ad")).unwrap());
        assert!(rmse(&read_table(file("truth.csv")).unwrap(), &fit) < best_peer);
    }
}
