//! The burn device of a processor.

use burn::tensor::Device;
use cellmosaic_core::{Error, Processor, Result};

/// The burn device for `processor`, with automatic differentiation turned on.
///
/// [`Dense`](crate::Dense) and the graph layers compute on the CPU, and copy any tensor that is on a GPU there and
/// back. A GPU therefore helps only a model that is written in burn's own operations.
///
/// # Errors
/// If a GPU is asked for, and there is none or the feature `gpu` is off.
pub fn device(processor: Processor) -> Result<Device> {
    match processor {
        Processor::Cpu => Ok(crate::cpu()),
        Processor::Gpu => gpu(),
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
