//! Sequence logos.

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
    /// Its logo: at each position the letters are as high, together, as its information, from 0 to 2 bits.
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
