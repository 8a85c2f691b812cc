//! What a run leaves on disk and on the terminal.

use std::process::{Command, Stdio};

use crate::{BINARY, Desk, contents, errors};

#[test]
fn one_seed_gives_the_same_files_on_one_thread_and_on_two() {
    let desk = Desk::with_task();
    let [one, two] = [1, 2].map(|threads| {
        let inputs = "task/spots.h5ad --reference task/reference.h5ad";
        desk.succeed(&format!("deconvolve {inputs} --seed 4 --threads {threads} --out on{threads}"));
        assert_eq!(desk.record(&format!("on{threads}")).effort.unwrap().threads, threads);
        let mut files = contents(&desk.path(&format!("on{threads}")));
        // The record has the time taken, and the hidden list has the record's size.
        files.retain(|name, _| !matches!(name.to_str(), Some("run.json" | ".cellmosaic-result")));
        files
    });
    assert!(one.len() >= 5 && one == two);
}

#[test]
fn an_input_is_never_overwritten() {
    let desk = Desk::with_task();
    desk.write("proportions.csv", crate::SPOTS);
    desk.refuse("deconvolve proportions.csv --signatures signatures.csv --out .", 1, &["proportions.csv", "input"]);
    desk.refuse("signatures task/reference.h5ad --out task/../task/reference.h5ad", 1, &["input"]);
    desk.refuse("simulate --signatures signatures.csv --out .", 1, &["signatures.csv", "input"]);
}

#[test]
fn a_new_result_leaves_no_stale_file_and_spares_the_users_own() {
    let desk = Desk::with_task();
    let fit = |method| format!("deconvolve task/spots.h5ad --signatures task/signatures.csv -m {method} --out result");
    desk.succeed(&fit("cell2location"));
    assert!(desk.path("result/abundance.csv").exists());
    desk.write("result/notes.txt", "mine");
    desk.succeed(&fit("nnls"));
    assert!(!desk.path("result/abundance.csv").exists() && desk.path("result/notes.txt").exists());
}

#[test]
fn awkward_type_names_stay_text_and_come_back_unchanged() {
    let (desk, names) = (Desk::new(), ["<script>", "L2/3 IT", "Müller, glia", "=1+1"]);
    desk.write(
        "signatures.csv",
        "gene,<script>,L2/3 IT,\"Müller, glia\",=1+1\nA,9,0,0,1\nB,0,8,1,0\nC,1,0,7,0\nD,0,1,0,6\nE,1,1,1,1\n",
    );
    desk.write("spots.csv", "spot,A,B,C,D,E\na,20,9,8,7,5\nb,3,30,4,20,6\nc,9,9,30,2,5\n");
    desk.write("places.csv", "spot,x,y\nc,0,1\na,0,0\nb,1,0\n");
    let inputs = "spots.csv --signatures signatures.csv --positions places.csv";
    desk.succeed(&format!("deconvolve {inputs} --method cell2location --expression --colocation 2 --out result"));

    for file in ["proportions.csv", "abundance.csv", "extras/abundance_q05.csv", "result.h5ad"] {
        assert_eq!(desk.table(&format!("result/{file}")).columns()[..], names, "{file}");
    }
    assert_eq!(desk.record("result").types, names);
    assert!(!desk.text("result/proportions.csv").contains(",=1+1"), "a spreadsheet would take it for a formula");
    let page = desk.text("result/report.html");
    assert!(page.contains("&lt;script&gt;") && !page.contains("<script>"));
    let index = cellmosaic::io::read_frame(desk.path("result/expression/index.csv")).unwrap();
    assert_eq!(index.rows()[..], names);
    assert!(
        index
            .require("file")
            .unwrap()
            .labels()
            .all(|file| desk.path("result/expression").join(&*file.unwrap()).is_file())
    );
}

#[test]
fn the_report_names_files_and_the_record_keeps_their_folders() {
    let desk = Desk::new();
    desk.succeed("simulate --spots 16 --genes 60 --types 3 --out home/patient-17");
    let inputs = "home/patient-17/spots.h5ad --reference home/patient-17/reference.h5ad";
    desk.succeed(&format!("deconvolve {inputs} --method nnls --out result"));
    let page = desk.text("result/report.html");
    assert!(page.contains("spots.h5ad: 16 spots") && page.contains("reference.h5ad") && !page.contains("patient-17"));
    assert_eq!(desk.record("result").inputs["spots"], "home/patient-17/spots.h5ad");
}

#[test]
fn quiet_is_silent_and_no_bar_is_drawn_into_a_pipe() {
    let (desk, fit) = (Desk::new(), "deconvolve spots.csv --signatures signatures.csv --method nnls --out result");
    let (printed, shown) = desk.succeed(fit);
    assert!(printed.is_empty() && shown.contains("genes used: 3") && !shown.contains(['\r', '\x1b']));
    assert_eq!(desk.succeed(&format!("{fit} --quiet")), Default::default());
    assert_eq!(desk.succeed("--version").0.trim(), format!("cellmosaic {}", cellmosaic::pipeline::VERSION));
}

#[cfg(unix)]
#[test]
fn a_full_disk_spoils_no_earlier_result() {
    let desk = Desk::with_task();
    desk.succeed("deconvolve spots.csv --signatures signatures.csv --method nnls --out result");
    let before = contents(&desk.path("result"));
    // A limit on the size of a file makes writes fail as a full disk does.
    let script = "trap '' XFSZ; ulimit -f 8; exec \"$0\" deconvolve task/spots.h5ad --signatures task/signatures.csv -m nnls --out result";
    let output = Command::new("sh").args(["-c", script, BINARY]).current_dir(desk.path("")).output().unwrap();
    assert_eq!((output.status.code(), errors(&output).lines().count()), (Some(1), 1), "{}", errors(&output));
    assert!(errors(&output).contains("cannot be written") && contents(&desk.path("result")) == before);
}

#[cfg(unix)]
#[test]
fn ctrl_c_spoils_no_earlier_result() {
    let desk = Desk::with_task();
    desk.succeed("deconvolve spots.csv --signatures signatures.csv --method nnls --out result");
    let before = contents(&desk.path("result"));
    let endless = "--method cell2location --set schedule.stop_early=false --set schedule.max_steps=10000000";
    let mut command =
        desk.command(&format!("deconvolve task/spots.h5ad --signatures task/signatures.csv {endless} --out result"));
    let untouched = desk.path("result").metadata().unwrap().modified().unwrap();
    let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
    // The run tries the folder just before it fits.
    while desk.path("result").metadata().unwrap().modified().unwrap() == untouched
        && child.try_wait().unwrap().is_none()
    {
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    Command::new("sh").args(["-c", "kill -INT $0", &child.id().to_string()]).status().unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(130), "{}", errors(&output));
    assert!(contents(&desk.path("result")) == before);
}
