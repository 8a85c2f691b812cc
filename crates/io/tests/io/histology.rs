//! Tissue images, scales and the sample sheet's columns, from the files to a result and back.

use std::io::Write;
use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Composition, Histology, Shares, Status, Table};
use cellmosaic_io::*;

use crate::{Scratch, warnings};

/// Three spots of Visium's array, where 100 µm is 200 pixels.
const POSITIONS: &str = "barcode,in_tissue,array_row,array_col,pxl_row_in_fullres,pxl_col_in_fullres\n\
    a-1,1,0,0,100,100\nb-1,1,0,2,100,300\nc-1,1,1,1,273.205,200\n";
const FACTORS: &str = r#"{"spot_diameter_fullres": 130, "tissue_hires_scalef": 0.1, "tissue_lowres_scalef": 0.01}"#;

/// An RGBA image of this side, all of one red.
fn png(side: u32, red: u8) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = png::Encoder::new(&mut bytes, side, side);
    encoder.set_color(png::ColorType::Rgba);
    encoder.write_header().unwrap().write_image_data(&[red, 2, 3, 255].repeat((side * side) as usize)).unwrap();
    bytes
}

fn gzipped(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Space Ranger's folder `run/outs`, with no image yet.
fn visium(scratch: &Scratch, run: &str) -> PathBuf {
    scratch.mtx(&format!("{run}/outs/filtered_feature_bc_matrix/"));
    scratch.file(&format!("{run}/outs/spatial/tissue_positions.csv"), POSITIONS);
    scratch.file(&format!("{run}/outs/spatial/scalefactors_json.json"), FACTORS);
    scratch.path(&format!("{run}/outs"))
}

fn request(scratch: &Scratch, spots: &Path) -> Request {
    Request::new(spots, Source::Signatures(scratch.file("types/signatures.csv", "gene,T,M\nCd3e,9,1\nLyz,1,9\n")))
}

/// The side, the scale and the first pixel.
fn shown(histology: &Histology) -> Option<(usize, f64, [u8; 3])> {
    histology.image.as_ref().map(|image| (image.size()[0], image.scale(), image.rgb().as_chunks().0[0]))
}

#[test]
fn a_visium_folder_gives_its_finest_image_and_its_scale() {
    let scratch = Scratch::new();
    let request = request(&scratch, &visium(&scratch, "run"));
    let histology = || load(&request).unwrap().histologies.remove("slide").unwrap();
    assert!(histology().image.is_none() && (histology().microns_per_unit.unwrap() - 0.5).abs() < 1e-4);
    scratch.file("run/outs/spatial/tissue_lowres_image.png", png(4, 10));
    assert_eq!(shown(&histology()), Some((4, 0.01, [10, 2, 3])));
    let finer = scratch.file("run/outs/spatial/tissue_hires_image.png", png(2100, 20));
    assert_eq!((shown(&histology()), histology().spot_diameter), (Some((1050, 0.05, [20, 2, 3])), Some(130.0)));
    assert!(load(&request).unwrap().files.contains(&finer));

    let mut elsewhere = request.clone();
    elsewhere.open.positions = Some(scratch.file("types/places.csv", "spot,x,y\na-1,0,0\nb-1,1,0\nc-1,0,1\n"));
    assert!(load(&elsewhere).unwrap().histologies.is_empty());
}

#[test]
fn samples_that_share_a_folder_as_in_geo_each_get_their_own_image() {
    let scratch = Scratch::new();
    for (sample, red) in [("GSM1_left", 10), ("GSM2_right", 20)] {
        scratch.mtx(&format!("{sample}_"));
        scratch.file(&format!("{sample}_tissue_positions.csv.gz"), gzipped(POSITIONS.as_bytes()));
        scratch.file(&format!("{sample}_scalefactors_json.json.gz"), gzipped(FACTORS.as_bytes()));
        scratch.file(&format!("{sample}_tissue_hires_image.png.gz"), gzipped(&png(40, red)));
    }
    let inputs = load(&request(&scratch, &scratch.path("GSM2_right_matrix.mtx"))).unwrap();
    assert_eq!(shown(&inputs.histologies["slide"]), Some((40, 0.1, [20, 2, 3])));
}

#[test]
fn visium_hd_finds_the_image_beside_its_bins() {
    let (scratch, bins) = (Scratch::new(), "outs/binned_outputs/square_008um");
    scratch.mtx(&format!("{bins}/filtered_feature_bc_matrix/"));
    scratch.file(&format!("{bins}/spatial/tissue_positions.csv"), POSITIONS);
    scratch.file(
        &format!("{bins}/spatial/scalefactors_json.json"),
        FACTORS.replace('}', r#", "microns_per_pixel": 0.27}"#),
    );
    scratch.file("outs/spatial/tissue_hires_image.png", png(40, 30));
    let histology = &load(&request(&scratch, &scratch.path("outs"))).unwrap().histologies["slide"];
    assert_eq!((shown(histology), histology.microns_per_unit), (Some((40, 0.1, [30, 2, 3])), Some(0.27)));
}

#[test]
fn a_bad_image_costs_only_itself() {
    let whole = png(40, 10);
    for (file, bytes, words) in [
        ("tissue_hires_image.png", &whole[..whole.len() / 2], "tissue_hires_image.png"),
        ("tissue_hires_image.png", &png(5, 10), "lie outside it"),
        ("scalefactors_json.json", b"{\"tissue_hires_scalef\": ", "scalefactors_json.json"),
        ("scalefactors_json.json", b"{\"tissue_hires_scalef\": -1}", "tissue_hires_scalef"),
    ] {
        let scratch = Scratch::new();
        let outs = visium(&scratch, "run");
        scratch.file("run/outs/spatial/tissue_hires_image.png", &whole);
        scratch.file(&format!("run/outs/spatial/{file}"), bytes);
        let inputs = load(&request(&scratch, &outs)).unwrap();
        assert!(inputs.histologies.values().all(|histology| histology.image.is_none()) && inputs.spots.len() == 3);
        assert!(warnings(&inputs.notes).contains(words), "{}", warnings(&inputs.notes));
    }
}

#[test]
fn a_study_keeps_each_slides_image_and_the_columns_of_its_sheet() {
    let scratch = Scratch::new();
    for (run, red) in [("one", Some(10)), ("two", Some(20)), ("three", None)] {
        visium(&scratch, run);
        red.map(|red| scratch.file(&format!("{run}/outs/spatial/tissue_hires_image.png"), png(40, red)));
    }
    let sheet =
        scratch.file("sheet.csv", "sample,Patient,path,age\nL2/3,01,one,61\nL2_3,1,two,NA\nbare,01,three,7.5\n");
    let mut request = request(&scratch, &sheet);
    request.slides = read_samples(&sheet).unwrap().0;
    let Inputs { spots, annotations, histologies, .. } = load(&request).unwrap();
    assert_eq!(
        ["L2/3", "L2_3", "bare"].map(|slide| shown(&histologies[slide]).map(|image| image.2[0])),
        [Some(10), Some(20), None]
    );

    let shares = Table::new(DMatrix::from_element(9, 1, 1.0), spots.names(), ["T"]).unwrap();
    let result = ResultFile {
        composition: &Composition::new(shares.clone(), Shares::Cells, shares, vec![Status::Fitted; 9]),
        positions: spots.positions(),
        slides: Some(spots.slides()),
        annotations: Some(&annotations),
        outputs: &[],
        run_json: "{}",
    };
    let path = scratch.path("result.h5ad");
    write_result_on_tissue(&path, &result, &histologies).unwrap();
    let saved = read_result(&path).unwrap();
    assert_eq!(saved.histologies, histologies);
    assert_eq!(saved.annotations.groups("Patient").unwrap().codes(), [0, 0, 0, 1, 1, 1, 0, 0, 0]);
    let ages = saved.annotations.numbers("age").unwrap();
    assert!(ages[0] == 61.0 && ages[3].is_nan() && ages[8] == 7.5);
}
