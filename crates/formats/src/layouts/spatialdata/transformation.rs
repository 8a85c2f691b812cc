//! The map from an element's own coordinates to those of a coordinate system.

use cellmosaic_core::nalgebra::{Matrix4, Vector4};
use cellmosaic_files::quote;
use serde_json::Value;

pub(super) struct Transformation {
    /// On x, y, z and 1.
    matrix: Matrix4<f64>,
    pub(super) system: String,
}

impl Transformation {
    /// The one into `global`, or else one that changes nothing, or else the first.
    pub(super) fn choose(all: &[Value]) -> Result<Self, String> {
        let global = all.iter().find(|json| json["output"]["name"] == "global");
        let Some(json) = global.or(all.iter().find(|json| json["type"] == "identity")).or(all.first()) else {
            return Ok(Self { matrix: Matrix4::identity(), system: "global".into() });
        };
        let unknown = || format!("{} is not supported, or is malformed", quote(json["type"].as_str().unwrap_or("")));
        let system = json["output"]["name"].as_str().unwrap_or("global").into();
        Ok(Self { matrix: matrix_of(json, json).ok_or_else(unknown)?, system })
    }

    /// A z that is NaN stays so.
    pub(super) fn apply(&self, [x, y, z]: [f64; 3]) -> [f64; 3] {
        let moved = self.matrix * Vector4::new(x, y, if z.is_nan() { 0.0 } else { z }, 1.0);
        [moved.x, moved.y, if z.is_nan() { z } else { moved.z }]
    }
}

/// A step of a sequence that names no axes has those of the `outer` one.
fn matrix_of(json: &Value, outer: &Value) -> Option<Matrix4<f64>> {
    // The channel of an image has no place among the three.
    let axes = |side: &str| {
        let place = |axis: &Value| ["x", "y", "z"].iter().position(|&name| axis["name"] == name);
        Some(Vec::from_iter(json[side]["axes"].as_array().or(outer[side]["axes"].as_array())?.iter().map(place)))
    };
    let (kind, mut matrix) = (json["type"].as_str()?, Matrix4::identity());
    match kind {
        "identity" => {}
        "sequence" => {
            let mut steps = json["transformations"].as_array()?.iter();
            return steps.try_fold(matrix, |earlier, step| Some(matrix_of(step, json)? * earlier));
        }
        "scale" | "translation" => {
            for (place, axis) in axes("input")?.into_iter().enumerate().filter_map(|(at, axis)| Some((at, axis?))) {
                matrix[(axis, if kind == "scale" { axis } else { 3 })] = json[kind][place].as_f64()?;
            }
        }
        "affine" => {
            let columns = [axes("input")?, vec![Some(3)]].concat();
            for (row, axis) in axes("output")?.into_iter().enumerate().filter_map(|(at, axis)| Some((at, axis?))) {
                matrix[(axis, axis)] = 0.0;
                for (place, column) in columns.iter().enumerate().filter_map(|(at, &axis)| Some((at, axis?))) {
                    matrix[(axis, column)] = json[kind][row][place].as_f64()?;
                }
            }
        }
        _ => return None,
    }
    Some(matrix)
}
