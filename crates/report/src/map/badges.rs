//! Numbers on a map of many categories, so that colour is never the only clue.

use super::sheet::Frame;

/// The side of the squares in which spots are counted, in pixels. A badge fits into one.
const SQUARE: f64 = 30.0;

/// For each category, a spot of it where it is most concentrated and no other badge lies. The rarest choose first.
pub(super) fn places(
    frames: &[Frame<'_>],
    size: [f64; 2],
    category_of: &dyn Fn(usize) -> Option<usize>,
    n_categories: usize,
) -> Vec<Option<[f64; 2]>> {
    let [columns, rows] = size.map(|length| (length / SQUARE) as usize + 1);
    // For each category and square: its spots there, and the one nearest the middle.
    let mut squares = vec![vec![(0u32, f64::MAX, [0.0; 2]); columns * rows]; n_categories];
    for frame in frames {
        for (&point, &spot) in frame.panel.points.iter().zip(&frame.panel.spots) {
            let Some(category) = category_of(spot) else { continue };
            let at = frame.at(point);
            let [column, row] = at.map(|length| (length / SQUARE) as usize);
            let off_centre: f64 = at.iter().map(|length| ((length / SQUARE).fract() - 0.5).abs()).sum();
            let (count, least, best) = &mut squares[category][row.min(rows - 1) * columns + column.min(columns - 1)];
            *count += 1;
            if off_centre < *least {
                (*least, *best) = (off_centre, at);
            }
        }
    }
    let mut places: Vec<Option<[f64; 2]>> = vec![None; n_categories];
    let mut order: Vec<usize> = (0..n_categories).collect();
    order.sort_by_cached_key(|&category| squares[category].iter().map(|square| square.0).sum::<u32>());
    for category in order {
        let squares = &squares[category];
        let around = |square: usize| -> u32 {
            let beside = [square.wrapping_sub(columns), square.wrapping_sub(1), square + 1, square + columns];
            2 * squares[square].0 + beside.iter().filter_map(|&other| Some(squares.get(other)?.0)).sum::<u32>()
        };
        let inside = |square: usize| [0, 1].map(|axis| squares[square].2[axis].min(size[axis] - 10.0).max(10.0));
        let is_free = |[x, y]: [f64; 2]| places.iter().flatten().all(|other| (other[0] - x).hypot(other[1] - y) > 19.0);
        let candidates = (0..squares.len()).filter(|&square| squares[square].0 > 0 && is_free(inside(square)));
        places[category] = candidates.max_by_key(|&square| around(square)).map(inside);
    }
    places
}
