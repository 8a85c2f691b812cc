//! Spots of known composition, made by binning labelled cells.

use std::collections::BTreeMap;

use cellmosaic_core::{CellsPerSpot, Error, Groups, LocatedSpots, Names, Note, NoteKind, Positions, Result, Run};
use cellmosaic_core::{Spots, Table, setting};
use nalgebra::DMatrix;

use crate::rows::build_counts;

/// Past this many tiles from the origin, neighbouring tiles could no longer be told apart.
const FARTHEST_TILE: f64 = 1e12;

/// How the plane is cut into spots. Lengths are in the unit of the cells' positions.
#[derive(Clone, Debug, PartialEq)]
pub enum Tiling {
    /// Squares, one of which has a corner at the origin.
    Squares {
        /// The side of a square.
        size: f64,
    },
    /// Hexagons in rows along x, as on a Visium slide, one of which is centred on the origin.
    Hexagons {
        /// The distance between the centres of neighbours.
        size: f64,
    },
    /// A grid in each field of view, as in SpatialCTD (Ding et al. 2024). A boundary belongs to the lower tile.
    Fields {
        /// The field of each cell.
        fields: Groups,
        /// The tiles along x and along y. SpatialCTD has 5 × 4 for lung and kidney, and 3 × 3 for liver.
        grid: [usize; 2],
        /// The width and height of a field, if each position is measured from the corner of its own field. The fields
        /// are then laid out along x, with gaps of one width. With `None`, positions are those on the slide, and a
        /// field is the bounding box of its cells.
        extent: Option<[f64; 2]>,
    },
}

/// Sums labelled cells into spots whose composition is known.
///
/// A cell belongs to the tile that holds its centre, on its own slide. A third coordinate is ignored.
///
/// ```
/// use cellmosaic_core::{Counts, Positions, Run, Spots, nalgebra::dmatrix};
/// use cellmosaic_eval::{PseudoSpots, Tiling};
///
/// let counts = Counts::from_dense(&dmatrix![4.0; 6.0; 1.0], ["a", "b", "c"], ["CD3E"])?;
/// let positions = Positions::new(dmatrix![10.0, 10.0; 60.0, 20.0; 130.0, 10.0], ["a", "b", "c"])?;
/// let cells = Spots::new(counts).with_positions(&positions)?.located().unwrap();
/// let squares = PseudoSpots::new(Tiling::Squares { size: 100.0 });
/// let binned = squares.bin(&cells, &[Some("T"), Some("T"), Some("B")], &Run::default())?;
/// assert_eq!(binned.truth.get("x0_y0", "T"), Some(2.0));
/// assert_eq!(binned.spot_of_cell, [Some(0), Some(0), Some(1)]);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct PseudoSpots {
    /// The shape of the spots.
    pub tiling: Tiling,
    /// A tile with fewer labelled cells is left out. Default 1.
    pub least_cells: usize,
    /// Whether unlabelled cells add to the counts, as in SpatialCTD, though not to the truth. Default `false`.
    pub count_unlabelled: bool,
}

/// The result of [`PseudoSpots::bin`].
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Binned {
    /// The spots, with their centres, slides and numbers of cells.
    pub spots: Spots,
    /// The spots × types numbers of cells. Types are sorted by name.
    pub truth: Table,
    /// The spot of each cell given; `None` for one that was left out.
    pub spot_of_cell: Vec<Option<usize>>,
    /// What was left out.
    pub notes: Vec<Note>,
}

/// Ordered by slide, field, x and y.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tile {
    slide: usize,
    field: usize,
    index: [i64; 2],
}

/// The lower and upper corner of each `(slide, field)`.
type Boxes = BTreeMap<(usize, usize), [[f64; 2]; 2]>;

impl PseudoSpots {
    /// The default settings, with this tiling.
    pub fn new(tiling: Tiling) -> Self {
        Self { tiling, least_cells: 1, count_unlabelled: false }
    }

