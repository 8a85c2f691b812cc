//! Choosing where a method runs.

use cellmosaic_core::Processor;

use crate::{ChosenMethod, Error, Result, Setting};

/// The setting of every method that trains a network. It changes a result at most by rounding.
pub(crate) const DEVICE: &str = "device";

impl ChosenMethod {
    /// The same method with its setting `device` changed. Only Tangram's mapping of single cells then uses a GPU; the
    /// other networks run on the CPU and say so in a note.
    ///
    /// ```
    /// use cellmosaic_core::Processor;
    /// use cellmosaic_pipeline::ChosenMethod;
    ///
    /// assert!(ChosenMethod::default().on(Processor::Cpu).is_ok());
    /// assert!(ChosenMethod::default().on(Processor::Gpu).is_err());
    /// ```
    ///
    /// # Errors
    /// [`Error::OnlyCpu`] if a GPU is asked of a method that has no such setting. A method of your own cannot be
    /// rebuilt by name, so set its device before wrapping it.
    pub fn on(self, device: Processor) -> Result<Self> {
        let wanted = crate::settings::to_json(&device);
        match self.settings.get(DEVICE) {
            None if device == Processor::Gpu => Err(Error::OnlyCpu { method: self.name() }),
            Some(present) if *present != wanted => {
                let mut settings = self.settings.clone();
                settings[DEVICE] = wanted;
                Self::named(self.name(), &Setting::fields_of(&settings))
            }
            _ => Ok(self),
        }
    }
}
