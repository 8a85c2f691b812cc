//! No command replaces a file of the user's, mixes two runs, or counts a slide twice.

use std::collections::BTreeSet;
use std::fs;
use std::path::PathBuf;
use std::process::Stdio;

use crate::{Desk, contents, errors};

const FIT: &str = "deconvolve spots.csv --signatures signatures.csv";
/// A fit that would not end, so that a refusal must come before it.
const ENDLESS: &str = "--method cell2location --set schedule.stop_early=false --set schedule.max_steps=100000000";

fn put(desk: &Desk, name: &str, bytes: impl AsRef<[u8]>) {
    fs::create_dir_all(desk.path(name).parent().unwrap()).unwrap();
    desk.write(name, bytes);
}

fn names(desk: &Desk, folder: &str) -> BTreeSet<PathBuf> {
    contents(&desk.path(folder)).into_keys().collect()
}

/// As `cp -r from/* to`, which leaves the hidden files behind.
fn copy_visible(desk: &Desk, from: &str, to: &str) {
    for (name, bytes) in contents(&desk.path(from)) {
        if !name.to_str().unwrap().starts_with('.') && desk.path(from).join(&name).is_file() {
            put(desk, &format!("{to}/{}", name.display()), bytes);
        }
    }
}

/// Gives a result the record and the hidden list that 0.3.0 wrote.
fn make_earlier(desk: &Desk, folder: &str) {
    desk.write(&format!("{folder}/run.json"), desk.record(folder).to_json());
    let list = format!("{folder}/.cellmosaic-result");
    let line = |line: &str| {
        let name = line.split_once('\t').unwrap().1;
        format!("{}\t{name}\n", desk.path(folder).join(name).metadata().unwrap().len())
    };
    desk.write(&list, desk.text(&list).lines().map(line).collect::<String>());
}

#[test]
fn a_users_file_with_an_outputs_name_is_refused_before_the_work() {
    let desk = Desk::with_task();
    let endless = format!("{FIT} {ENDLESS} --expression");
    let cases: [(&str, &[&str]); 5] = [
        ("demo", &["spots.h5ad", "report.html"]),
        ("simulate --spots 16 --visium", &["spots.h5ad", "reference.h5ad", "samples.csv", "slide1/outs/spatial/x.csv"]),
        ("annotate spots.csv --signatures signatures.csv", &["labels.csv", "probabilities.csv", "annotation.json"]),
        ("normalize spots.csv --method total", &["normalized.csv", "factors.csv"]),
        (&endless, &["proportions.csv", "run.json", "lower.csv", "extras/abundance_q05.csv", "expression/1_T.h5ad"]),
    ];
    for (command, files) in cases {
        for file in files {
            put(&desk, &format!("mine/{file}"), "{}");
            let first_part = file.split('/').next().unwrap();
            desk.refuse(&format!("{command} --out mine"), 1, &[first_part, "kept", "another place"]);
            fs::remove_dir_all(desk.path("mine")).unwrap();
        }
    }
}

#[test]
fn a_slide_copied_over_a_simulated_one_is_the_users() {
    let desk = Desk::with_task();
    let mut slide = fs::read(desk.path("task/spots.h5ad")).unwrap();
    *slide.last_mut().unwrap() ^= 1;
    desk.write("task/spots.h5ad", slide);
    desk.refuse("simulate --spots 16 --out task", 1, &["spots.h5ad", "has changed"]);
}

#[test]
fn a_read_only_result_is_kept() {
    let desk = Desk::new();
    desk.succeed(&format!("{FIT} -m nnls --out result"));
    let mut permissions = desk.path("result/status.csv").metadata().unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(desk.path("result/status.csv"), permissions).unwrap();
    desk.refuse(&format!("{FIT} {ENDLESS} --out result"), 1, &["status.csv", "read-only"]);
}

#[test]
fn a_single_file_replaces_only_an_earlier_output_or_an_empty_file() {
    let desk = Desk::with_task();
    for command in ["signatures task/reference.h5ad", "prepare task/spots.h5ad --reference task/reference.h5ad -m nnls"]
    {
        desk.refuse(&format!("{command} --out signatures.csv"), 1, &["signatures.csv", "kept"]);
        desk.refuse(&format!("{command} --out task/signatures.csv"), 1, &["signatures.csv", "kept"]);
        desk.write("new", "");
        desk.succeed(&format!("{command} --out new"));
        let first = fs::read(desk.path("new")).unwrap();
        desk.succeed(&format!("{command} --keep cell_type=type1 --keep cell_type=type2 --out new"));
        assert!(!first.is_empty() && fs::read(desk.path("new")).unwrap() != first);
        desk.write("new", "mine");
        desk.refuse(&format!("{command} --out new"), 1, &["new", "has changed"]);
    }
    desk.write("earlier.h5ad", include_bytes!("../stored/prepared-format-1-rctd.h5ad"));
    desk.succeed("prepare spots.csv --signatures signatures.csv -m nnls --out earlier.h5ad");
}

