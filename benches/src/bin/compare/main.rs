//! The figures of `docs/compare.md`. Each study is saved as it finishes, so every part resumes.

mod false_findings;
mod real_findings;
mod slides;
mod speed;
mod tissue;

use cellmosaic_benches::{Result, Results};

const USAGE: &str =
    "usage: compare [null | composition-only | stimulated | tripled | doubled | her2 | niches | speed]...";
const PARTS: [&str; 8] = ["null", "composition-only", "stimulated", "tripled", "doubled", "her2", "niches", "speed"];

fn main() -> Result<()> {
    let (results, asked) = (Results::open("compare"), Vec::from_iter(std::env::args().skip(1)));
    let parts = if asked.is_empty() { PARTS.map(String::from).into() } else { asked };
    parts.iter().try_for_each(|part| match part.as_str() {
        "null" => false_findings::null(&results),
        "composition-only" => false_findings::composition_only(&results),
        "stimulated" => real_findings::stimulated(&results),
        "tripled" => real_findings::tripled(&results),
        "doubled" => real_findings::doubled(&results),
        "her2" => slides::her2(),
        "niches" => slides::niches(),
        "speed" => speed::scaling(),
        _ => Err(USAGE.into()),
    })
}
