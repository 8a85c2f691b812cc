//! A method's own results, shown according to their shape.

use cellmosaic_core::{Groups, Names, Output, OutputData, Table};

use super::{MOST_NAMED, Report, Thumbnails, mean, trust};
use crate::text::{counted, heading, number};
use crate::{Bar, Bars, Figure, Heatmap, Histogram, Page, Ramp, Shading, Svg, Unit};

/// The most results on a page, and the most columns of one that get a plot each.
const MOST_OUTPUTS: usize = 16;
const MOST_COLUMNS: usize = 12;
/// The most rows that are listed.
const MOST_ROWS: usize = 200;

fn is_by_spot(report: &Report<'_>, rows: &Names) -> bool {
    rows == report.composition.spots()
}

/// The results that no other section shows.
fn remaining<'a>(report: &'a Report<'_>) -> impl Iterator<Item = &'a Output> {
    report.outputs.iter().filter(|output| {
        !trust::shows(report, output) && !matches!(output.data, OutputData::Model(_) | OutputData::Expression(_))
    })
}

fn plotted<'a>(report: &'a Report<'_>) -> impl Iterator<Item = &'a Output> {
    remaining(report).filter(|output| !matches!(output.data, OutputData::Number(_))).take(MOST_OUTPUTS)
}

/// How many maps the results take.
pub(super) fn n_maps(report: &Report<'_>) -> usize {
    let maps = |output: &Output| match &output.data {
        OutputData::Table(table) if table.columns() == report.composition.types() => 0,
        OutputData::Table(table) if is_by_spot(report, table.rows()) => table.columns().len().min(MOST_COLUMNS),
        OutputData::Labels(rows, _) => usize::from(is_by_spot(report, rows)),
        _ => 0,
    };
    plotted(report).map(maps).sum()
}

pub(super) fn section(report: &Report<'_>, thumbnails: &Thumbnails, page: &mut Page) {
    if remaining(report).next().is_none() {
        return;
    }
    let row = |output: &Output| match output.data {
        OutputData::Number(value) => Some(vec![heading(&output.name), number(value), output.description.clone()]),
        _ => None,
    };
    let numbers: Vec<Vec<String>> = remaining(report).filter_map(row).collect();
    let mut figures = Vec::from_iter((!numbers.is_empty()).then(|| Figure::table("Estimates", &[], numbers)));
    for output in plotted(report) {
        match &output.data {
            OutputData::Table(table) => figures.extend(of_table(report, thumbnails, output, table)),
            OutputData::Labels(rows, labels) => figures.push(of_labels(report, thumbnails, output, rows, labels)),
            _ => {}
        }
    }
    figures.sort_by_key(Figure::span);
    page.section("More results").figures(figures);
}

