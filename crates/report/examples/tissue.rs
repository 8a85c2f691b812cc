//! Draws the README's picture: a simulated lymph node, as pies and as a map for each of two types.
//!
//! `cargo run -p cellmosaic-report --example tissue > docs/images/tissue.svg`

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::rand::RngExt;
use cellmosaic_core::{Names, Positions, Result, Run, Table};
use cellmosaic_report::{Canvas, Category, Font, Placement, Shading, TissueMap};

const TYPES: [&str; 7] =
    ["T cells", "B cells", "Macrophages", "Plasma cells", "Dendritic cells", "Germinal centre", "Stroma"];
/// The centre and radius of each follicle.
const FOLLICLES: [[f64; 3]; 5] =
    [[-0.88, 0.14, 0.25], [-0.56, -0.44, 0.27], [0.05, -0.58, 0.23], [0.62, -0.4, 0.28], [0.92, 0.18, 0.21]];

/// 0 in the middle of a kidney-shaped organ and 1 at its edge.
fn depth([x, y]: [f64; 2]) -> f64 {
    let dent = 0.55 * (-(x / 0.4).powi(2)).exp() * y.max(0.0);
    (x / 1.3).hypot(y / 0.935) + dent
}

/// How common each of `TYPES` is at a place.
fn weights(place: [f64; 2]) -> [f64; 7] {
    let near = |x: f64, y: f64, radius: f64| (-((place[0] - x).hypot(place[1] - y) / radius).powi(4)).exp();
    let follicle = |scale: f64| FOLLICLES.iter().map(|&[x, y, radius]| near(x, y, scale * radius)).sum::<f64>();
    let (medulla, capsule) = (near(0.0, 0.6, 0.5), (-((1.0 - depth(place)) / 0.07).powi(2)).exp());
    let paracortex = (1.0 - follicle(1.0) - medulla - capsule).max(0.0);
    let dendritic = paracortex * (0.12 + 0.7 * near(0.25, 0.0, 0.25) + 0.7 * near(-0.4, 0.15, 0.22));
    let centre = follicle(0.58);
    [
        paracortex,
        follicle(1.0) - 0.85 * centre,
        0.6 * medulla + 0.15 * capsule,
        0.5 * medulla,
        dendritic,
        centre,
        capsule,
    ]
}

fn main() -> Result<()> {
    const PITCH: f64 = 0.078;
    let row =
        |row: i32| (-18..=18).map(move |column| [f64::from(column) + f64::from(row & 1) / 2.0, f64::from(row) * 0.866]);
    let places: Vec<[f64; 2]> =
        (-15..=15).flat_map(row).map(|at| at.map(|at| PITCH * at)).filter(|&at| depth(at) < 1.0).collect();
    let names = Names::numbered("spot", places.len());
    let positions = Positions::new(DMatrix::from_fn(places.len(), 2, |spot, axis| places[spot][axis]), &names)?;
    let mut stream = Run::seeded(1).stream("noise", 0);
    let cells = DMatrix::from_fn(places.len(), TYPES.len(), |spot, kind| {
        let weight = weights(places[spot])[kind] * stream.random_range(0.6..1.4);
        if weight > 0.05 { weight } else { 0.0 }
    });
    let shares = Table::new(cells, names, TYPES)?.row_shares().into_values();

    let map = TissueMap::new(Placement { positions: Some(&positions), ..Placement::default() })?;
    let pies = map.with_width(620.0).pies(&shares, &Category::distinct(TYPES));
    let mut canvas = Canvas::default();
    canvas.place([12.0, 12.0], &pies);
    let mut size = [0.0, pies.size()[1] + 24.0];
    for (row, kind) in [1, 0].into_iter().enumerate() {
        let small = map.with_width(240.0).values(shares.column(kind).as_slice(), Shading::SHARES);
        let corner = [pies.size()[0] + 16.0, 36.0 + row as f64 * (small.size()[1] + 32.0)];
        canvas.text([corner[0] + 120.0, corner[1] - 12.0], TYPES[kind], Font::sized(13.0).bold().centred());
        canvas.place(corner, &small);
        size = [corner[0] + 252.0, size[1].max(corner[1] + small.size()[1] + 8.0)];
    }
    println!("{}", canvas.finish("The cell types in each spot of a simulated lymph node", size));
    Ok(())
}
