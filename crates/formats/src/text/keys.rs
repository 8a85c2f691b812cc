//! Telling the column of row names, and columns of annotations, from columns of values.

use super::line::Line;
use super::number::{is_missing, is_number};
use super::totals::is_total;
use crate::names::heading_key;

const GENE_HEADINGS: &str = "targetname gene genes geneid genename genesymbol symbol feature features featurename \
    featureid ensembl ensemblid ensemblgeneid";
const SPOT_HEADINGS: &str = "segmentdisplayname spot spots spotid barcode barcodes cell cells cellid cellbarcode \
    entityid bead beadbarcode bin bcwells";
const OTHER_HEADINGS: &str = "name names id index row rownames unnamed0 sample celltype type cluster";
/// Columns of numbers that stand beside the values of genes.
const GENE_FACTS: &str = "geneid entrez entrezid entrezgene entrezgeneid chr chrom chromosome start end strand length \
    genelength probename probeid probepool probedisplayname hugosymbol accessions genomebuild genomicposition \
    genomiccoordinates analytetype codeclass targetgroup";
/// Columns of numbers that stand beside the counts of spots.
const SPOT_FACTS: &str = "fov x y z xcoord ycoord intissue arrayrow arraycol pxlrowinfullres pxlcolinfullres imagerow \
    imagecol centerx centery xcentroid ycentroid numi ncounts ngene ngenes ngenesbycounts ncountrna nfeaturerna \
    ncountspatial nfeaturespatial percentmt area volume cluster seuratclusters leiden batch";

fn is_among(headings: &str, heading: &str) -> bool {
    let key = heading_key(heading);
    headings.split(' ').any(|known| known == key)
}

/// Whether a column with this heading holds the names of genes.
pub(crate) fn names_genes(heading: &str) -> bool {
    is_among(GENE_HEADINGS, heading)
}

/// Whether a column with this heading holds the names of spots or cells.
pub(crate) fn names_spots(heading: &str) -> bool {
    is_among(SPOT_HEADINGS, heading)
}

/// Whether a column with this heading may hold the names of the rows.
pub(super) fn names_rows(heading: &[u8]) -> bool {
    let heading = &String::from_utf8_lossy(heading);
    names_genes(heading) || names_spots(heading) || is_among(OTHER_HEADINGS, heading)
}

/// Whether a column of a table of signatures describes the rows, whatever it holds.
pub(crate) fn annotates_signatures(heading: &str) -> bool {
    // `Myeloid` and `BID` end in the same letters as `entrez_id` and `EntrezID`.
    let is_id = match heading.as_bytes() {
        [.., b'_' | b'.' | b' ', b'i' | b'I', b'd' | b'D'] | [.., b'a'..=b'z', b'I', b'd' | b'D'] => true,
        _ => heading.eq_ignore_ascii_case("id"),
    };
    is_id || is_total(heading) || is_among(GENE_FACTS, heading)
}

/// Whether a column of a table of counts describes the rows, whatever it holds.
pub(crate) fn annotates_counts(heading: &str) -> bool {
    // The filter spares most genes and barcodes of a wide table the look-up.
    !heading.contains(|letter: char| letter.is_ascii_digit())
        && (annotates_signatures(heading) || is_among(SPOT_FACTS, heading))
}

/// Whether a heading is one that R or pandas gives the row names of a table that it reads and saves again.
pub(super) fn is_made_up(headings: &[String], column: usize) -> bool {
    let count = |name: &str| headings.iter().filter(|heading| *heading == name).count();
    match headings[column].as_str() {
        "X" => {
            let is_axis = (count("Y") > 0 && count("X") == 1) || (count("y") > 0 && count("x") == 0);
            !is_axis && !headings[..column].contains(&headings[column])
        }
        heading => ["X.1", "...1", "index", "level_0"].contains(&heading) || heading.starts_with("Unnamed"),
    }
}

/// Whether these are 0, 1, 2, … or 1, 2, 3, ….
pub(super) fn count_up<'a>(cells: impl Iterator<Item = &'a [u8]> + Clone) -> bool {
    (0..=1).any(|first| cells.clone().zip(first..).all(|(cell, number)| cell == number.to_string().as_bytes()))
}

/// Whether a heading above the row names is surely a heading, and not the name of a first row.
pub(super) fn is_corner(heading: &str) -> bool {
    let key = heading_key(heading);
    let has_word = ["gene", "symbol", "cell", "spot", "type", "name"].iter().any(|word| key.contains(word));
    matches!(key.as_str(), "" | "x") || names_rows(heading.as_bytes()) || (has_word && !key.contains(char::is_numeric))
}

/// Whether most cells of a column start with a letter. Numbers with units or separators do not, and so get an error.
pub(super) fn holds_words(column: usize, lines: &[Line]) -> bool {
    let present = lines.iter().map(|line| line.cell(column)).filter(|cell| !is_missing(cell));
    let starts_with_letter = |cell: &[u8]| cell[0].is_ascii_alphabetic() && !cell.eq_ignore_ascii_case(b"inf");
    present.map(|cell| if starts_with_letter(cell) { 1 } else { -1 }).sum::<i64>() > 0
}

/// Where the name of a row comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Key {
    Column(usize),
    /// CosMx and SpatialCTD number cells afresh in each field of view; the name is `<number>_<field>`.
    InField {
        number: usize,
        field: usize,
    },
}

impl Key {
    /// `None` if the table has no names.
    pub(super) fn find(headings: &[String], lines: &[Line]) -> Option<Self> {
        let cells = |column: usize| lines.iter().map(move |line| line.cell(column));
        let is_numeric = |column: usize| cells(column).all(is_number);
        let is_unique = |column: usize| cells(column).collect::<std::collections::HashSet<_>>().len() == lines.len();
        let keys: Vec<String> = headings.iter().map(|heading| heading_key(heading)).collect();
        let headed = |key: &'static str| keys.iter().enumerate().filter(move |(_, k)| *k == key).map(|(c, _)| c);

        let number = headed("cellid").chain(headed("spotid")).find(|&column| is_numeric(column));
        if let (Some(number), Some(field)) = (number, headed("fov").find(|&column| is_numeric(column))) {
            return Some(Self::InField { number, field });
        }
        if let Some(column) = headed("targetname").chain(headed("segmentdisplayname")).next() {
            return Some(Self::Column(column));
        }
        let first = (0..headings.len()).find(|&c| !headings[c].is_empty() || cells(c).any(|cell| !cell.is_empty()))?;
        let is_named = |&column: &usize| names_genes(&headings[column]) || names_spots(&headings[column]);
        // A gap among measurements does not make them names.
        let has_text = !cells(first).all(|cell| is_number(cell) || is_missing(cell));
        let column = if is_named(&first) || (has_text && is_unique(first)) {
            Some(first)
        } else {
            let is_id = keys[first].is_empty() || keys[first].ends_with("id") || names_rows(keys[first].as_bytes());
            let named = (first..headings.len()).filter(is_named).find(|&c| is_unique(c) || !is_id);
            let worded = || (first..headings.len()).find(|&column| holds_words(column, lines) && is_unique(column));
            let may_name = has_text || is_made_up(headings, first);
            named.or(is_id.then_some(first)).or_else(worded).or(may_name.then_some(first))
        };
        column.map(Self::Column)
    }

    pub(super) fn uses(self, column: usize) -> bool {
        match self {
            Self::Column(key) => key == column,
            Self::InField { number, field } => number == column || field == column,
        }
    }
}
