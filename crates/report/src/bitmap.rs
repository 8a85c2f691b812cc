//! Plots as PNG.

use cellmosaic_core::{Result, setting};
use resvg::{tiny_skia, usvg};

use crate::Svg;

/// CSS's, and so SVG's.
const PIXELS_AN_INCH: f64 = 96.0;
const METRES_AN_INCH: f64 = 0.0254;
const MOST_PIXELS: f64 = 250e6;

/// The system's fonts also supply the letters of other scripts.
fn fonts() -> usvg::fontdb::Database {
    let mut fonts = usvg::fontdb::Database::new();
    fonts.load_font_data(dejavu::sans_condensed::regular().to_vec());
    fonts.load_font_data(dejavu::sans_condensed::bold().to_vec());
    let own = fonts.faces().next().map(|face| face.families[0].0.clone());
    fonts.load_system_fonts();
    fonts.set_sans_serif_family(own.unwrap_or_default());
    fonts
}

impl Svg {
    /// The bytes of a PNG file of the drawing, at `dpi` dots per inch, where an inch is 96 of its pixels.
    ///
    /// Text is set in the system's Helvetica or Arial, or else in the bundled DejaVu Sans Condensed.
    ///
    /// ```
    /// use cellmosaic_report::{Bar, Bars};
    ///
    /// let png = Bars { bars: vec![Bar::new("T", 3.0)], ..Bars::default() }.svg().to_png(300.0)?;
    /// assert!(png.starts_with(b"\x89PNG"));
    /// # Ok::<(), cellmosaic_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// If `dpi` is outside 24 to 2,400, or the image would have more than 250 million pixels.
    pub fn to_png(&self, dpi: f64) -> Result<Vec<u8>> {
        let [width, height] = self.size().map(|side| side.ceil().max(1.0));
        let most = (PIXELS_AN_INCH * (MOST_PIXELS / (width * height)).sqrt()).floor().min(2400.0);
        setting::within("dpi", dpi, 24.0..=most)?;
        let scale = dpi / PIXELS_AN_INCH;
        let [width, height] = [width, height].map(|side| (side * scale).ceil() as u32);

        let resolvers = usvg::Resolvers { font: &usvg::FontdbResolver::new(fonts), ..usvg::Resolvers::default() };
        let tree = usvg::Tree::from_str(&self.to_string(), &usvg::Options::default(), &resolvers);
        let tree = tree.expect("a drawing is well-formed SVG");
        let mut pixels = tiny_skia::Pixmap::new(width, height).expect("the size is checked");
        pixels.fill(tiny_skia::Color::WHITE);
        resvg::render(&tree, tiny_skia::Transform::from_scale(scale as f32, scale as f32), &mut pixels.as_mut());

        let rgb = Vec::from_iter(pixels.data().as_chunks::<4>().0.iter().flat_map(|&[r, g, b, _]| [r, g, b]));
        let mut bytes = Vec::new();
        let mut encoder = png::Encoder::new(&mut bytes, width, height);
        let a_metre = (dpi / METRES_AN_INCH).round() as u32;
        encoder.set_color(png::ColorType::Rgb);
        encoder.set_pixel_dims(Some(png::PixelDimensions { xppu: a_metre, yppu: a_metre, unit: png::Unit::Meter }));
        encoder.set_deflate_compression(png::DeflateCompression::Level(2));
        let written = encoder.write_header().and_then(|mut writer| writer.write_image_data(&rgb));
        written.expect("the picture has a pixel for each place of its shape, and goes to memory");
        Ok(bytes)
    }
}
