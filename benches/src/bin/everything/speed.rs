//! Measuring each job in child processes, and printing the tables.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use cellmosaic_benches::{Result, Results};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use wait4::Wait4;

use crate::job::{Job, least_of_several};

const SCALES: [usize; 2] = [1, 10];
/// A job is flagged if it is under this many times as fast as its peer, or grows more than this for ten times the input.
const LEAST_LEAD: f64 = 2.0;
const MOST_GROWTH: f64 = 12.0;

#[derive(clap::Args)]
pub(crate) struct Options {
    /// Only these jobs, or the jobs on these kinds of input
    only: Vec<String>,
    /// The seed of the inputs' values and shapes
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Measure these again, whatever is saved
    #[arg(long, value_delimiter = ',', value_parser = ["library", "command", "peer"])]
    again: Vec<String>,
    /// A Python that has the packages of benches/peers/requirements.txt. A peer that fails is left blank
    #[arg(long, default_value = "python3")]
    python: PathBuf,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
struct Measured {
    seconds: f64,
    /// The peak of the whole process.
    bytes: u64,
    peer: String,
    /// Whether a few steps stood for all.
    scaled: bool,
}

struct Bench<'a> {
    options: &'a Options,
    results: Results,
}

pub(crate) fn run(mut jobs: Vec<Job>, options: &Options) -> Result<()> {
    let is_named = |job: &Job, name: &String| job.name == *name || job.input == name;
    if let Some(name) = options.only.iter().find(|name| !jobs.iter().any(|job| is_named(job, name))) {
        return Err(format!("no job or input is called {name:?}").into());
    }
    jobs.retain(|job| options.only.is_empty() || options.only.iter().any(|name| is_named(job, name)));
    let bench = Bench { options, results: Results::open(&format!("everything-{}", options.seed)) };
    while let Some(input) = jobs.first().map(|job| job.input) {
        let [small, large] = SCALES.map(|scale| bench.make_input(input, scale));
        println!("\n**`{input}`**: {}; then {}.\n", small?, large?);
        println!("| Job | Library | Growth | MB | Command | MB | Peer | Its time | MB | Lead |");
        println!("|---|---|---|---|---|---|---|---|---|---|");
        for job in Vec::from_iter(jobs.extract_if(.., |job| job.input == input)) {
            println!("{}", bench.row(&job)?);
        }
    }
    Ok(())
}

