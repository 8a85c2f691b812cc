//! Describing a matrix without holding it.

use std::fmt;
use std::path::Path;

use cellmosaic_core::{Note, NoteKind};
use cellmosaic_files::{list, quote};

use crate::open::open_as;
use crate::opening::{Opening, Wanted};
use crate::sparse::{DROPPED, places_of};
use crate::{Error, Format, Frame, OpenOptions, Result};

/// A summary of a file or folder. It implements `Display` for people and `Serialize` for scripts.
#[derive(Clone, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The kind of file or folder.
    pub format: Format,
    /// Which of its matrices is described.
    pub matrix: String,
    /// The number of spots or cells, including any that are off the tissue.
    pub n_obs: usize,
    /// The number of genes, without controls and other features. Repeated names count each time.
    pub n_vars: usize,
    /// The sum of the values.
    pub sum: f64,
    /// The number of values that are not zero.
    pub nonzeros: usize,
    /// Σ x\[i, j\] (i mod 97 + 1) (j mod 89 + 1) over spots i and genes j: a checksum that notices misplaced values.
    pub weighted_sum: f64,
    /// The name of the first spot or cell.
    pub first_obs: Option<String>,
    /// The name of the first gene.
    pub first_var: Option<String>,
    /// The x of the first spot, if it has a position.
    pub first_x: Option<f64>,
    /// The y of the first spot, if it has a position.
    pub first_y: Option<f64>,
    /// The number of negative controls.
    pub n_controls: usize,
    /// The annotations of the spots.
    pub obs_columns: Vec<String>,
    /// The annotations of the genes.
    pub var_columns: Vec<String>,
    /// Notes on how the file was read, what was left out, and which matrix holds the counts if this one does not.
    pub notes: Vec<Note>,
}

/// Summarises any matrix, whether or not it holds counts. In AnnData it reads `X` unless another matrix is chosen. The
/// values of .h5ad, 10x HDF5 and Zarr are streamed, so memory use does not grow with their number.
///
/// # Errors
/// As for [`open_with`](crate::open_with), and if a value is not finite.
pub fn inspect(path: impl AsRef<Path>, options: &OpenOptions) -> Result<Summary> {
    let mut request = Opening::new(options, &[])?;
    request.wanted = Wanted::Description;
    let mut dataset = open_as(path.as_ref(), &request)?;
    let genes = places_of(&dataset.gene_columns, dataset.n_features);
    let (mut sum, mut weighted_sum, mut nonzeros, mut broken) = (0.0, 0.0, 0, None);
    dataset.matrix.stream(&[], &mut |block| {
        block.for_each(|spot, column, value| {
            let gene = genes[column];
            if gene != DROPPED {
                if !value.is_finite() {
                    broken.get_or_insert((spot, gene as usize, value));
                }
                sum += f64::from(value);
                weighted_sum += f64::from(value) * f64::from((spot as u32 % 97 + 1) * (gene % 89 + 1));
                nonzeros += 1;
            }
        });
    })?;
    let (spots, genes) = (&dataset.obs.rows, &dataset.var.rows);
    if let Some((spot, gene, value)) = broken {
        let place = format!("{}, row {}, column {}", dataset.matrix_name, quote(&spots[spot]), quote(&genes[gene]));
        return Err(Error::invalid(&dataset.path, place, format!("the value is {value}"), "give finite numbers"));
    }
    let coordinates = dataset.placement.as_ref().map(|placement| &placement.coordinates);
    let first = |axis: usize| coordinates?.column(axis).iter().copied().next().filter(|value| value.is_finite());
    let lost = coordinates.map_or(0, |points| points.column(0).iter().filter(|value| !value.is_finite()).count());
    dataset
        .notes
        .extend((lost > 0).then(|| Note::warning(NoteKind::SpotsLeftOut, format!("spots with no position: {lost}"))));
    dataset.notes.extend(
        dataset.lacks_counts.map(|found| Note::warning(NoteKind::Unsuitable, format!("found no counts: {found}"))),
    );
    let headings = |frame: &Frame| frame.columns().map(|(heading, _)| heading.to_owned()).collect();
    Ok(Summary {
        format: dataset.format,
        matrix: dataset.matrix_name,
        n_obs: spots.len(),
        n_vars: genes.len(),
        sum,
        nonzeros,
        weighted_sum,
        first_obs: spots.first().cloned(),
        first_var: genes.first().cloned(),
        first_x: first(0),
        first_y: first(1),
        n_controls: dataset.probes.rows.len(),
        obs_columns: headings(&dataset.obs),
        var_columns: headings(&dataset.var),
        notes: dataset.notes,
    })
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let first = |name: &Option<String>| name.as_ref().map_or_else(String::new, |n| format!(", from {}", quote(n)));
        let listed = |headings: &[String]| if headings.is_empty() { "none".into() } else { list(headings) };
        let position = self.first_x.zip(self.first_y).map(|(x, y)| format!("x {x}, y {y}"));
        let lines = [
            ("format", format!("{}, matrix {}", self.format, self.matrix)),
            ("spots or cells", format!("{}{}", self.n_obs, first(&self.first_obs))),
            ("genes", format!("{}{}", self.n_vars, first(&self.first_var))),
            ("control probes", self.n_controls.to_string()),
            ("values", format!("{} not zero, with the sum {}", self.nonzeros, self.sum)),
            ("first position", position.unwrap_or_else(|| "none".into())),
            ("spot columns", listed(&self.obs_columns)),
            ("gene columns", listed(&self.var_columns)),
        ];
        formatter.write_str(&lines.map(|(label, value)| format!("{label:<15} {value}")).join("\n"))
    }
}
