//! What must not change any method's answer: the threads, and the order of the input.

use cellmosaic::eval::score;
use cellmosaic::pipeline::ChosenMethod;
use cellmosaic::prelude::*;
use cellmosaic::rand::seq::SliceRandom;
use cellmosaic::{Error, Names};

use crate::{for_every_method, tissue};

#[test]
fn one_seed_gives_the_same_bits_on_one_thread_and_on_two() {
    // Enough spots for several tiles of every kernel.
    let (tissue, reference) = tissue(300);
    let pools = [1, 2].map(|threads| rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap());
    for_every_method(|method| {
        let fit = || method.fit_dyn(&tissue.spots, &(&reference).into(), &Run::seeded(3)).unwrap();
        // Debug prints every number in full, and unlike `==` it tells 0 from −0 and equates NaN with itself.
        let [one, two] = pools.each_ref().map(|pool| format!("{:?}", pool.install(fit)));
        assert!(one == two);
    });
}

fn proportions(method: &ChosenMethod, spots: &Spots, reference: &Reference, seed: u64) -> Table {
    method.fit_dyn(spots, &reference.into(), &Run::seeded(seed)).unwrap().composition.proportions
}

fn order(len: usize, purpose: &str) -> Vec<usize> {
    let mut order = Vec::from_iter(0..len);
    order.shuffle(&mut Run::default().stream(purpose, 0));
    order
}

#[test]
fn the_order_of_genes_types_and_cells_does_not_matter() {
    let (tissue, reference) = tissue(64);
    let shuffled_spots = tissue.spots.select(&Vec::from_iter(0..64), &order(120, "genes of the spots"));
    let cells = order(reference.counts().n_rows(), "cells");
    let counts = reference.counts().select(&cells, &order(120, "genes of the cells"));
    let shuffled =
        Reference::new(counts, reference.labels().select(&cells)).unwrap().select_types(&[2, 0, 3, 1]).unwrap();
    for_every_method(|method| {
        let first = proportions(method, &tissue.spots, &reference, 0);
        let reseeded = proportions(method, &tissue.spots, &reference, 1);
        let reordered = proportions(method, &shuffled_spots, &shuffled, 0);
        if first == reseeded {
            let reordered = reordered.select_columns(&locate(reordered.columns(), first.columns()));
            let change = (first.values() - reordered.values()).amax();
            // Sums in single precision change with their order, and an iteration may then stop one step apart.
            assert!(change < 1e-3, "a share changed by {change}");
        } else {
            // For a method that draws random numbers, a new order is one more seed.
            let (by_order, by_seed) = (score(&first, &reordered).unwrap().rmse, score(&first, &reseeded).unwrap().rmse);
            assert!(by_order < 3.0 * by_seed + 0.01, "the order changed it by {by_order}, and the seed by {by_seed}");
        }
    });
}

fn locate(names: &Names, wanted: &Names) -> Vec<usize> {
    names.locate(wanted, "types").unwrap()
}

#[test]
fn every_method_stops_when_it_is_cancelled() {
    let (tissue, reference) = tissue(64);
    for_every_method(|method| {
        let run = Run::default();
        let canceller = run.canceller();
        let run = run.on_progress(move |progress| {
            if progress.stage != "starting" {
                canceller.cancel();
            }
        });
        assert!(matches!(method.fit_dyn(&tissue.spots, &(&reference).into(), &run), Err(Error::Cancelled)));
    });
}
