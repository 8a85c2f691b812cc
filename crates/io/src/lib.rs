//! Reading spatial and single-cell data, and writing results.
