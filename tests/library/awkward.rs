//! Every method, on inputs that trip the originals. Each gives a sound answer or a named cause.

use cellmosaic::eval::{Comparison, Simulation};
use cellmosaic::nalgebra::DMatrix;
use cellmosaic::pipeline::ChosenMethod;
use cellmosaic::prelude::*;
use cellmosaic::{Error, Names, NoteKind};

use crate::{for_every_method, tissue, tissue_of};

/// An input that leaves a method nothing to work with.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Degenerate {
    TwinTypes,
    OneType,
    FewGenes,
    OneCell,
    OneSpot,
}

/// Each method, the most that its RMSE may be as a share of a constant guess's, and the inputs that it refuses.
/// Least squares on raw counts does no better than the guess, since a few abundant genes carry the platform effect.
const PROMISES: [(&str, f64, &[Degenerate]); 23] = [
    ("auto", 0.75, &[]),
    ("cell2location", 0.65, &[]),
    ("mlp-c2l", 0.6, &[]),
    ("sgc-c2l", 0.65, &[]),
    ("gat-c2l", 0.6, &[]),
    ("stereoscope", 0.9, &[]),
    ("ols", 1.25, &[]),
    ("nnls", 1.25, &[]),
    ("lognormal", 0.6, &[]),
    ("spatialdecon", 0.6, &[]),
    ("dwls", 0.65, &[]),
    ("spatial-dwls", 1.45, &[]),
    ("nmfreg", 0.9, &[]),
    ("spotlight", 0.75, &[]),
    ("card", 1.1, &[]),
    ("rctd", 0.7, &[]),
    ("rna-sieve", 0.7, &[]),
    ("gnn-deconvolver", 0.75, &[]),
    ("dstg", 0.9, &[]),
    ("scaden", 0.8, &[]),
    ("locnet", 0.6, &[]),
    ("destvi", 0.65, &[]),
    ("tangram", 0.75, &[]),
];

fn promise(method: &ChosenMethod) -> (&'static str, f64, &'static [Degenerate]) {
    *PROMISES.iter().find(|promise| promise.0 == method.name()).expect("every method makes a promise")
}

/// The composition; or `None` if the method is known to refuse this input, and does so with a cause and a remedy.
fn answer_to(input: Degenerate, method: &ChosenMethod, spots: &Spots, reference: &Reference) -> Option<Composition> {
    if !promise(method).2.contains(&input) {
        return Some(answer(method, spots, reference));
    }
    let refusal = method.fit_dyn(spots, &reference.into(), &Run::default()).err();
    assert!(
        matches!(refusal, Some(Error::Unsuitable { cause, remedy, .. }) if !cause.is_empty() && !remedy.is_empty())
    );
    None
}

/// The composition, checked to be sound.
fn answer(method: &ChosenMethod, spots: &Spots, reference: &Reference) -> Composition {
    let composition = method.fit_dyn(spots, &reference.into(), &Run::default()).unwrap().composition;
    assert_eq!((composition.spots(), composition.types()), (spots.names(), reference.signatures().types()));
    assert!(!composition.fitted_spots().is_empty());
    for shares in [&composition.proportions, &composition.rna_shares] {
        shares.check_non_negative("share").unwrap();
        for (total, status) in shares.values().column_sum().iter().zip(&composition.status) {
            assert!((total - f64::from(status.is_fitted())).abs() < 1e-9, "a {status:?} spot sums to {total}");
        }
    }
    if let Some(intervals) = &composition.intervals {
        let ends = intervals.lower.values().iter().zip(intervals.upper.values());
        assert!(ends.into_iter().all(|(&lower, &upper)| 0.0 <= lower && lower <= upper && upper <= 1.0 + 1e-9));
    }
    composition
}

fn edited(counts: &Counts, edit: impl FnOnce(&mut DMatrix<f64>)) -> Counts {
    let mut values = counts.to_dense();
    edit(&mut values);
    Counts::from_dense(&values, counts.rows(), counts.genes()).unwrap()
}

fn with_counts(spots: &Spots, counts: Counts) -> Spots {
    Spots::new(counts).with_positions(spots.positions().unwrap()).unwrap()
}

