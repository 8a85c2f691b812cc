//! The names that instruments give their files.

use crate::Format;

/// An instrument whose tables are known by words in their names.
pub(super) struct Platform {
    pub(super) format: Format,
    pub(super) counts: &'static str,
    pub(super) positions: &'static [&'static str],
}

pub(super) const PLATFORMS: [Platform; 7] = [
    Platform { format: Format::Cosmx, counts: "exprmat_file", positions: &["metadata_file"] },
    Platform { format: Format::Merscope, counts: "cell_by_gene", positions: &["cell_metadata"] },
    Platform { format: Format::Slideseq, counts: "mappeddge", positions: &["beadlocations"] },
    Platform { format: Format::Slideseq, counts: "digital_expression", positions: &["bead_locations"] },
    Platform { format: Format::Geomx, counts: "targetcountmatrix", positions: &["segmentproperties"] },
    Platform { format: Format::Geomx, counts: "probecountmatrix", positions: &["segmentproperties"] },
    Platform { format: Format::Spatialctd, counts: "spot_gene_expression", positions: &["spot_location"] },
];

/// The names of 10x matrices, the preferred first.
pub(super) const TENX_MATRICES: [&str; 7] = [
    "filtered_feature_bc_matrix",
    "filtered_feature_cell_matrix",
    "cell_feature_matrix",
    "filtered_gene_bc_matrices",
    "raw_feature_bc_matrix",
    "raw_feature_cell_matrix",
    "raw_gene_bc_matrices",
];
