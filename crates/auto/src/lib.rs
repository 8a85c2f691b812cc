//! The default cell-type deconvolution method of cellmosaic.
