//! A table drawn as coloured squares.

use cellmosaic_core::Table;

use crate::key::ColorScale;
use crate::{Canvas, Font, Shading, Svg, text};

/// A table drawn as coloured squares, each with its value as a tooltip. It suits up to about 60 rows and columns.
///
/// ```
/// use cellmosaic_core::{Table, nalgebra::dmatrix};
/// use cellmosaic_report::{Heatmap, Shading};
///
/// let table = Table::new(dmatrix![1.0, 0.2; 0.2, 1.0], ["T", "B"], ["T", "B"])?;
/// assert!(Heatmap { table, shading: Shading::default() }.svg().to_string().contains("T × B: 0.2"));
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Heatmap {
    /// The numbers. Those that are not finite are grey.
    pub table: Table,
    /// The colour scale.
    pub shading: Shading,
}

impl Heatmap {
    /// Draws the chart.
    pub fn svg(&self) -> Svg {
        let (rows, columns, values) = (self.table.rows(), self.table.columns(), self.table.values());
        let scale = self.shading.fitted_to(values.as_slice());
        let colors = scale.colors();
        let side = (340.0 / rows.len().max(columns.len()) as f64).clamp(15.0, 30.0).floor();
        let [row_room, column_room] = [rows, columns].map(|names| text::widest(names.iter(), 11.0, 180.0));
        let left = (row_room + 10.0).ceil();
        let (right, bottom) = (left + side * columns.len() as f64, side * rows.len() as f64);
        let (mut canvas, font) = (Canvas::default(), Font::sized(11.0).ending());
        for (row, row_name) in rows.iter().enumerate() {
            let top = row as f64 * side;
            canvas.text([left - 6.0, top + side / 2.0], row_name, font.within(row_room));
            for (column, column_name) in columns.iter().enumerate() {
                let value = values[(row, column)];
                let (corner, color) = ([left + column as f64 * side, top], colors[usize::from(scale.level(value))]);
                let tooltip = format!("{row_name} × {column_name}: {}", self.shading.unit.write(value));
                canvas.tooltip(&tooltip, |canvas| canvas.rectangle(corner, [side - 1.0; 2], color));
            }
        }
        for (column, name) in columns.iter().enumerate() {
            canvas.text(
                [left + (column as f64 + 0.5) * side, bottom + 5.0],
                name,
                font.turned(-90.0).within(column_room),
            );
        }
        let (centre, height) =
            (((left + right) / 2.0).max(120.0), bottom + column_room + 10.0 + ColorScale::BAR_HEIGHT);
        scale.draw_bar(&mut canvas, [centre, height - ColorScale::BAR_HEIGHT / 2.0]);
        canvas.finish("Heat map", [right.max(centre + 120.0), height])
    }
}
