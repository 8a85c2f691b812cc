//! The figures of `docs/learned.md`. Fits are saved as they finish, so all but `speed` resume.

mod cases;
mod figure;
mod gnn;
mod ridge;

use cellmosaic_benches::Result;

const USAGE: &str = "usage: spatialctd [figure [METHOD...] | remedies | settings | speed TASK]";

fn main() -> Result<()> {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    match Vec::from_iter(arguments.iter().map(String::as_str)).as_slice() {
        [] => figure::run(&[]),
        ["figure", methods @ ..] => figure::run(methods),
        ["remedies"] => gnn::remedies(),
        ["settings"] => gnn::sample_splits(),
        ["speed", task] => gnn::speed(task),
        _ => Err(USAGE.into()),
    }
}
