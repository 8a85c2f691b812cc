//! cell2location and other hierarchical count models for spatial deconvolution.
