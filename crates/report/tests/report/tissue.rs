//! Made-up fits to draw.

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::*;

pub(crate) fn positions(count: usize, place: impl Fn(usize) -> [f64; 2]) -> Positions {
    Positions::new(DMatrix::from_fn(count, 2, |spot, axis| place(spot)[axis]), Names::numbered("s", count)).unwrap()
}

pub(crate) fn grid(side: usize) -> Positions {
    positions(side * side, |spot| [(spot % side) as f64, (spot / side) as f64])
}

/// Numbers from 0 to 1 with no pattern, which is the worst case for compression.
pub(crate) fn noise(first: usize, second: usize) -> f64 {
    let mixed = (first as u64 * 1_000_003 + second as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as f64 / f64::from(1 << 24)
}

/// A fit with intervals and a trace. A spot whose weights are all zero has no counts.
pub(crate) fn fit(n_spots: usize, types: impl Into<Names>, weight: impl Fn(usize, usize) -> f64) -> Fit<Vec<Output>> {
    let types = types.into();
    let cells =
        Table::new(DMatrix::from_fn(n_spots, types.len(), weight), Names::numbered("s", n_spots), types).unwrap();
    let shares = cells.row_shares();
    let status = |&total: &f64| if total > 0.0 { Status::Fitted } else { Status::NoCounts };
    let status = cells.values().column_sum().iter().map(status).collect();
    let mut composition = Composition::new(shares.clone(), Shares::Cells, shares.clone(), status);
    composition.intervals = Some(Intervals { lower: shares.clone(), upper: shares });
    composition.abundance = Some(cells);
    let trace = (1..=40).map(|step| (step, 1e6 + 1e5 / step as f64)).collect();
    Fit::new(composition, Convergence { converged: true, steps: 40, trace }, Vec::new(), Vec::new())
}

/// The plots of a page, each checked to be well-formed XML.
pub(crate) fn plots(html: &str) -> Vec<roxmltree::Document<'_>> {
    let plot = |(start, _)| &html[start..start + html[start..].find("</svg>").unwrap() + "</svg>".len()];
    html.match_indices("<svg").map(plot).map(|svg| roxmltree::Document::parse(svg).unwrap()).collect()
}

/// The visible text of a plot, and its tooltips.
pub(crate) fn texts(svg: &str) -> Vec<String> {
    let document = roxmltree::Document::parse(svg).unwrap();
    document.descendants().filter(|node| node.is_text()).map(|node| node.text().unwrap().to_owned()).collect()
}
