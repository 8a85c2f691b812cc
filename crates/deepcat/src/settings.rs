//! The shape of a network and how it is trained.

use cellmosaic_core::setting::{self, require, within};
use cellmosaic_dna::motif::WIDEST_MOTIF;
use cellmosaic_train::{Optimizer, RateSchedule, Training};
use serde::{Deserialize, Serialize};

use crate::Result;

/// How the two DNA strands are used.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Strands {
    /// Only the given strand is scanned.
    Forward,
    /// Each kernel scans both strands, and each window keeps the higher score.
    Shared,
    /// Reverse complements are added to the training set, and a prediction is the mean of the two strands'
    /// probabilities.
    Augmented,
}

/// The output head, which maps the features z to each task's logit. A *tower* is a small network that serves one
/// k-means cluster of tasks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Head {
    /// One linear layer on z for all tasks.
    Shared,
    /// tower(z), where a tower is a ReLU layer followed by a linear layer.
    Towers,
    /// tower(σ(G z + g) ⊙ z), with a gate for each tower.
    GatedTowers,
    /// A mixture of experts, tower(Σ πⱼ eⱼ), with experts eⱼ = ReLU(Bⱼ z + cⱼ) and one gate π = softmax(G z + g).
    Experts,
    /// A multi-gate mixture of experts, in which each tower has its own gate (Ma et al. 2018).
    MultiGate,
}

/// DeepCAT: a convolution finds motifs, and self-attention relates them (Venegas 2024, *Integrative Learning of
/// Cellular Systems and Networks*, chapter 3).
///
/// 1. Each kernel scans the one-hot sequence, and its scores are max-pooled over windows of `pool` positions.
/// 2. After a ReLU, each window's scores become a token. A summary (CLS) token is put first, and a sinusoidal
///    positional encoding is added.
/// 3. Pre-norm transformer layers follow, and the summary token's final state gives the features.
/// 4. A [`Head`] gives each task's logit. Training minimises the mean binary cross-entropy.
///
/// | Setting | [`default`](Self::default) | [`published`](Self::published) |
/// |---|---|---|
/// | kernels × width, pool | 128 × 24, a twentieth of the sequence | 319 × 26, 13 |
/// | kernel initialisation | from enriched k-mers, each in its region of the sequence | at random |
/// | targets | graded by fold change | 0 and 1 |
/// | strands | shared | augmented |
/// | layers × token width, feed-forward | 2 × 8, 16 | 2 × 320, 1,024 |
/// | direct path, hidden layer | yes, 128 | no, none |
/// | optimiser | AdamW with a one-cycle schedule | Adam at 0.001, patience 5 |
/// | ensemble, k-mer path | 4, yes | 1, no |
///
/// Where the text of Venegas (2024) and its code differ, the published preset follows the text. It also corrects four
/// faults of that code: the second strand is a true reverse complement, attention never crosses between sequences,
/// transferred kernels are used, and the best epoch is the one scored. Layer normalisation has its usual form.
///
/// The [crate page](crate) has an example.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct DeepCat {
    /// The number of convolutional kernels (filters).
    pub kernels: usize,
    /// The width of a kernel, in bases.
    pub kernel_width: usize,
    /// A constant factor on the kernels' weights, which raises their effective learning rate.
    pub kernel_gain: f32,
    /// Whether that factor falls towards a kernel's ends, so that the flanks learn more slowly than the centre.
    pub tapered: bool,
    /// The weight, relative to the summed loss, of a group lasso penalty on each kernel position's four weights. It
    /// shrinks uninformative flanks to zero.
    pub sparsity: f32,
    /// The width of a max-pooling window, in bases. If unset, it is a twentieth of the sequence.
    pub pool: Option<usize>,
    /// Whether sequences are padded, so that kernels can overhang their ends and no base is lost.
    pub padded: bool,
    /// Whether ¼ is subtracted from the one-hot encoding, so that an average base scores 0, as N does.
    pub centred: bool,
    /// How the two DNA strands are used.
    pub strands: Strands,
    /// The lengths of the enriched k-mers from which kernels are initialised; the networks of an ensemble take them in
    /// turn. If it is empty, kernels are initialised at random.
    pub seed_lengths: Vec<usize>,
    /// Whether each kernel has a learned bias for each window, so that a motif's effect can depend on its position. A
    /// kernel is then initialised from a k-mer together with the region in which that k-mer is enriched.
    pub positional: bool,
    /// Whether kernels from known motifs or from another model are held fixed in training.
    pub frozen: bool,
    /// The number of transformer layers. With 0 there is no attention.
    pub layers: usize,
    /// The number of attention heads.
    pub heads: usize,
    /// The dimension of a token's embedding, which is a layer-normalised linear projection of the kernels' activations.
    /// If unset, a token is the activations themselves and one extra entry.
    pub token_width: Option<usize>,
    /// The width of each transformer layer's feed-forward block.
    pub feed_forward: usize,
    /// The dropout probability of the tokens and inside the transformer layers, or of the LSTM's input.
    pub token_dropout: f32,
    /// The number of units in each direction of a bidirectional LSTM, which replaces attention. With 0 there is none.
    pub lstm: usize,
    /// Whether there is a *direct path*, which bypasses the transformer: each kernel's log-sum-exp score and mean
    /// activation over the windows are appended to the features, which are then batch-normalised.
    pub direct: bool,
    /// The dropout probability of the features.
    pub dropout: f32,
    /// The width of a ReLU layer between the features and the head. With 0 there is none.
    pub hidden: usize,
    /// The dropout probability after that layer.
    pub hidden_dropout: f32,
    /// The output head, which maps the features to each task's logit.
    pub head: Head,
    /// The maximum number of towers. With as many towers as tasks, each task has its own.
    pub towers: usize,
    /// The width of a tower's hidden layer.
    pub tower_width: usize,
    /// The number of experts in a mixture of experts.
    pub experts: usize,
    /// The width of an expert.
    pub expert_width: usize,
    /// Whether each task's bias is initialised at its log-odds in the training set, rather than at 0.
    pub prior_bias: bool,
    /// The number of k-means clusters of tasks, each of which gets its own networks. With 1, all tasks are learned
    /// jointly.
    pub groups: usize,
    /// The number of networks in each group, whose logits are averaged.
    pub ensemble: usize,
    /// Whether [a linear model of k-mers](crate::Linear::regional) is blended in, with weights that are fitted on the
    /// validation set.
    pub kmer_path: bool,
    /// Whether to train on soft targets derived from the [fold changes](crate::Labels::with_fold_changes), if the
    /// labels have them.
    pub graded: bool,
    /// The optimiser, its schedule and early stopping.
    pub training: Training,
}

