//! The three methods of GNN-C2L (Viñas et al. 2023).

mod network;
mod start;

use cellmosaic_bayes::{Cell2location, Cell2locationExtras};
use cellmosaic_core::{
    Extras, Fit, LocatedSpots, Matched, Method, Note, NoteKind, Output, Result, Run, Signatures, Spots, setting,
};
use cellmosaic_gnn::burn::module::Module;
use cellmosaic_gnn::{Activation, Architecture, AttentionWeights, Operator, Stack, Topology};
use cellmosaic_graph::{Graph, Neighbourhood};
use cellmosaic_train::{Processor, cpu, to_tensor};
use serde::{Deserialize, Serialize};

pub use self::network::GammaNetwork;
pub use self::start::Start;

const CITATION: &str = "Viñas et al., bioRxiv 2023.05.19.541474 (2023)";
const WIDTH: usize = 64;
const NEIGHBOURS: Neighbourhood = Neighbourhood::Nearest(8);

/// MLP-C2L, the control of Viñas et al. (2023): [GNN-C2L](crate#the-model) with a network that sees one spot at a time.
///
/// Each hidden layer is H ← softplus(H W + b). Positions are not used.
///
/// | Setting | Default |
/// |---|---|
/// | `layers` | 1 |
/// | `width` | 64 |
/// | `start` | the identity |
/// | `hold_platform` | yes |
/// | `model` | [`Cell2location`]'s |
///
/// ```
/// use cellmosaic_core::{nalgebra::dmatrix, *};
/// use cellmosaic_neural::MlpC2l;
///
/// let genes = ["CD3E", "MS4A1"];
/// let signatures = Signatures::new(dmatrix![40.0, 0.0; 0.0, 40.0], genes, ["T", "B"])?;
/// let spots = Spots::new(Counts::from_dense(&dmatrix![280.0, 40.0; 40.0, 280.0], ["a", "b"], genes)?);
/// let fit = MlpC2l { layers: 2, ..MlpC2l::default() }.fit(&spots, &signatures, &Run::default())?;
/// assert!(fit.proportions().get("a", "T") > fit.proportions().get("b", "T"));
/// # Ok::<(), Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MlpC2l {
    /// The number of hidden layers.
    pub layers: usize,
    /// The width of each hidden layer.
    pub width: usize,
    /// How the network's weights are initialised.
    pub start: Start,
    /// Whether to start from a fit without the network and hold its platform effect fixed. The original does neither.
    pub hold_platform: bool,
    /// The device asked for. This model always runs on the CPU, and `gpu` only adds a note that says so.
    pub device: Processor,
    /// The settings of cell2location's model and of its fit.
    pub model: Cell2location,
}

impl Default for MlpC2l {
    fn default() -> Self {
        Self {
            layers: 1,
            width: WIDTH,
            start: Start::Identity,
            hold_platform: true,
            device: Processor::Cpu,
            model: Cell2location::default(),
        }
    }
}

/// SGC-C2L (Viñas et al. 2023): [GNN-C2L](crate#the-model) with a network that averages over neighbouring spots.
///
/// Each hidden layer is H ← softplus(Â H W + b), with Â = D^−½ (A + `self_weight` I) D^−½. The
/// [crate page](crate#example) has an example.
///
/// | Setting | Default |
/// |---|---|
/// | `layers` | 1 |
/// | `width` | 64 |
/// | `neighbours` | the 8 nearest |
/// | `self_weight` | 5; the original's code has 2, and its text has 1 |
/// | `start` | the identity |
/// | `hold_platform` | yes |
/// | `model` | [`Cell2location`]'s |
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SgcC2l {
    /// The number of hidden layers, each of which reaches one step further along the graph.
    pub layers: usize,
    /// The width of each hidden layer.
    pub width: usize,
    /// Which spots of a slide are neighbours.
    pub neighbours: Neighbourhood,
    /// The weight of a spot's self-loop, where the edge to each neighbour has weight 1.
    pub self_weight: f64,
    /// How the network's weights are initialised.
    pub start: Start,
    /// Whether to start from a fit without the network and hold its platform effect fixed. The original does neither.
    pub hold_platform: bool,
    /// The device asked for. This model always runs on the CPU, and `gpu` only adds a note that says so.
    pub device: Processor,
    /// The settings of cell2location's model and of its fit.
    pub model: Cell2location,
}

impl Default for SgcC2l {
    fn default() -> Self {
        Self {
            layers: 1,
            width: WIDTH,
            neighbours: NEIGHBOURS,
            self_weight: 5.0,
            start: Start::Identity,
            hold_platform: true,
            device: Processor::Cpu,
            model: Cell2location::default(),
        }
    }
}

/// GAT-C2L (Viñas et al. 2023): [GNN-C2L](crate#the-model) with a network that attends to neighbouring spots.
///
/// Each hidden layer is H ← softplus([GATv2](cellmosaic_gnn::GatV2)(H)). It is used as [`SgcC2l`] is in the
/// [crate's example](crate#example), and also gives its [attention weights](GnnC2lExtras::attention).
///
/// | Setting | Default |
/// |---|---|
/// | `layers` | 1 |
/// | `width` | 64 |
/// | `heads` | 4 |
/// | `attention_dropout` | 0.2 |
/// | `neighbours` | the 8 nearest |
/// | `start` | the identity |
/// | `hold_platform` | yes |
/// | `model` | [`Cell2location`]'s |
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct GatC2l {
    /// The number of hidden layers, each of which reaches one step further along the graph.
    pub layers: usize,
    /// The width of each attention head.
    pub width: usize,
    /// The number of attention heads.
    pub heads: usize,
    /// The dropout probability of the attention weights.
    pub attention_dropout: f64,
    /// Which spots of a slide are neighbours.
    pub neighbours: Neighbourhood,
    /// How the network's weights are initialised.
    pub start: Start,
    /// Whether to start from a fit without the network and hold its platform effect fixed. The original does neither.
    pub hold_platform: bool,
    /// The device asked for. This model always runs on the CPU, and `gpu` only adds a note that says so.
    pub device: Processor,
    /// The settings of cell2location's model and of its fit.
    pub model: Cell2location,
}

