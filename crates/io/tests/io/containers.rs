//! The containers behind features, in files written here from their specifications.
#![cfg(all(feature = "zarr", feature = "parquet", feature = "xlsx"))]

use std::fs::File;
use std::io::Write;
use std::sync::Arc;

use cellmosaic_io::*;
use parquet::data_type::{ByteArrayType, DoubleType};
use serde_json::json;

use crate::damage::batter;
use crate::tables::{clean_counts, gzip};
use crate::{Scratch, message};

pub(crate) fn vlen_utf8(texts: &[String]) -> Vec<u8> {
    let each = texts.iter().flat_map(|text| [&(text.len() as u32).to_le_bytes(), text.as_bytes()].concat());
    (texts.len() as u32).to_le_bytes().into_iter().chain(each).collect()
}

/// Version 2 names around a version 3 `X`, in one shard of 2 × 2 chunks of which the last overhang.
pub(crate) fn write_zarr(scratch: &Scratch, rows: u64) {
    let counts = clean_counts();
    scratch.file(".zgroup", "{}");
    for (frame, names) in [("obs", counts.rows()), ("var", counts.genes())] {
        scratch.file(&format!("{frame}/.zgroup"), "{}");
        let index = json!({"shape": [3], "chunks": [3], "dtype": "|O", "filters": [{"id": "vlen-utf8"}], "compressor": {"id": "gzip"}});
        scratch.file(&format!("{frame}/_index/.zarray"), index.to_string());
        scratch.file(&format!("{frame}/_index/0"), gzip(vlen_utf8(names)));
    }
    let inner = json!({"chunk_shape": [2, 2], "codecs": [{"name": "bytes", "configuration": {"endian": "big"}}]});
    let array = json!({
        "node_type": "array", "shape": [rows, 3], "data_type": "float32", "fill_value": 0,
        "chunk_grid": {"configuration": {"chunk_shape": [4, 4]}},
        "codecs": [{"name": "sharding_indexed", "configuration": inner}],
    });
    scratch.file("X/zarr.json", array.to_string());
    let (dense, mut shard) = (counts.to_dense().resize(4, 4, 0.0), Vec::new());
    let corners = [(0, 0), (0, 1), (1, 0), (1, 1)];
    for (top, left) in corners {
        shard.extend(
            corners.iter().flat_map(|(row, gene)| (dense[(2 * top + row, 2 * left + gene)] as f32).to_be_bytes()),
        );
    }
    shard.extend((0..4_u64).flat_map(|chunk| [16 * chunk, 16]).flat_map(u64::to_le_bytes));
    scratch.file("X/c/0/0", shard);
}

#[test]
fn zarr_is_read_and_withstands_damage() {
    let scratch = Scratch::new();
    write_zarr(&scratch, 3);
    assert_eq!(read_spots(scratch.path("")).unwrap().counts(), &clean_counts());
    for file in ["X/c/0/0", "X/zarr.json", "obs/_index/0", "var/_index/.zarray"] {
        assert!(batter(&scratch.path(""), &scratch.path(file)) > 50, "{file}");
    }
    write_zarr(&scratch, 1 << 40);
    assert!(message(open(scratch.path(""))).contains("too large for a file"));
}