impl Default for DeepCat {
    fn default() -> Self {
        Self {
            kernels: 128,
            kernel_width: 24,
            kernel_gain: 3.0,
            tapered: true,
            sparsity: 1.0,
            pool: None,
            padded: true,
            centred: true,
            strands: Strands::Shared,
            seed_lengths: vec![8, 7, 6],
            positional: true,
            frozen: false,
            layers: 2,
            heads: 2,
            token_width: Some(8),
            feed_forward: 16,
            token_dropout: 0.2,
            lstm: 0,
            direct: true,
            dropout: 0.4,
            hidden: 128,
            hidden_dropout: 0.3,
            head: Head::Shared,
            towers: 3,
            tower_width: 32,
            experts: 4,
            expert_width: 128,
            prior_bias: true,
            groups: 1,
            ensemble: 4,
            kmer_path: true,
            graded: true,
            training: Training {
                epochs: 10,
                batch_size: 128,
                optimizer: Optimizer::AdamW,
                rate: 0.004,
                schedule: RateSchedule::OneCycle,
                weight_decay: 0.05,
                patience: Some(4),
            },
        }
    }
}

impl DeepCat {
    /// The names that [`preset`](Self::preset) knows.
    pub const PRESETS: [&str; 4] = ["default", "published", "small", "danq"];

    /// The architecture and training of Venegas (2024), with 2,190,160 parameters for 57 tasks and 3,200 bases.
    pub fn published() -> Self {
        Self {
            kernels: 319,
            kernel_width: 26,
            kernel_gain: 1.0,
            tapered: false,
            sparsity: 0.0,
            pool: Some(13),
            padded: false,
            centred: false,
            strands: Strands::Augmented,
            seed_lengths: Vec::new(),
            positional: false,
            graded: false,
            layers: 2,
            heads: 4,
            token_width: None,
            feed_forward: 1024,
            token_dropout: 0.1,
            direct: false,
            dropout: 0.0,
            hidden: 0,
            hidden_dropout: 0.0,
            prior_bias: false,
            ensemble: 1,
            kmer_path: false,
            training: Training {
                epochs: 50,
                batch_size: 50,
                weight_decay: 1e-8,
                patience: Some(5),
                ..Training::default()
            },
            ..Self::default()
        }
    }

