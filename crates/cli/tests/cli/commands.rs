//! Each command does its job.

use cellmosaic::io::{read_frame, read_reference, read_spots, write_reference};
use cellmosaic::{Counts, Groups, Reference};

use crate::Desk;

#[test]
fn the_demo_prints_a_score_far_better_than_a_constant_guess() {
    let desk = Desk::new();
    let (printed, _) = desk.succeed("demo");
    let line = printed.lines().find_map(|line| line.strip_prefix("rmse")).unwrap();
    let scores: Vec<f64> = line.split_whitespace().map(|number| number.parse().unwrap()).collect();
    // Cells of a type differ in size by 30%, which no method can see, so the error cannot approach zero.
    assert!(scores[0] < 0.6 * scores[1], "{printed}");
    assert!((desk.rmse("demo/truth.csv", "demo/proportions.csv") - scores[0]).abs() < 1e-4);
}

#[test]
fn signatures_stand_in_for_their_reference() {
    let desk = Desk::with_quiet_task();
    desk.succeed("signatures task/reference.h5ad --out means.csv");
    desk.succeed("deconvolve task/spots.h5ad --signatures means.csv --method nnls --out from-means");
    desk.succeed("deconvolve task/spots.h5ad --reference task/reference.h5ad --method nnls --out from-cells");
    assert!(desk.rmse("from-cells/proportions.csv", "from-means") < 1e-5);
    assert!(desk.rmse("task/truth.csv", "from-means") < 0.1);
}

#[test]
fn a_batch_key_brings_in_the_regression() {
    let desk = Desk::with_quiet_task();
    // The deep batch holds most cells of the first two types, so their plain means are too high.
    let plain = read_reference(desk.path("task/reference.h5ad")).unwrap();
    let (counts, types) = (plain.counts(), plain.labels());
    let is_deep = |cell: usize| cell.is_multiple_of(5) != (types.codes()[cell] < 2);
    let values = counts.to_dense().map_with_location(|cell, _, count| if is_deep(cell) { 4.0 * count } else { count });
    let batches = Groups::from_labels((0..types.len()).map(|cell| is_deep(cell).to_string()));
    let mixed = Reference::new(Counts::from_dense(&values, counts.rows(), counts.genes()).unwrap(), types.clone());
    write_reference(desk.path("mixed.h5ad"), &mixed.unwrap().with_batches(batches).unwrap()).unwrap();

    let fit = "deconvolve task/spots.h5ad --reference mixed.h5ad --method nnls";
    desk.succeed(&format!("{fit} --out means"));
    desk.succeed(&format!("{fit} --batch-key batch --out regression"));
    for estimator in ["means", "regression"] {
        assert_eq!(desk.record(estimator).signatures.unwrap()["estimator"], estimator);
    }
    assert!(desk.rmse("task/truth.csv", "regression") < 0.7 * desk.rmse("task/truth.csv", "means"));
}

#[test]
fn the_gene_filter_and_its_settings() {
    let desk = Desk::with_task();
    let strict = "--signature-set filter.common_share=0.99 --signature-set filter.least_mean=20";
    desk.succeed(&format!("signatures task/reference.h5ad --filter-genes {strict} --out few.csv"));
    assert!((5..140).contains(&desk.table("few.csv").rows().len()));
}

#[test]
fn several_slides_come_from_one_file_or_from_several() {
    let desk = Desk::with_task();
    desk.succeed("simulate --signatures task/signatures.csv --spots 30 --slides 2 --seed 1 --out pair");
    let fit = "--signatures task/signatures.csv --method nnls";
    desk.succeed(&format!("deconvolve pair/spots.h5ad --slide-key sample {fit} --out keyed"));
    let sizes =
        |folder: &str| read_frame(desk.path(folder).join("status.csv")).unwrap().groups("slide").unwrap().sizes();
    assert_eq!(sizes("keyed"), [30, 30]);

    std::fs::copy(desk.path("task/spots.h5ad"), desk.path("left.h5ad")).unwrap();
    std::fs::copy(desk.path("task/spots.h5ad"), desk.path("right.h5ad")).unwrap();
    desk.succeed(&format!("deconvolve left.h5ad right.h5ad {fit} --out joined"));
    assert_eq!(sizes("joined"), [100, 100]);
    let joined = desk.table("joined/proportions.csv");
    assert_eq!(joined.get("left_spot007", "type1").unwrap(), joined.get("right_spot007", "type1").unwrap());
}

