//! Sequence logos.

use std::ops::RangeInclusive;

use cellmosaic_report::{Canvas, Color, Font, Svg};

use super::{Motif, Prior};

/// A, C, G and T in a square of side 100, with their usual colours.
const GLYPHS: [(&str, Color); 4] = [
    ("M0 100L39 0H61L100 100H78L69 75H31L22 100ZM37 57H63L50 21Z", Color::hex(0x109648)),
    ("M98 24A52 50 0 1 0 98 76L80 66A31 32 0 1 1 80 34Z", Color::hex(0x255c99)),
    ("M96 21A52 50 0 1 0 100 74V48H55V64H80A31 32 0 1 1 79 32Z", Color::hex(0xe8a317)),
    ("M0 0H100V18H61V100H39V18H0Z", Color::hex(0xd62839)),
];
const AXIS: f64 = 18.0;
const MARGIN: f64 = 6.0;
const BIT_HEIGHT: f64 = 28.0;
const WIDTH: f64 = 250.0;

impl Motif {
    /// Its sequence logo, in which the total height of a position's letters is its information content, from 0 to 2
    /// bits.
    pub fn logo(&self) -> Svg {
        let (mut canvas, floor) = (Canvas::default(), MARGIN + 2.0 * BIT_HEIGHT);
        let step = ((WIDTH - AXIS) / self.width() as f64).clamp(7.0, 18.0);
        let positions = self.probabilities(Prior::default()).into_iter().zip(self.information(Prior::default()));
        for (position, (shares, bits)) in positions.enumerate() {
            let (mut bases, mut top) = ([0, 1, 2, 3], floor);
            bases.sort_by(|&first, &second| shares[first].total_cmp(&shares[second]));
            for base in bases {
                let (height, (outline, color)) = (shares[base] * bits * BIT_HEIGHT, GLYPHS[base]);
                top -= height;
                if height >= 0.5 {
                    let corner = [AXIS + position as f64 * step, top];
                    canvas.shape(outline, corner, [(step - 0.8) / 100.0, height / 100.0], color);
                }
            }
        }
        canvas.line(&[[AXIS - 3.0, MARGIN], [AXIS - 3.0, floor]], Color::MUTED, 1.0);
        for (label, level) in [("0", floor), ("1", floor - BIT_HEIGHT), ("2", MARGIN)] {
            canvas.text([AXIS - 7.0, level], label, Font::SMALL.ending());
        }
        let width = (AXIS + step * self.width() as f64).max(WIDTH);
        canvas.finish(&format!("Logo of {}: {}", self.id(), self.consensus()), [width, floor + MARGIN])
    }
}

/// A sequence in rows of letters, each as high as its value and below the line if that is negative. `first` is the
/// number of its first base, and each of the `marks` names some of the bases, counted in the same way.
pub fn letter_track(codes: &[u8], values: &[f64], first: usize, marks: &[(&str, RangeInclusive<usize>)]) -> Svg {
    const IN_ROW: usize = 120;
    const STEP: f64 = 8.0;
    const LEFT: f64 = 46.0;
    const HEIGHT: f64 = 56.0;
    const LABELS: f64 = 34.0;
    let top = values.iter().copied().fold(0.0, f64::max);
    let bottom = values.iter().copied().fold(0.0, f64::min);
    let scale = HEIGHT / (top - bottom).max(1e-6);
    let mut canvas = Canvas::default();
    for (row, (codes, values)) in codes.chunks(IN_ROW).zip(values.chunks(IN_ROW)).enumerate() {
        let bases = first + row * IN_ROW..first + row * IN_ROW + codes.len();
        let across = |base: usize| LEFT + (base - bases.start) as f64 * STEP;
        let ceiling = MARGIN + row as f64 * (HEIGHT + LABELS);
        let zero = ceiling + top * scale;
        canvas.line(&[[LEFT, zero], [across(bases.end), zero]], Color::FAINT, 1.0);
        canvas.text([LEFT - 6.0, ceiling], &format!("{top:.2}"), Font::SMALL.ending());
        if top * scale > 12.0 {
            canvas.text([LEFT - 6.0, zero], "0", Font::SMALL.ending());
        }
        for ((base, &code), value) in bases.clone().zip(codes).zip(values) {
            let height = value.abs() * scale;
            if let Some(&(outline, color)) = GLYPHS.get(usize::from(code)).filter(|_| height >= 0.5) {
                let corner = [across(base), zero - value.max(0.0) * scale];
                canvas.shape(outline, corner, [(STEP - 0.8) / 100.0, height / 100.0], color);
            }
            if base.is_multiple_of(20) {
                canvas.text(
                    [across(base) + STEP / 2.0, ceiling + HEIGHT + 22.0],
                    &base.to_string(),
                    Font::SMALL.centred(),
                );
            }
        }
        for (name, own) in marks.iter().filter(|(_, own)| *own.start() < bases.end && *own.end() >= bases.start) {
            let [left, right] = [bases.start.max(*own.start()), bases.end.min(own.end() + 1)].map(across);
            let level = ceiling + HEIGHT + 3.0;
            canvas.line(&[[left, level], [right, level]], Color::ACCENT, 2.0);
            canvas.text([left, level + 8.0], name, Font::sized(10.0).colored(Color::ACCENT));
        }
    }
    let rows = codes.len().div_ceil(IN_ROW) as f64;
    canvas.finish("Contribution by base", [LEFT + IN_ROW as f64 * STEP + 30.0, MARGIN + rows * (HEIGHT + LABELS)])
}
