//! rna_sieve