fn of_table(report: &Report<'_>, thumbnails: &Thumbnails, output: &Output, table: &Table) -> Vec<Figure> {
    let (title, about) = (heading(&output.name), output.description.as_str());
    let (n_rows, n_columns) = table.values().shape();
    let (by_spot, by_type) = (is_by_spot(report, table.rows()), table.columns() == report.composition.types());
    let marked = (!by_spot && (n_rows <= MOST_ROWS || by_type))
        .then(|| Table::new(table.values().clone(), report.marked(table.rows()), report.marked(table.columns())).ok());
    let has_types = by_type || table.rows() == report.composition.types();
    let table = marked.as_ref().and_then(Option::as_ref).unwrap_or(table);
    let each_column = |plot: &dyn Fn(usize) -> Svg| {
        let figure = |index: usize| {
            let title = if n_columns == 1 { title.clone() } else { format!("{title}: {}", table.columns()[index]) };
            let cut = if n_columns > MOST_COLUMNS {
                format!(" The first {MOST_COLUMNS} of {n_columns} are shown.")
            } else {
                String::new()
            };
            Figure::plot(title, plot(index)).with_caption(if index == 0 {
                format!("{about}{cut}")
            } else {
                String::new()
            })
        };
        (0..n_columns.min(MOST_COLUMNS)).map(figure).collect()
    };
    if n_rows == 0 || n_columns == 0 {
        Vec::new()
    } else if by_spot && by_type {
        let bars = report.bars_by_type(Unit::Plain, |index| (mean(table.column(index), &report.fitted), None));
        vec![Figure::plot(format!("{title}: mean over the {}s", report.noun()), bars).with_caption(about)]
    } else if by_spot {
        let shading = Shading { ramp: Ramp::Viridis, ..Shading::default() };
        each_column(&|index| thumbnails.draw(&report.where_fitted(table, index), shading, &table.columns()[index]))
    } else if n_rows <= MOST_NAMED && n_columns == 1 {
        let bars = table.rows().iter().zip(table.column(0)).map(|(name, &value)| Bar::new(name, value)).collect();
        vec![Figure::plot(title, Bars { bars, unit: Unit::Plain }.svg()).with_caption(about)]
    } else if n_rows <= MOST_NAMED && (5..=MOST_NAMED).contains(&n_columns) && has_types {
        vec![
            Figure::plot(title, Heatmap { table: table.clone(), shading: Shading::default() }.svg())
                .with_caption(about),
        ]
    } else if n_rows > MOST_NAMED && n_columns <= 4 && !by_type {
        each_column(&|index| {
            Histogram {
                values: table.column(index),
                unit: Unit::Plain,
                x_title: &table.columns()[index],
                y_title: "Count",
            }
            .svg()
        })
    } else {
        vec![listing(&title, about, table, if n_rows > MOST_NAMED { 8 } else { n_rows })]
    }
}

/// The first rows and columns of `table`, as text.
fn listing(title: &str, about: &str, table: &Table, most_rows: usize) -> Figure {
    let (n_rows, n_columns) = table.values().shape();
    let (rows, columns) = (n_rows.min(most_rows), n_columns.min(MOST_COLUMNS));
    let header: Vec<&str> = [""].into_iter().chain(table.columns()[..columns].iter().map(String::as_str)).collect();
    let row = |row: usize| {
        let numbers = (0..columns).map(|column| number(table.values()[(row, column)]));
        [table.rows()[row].clone()].into_iter().chain(numbers).collect()
    };
    let cut = format!(" This is the start of {} and {}.", counted(n_rows, "row"), counted(n_columns, "column"));
    let caption = format!("{about}{}", if (rows, columns) == (n_rows, n_columns) { "" } else { &cut });
    Figure::table(title, &header, (0..rows).map(row).collect()).with_caption(caption)
}

fn of_labels(report: &Report<'_>, thumbnails: &Thumbnails, output: &Output, rows: &Names, labels: &Groups) -> Figure {
    let (title, by_spot) = (heading(&output.name), is_by_spot(report, rows));
    let figure = match &thumbnails.0 {
        Some(map) if by_spot && labels.n_groups() <= MOST_NAMED => {
            let (codes, categories) = report.categorised(labels);
            let map = map.with_width(if map.spread() > 1.9 { 1080.0 } else { 520.0 });
            Figure::plot(title, map.responsive(|map| map.labels(&codes, &categories)))
        }
        _ => {
            let row = |(name, members): (&String, Vec<usize>)| {
                let names: Vec<&str> =
                    members.iter().take(6).filter_map(|&row| Some(rows.get(row)?.as_str())).collect();
                vec![
                    name.clone(),
                    number(members.len() as f64),
                    names.join(", ") + if members.len() > 6 { ", …" } else { "" },
                ]
            };
            let names = report.marked(labels.names());
            let rows = names.iter().zip(labels.members()).take(MOST_ROWS).map(row).collect();
            Figure::table(title, &["Label", "Count", "Members"], rows)
        }
    };
    figure.with_caption(&output.description)
}
