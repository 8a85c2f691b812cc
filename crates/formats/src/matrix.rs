//! A spots × features matrix that is in memory or still in its file.

use cellmosaic_core::nalgebra::DMatrix;

use crate::Result;
use crate::sparse::{Block, Sparse};
#[cfg(feature = "hdf5")]
use crate::tree::StoredMatrix;

#[derive(Debug)]
pub(crate) enum Matrix {
    /// A lane for each spot.
    Loaded(Sparse),
    /// Measurements that need double precision.
    Dense(DMatrix<f64>),
    #[cfg(feature = "hdf5")]
    Stored(StoredMatrix),
}

impl Matrix {
    /// About how many non-zeros it has.
    pub(crate) fn n_values(&self) -> usize {
        match self {
            Self::Loaded(rows) => rows.values.len(),
            Self::Dense(values) => values.len(),
            #[cfg(feature = "hdf5")]
            Self::Stored(stored) => stored.n_values(),
        }
    }

    /// The matrix of a table whose rows turned out to be the genes.
    pub(crate) fn transposed(self, n_rows: usize) -> Result<Self> {
        match self {
            Self::Dense(values) => Ok(Self::Dense(values.transpose())),
            matrix => Ok(Self::Loaded(matrix.rows(&Vec::from_iter(0..n_rows))?.transposed())),
        }
    }

    /// The given rows, which must rise.
    pub(crate) fn rows(self, rows: &[usize]) -> Result<Sparse> {
        match self {
            #[cfg(feature = "hdf5")]
            Self::Stored(stored) if stored.shape()[0] == rows.len() => stored.read_all(),
            Self::Loaded(lanes) if lanes.n_lanes() == rows.len() => Ok(lanes),
            matrix => matrix.stream(rows, &mut |_| ()),
        }
    }

    /// The given rows, which must rise, while `observe` sees the whole matrix once, with no index repeated.
    pub(crate) fn stream(self, rows: &[usize], observe: &mut dyn FnMut(Block<'_>)) -> Result<Sparse> {
        match self {
            Self::Dense(values) => {
                let mut lanes = Sparse::new(values.ncols());
                values.row_iter().for_each(|row| lanes.push_lane(row.iter().copied()));
                Self::Loaded(lanes).stream(rows, observe)
            }
            Self::Loaded(mut lanes) => {
                lanes.tidy();
                observe(Block { lanes: &lanes, first: 0, by_row: true });
                lanes.keep_lanes(rows);
                Ok(lanes)
            }
            #[cfg(feature = "hdf5")]
            Self::Stored(stored) => stored.stream(rows, observe),
        }
    }
}