#[test]
fn visium_hd_takes_8_micrometre_bins_and_withstands_damage() {
    let scratch = Scratch::new();
    let inside = |name: &str| format!("outs/binned_outputs/square_008um/{name}");
    scratch.file("outs/binned_outputs/square_002um/unread", "");
    scratch.file(&inside("filtered_feature_bc_matrix/barcodes.tsv"), "a\nb\n");
    scratch.file(&inside("filtered_feature_bc_matrix/features.tsv"), "1\tx\n");
    let matrix = "%%MatrixMarket matrix coordinate pattern general\n1 2 1\n1 1\n";
    scratch.file(&inside("filtered_feature_bc_matrix/matrix.mtx"), matrix);

    let path = scratch.file(&inside("spatial/tissue_positions.parquet"), "");
    let schema = "message m { required binary barcode; required double pxl_row_in_fullres; required double pxl_col_in_fullres; }";
    let schema = Arc::new(parquet::schema::parser::parse_message_type(schema).unwrap());
    let mut file =
        parquet::file::writer::SerializedFileWriter::new(File::create(&path).unwrap(), schema, Arc::default()).unwrap();
    let mut group = file.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&["b".into(), "a".into()], None, None).unwrap();
    column.close().unwrap();
    for values in [[4.0, 2.0], [3.0, 1.0]] {
        let mut column = group.next_column().unwrap().unwrap();
        column.typed::<DoubleType>().write_batch(&values, None, None).unwrap();
        column.close().unwrap();
    }
    group.close().unwrap();
    file.close().unwrap();

    let spots = read_spots(scratch.path("")).unwrap();
    assert_eq!(spots.positions().unwrap().coordinates().as_slice(), [1.0, 3.0, 2.0, 4.0]);
    let absent = OpenOptions { bin_size: Some(7), ..OpenOptions::default() };
    assert!(message(open_with(scratch.path(""), &absent)).contains("one of \"2\", \"8\" with the option `bin_size`"));
    assert_eq!(batter(&scratch.path(""), &path), 60);
}

fn write_workbook(file: File, sheets: &[(&str, &str)]) {
    let mut zip = zip::ZipWriter::new(file);
    let mut add = |name: &str, text: String| {
        zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    };
    let cell = |text: &str| match text.parse::<f64>() {
        Ok(number) => format!("<c><v>{number}</v></c>"),
        Err(_) => format!("<c t=\"inlineStr\"><is><t>{text}</t></is></c>"),
    };
    let (mut listed, mut links) = (String::new(), String::new());
    for (name, csv) in sheets {
        let rows: String =
            csv.lines().map(|line| format!("<row>{}</row>", line.split(',').map(cell).collect::<String>())).collect();
        add(&format!("xl/worksheets/{name}.xml"), format!("<worksheet><sheetData>{rows}</sheetData></worksheet>"));
        listed += &format!("<sheet name=\"{name}\" r:id=\"{name}\"/>");
        links += &format!("<Relationship Id=\"{name}\" Type=\"{LINKS}/worksheet\" Target=\"worksheets/{name}.xml\"/>");
    }
    const LINKS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
    let root = format!("<Relationship Id=\"root\" Type=\"{LINKS}/officeDocument\" Target=\"xl/workbook.xml\"/>");
    add("_rels/.rels", format!("<Relationships>{root}</Relationships>"));
    add("xl/workbook.xml", format!("<workbook xmlns:r=\"{LINKS}\"><sheets>{listed}</sheets></workbook>"));
    add("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>"));
    zip.finish().unwrap();
}

#[test]
fn a_geomx_workbook_is_read_and_withstands_damage() {
    let scratch = Scratch::new();
    let path = scratch.path("export.xlsx");
    let segments = "SlideName,SegmentDisplayName,ROICoordinateX,ROICoordinateY\ns,s | 2,3,4\ns,s | 1,1,2";
    let counts = "TargetName,s | 1,s | 2\nA2M,76,20\nNegProbe-WTX,9,10\nLYZ,3,0";
    write_workbook(File::create(&path).unwrap(), &[("SegmentProperties", segments), ("TargetCountMatrix", counts)]);
    let spots = read_spots(&path).unwrap();
    assert_eq!(spots.counts().to_dense().as_slice(), [76.0, 20.0, 3.0, 0.0]);
    assert_eq!(spots.controls().unwrap().counts.to_dense().as_slice(), [9.0, 10.0]);
    assert_eq!(spots.positions().unwrap().coordinates().as_slice(), [1.0, 3.0, 2.0, 4.0]);
    assert!(message(read_table(&path)).contains("not just one"));
    assert_eq!(batter(&path, &path), 60);
}

