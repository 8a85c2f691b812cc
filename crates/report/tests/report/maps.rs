//! What maps show, and where.

use base64::prelude::{BASE64_STANDARD, Engine};
use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Groups, Histology, Names, Positions, Status, TissueImage};
use cellmosaic_report::*;

use crate::tissue::{fit, grid, noise, positions, texts};

const FULL: Shading = Shading { range: Some([0.0, 1.0]), ..Shading::SHARES };

fn placed(positions: &Positions) -> Placement<'_> {
    Placement { positions: Some(positions), ..Placement::default() }
}

/// The centres of the dots of one colour.
fn dots(svg: &Svg, color: Color) -> Vec<[i32; 2]> {
    let (text, color) = (svg.to_string(), color.to_string());
    let document = roxmltree::Document::parse(&text).unwrap();
    let paths = document.descendants().filter(|node| node.attribute("stroke") == Some(&color));
    let moves = paths.filter_map(|path| path.attribute("d")).flat_map(|outline| outline.split_terminator("h1"));
    moves.map(|step| <[&str; 2]>::from(step[1..].split_once(' ').unwrap()).map(|part| part.parse().unwrap())).collect()
}

/// The width and the RGBA pixels of a map's picture.
fn picture(svg: &Svg) -> (usize, Vec<[u8; 4]>) {
    let text = svg.to_string();
    let bytes = BASE64_STANDARD.decode(text.split("base64,").nth(1).unwrap().split('"').next().unwrap()).unwrap();
    let mut decoder = png::Decoder::new(std::io::Cursor::new(bytes));
    decoder.set_transformations(png::Transformations::EXPAND);
    let mut reader = decoder.read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    (reader.next_frame(&mut pixels).unwrap().width as usize, pixels.as_chunks().0.to_vec())
}

#[test]
fn y_grows_down_unless_told_otherwise() {
    let positions = positions(2, |spot| [spot as f64; 2]);
    for (y_axis, is_lower) in [(YAxis::Down, true), (YAxis::Up, false)] {
        let svg = TissueMap::new(Placement { y_axis, ..placed(&positions) }).unwrap().values(&[0.0, 1.0], FULL);
        let [first, second] = [0.0, 1.0].map(|value| dots(&svg, Ramp::Cool.at(value))[0]);
        assert!(second[0] > first[0] && (second[1] > first[1]) == is_lower, "{y_axis:?}: {first:?} {second:?}");
    }
}

#[test]
fn a_picture_is_the_right_way_up_and_averages_its_spots() {
    // The top left quarter alternates between 0 and 1; the rest is 0.
    let values: Vec<f64> =
        (0..40_000).map(|spot| f64::from(spot % 200 < 100 && spot / 200 < 100 && spot % 2 == 0)).collect();
    for (y_axis, rows) in [(YAxis::Down, 0..50), (YAxis::Up, 50..100)] {
        let map = TissueMap::new(Placement { y_axis, ..placed(&grid(200)) }).unwrap().with_size_limit(11_000);
        let (width, pixels) = picture(&map.values(&values, FULL));
        assert_eq!((width, pixels.len()), (100, 10_000));
        for (index, pixel) in pixels.iter().enumerate() {
            let expected = if index % 100 < 50 && rows.contains(&(index / 100)) { 0.5 } else { 0.0 };
            assert_eq!(pixel[..3], Ramp::Cool.at(expected).0);
        }
    }
}

#[test]
fn a_tilted_grid_has_no_holes() {
    let (sine, cosine) = 0.03f64.sin_cos();
    let tilted = positions(22_500, |spot| {
        let [x, y] = [(spot % 150) as f64, (spot / 150) as f64];
        [29.2 * (x * cosine - y * sine), 29.2 * (x * sine + y * cosine)]
    });
    for limit in [24_000, 300_000] {
        let map = TissueMap::new(placed(&tilted)).unwrap().with_size_limit(limit);
        let (width, pixels) = picture(&map.values(&vec![1.0; 22_500], FULL));
        let inner = width / 10..width * 9 / 10;
        assert!(inner.clone().all(|row| pixels[row * width..][inner.clone()].iter().all(|pixel| pixel[3] == 255)));
        assert_eq!(pixels[0][3], 0, "the corner lies off the tissue");
    }
}

#[test]
fn slides_with_the_same_coordinates_are_drawn_apart() {
    let positions = positions(18, |spot| [(spot % 3) as f64, (spot % 9 / 3) as f64]);
    let slides = Groups::from_labels((0..18).map(|spot| if spot < 9 { "first" } else { "second" }));
    let map = TissueMap::new(Placement { slides: Some(&slides), ..placed(&positions) }).unwrap();
    let svg = map.values(&Vec::from_iter((0..18).map(|spot| f64::from(spot >= 9))), FULL);
    let [first, second] = [0.0, 1.0].map(|value| dots(&svg, Ramp::Cool.at(value)));
    assert_eq!([first.len(), second.len()], [9, 9]);
    assert!(first.iter().all(|left| second.iter().all(|right| left[0] < right[0])));
    assert_eq!(texts(&svg.to_string())[..2], ["first", "second"]);
}

