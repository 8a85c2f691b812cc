//! Whether explanations find what is known, and nothing where there is nothing.

use std::collections::BTreeSet;
use std::path::Path;

use cellmosaic::deepcat::*;
use cellmosaic::rand::seq::SliceRandom;
use cellmosaic::{Run, Table, io};
use cellmosaic_benches::{Result, Results, data_folder};
use cpu_time::ProcessTime;

use crate::task::{Task, known, stress_changes};

/// An element, its cores, and the kinds of stress that textbooks pair it with. No task is drought or salt alone.
const TEXTBOOK: [(&str, &[&str], &str); 5] = [
    ("ABRE", &["ACGTGG", "ACGTGT"], "aba"),
    ("ABRE", &["ACGTGG", "ACGTGT"], "osmotic"),
    ("heat shock element", &["GAANNTTC", "TTCNNGAA"], "heat"),
    ("DRE", &["CCGAC"], "cold"),
    ("W-box", &["TTGAC"], "dc3000"),
];
/// The simulated plant's pairs.
const PLANTED: [(&str, &str); 6] = [
    ("heat 1 h", "HSE"),
    ("heat 6 h", "HSE"),
    ("cold", "DRE"),
    ("drought", "DRE"),
    ("drought", "ABRE"),
    ("flagellin", "W-box"),
];

fn database(path: &Path) -> Result<Database> {
    Ok(Database { motifs: read_motifs(path)?, largest_e_value: 0.1 })
}

/// Explains the default model of a seed, and prints how long that took beside its training.
fn explain(task: &Task, database: Option<&Database>, seed: u64) -> Result<(Model, Explanation)> {
    let (model, training) = task.default_model(seed)?;
    let options = ExplainOptions {
        labels: Some(task.labels.clone()),
        held_out: Some(task.test().sequences.ids().clone()),
        database: database.cloned(),
        ..ExplainOptions::default()
    };
    let start = ProcessTime::now();
    let explanation = model.explain(&task.sequences, &options, &Run::seeded(seed))?;
    println!(
        "{}, seed {seed}: trained in {training:.1} s and explained in {:.1} s; k-mer share {:.2}; {} motifs, {} of {} pairs supported",
        task.name,
        start.elapsed().as_secs_f64(),
        model.kmer_share(),
        explanation.motifs.len(),
        explanation.drivers.iter().filter(|driver| driver.is_supported()).count(),
        explanation.drivers.len()
    );
    Ok((model, explanation))
}

/// One column of a data set's description of its tasks.
fn facts(name: &str, task: &Task, column: &str) -> Result<Vec<String>> {
    let frame = io::read_frame(data_folder()?.join(name).join("tasks.csv"))?.aligned(task.data.tasks())?.0;
    Ok(frame.require(column)?.labels().map(|label| label.unwrap_or_default().into()).collect())
}

/// How many kernels of a first network match a known motif, with and without the decoys.
fn chance_matches(task: &Task, model: &Model, database: &Database) -> Result<()> {
    let run = Run::default();
    for (name, model) in [("trained", model), ("untrained", &model.settings().untrained(model.length(), &run)?)] {
        let kernels = model.motifs(&task.test().sequences, Extraction::default(), &run)?;
        let [plain, confirmed] = [database.search(&kernels, &run)?, database.matches(&kernels, &run)?]
            .map(|matches| matches.iter().filter(|hits| !hits.is_empty()).count());
        println!("  {name}: {confirmed} of {} kernels match, and {plain} without decoys", kernels.len());
    }
    Ok(())
}

pub(crate) fn dapseq(task: &Task, seeds: &[u64]) -> Result<()> {
    let database = database(&known("dapseq_arabidopsis.meme")?)?;
    let families = facts("dna-dapseq", task, "family")?;
    let own_motifs = facts("dna-dapseq", task, "known_motif")?;
    for &seed in seeds {
        let (model, found) = explain(task, Some(&database), seed)?;
        let [mut of_family, mut matching] = [0, 0];
        for (index, name) in found.tasks.iter().enumerate() {
            let Some(first) = found.drivers.iter().find(|driver| driver.task == index) else { continue };
            let family = found.family(first.motif);
            let is_own =
                found.matches[first.motif].iter().any(|hit| database.motifs[hit.target].id() == own_motifs[index]);
            let is_of_family = family == Some(&families[index]);
            of_family += usize::from(is_of_family);
            matching += usize::from(is_own || is_of_family);
            if !is_of_family {
                println!("  {name}: {} is most like {family:?}", found.motifs[first.motif].consensus());
            }
        }
        println!(
            "  first motifs: {matching} match their factor's motif or family, and {of_family} are given its family"
        );
        chance_matches(task, &model, &database)?;
    }
    Ok(())
}

fn holds(motif: &Motif, core: &str) -> bool {
    let fits = |word: &[u8]| word.iter().zip(core.bytes()).all(|(&base, wanted)| wanted == b'N' || base == wanted);
    [motif.consensus(), motif.reverse_complement().consensus()]
        .iter()
        .any(|letters| letters.as_bytes().windows(core.len()).any(fits))
}

