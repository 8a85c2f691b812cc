//! Spatial and expression graphs, communities and spatial statistics.
