//! Images and scale factors, as scanpy and squidpy look for them.

use std::collections::HashSet;

use cellmosaic_core::Histology;
use rust_hdf5::Result;

use super::anndata::Group;
use crate::histology::{RESOLUTIONS, scale_key};

/// The longest sides of the images. Plots ask for `hires` by default, so the finest that there is takes that name.
const SIDES: [usize; 2] = [usize::MAX, 600];

/// Adds a mapping `spatial` to `parent`, with a library for each slide, unless there are none.
pub fn write_histologies<'a>(parent: &Group, slides: &[(&'a String, &'a Histology)]) -> Result<()> {
    if slides.is_empty() {
        return Ok(());
    }
    let (spatial, mut keys) = (parent.dict("spatial")?, HashSet::new());
    for (slide, histology) in slides {
        // A key of HDF5 cannot be just any text, so `metadata` has the true name.
        let mut key = slide.replace(['/', '\0'], "_");
        while key.trim_matches('.').is_empty() || !keys.insert(key.clone()) {
            key.push('_');
        }
        let library = spatial.dict(&key)?;
        library.dict("metadata")?.text("slide", slide)?;
        let (images, factors) = (library.dict("images")?, library.dict("scalefactors")?);
        for (resolution, side) in RESOLUTIONS.into_iter().zip(SIDES) {
            let Some(image) = histology.image.as_ref().map(|image| image.reduced(side)) else { break };
            let [width, height] = image.size();
            images.array(resolution, &[height, width, 3], |first, rows| {
                image.rgb()[3 * width * first..][..3 * width * rows].to_vec()
            })?;
            factors.number(&scale_key(resolution), image.scale())?;
        }
        for (key, value) in
            [("microns_per_pixel", histology.microns_per_unit), ("spot_diameter_fullres", histology.spot_diameter)]
        {
            value.map_or(Ok(()), |value| factors.number(key, value))?;
        }
    }
    Ok(())
}
