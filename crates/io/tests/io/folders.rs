//! Which matrix of a folder is meant, and which of the files around it are its own.

use cellmosaic_io::*;

use crate::tables::gzip;
use crate::{MTX_BANNER, Scratch, first_position, message, read, warnings};

const COUNTS: &str = "barcode,Cd3e,Lyz\na-1,4,0\nb-1,0,15\nc-1,277,0\n";

/// Space Ranger's six columns, with the first spot at (`x`, 2).
fn positions(x: u32, last_on_tissue: u32) -> String {
    format!("c-1,{last_on_tissue},0,4,6,5\nb-1,1,0,2,4,3\na-1,1,0,0,2,{x}\n")
}

#[test]
fn the_reference_in_a_slides_folder_is_not_the_slide() {
    let scratch = Scratch::new();
    scratch.file("data/counts.csv", COUNTS);
    let cells = cellmosaic_core::Counts::from_dense(
        &cellmosaic_core::nalgebra::dmatrix![5.0, 0.0; 0.0, 7.0],
        ["t", "m"],
        ["Cd3e", "Lyz"],
    );
    let cells = cellmosaic_core::Reference::new(cells.unwrap(), cellmosaic_core::Groups::from_labels(["T", "M"]));
    write_reference(scratch.path("data/cells.h5ad"), &cells.unwrap()).unwrap();
    let request = Request::new(scratch.path("data"), Source::Reference(scratch.path("data/../data/cells.h5ad")));
    assert_eq!(load(&request).unwrap().spots.names()[..], ["a-1", "b-1", "c-1"]);
    assert!(message(open(scratch.path("data"))).contains("one of \"cells.h5ad\", \"counts.csv\""));
}

#[test]
fn each_sample_gets_its_own_positions_wherever_the_prefix_stands() {
    for layout in [
        "{}_spatial/tissue_positions_list.csv",
        "spatial/{}_tissue_positions.csv",
        "{}_spatial/spatial/tissue_positions.csv",
        "tissue_positions_{}.csv",
    ] {
        let scratch = Scratch::new();
        for (sample, x) in [("GSM1_A1", 10), ("GSM1_A1_2", 20)] {
            scratch.mtx(&format!("{sample}_raw_feature_bc_matrix/"));
            scratch.file(&layout.replace("{}", sample), positions(x, 0));
        }
        for (sample, x) in [("GSM1_A1", 10.0), ("GSM1_A1_2", 20.0)] {
            let data = read(scratch.path(&format!("{sample}_raw_feature_bc_matrix")));
            assert_eq!((first_position(&data), data.spots.on_tissue()), (vec![x, 2.0], &[true, true, false][..]));
            assert_eq!(warnings(&data.notes), "");
        }
        assert!(message(open(scratch.path(""))).contains("several matrices"));
    }
}

#[test]
fn one_spatial_folder_serves_one_sample_and_not_two() {
    let scratch = Scratch::new();
    let first = scratch.mtx("A1_filtered_");
    scratch.file("spatial/tissue_positions_list.csv", positions(10, 0));
    let alone = read(&first);
    assert_eq!(first_position(&alone), [10.0, 2.0]);
    assert!(warnings(&alone.notes).contains("1 spots of a filtered matrix off the tissue"));
    scratch.mtx("B1_filtered_");
    let data = read(&first);
    assert!(data.spots.positions().is_none() && !data.spots.on_tissue().contains(&false));
    assert!(warnings(&data.notes).contains("tissue_positions_list.csv"));
    scratch.file("A1_spatial.tar.gz", "");
    assert!(warnings(&read(&first).notes).contains("unpack it"));
}

#[test]
fn a_table_never_takes_another_samples_positions() {
    for (own, other, places) in [
        ("tumor_counts.csv", "normal_counts.csv", "normal_tissue_positions.csv"),
        ("counts_left.csv", "counts_right.csv", "coords_right.csv"),
        ("counts1.csv", "counts2.csv", "coords2.csv"),
        ("metastasis.csv", "primary.csv", "primary_positions.csv"),
        ("cell_by_gene_S1.csv", "cell_by_gene_S2.csv", "cell_metadata_S2.csv"),
    ] {
        let scratch = Scratch::new();
        let (own, other) = (scratch.file(own, COUNTS), scratch.file(other, COUNTS));
        scratch.file(places, "barcode,x,y\na-1,1,2\nb-1,3,4\nc-1,5,6\n");
        assert_eq!(first_position(&read(&other)), [1.0, 2.0], "{places}");
        let data = read(&own);
        assert!(data.spots.positions().is_none() && warnings(&data.notes).is_empty(), "{places}");
        assert!(data.notes.iter().any(|note| note.message.contains("no positions")));
        std::fs::remove_file(other).unwrap();
        let data = read(&own);
        assert!(data.spots.positions().is_none() && warnings(&data.notes).contains(places), "{places}");
    }
}

