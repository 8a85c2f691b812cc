//! A trained model's file.

use std::path::Path;

use cellmosaic_core::{Error, Result};

#[doc(hidden)]
pub fn write_model(path: &Path, bytes: &[u8]) -> Result<()> {
    crate::write_whole(path, |path| std::fs::write(path, bytes)).map_err(|error| Error::Other(error.into()))
}

/// Reads the file at `path`, and passes its bytes to `parse`. Every error names the file.
#[doc(hidden)]
pub fn read_model<T>(path: &Path, parse: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let in_file = |cause: String, remedy| Error::SavedModel { cause: format!("{}: {cause}", path.display()), remedy };
    let remedy = "give the file extras/model.safetensors of an earlier run of the same method";
    // A device such as /dev/zero would be read for ever.
    if !path.is_file() {
        return Err(in_file("there is no such file".into(), remedy));
    }
    let bytes = std::fs::read(path).map_err(|error| in_file(error.to_string(), remedy))?;
    parse(&bytes).map_err(|error| match error {
        Error::SavedModel { cause, remedy } => in_file(cause, remedy),
        other => in_file(format!("its description is not valid ({other})"), remedy),
    })
}
