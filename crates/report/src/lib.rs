//! Plots of deconvolution results as SVG, and one-file HTML reports.
