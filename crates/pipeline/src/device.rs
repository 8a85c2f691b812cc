//! Choosing where a method runs.

use serde_json::Value;

use crate::{ChosenMethod, Error, Result, Setting};

/// The setting of every method that can run on a GPU. It changes an answer only by rounding.
pub(crate) const DEVICE: &str = "device";

/// Where a method runs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Device {
    /// The processor, on which every method runs.
    #[default]
    Cpu,
    /// A graphics card, for the methods that train a network, with the feature `gpu`.
    Gpu,
}

impl ChosenMethod {
    /// The same method on `device`, through its setting of that name.
    ///
    /// ```
    /// use cellmosaic_pipeline::{ChosenMethod, Device};
    ///
    /// assert!(ChosenMethod::default().on(Device::Cpu).is_ok());
    /// assert!(ChosenMethod::default().on(Device::Gpu).is_err());
    /// ```
    ///
    /// # Errors
    /// [`Error::OnlyCpu`] for a GPU and a method with no such setting. A method of your own must be made anew.
    pub fn on(self, device: Device) -> Result<Self> {
        let wanted = Value::from(if device == Device::Gpu { "gpu" } else { "cpu" });
        match self.settings.get(DEVICE) {
            None if device == Device::Gpu => Err(Error::OnlyCpu { method: self.name() }),
            Some(present) if *present != wanted => {
                let mut settings = self.settings.clone();
                settings[DEVICE] = wanted;
                Self::named(self.name(), &Setting::fields_of(&settings))
            }
            _ => Ok(self),
        }
    }
}
