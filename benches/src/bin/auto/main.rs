//! The figures of `docs/auto.md`. Fits are saved as they finish, so `accuracy`, `made` and `sweep` resume.

mod accuracy;
mod cases;
mod checks;
mod measure;
mod sweep;

use cellmosaic::auto::Auto;
use cellmosaic::solvers::Nnls;
use cellmosaic::{Method, Run, eval};
use cellmosaic_benches::Result;

use crate::cases::Case;

const USAGE: &str = "usage: auto accuracy | made | sweep [KIND...] | missing | slides | markers | scaling FOLDER";

fn main() -> Result<()> {
    let (arguments, settings) = (Vec::from_iter(std::env::args().skip(1)), Auto::default());
    match Vec::from_iter(arguments.iter().map(String::as_str)).as_slice() {
        ["accuracy"] => accuracy::on_given(&cases::all(false)?, &settings),
        ["made"] => accuracy::on_made(&cases::all(true)?, &settings, &nnls_error),
        ["sweep", kinds @ ..] => {
            let mut cases = cases::all(!kinds.is_empty())?;
            cases.retain(|case| case.kind == "given" || kinds.contains(&case.kind));
            sweep::run(&cases, &settings)
        }
        ["missing"] => checks::missing_type(&settings),
        ["slides"] => checks::twelve_slides(&settings),
        ["markers"] => checks::markers(&settings),
        ["scaling", folder] => checks::scaling(folder, &settings),
        _ => Err(USAGE.into()),
    }
}

fn nnls_error(case: &Case) -> Result<f64> {
    let fit = Nnls::default().fit(&case.spots, case.sources.signatures(), &Run::default())?;
    Ok(eval::score(&case.truth, fit.proportions())?.rmse)
}
