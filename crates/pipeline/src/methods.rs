//! Every method, by name.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use cellmosaic_auto::Auto;
use cellmosaic_bayes::{Cell2location, Stereoscope};
use cellmosaic_core::{DynMethod, Method, Signatures};
use cellmosaic_solvers as solvers;
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::record::{TRAINED, path_json};
use crate::settings::to_json;
use crate::{Error, Explained, Result, Setting};

/// The method used when none is named.
pub const DEFAULT_METHOD: &str = <Auto as Method>::NAME;

/// The entry of a method that trains a network, which is listed whether or not this build has it.
macro_rules! neural {
    ($Method:ident, $name:literal, $summary:literal) => {{
        #[cfg(feature = "neural")]
        let entry = MethodEntry::of::<cellmosaic_neural::$Method>($summary);
        #[cfg(not(feature = "neural"))]
        let entry = MethodEntry { name: $name, summary: $summary, maker: Maker::BehindFeature("neural") };
        entry
    }};
}

/// Every method, including any that this build lacks.
pub const METHODS: &[MethodEntry] = &[
    MethodEntry::of::<Auto>("Adapts the reference to the slide, and estimates uncertainty"),
    MethodEntry::of::<Cell2location>("A Bayesian count model of cell numbers, with a platform effect"),
    neural!(MlpC2l, "mlp-c2l", "cell2location with a multilayer perceptron; the non-spatial control of GNN-C2L"),
    neural!(SgcC2l, "sgc-c2l", "cell2location with a graph convolutional network; needs positions"),
    neural!(GatC2l, "gat-c2l", "cell2location with a graph attention network; needs positions"),
    MethodEntry::of::<Stereoscope>("A negative binomial model by maximum likelihood; needs reference cells"),
    MethodEntry::of::<solvers::Ols>("Least squares, with negative weights set to zero"),
    MethodEntry::of::<solvers::Nnls>("Non-negative least squares"),
    MethodEntry::of::<solvers::LogNormal>("Non-negative least squares on the log scale"),
    MethodEntry::of::<solvers::SpatialDecon>("Log-normal regression with background, weights and outliers, for GeoMx"),
    MethodEntry::of::<solvers::Dwls>(
        "Dampened weighted least squares, which balances genes of high and low expression",
    ),
    MethodEntry::of::<solvers::SpatialDwls>("DWLS on the types enriched in each cluster of spots"),
    MethodEntry::of::<solvers::NmfReg>("Regression on NMF factors; needs reference cells"),
    MethodEntry::of::<solvers::Spotlight>("Regression on topics seeded with marker genes; needs reference cells"),
    MethodEntry::of::<solvers::Card>("Least squares with a spatial prior; needs positions"),
    MethodEntry::of::<solvers::Rctd>("A Poisson-lognormal model with a platform effect; full, doublet or multi"),
    MethodEntry::of::<solvers::RnaSieve>(
        "Maximum likelihood that also models noise in the reference; needs reference cells",
    ),
    neural!(
        GnnDeconvolver,
        "gnn-deconvolver",
        "A supervised graph neural network; needs labelled spots, or else reference cells"
    ),
    neural!(Dstg, "dstg", "A graph convolutional network over spots and pseudo-spots; needs reference cells"),
    neural!(Scaden, "scaden", "Three networks trained on simulated mixtures; needs reference cells or a saved model"),
    neural!(LocNet, "locnet", "Learns signatures and proportions jointly, on the log scale; needs reference cells"),
    neural!(DestVi, "destvi", "A deep generative model with continuous cell states; needs reference cells"),
    neural!(Tangram, "tangram", "Maps types or cells to spots by the cosine similarity of each gene's pattern"),
];

/// The methods of this build whose defaults give one answer, whether a study is split or not.
#[cfg(feature = "hdf5")]
pub(crate) fn that_split() -> Vec<&'static str> {
    let splits = |method: ChosenMethod| !matches!(method.splitting_dyn(), cellmosaic_core::Splitting::Joint);
    METHODS.iter().filter(|entry| entry.with_settings(&[]).is_ok_and(splits)).map(|entry| entry.name).collect()
}

/// A method that can be chosen by name.
#[derive(Clone, Copy, Debug)]
pub struct MethodEntry {
    /// Its name.
    pub name: &'static str,
    /// What it does, in a line.
    pub summary: &'static str,
    maker: Maker,
}

#[derive(Clone, Copy, Debug)]
enum Maker {
    Built {
        make: fn(&[Setting]) -> Result<ChosenMethod>,
        explain: fn() -> Vec<Explained>,
    },
    #[allow(dead_code, reason = "a build with every feature lacks no method")]
    BehindFeature(&'static str),
}

impl MethodEntry {
    const fn of<M: Method + Default + Serialize + DeserializeOwned + JsonSchema + Send + Sync + 'static>(
        summary: &'static str,
    ) -> Self {
        let maker = Maker::Built { make: ChosenMethod::with_changes::<M>, explain: explain::<M> };
        Self { name: M::NAME, summary, maker }
    }