#[test]
fn a_geomx_workbook_gives_its_pools_and_averages_its_probes() {
    let scratch = Scratch::new();
    let path = scratch.path("export.xlsx");
    let counts = "TargetName,s1,s2\nA2M,76,20\nNegProbe-A,9,10\nLYZ,3,0\nNegProbe-B,1,2";
    let targets = "TargetName,ProbePool\nLYZ,2\nNegProbe-B,2\nA2M,1\nNegProbe-A,1";
    write_workbook(File::create(&path).unwrap(), &[("TargetCountMatrix", counts), ("TargetProperties", targets)]);
    assert_eq!(read_spots(&path).unwrap().controls().unwrap().gene_pools.codes(), [0, 1]);

    let probes = "ProbeName,ProbeDisplayName,TargetName,CodeClass,ProbePool,GeneID,s1,s2\n\
        11,A2M_01,A2M,Endogenous,1,2,4,0\n12,A2M_02,A2M,Endogenous,1,2,16,4\n13,LYZ_01,LYZ,Endogenous,1,4069,7,0\n\
        14,N_01,Background,Negative,1,0,1,3\n15,N_02,Background,Negative,1,0,9,3";
    let segments = "SegmentDisplayName,ROICoordinateX,ROICoordinateY\ns2,3,4\ns1,1,2";
    write_workbook(File::create(&path).unwrap(), &[("SegmentProperties", segments), ("BioProbeCountMatrix", probes)]);
    let spots = read_spots(&path).unwrap();
    // With a zero among them, the probes are 0.5 and 4.5. A lone probe stays as it is.
    assert_eq!(spots.counts().to_dense().as_slice(), [8.0, 1.5, 7.0, 0.0]);
    assert_eq!(spots.controls().unwrap().counts.to_dense().as_slice(), [3.0, 3.0]);
    assert_eq!(spots.positions().unwrap().coordinates().as_slice(), [1.0, 3.0, 2.0, 4.0]);
}

#[test]
fn zarr_checksums_half_floats_and_large_shards() {
    let scratch = Scratch::new();
    write_zarr(&scratch, 3);
    let summed = |mut bytes: Vec<u8>| {
        let step = |sum: u32, _| (sum >> 1) ^ ((sum & 1) * 0x82F6_3B78);
        let sum = !bytes.iter().fold(!0, |sum, &byte| (0..8).fold(sum ^ u32::from(byte), step));
        bytes.extend(sum.to_le_bytes());
        bytes
    };
    let codecs = json!([{"name": "bytes"}, {"name": "crc32c"}]);
    let inner = json!({"chunk_shape": [1000, 3], "codecs": codecs, "index_codecs": codecs});
    let array = json!({
        "node_type": "array", "shape": [3, 3], "data_type": "float16", "fill_value": 0,
        "chunk_grid": {"configuration": {"chunk_shape": [1000, 3]}},
        "codecs": [{"name": "sharding_indexed", "configuration": inner}],
    });
    // As half floats, 1 and 3.
    let mut chunk = [0x3c00_u16, 0, 0, 0, 0x4200].map(u16::to_le_bytes).concat();
    chunk.resize(6000, 0);
    let shard = [summed(chunk), summed([0_u64, 6004].map(u64::to_le_bytes).concat())].concat();
    scratch.file("X/zarr.json", array.to_string());
    scratch.file("X/c/0/0", &shard);
    assert_eq!(read_spots(scratch.path("")).unwrap().counts().row_totals().as_slice(), [1.0, 3.0, 0.0]);
    for place in [1, shard.len() - 1] {
        let mut flipped = shard.clone();
        flipped[place] ^= 4;
        scratch.file("X/c/0/0", flipped);
        assert!(message(read_spots(scratch.path(""))).contains("checksum"));
    }

    // A shard of 600 MB, were it whole, of which one chunk is stored.
    let mut array = array;
    array["chunk_grid"]["configuration"]["chunk_shape"][0] = 100_000_000.into();
    array["codecs"][0]["configuration"]["chunk_shape"][0] = 1_000_000.into();
    let mut chunk = 0x4200_u16.to_le_bytes().to_vec();
    chunk.resize(6_000_000, 0);
    array["codecs"][0]["configuration"]["codecs"][1]["name"] = "gzip".into();
    let chunk = gzip(chunk);
    let index = [0, chunk.len() as u64].into_iter().chain([u64::MAX; 198]).flat_map(u64::to_le_bytes).collect();
    scratch.file("X/zarr.json", array.to_string());
    scratch.file("X/c/0/0", [chunk, summed(index)].concat());
    assert_eq!(read_spots(scratch.path("")).unwrap().counts().row_totals().as_slice(), [3.0, 0.0, 0.0]);
}
