//! The family of a known motif, which motif files give only through its id or name.

use super::Motif;

/// Families of plant transcription factors as the DAP-seq collection names them, and how their members' names start.
const FAMILIES: [(&str, &str); 22] = [
    ("AP2EREBP", "ERF DREB CBF RAP2 CRF DDF ESE ORA ABR1 DEAR AIL PLT TINY ABI4"),
    ("bZIP", "BZIP ABF AREB ABI5 GBF TGA HY5 HYH DPBF VIP1"),
    ("bHLH", "BHLH PIF MYC BIM BEE SPT ICE1"),
    ("BZR", "BZR BES1 BEH"),
    ("WRKY", "WRKY"),
    ("HSF", "HSF"),
    ("NAC", "NAC ANAC ATAF NST VND CUC NTL SND"),
    ("MYBrelated", "RVE LHY CCA1 EPR1 LCL TRB"),
    ("MYB", "MYB ATMYB"),
    ("C2C2dof", "DOF CDF DAG OBP COG1"),
    ("C2C2gata", "GATA"),
    ("C2H2", "ZAT IDD AZF STZ"),
    ("Homeobox", "ATHB HAT WOX HDG WUS"),
    ("ZFHD", "ZHD"),
    ("MADS", "AGL SEP SOC1 SVP FLC"),
    ("TCP", "TCP"),
    ("SBP", "SPL"),
    ("CAMTA", "CAMTA"),
    ("ARF", "ARF"),
    ("BBRBPC", "BPC"),
    ("G2like", "KAN PHL HHO HRS1 GLK"),
    ("Trihelix", "GT- GT1 GT2 GT3 GTL ASIL"),
];

impl Motif {
    /// The family of a plant transcription factor: from a DAP-seq id such as `bZIP_tnt.ABF2_col_m1`, or else from a
    /// name such as `WRKY33`.
    ///
    /// ```
    /// let motif = |id, name| cellmosaic_dna::Motif::from_counts(id, name, &[[1.0; 4]]);
    /// assert_eq!(motif("bZIP_tnt.ABF2_col_m1", "")?.family(), Some("bZIP"));
    /// assert_eq!(motif("MA1", "DREB1A")?.family(), Some("AP2EREBP"));
    /// assert_eq!(motif("MA2", "AT1G19040")?.family(), None);
    /// # Ok::<(), cellmosaic_dna::Error>(())
    /// ```
    pub fn family(&self) -> Option<&str> {
        let stated = ["_tnt.", "_ecoli."].iter().find_map(|mark| self.id().split_once(mark));
        let name = self.label().to_uppercase();
        let named = FAMILIES.iter().find(|(_, starts)| starts.split(' ').any(|start| name.starts_with(start)));
        stated.map(|(family, _)| family).or(named.map(|(family, _)| *family))
    }
}
