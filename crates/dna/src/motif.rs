//! Motifs: from counts to probabilities to weights.

mod family;
mod files;
mod logo;

pub use files::{read_motifs, write_meme};
#[doc(hidden)]
pub use logo::letter_track;

use cellmosaic_core::Stream;
use cellmosaic_files::quote;
use rand::seq::SliceRandom;

use crate::sequences::LETTERS;
use crate::{Error, Result};

/// The most positions of a motif or a kernel.
#[doc(hidden)]
pub const WIDEST_MOTIF: usize = 200;

/// The pseudo-count and background that turn a motif's counts n into probabilities p = (n + α q) / (Σ n + α) and
/// weights log₂(p / q).
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prior {
    /// The total pseudocount α. Default 1. With 0, a base that was never seen has a weight of −∞.
    pub pseudocount: f64,
    /// The background frequencies q of A, C, G and T. Uniform by default.
    pub background: [f64; 4],
}

impl Default for Prior {
    fn default() -> Self {
        Self { pseudocount: 1.0, background: [0.25; 4] }
    }
}

/// A position frequency matrix: the counts of A, C, G and T at each position of a binding site.
///
/// ```
/// use cellmosaic_dna::{Motif, Prior};
///
/// let motif = Motif::from_counts("MA1", "example", &[[8.0, 1.0, 1.0, 0.0]])?;
/// assert_eq!(motif.probabilities(Prior::default())[0][0], 0.75);
/// assert_eq!(motif.weights(Prior::default())[0][0], 3_f64.log2());
/// assert!((motif.information(Prior::default())[0] - 0.852).abs() < 1e-3);
/// # Ok::<(), cellmosaic_dna::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Motif {
    id: String,
    name: String,
    shares: Vec<[f64; 4]>,
    /// Each position's own count; they differ within real files.
    totals: Vec<f64>,
}

impl Motif {
    /// A motif from the counts of A, C, G and T at each position. A position without counts is taken as uniform.
    ///
    /// # Errors
    /// If there are no positions or over 200, or a count is negative or not finite.
    pub fn from_counts(id: impl Into<String>, name: impl Into<String>, counts: &[[f64; 4]]) -> Result<Self> {
        let id = id.into();
        let totals: Vec<f64> = counts.iter().map(|position| position.iter().sum()).collect();
        if !(1..=WIDEST_MOTIF).contains(&counts.len()) {
            return Err(Error::data(
                format!("the motif {} has {} positions", quote(&id), counts.len()),
                "give 1 to 200",
            ));
        }
        if let Some(count) = counts.iter().flatten().chain(&totals).find(|count| !(count.is_finite() && **count >= 0.0))
        {
            return Err(Error::data(
                format!("the motif {} holds {count}", quote(&id)),
                "give finite counts, 0 or more",
            ));
        }
        let shares =
            |(counts, &total): (&[f64; 4], &f64)| counts.map(|count| if total > 0.0 { count / total } else { 0.25 });
        Ok(Self { id, name: name.into(), shares: counts.iter().zip(&totals).map(shares).collect(), totals })
    }

    /// A motif from each position's base frequencies among `sites` binding sites. The frequencies are kept exactly as
    /// given.
    ///
    /// # Errors
    /// As [`from_counts`](Self::from_counts), or if a position does not sum to 1 within 0.05.
    pub fn from_shares(
        id: impl Into<String>,
        name: impl Into<String>,
        shares: &[[f64; 4]],
        sites: f64,
    ) -> Result<Self> {
        let motif = Self::from_counts(id, name, shares)?;
        cellmosaic_core::setting::positive("nsites", sites)?;
        if let Some(position) = motif.totals.iter().position(|total| (total - 1.0).abs() > 0.05) {
            let (id, total) = (quote(&motif.id), motif.totals[position]);
            return Err(Error::data(
                format!("position {} of {id} sums to {total}", position + 1),
                "give probabilities",
            ));
        }
        Ok(Self { shares: shares.into(), totals: vec![sites; shares.len()], ..motif })
    }

    /// Its id.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Its name, which may be empty and need not be unique.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its name, or its id if it has none.
    #[doc(hidden)]
    pub fn label(&self) -> &str {
        if self.name.is_empty() { &self.id } else { &self.name }
    }

