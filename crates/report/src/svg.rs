//! A small drawing surface that writes SVG.

use std::fmt::{self, Write};
use std::sync::Arc;

use crate::Color;
use crate::text::{escape, shorten};

/// The width that a plot has on a phone, in pixels.
pub(crate) const NARROW: f64 = 340.0;
/// No text of a page is shown smaller than this many pixels.
const LEGIBLE: f64 = 10.05;

/// A finished drawing. It prints as an SVG document that needs no other file, and can stand inside HTML.
#[derive(Clone, Debug, PartialEq)]
pub struct Svg {
    label: String,
    size: [f64; 2],
    canvas: Canvas,
    /// The same, laid out for a phone.
    narrow: Option<Box<Svg>>,
}

/// A picture that many drawings of a page show, and that the page holds once.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct Picture {
    pub(crate) id: String,
    /// An `image` element of that id, one unit wide and high.
    pub(crate) element: String,
}

impl Svg {
    /// The width and height in pixels.
    pub fn size(&self) -> [f64; 2] {
        self.size
    }

    /// The same drawing with another label for screen readers.
    #[must_use]
    pub fn labelled(self, label: &str) -> Self {
        Self { label: label.into(), narrow: self.narrow.map(|narrow| narrow.labelled(label).into()), ..self }
    }

    /// `draw` at this width, and at that of a phone.
    pub(crate) fn responsive(width: f64, draw: impl Fn(f64) -> Self) -> Self {
        draw(width).or_narrow(draw(NARROW))
    }

    pub(crate) fn or_narrow(self, narrow: Self) -> Self {
        Self { narrow: Some(narrow.into()), ..self }
    }

    /// The same drawing with a line of text under it.
    pub(crate) fn captioned(&self, text: &str) -> Self {
        let ([width, height], mut canvas) = (self.size, self.canvas.clone());
        canvas.text([width / 2.0, height + 7.0], text, Font::sized(11.0).centred().within(width));
        canvas.finish(text, [width, height + 17.0])
    }

    pub(crate) fn pictures(&self) -> &[Arc<Picture>] {
        &self.canvas.pictures
    }

    /// As a page holds it: in each layout, without its pictures, and never so small that its text cannot be read.
    pub(crate) fn write_in_page(&self, html: &mut String) {
        let layouts = match &self.narrow {
            Some(narrow) => vec![("wide", self), ("narrow", narrow)],
            None => vec![("any", self)],
        };
        for (class, svg) in layouts {
            let least = svg.canvas.smallest_font.map_or(0.0, |font| (svg.size[0].ceil() * LEGIBLE / font).ceil());
            // Writing to a string cannot fail.
            let _ = svg.write(html, format_args!(r#" class="{class}" style="min-width:{least}px""#), &[]);
        }
    }

    fn write(&self, out: &mut impl Write, attributes: fmt::Arguments<'_>, pictures: &[Arc<Picture>]) -> fmt::Result {
        let [width, height] = self.size.map(f64::ceil);
        write!(
            out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" xmlns:xlink=\"http://www.w3.org/1999/xlink\" \
             viewBox=\"0 0 {width} {height}\" width=\"{width}\" height=\"{height}\" role=\"img\" aria-label=\"{}\" \
             font-family=\"Helvetica,Arial,sans-serif\"{attributes}>",
            escape(&self.label)
        )?;
        pictures.iter().try_for_each(|picture| write!(out, "<defs>{}</defs>", picture.element))?;
        write!(out, "<rect width=\"100%\" height=\"100%\" fill=\"#fff\"/>{}</svg>", self.canvas.body)
    }
}

impl fmt::Display for Svg {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(formatter, format_args!(""), self.pictures())
    }
}

/// Adds those of `more` that `pictures` lacks.
pub(crate) fn gather(pictures: &mut Vec<Arc<Picture>>, more: &[Arc<Picture>]) {
    for picture in more {
        if pictures.iter().all(|known| known.id != picture.id) {
            pictures.push(picture.clone());
        }
    }
}

/// The style of [`Canvas::text`]. The default is 12 pixels high, in the colour of text, horizontal and left-aligned.
#[derive(Clone, Copy, Debug, PartialEq)]
#[doc(hidden)]
pub struct Font {
    size: f64,
    color: Color,
    anchor: &'static str,
    bold: bool,
    degrees: f64,
    room: f64,
}

impl Default for Font {
    fn default() -> Self {
        Self::sized(12.0)
    }
}

impl Font {
    /// The small grey font of ticks and values.
    pub const SMALL: Self = Self::sized(11.0).colored(Color::MUTED);