#[test]
fn three_dimensions_are_cut_into_planes_or_slabs() {
    let names = |height: &dyn Fn(usize) -> f64| {
        let coordinates =
            DMatrix::from_fn(600, 3, |spot, axis| if axis == 2 { height(spot) } else { noise(spot, axis) });
        let positions = Positions::new(coordinates, Names::numbered("s", 600)).unwrap();
        let svg = TissueMap::new(placed(&positions)).unwrap().values(&[], FULL).to_string();
        texts(&svg).into_iter().filter(|text| text.starts_with('z')).collect::<Vec<_>>()
    };
    assert_eq!(names(&|spot| (spot % 2) as f64 * 10.0), ["z = 0", "z = 10"]);
    assert_eq!(names(&|spot| noise(spot, 2)).len(), 6);
    assert!(names(&|spot| noise(spot, 2) / 100.0).is_empty(), "a thin section is seen from above");
}

#[test]
fn unfitted_spots_are_grey_and_those_off_the_tissue_are_not_drawn() {
    let mut fit = fit(9, ["T", "B"], |spot, kind| f64::from(spot > 2 && usize::from(spot == 8) == kind));
    fit.composition.status[0] = Status::OffTissue;
    let positions = grid(3);
    let svg = Report::new(&fit, placed(&positions)).unwrap().dominant_map().unwrap();
    let colors = Color::distinct(2);
    assert_eq!([colors[0], colors[1], Color::FAINT].map(|color| dots(&svg, color).len()), [5, 1, 2]);
    assert_eq!(texts(&svg.to_string()), ["T", "83.3%", "B", "16.7%", "No result"]);
}

#[test]
fn positions_are_joined_by_name() {
    let (fit, positions) = (fit(9, ["T", "B"], noise), grid(3));
    let map = |positions: &Positions| Report::new(&fit, placed(positions)).map(|report| report.type_map("T"));
    assert_eq!(map(&positions).unwrap(), map(&positions.select(&[8, 1, 2, 3, 0, 5, 6, 7, 4])).unwrap());
    assert!(map(&grid(2)).unwrap_err().to_string().contains("\"s4\" is missing from the positions"));
}

#[test]
fn many_types_are_numbered_on_the_map() {
    let fit = fit(2_500, Names::numbered("type ", 50), |spot, kind| f64::from(spot / 50 == kind));
    let positions = grid(50);
    let texts = texts(&Report::new(&fit, placed(&positions)).unwrap().dominant_map().unwrap().to_string());
    assert!((1..=50).all(|number| texts.iter().filter(|text| **text == number.to_string()).count() == 2));
}

/// Three spots 100 µm apart, on an image that is red left of x = 400 and blue from there on.
fn on_tissue(y_axis: YAxis) -> TissueMap {
    let positions = positions(3, |spot| [[300.0, 300.0], [500.0, 300.0], [400.0, 473.2]][spot]);
    let rgb = (0..80 * 80).flat_map(|pixel| if pixel % 80 < 40 { [255, 0, 0] } else { [0, 0, 255] }).collect();
    let image = Some(TissueImage::new([80, 80], rgb, 0.1).unwrap());
    let histology = Histology { image, microns_per_unit: Some(0.5), ..Histology::default() };
    TissueMap::new(Placement { y_axis, ..placed(&positions) })
        .unwrap()
        .with_histology(&[("any".into(), histology)].into())
}

#[test]
fn the_scale_bar_is_as_long_as_it_says() {
    let svg = on_tissue(YAxis::Down).values(&[0.0, 1.0, 0.5], FULL);
    let [first, second] = [0.0, 1.0].map(|value| dots(&svg, Ramp::Cool.at(value))[0][0]);
    let pitch = f64::from(second - first) * svg.size()[0] / 9_990.0;
    let text = svg.to_string();
    let document = roxmltree::Document::parse(&text).unwrap();
    let bar = document.descendants().find(|node| node.attribute("height") == Some("3")).unwrap();
    let length: f64 = bar.attribute("width").unwrap().parse().unwrap();
    assert!(texts(&text).contains(&"50 µm".into()) && (length / pitch - 0.5).abs() < 0.005, "{length} {pitch}");
    assert!(on_tissue(YAxis::Up).histology().is_none(), "no image has y growing up");
}

#[cfg(feature = "png")]
#[test]
fn the_image_lies_under_the_spots_where_their_positions_say() {
    let map = on_tissue(YAxis::Down);
    let middle_spot = dots(&map.values(&[0.0, 1.0, 0.5], FULL), Ramp::Cool.at(0.5))[0];
    let bytes = map.histology().unwrap().to_png(96.0).unwrap();
    let mut reader = png::Decoder::new(std::io::Cursor::new(bytes)).read_info().unwrap();
    let mut pixels = vec![0; reader.output_buffer_size().unwrap()];
    let width = reader.next_frame(&mut pixels).unwrap().width as usize;
    let [x, y] = middle_spot.map(|written| written as usize * width / 9_990);
    let is_red = |x: usize| pixels[3 * (y * width + x)] > pixels[3 * (y * width + x) + 2];
    assert!(is_red(x - 3) && !is_red(x + 3));
}