#[test]
fn a_copy_with_no_hidden_list_and_a_result_of_an_earlier_version_are_replaced_whole() {
    let desk = Desk::new();
    desk.succeed(&format!("{FIT} -m nnls --out plain"));
    desk.succeed(&format!("{FIT} -m cell2location --expression --out earlier"));
    copy_visible(&desk, "earlier", "copy");
    copy_visible(&desk, "earlier", "edited");
    make_earlier(&desk, "earlier");
    copy_visible(&desk, "earlier", "earlier-copy");
    for folder in ["copy", "earlier", "earlier-copy"] {
        assert!(desk.path(folder).join("abundance.csv").exists());
        desk.succeed(&format!("{FIT} -m nnls --out {folder}"));
        assert_eq!(names(&desk, folder), names(&desk, "plain"), "{folder}");
    }
    desk.write("edited/extras/abundance_q05.csv", "mine");
    desk.refuse(&format!("{FIT} -m nnls --out edited"), 1, &["abundance_q05.csv", "has changed"]);
}

#[test]
fn readers_refuse_what_a_killed_run_left_until_it_is_run_again() {
    let desk = Desk::new();
    desk.succeed(&format!("{FIT} -m nnls --out result"));
    put(&desk, "result/.cellmosaic-unfinished/result", desk.text("result/.cellmosaic-result"));
    fs::remove_file(desk.path("result/run.json")).unwrap();
    desk.write("truth.csv", desk.text("result/proportions.csv"));
    let readers = ["score truth.csv result", "score truth.csv result/result.h5ad", "merge result --out merged"];
    readers.iter().for_each(|command| desk.refuse(command, 1, &["result", "killed", "again"]));
    desk.succeed(&format!("{FIT} -m nnls --out result"));
    readers.iter().for_each(|command| _ = desk.succeed(command));
}

#[test]
fn two_runs_at_once_leave_one_whole_result() {
    let pairs = std::env::var("CELLMOSAIC_PAIRS").map_or(10, |pairs| pairs.parse().unwrap());
    let desk = Desk::new();
    let fits = ["-m nnls", "-m nnls --colocation 2 --seed 1"].map(|method| format!("{FIT} {method} --threads 1"));
    let untimed = |folder: &str| {
        let mut files = contents(&desk.path(folder));
        for timed in ["run.json", ".cellmosaic-result"] {
            files.get_mut(&PathBuf::from(timed)).unwrap().clear();
        }
        (desk.record(folder).seed, files)
    };
    let wholes = fits.each_ref().map(|fit| {
        desk.succeed(&format!("{fit} --out alone"));
        untimed("alone")
    });
    assert!(wholes[0].1.len() < wholes[1].1.len());
    for pair in 0..pairs {
        if pair % 3 == 0 {
            _ = fs::remove_dir_all(desk.path("both"));
        }
        let start = |fit| desk.command(&format!("{fit} --out both")).stderr(Stdio::piped()).spawn().unwrap();
        for output in fits.each_ref().map(start).map(|run| run.wait_with_output().unwrap()) {
            assert!(output.status.success(), "{}", errors(&output));
        }
        assert!(wholes.contains(&untimed("both")), "pair {pair}");
    }
}

#[test]
fn a_merge_counts_no_slide_twice() {
    let desk = Desk::new();
    let fit = |counts: usize, out: &str| {
        desk.write("spots.csv", format!("spot,CD3E,MS4A1,LYZ\na,{counts},10,5\nb,3,25,5\n"));
        desk.succeed(&format!("{FIT} -m nnls --out {out}"));
    };
    [(10, "a"), (20, "b"), (30, "c"), (40, "other/a"), (50, "other/b")].into_iter().for_each(|(n, out)| fit(n, out));
    for results in ["a b --out ab", "b c --out bc", "ab c --out abc", "other/a other/b --out others"] {
        desk.succeed(&format!("merge {results}"));
    }
    copy_visible(&desk, "a", "copy");
    for results in ["a b ab", "ab bc", "abc a", "a copy", "ab copy"] {
        desk.refuse(&format!("merge {results} --out all"), 1, &["both hold the slide"]);
    }
    fit(60, "a");
    desk.refuse("merge a ab --out all", 1, &["both hold the slide \"a\""]);
    // Other slides of the same names.
    desk.succeed("merge ab others --out all");
    desk.succeed("merge ab other/a --out all");
}