/// `reference` with one more type, whose cells are these.
fn with_type(reference: &Reference, name: &str, cells: &DMatrix<f64>) -> Reference {
    let (old, added) = (reference.counts().n_rows(), cells.nrows());
    let mut values = reference.counts().to_dense().insert_rows(old, added, 0.0);
    values.rows_mut(old, added).copy_from(cells);
    let counts = Counts::from_dense(&values, Names::numbered("c", old + added), reference.counts().genes()).unwrap();
    let label = |cell| if cell < old { reference.labels().label(cell) } else { name };
    Reference::new(counts, Groups::from_labels((0..old + added).map(label))).unwrap()
}

fn cells_of_first_type(reference: &Reference) -> DMatrix<f64> {
    reference.counts().select_rows(&reference.labels().members()[0]).to_dense()
}

/// Runs `check` on ordinary cells, where each method has its own bound, and on quiet ones, where even least squares
/// must beat a constant guess clearly.
fn on_both_tissues(check: impl Fn(&Simulation, &Reference, Bound)) {
    let (ordinary, reference) = tissue(64);
    check(&ordinary, &reference, |method| promise(method).1);
    let cells = SyntheticCells { counts_per_cell: 10_000.0, biological_variation: 0.1, ..Default::default() };
    let (quiet, reference) = tissue_of(64, cells);
    check(&quiet, &reference, |_| 0.8);
}

/// The most that a method's RMSE may be, as a share of a constant guess's.
type Bound = fn(&ChosenMethod) -> f64;

fn assert_accurate(bound: f64, truth: &Table, found: &Composition) {
    let comparison = Comparison::new(truth, &found.proportions).unwrap();
    let error = comparison.scores().rmse / comparison.constant_guess().scores().rmse;
    assert!(error < bound, "its RMSE is {error} of a constant guess's, and must be under {bound}");
}

#[test]
fn an_empty_spot_keeps_its_row() {
    on_both_tissues(|tissue, reference, bound| {
        let spots = with_counts(&tissue.spots, edited(tissue.spots.counts(), |counts| counts.row_mut(3).fill(0.0)));
        for_every_method(|method| {
            let found = answer(method, &spots, reference);
            assert_eq!((found.status[3], found.fitted_spots().len()), (Status::NoCounts, 63));
            assert_accurate(bound(method), &tissue.truth, &found);
        });
    });
}

#[test]
fn genes_that_are_zero_on_either_side_or_both() {
    on_both_tissues(|tissue, reference, bound| {
        let spots =
            with_counts(&tissue.spots, edited(tissue.spots.counts(), |counts| counts.columns_mut(0, 2).fill(0.0)));
        let cells = edited(reference.counts(), |counts| counts.columns_mut(1, 2).fill(0.0));
        let reference = Reference::new(cells, reference.labels().clone()).unwrap();
        for_every_method(|method| {
            assert_accurate(bound(method), &tissue.truth, &answer(method, &spots, &reference));
        });
    });
}

#[test]
fn an_all_zero_signature_gets_no_share() {
    on_both_tissues(|tissue, reference, bound| {
        let reference = with_type(reference, "silent", &DMatrix::zeros(5, 120));
        for_every_method(|method| {
            let found = answer(method, &tissue.spots, &reference);
            assert_eq!(found.mean_proportions()[found.types().position("silent").unwrap()], 0.0);
            assert_accurate(bound(method), &tissue.truth, &found);
        });
    });
}

#[test]
fn two_identical_types_share_what_one_would_get() {
    on_both_tissues(|tissue, reference, bound| {
        let twinned = with_type(reference, "zz twin", &cells_of_first_type(reference));
        for_every_method(|method| {
            let Some(mut found) = answer_to(Degenerate::TwinTypes, method, &tissue.spots, &twinned) else { return };
            let mut merged = found.proportions.values().columns(0, 4).into_owned();
            merged.column_mut(0).axpy(1.0, &found.proportions.values().column(4), 1.0);
            found.proportions = Table::new(merged, found.spots(), reference.signatures().types()).unwrap();
            assert_accurate(bound(method), &tissue.truth, &found);
        });
    });
}

