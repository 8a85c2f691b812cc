//! AnnData as its newer and odder versions write it.

use std::path::PathBuf;

use cellmosaic_io::*;
use rust_hdf5::{FilterPipeline, H5File, H5Group};

use crate::{Scratch, first_position, message, read, warnings};

/// An .h5ad of four spots and one gene, in the encodings of anndata 0.14, that is being written.
pub(crate) struct Numbered(H5File);

fn encode(group: &H5Group, kind: &str, version: &str) {
    group.set_attr_string("encoding-type", kind).unwrap();
    group.set_attr_string("encoding-version", version).unwrap();
}

pub(crate) fn numbers<T: rust_hdf5::H5Type>(group: &H5Group, name: &str, shape: &[u64], values: &[T]) {
    group.new_dataset::<T>().shape(shape).create(name).unwrap().write_raw(values).unwrap();
}

impl Numbered {
    /// `fill` writes `column_1` and so on of `obs`, one for each heading.
    pub(crate) fn new(path: &PathBuf, headings: &[&str], fill: impl Fn(&H5Group)) -> Self {
        let file = H5File::create(path).unwrap();
        for (name, index, headings) in [("var", &["CD3E"][..], &[][..]), ("obs", &["a", "b", "c", "d"], headings)] {
            let frame = file.create_group(name).unwrap();
            encode(&frame, "dataframe", "0.3.0");
            frame.set_attr_numeric("df:index", &0_i64).unwrap();
            frame.write_vlen_strings("columns", &[&[""], headings].concat()).unwrap();
            frame.write_vlen_strings("column_0", index).unwrap();
            if name == "obs" {
                fill(&frame);
            }
        }
        numbers(&file.root_group(), "X", &[4, 1], &[-1.5, 0.5, -2.0, 3.0]);
        let file = Self(file);
        let layers = file.mapping("layers", &["counts_unscaled/all"]);
        let counts = layers.new_dataset::<i32>().shape([4, 1]).chunk(&[4, 1]).filter_pipeline(FilterPipeline::lz4());
        counts.create("item_0").unwrap().write_raw(&[1, 2, 3, 4]).unwrap();
        file
    }

    fn mapping(&self, name: &str, keys: &[&str]) -> H5Group {
        let group = self.0.create_group(name).unwrap();
        encode(&group, "dict", "0.2.0");
        group.write_vlen_strings("keys", keys).unwrap();
        group
    }

    pub(crate) fn close(self) {
        self.0.close().unwrap();
    }
}

#[test]
fn numbered_nodes_and_positions_as_text_are_read() {
    let scratch = Scratch::new();
    let path = scratch.path("a.h5ad");
    let file = Numbered::new(&path, &["area/µm"], |obs| numbers(obs, "column_1", &[4], &[5, 6, 7, 8]));
    let texts = ["1.5", "2", "3", "4", "5", "6", "7", "8"];
    file.mapping("obsm", &["spatial"]).write_vlen_strings_nd("item_0", &texts, &[4, 2]).unwrap();
    file.close();
    let data = read(&path);
    assert_eq!(data.spots.counts().row_totals().as_slice(), [1.0, 2.0, 3.0, 4.0]);
    assert_eq!((first_position(&data), data.annotations.numbers("area/µm").unwrap()[3]), (vec![1.5, 2.0], 8.0));
}

#[test]
fn a_later_encoding_is_named_and_unknown_positions_are_pointed_out() {
    let scratch = Scratch::new();
    let path = scratch.path("a.h5ad");
    Numbered::new(&path, &["kind"], |obs| encode(&obs.create_group("column_1").unwrap(), "categorical", "0.10.0"))
        .close();
    let refusal = message(open(&path));
    assert!(refusal.contains("categorical \"0.10.0\", is newer") && !refusal.contains("damaged"), "{refusal}");

    let file = Numbered::new(&path, &[], |_| ());
    numbers(&file.mapping("obsm", &["my_coords"]), "item_0", &[4, 2], &[0.0; 8]);
    file.close();
    assert!(warnings(&read(&path).notes).contains("my_coords"));
}

#[test]
fn the_slides_coordinates_are_taken_and_not_the_fields() {
    let (local, whole) = ([1, 1, 9, 9, 2, 1, 9, 8], [101, 1, 109, 9, 202, 1, 209, 8]);
    for (key, spatial, other) in
        [("spatial_fov", local, whole), ("global", local, whole), ("spatial_fov", whole, local)]
    {
        let scratch = Scratch::new();
        let file =
            Numbered::new(&scratch.path("a.h5ad"), &["fov"], |obs| numbers(obs, "column_1", &[4], &[1, 1, 2, 2]));
        let obsm = file.mapping("obsm", &["spatial", key]);
        numbers(&obsm, "item_0", &[4, 2], &spatial);
        numbers(&obsm, "item_1", &[4, 2], &other);
        drop(obsm);
        file.close();
        assert_eq!(first_position(&read(scratch.path("a.h5ad"))), [101.0, 1.0]);
    }
}
