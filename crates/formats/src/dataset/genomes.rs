//! Genes that were counted on a reference of several genomes, and so are named like `mm10___Xkr4`.

use cellmosaic_core::Names;

use crate::column::Cells;
use crate::{Column, Frame};

/// Each is followed by a digit in the name of an assembly.
const ASSEMBLIES: [&str; 11] = ["grch", "grcm", "grcz", "grcr", "hg", "mm", "rn", "rnor", "mratbn", "dm", "danrer"];

pub(crate) struct Genomes {
    pub(super) names: Vec<String>,
    /// `None` for a gene with no prefix, such as a reporter that was added.
    of_gene: Vec<Option<usize>>,
}

impl Genomes {
    /// `None` unless most genes start with the name of an assembly, or with what their column `genome` says.
    pub(crate) fn of(genes: &Frame) -> Option<Self> {
        let column = genes.column("genome");
        let stated = |gene: usize| {
            let (name, genome) = (&genes.rows[gene], column?.label(gene)?);
            name.strip_prefix(&*genome)?.starts_with('_').then(|| &name[..genome.len()])
        };
        let prefix = |gene: usize| stated(gene).or_else(|| Some(genes.rows[gene].split_once('_')?.0));
        let is_assembly = |prefix: &str| {
            let stem = prefix.split(|letter: char| letter.is_ascii_digit()).next().filter(|stem| *stem != prefix);
            stem.is_some_and(|stem| ASSEMBLIES.iter().any(|known| stem.eq_ignore_ascii_case(known)))
        };
        let all = 0..genes.rows.len();
        let known = all.clone().filter(|&gene| stated(gene).is_some() || prefix(gene).is_some_and(is_assembly));
        if 2 * known.count() <= all.len() {
            return None;
        }
        let (names, _) = Names::from_iter(all.clone().filter_map(prefix)).distinct();
        let lookup = names.lookup();
        Some(Self { of_gene: all.map(|gene| Some(lookup[prefix(gene)?])).collect(), names: names.to_vec() })
    }

    pub(crate) fn has(&self, genome: &str) -> bool {
        self.names.iter().any(|name| name == genome)
    }

    pub(crate) fn only(&self) -> Option<&str> {
        if let [only] = self.names.as_slice() { Some(only) } else { None }
    }

    /// Takes the prefix of `genome` off the names and IDs of `genes`, and gives the places of those of no other genome.
    pub(crate) fn choose(&self, genes: &mut Frame, genome: &str) -> Vec<usize> {
        let bare = |name: &str| {
            let rest = name.strip_prefix(genome).filter(|rest| rest.starts_with('_'));
            rest.map_or(name, |rest| rest.trim_start_matches('_')).to_owned()
        };
        genes.rows = genes.rows.iter().map(|name| bare(name)).collect();
        for (_, column) in genes.columns.iter_mut().filter(|(_, column)| !matches!(column.cells, Cells::Numbers(_))) {
            *column =
                Column::from_labels(Names::from_iter(column.labels().map(|label| bare(&label.unwrap_or_default()))));
        }
        let is_kept = |&gene: &usize| self.of_gene[gene].is_none_or(|own| self.names[own] == genome);
        (0..self.of_gene.len()).filter(is_kept).collect()
    }
}
