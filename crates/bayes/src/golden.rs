//! Checks of both models against values computed by the cell2location package (`tests/golden/`).

use cellmosaic_core::{Counts, Groups, Names};
use nalgebra::DMatrix;
use serde_json::Value;

use crate::variational::{Draw, Gradient, Guide, Hierarchy, Site, guide_derivatives};

/// A model's log joint density of logarithms, and its gradient.
pub(crate) type Evaluate<'a> = &'a dyn Fn(&Draw<f64>) -> (f64, Gradient<f64>);

pub(crate) struct Golden(pub(crate) Value);

pub(crate) fn matrix(value: &Value) -> DMatrix<f64> {
    let rows: Vec<Vec<f64>> = serde_json::from_value(value.clone()).unwrap();
    DMatrix::from_row_slice(rows.len(), rows[0].len(), &rows.concat())
}

pub(crate) fn groups(codes: impl IntoIterator<Item = impl ToString>) -> Groups {
    Groups::from_labels(codes.into_iter().map(|code| code.to_string()))
}

#[track_caller]
fn assert_close(found: f64, expected: f64, what: &str) {
    assert!((found - expected).abs() <= 1e-9 * (1.0 + expected.abs()), "{what}: {found} against {expected}");
}

impl Golden {
    pub(crate) fn read(name: &str) -> Self {
        let path = format!("{}/tests/golden/{name}.json", env!("CARGO_MANIFEST_DIR"));
        Self(serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap())
    }

    pub(crate) fn counts(&self) -> Counts {
        let counts = matrix(&self.0["inputs"]["counts"]);
        Counts::from_dense(&counts, Names::numbered("row", counts.nrows()), Names::numbered("gene", counts.ncols()))
            .unwrap()
    }

    pub(crate) fn groups(&self, key: &str) -> Groups {
        groups(self.0["inputs"][key].as_array().unwrap())
    }

    /// One field of every site, in the order of our variables.
    fn gather(&self, hierarchy: &Hierarchy, sites: &Value, field: &str) -> Vec<f64> {
        let n_genes = self.counts().n_genes();
        let of_site = |site: &Site| {
            let values = matrix(&sites[site.name][field]);
            // The package lays genes along the columns.
            let values = if site.rows == n_genes { values.transpose() } else { values };
            assert_eq!(values.shape(), (site.rows, site.columns), "{}", site.name);
            Vec::from(values.data)
        };
        hierarchy.sites().iter().filter(|site| site.columns > 0).flat_map(of_site).collect()
    }

    /// The logarithms of the point of evaluation.
    pub(crate) fn logs(&self, hierarchy: &Hierarchy) -> Vec<f64> {
        self.gather(hierarchy, &self.0["latents"], "value").into_iter().map(f64::ln).collect()
    }

    /// Checks the start, the log joint and its gradient, and one step's loss and its gradient.
    pub(crate) fn check(&self, hierarchy: &Hierarchy, evaluate: Evaluate<'_>) {
        let (latents, elbo) = (&self.0["latents"], &self.0["elbo"]);
        assert_eq!(
            hierarchy.sites().iter().filter(|site| site.columns > 0).count(),
            latents.as_object().unwrap().len()
        );
        let draw = Draw::at(&self.logs(hierarchy));
        let (log_joint, gradient) = evaluate(&draw);
        // The package's density is of the values, without the Jacobian.
        assert_close(log_joint - draw.logs.iter().sum::<f64>(), self.0["log_joint"].as_f64().unwrap(), "log joint");
        for ((derivative, value), expected) in
            gradient.total().iter().zip(&draw.values).zip(self.gather(hierarchy, latents, "grad"))
        {
            assert_close((derivative - 1.0) / value, expected, "gradient");
        }

        let [location, noise, of_location, of_scale] =
            ["loc", "noise", "grad_loc", "grad_raw_scale"].map(|field| self.gather(hierarchy, &elbo["sites"], field));
        hierarchy.start().iter().zip(location).for_each(|(&start, location)| assert_close(start, location, "start"));
        let (guide, mut draw) = (Guide::starting_at(hierarchy.start()), draw);
        guide.sample(&[&noise], false, &mut draw);
        let (log_joint, Gradient { sampled, shapes, pulls }) = evaluate(&draw);
        assert_close(guide.log_density(&[&noise]) - log_joint, elbo["loss"].as_f64().unwrap(), "loss");
        for at in 0..noise.len() {
            let derivatives =
                guide_derivatives([sampled[at], shapes[at], pulls[at]], noise[at], guide.raw_scales[at], false);
            assert_close(-derivatives[0], of_location[at], "location's gradient");
            assert_close(-derivatives[1], of_scale[at], "scale's gradient");
        }
    }
}

/// Checks every entry of the gradient at `logs` by central differences, which are good to about six digits.
pub(crate) fn check_by_differences(logs: &[f64], evaluate: Evaluate<'_>) {
    for (at, derivative) in evaluate(&Draw::at(logs)).1.total().into_iter().enumerate() {
        let moved = |step: f64| {
            let mut logs = logs.to_vec();
            logs[at] += step;
            evaluate(&Draw::at(&logs)).0
        };
        let expected = (moved(1e-5) - moved(-1e-5)) / 2e-5;
        assert!(
            (derivative - expected).abs() <= 1e-5 * (1.0 + expected.abs()),
            "variable {at}: {derivative} against {expected}"
        );
    }
}
