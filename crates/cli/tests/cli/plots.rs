//! Figures and reports of a saved result.

use cellmosaic::pipeline::{Deconvolution, Plot, PlotJob};
use cellmosaic::{Run, io};

use crate::Desk;

/// A `result` of two slides, whose sheet has a condition and a column of paths.
fn study() -> Desk {
    let desk = Desk::new();
    desk.succeed("simulate --visium --slides 2 --spots 64 --genes 150 --types 3 --marker-fold 20 --out task");
    let sheet = "sample,path,condition,scan\nslide1,slide1/outs,<b>ill,/home/ann/1.tif\nslide2,slide2/outs,well,/home/ann/2.tif\n";
    desk.write("task/tonsils.csv", sheet);
    desk.succeed("deconvolve --samples task/tonsils.csv --signatures task/signatures.csv --method nnls --out result");
    desk
}

#[test]
fn the_command_and_the_library_give_the_figures_of_the_report() {
    let desk = study();
    let (page, result) = (desk.text("result/report.html"), Deconvolution::read(desk.path("result")).unwrap());
    let plots = result.plots().unwrap();
    for (flags, plot, figure) in [
        ("--type TYPE2", Plot::Type("type2".into()), plots.type_map("type2")),
        ("--markers type2", Plot::Markers("type2".into()), plots.marker_map("type2")),
        ("--annotation condition", Plot::Annotation("condition".into()), plots.annotation_map("condition")),
        ("--dominant", Plot::Dominant, plots.dominant_map()),
        ("--pies", Plot::Pies, plots.pie_map()),
        ("--composition", Plot::Composition(None), Some(plots.composition())),
        (
            "--composition --by condition",
            Plot::Composition(Some("condition".into())),
            plots.composition_by("condition"),
        ),
    ] {
        desk.succeed(&format!("plot result {flags} --out command.svg"));
        PlotJob::new(desk.path("result"), plot).run(&desk.path("job.svg"), &Run::default()).unwrap();
        let figure = figure.unwrap().to_string();
        assert!(desk.text("command.svg") == figure && desk.text("job.svg") == figure, "{flags}");
        if flags == "--dominant" || flags == "--composition" {
            assert!(page.contains(figure.split_once("<rect").unwrap().1), "{flags}");
        }
    }
}

#[cfg(feature = "png")]
#[test]
fn a_png_has_the_resolution_that_is_asked_for() {
    let desk = study();
    for (flags, width) in [("", 1625), ("--dpi 96", 520)] {
        desk.succeed(&format!("plot result --composition {flags} --out figure.PNG"));
        let png = std::fs::read(desk.path("figure.PNG")).unwrap();
        assert!(png.starts_with(b"\x89PNG") && png[16..20] == u32::to_be_bytes(width));
    }
    desk.refuse("plot result --dominant --dpi 1e6 --out figure.png", 2, &["dpi"]);
}

#[test]
fn the_report_names_the_study_and_groups_by_the_sheets_columns() {
    let desk = study();
    let page = desk.text("result/report.html");
    assert!(page.contains("<h1>tonsils</h1>") && page.contains("<summary>By condition<"));
    let share = 100.0 * desk.table("result/composition_by_slide.csv").get("slide1", "type1").unwrap();
    let row = page.split("<td>&lt;b&gt;ill</td><td>64</td>").nth(1).unwrap().split("</tr>").next().unwrap();
    assert!(row.contains(&format!(">{}%<", (10.0 * share).round() / 10.0)), "{row}: {share}");
    assert!(!page.contains("<b>ill") && !page.contains("home/ann"));

    let spots = desk.table("result/proportions.csv").rows().clone();
    let rows =
        spots.iter().zip(["tumour", "stroma", ""].iter().cycle()).map(|(spot, region)| format!("{spot};{region}\n"));
    desk.write("regions.csv", format!("spot;Region\n{}", String::from_iter(rows)));
    desk.succeed("report result --annotations regions.csv --title Tonsil --out page.html");
    let page = desk.text("page.html");
    assert!(page.contains("<h1>Tonsil</h1>") && page.contains("<td>tumour</td><td>43</td>"));
}

#[test]
fn a_merge_takes_the_columns_of_a_sheet() {
    let desk = study();
    for slide in ["slide1", "slide2"] {
        desk.succeed(&format!(
            "deconvolve task/{slide}/outs --signatures task/signatures.csv --method nnls --out {slide}"
        ));
    }
    assert!(desk.text("slide2/report.html").contains("<h1>slide2</h1>"));
    desk.succeed("merge slide2 slide1 --samples task/tonsils.csv --out both");
    let conditions = io::read_result(desk.path("both/result.h5ad")).unwrap().annotations.groups("condition").unwrap();
    assert_eq!([conditions.label(0), conditions.label(64)], ["well", "<b>ill"]);
    desk.write("short.csv", "sample,path\nslide1,a\n");
    desk.refuse("merge slide2 slide1 --samples short.csv --out other", 1, &["short.csv", "\"slide2\""]);
}

#[test]
fn a_figure_that_cannot_be_drawn_gets_one_message() {
    let desk = study();
    desk.succeed("deconvolve spots.csv --signatures signatures.csv --method nnls --out bulk");
    desk.write("mine.svg", "<svg/>");
    desk.refuse("plot result --type neuron --out a.svg", 1, &["result", "\"neuron\"", "type1"]);
    desk.refuse("plot result --composition --by sex --out a.svg", 1, &["\"sex\"", "condition"]);
    desk.refuse("plot result --dominant --out a.pdf", 1, &["a.pdf", ".svg or .png"]);
    desk.refuse("plot result --dominant --out mine.svg", 1, &["mine.svg", "kept"]);
    desk.refuse("plot bulk --dominant --out a.svg", 1, &["bulk", "no positions"]);
    desk.refuse("plot task --dominant --out a.svg", 1, &["task", "no result.h5ad"]);
    desk.succeed("plot bulk --composition --out a.svg");
}