impl Bench<'_> {
    fn folder(&self, input: &str, scale: usize) -> PathBuf {
        self.results.folder().join(format!("{input}-{scale}"))
    }

    fn python(&self, script: &str) -> Command {
        let mut command = Command::new(&self.options.python);
        command.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("peers/{script}.py")));
        command.envs([("OMP_NUM_THREADS", "1"), ("NUMBA_NUM_THREADS", "1"), ("TORCHDYNAMO_DISABLE", "1")]);
        command
    }

    /// Writes an input unless it is there, and returns its description.
    fn make_input(&self, input: &str, scale: usize) -> Result<String> {
        self.results.get_or_run(&format!("{input}-{scale}"), || {
            let folder = self.folder(input, scale);
            remove(&folder)?;
            fs::create_dir_all(&folder)?;
            let mut command = self.python("inputs");
            command.arg(input).arg(&folder).args([scale.to_string(), self.options.seed.to_string()]);
            Ok(self.finish(&mut command)?.0)
        })
    }

    /// Runs a process to its end, and returns the last line that it printed and what it used.
    fn finish(&self, command: &mut Command) -> Result<(String, Measured)> {
        let [printed, errors] = ["stdout", "stderr"].map(|name| self.results.folder().join(name));
        let child = command.stdout(File::create(&printed)?).stderr(File::create(&errors)?).spawn();
        let used = child.map_err(|cause| format!("{command:?}: {cause}"))?.wait4()?;
        let last_line = |path| fs::read_to_string(path).map(|text| text.lines().last().unwrap_or("").to_owned());
        if !used.status.success() {
            return Err(format!("{command:?} failed: {}", last_line(errors)?).into());
        }
        let seconds = (used.rusage.utime + used.rusage.stime).as_secs_f64();
        Ok((last_line(printed)?, Measured { seconds, bytes: used.rusage.maxrss, ..Measured::default() }))
    }

    fn answer<T: DeserializeOwned>(&self, command: &mut Command) -> Result<(T, u64)> {
        let (line, used) = self.finish(command)?;
        Ok((serde_json::from_str(&line)?, used.bytes))
    }

    fn library(&self, job: &Job, folder: &Path) -> Result<Measured> {
        let mut command = Command::new(std::env::current_exe()?);
        let (seconds, bytes) = self.answer(command.args(["call", &job.name]).current_dir(folder))?;
        Ok(Measured { seconds, bytes, ..Measured::default() })
    }

    fn command(&self, arguments: &str, folder: &Path) -> Result<Measured> {
        let (mut command, mut bytes) = (Command::new(std::env::current_exe()?.with_file_name("cellmosaic")), 0);
        command.args(arguments.split(' ')).args(["--threads", "1"]).current_dir(folder);
        let seconds = least_of_several(&mut || {
            let used = self.finish(&mut command)?.1;
            bytes = used.bytes;
            remove(&folder.join("out")).map(|()| used.seconds)
        })?;
        Ok(Measured { seconds, bytes, ..Measured::default() })
    }

    fn peer(&self, job: &Job, script: &str, folder: &Path) -> Result<Measured> {
        let mut command = self.python(script);
        // PyTorch is several times slower if the allocator hands freed pages back at every step.
        if matches!(job.input, "section" | "dna") || job.name.starts_with("layer-") || job.name == "regression" {
            command.envs([("MALLOC_MMAP_MAX_", "0"), ("MALLOC_TRIM_THRESHOLD_", "20000000000")]);
        }
        let (measured, bytes) = self.answer(command.args(["time", &job.name]).arg(folder))?;
        Ok(Measured { bytes, ..measured })
    }

    fn row(&self, job: &Job) -> Result<String> {
        let at_both_sizes = |way: &str, measure: &dyn Fn(&Path) -> Result<Measured>| -> Result<[Measured; 2]> {
            let at = |scale| {
                let key = format!("{}-{way}-{scale}", job.name);
                if self.options.again.iter().any(|again| again == way) {
                    self.results.forget(&key);
                }
                self.results.get_or_run(&key, || measure(&self.folder(job.input, scale)))
            };
            Ok([at(SCALES[0])?, at(SCALES[1])?])
        };
        let library = at_both_sizes("library", &|folder| self.library(job, folder))?;
        let command = job.command.as_ref().map(|line| at_both_sizes("command", &|folder| self.command(line, folder)));
        let peer = job.peer.map(|script| at_both_sizes("peer", &|folder| self.peer(job, script, folder)));
        let peer = peer.and_then(|peer| peer.inspect_err(|error| eprintln!("{}: no peer: {error}", job.name)).ok());

        let flagged =
            |value: f64, is_bad: bool| if is_bad { format!("**{}**", rounded(value)) } else { rounded(value) };
        let growth = library[1].seconds / library[0].seconds;
        let mut cells = vec![format!("`{}`", job.name), times(&library), flagged(growth, growth > MOST_GROWTH)];
        cells.push(megabytes(&library));
        cells.extend(command.transpose()?.map(|command| [times(&command), megabytes(&command)]).unwrap_or_default());
        let beside = |peer: [Measured; 2]| {
            let leads = [0, 1].map(|size| peer[size].seconds / library[size].seconds);
            let name = format!("{}{}", peer[0].peer, if peer[0].scaled { " †" } else { "" });
            [name, times(&peer), megabytes(&peer), leads.map(|lead| flagged(lead, lead < LEAST_LEAD)).join(" / ")]
        };
        cells.extend(peer.map(beside).unwrap_or_default());
        Ok(format!("| {} |", cells.join(" | ")))
    }
}

fn remove(path: &Path) -> Result<()> {
    if path.exists() {
        if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) }?;
    }
    Ok(())
}

fn times(sizes: &[Measured; 2]) -> String {
    let (factor, unit) = if sizes[1].seconds < 1.0 { (1e3, "ms") } else { (1.0, "s") };
    format!("{} / {} {unit}", rounded(factor * sizes[0].seconds), rounded(factor * sizes[1].seconds))
}

fn megabytes(sizes: &[Measured; 2]) -> String {
    format!("{:.0} / {:.0}", sizes[0].bytes as f64 / 1e6, sizes[1].bytes as f64 / 1e6)
}

/// To two significant digits, or to a whole number if that has more.
fn rounded(value: f64) -> String {
    format!("{value:.*}", (1.0 - value.log10().floor()).clamp(0.0, 6.0) as usize)
}
