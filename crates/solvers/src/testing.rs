//! Reading the outputs of the original programs, which `tests/golden/README.md` describes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use cellmosaic_core::{Counts, Groups, Positions, Reference, Spots, Table};

/// An absolute path stays as it is.
fn path(file: impl AsRef<Path>) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/golden").join(file)
}

/// The fields of each line below the header.
pub(crate) fn records(file: impl AsRef<Path>) -> Vec<Vec<String>> {
    let text = std::fs::read_to_string(path(file)).unwrap();
    text.lines().skip(1).map(|line| line.split(',').map(str::to_owned).collect()).collect()
}

pub(crate) fn table(file: impl AsRef<Path>) -> Table {
    cellmosaic_io::read_table(path(file)).unwrap()
}

/// Counts from a table with a row for each gene.
pub(crate) fn counts(by_gene: &Table) -> Counts {
    Counts::from_dense(&by_gene.values().transpose(), by_gene.columns(), by_gene.rows()).unwrap()
}

pub(crate) fn spots() -> Spots {
    let coordinates = table("inputs/coords.csv");
    let positions = Positions::new(coordinates.values().clone(), coordinates.rows()).unwrap();
    Spots::new(counts(&table("inputs/counts.csv.gz"))).with_positions(&positions).unwrap()
}

pub(crate) fn reference() -> Reference {
    let labels = records("inputs/cell_labels.csv");
    let column = |index: usize| Groups::from_labels(labels.iter().map(|fields| &fields[index]));
    Reference::new(counts(&table("inputs/cells.csv.gz")), column(1)).unwrap().with_batches(column(2)).unwrap()
}

/// For each type, the weight of each of its markers.
pub(crate) fn markers() -> BTreeMap<String, BTreeMap<String, f64>> {
    let mut markers = BTreeMap::<String, BTreeMap<_, _>>::new();
    for fields in records("inputs/markers.csv") {
        markers.entry(fields[1].clone()).or_default().insert(fields[0].clone(), fields[2].parse().unwrap());
    }
    markers
}

/// The largest difference over the columns of `found`, with rows joined by name.
pub(crate) fn difference(found: &Table, expected: &Table) -> f64 {
    assert_eq!(found.rows().len(), expected.rows().len());
    let expected = expected.select_rows(&expected.rows().locate(found.rows(), "expected rows").unwrap());
    (found.values() - expected.values().columns(0, found.columns().len())).amax()
}
