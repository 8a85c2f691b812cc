//! DeepCAT's accuracy, and that of its explanations.
//!
//! `deepcat dapseq|stress|ungraded|planted|shuffled|compare [SEEDS]`, `deepcat baselines`, or `deepcat validate TASK
//! SETTINGS...`, which scores each JSON object of changes to the default on the validation split alone.

mod accuracy;
mod motifs;
mod task;

use cellmosaic::deepcat::DeepCat;
use cellmosaic_benches::Result;
use task::Task;

fn main() -> Result<()> {
    // With the main thread in the pool, one thread means one.
    rayon::ThreadPoolBuilder::new().use_current_thread().build_global()?;
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let seeds = |usual: u64| -> Result<Vec<u64>> {
        Ok((0..arguments.get(1).map_or(Ok(usual), |count| count.parse())?).collect())
    };
    match arguments.first().map(String::as_str) {
        Some("dapseq") => {
            let task = Task::dapseq()?;
            accuracy::dapseq(&task, &seeds(3)?)?;
            motifs::dapseq(&task, &seeds(3)?)
        }
        Some("stress") => {
            let task = Task::stress()?;
            accuracy::stress(&task, "default", &DeepCat::default(), &seeds(5)?)?;
            motifs::textbook(&task, &seeds(5)?)
        }
        Some("ungraded") => {
            accuracy::stress(&Task::stress()?, "ungraded", &DeepCat { graded: false, ..DeepCat::default() }, &seeds(5)?)
        }
        Some("baselines") => accuracy::baselines(&Task::stress()?),
        Some("planted") => motifs::planted(&seeds(10)?),
        Some("shuffled") => motifs::shuffled(&seeds(10)?),
        Some("compare") => accuracy::compare(&seeds(3)?),
        Some("validate") if arguments.len() > 2 => accuracy::validate(&arguments[1], &arguments[2..]),
        _ => {
            Err("give dapseq, stress, ungraded, baselines, planted, shuffled, compare, or validate TASK SETTINGS..."
                .into())
        }
    }
}
