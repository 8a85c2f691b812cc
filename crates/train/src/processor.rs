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
    // burn would panic when a device that is not there is first used.
    if Device::enumerate(burn::tensor::DeviceType::Wgpu).is_empty() {
        return Err(Error::Device {
            cause: "no GPU was found",
            remedy: "install a Vulkan, Metal or DirectX 12 driver",
        });
    }
    Ok(Device::wgpu(Default::default()).autodiff())
}

#[cfg(not(feature = "gpu"))]
fn gpu() -> Result<Device> {
    Err(Error::Device { cause: "this build has no GPU support", remedy: "build it with the feature `gpu`" })
}