    /// A font `size` pixels high.
    pub const fn sized(size: f64) -> Self {
        Self { size, color: Color::INK, anchor: "start", bold: false, degrees: 0.0, room: f64::INFINITY }
    }

    /// In another colour.
    #[must_use]
    pub const fn colored(self, color: Color) -> Self {
        Self { color, ..self }
    }

    /// Centred on its anchor point.
    #[must_use]
    pub const fn centred(self) -> Self {
        Self { anchor: "middle", ..self }
    }

    /// Right-aligned: ending at its anchor point.
    #[must_use]
    pub const fn ending(self) -> Self {
        Self { anchor: "end", ..self }
    }

    /// In bold.
    #[must_use]
    pub const fn bold(self) -> Self {
        Self { bold: true, ..self }
    }

    /// Rotated clockwise about its anchor point.
    #[must_use]
    pub const fn turned(self, degrees: f64) -> Self {
        Self { degrees, ..self }
    }

    /// Shortened to about `room` pixels if need be, with the whole text as its tooltip.
    #[must_use]
    pub const fn within(self, room: f64) -> Self {
        Self { room, ..self }
    }
}

/// What every plot is drawn on. Points are `[x, y]` in pixels from the top left, and all text is escaped.
///
/// ```
/// use cellmosaic_report::{Canvas, Color, Font};
///
/// let mut canvas = Canvas::default();
/// canvas.rectangle([0.0, 0.0], [40.0, 20.0], Color::ACCENT);
/// canvas.text([46.0, 10.0], "CD4 < CD8", Font::default());
/// assert!(canvas.finish("A key", [120.0, 20.0]).to_string().contains("CD4 &lt; CD8"));
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
#[doc(hidden)]
pub struct Canvas {
    body: String,
    pictures: Vec<Arc<Picture>>,
    smallest_font: Option<f64>,
}

impl Canvas {
    /// A filled rectangle with its top left at `corner`.
    pub fn rectangle(&mut self, corner: [f64; 2], size: [f64; 2], fill: Color) {
        let ([x, y], [width, height]) = (corner.map(rounded), size.map(|side| rounded(side.max(0.0))));
        self.markup(format_args!(r#"<rect x="{x}" y="{y}" width="{width}" height="{height}" fill="{fill}"/>"#));
    }

    /// A filled circle with a thin white rim.
    pub fn circle(&mut self, centre: [f64; 2], radius: f64, fill: Color) {
        let ([x, y], radius) = (centre.map(rounded), rounded(radius.max(0.0)));
        self.markup(format_args!(r##"<circle cx="{x}" cy="{y}" r="{radius}" fill="{fill}" stroke="#fff"/>"##));
    }

    /// A line through `points`.
    pub fn line(&mut self, points: &[[f64; 2]], color: Color, thickness: f64) {
        self.body.push_str("<polyline points=\"");
        points.iter().for_each(|point| self.markup(format_args!("{},{} ", rounded(point[0]), rounded(point[1]))));
        self.markup(format_args!(
            r#"" fill="none" stroke="{color}" stroke-width="{thickness}" stroke-linejoin="round"/>"#
        ));
    }

    /// A filled shape, such as a letter of a logo. `outline` is SVG path data, stretched by `scale` and moved to `at`.
    pub fn shape(&mut self, outline: &str, at: [f64; 2], scale: [f64; 2], fill: Color) {
        let (outline, [x, y], [across, down]) = (escape(outline), at.map(rounded), scale.map(|factor| factor as f32));
        self.markup(format_args!(
            r#"<path d="{outline}" transform="matrix({across} 0 0 {down} {x} {y})" fill="{fill}"/>"#
        ));
    }

    /// One line of text, centred vertically on `at`.
    pub fn text(&mut self, at: [f64; 2], text: &str, font: Font) {
        let Font { size, color, anchor, bold, degrees, room } = font;
        self.note_font(size);
        let ([x, y], shown) = (at.map(rounded), shorten(text, size, room));
        self.markup(format_args!(r#"<text x="{x}" y="{y}" dy=".35em" font-size="{size}" fill="{color}""#));
        if anchor != "start" {
            self.markup(format_args!(r#" text-anchor="{anchor}""#));
        }
        if bold {
            self.body.push_str(r#" font-weight="bold""#);
        }
        if degrees != 0.0 {
            self.markup(format_args!(r#" transform="rotate({degrees} {x} {y})""#));
        }
        let tooltip = if shown == text { String::new() } else { title(text) };
        self.markup(format_args!(">{}{tooltip}</text>", escape(&shown)));
    }

    /// Shows `text` when the pointer is over anything that `draw` draws.
    pub fn tooltip(&mut self, text: &str, draw: impl FnOnce(&mut Self)) {
        self.markup(format_args!("<g>{}", title(text)));
        draw(self);
        self.body.push_str("</g>");
    }

    /// Another drawing, with its top left at `corner`.
    pub fn place(&mut self, corner: [f64; 2], drawing: &Svg) {
        let [x, y] = corner.map(rounded);
        self.markup(format_args!(r#"<g transform="translate({x} {y})">{}</g>"#, drawing.canvas.body));
        gather(&mut self.pictures, drawing.pictures());
        drawing.canvas.smallest_font.into_iter().for_each(|size| self.note_font(size));
    }

    /// A shared picture, stretched to `size` from its top left at `corner`.
    pub(crate) fn picture(&mut self, picture: &Arc<Picture>, corner: [f64; 2], size: [f64; 2], opacity: f64) {
        let ([x, y], [width, height]) = (corner.map(rounded), size.map(rounded));
        self.markup(format_args!(
            r##"<use xlink:href="#{}" transform="matrix({width} 0 0 {height} {x} {y})" opacity="{opacity}"/>"##,
            picture.id
        ));
        gather(&mut self.pictures, std::slice::from_ref(picture));
    }

    fn note_font(&mut self, size: f64) {
        self.smallest_font = Some(self.smallest_font.map_or(size, |smallest| smallest.min(size)));
    }

    /// Finishes the drawing at `size`, its width and height in pixels. `label` describes it for screen readers.
    pub fn finish(self, label: &str, size: [f64; 2]) -> Svg {
        Svg { label: label.into(), size, canvas: self, narrow: None }
    }

    /// Markup as it is: never for a user's text.
    pub(crate) fn markup(&mut self, markup: fmt::Arguments<'_>) {
        // Writing to a string cannot fail.
        let _ = self.body.write_fmt(markup);
    }
}

/// A tooltip, cut short so that a name repeated in thousands of them cannot swell a page.
fn title(text: &str) -> String {
    format!("<title>{}</title>", escape(&shorten(text, 1.0, 120.0)))
}

/// To a hundredth of a pixel, and finite, as browsers log an error for anything else.
pub(crate) fn rounded(length: f64) -> f32 {
    if length.is_finite() { ((length.clamp(-1e9, 1e9) * 100.0).round() / 100.0) as f32 } else { 0.0 }
}
