//! Against NormqPCR, on the five tissues of the geNorm paper.

use std::path::PathBuf;

use cellmosaic_io::{read_frame, read_table};
use cellmosaic_normalize::{GeNorm, SizeFactors};

#[test]
#[ignore = "needs CELLMOSAIC_DATA"]
fn genorm_matches_normqpcr() {
    let folder = PathBuf::from(std::env::var_os("CELLMOSAIC_DATA").expect("CELLMOSAIC_DATA is not set"));
    let file = |name: &str| folder.join("golden/genorm").join(name);
    let expression = read_table(file("expression.csv")).unwrap().transpose();
    let (initial, factors) =
        (read_table(file("m_initial.csv")).unwrap(), read_table(file("factors_top3.csv")).unwrap());
    let samples = read_frame(file("samples.csv")).unwrap();
    let tissues =
        samples.select(&samples.rows().locate(expression.rows(), "samples").unwrap()).groups("tissue").unwrap();
    let steps = std::fs::read_to_string(file("stepwise.csv")).unwrap();
    let assert_near = |found: f64, expected: f64| assert!((found - expected).abs() < 1e-9, "{found} is not {expected}");

    assert_eq!(tissues.n_groups(), 5);
    for (tissue, members) in tissues.names().iter().zip(tissues.members()) {
        let expression = expression.select_rows(&members);
        let found = GeNorm::default().rank(&expression).unwrap();
        let steps = steps.lines().map(|line| Vec::from_iter(line.split(','))).filter(|fields| fields[0] == tissue);
        assert_eq!(steps.clone().count(), 10);
        for (place, fields) in steps.enumerate() {
            let ours = found.genes().position(fields[2]).unwrap();
            assert_eq!(ours.max(1), place.max(1), "only the first two are tied");
            assert_near(found.initial()[ours], initial.get(fields[2], tissue).unwrap());
            fields[3].parse().into_iter().for_each(|expected| assert_near(found.mean_stability()[place], expected));
            fields[4].parse().into_iter().for_each(|expected| assert_near(found.variation()[place - 1], expected));
        }
        let ours = SizeFactors::housekeeping(&expression, &found.best(3).unwrap()).unwrap().table();
        for sample in expression.rows().iter() {
            assert_near(ours.get(sample, "statistic").unwrap(), factors.get(sample, "geomean").unwrap());
            assert_near(ours.get(sample, "factor").unwrap(), factors.get(sample, "factor").unwrap());
        }
    }
}
