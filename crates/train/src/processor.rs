//! Where a network runs.

use burn::tensor::Device;
use cellmosaic_core::{Error, Result};
use serde::{Deserialize, Serialize};

/// Where a network runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Processor {
    /// The caller's rayon pool. One seed gives the same bytes.
    #[default]
    Cpu,
    /// The best adapter that wgpu finds. It needs the feature `gpu`, and its sums may round differently.
    Gpu,
}

impl Processor {
    /// The device, on which gradients are recorded.
    ///
    /// # Errors
    /// For a GPU, if there is none or the feature `gpu` is off.
    pub fn device(self) -> Result<Device> {
        match self {
            Self::Cpu => Ok(crate::cpu()),
            Self::Gpu => gpu(),
        }
    }
}

#[cfg(feature = "gpu")]
fn gpu() -> Result<Device> {
    // burn looks for an adapter when a device is first used, and panics if there is none.
    let tried = std::panic::catch_unwind(|| {
        let device = Device::wgpu(Default::default());
        burn::Tensor::<1>::ones([2], &device).sum().into_scalar::<f32>();
        device.autodiff()
    });
    tried.map_err(|_| Error::Device {
        cause: "no GPU could be started",
        remedy: "install a Vulkan, Metal or DirectX 12 driver",
    })
}

#[cfg(not(feature = "gpu"))]
fn gpu() -> Result<Device> {
    Err(Error::Device { cause: "this build has no GPU support", remedy: "build it with the feature `gpu`" })
}