    /// One small network with random initial kernels and no k-mer path, for comparisons that take many runs.
    pub fn small() -> Self {
        let usual = Self::default();
        let training = Training { epochs: 8, ..usual.training };
        Self {
            kernels: 64,
            kernel_width: 16,
            heads: 4,
            token_width: Some(32),
            feed_forward: 64,
            seed_lengths: Vec::new(),
            positional: false,
            dropout: 0.2,
            hidden: 64,
            hidden_dropout: 0.2,
            ensemble: 1,
            kmer_path: false,
            training,
            ..usual
        }
    }

    /// The baseline DanQ (Quang and Xie 2016): a convolution, a bidirectional LSTM and a wide dense layer. It has
    /// 146,176,267 parameters for 57 tasks and 3,200 bases, nearly all in that layer; `hidden` sets its width.
    pub fn danq() -> Self {
        let optimizer = Optimizer::RmsProp;
        let training = Training { epochs: 60, batch_size: 100, optimizer, patience: Some(5), ..Training::default() };
        Self {
            kernels: 320,
            layers: 0,
            lstm: 320,
            token_dropout: 0.2,
            dropout: 0.5,
            hidden: 925,
            training,
            ..Self::published()
        }
    }

    /// One of the [`PRESETS`](Self::PRESETS).
    ///
    /// # Errors
    /// If there is none of that name.
    pub fn preset(name: &str) -> Result<Self> {
        let index = Self::PRESETS.iter().position(|preset| *preset == name);
        require("preset", name, index.is_some(), format_args!("one of {}", Self::PRESETS.join(", ")))?;
        Ok([Self::default, Self::published, Self::small, Self::danq][index.unwrap_or(0)]())
    }

    /// Without what models and checkpoints of format 1 did not have.
    pub(crate) fn in_format_1(&self) -> Self {
        Self { positional: false, graded: false, ..self.clone() }
    }

    /// Checks the settings.
    ///
    /// # Errors
    /// For the first that is out of range, or does not fit another.
    pub fn check(&self) -> Result<()> {
        const WIDEST: usize = 16_384;
        within("kernel_width", self.kernel_width, 1..=WIDEST_MOTIF)?;
        within("kernel_gain", self.kernel_gain, 0.01..=100.0)?;
        within("pool", self.pool.unwrap_or(1), 1..=cellmosaic_dna::windows::LONGEST_SEQUENCE)?;
        within("sparsity", self.sparsity, 0.0..=1e6)?;
        self.seed_lengths.iter().try_for_each(|&length| within("seed_lengths", length, 1..=10))?;
        within("layers", self.layers, 0..=64)?;
        let token_width = self.token_width.unwrap_or(self.kernels.saturating_add(1));
        for (name, value, least) in [
            ("kernels", self.kernels, 1),
            ("heads", self.heads, 1),
            ("token_width", token_width, 2),
            ("feed_forward", self.feed_forward, 1),
            ("lstm", self.lstm, 0),
            ("hidden", self.hidden, 0),
            ("tower_width", self.tower_width, 1),
            ("expert_width", self.expert_width, 1),
        ] {
            within(name, value, least..=WIDEST)?;
        }
        setting::at_least("towers", self.towers, 1)?;
        for (name, value) in [("experts", self.experts), ("groups", self.groups), ("ensemble", self.ensemble)] {
            within(name, value, 1..=1000)?;
        }
        for (name, rate) in
            [("token_dropout", self.token_dropout), ("dropout", self.dropout), ("hidden_dropout", self.hidden_dropout)]
        {
            within(name, rate, 0.0..=0.99)?;
        }
        let divides = self.layers == 0 || token_width.is_multiple_of(self.heads);
        require("heads", self.heads, divides, format_args!("a divisor of the width of a token, {token_width}"))?;
        require(
            "lstm",
            self.lstm,
            self.lstm == 0 || self.layers == 0 && !self.direct,
            "0 unless layers is 0 and direct is false",
        )?;
        require(
            "batch_size",
            self.training.batch_size,
            !self.direct || self.training.batch_size > 1,
            "at least 2 for the direct path",
        )?;
        Ok(self.training.check()?)
    }
}
