//! Tissue images and scale factors, as Space Ranger and scanpy keep them.

mod space_ranger;
#[cfg(feature = "hdf5")]
pub(crate) mod uns;

use std::path::{Path, PathBuf};

use cellmosaic_core::{Histologies, Histology, TissueImage};
use cellmosaic_files::InFile;

use crate::{Error, Result};

/// The names of the images, the finer first.
pub(crate) const RESOLUTIONS: [&str; 2] = ["hires", "lowres"];
/// The longest side that is kept, which is that of Visium's finer image.
const LONGEST_SIDE: usize = 2000;
const MOST_PIXELS: usize = 200_000_000;

/// Where a dataset's images and scale factors are. They are read only when a result needs them.
#[derive(Clone, Debug, Default)]
pub(crate) enum Imaging {
    #[default]
    Absent,
    /// There is no image, and the positions are in micrometres.
    Microns,
    /// Space Ranger's, with the resolution of the image.
    Files { scale_factors: PathBuf, image: Option<(&'static str, PathBuf)> },
    /// AnnData's `uns["spatial"]`.
    #[cfg(feature = "hdf5")]
    Uns(crate::tree::Container),
}

impl Imaging {
    /// By library. A lone one that has no name is under the empty name.
    pub(crate) fn read(&self) -> Result<Histologies> {
        let lone = |histology| [(String::new(), histology)].into();
        Ok(match self {
            Self::Absent => Histologies::new(),
            Self::Microns => lone(Histology { microns_per_unit: Some(1.0), ..Histology::default() }),
            Self::Files { scale_factors, image } => lone(space_ranger::read(scale_factors, image.as_ref())?),
            #[cfg(feature = "hdf5")]
            Self::Uns(container) => uns::read_histologies(&*container.open()?, "uns/spatial")?,
        })
    }
}

/// The name of the scale factor of an image.
pub(crate) fn scale_key(resolution: &str) -> String {
    format!("tissue_{resolution}_scalef")
}

/// Pixels of one to four channels: grey or RGB, perhaps with an alpha that is ignored.
struct Pixels {
    size: [usize; 2],
    channels: usize,
    bytes: Vec<u8>,
}

impl Pixels {
    fn check_size(path: &Path, [width, height]: [usize; 2]) -> Result<()> {
        if width.saturating_mul(height) <= MOST_PIXELS {
            return Ok(());
        }
        let cause = format!("it has {width} × {height} pixels, and the limit is {MOST_PIXELS}");
        Err(Error::invalid(path, "the image", cause, "give Space Ranger's tissue_hires_image.png"))
    }

    fn into_image(self, path: &Path, scale: f64) -> Result<TissueImage> {
        let Self { size, channels, bytes } = self;
        let rgb = match channels {
            3 => bytes,
            1 | 2 => bytes.chunks(channels).flat_map(|pixel| [pixel[0]; 3]).collect(),
            _ => bytes.chunks_exact(channels).flat_map(|pixel| [pixel[0], pixel[1], pixel[2]]).collect(),
        };
        Ok(TissueImage::new(size, rgb, scale).in_file(path)?.reduced(LONGEST_SIDE))
    }
}

/// `factor` gives a scale factor by Space Ranger's name for it, and `image` the pixels of one resolution.
fn assemble(
    path: &Path,
    factor: impl Fn(&str) -> Option<f64>,
    image: Option<(&str, impl FnOnce() -> Result<Pixels>)>,
) -> Result<Histology> {
    let positive = |key: &str| factor(key).filter(|value| value.is_normal() && *value > 0.0);
    let image = image.map(|(resolution, read)| {
        let key = scale_key(resolution);
        let missing = || Error::invalid(path, &key, "it is not a number above 0", "give Space Ranger's scale factors");
        read()?.into_image(path, positive(&key).ok_or_else(missing)?)
    });
    Ok(Histology {
        image: image.transpose()?,
        microns_per_unit: positive("microns_per_pixel"),
        spot_diameter: positive("spot_diameter_fullres"),
    })
}
