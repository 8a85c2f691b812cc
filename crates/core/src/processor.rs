//! Where a method runs.

use serde::{Deserialize, Serialize};

/// Where a method runs. Those that train a network have it as their setting `device`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Processor {
    /// The caller's rayon pool. One seed gives the same bytes.
    #[default]
    Cpu,
    /// The best adapter that wgpu finds. It needs the feature `gpu`, and its sums may round differently.
    Gpu,
}
