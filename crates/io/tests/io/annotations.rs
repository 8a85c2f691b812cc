//! Annotations come out as they went in.

use std::path::Path;

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Composition, Shares, Status, Table};
use cellmosaic_io::*;
use rust_hdf5::{DatatypeMessage, H5File, HBool};

use crate::Scratch;
use crate::anndata::{Numbered, numbers};

/// Writes `result.h5ad` and `expression.h5ad` for these slides.
fn write_both(scratch: &Scratch, slides: &[&Path]) -> H5File {
    let mut request = Request::new(slides[0], Source::Signatures(scratch.file("s.csv", "gene,T,NK\nCD3E,4,2\n")));
    request.more_spots = slides[1..].iter().map(Into::into).collect();
    let Inputs { spots, annotations, .. } = load(&request).unwrap();
    let shares = Table::new(DMatrix::repeat(spots.len(), 2, 0.5), spots.names(), ["T", "NK"]).unwrap();
    let composition = &Composition::new(shares.clone(), Shares::Cells, shares, vec![Status::Fitted; spots.len()]);
    let (annotations, counts) = (Some(&annotations), spots.counts());
    let result = ResultFile { composition, positions: None, slides: None, annotations, outputs: &[], run_json: "{}" };
    write_result(scratch.path("result.h5ad"), &result).unwrap();
    write_expression(scratch.path("expression.h5ad"), &result, counts.matrix(), spots.names(), counts.genes()).unwrap();
    H5File::open(scratch.path("result.h5ad")).unwrap()
}

fn labels(file: &Path, heading: &str) -> Vec<String> {
    let obs = open(file).unwrap().obs().clone();
    obs.require(heading).unwrap().labels().map(|label| label.map_or("-".into(), String::from)).collect()
}

fn is_boolean(file: &H5File, name: &str) -> bool {
    matches!(file.dataset(name).unwrap().datatype().unwrap(), DatatypeMessage::Enum { .. })
}

#[test]
fn joined_tables_keep_their_labels_flags_columns_and_barcodes() {
    let scratch = Scratch::new();
    let left = scratch.file("left/counts.csv", "barcode,CD3E\na,3\nb,4\n");
    scratch.file("left/meta.csv", "barcode,donor,clone,ok,depth\na,01,1.1,TRUE,5\nb,1,1.10,FALSE,6\n");
    let right = scratch.file("right/counts.csv", "barcode,CD3E\na,5\n");
    scratch.file("right/meta.csv", "barcode,donor,ok,stage\na,2,TRUE,late\n");
    let file = write_both(&scratch, &[&left, &right]);
    for written in [scratch.path("result.h5ad"), scratch.path("expression.h5ad")] {
        assert_eq!(labels(&written, "donor"), ["01", "1", "2"]);
        assert_eq!(labels(&written, "clone"), ["1.1", "1.10", "-"]);
        assert_eq!(labels(&written, "depth"), ["5", "6", "-"]);
        assert_eq!(labels(&written, "stage"), ["-", "-", "late"]);
        assert_eq!(labels(&written, "barcode"), ["a", "b", "a"]);
    }
    assert!(is_boolean(&file, "obs/ok"));
    let expression = H5File::open(scratch.path("expression.h5ad")).unwrap();
    let [indices, starts] = ["X/indices", "X/indptr"].map(|name| expression.dataset(name).unwrap().datatype().unwrap());
    assert_eq!(indices, starts);
}

#[test]
fn categories_keep_their_order_and_columns_their_types() {
    let scratch = Scratch::new();
    let slides = ["left.h5ad", "right.h5ad"].map(|name| scratch.path(name));
    for path in &slides {
        let fill = |obs: &rust_hdf5::H5Group| {
            let stage = obs.create_group("column_1").unwrap();
            stage.set_attr_numeric("ordered", &HBool::from(true)).unwrap();
            numbers(&stage, "codes", &[4], &[2_i8, 0, -1, 0]);
            stage.write_vlen_strings("categories", &["low", "middle", "high"]).unwrap();
            let flag = obs.create_group("column_2").unwrap();
            numbers(&flag, "values", &[4], &[true, false, false, true].map(HBool::from));
            numbers(&flag, "mask", &[4], &[false, true, false, false].map(HBool::from));
            numbers(obs, "column_3", &[4], &[1.0_f32, 2.0, 3.0, 4.0]);
        };
        Numbered::new(path, &["stage", "flag", "dose"], fill).close();
    }
    for slides in [&[slides[0].as_path()][..], &[&slides[0], &slides[1]]] {
        let file = write_both(&scratch, slides);
        assert_eq!(file.dataset("obs/stage/categories").unwrap().read_strings().unwrap(), ["low", "middle", "high"]);
        assert_eq!(file.root_group().group("obs/stage").unwrap().attr("ordered").unwrap().read_raw().unwrap(), [1]);
        assert_eq!(labels(&scratch.path("result.h5ad"), "stage")[..4], ["high", "low", "-", "low"]);
        assert_eq!(labels(&scratch.path("result.h5ad"), "flag")[..4], ["True", "-", "False", "True"]);
        assert!(is_boolean(&file, "obs/flag/values"));
        assert_eq!(file.dataset("obs/dose").unwrap().datatype().unwrap(), DatatypeMessage::f32_type());
    }
}
