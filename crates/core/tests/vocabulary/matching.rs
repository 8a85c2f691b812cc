use cellmosaic_core::nalgebra::{DMatrix, dmatrix};
use cellmosaic_core::*;

/// A big type, a type with no expression and a small type, on genes in another order than the spots'.
fn signatures() -> Signatures {
    let values = dmatrix![0.0, 0.0, 2.0; 6.0, 0.0, 0.0; 0.0, 0.0, 0.0; 1.0, 1.0, 1.0];
    Signatures::new(values, ["y", "x", "silent", "unshared"], ["big", "nothing", "small"]).unwrap()
}

fn matched(signatures: &Signatures) -> Matched {
    let counts = dmatrix![6.0, 1.0, 2.0, 5.0; 0.0, 3.0, 0.0, 4.0; 1.0, 0.0, 1.0, 0.0; 0.0, 0.0, 4.0, 0.0];
    let counts = Counts::from_dense(&counts, ["mixed", "empty", "off", "pure"], ["x", "silent", "y", "extra"]).unwrap();
    Matched::new(&Spots::new(counts).with_tissue(vec![true, true, false, true]).unwrap(), signatures).unwrap()
}

fn finish(signatures: &Signatures, estimate: Estimate) -> Result<Fit> {
    matched(signatures).finish("test", estimate, Convergence::exact(), ())
}

#[test]
fn only_what_can_be_fitted_is_matched() {
    let matched = matched(&signatures());
    assert_eq!(matched.counts().to_dense(), dmatrix![6.0, 2.0; 0.0, 4.0]);
    assert_eq!(matched.signatures().values(), &dmatrix![6.0, 0.0; 0.0, 2.0]);
    assert_eq!(Vec::from_iter(matched.row(1)), [(1, 4.0)]);
}

#[test]
fn every_spot_and_type_comes_back_with_a_status_or_a_note() {
    let fit = finish(&signatures(), Estimate::rna(dmatrix![6.0, 2.0; 0.0, 4.0])).unwrap();
    let zeros = [0.0; 3];
    let expected = DMatrix::from_row_slice(4, 3, &[[0.5, 0.0, 0.5], zeros, zeros, [0.0, 0.0, 1.0]].concat());
    assert_eq!(fit.proportions().values(), &expected);
    assert_eq!(fit.composition.rna_shares.get("mixed", "big"), Some(0.75));
    assert_eq!(fit.composition.status, [Status::Fitted, Status::NoCounts, Status::OffTissue, Status::Fitted]);
    assert_eq!(fit.composition.mean_proportions(), [0.25, 0.0, 0.75]);
    for name in ["silent", "nothing", "empty", "off"] {
        assert!(fit.notes.iter().any(|note| note.message.contains(&format!("{name:?}"))), "{name}");
    }
}

#[test]
fn cells_and_rna_convert_both_ways_unless_the_signatures_are_relative() {
    let cells = || Estimate::cells(dmatrix![1.0, 1.0; 0.0, 2.0]);
    let composition = finish(&signatures(), cells()).unwrap().composition;
    assert_eq!(composition.rna_shares.get("mixed", "big"), Some(0.75));
    assert_eq!(composition.abundance.unwrap().get("pure", "small"), Some(2.0));

    let relative = finish(&signatures().with_scale(Scale::Relative), cells()).unwrap().composition;
    assert!(relative.shares_of == Shares::Rna && relative.abundance.is_none());
    assert_eq!(relative.proportions, relative.rna_shares);
}

#[test]
fn a_broken_estimate_is_an_error_and_an_empty_row_a_status() {
    assert!(matches!(
        finish(&signatures(), Estimate::rna(dmatrix![f64::NAN, 1.0; 1.0, 1.0])),
        Err(Error::Diverged { .. })
    ));
    assert!(matches!(finish(&signatures(), Estimate::rna(dmatrix![1.0, 1.0])), Err(Error::Length { .. })));
    let fit = finish(&signatures(), Estimate::rna(dmatrix![0.0, 0.0; 1.0, 1.0])).unwrap();
    assert_eq!(fit.composition.status[0], Status::Unexplained);
}

#[test]
fn no_shared_gene_shows_names_from_both_sides() {
    let spots = Spots::new(Counts::from_dense(&dmatrix![1.0], ["a"], ["ENSG01"]).unwrap());
    let message = Matched::new(&spots, &signatures()).unwrap_err().to_string();
    assert!(message.contains("ENSG01") && message.contains("\"y\""), "{message}");
}

#[test]
fn zeros_of_an_absent_type_are_measured_and_those_of_an_outer_join_are_not() {
    let (genes, types) = (Names::numbered("gene", 40), Names::numbered("type", 3));
    // The first ten genes are the last type's alone.
    let rates = DMatrix::from_fn(40, 3, |gene, kind| if gene < 10 && kind < 2 { 0.0 } else { 50.0 });
    let signatures = Signatures::new(rates, &genes, types).unwrap();
    let lacking = |absent: std::ops::Range<usize>| {
        let values =
            DMatrix::from_fn(2, 40, |spot, gene| if spot == 1 && absent.contains(&gene) { 0.0 } else { 100.0 });
        let spots = Spots::new(Counts::from_dense(&values, ["a", "b"], &genes).unwrap());
        let found = spots.with_slides(Groups::from_labels(["a", "b"])).unwrap().unmeasured(&signatures);
        Vec::from_iter(found.iter().map(|slide| slide.genes.len()))
    };
    assert_eq!([lacking(0..10), lacking(5..15)], [[0, 0], [0, 10]]);
}