impl Default for GatC2l {
    fn default() -> Self {
        Self {
            layers: 1,
            width: WIDTH,
            heads: 4,
            attention_dropout: 0.2,
            neighbours: NEIGHBOURS,
            start: Start::Identity,
            hold_platform: true,
            device: Processor::Cpu,
            model: Cell2location::default(),
        }
    }
}

/// The outputs of GNN-C2L besides the composition.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GnnC2lExtras {
    /// The posterior, in which the abundance is γ.
    pub model: Cell2locationExtras,
    /// The trained network.
    pub network: Stack,
    /// The weights of each attention layer at the posterior mean of w. The nodes are the
    /// [fitted spots](Cell2locationExtras::spots).
    pub attention: Vec<AttentionWeights>,
}

impl Extras for GnnC2lExtras {
    fn outputs(&self) -> Vec<Output> {
        self.model.outputs()
    }
}

/// What the three methods differ in.
struct Plan<'a> {
    name: &'static str,
    model: &'a Cell2location,
    architecture: Architecture,
    start: Start,
    hold_platform: bool,
    device: Processor,
    neighbours: Option<Neighbourhood>,
    self_weight: f64,
}

impl Plan<'_> {
    fn check(&self) -> Result<()> {
        self.architecture.check()?;
        self.neighbours.as_ref().map_or(Ok(()), Neighbourhood::check)?;
        setting::within("self_weight", self.self_weight, 0.001..=1000.0)?;
        self.model.check()
    }

    fn fit(&self, spots: &Spots, signatures: &Signatures, run: &Run) -> Result<Fit<GnnC2lExtras>> {
        let matched = Matched::new(spots, signatures)?;
        let (graph, note) = self.graph(&matched.layout())?;
        let topology = Topology::with_self_loops(&graph, self.self_weight as f32)?;
        let types = matched.n_types();
        let mut stack = self.architecture.init([types; 2], &mut run.stream("weights", 0), &cpu())?;
        let cells = matched.spots().cells_per_spot().mean().unwrap_or(Cell2location::DEFAULT_CELLS_PER_SPOT);
        self.start.apply(&mut stack, self.architecture.width, cells / types as f64);
        let mut network = GammaNetwork::new(stack, topology.clone(), run);
        network.holds_platform = self.hold_platform;
        let mut fit = self.model.fit_with_network(self.name, &matched, &mut network, run)?;
        fit.notes.extend(note);
        fit.notes.extend(self.device.cpu_note(self.name));
        Ok(fit.map_extras(|model| {
            let network = network.stack().valid();
            let abundance = model.posterior.get("w_sf").expect("the model has w").mean().cast();
            let input = to_tensor(&abundance, &cpu().without_autodiff());
            GnnC2lExtras { attention: network.forward_with_attention(input, &topology, None).1, model, network }
        }))
    }

    fn graph(&self, spots: &Spots) -> Result<(Graph, Option<Note>)> {
        let Some((neighbours, positions)) = self.neighbours.zip(spots.positions()) else {
            return Ok((Graph::from_edges(spots.len(), [])?, None));
        };
        let graph = neighbours.find(positions, Some(spots.slides()))?.graph();
        let note = Note::warning(NoteKind::Unsuitable, "spots with no neighbour, fitted without help from others");
        let note = note.about(&spots.names().select(&graph.isolated()));
        Ok((graph, note))
    }
}

/// The plan of a method, with no graph.
macro_rules! plan {
    ($method:expr, $operator:expr) => {{
        let Self { layers, width, start, hold_platform, device, ref model, .. } = *$method;
        let (activation, output) = (Activation::Softplus, Activation::Softplus);
        let architecture = Architecture { operator: $operator, layers, width, activation, output, dropout: 0.0 };
        Plan { name: Self::NAME, model, architecture, start, hold_platform, device, neighbours: None, self_weight: 1.0 }
    }};
}

impl MlpC2l {
    fn plan(&self) -> Plan<'_> {
        plan!(self, Operator::Mlp)
    }
}

impl SgcC2l {
    fn plan(&self) -> Plan<'_> {
        Plan {
            neighbours: Some(self.neighbours),
            self_weight: self.self_weight,
            ..plan!(self, Operator::Sgc { hops: 1 })
        }
    }
}

impl GatC2l {
    fn plan(&self) -> Plan<'_> {
        let operator = Operator::GatV2 { heads: self.heads, dropout: self.attention_dropout as f32 };
        Plan { neighbours: Some(self.neighbours), ..plan!(self, operator) }
    }
}

macro_rules! method {
    ($Method:ty, $name:literal, $Spots:ty) => {
        impl Method for $Method {
            type Spots = $Spots;
            type Source = Signatures;
            type Extras = GnnC2lExtras;
            const NAME: &'static str = $name;
            const CITATION: &'static str = CITATION;

            fn check(&self) -> Result<()> {
                self.plan().check()
            }

            fn gives_expression(&self) -> bool {
                true
            }

            fn estimate(&self, spots: &$Spots, signatures: &Signatures, run: &Run) -> Result<Fit<GnnC2lExtras>> {
                self.plan().fit(spots, signatures, run)
            }
        }
    };
}

method!(MlpC2l, "mlp-c2l", Spots);
method!(SgcC2l, "sgc-c2l", LocatedSpots);
method!(GatC2l, "gat-c2l", LocatedSpots);
