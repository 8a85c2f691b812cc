//! Which cell type follows which pattern, and how densely.

use cellmosaic_core::{Names, Result, Run, Stream, setting};
use rand::RngExt;
use rand::seq::{IndexedRandom, SliceRandom};
use rand_distr::{Distribution, Gamma};
use serde::{Deserialize, Serialize};

/// How the types of a simulation get their patterns and densities.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Design {
    /// Drawn at random by the rules of Kleshchevnikov et al. (2022), for any number of types. With 49 types there are 8
    /// ubiquitous types and 12 regional patterns, and other numbers keep those ratios. A quarter of the ubiquitous
    /// types and a fifth of those in each pattern have a high density, from Gamma(shape 14, rate 5); the rest have
    /// Gamma(shape 5, rate 5).
    #[default]
    Random,
    /// The patterns and densities that Viñas et al. (2023, GNN-C2L) used. It needs exactly 49 types, and assigns them
    /// in order.
    Paper,
}

impl Design {
    /// The number of types that the design needs; `None` if any will do.
    pub fn n_types(self) -> Option<usize> {
        (self == Self::Paper).then_some(PAPER.len())
    }
}

/// The subsets of types on which Viñas et al. (2023, GNN-C2L) report scores.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Subset {
    /// Found everywhere, at a high density.
    UbiquitousHigh,
    /// Found everywhere, at a low density.
    UbiquitousLow,
    /// Found in some regions, at a high density.
    RegionalHigh,
    /// Found in some regions, at a low density.
    RegionalLow,
}

impl Subset {
    /// The four subsets, in the order of Viñas et al.
    pub const ALL: [Self; 4] = [Self::UbiquitousHigh, Self::UbiquitousLow, Self::RegionalHigh, Self::RegionalLow];

    /// The abbreviation of Viñas et al., such as `RLCA` for regional, low cell abundance.
    pub fn name(self) -> &'static str {
        match self {
            Self::UbiquitousHigh => "UHCA",
            Self::UbiquitousLow => "ULCA",
            Self::RegionalHigh => "RHCA",
            Self::RegionalLow => "RLCA",
        }
    }
}

pub(super) struct TypePlan {
    /// Regional patterns are numbered first, then ubiquitous ones.
    pub(super) patterns: Vec<usize>,
    pub(super) density: f64,
    is_dense: bool,
}

/// A [`Design`] worked out for a number of types.
pub(super) struct Plan {
    pub(super) n_regional: usize,
    pub(super) n_ubiquitous: usize,
    pub(super) types: Vec<TypePlan>,
}

impl Plan {
    pub(super) fn new(design: Design, n_types: usize, run: &Run) -> Result<Self> {
        if design == Design::Random {
            return Ok(Self::random(n_types, &mut run.stream("design", 0)));
        }
        let expected = "49 for the paper's design; the random design takes any number";
        setting::require("number of cell types", n_types, n_types == PAPER.len(), expected)?;
        let types =
            PAPER.map(|(patterns, density, is_dense)| TypePlan { patterns: patterns.into(), density, is_dense });
        Ok(Self { n_regional: 12, n_ubiquitous: 8, types: types.into() })
    }

    fn random(n_types: usize, stream: &mut Stream) -> Self {
        let share_of = |count: usize, share: f64| (count as f64 * share).round() as usize;
        // One ubiquitous type at least, so that no spot is empty.
        let n_ubiquitous = share_of(n_types, 8.0 / 49.0).max(1);
        let n_regional = share_of(n_types, 12.0 / 49.0).max(2);
        let mut patterns: Vec<Vec<usize>> = (0..n_ubiquitous).map(|own| vec![n_regional + own]).collect();
        patterns.resize_with(n_types, || {
            let draws = 1 + (0..12).filter(|_| stream.random_bool(0.02)).count();
            let mut drawn: Vec<usize> = (0..draws).map(|_| stream.random_range(0..n_regional)).collect();
            drawn.sort_unstable();
            drawn.dedup();
            drawn
        });
        let mut dense: Vec<usize> = (0..share_of(n_ubiquitous, 0.25)).collect();
        for pattern in 0..n_regional {
            let members: Vec<usize> = (0..n_types).filter(|&index| patterns[index].contains(&pattern)).collect();
            dense.extend(members.sample(stream, share_of(members.len(), 0.2)));
        }
        let plan_type = |(index, patterns)| {
            let is_dense = dense.contains(&index);
            let densities = Gamma::new(if is_dense { 14.0 } else { 5.0 }, 0.2).expect("positive constants");
            TypePlan { patterns, density: densities.sample(stream), is_dense }
        };
        let mut types: Vec<TypePlan> = patterns.into_iter().enumerate().map(plan_type).collect();
        types.shuffle(stream);
        Self { n_regional, n_ubiquitous, types }
    }

    pub(super) fn subsets(&self, names: &Names) -> Vec<(Subset, Names)> {
        let subset_of = |plan: &TypePlan| match (plan.patterns[0] >= self.n_regional, plan.is_dense) {
            (true, true) => Subset::UbiquitousHigh,
            (true, false) => Subset::UbiquitousLow,
            (false, true) => Subset::RegionalHigh,
            (false, false) => Subset::RegionalLow,
        };
        let members = |subset| -> Names {
            names.iter().zip(&self.types).filter(|(_, plan)| subset_of(plan) == subset).map(|(name, _)| name).collect()
        };
        Subset::ALL.into_iter().map(|subset| (subset, members(subset))).filter(|(_, types)| !types.is_empty()).collect()
    }
}

/// The patterns, the density and whether it is a high one, as the original's seed gives them.
const PAPER: [(&[usize], f64, bool); 49] = [
    (&[2], 0.934032, false),
    (&[6, 8], 3.584911, true),
    (&[1], 0.661809, false),
    (&[8, 10], 0.759034, false),
    (&[9], 1.363876, false),
    (&[8, 9], 4.689548, true),
    (&[6], 0.773184, false),
    (&[8], 2.725949, true),
    (&[8], 1.672055, false),
    (&[10], 0.988135, false),
    (&[11], 2.550637, true),
    (&[5], 3.356571, true),
    (&[6], 0.360024, false),
    (&[10], 0.730590, false),
    (&[6], 2.259640, false),
    (&[9], 0.803014, false),
    (&[11], 1.396121, false),
    (&[2], 3.582583, true),
    (&[6], 2.999433, true),
    (&[4], 3.415391, true),
    (&[11], 2.105168, false),
    (&[5], 0.820080, false),
    (&[2], 1.032853, false),
    (&[1, 4], 0.894072, false),
    (&[0, 8], 1.258100, false),
    (&[3], 0.938917, false),
    (&[10], 1.414836, false),
    (&[10], 2.180668, true),
    (&[2, 3], 0.537888, false),
    (&[7], 0.643126, false),
    (&[0], 2.747651, true),
    (&[4, 10], 1.194840, false),
    (&[0], 1.047006, false),
    (&[4], 1.245179, false),
    (&[9], 1.592530, false),
    (&[4, 5, 8], 3.941847, true),
    (&[8], 1.592736, false),
    (&[6, 9], 1.015747, false),
    (&[4], 0.650412, false),
    (&[11], 0.527823, false),
    (&[7], 1.286100, false),
    (&[12], 1.174083, false),
    (&[13], 1.136027, false),
    (&[14], 1.194569, false),
    (&[15], 1.609595, false),
    (&[16], 0.670693, false),
    (&[17], 0.884061, false),
    (&[18], 2.535952, true),
    (&[19], 0.358302, false),
];
