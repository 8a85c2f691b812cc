//! The outlines of the cells that Space Ranger segmented, as a table of their centres.

use std::io::BufReader;
use std::path::Path;

use cellmosaic_files::open_text;
use serde::Deserialize;

use super::outline::Outline;
use crate::{Column, Error, Frame, Result};

#[derive(Deserialize)]
struct Collection {
    features: Vec<Feature>,
}

#[derive(Deserialize)]
struct Feature {
    geometry: Option<Centre>,
    properties: Properties,
}

#[derive(Deserialize)]
struct Properties {
    cell_id: serde_json::Value,
}

/// Only this is kept of each outline.
#[derive(Deserialize)]
#[serde(from = "Geometry")]
struct Centre([f64; 2]);

type Polygon = Vec<Vec<[f64; 2]>>;

#[derive(Deserialize)]
#[serde(tag = "type", content = "coordinates")]
enum Geometry {
    Point([f64; 2]),
    Polygon(Polygon),
    MultiPolygon(Vec<Polygon>),
}

impl From<Geometry> for Centre {
    fn from(geometry: Geometry) -> Self {
        let polygons = match geometry {
            Geometry::Point(point) => return Self(point),
            Geometry::Polygon(polygon) => vec![polygon],
            Geometry::MultiPolygon(polygons) => polygons,
        };
        let mut outline = Outline::default();
        for (place, ring) in polygons.iter().flat_map(|rings| rings.iter().enumerate()) {
            outline.add_ring(ring, place > 0);
        }
        Self(outline.centre())
    }
}

/// A cell with a number is named as its barcode is.
pub(crate) fn read(path: &Path) -> Result<Frame> {
    let Collection { features } =
        serde_json::from_reader(BufReader::new(open_text(path)?)).map_err(|cause| match cause.is_data() {
            true => Error::invalid(path, "GeoJSON", cause, "give points or polygons that each have a cell_id"),
            false => Error::damaged(path, "GeoJSON", cause),
        })?;
    let name = |Feature { properties: Properties { cell_id }, .. }: &Feature| match cell_id.as_u64() {
        Some(number) => format!("cellid_{number:09}-1"),
        None => cell_id.as_str().map_or_else(|| cell_id.to_string(), String::from),
    };
    let mut frame = Frame::new(path, Vec::from_iter(features.iter().map(name)));
    for (axis, heading) in ["x", "y"].into_iter().enumerate() {
        let coordinate = |feature: &Feature| feature.geometry.as_ref().map_or(f64::NAN, |centre| centre.0[axis]);
        frame.insert(heading, Column::from_numbers(features.iter().map(coordinate).collect()));
    }
    Ok(frame)
}
