//! Degenerate inputs give sound answers, and order changes nothing.

use cellmosaic_core::{Counts, Groups, Method, Names, Positions, Reference, Run, Sources, Spots, Table};
use cellmosaic_solvers::Dwls;
use nalgebra::DMatrix;
use rand::RngExt;

use crate::{solvers, tissue};

/// Fits with every solver, from cells and from signatures alone, and checks that each row is proportions or empty.
fn sound_fits(spots: &Spots, reference: &Reference) -> Vec<(&'static str, Table)> {
    let mut fits = Vec::new();
    for sources in [Sources::from(reference), Sources::from(reference.signatures())] {
        for solver in solvers() {
            match solver.fit_dyn(spots, &sources, &Run::default()) {
                Ok(fit) => {
                    for (row, status) in fit.proportions().values().row_iter().zip(&fit.composition.status) {
                        assert!(row.min() >= 0.0 && (row.sum() - f64::from(status.is_fitted())).abs() < 1e-9);
                    }
                    fits.push((solver.name(), fit.proportions().clone()));
                }
                Err(cellmosaic_core::Error::MissingInput { .. } | cellmosaic_core::Error::NoCounts { .. }) => {}
                Err(cellmosaic_core::Error::NoSharedGenes { .. } | cellmosaic_core::Error::Unsuitable { .. }) => {}
                Err(error) => panic!("{}: {error}", solver.name()),
            }
        }
    }
    fits
}

#[test]
fn tiny_sparse_inputs_of_every_shape_are_fitted() {
    let mut fitted = 0;
    for seed in 0..60 {
        let mut stream = Run::seeded(seed).stream("test", 0);
        let [n_spots, n_genes, n_types, cells_per_type] = [20, 7, 5, 3].map(|most| stream.random_range(1..=most));
        let (density, largest) = (stream.random_range(0.2..1.0), [1.0, 20.0, 1e12][seed as usize % 3]);
        let mut draw = |rows, columns| {
            DMatrix::from_fn(rows, columns, |_, _| {
                f64::from(stream.random_bool(density)) * f64::ceil(largest * stream.random::<f64>())
            })
        };
        let (genes, names, n_cells) =
            (Names::numbered("gene", n_genes), Names::numbered("spot", n_spots), n_types * cells_per_type);
        let spots = Spots::new(Counts::from_dense(&draw(n_spots, n_genes), &names, &genes).unwrap());
        let spots = spots.with_positions(&Positions::new(draw(n_spots, 2), names).unwrap()).unwrap();
        let cells = Counts::from_dense(&draw(n_cells, n_genes), Names::numbered("cell", n_cells), genes).unwrap();
        let labels = Groups::from_labels((0..n_cells).map(|cell| (cell % n_types).to_string()));
        fitted += sound_fits(&spots, &Reference::new(cells, labels).unwrap()).len();
    }
    assert!(fitted > 60 * 13, "{fitted}");
}

#[test]
fn dwls_refuses_more_types_than_it_has_room_for() {
    let (tissue, _) = tissue(4, 3, 401);
    let error = Dwls::default().fit(&tissue.spots, &tissue.signatures, &Run::default()).unwrap_err();
    assert!(error.to_string().contains("limit of 400"));
}

/// `reference` with a second copy of its first type, called "twin".
fn with_twin(reference: &Reference) -> Reference {
    let rows: Vec<usize> = (0..reference.labels().len()).chain(reference.labels().members().remove(0)).collect();
    let cells = reference.counts().to_dense().select_rows(&rows);
    let cells = Counts::from_dense(&cells, Names::numbered("cell", rows.len()), reference.counts().genes()).unwrap();
    let label = |cell| if cell < reference.labels().len() { reference.labels().label(cell) } else { "twin" };
    Reference::new(cells, Groups::from_labels((0..rows.len()).map(label))).unwrap()
}

#[test]
fn order_changes_nothing_even_with_identical_types_or_more_types_than_genes() {
    for (n_genes, n_types, has_twin) in [(80, 4, false), (80, 4, true), (5, 8, false)] {
        let (tissue, reference) = tissue(36, n_genes, n_types);
        let reference = if has_twin { with_twin(&reference) } else { reference };
        let reversed = |len: usize| Vec::from_iter((0..len).rev());
        let (cells, types) = (reversed(reference.labels().len()), reversed(reference.labels().n_groups()));
        let other =
            Reference::new(reference.counts().select(&cells, &reversed(n_genes)), reference.labels().select(&cells));
        let other = other.unwrap().select_types(&types).unwrap();
        let (before, after) = (
            sound_fits(&tissue.spots, &reference),
            sound_fits(&tissue.spots.select(&reversed(36), &reversed(n_genes)), &other),
        );
        assert_eq!((before.len(), after.len()), (14, 14));
        for ((name, before), (_, after)) in before.iter().zip(after) {
            // Dependent signatures are solved with a ridge of 1e-8, which magnifies rounding by as much.
            let change = (before.values() - after.select_rows(&reversed(36)).select_columns(&types).values()).amax();
            assert!(change < 1e-6, "{name}, {n_genes} genes, twin {has_twin}: {change}");
        }
    }
}

#[test]
fn identical_types_share_equally() {
    let (tissue, reference) = tissue(36, 80, 4);
    let first = reference.labels().names()[0].clone();
    // NMFreg gives each factor to one type, and says so.
    for (name, found) in sound_fits(&tissue.spots, &with_twin(&reference)).iter().filter(|(name, _)| *name != "nmfreg")
    {
        let column = |name| found.values().column(found.columns().position(name).unwrap());
        let gap = (column(&first) - column("twin")).amax();
        assert!(gap < 1e-6, "{name}: {gap}");
    }
}