#[test]
fn a_single_type_fills_every_spot() {
    let (tissue, reference) = tissue(64);
    let reference = reference.select_types(&[1]).unwrap();
    for_every_method(|method| {
        let found = answer_to(Degenerate::OneType, method, &tissue.spots, &reference);
        assert!(found.is_none_or(|found| found.mean_proportions() == [1.0]));
    });
}

#[test]
fn more_types_than_genes() {
    let (tissue, reference) = tissue(64);
    let totals = tissue.spots.counts().gene_totals();
    let expressed = Vec::from_iter((0..totals.len()).filter(|&gene| totals[gene] > totals.mean()).take(3));
    for_every_method(|method| {
        _ = answer_to(Degenerate::FewGenes, method, &tissue.spots, &reference.select_genes(&expressed))
    });
}

#[test]
fn a_type_of_one_cell() {
    let (tissue, reference) = tissue(64);
    let lone = cells_of_first_type(&reference).rows(0, 1).into_owned();
    let reference = with_type(&reference.select_types(&[1, 2, 3]).unwrap(), "type1", &lone);
    for_every_method(|method| _ = answer_to(Degenerate::OneCell, method, &tissue.spots, &reference));
}

#[test]
fn a_slide_of_one_spot() {
    let (tissue, reference) = tissue(1);
    for_every_method(|method| _ = answer_to(Degenerate::OneSpot, method, &tissue.spots, &reference));
}

#[test]
fn a_quarter_of_mitochondrial_counts_changes_nothing() {
    let (tissue, reference) = tissue(64);
    let extended = |counts: &Counts, ratio: &dyn Fn(usize) -> f64| {
        let (totals, genes) = (counts.row_totals(), counts.n_genes());
        let mut values = counts.to_dense().insert_columns(genes, 3, 0.0);
        values
            .columns_mut(genes, 3)
            .row_iter_mut()
            .enumerate()
            .for_each(|(row, mut added)| added.fill((totals[row] * ratio(row) / 3.0).round()));
        let names = counts.genes().iter().map(String::as_str).chain(["mt-Nd1", "MT.CO1", "ENSG00000198727"]);
        Counts::from_dense(&values, counts.rows(), Names::from_iter(names)).unwrap()
    };
    let spots = with_counts(&tissue.spots, extended(tissue.spots.counts(), &|spot| 0.15 + 0.1 * (spot % 5) as f64));
    let plain = with_counts(&tissue.spots, tissue.spots.counts().clone());
    let cells = extended(reference.counts(), &|cell| if reference.labels().codes()[cell] == 0 { 0.05 } else { 0.003 });
    let cells = Reference::new(cells, reference.labels().clone()).unwrap();
    for_every_method(|method| {
        let fit = method.fit_dyn(&spots, &(&cells).into(), &Run::default()).unwrap();
        assert!(fit.notes.iter().any(|note| note.kind == NoteKind::GenesLeftOut && note.subjects.len() == 3));
        let without = answer(method, &plain, &reference).mean_proportions();
        let mut moves =
            fit.composition.mean_proportions().into_iter().zip(without).map(|(with, without)| with - without);
        assert!(moves.all(|change| change.abs() < 0.03));
    });
}

/// The platform effect is slight here, so a network that is free to move it gains on cell2location.
#[cfg(feature = "neural")]
#[test]
fn gnn_c2l_with_a_free_platform_halves_the_error_of_a_constant_guess() {
    let (tissue, reference) = tissue(64);
    let spots = with_counts(&tissue.spots, tissue.spots.counts().clone());
    for name in ["mlp-c2l", "gat-c2l"] {
        let method = ChosenMethod::named(name, &["hold_platform=false".parse().unwrap()]).unwrap();
        let comparison = Comparison::new(&tissue.truth, &answer(&method, &spots, &reference).proportions).unwrap();
        assert!(comparison.scores().rmse < 0.5 * comparison.constant_guess().scores().rmse, "{name}");
    }
}