#[test]
fn pseudospots_make_a_task() {
    let desk = Desk::new();
    desk.write("cells.csv", "cell,CD3E,MS4A1\nt1,9,0\nt2,11,0\nb1,0,7\nb2,1,9\nodd,5,5\n");
    desk.write("about.csv", "cell,x,y,cell_type\nt1,1,1,T\nt2,8,2,T\nb1,3,3,B\nb2,15,1,B\nodd,2,2,unknown\n");
    desk.succeed("pseudospots cells.csv --positions about.csv --size 10 --out task");
    assert_eq!(desk.table("task/truth.csv").values().as_slice(), [1.0, 1.0, 2.0, 0.0]);
    assert_eq!(read_spots(desk.path("task/spots.h5ad")).unwrap().counts().row_totals().as_slice(), [27.0, 10.0]);
    assert!(desk.text("task/cell_to_spot.csv").ends_with("b2,x1_y0\nodd,\n"));
    desk.succeed(
        "deconvolve task/spots.h5ad --signatures task/signatures.csv --cells-per-spot n_cells -m nnls -o result",
    );
    assert!(desk.rmse("task/truth.csv", "result") < 0.05);
    desk.refuse("pseudospots cells.csv --positions about.csv --size 0 --out other", 2, &["size"]);
    desk.refuse("pseudospots cells.csv --annotations about.csv --size 9 --out other", 1, &["cells.csv", "--positions"]);
}

#[test]
fn score_gives_subsets_and_types() {
    let desk = Desk::new();
    desk.succeed("simulate --paper-design --genes 20 --spots 100 --out task");
    let (printed, _) = desk.succeed("score task/truth.csv task/truth.csv --subsets task/subsets.csv --by-type");
    assert!(["UHCA", "ULCA", "RHCA", "RLCA", "type49"].iter().all(|name| printed.contains(name)), "{printed}");
    desk.refuse("score task/truth.csv spots.csv", 1, &["truth.csv", "spots.csv", "spot001"]);
}

#[test]
fn annotate_recovers_the_labels() {
    let desk = Desk::with_task();
    desk.succeed("annotate task/reference.h5ad --signatures task/signatures.csv --set prior=flat --out types");
    let found = read_frame(desk.path("types/labels.csv")).unwrap().groups("cell_type").unwrap();
    let truth = read_reference(desk.path("task/reference.h5ad")).unwrap().labels().clone();
    let right = (0..truth.len()).filter(|&cell| found.label(cell) == truth.label(cell)).count();
    assert!(10 * right > 8 * truth.len(), "{right} of {}", truth.len());
}

#[test]
fn normalize_takes_cycle_numbers_with_gaps() {
    let desk = Desk::new();
    // The second sample has twice the RNA, and eight times the IL6.
    let cycles = "gene,rest,stress,other\nACTB,20,19,21\nGAPDH,22,21,23\nUBC,25,24,26\nIL6,30,27,31\nTNF,31,26,NA\n";
    desk.write("qpcr.csv", cycles);
    desk.succeed("normalize qpcr.csv --cycles --log --best 3 --out normalized");
    let found =
        cellmosaic::io::read_measurements(desk.path("normalized/normalized.csv"), &Default::default()).unwrap().genes;
    assert!((found.get("stress", "IL6").unwrap() - found.get("rest", "IL6").unwrap() - 2.0).abs() < 1e-4);
    assert!(found.get("other", "TNF").unwrap().is_nan());
    assert!(desk.table("normalized/genorm.csv").rows()[3..].contains(&"IL6".to_owned()));
}

#[test]
fn normalize_gives_background_and_profiles() {
    let desk = Desk::new();
    desk.write("counts.csv", "gene,a,b,c\nCD3E,10,40,2\nLYZ,30,120,38\nIgG,2,8,1\n");
    desk.write("samples.csv", "sample,line\nc,B\na,T\nb,T\n");
    let labels = "--annotations samples.csv --label-key line --profile-set average=median";
    desk.succeed(&format!("normalize counts.csv --method total --negatives IgG {labels} --out normalized"));
    let (background, profiles) = (desk.table("normalized/background.csv"), desk.table("normalized/signatures.csv"));
    assert!((background.values()[0] - background.values()[1]).abs() < 1e-5);
    assert!((profiles.get("LYZ", "T").unwrap() / profiles.get("CD3E", "T").unwrap() - 3.0).abs() < 1e-5);
    desk.refuse("normalize counts.csv --method negative --out other", 1, &["counts.csv", "negative probes"]);
}

#[test]
fn methods_lists_names_and_settings() {
    let desk = Desk::new();
    let (listed, _) = desk.succeed("methods");
    assert!(cellmosaic::pipeline::METHODS.iter().all(|entry| listed.contains(entry.name)));
    assert!(desk.succeed("methods cell2location").0.contains("--set detection_alpha=20"));
}
