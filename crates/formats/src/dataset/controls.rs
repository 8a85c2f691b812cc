//! Telling genes from negative controls and other features.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Controls, Counts, Groups, Names};

use crate::Frame;

/// The column of `var` that says which probes measure a gene's background.
pub(crate) const PROBE_POOL: &str = "probe_pool";
/// A column of `obs` named this, then a pool, holds the counts of that pool's negative probe.
pub(crate) const PROBE_PREFIX: &str = "neg_probe_";

const PROBE_NAMES: [&str; 5] = ["negcontrolprobe", "negprb", "negprobe", "negative probe", "antisense_"];
const CODEWORD_NAMES: [&str; 6] =
    ["negcontrolcodeword", "unassignedcodeword", "systemcontrol", "falsecode", "blank-", "blank_"];
const OTHER_NAMES: [&str; 3] = ["deprecatedcodeword", "intergenic_region_", "__"];
/// The reads that STAR and old versions of htseq-count give to no gene. Later ones start these with `__`.
const SUMMARY_ROWS: &str = "n_unmapped n_multimapping n_nofeature n_ambiguous no_feature ambiguous too_low_aqual \
    not_aligned alignment_not_unique";

/// What a column of a matrix measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Gene,
    /// A probe with no target.
    Probe,
    /// A barcode with no probe.
    Codeword,
    Other,
}

impl Role {
    /// By 10x's feature type or GeoMx's class where there is one, and by name.
    pub(crate) fn of_each(features: &Frame) -> Vec<Self> {
        // CELLxGENE uses `feature_type` for biotypes, all of which are genes.
        let biotyped = features.column("feature_type").filter(|types| types.labels().flatten().any(|t| t == GENES));
        let types = features.column("feature_types").or(biotyped);
        let classes = features.column("CodeClass");
        let is_negative =
            |row| classes.and_then(|classes| classes.label(row)).is_some_and(|c| c.starts_with("Negative"));
        let role = |(row, name): (usize, &String)| match types.and_then(|types| types.label(row)).as_deref() {
            _ if is_negative(row) => Self::Probe,
            Some("Negative Control Probe") => Self::Probe,
            Some("Negative Control Codeword" | "Unassigned Codeword" | "Blank Codeword") => Self::Codeword,
            Some(kind) if !is_expression(kind) => Self::Other,
            _ => Self::named(name),
        };
        features.rows.iter().enumerate().map(role).collect()
    }

    pub(crate) fn named(name: &str) -> Self {
        let name = name.to_ascii_lowercase();
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let numbered = |stem| name.strip_prefix(stem).is_some_and(|number: &str| number.parse::<u32>().is_ok());
        if starts(&PROBE_NAMES) || numbered("negative") {
            Self::Probe
        } else if starts(&CODEWORD_NAMES) || numbered("blank.") {
            Self::Codeword
        } else if starts(&OTHER_NAMES) || (name.len() > 8 && SUMMARY_ROWS.split(' ').any(|row| row == name)) {
            Self::Other
        } else {
            Self::Gene
        }
    }
}

const GENES: &str = "Gene Expression";

/// Whether 10x has such a type of feature.
pub(crate) fn is_tenx_type(label: &str) -> bool {
    matches!(label, GENES | "Peaks" | "Custom" | "Protein Expression") || label.ends_with(" Capture")
}

fn is_expression(feature_type: &str) -> bool {
    let feature_type = feature_type.to_ascii_lowercase();
    feature_type.starts_with("gene") || matches!(feature_type.as_str(), "gex" | "rna" | "expression")
}

/// Puts probes and genes in their pools, or all in one if some gene's pool is unknown or has no probe.
pub(super) fn pooled(
    counts: Counts,
    probe_pools: Option<Groups>,
    gene_pools: Option<Groups>,
    genes: usize,
) -> Controls {
    match (probe_pools, gene_pools) {
        (Some(probe_pools), Some(gene_pools)) if probe_pools.names().locate(gene_pools.names(), "pools").is_ok() => {
            Controls { counts, probe_pools, gene_pools }
        }
        _ => Controls::one_pool(counts, genes),
    }
}

/// The probes kept in columns of `obs`, and the pool of each.
pub(super) fn probes_in(obs: &Frame) -> Option<(Counts, Groups)> {
    let names: Names = obs.columns().map(|(name, _)| name).filter(|name| name.starts_with(PROBE_PREFIX)).collect();
    let columns: Vec<Vec<f64>> = names.iter().map(|name| obs.numbers(name).ok()).collect::<Option<_>>()?;
    let values = DMatrix::from_vec(obs.rows.len(), names.len(), columns.concat());
    let counts = (!names.is_empty()).then(|| Counts::from_dense(&values, &obs.rows, &names))?.ok()?;
    Some((counts, Groups::from_labels(names.iter().map(|name| &name[PROBE_PREFIX.len()..]))))
}