    /// Bins `cells`, each of which has a type in `labels` or `None`.
    ///
    /// # Errors
    /// If a setting is out of range, the number of labels (or fields) is not the number of cells, a cell lies outside
    /// its field, no tile has enough labelled cells, or the run is cancelled.
    pub fn bin(&self, cells: &LocatedSpots, labels: &[Option<&str>], run: &Run) -> Result<Binned> {
        setting::at_least("least_cells", self.least_cells, 1)?;
        Error::check_length("cell labels", cells.len(), labels.len())?;
        let boxes = self.tiling.check(cells)?;
        let mut tiles: BTreeMap<Tile, ([f64; 2], Vec<usize>)> = BTreeMap::new();
        for cell in (0..cells.len()).filter(|&cell| self.count_unlabelled || labels[cell].is_some()) {
            let (tile, centre) = self.tiling.place(cells, cell, &boxes);
            tiles.entry(tile).or_insert((centre, Vec::new())).1.push(cell);
        }
        let n_tiles = tiles.len();
        tiles.retain(|_, (_, members)| members.iter().filter_map(|&cell| labels[cell]).count() >= self.least_cells);
        if tiles.is_empty() {
            return Err(Error::Empty { what: "tiles with enough labelled cells" });
        }
        let names: Names = tiles.keys().map(|tile| self.tiling.name(tile, cells.slides())).collect();
        let slides = Groups::from_codes(tiles.keys().map(|tile| tile.slide).collect(), cells.slides().names())?;
        let (centres, members): (Vec<[f64; 2]>, Vec<Vec<usize>>) = tiles.into_values().unzip();

        let mut spot_of_cell = vec![None; cells.len()];
        for (spot, members) in members.iter().enumerate() {
            members.iter().for_each(|&cell| spot_of_cell[cell] = Some(spot));
        }
        let types = Groups::from_labels(labels.iter().flatten());
        let mut truth = DMatrix::zeros(names.len(), types.n_groups());
        let (labelled, unlabelled): (Vec<usize>, Vec<usize>) = (0..cells.len()).partition(|&i| labels[i].is_some());
        for (&cell, &code) in labelled.iter().zip(types.codes()) {
            if let Some(spot) = spot_of_cell[cell] {
                truth[(spot, code)] += 1.0;
            }
        }
        let counts = build_counts(names.clone(), cells.counts().genes(), "binning", run, &|spot, row| {
            let stored = members[spot].iter().flat_map(|&cell| cells.counts().row(cell));
            stored.for_each(|(gene, count)| row.add(gene, f64::from(count)));
        })?;
        let positions = Positions::new(DMatrix::from_row_slice(names.len(), 2, centres.as_flattened()), &names)?;
        let sizes = CellsPerSpot::Each(members.iter().map(|members| Some(members.len() as f64)).collect());
        let spots = Spots::new(counts).with_positions(&positions)?.with_slides(slides)?.with_cells_per_spot(sizes)?;

        let (binned, left_out) = (spot_of_cell.iter().flatten().count(), n_tiles - names.len());
        let mut notes = vec![Note::info(
            NoteKind::Summary,
            format!("{binned} of {} cells went into {} spots", cells.len(), names.len()),
        )];
        let fate = if self.count_unlabelled { "in the counts but not the truth" } else { "left out" };
        notes.extend(
            Note::warning(NoteKind::CellsLeftOut, format!("unlabelled cells, {fate}"))
                .about(&cells.names().select(&unlabelled)),
        );
        if left_out > 0 {
            notes.push(Note::info(
                NoteKind::SpotsLeftOut,
                format!("tiles with under {} labelled cells, left out: {left_out}", self.least_cells),
            ));
        }
        if cells.positions().dimensions() > 2 {
            notes.push(Note::warning(
                NoteKind::NotUsed,
                "the third coordinate is ignored; make each section a slide to keep them apart",
            ));
        }
        Ok(Binned { spots, truth: Table::new(truth, names, types.names())?, spot_of_cell, notes })
    }
}

