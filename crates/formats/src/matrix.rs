//! A spots × features matrix that is in memory or still in its file.

use cellmosaic_core::nalgebra::DMatrix;

use crate::Result;
use crate::sparse::{Block, DROPPED, Sparse};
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
    /// The rows of another, added up or left out once they are read.
    Gathered {
        source: Box<Matrix>,
        /// The row that each of the source's goes into, or [`DROPPED`].
        places: Vec<u32>,
        n_rows: usize,
    },
}

impl Matrix {
    /// About how many non-zeros it has.
    pub(crate) fn n_values(&self) -> usize {
        match self {
            Self::Loaded(rows) => rows.values.len(),
            Self::Dense(values) => values.len(),
            #[cfg(feature = "hdf5")]
            Self::Stored(stored) => stored.n_values(),
            Self::Gathered { source, places, .. } => {
                let share =
                    places.iter().filter(|&&place| place != DROPPED).count() as f64 / places.len().max(1) as f64;
                (share * source.n_values() as f64) as usize
            }
        }
    }

    /// The matrix of `n_rows` in which row `i` is added to row `places[i]`, unless that is [`DROPPED`].
    pub(crate) fn gathered(self, places: Vec<u32>, n_rows: usize) -> Self {
        match self {
            Self::Gathered { source, places: first, .. } => {
                let place = |&row: &u32| places.get(row as usize).copied().unwrap_or(DROPPED);
                Self::Gathered { source, places: first.iter().map(place).collect(), n_rows }
            }
            source => Self::Gathered { source: source.into(), places, n_rows },
        }
    }

    pub(crate) fn into_dense(self, [rows, columns]: [usize; 2]) -> Result<DMatrix<f64>> {
        if let Self::Dense(values) = self {
            return Ok(values);
        }
        let mut values = DMatrix::zeros(rows, columns);
        self.stream(&[], &mut |block| block.for_each(|row, column, value| values[(row, column)] = value.into()))?;
        Ok(values)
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
            Self::Gathered { source, mut places, n_rows } => {
                let needed = Vec::from_iter((0..places.len()).filter(|&row| places[row] != DROPPED));
                places.retain(|&place| place != DROPPED);
                Self::Loaded(source.rows(&needed)?.gathered(&places, n_rows)).stream(rows, observe)
            }
        }
    }
}
