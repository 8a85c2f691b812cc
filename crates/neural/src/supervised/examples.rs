//! Spots of known composition: where they come from, and how some are held back to judge a network.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Convergence, Error, Estimate, Fit, LabelledSpots, Matched, Names, Note, NoteKind};
use cellmosaic_core::{Result, Run, Spots, setting};
use cellmosaic_eval::mixtures::Mixtures;
use cellmosaic_train::Epoch;
use rand::seq::SliceRandom;

/// The fewest and the most spots that a network learns from.
pub(super) const LEAST_EXAMPLES: usize = 10;
pub(super) const MOST_EXAMPLES: usize = 100_000;

/// Spots with their true shares.
pub(super) struct Examples {
    pub(super) spots: Spots,
    /// Types × spots.
    pub(super) shares: DMatrix<f64>,
}

impl Examples {
    pub(super) fn of_mixtures(mixtures: &LabelledSpots) -> Self {
        Self { spots: mixtures.spots().clone(), shares: mixtures.truth().row_shares().values().transpose() }
    }

    /// Those of `labelled` that lie on the tissue, have a count in `genes` and hold one of `types`.
    pub(super) fn given(labelled: &LabelledSpots, genes: &Names, types: &Names, notes: &mut Vec<Note>) -> Result<Self> {
        let (spots, truth) = (labelled.spots(), labelled.truth());
        let columns: Vec<Option<usize>> = types.iter().map(|name| truth.columns().position(name)).collect();
        if columns.iter().all(Option::is_none) {
            types.locate(truth.columns(), "cell types of the reference")?;
        }
        let is_stray = |&column: &usize| !columns.contains(&Some(column)) && truth.values().column(column).sum() > 0.0;
        let strays = truth.columns().select(&Vec::from_iter((0..truth.columns().len()).filter(is_stray)));
        notes.extend(
            Note::warning(NoteKind::TypesLeftOut, "types of the labelled spots that the reference lacks, left out")
                .about(&strays),
        );

        let known = |index: usize, spot| columns[index].map_or(0.0, |column| truth.values()[(spot, column)]);
        let amounts = DMatrix::from_fn(types.len(), spots.len(), known);
        let genes = spots.counts().genes().locate(genes, "genes of the labelled spots")?;
        let depths = spots.counts().select_genes(&genes).row_totals();
        let is_usable =
            |&spot: &usize| spots.on_tissue()[spot] && depths[spot] > 0.0 && amounts.column(spot).sum() > 0.0;
        let (usable, unusable): (Vec<usize>, Vec<usize>) = (0..spots.len()).partition(is_usable);
        let message = "labelled spots off the tissue, or with no count or no cell, left out";
        notes.extend(Note::info(NoteKind::SpotsLeftOut, message).about(&spots.names().select(&unusable)));
        let mut shares = amounts.select_columns(&usable);
        shares.column_iter_mut().for_each(|mut spot| spot /= spot.sum());
        Ok(Self { spots: spots.select(&usable, &genes), shares })
    }
}

/// The design of `count` mixtures as deep as the `target` spots, and with their cell numbers unless `cells` are given.
pub(super) fn mixtures_like(target: &Spots, count: usize, cells: Option<[usize; 2]>) -> Mixtures {
    let like = Mixtures::like(target);
    let [least_cells, most_cells] = cells.unwrap_or([like.least_cells, like.most_cells]);
    Mixtures { spots: count, least_cells, most_cells, ..like }
}

/// Checks the settings of [`mixtures_like`].
pub(super) fn check_mixtures(count: usize, cells: Option<[usize; 2]>) -> Result<()> {
    setting::within("mixtures", count, LEAST_EXAMPLES..=MOST_EXAMPLES)?;
    let Some([least, most]) = cells else { return Ok(()) };
    let holds = 1 <= least && least <= most && most <= Mixtures::MOST_CELLS;
    let expected = format_args!("the fewest and then the most cells, from 1 to {}", Mixtures::MOST_CELLS);
    setting::require("cells", format_args!("{least},{most}"), holds, expected)
}

/// The true shares of some rows of a network's output.
pub(super) struct Labels {
    pub(super) rows: Vec<usize>,
    /// Types × those rows.
    pub(super) shares: DMatrix<f64>,
}

impl Labels {
    /// Labels for the first rows, one for each column of `shares`.
    pub(super) fn first(shares: DMatrix<f64>) -> Self {
        Self { rows: (0..shares.ncols()).collect(), shares }
    }

    /// Deals the labels at random into those for training and the `share` for validation, neither of them empty.
    pub(super) fn split(&self, share: f64, run: &Run) -> [Self; 2] {
        let mut order = Vec::from_iter(0..self.rows.len());
        order.shuffle(&mut run.stream("validation", 0));
        let held = ((share * order.len() as f64) as usize).clamp(1, order.len() - 1);
        let (validation, training) = order.split_at_mut(held);
        [training, validation].map(|places| {
            places.sort_unstable();
            Self {
                rows: places.iter().map(|&place| self.rows[place]).collect(),
                shares: self.shares.select_columns(&*places),
            }
        })
    }

    /// The root mean squared error of types × rows `predicted` shares.
    pub(super) fn error(&self, predicted: &DMatrix<f64>) -> f64 {
        (predicted.select_columns(&self.rows) - &self.shares).norm() / (self.shares.len() as f64).sqrt()
    }

    /// The error of giving every row the mean shares.
    pub(super) fn spread(&self) -> f64 {
        self.shares.column_variance().mean().max(0.0).sqrt()
    }
}

/// How training went, as the held-back examples tell it.
pub(super) struct Validation {
    /// The validation error of the network that is used, and that of a constant guess.
    pub(super) error: f64,
    pub(super) spread: f64,
    pub(super) steps: usize,
    pub(super) trace: Vec<(usize, f64)>,
}

impl Validation {
    /// From the `history` of epochs of `steps_each` steps.
    pub(super) fn new(error: f64, validation: &Labels, history: &[Epoch], steps_each: usize) -> Self {
        let trace = history.iter().zip(1..).map(|(epoch, done)| (done * steps_each, epoch.validation)).collect();
        Self { error, spread: validation.spread(), steps: history.len() * steps_each, trace }
    }

    /// The fit of types × spots `shares`. It counts as converged if the network beat a constant guess.
    pub(super) fn finish<E>(
        self,
        method: &'static str,
        matched: &Matched,
        shares: &DMatrix<f64>,
        extras: E,
    ) -> Result<Fit<E>> {
        /// Where the examples are all alike, nothing beats a constant guess, and an error this small will do.
        const NEGLIGIBLE: f64 = 0.01;
        let Self { error, spread, steps, trace } = self;
        let convergence = Convergence { converged: error < spread.max(NEGLIGIBLE), steps, trace };
        let mut fit = matched.finish(method, Estimate::cell_weights(shares.transpose()), convergence, extras)?;
        let message = format!("the RMSE on held-out examples is {error:.4}, and that of a constant guess {spread:.4}");
        fit.notes.push(if fit.convergence.converged {
            Note::info(NoteKind::Summary, message)
        } else {
            Note::warning(
                NoteKind::Unsuitable,
                format!("{message}; give more examples, more epochs or another learning rate"),
            )
        });
        Ok(fit)
    }
}

/// Puts the name of `method` on a divergence in the training loop.
pub(super) fn blame(method: &'static str) -> impl Fn(Error) -> Error {
    move |error| match error {
        Error::Diverged { step, .. } => Error::Diverged { method, step },
        other => other,
    }
}