impl Tiling {
    /// Checks the tiling against the cells, and finds the box of each field.
    fn check(&self, cells: &LocatedSpots) -> Result<Boxes> {
        let (fields, grid, extent) = match self {
            Self::Squares { size } | Self::Hexagons { size } => {
                setting::positive("size", *size)?;
                let is_usable = cells.positions().coordinates().amax() / size < FARTHEST_TILE;
                setting::require("size", size, is_usable, "larger, in the unit of the positions")?;
                return Ok(Boxes::new());
            }
            Self::Fields { fields, grid, extent } => (fields, grid, extent),
        };
        Error::check_length("field labels", cells.len(), fields.len())?;
        grid.iter().try_for_each(|&tiles| setting::within("grid", tiles, 1..=1_000_000))?;
        extent.iter().flatten().try_for_each(|&length| setting::positive("extent", length))?;
        let mut boxes = Boxes::new();
        for cell in 0..cells.len() {
            let (key, point) = ((cells.slides().codes()[cell], fields.codes()[cell]), point_of(cells, cell));
            let [low, high] = boxes.entry(key).or_insert(extent.map_or([point; 2], |extent| [[0.0; 2], extent]));
            for (axis, value) in point.into_iter().enumerate() {
                if extent.is_some() && !(low[axis]..=high[axis]).contains(&value) {
                    let (row, column) = (cells.names()[cell].clone(), ["x", "y"][axis].to_owned());
                    let expected = "inside its field; give no extent if the positions are those on the slide";
                    return Err(Error::Value { what: "coordinate", row, column, value, expected });
                }
                (low[axis], high[axis]) = (low[axis].min(value), high[axis].max(value));
            }
        }
        Ok(boxes)
    }

    /// The tile of a cell, and the tile's centre.
    fn place(&self, cells: &LocatedSpots, cell: usize, boxes: &Boxes) -> (Tile, [f64; 2]) {
        let (slide, point) = (cells.slides().codes()[cell], point_of(cells, cell));
        let (field, index, centre) = match self {
            Self::Squares { size } => {
                let index = point.map(|coordinate| (coordinate / size).floor());
                (0, index, index.map(|index| (index + 0.5) * size))
            }
            Self::Hexagons { size } => {
                let (index, centre) = nearest_hexagon(point, *size);
                (0, index, centre)
            }
            Self::Fields { fields, grid, extent } => {
                let field = fields.codes()[cell];
                let [low, high] = boxes[&(slide, field)];
                let steps = [0, 1].map(|axis| (high[axis] - low[axis]) / grid[axis] as f64);
                // The margin keeps a boundary in the lower tile despite rounding. A box of no width gives NaN, and
                // `max` turns that into the first tile.
                let index = [0, 1].map(|axis| ((point[axis] - low[axis]) / steps[axis] - 1e-9).floor().max(0.0));
                let shift = [extent.map_or(0.0, |[width, _]| 2.0 * width * field as f64), 0.0];
                (field, index, [0, 1].map(|axis| shift[axis] + low[axis] + (index[axis] + 0.5) * steps[axis]))
            }
        };
        (Tile { slide, field, index: index.map(|index| index as i64) }, centre)
    }

    fn name(&self, tile: &Tile, slides: &Groups) -> String {
        let slide = (slides.n_groups() > 1).then(|| format!("{}_", slides.names()[tile.slide]));
        let field = match self {
            Self::Fields { fields, .. } => format!("f{}_", fields.names()[tile.field]),
            Self::Squares { .. } | Self::Hexagons { .. } => String::new(),
        };
        format!("{}{field}x{}_y{}", slide.unwrap_or_default(), tile.index[0], tile.index[1])
    }
}

fn point_of(cells: &LocatedSpots, cell: usize) -> [f64; 2] {
    [0, 1].map(|axis| cells.positions().coordinates()[(cell, axis)])
}

/// The column and row of the nearest centre, and that centre. It lies in one of the two rows around the point.
fn nearest_hexagon([x, y]: [f64; 2], size: f64) -> ([f64; 2], [f64; 2]) {
    let row_height = size * 3_f64.sqrt() / 2.0;
    let in_row = |row: f64| {
        let shift = row.rem_euclid(2.0) / 2.0;
        let column = (x / size - shift).round();
        ([column, row], [(column + shift) * size, row * row_height])
    };
    let (below, above) = (in_row((y / row_height).floor()), in_row((y / row_height).floor() + 1.0));
    let distance = |centre: [f64; 2]| (centre[0] - x).hypot(centre[1] - y);
    if distance(below.1) <= distance(above.1) { below } else { above }
}