#[test]
fn lists_are_found_for_a_series_and_under_other_names() {
    let total = |path| read(path).spots.counts().row_totals().sum();
    let scratch = Scratch::new();
    let rename = |from: &str, to: &str| std::fs::rename(scratch.path(from), scratch.path(to)).unwrap();
    let (first, second) = (scratch.mtx("GSM1_A_"), scratch.mtx("GSM2_B_"));
    rename("GSM1_A_features.tsv", "GSM2_B_features.tsv");
    assert!(message(open(&first)).contains("list of features was not found"));
    rename("GSM2_B_features.tsv", "GSE9_features.tsv");
    assert_eq!([total(first), total(second)], [296.0; 2]);

    scratch.mtx("wu/count_matrix_");
    rename("wu/count_matrix_matrix.mtx", "wu/count_matrix_sparse.mtx");
    rename("wu/count_matrix_features.tsv", "wu/count_matrix_genes.tsv");
    assert_eq!(total(scratch.path("wu")), 296.0);

    scratch.mtx("outs/per_sample_outs/s1/count/sample_filtered_feature_bc_matrix/");
    scratch.file("outs/multi/count/raw_feature_bc_matrix.h5", "");
    scratch.file("outs/per_sample_outs/s1/metrics_summary.csv", "");
    assert_eq!(total(scratch.path("outs")), 296.0);
    scratch.mtx("outs/per_sample_outs/s2/count/sample_filtered_feature_bc_matrix/");
    assert!(message(open(scratch.path("outs"))).contains("one of \"s1\", \"s2\""));
}

#[test]
fn aggregated_libraries_are_slides() {
    let scratch = Scratch::new();
    scratch.mtx("outs/filtered_feature_bc_matrix/");
    let barcodes = Vec::from_iter((0..8).map(|spot| format!("s{}-{}", spot % 4, 1 + spot / 4)));
    scratch.file("outs/filtered_feature_bc_matrix/barcodes.tsv", barcodes.join("\n"));
    scratch.file("outs/filtered_feature_bc_matrix/matrix.mtx", format!("{MTX_BANNER}2 8 1\n1 1 4\n"));
    let lines = barcodes.iter().zip(0..).map(|(name, spot)| format!("{name},1,0,0,2,{}\n", 10 + spot % 4));
    scratch.file("outs/aggr_tissue_positions_list.csv", String::from_iter(lines));
    scratch.file("outs/aggregation.csv", "library_id,molecule_h5\nleft,a.h5\nright,b.h5\n");
    let data = read(scratch.path("outs"));
    assert_eq!((data.spots.slides().names(), first_position(&data)), (&["left", "right"].into(), vec![10.0, 2.0]));
}

#[test]
fn segmented_cells_lie_at_the_centres_of_their_outlines() {
    let scratch = Scratch::new();
    for kind in ["raw", "filtered"] {
        scratch.mtx(&format!("segmented_outputs/{kind}_feature_cell_matrix/"));
    }
    let barcodes = String::from_iter((1..=3).map(|cell| format!("cellid_00000000{cell}-1\n")));
    scratch.file("segmented_outputs/filtered_feature_cell_matrix/barcodes.tsv", barcodes);
    // A corner on an edge moves the mean of the corners, and not the centre.
    let cell = |id: u32| {
        let ring = [[0, 0], [1, 0], [4, 0], [4, 2], [0, 2], [0, 0]].map(|[x, y]| [x + 100 * id, y]);
        serde_json::json!({"geometry": {"type": "Polygon", "coordinates": [ring]}, "properties": {"cell_id": id}})
    };
    let outlines = serde_json::json!({"features": [cell(3), cell(2), cell(1)]});
    scratch.file("segmented_outputs/cell_segmentations.geojson", outlines.to_string());
    scratch.file("segmented_outputs/graphclust_annotated_cell_segmentations.geojson", "");
    assert_eq!(first_position(&read(scratch.path("segmented_outputs"))), [102.0, 1.0]);
}

#[test]
fn a_gzipped_container_gets_the_advice_to_unzip_it() {
    let scratch = Scratch::new();
    write_spots(scratch.path("plain.h5ad"), &cellmosaic_core::Spots::new(crate::counts(3, 4))).unwrap();
    let packed = gzip(std::fs::read(scratch.path("plain.h5ad")).unwrap());
    for path in [scratch.file("a/cells.h5ad.gz", &packed), scratch.file("cells.h5ad", &packed), scratch.path("a")] {
        assert!(message(open(path)).contains("unzip it"));
    }
}

#[test]
fn a_slide_given_twice_is_refused() {
    let scratch = Scratch::new();
    let (path, signatures) =
        (scratch.file("a/counts.csv", COUNTS), scratch.file("s.csv", "gene,T,M\nCd3e,9,0\nLyz,0,4\n"));
    for again in [path.clone(), scratch.path("a/../a/counts.csv"), scratch.path("a")] {
        let request =
            Request { more_spots: vec![again], ..Request::new(&path, Source::Signatures(signatures.clone())) };
        assert!(message(load(&request)).contains("given twice"));
    }
}