pub(crate) fn textbook(task: &Task, seeds: &[u64]) -> Result<()> {
    let database = database(&known("dapseq_arabidopsis.meme")?)?;
    let stresses = facts("dna-stress", task, "stress")?;
    for &seed in seeds {
        let (model, found) = explain(task, Some(&database), seed)?;
        for (element, cores, stress) in TEXTBOOK {
            let is_element = |driver: &&Driver| cores.iter().any(|core| holds(&found.motifs[driver.motif], core));
            let own: Vec<&Driver> =
                found.drivers.iter().filter(is_element).filter(|driver| stresses[driver.task] == stress).collect();
            let tasks = |holds: fn(&Driver) -> bool| {
                own.iter().filter(|driver| holds(driver)).map(|driver| driver.task).collect::<BTreeSet<_>>().len()
            };
            let all = stresses.iter().filter(|own| *own == stress).count();
            print!(
                "  {element} with {stress}: listed in {} and supported in {} of {all} tasks",
                tasks(|_| true),
                tasks(Driver::is_supported)
            );
            let tested = own.iter().filter_map(|driver| Some((driver, driver.enrichment?)));
            if let Some((driver, test)) = tested.min_by(|one, other| one.1.p_value.total_cmp(&other.1.p_value)) {
                let consensus = found.motifs[driver.motif].consensus();
                let region = found.region(driver).unwrap_or_default();
                print!("; at best {consensus}, {region}, odds ratio {}, q {:.1e}", test.odds_ratio, test.q_value);
            }
            println!();
        }
        for (index, motif) in found.motifs.iter().enumerate() {
            let supported = found.drivers.iter().filter(|driver| driver.motif == index && driver.is_supported());
            let kinds: BTreeSet<&String> = supported.map(|driver| &stresses[driver.task]).collect();
            if !kinds.is_empty() {
                println!("    {} {:?}: {kinds:?}", motif.consensus(), found.family(index));
            }
        }
        chance_matches(task, &model, &database)?;
    }
    Ok(())
}

fn plant(seed: u64) -> Result<(Task, Database)> {
    let folder = Results::open("deepcat").folder().join(format!("plant{seed}"));
    Ok((Task::planted(&folder, seed)?, database(&folder.join("known.meme"))?))
}

pub(crate) fn planted(seeds: &[u64]) -> Result<()> {
    for &seed in seeds {
        let (task, database) = plant(seed)?;
        let (_, found) = explain(&task, Some(&database), seed)?;
        let pair = |driver: &Driver| {
            (
                found.tasks[driver.task].as_str(),
                found.best_match(driver.motif).map_or("unknown", |(known, _)| known.id()),
            )
        };
        let supported: Vec<_> = found.drivers.iter().filter(|driver| driver.is_supported()).map(pair).collect();
        let missed: Vec<_> = PLANTED.iter().filter(|pair| !supported.contains(pair)).collect();
        let others = found.drivers.iter().filter(|driver| !PLANTED.contains(&pair(driver)));
        let others: Vec<_> = others
            .map(|driver| (pair(driver), found.motifs[driver.motif].consensus(), driver.is_supported()))
            .collect();
        println!("  missed {missed:?}; other pairs, and whether they are supported: {others:?}");
    }
    Ok(())
}

/// The same rows under other ids.
fn dealt(table: &Table, seed: u64) -> Result<Table> {
    let mut ids = table.rows().to_vec();
    ids.shuffle(&mut Run::seeded(seed).stream("shuffled labels", 0));
    Ok(Table::new(table.values().clone(), ids, table.columns())?)
}

/// Models that are trained and tested on shuffled labels, and true models that are tested on them.
pub(crate) fn shuffled(seeds: &[u64]) -> Result<()> {
    const RETESTS: u64 = 20;
    let has_finding = |found: &Explanation| usize::from(found.drivers.iter().any(Driver::is_supported));
    let stress = Task::stress()?;
    for (task, changes) in [(&plant(0)?.0, None), (&stress, Some(stress_changes()?))] {
        let mut runs = 0;
        for &seed in seeds {
            let labels = match &changes {
                Some(changes) => Labels::from_fold_changes(&dealt(changes.table(), seed)?, 1.0, Direction::Up)?,
                None => Labels::new(dealt(task.labels.table(), seed)?)?,
            };
            let shuffled =
                Task::new(format!("{}-shuffled", task.name), task.sequences.clone(), labels, task.split.clone())?;
            runs += has_finding(&explain(&shuffled, None, seed)?.1);
        }
        println!("{}: {runs} of {} runs on shuffled labels have a q under 0.05", task.name, seeds.len());
    }

    // Those models have few drivers to test, so the test is also tried on the many of a true one.
    let model = stress.default_model(0)?.0;
    let Examples { sequences, labels, .. } = stress.test();
    let mut runs = 0;
    for seed in 0..RETESTS {
        let options =
            ExplainOptions { labels: Some(Labels::new(dealt(labels.table(), seed)?)?), ..ExplainOptions::default() };
        runs += Results::open("deepcat").get_or_run(&format!("retest-{seed}"), || {
            Ok(has_finding(&model.explain(sequences, &options, &Run::default())?))
        })?;
    }
    println!("a true model has a q under 0.05 in {runs} of {RETESTS} shuffles of its test labels");
    Ok(())
}
