//! Recognising mitochondrial genes by name.

/// The numbers in the Ensembl IDs of the human genes for proteins and rRNAs.
const HUMAN: [u32; 15] = [
    198695, 198712, 198727, 198763, 198786, 198804, 198840, 198886, 198888, 198899, 198938, 210082, 211459, 212907,
    228253,
];

/// Whether a gene lies on the mitochondrial genome.
///
/// It does if its symbol starts with `MT-` in either case (`MT.` after R's `make.names`, `mt:` in flies), or if its
/// name is the ID of such a gene in human, mouse or Arabidopsis.
pub fn is_mitochondrial(gene: &str) -> bool {
    let number = |prefix| gene.strip_prefix(prefix)?.split('.').next()?.parse::<u32>().ok();
    matches!(gene.as_bytes(), [b'M' | b'm', b'T' | b't', b'-' | b'.' | b':', ..])
        || number("ENSG").is_some_and(|number| HUMAN.contains(&number))
        || number("ENSMUSG").is_some_and(|number| matches!(number, 64336..=64372 | 65947))
        || number("ATMG").is_some()
}
