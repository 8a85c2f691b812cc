//! Choosing where a method runs.

use cellmosaic_core::Processor;

use crate::{ChosenMethod, Error, Result, Setting};

/// The setting of every method that can run on a GPU. It changes an answer only by rounding.
pub(crate) const DEVICE: &str = "device";

impl ChosenMethod {
    /// The same method on `device`, through its setting of that name.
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
    /// [`Error::OnlyCpu`] for a GPU and a method with no such setting. A method of your own must be made anew.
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
