//! The constants of the method.

use cellmosaic_core::{Result, setting};
use serde::{Deserialize, Serialize};

/// No constant has a use beyond this, and larger ones could overflow single precision.
const LARGEST: f64 = 1000.0;

macro_rules! constants {
    ($($(#[$docs:meta])* $name:ident = $default:literal,)*) => {
        /// The constants of [`Auto`](crate::Auto). They are public so that they can be studied; a fit needs no tuning.
        ///
        /// Each is a number from 0 to 1000. The symbols are those of the [method's page](crate::Auto#the-model).
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct Constants {
            $($(#[$docs])* #[doc = concat!("Default: ", stringify!($default), ".")] pub $name: f64,)*
        }

        impl Default for Constants {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        impl Constants {
            pub(crate) fn check(&self) -> Result<()> {
                $(setting::within(stringify!($name), self.$name, 0.0..=LARGEST)?;)*
                Ok(())
            }
        }
    };
}

constants! {
    /// The share of the mean profile added to every signature, so that no gene is impossible.
    floor = 0.005,
    /// The cells' worth of its type's mean that is added to each state.
    state_shrinkage = 4.0,
    /// The F statistic between the reference's types at which a gene gets half its weight.
    half_weight_f = 3.0,
    /// The squared coefficient of variation that caps the weight of abundant genes.
    gene_noise = 0.01,
    /// The exponent of a gene's signal share in its weight.
    signal_power = 1.0,
    /// The spread *s* from which the bulk's gene factors start to be believed.
    least_spread = 0.15,
    /// The counts that hold a gene-by-type factor at 1, as a share of the gene's own.
    type_anchor = 0.1,
    /// The further counts that hold it at 1, as a share of the mean gene's.
    type_anchor_mean = 0.1,
    /// The counts that hold a gene factor at its bulk value, as a share of the gene's own, when *s* is 1.
    gene_anchor = 0.27,
    /// The strength of the prior, as a share of what the scatter about it implies.
    prior_strength = 0.5,
    /// How fast the prior grows with depth on an overdispersed slide.
    prior_growth = 0.004,
    /// The share of a skewed type's lowest decile that is taken for background.
    background_decile = 0.9,
    /// The share of what a type's variance is too small to allow that is taken for background, across platforms.
    background_variance = 1.0,
    /// The spread *s* at which half of the background is believed.
    background_spread = 0.15,
    /// The least RNA of a cell on an overdispersed slide, as a share of the median type's.
    least_size = 0.25,
    /// How far the exponent of RNA per cell falls from 1 across platforms.
    size_doubt = 0.5,
    /// How far that exponent falls, times the root of the cells in a spot, on an overdispersed slide.
    size_scatter = 1.0,
    /// The part of a cell at which an estimate is halved, where counting noise alone is the error.
    fragment = 0.5,
    /// The same on an overdispersed slide.
    fragment_overdispersed = 0.08,
    /// The most standard errors at which an estimate is halved.
    fragment_errors = 3.0,
    /// The variance of a share's root, times the cells in the spot, from cells differing among themselves.
    cell_error = 0.15,
    /// Its variance from a mismatched reference, over the root of the type's mean share.
    misfit_error = 0.018,
    /// Its variance from counting noise, over the share's standard error.
    counting_error = 0.34,
    /// How much further an interval reaches down than up, in roots.
    downward_reach = 1.75,
    /// The estimated cells at which a minor type is as likely present as absent.
    presence_cells = 0.8,
    /// The part of a type's mean share that may be in a spot unseen.
    presence_unseen = 0.1,
}
