//! Choosing cells, genes, spots, bins and regions.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Counts, Names, Signatures, Sources, Spots};
use cellmosaic_io::*;

use crate::{MTX_BANNER, Scratch, first_position, message, read_with, warnings};

fn request(scratch: &Scratch) -> Request {
    let counts = "gene_id,symbol,a,b\nG1,CD3E,30,1\nG2,LYZ,4,2\nG3,RPL3,9,90\nG4,RPS6,9,9\nG5,MT-CO1,5,5\n";
    let signatures = "gene,M,T\nG1,0,9\nG2,4,0\nG3,2,2\nG4,2,2\nG5,2,2\n";
    Request::new(scratch.file("spots.csv", counts), Source::Signatures(scratch.file("types.csv", signatures)))
}

#[test]
fn a_filter_may_keep_all_but_some() {
    let scratch = Scratch::new();
    let path = scratch.file("a.csv", "cell,kind,CD3E\nc1,T,1\nc2,B,2\nc3,,3\nc4,NK,4\n");
    let kept = |filters: &[&str]| {
        let keep = filters.iter().map(|filter| filter.parse().unwrap()).collect();
        open(&path).unwrap().into_spots(&SpotOptions { keep, ..SpotOptions::default() }).unwrap()
    };
    assert_eq!(kept(&["kind!=t"]).spots.names()[..], ["c2", "c3", "c4"]);
    assert_eq!(kept(&["kind != T", "kind!=B"]).spots.names()[..], ["c3", "c4"]);
    assert_eq!(kept(&["kind=T", "kind=B", "kind!=B"]).spots.names()[..], ["c1"]);
    assert!(warnings(&kept(&["kind!=Tcell"]).notes).contains("Tcell"));
    assert!("depth>=5".parse::<Keep>().is_err());
}

#[test]
fn genes_are_dropped_by_name_pattern_or_file() {
    let scratch = Scratch::new();
    let (mut request, file) = (request(&scratch), scratch.file("drop.txt", "gene\nrpl3\nG4\nMT-*\n"));
    for patterns in [&["RPL*", "rps6", "MT-"][..], &["RP[LS]?", "G5"], &[file.to_str().unwrap()]] {
        request.drop_genes = patterns.iter().map(ToString::to_string).collect();
        let inputs = load(&request).unwrap();
        assert_eq!((inputs.spots.counts().genes(), &*warnings(&inputs.notes)), (&["G1", "G2"].into(), ""));
    }
    assert!(load(&request).unwrap().files.contains(&file));
    request.drop_genes = vec!["RPL".into()];
    assert!(warnings(&load(&request).unwrap().notes).contains("\"RPL\""));
    for (pattern, cause) in [("*", "every gene"), ("RP[", "not a pattern"), ("absent.txt", "cannot be read")] {
        request.drop_genes = vec![pattern.into()];
        assert!(message(load(&request)).contains(cause));
    }
}

#[test]
fn few_counts_are_judged_once_genes_are_dropped() {
    let scratch = Scratch::new();
    let mut request = Request { min_counts: Some(48), drop_genes: vec!["RPL3".into()], ..request(&scratch) };
    let spots = load(&request).unwrap().spots;
    assert_eq!((spots.few_counts(), spots.counts().row_totals().as_slice()), (&[false, true][..], &[48.0, 0.0][..]));
    request.min_counts = Some(49);
    assert!(message(load(&request)).contains("the most is 48"));
}

#[test]
fn too_many_spots_times_types_are_refused() {
    let (scratch, spots, types) = (Scratch::new(), 5001, 100_000);
    let counts = Counts::from_dense(&DMatrix::repeat(spots, 1, 2.0), Names::numbered("s", spots), ["G1"]).unwrap();
    write_spots(scratch.path("many.h5ad"), &Spots::new(counts)).unwrap();
    let signatures = Signatures::new(DMatrix::repeat(1, types, 2.0), ["G1"], Names::numbered("t", types)).unwrap();
    let request = Request { spots: scratch.path("many.h5ad"), ..request(&scratch) };
    assert!(message(load_onto(&request, Sources::from(&signatures))).contains("the limit is 500000000"));
}

/// 8 µm bins in 3 rows and 4 columns, on a grid that is turned. Each has 1 count, and the last row is off the tissue.
fn visium_hd(scratch: &Scratch) {
    let inside = |name: &str| format!("binned_outputs/square_008um/{name}");
    let bins =
        || (0..4).flat_map(|column| (0..3).map(move |row| (format!("s_008um_{row:05}_{column:05}-1"), row, column)));
    scratch.mtx(&inside("raw_feature_bc_matrix/"));
    scratch.file(&inside("raw_feature_bc_matrix/barcodes.tsv"), String::from_iter(bins().map(|bin| bin.0 + "\n")));
    let entries = String::from_iter((1..=12).map(|bin| format!("1 {bin} 1\n")));
    scratch.file(&inside("raw_feature_bc_matrix/matrix.mtx"), format!("{MTX_BANNER}2 12 12\n{entries}"));
    let line = |(name, row, column)| {
        format!("{name},{},{row},{column},{},{}\n", u8::from(row < 2), 100 - 10 * row + column, 10 * column + row)
    };
    scratch.file(&inside("spatial/tissue_positions.csv"), String::from_iter(bins().map(line)));
}

#[test]
fn bins_are_added_up_to_any_multiple_and_cropped() {
    let scratch = Scratch::new();
    visium_hd(&scratch);
    let options = |size, region: Option<&str>| OpenOptions {
        bin_size: Some(size),
        region: region.map(|region| region.parse().unwrap()),
        ..OpenOptions::default()
    };
    let spots = read_with(scratch.path(""), &options(16, None)).unwrap().spots;
    assert_eq!(spots.names()[..2], ["s_016um_00000_00000-1", "s_016um_00001_00000-1"]);
    assert_eq!(spots.counts().row_totals().as_slice(), [4.0, 2.0, 4.0, 2.0]);
    assert_eq!(spots.on_tissue(), [true, false, true, false]);
    // The half-filled bins have their centres on the same grid.
    let centres = DMatrix::from_row_slice(4, 2, &[5.5, 95.5, 7.5, 75.5, 25.5, 97.5, 27.5, 77.5]);
    assert!((spots.positions().unwrap().coordinates() - centres).amax() < 1e-9);

    let part = read_with(scratch.path(""), &options(16, Some("20,90,26,100"))).unwrap();
    assert_eq!((part.spots.names(), part.spots.counts().row_totals()[0]), (&["s_016um_00000_00001-1"].into(), 4.0));
    let part = read_with(scratch.path(""), &options(8, Some("10,0,11,200"))).unwrap();
    assert_eq!((part.spots.len(), first_position(&part)), (2, vec![10.0, 101.0]));

    assert!(message(open_with(scratch.path(""), &options(8, Some("0,0,1,1")))).contains("a part of 0,80,32,103"));
    for size in [0, 4, 12] {
        let refusal = message(open_with(scratch.path("binned_outputs/square_008um"), &options(size, None)));
        assert!(refusal.contains("its bins are 8 µm") && refusal.contains("`bin_size`"), "{refusal}");
    }
    assert!(message(open_with(scratch.mtx("other/"), &options(8, None))).contains("no Visium HD bins"));
}
