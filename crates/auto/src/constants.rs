//! The constants of the model. The symbols are those of `method.md`.

macro_rules! constants {
    ($($(#[$docs:meta])* $name:ident = $default:literal,)*) => {
        #[derive(Clone, Debug, PartialEq)]
        pub(crate) struct Constants {
            $($(#[$docs])* pub(crate) $name: f64,)*
        }

        impl Default for Constants {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }

        #[cfg(feature = "tuning")]
        impl Constants {
            pub(crate) fn by_name(&mut self) -> Vec<(&'static str, &mut f64)> {
                vec![$((stringify!($name), &mut self.$name),)*]
            }
        }
    };
}

constants! {
    /// The fraction of the mean profile added to every signature, so that no gene is impossible.
    floor = 0.002,
    /// The marker genes of each type.
    markers = 170.0,
    /// The fraction of a type's RNA above which a higher level makes a gene no better a marker.
    marker_level = 0.001,
    /// The least proportion of a type whose markers are ranked by their level in the reference, not on the slide.
    rarest_type = 0.005,
    /// The variance, over that of the last principal component, from which a component is a direction of variation.
    state_gap = 1.5,
    /// The states that a type gains for each such direction.
    states_per_direction = 5.0,
    /// The cells' worth of its type's mean that is added to each state.
    state_shrinkage = 4.0,

    /// A gene's weight is halved at the mean gene's total over this.
    abundance_weight = 0.17,
    /// It is halved where the squared relative error of its reference mean is 1 over this.
    sampling_weight = 5.0,
    /// The exponent of its specificity.
    specificity_power = 0.5,
    /// The exponent, negated, of its dispersion about the fit.
    dispersion_power = 0.42,
    /// The overdispersion at which the allowances for an inexact model are at half strength.
    half_excess = 0.1,

    /// The pseudo-count of the prior on a gene factor *m*, times *s*², over the mean gene's total.
    gene_prior = 0.2,
    /// The pseudo-count of the prior on a gene-by-type factor *d*, over the gene's weighted total.
    type_prior = 0.45,
    /// That prior is halved where the squared relative error of the reference mean is 1 over this.
    type_prior_sampling = 30.0,
    /// The rate of the exponential prior on the counts of a slide's own programme.
    programme_penalty = 0.06,
    /// The pull of the programme's share of a spot towards its mean on the slide, beside the pull of the counts.
    programme_steadiness = 0.3,

    /// The pseudo-count of the Dirichlet prior on a spot's proportions, over their concentration about it.
    neighbour_prior = 1.6,
    /// The weight of the neighbours, over the regression slope of spots on them.
    neighbour_weight = 0.8,

    /// The least RNA of a cell under an inexact model, over the median type's.
    least_size = 0.28,
    /// How far the exponent of the reference's RNA per cell falls from 1, across platforms or with one cell a spot.
    size_doubt = 0.7,
    /// The prior variance of a type's log size, when *s* is 1.
    size_variance = 0.1,
    /// Cells grow as this power of a spot's RNA; the rest of its variation is in detection.
    depth_power = 0.7,
    /// The most cells that a spot is guessed to hold from the scatter of its proportions.
    usual_cells = 10.0,

    /// The independent pieces of a whole cell.
    pieces = 1.65,
    /// Cells are half believed to be whole where the least concentration of a type is their number over this.
    evenness = 0.72,
    /// The dispersion φ of the negative binomial number of pieces.
    clumping = 0.16,
    /// The prior mean of a type's total leak into the others, when *s* is 1.
    leak = 0.9,
    /// The pseudo-count of that prior, over the cells of a mean type.
    leak_prior = 0.002,
    /// The fraction of its leak that a type's own estimate lacks.
    leak_lost = 0.45,
    /// The variance of the root of a type's estimated pieces, where it is present.
    present_noise = 0.17,
    /// The same where it is absent.
    absent_noise = 0.04,
    /// What counting noise adds to both, over the type's standard error.
    counting_noise = 0.12,
    /// What each leaked piece adds to both.
    leak_noise = 0.06,
    /// The weight of the estimate before the hurdle model, beside its posterior mean.
    unshrunk = 0.25,

    /// The variance of a proportion's root, times the cells in the spot, from cells differing among themselves.
    cell_error = 0.083,
    /// Its variance from a mismatched reference, over the root of the type's mean proportion.
    misfit_error = 0.021,
    /// Its variance from counting noise, over the proportion's standard error.
    counting_error = 0.36,
    /// How much further an interval reaches down than up, in roots.
    downward_reach = 1.68,
    /// The estimated cells at which a minor type is as likely present as absent.
    presence_cells = 0.55,
}
