//! Normalisation of gene counts: geNorm, background, profiles and marker genes.
