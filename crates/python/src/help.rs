//! The methods, and what each setting means.

use cellmosaic::counts::typing::Typing;
use cellmosaic::eval::{Simulator, SyntheticCells};
use cellmosaic::pipeline::{METHODS, MethodEntry, Setting};
use pyo3::prelude::*;

use crate::work::exception;

/// The crate, struct, name, type and documentation of every public field.
const FIELDS: &[[&str; 5]] = include!(concat!(env!("OUT_DIR"), "/fields.rs"));

/// Each method's name, summary and citation.
#[pyfunction]
pub(crate) fn methods() -> Vec<[&'static str; 3]> {
    let describe = |entry: &MethodEntry| Some([entry.name, entry.summary, entry.with_settings(&[]).ok()?.citation()]);
    METHODS.iter().filter_map(describe).collect()
}

/// The name, default and meaning of each setting of a method, of `annotate`, of `simulate` or of its made-up `cells`.
#[pyfunction]
pub(crate) fn settings(name: &str) -> PyResult<Vec<[String; 3]>> {
    fn of<T: Default + serde::Serialize>() -> (&'static str, Vec<Setting>) {
        (std::any::type_name::<T>(), Setting::all_of(&T::default()))
    }
    let parts = match name {
        "annotate" => vec![of::<Typing>()],
        "cells" => vec![of::<SyntheticCells>()],
        "simulate" => vec![of::<Simulator>(), of::<SyntheticCells>()],
        _ => {
            let method = MethodEntry::named(name).and_then(|entry| entry.with_settings(&[])).map_err(exception)?;
            vec![(method.type_name(), method.settings())]
        }
    };
    let describe = |owner, setting: &Setting| {
        let text = setting.to_string();
        let (key, default) = text.split_once('=').expect("a setting is written key=value");
        [key.to_owned(), default.to_owned(), meaning(owner, key).to_owned()]
    };
    Ok(parts.iter().flat_map(|(owner, settings)| settings.iter().map(|setting| describe(owner, setting))).collect())
}

/// The documentation of the innermost field on the path `key`, from a struct with this full name.
fn meaning(type_name: &str, key: &str) -> &'static str {
    let package = type_name.split("::").next().unwrap_or_default().trim_start_matches("cellmosaic_");
    let (mut package, mut owner, mut found) = (package, type_name.rsplit("::").next().unwrap_or_default(), "");
    for name in key.split('.') {
        let fields = FIELDS.iter().filter(|field| field[1] == owner && field[2] == name);
        let Some(field) = fields.min_by_key(|field| field[0] != package) else { break };
        (package, owner, found) = (field[0], field[3].trim_start_matches("Option<").trim_end_matches('>'), field[4]);
    }
    found
}
