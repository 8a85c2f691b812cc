//! The methods, and what each setting means.

use cellmosaic::counts::typing::Typing;
use cellmosaic::eval::{Simulator, SyntheticCells};
use cellmosaic::pipeline::{Explained, METHODS, MethodEntry};
use pyo3::prelude::*;

use crate::work::exception;

/// Each method's name, summary and citation.
#[pyfunction]
pub(crate) fn methods() -> Vec<[&'static str; 3]> {
    let describe = |entry: &MethodEntry| Some([entry.name, entry.summary, entry.with_settings(&[]).ok()?.citation()]);
    METHODS.iter().filter_map(describe).collect()
}

/// The name, default and meaning of each setting of a method, of `annotate`, of `simulate` or of its made-up `cells`.
#[pyfunction]
pub(crate) fn settings(name: &str) -> PyResult<Vec<[String; 3]>> {
    let all = match name {
        "annotate" => Explained::all_of::<Typing>(),
        "cells" => Explained::all_of::<SyntheticCells>(),
        "simulate" => [Explained::all_of::<Simulator>(), Explained::all_of::<SyntheticCells>()].concat(),
        _ => MethodEntry::named(name).and_then(MethodEntry::explain).map_err(exception)?,
    };
    let describe = |Explained { default, meaning, choices, .. }| {
        let text = default.to_string();
        let (key, default) = text.split_once('=').expect("a setting is written key=value");
        let choices = String::from_iter(choices.iter().map(|(word, meaning)| format!(" `{word}`: {meaning}")));
        [key.to_owned(), default.to_owned(), meaning + &choices]
    };
    Ok(all.into_iter().map(describe).collect())
}
