//! The images and scale factors of `uns["spatial"]`.

use cellmosaic_core::Histologies;

use super::{Pixels, RESOLUTIONS, assemble};
use crate::Result;
use crate::layouts::anndata::entries::{Entry, find, mapping};
use crate::tree::{Kind, Node, Numbers, Store};

/// The rows of an image that are held as wide numbers at a time.
const ROWS_AT_ONCE: usize = 256;

/// The libraries of the mapping at `keys`. Any other entry, such as CELLxGENE's `is_single`, is passed over.
pub fn read_histologies(store: &dyn Store, keys: &str) -> Result<Histologies> {
    let mut histologies = Histologies::new();
    for library in find(store, keys)?.map_or(Ok(Vec::new()), |group| mapping(store, &group))? {
        let parts = mapping(store, &library.node)?;
        let part = |name| node_of(&parts, name).map_or(Ok(Vec::new()), |group| mapping(store, group));
        let (factors, images, metadata) = (part("scalefactors")?, part("images")?, part("metadata")?);
        if factors.is_empty() {
            continue;
        }
        let factor = |key: &str| store.numbers(node_of(&factors, key)?, 0..1).ok()?.to_f64().first().copied();
        let image = RESOLUTIONS.into_iter().find_map(|resolution| {
            let node = node_of(&images, resolution)?;
            Some((resolution, move || read_pixels(store, node)))
        });
        let slide = node_of(&metadata, "slide").map(|node| store.text(node)).transpose()?.flatten();
        histologies.insert(slide.unwrap_or(library.name), assemble(store.path(), factor, image)?);
    }
    Ok(histologies)
}

fn node_of<'a>(entries: &'a [Entry], name: &str) -> Option<&'a str> {
    entries.iter().find(|entry| entry.name == name).map(|entry| entry.node.as_str())
}

/// As in matplotlib, floats run to 1 and integers to 255.
fn read_pixels(store: &dyn Store, node: &str) -> Result<Pixels> {
    let not_an_image = || store.damaged(node, "it is not an image of rows × columns × channels");
    let Node::Array(array) = store.node(node)? else { return Err(not_an_image()) };
    let (height, width, channels) = match array.shape[..] {
        [height, width] if array.kind == Kind::Number => (height, width, 1),
        [height, width, channels @ 1..=4] if array.kind == Kind::Number => (height, width, channels),
        _ => return Err(not_an_image()),
    };
    Pixels::check_size(store.path(), [width, height])?;
    let mut bytes = Vec::with_capacity(height * width * channels);
    let step = ROWS_AT_ONCE.next_multiple_of(array.chunk_rows.max(1));
    for first in (0..height).step_by(step) {
        match store.numbers(node, first..height.min(first + step))? {
            Numbers::F32(values) => bytes.extend(values.iter().map(|value| (255.0 * value + 0.5) as u8)),
            Numbers::F64(values) => bytes.extend(values.iter().map(|value| (255.0 * value + 0.5) as u8)),
            whole => bytes.extend(whole.to_indices().iter().map(|&value| value.min(255) as u8)),
        }
    }
    Ok(Pixels { size: [width, height], channels, bytes })
}