    /// The method of this name. Letter case, and `_` for `-`, do not matter.
    ///
    /// # Errors
    /// [`Error::UnknownMethod`] if there is none.
    pub fn named(name: &str) -> Result<&'static Self> {
        let wanted = name.to_lowercase().replace('_', "-");
        METHODS.iter().find(|entry| entry.name == wanted).ok_or_else(|| Error::UnknownMethod {
            name: name.to_owned(),
            known: METHODS.iter().map(|entry| entry.name).collect(),
        })
    }

    /// The cargo feature that this build would need for the method; `None` if it has the method.
    pub fn missing_feature(&self) -> Option<&'static str> {
        if let Maker::BehindFeature(feature) = self.maker { Some(feature) } else { None }
    }

    /// The method with its default settings, changed by `changes`.
    ///
    /// # Errors
    /// If this build lacks the method, or a change is not valid.
    pub fn with_settings(&self, changes: &[Setting]) -> Result<ChosenMethod> {
        match self.maker {
            Maker::Built { make, .. } => make(changes),
            Maker::BehindFeature(feature) => Err(Error::CompiledOut { method: self.name, feature }),
        }
    }

    /// Each of its settings, with its default and its meaning.
    ///
    /// # Errors
    /// If this build lacks the method.
    pub fn explain(&self) -> Result<Vec<Explained>> {
        match self.maker {
            Maker::Built { explain, .. } => Ok(explain()),
            Maker::BehindFeature(feature) => Err(Error::CompiledOut { method: self.name, feature }),
        }
    }
}

fn explain<M: Method + Default + Serialize + JsonSchema>() -> Vec<Explained> {
    let mut settings = Explained::all_of::<M>();
    settings.extend(M::default().pretrained().map(|_| Explained {
        default: Setting { key: TRAINED.into(), value: Value::Null.to_string() },
        meaning: "The file of a model that an earlier fit saved, which takes the place of the reference.".into(),
        choices: Vec::new(),
    }));
    settings
}

/// Any method with validated settings, and a record of them. It dereferences to a [`DynMethod`], and is cheap to clone.
///
/// ```
/// use cellmosaic_pipeline::ChosenMethod;
///
/// let by_name = ChosenMethod::named("nnls", &[])?;
/// let by_type = ChosenMethod::new(cellmosaic_solvers::Nnls::default())?;
/// assert_eq!(by_name.name(), by_type.name());
/// # Ok::<(), cellmosaic_pipeline::Error>(())
/// ```
#[derive(Clone)]
pub struct ChosenMethod {
    method: Arc<dyn DynMethod>,
    pub(crate) settings: Value,
    /// The file of the trained model that it was given, and the model's signatures.
    pub(crate) model: Option<(PathBuf, Signatures)>,
}

impl ChosenMethod {
    /// Takes any method, yours included.
    ///
    /// # Errors
    /// If a setting is out of range.
    pub fn new(method: impl DynMethod + Serialize + 'static) -> Result<Self> {
        method.check_dyn()?;
        Ok(Self { settings: to_json(&method), model: None, method: Arc::new(method) })
    }

    fn with_changes<M>(changes: &[Setting]) -> Result<Self>
    where
        M: Method + Default + Serialize + DeserializeOwned + Send + Sync + 'static,
    {
        let takes_model = M::default().pretrained().is_some();
        let (files, changes): (Vec<Setting>, _) =
            changes.iter().cloned().partition(|change| takes_model && change.key == TRAINED);
        let file = files.last().and_then(Setting::path);
        let (mut method, mut model) = (Setting::apply_all(&changes, M::default())?, None);
        if let Some((path, method)) = file.as_ref().zip(method.pretrained()) {
            model = Some((path.clone(), cellmosaic_files::read_model(path, |bytes| method.take_model(bytes))?));
        }
        let mut chosen = Self { model, ..Self::new(method)? };
        if takes_model {
            chosen.settings[TRAINED] = file.as_deref().map(path_json).into();
        }
        Ok(chosen)
    }

    /// The file of the trained model that it was given, with which it needs no reference.
    pub fn model_file(&self) -> Option<&std::path::Path> {
        self.model.as_ref().map(|(path, _)| path.as_path())
    }

    /// One of [`METHODS`], with its default settings changed by `changes`.
    ///
    /// # Errors
    /// If there is no such method in this build, or a change is not valid.
    pub fn named(name: &str, changes: &[Setting]) -> Result<Self> {
        MethodEntry::named(name)?.with_settings(changes)
    }

    /// Every setting, with its value.
    pub fn settings(&self) -> Vec<Setting> {
        Setting::all_of(&self.settings)
    }
}

impl Default for ChosenMethod {
    fn default() -> Self {
        Self::named(DEFAULT_METHOD, &[]).expect("the default method is in every build")
    }
}

impl std::ops::Deref for ChosenMethod {
    type Target = dyn DynMethod;

    fn deref(&self) -> &Self::Target {
        &*self.method
    }
}

impl fmt::Debug for ChosenMethod {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.name(), self.settings)
    }
}