    /// The number of positions.
    pub fn width(&self) -> usize {
        self.shares.len()
    }

    /// The number of binding sites, taken as the largest total count of any position.
    pub fn sites(&self) -> f64 {
        self.totals.iter().copied().fold(0.0, f64::max)
    }

    /// Each position's frequencies of A, C, G and T, with no pseudo-count.
    pub fn shares(&self) -> &[[f64; 4]] {
        &self.shares
    }

    /// The position probability matrix.
    pub fn probabilities(&self, prior: Prior) -> Vec<[f64; 4]> {
        let smoothed = |(shares, &total): (&[f64; 4], &f64)| {
            let kept = if total > 0.0 { total / (total + prior.pseudocount) } else { 0.0 };
            std::array::from_fn(|base| prior.background[base] + kept * (shares[base] - prior.background[base]))
        };
        self.shares.iter().zip(&self.totals).map(smoothed).collect()
    }

    /// The position weight matrix, in bits.
    pub fn weights(&self, prior: Prior) -> Vec<[f64; 4]> {
        let weights = |shares: [f64; 4]| std::array::from_fn(|base| (shares[base] / prior.background[base]).log2());
        self.probabilities(prior).into_iter().map(weights).collect()
    }

    /// Each position's information content, in bits.
    pub fn information(&self, prior: Prior) -> Vec<f64> {
        let term =
            |(share, background): (f64, f64)| if share > 0.0 { share * (share / background).log2() } else { 0.0 };
        let bits = |shares: [f64; 4]| shares.into_iter().zip(prior.background).map(term).sum();
        self.probabilities(prior).into_iter().map(bits).collect()
    }

    /// The consensus sequence: the most frequent base at each position.
    pub fn consensus(&self) -> String {
        let best =
            |shares: &[f64; 4]| (1..4).fold(0, |best, base| if shares[base] > shares[best] { base } else { best });
        self.shares.iter().map(|shares| LETTERS[best(shares)]).collect()
    }

    /// The motif's reverse complement.
    #[must_use]
    pub fn reverse_complement(&self) -> Self {
        let mut other = self.clone();
        other.shares.as_flattened_mut().reverse();
        other.totals.reverse();
        other
    }

    /// The motif without the positions at its ends whose information content is below `least_bits`; `None` if none is
    /// left.
    pub fn trimmed(&self, least_bits: f64) -> Option<Self> {
        let (bits, informative) = (self.information(Prior::default()), |bits: &f64| *bits >= least_bits);
        Some(self.part(bits.iter().position(informative)?..bits.iter().rposition(informative)? + 1))
    }

    /// The `width` positions in a row that hold the most information, or all if there are no more.
    #[doc(hidden)]
    pub fn narrowed(&self, width: usize) -> Self {
        let width = width.min(self.width());
        let sums: Vec<f64> = self.information(Prior::default()).windows(width).map(|bits| bits.iter().sum()).collect();
        let start = (0..sums.len()).fold(0, |best, start| if sums[start] > sums[best] { start } else { best });
        self.part(start..start + width)
    }

    /// A decoy of the same bases in another order. Each position stays as sharp as it was, and takes the ranking of
    /// the four bases from another.
    #[doc(hidden)]
    pub fn shuffled(&self, stream: &mut Stream) -> Self {
        let ranking = |shares: &[f64; 4]| {
            let mut bases = [0, 1, 2, 3];
            bases.sort_by(|&one, &other| shares[one].total_cmp(&shares[other]));
            bases
        };
        let mut rankings: Vec<[usize; 4]> = self.shares.iter().map(ranking).collect();
        rankings.shuffle(stream);
        let mut decoy = self.clone();
        for ((shuffled, shares), other) in decoy.shares.iter_mut().zip(&self.shares).zip(rankings) {
            other.into_iter().zip(ranking(shares)).for_each(|(to, from)| shuffled[to] = shares[from]);
        }
        decoy
    }

    #[doc(hidden)]
    pub fn named_by_consensus(self) -> Self {
        Self { name: self.consensus(), ..self }
    }

    fn part(&self, positions: std::ops::Range<usize>) -> Self {
        Self { shares: self.shares[positions.clone()].into(), totals: self.totals[positions].into(), ..self.clone() }
    }
}
