//! spatialdecon
