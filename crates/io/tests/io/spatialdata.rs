//! SpatialData stores, written here from their specification.
#![cfg(all(feature = "zarr", feature = "parquet", feature = "xlsx"))]

use std::fs::File;
use std::sync::Arc;

use cellmosaic_io::*;
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::file::metadata::KeyValue;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::{SerializedFileWriter, SerializedRowGroupWriter};
use serde_json::{Value, json};

use crate::containers::vlen_utf8;
use crate::{Scratch, first_position, message, read};

fn group(scratch: &Scratch, name: &str, attributes: Value) {
    scratch
        .file(&format!("s.zarr/{name}/zarr.json"), json!({"node_type": "group", "attributes": attributes}).to_string());
}

/// Two rows, which describe the instances 7 and 5 of `region`.
fn table(scratch: &Scratch, name: &str, region: &str) {
    let name = format!("tables/{name}");
    ["", "tables"].iter().for_each(|name| group(scratch, name, json!({})));
    group(scratch, &name, json!({"region_key": "region", "instance_key": "instance"}));
    group(scratch, &format!("{name}/obs"), json!({"column-order": ["region", "instance"]}));
    group(scratch, &format!("{name}/var"), json!({}));
    let array = |node: &str, shape: &[usize], dtype: &str, bytes: Vec<u8>| {
        let filters = json!((dtype == "|O").then(|| json!([{"id": "vlen-utf8"}])));
        let metadata = json!({"shape": shape, "chunks": shape, "dtype": dtype, "filters": filters});
        scratch.file(&format!("s.zarr/{name}/{node}/.zarray"), metadata.to_string());
        scratch.file(&format!("s.zarr/{name}/{node}/{}", vec!["0"; shape.len()].join(".")), bytes);
    };
    array("obs/_index", &[2], "|O", vlen_utf8(&["a".into(), "b".into()]));
    array("obs/region", &[2], "|O", vlen_utf8(&[region.into(), region.into()]));
    array("obs/instance", &[2], "|i1", vec![7, 5]);
    array("var/_index", &[1], "|O", vlen_utf8(&["CD3E".into()]));
    array("X", &[2, 1], "|i1", vec![3, 4]);
}

fn parquet(file: File, columns: &str, index: Value, fill: impl Fn(&mut SerializedRowGroupWriter<'_, File>)) {
    let schema = parquet::schema::parser::parse_message_type(&format!("message m {{ {columns} }}")).unwrap();
    let pandas = KeyValue::new("pandas".into(), json!({"index_columns": [index]}).to_string());
    let properties = WriterProperties::builder().set_key_value_metadata(Some(vec![pandas])).build();
    let mut file = SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties)).unwrap();
    let mut rows = file.next_row_group().unwrap();
    fill(&mut rows);
    rows.close().unwrap();
    file.close().unwrap();
}

fn column<T: parquet::data_type::DataType>(rows: &mut SerializedRowGroupWriter<'_, File>, values: &[T::T]) {
    let mut column = rows.next_column().unwrap().unwrap();
    column.typed::<T>().write_batch(values, None, None).unwrap();
    column.close().unwrap();
}

/// Well-Known Binary: the shape's code and lengths, then its coordinates.
fn shape(counts: &[u32], coordinates: &[f64]) -> ByteArray {
    let (counts, numbers) =
        (counts.iter().flat_map(|n| n.to_le_bytes()), coordinates.iter().flat_map(|n| n.to_le_bytes()));
    Vec::from_iter([1].into_iter().chain(counts).chain(numbers)).into()
}

#[test]
fn a_table_is_placed_by_its_shapes_in_their_coordinate_system() {
    let scratch = Scratch::new();
    table(&scratch, "cells", "outlines");
    let axes = json!({"name": "global", "axes": [{"name": "x"}, {"name": "y"}]});
    let steps = json!([{"type": "scale", "scale": [2, 10]}, {"type": "affine", "affine": [[0, 1, 100], [1, 0, 0]]}]);
    let sequence = json!({"type": "sequence", "transformations": steps, "input": axes, "output": axes});
    group(&scratch, "shapes/outlines", json!({"coordinateTransformations": [sequence]}));
    let file = File::create(scratch.path("s.zarr/shapes/outlines/shapes.parquet")).unwrap();
    let shapes = [shape(&[1], &[5.0, 6.0]), shape(&[3, 1, 4], &[0.0, 0.0, 0.0, 3.0, 6.0, 0.0, 0.0, 0.0])];
    let index = json!({"kind": "range", "start": 5, "step": 2});
    parquet(file, "required binary geometry;", index, |rows| column::<ByteArrayType>(rows, &shapes));
    let spots = read_spots(scratch.path("s.zarr")).unwrap();
    // The triangle's centre is (2, 1).
    assert_eq!(spots.positions().unwrap().coordinates().as_slice(), [110.0, 160.0, 4.0, 10.0]);
    assert_eq!(open(scratch.path("s.zarr")).unwrap().format(), Format::SpatialData);
}

#[test]
fn a_table_is_chosen_by_path_or_name_and_may_describe_points() {
    let scratch = Scratch::new();
    table(&scratch, "beads", "centres");
    table(&scratch, "cells", "mask");
    group(&scratch, "points/centres", json!({}));
    for (part, instance) in [5, 7].into_iter().enumerate() {
        let file = File::create(scratch.file(&format!("s.zarr/points/centres/points.parquet/part.{part}.parquet"), ""));
        parquet(file.unwrap(), "required double x; required double y; required int64 id;", json!("id"), |rows| {
            [1.0, 2.0].iter().for_each(|factor| column::<DoubleType>(rows, &[factor * instance as f64]));
            column::<Int64Type>(rows, &[instance]);
        });
    }
    assert!(message(open(scratch.path("s.zarr"))).contains("one of \"beads\", \"cells\""));
    assert_eq!(first_position(&read(scratch.path("s.zarr/tables/beads"))), [7.0, 14.0]);
    let cells = OpenOptions { matrix: Some("cells".into()), ..OpenOptions::default() };
    let notes = crate::read_with(scratch.path("s.zarr"), &cells).unwrap().notes;
    assert!(crate::warnings(&notes).contains("neither shapes nor points"));
}
