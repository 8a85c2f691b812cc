//! The figures of `docs/auto.md` and `docs/checks.md`. Fits are saved as they finish, so `accuracy`, `ablation` and `sweep` resume.

mod accuracy;
mod cases;
mod checks;
mod measure;
mod robustness;
mod simulations;
mod trust;
mod tuning;

use cellmosaic::auto::Auto;
use cellmosaic_benches::Result;

const USAGE: &str = "usage: auto [accuracy | robustness | ablation | sweep | slides | markers]
       auto verdicts | reliability | missing
       auto try NAME=VALUE[,...]...
       auto scaling FOLDER";
const PARTS: [&str; 6] = ["accuracy", "robustness", "ablation", "sweep", "slides", "markers"];

fn main() -> Result<()> {
    match Vec::from_iter(std::env::args().skip(1)).as_slice() {
        [] => PARTS.iter().try_for_each(|part| run(part, &[])),
        [command, rest @ ..] => run(command, &Vec::from_iter(rest.iter().map(String::as_str))),
    }
}

fn run(command: &str, arguments: &[&str]) -> Result<()> {
    let settings = Auto::default();
    // One task of fifty types takes as long as ten others, and so is measured but not tuned on.
    let to_tune_on = || cases::load(|entry| entry.kind != "fine");
    match (command, arguments) {
        ("accuracy", []) => {
            let cases = cases::load(|_| true)?;
            accuracy::on_tasks(&cases)?;
            accuracy::on_slides(&cases)
        }
        ("robustness", []) => {
            let cases = cases::load(|entry| entry.kind == "given" && entry.family != "slide")?;
            robustness::gene_families(&Vec::from_iter(
                cases.iter().filter(|case| case.entry.family == "transcriptome"),
            ))?;
            robustness::reference_sizes(&Vec::from_iter(&cases))
        }
        ("ablation", []) => tuning::ablation(&Vec::from_iter(&to_tune_on()?)),
        ("sweep", []) => tuning::sweep(&Vec::from_iter(&to_tune_on()?)),
        ("try", variants) => {
            let (cases, variants) = (to_tune_on()?, Vec::from_iter(variants.iter().map(|&text| (text, text))));
            let losses = tuning::compare(&Vec::from_iter(&cases), &variants)?;
            for (index, case) in cases.iter().enumerate() {
                let ratios = losses.iter().map(|losses| format!("{:.2}", losses[index].exp()));
                println!("| `{}` | {} |", case.entry.name, Vec::from_iter(ratios).join(" | "));
            }
            Ok(())
        }
        ("verdicts", []) => trust::verdicts(&cases::load(|entry| entry.family != "simulation")?),
        ("reliability", []) => {
            trust::reliability(&cases::load(|entry| ["panel", "transcriptome"].contains(&&*entry.family))?)
        }
        ("missing", []) => trust::missing_type(&cases::load(|entry| entry.kind == "given" && entry.family != "slide")?),
        ("slides", []) => checks::twelve_slides(&settings),
        ("markers", []) => checks::markers(&settings),
        ("scaling", [folder]) => checks::scaling(folder, &settings),
        _ => Err(USAGE.into()),
    }
}
