//! Findings as tables of named columns.

use std::path::Path;

use cellmosaic_compare::{Arrangement, CompositionTest, Contrast, ExpressionTest};
use cellmosaic_core::{Groups, Names};
use cellmosaic_io::{Column, Frame, write_frame};

/// The entries of one column of a [`Sheet`].
#[derive(Clone, Debug, PartialEq)]
pub enum Cells {
    /// Names.
    Labels(Groups),
    /// Numbers, with `None` for a missing value.
    Numbers(Vec<Option<f64>>),
}

/// A long table, as it is written to a file: each column with its heading.
#[derive(Clone, Debug, PartialEq)]
pub struct Sheet(pub Vec<(&'static str, Cells)>);

fn labels<'a, T>(rows: &'a [T], label: impl Fn(&'a T) -> &'a str) -> Cells {
    Cells::Labels(Groups::from_labels(rows.iter().map(label)))
}

fn numbers<T, N: Into<Option<f64>>>(rows: &[T], number: impl Fn(&T) -> N) -> Cells {
    Cells::Numbers(rows.iter().map(|row| number(row).into()).collect())
}

/// The columns `group` and `versus`, which are empty in a row that concerns every contrast.
fn sides<T>(rows: &[T], contrasts: &[Contrast], of: impl Fn(&T) -> Option<usize>) -> [(&'static str, Cells); 2] {
    let column = |side: fn(&Contrast) -> &str| {
        Cells::Labels(Groups::from_labels(rows.iter().map(|row| of(row).map_or("", |index| side(&contrasts[index])))))
    };
    [("group", column(|contrast| &contrast.group)), ("versus", column(|contrast| &contrast.versus))]
}

impl Sheet {
    /// A test that `is_circular` keeps only its description.
    pub(super) fn of_composition(test: &CompositionTest, is_circular: bool) -> Self {
        let (rows, if_valid) = (&test.rows, |value: f64| (!is_circular).then_some(value));
        let mut columns = vec![("type", labels(rows, |row| &row.cell_type))];
        columns.extend(sides(rows, &test.contrasts, |row| Some(row.contrast)));
        columns.extend([
            ("mean_group", numbers(rows, |row| row.mean_group)),
            ("mean_versus", numbers(rows, |row| row.mean_versus)),
            ("log2_ratio", numbers(rows, |row| row.log2_ratio)),
            ("lower", numbers(rows, |row| if_valid(row.interval[0]))),
            ("upper", numbers(rows, |row| if_valid(row.interval[1]))),
            ("p", numbers(rows, |row| if_valid(row.p))),
            ("q", numbers(rows, |row| if_valid(row.q))),
        ]);
        Self(columns)
    }

    pub(super) fn of_expression(test: &ExpressionTest) -> Self {
        let rows = &test.rows;
        let mut columns = vec![
            ("type", labels(rows, |row| &test.types[row.cell_type])),
            ("gene", labels(rows, |row| &test.genes[row.gene])),
        ];
        columns.extend(sides(rows, &test.contrasts, |row| Some(row.contrast)));
        columns.extend([
            ("rate_group", numbers(rows, |row| row.rate_group)),
            ("rate_versus", numbers(rows, |row| row.rate_versus)),
            ("log2_fold_change", numbers(rows, |row| row.log2_fold_change)),
            ("standard_error", numbers(rows, |row| row.standard_error)),
            ("p", numbers(rows, |row| row.p)),
            ("q", numbers(rows, |row| row.q)),
        ]);
        Self(columns)
    }

    pub(super) fn of_left_out(test: &ExpressionTest) -> Self {
        let rows = &test.left_out;
        let mut columns = vec![
            ("type", labels(rows, |row| row.cell_type.map_or("", |index| &test.types[index]))),
            ("gene", labels(rows, |row| &test.genes[row.gene])),
        ];
        columns.extend(sides(rows, &test.contrasts, |row| row.contrast));
        columns.push(("reason", labels(rows, |row| row.reason.name())));
        Self(columns)
    }

    pub(super) fn of_autocorrelation(arrangement: &Arrangement, types: &Names) -> Self {
        let rows = &arrangement.autocorrelation;
        Self(vec![
            ("type", labels(types, String::as_str)),
            ("morans_i", numbers(rows, |row| row.moran.value)),
            ("gearys_c", numbers(rows, |row| row.geary.value)),
            ("z_score", numbers(rows, |row| row.moran.z_score)),
            ("p", numbers(rows, |row| row.moran.p_value)),
        ])
    }

    /// The first column is of labels.
    pub(super) fn write(&self, path: &Path) -> cellmosaic_io::Result<()> {
        let [(corner, Cells::Labels(first)), others @ ..] = &self.0[..] else { unreachable!("a type heads each row") };
        let mut frame = Frame::new(path, first.names().select(first.codes()));
        for (heading, cells) in others {
            frame.insert(
                *heading,
                match cells {
                    Cells::Labels(labels) => labels.into(),
                    Cells::Numbers(numbers) => {
                        Column::from_numbers(numbers.iter().map(|number| number.unwrap_or(f64::NAN)).collect())
                    }
                },
            );
        }
        write_frame(path, corner, &frame)
    }
}
