//! Colours that readers with any common kind of colour vision can tell apart.

use std::fmt;

use nalgebra::{Matrix3, Vector3, matrix};
use oklab::{LinearRgb, Oklab, Rgb};

/// An sRGB colour as red, green and blue. It prints as `#rrggbb`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Color(pub [u8; 3]);

/// Okabe and Ito's colours (2008), without their black.
const FIRST: [u32; 7] = [0x0072b2, 0xe69f00, 0x009e73, 0xcc79a7, 0x56b4e9, 0xd55e00, 0xf0e442];

/// Typical vision, protanopia, deuteranopia and tritanopia, on linear RGB (Machado, Oliveira and Fernandes 2009).
const VISIONS: [Matrix3<f32>; 4] = [
    matrix![1.0, 0.0, 0.0; 0.0, 1.0, 0.0; 0.0, 0.0, 1.0],
    matrix![0.152286, 1.052583, -0.204868; 0.114503, 0.786281, 0.099216; -0.003882, -0.048116, 1.051998],
    matrix![0.367322, 0.860646, -0.227968; 0.280085, 0.672501, 0.047413; -0.011820, 0.042940, 0.968881],
    matrix![1.255528, -0.076749, -0.178779; -0.078411, 0.930809, 0.147602; 0.004733, 0.691367, 0.303900],
];

impl Color {
    /// The colour of text.
    #[doc(hidden)]
    pub const INK: Self = Self::hex(0x1f2933);
    /// The colour of secondary text.
    #[doc(hidden)]
    pub const MUTED: Self = Self::hex(0x5f6b78);
    /// The colour of grid lines, and of spots that have no value.
    #[doc(hidden)]
    pub const FAINT: Self = Self::hex(0xdde1e6);
    /// The colour of the category that pools all remaining ones.
    pub const OTHER: Self = Self::hex(0x9aa3ad);
    /// The colour of a lone series.
    pub const ACCENT: Self = Self::hex(FIRST[0]);
    /// The background colour of every plot.
    #[doc(hidden)]
    pub const PAPER: Self = Self::hex(0xffffff);

    /// The colour written `0xrrggbb`.
    pub const fn hex(code: u32) -> Self {
        let [_, red, green, blue] = code.to_be_bytes();
        Self([red, green, blue])
    }

    /// `count` colours for categories, the most distinct first. A longer list begins with the shorter one.
    ///
    /// The first seven are Okabe and Ito's. Each later colour maximises its least distance from the earlier ones, over
    /// typical vision, protanopia, deuteranopia and tritanopia. After 200 they repeat.
    ///
    /// ```
    /// use cellmosaic_report::Color;
    ///
    /// assert_eq!(Color::distinct(50)[1].to_string(), "#e69f00");
    /// ```
    pub fn distinct(count: usize) -> Vec<Self> {
        let mut chosen = FIRST.map(Self::hex).to_vec();
        if count > chosen.len() {
            let mut candidates: Vec<_> = candidates().map(|color| (color, color.as_seen(), f32::MAX)).collect();
            let mut avoided = [&chosen[..], &[Self::PAPER, Self::FAINT, Self::OTHER]].concat();
            while chosen.len() < count.min(200) {
                // Typical vision is held to a higher mark, or few hues would be used.
                for taken in avoided.drain(..).map(Self::as_seen) {
                    candidates.iter_mut().for_each(|(_, seen, gap)| {
                        *gap = gap.min(least_difference(seen, &taken, [0.6, 1.0, 1.0, 1.0]))
                    });
                }
                avoided.extend(candidates.iter().max_by(|a, b| a.2.total_cmp(&b.2)).map(|farthest| farthest.0));
                chosen.extend(&avoided);
            }
        }
        chosen.into_iter().cycle().take(count).collect()
    }

    /// Ink or paper, whichever is easier to read on this colour.
    pub(crate) fn contrasting(self) -> Self {
        if self.oklab().l > 0.62 { Self::INK } else { Self::PAPER }
    }

    fn oklab(self) -> Oklab {
        oklab::srgb_to_oklab(Rgb::from(self.0))
    }

    /// Oklab coordinates under each of [`VISIONS`].
    fn as_seen(self) -> [Vector3<f32>; 4] {
        let linear = self.oklab().to_linear_rgb();
        VISIONS.map(|vision| {
            let seen = (vision * Vector3::new(linear.r, linear.g, linear.b)).map(|light| light.clamp(0.0, 1.0));
            let Oklab { l, a, b } = Oklab::from_linear_rgb(LinearRgb::new(seen.x, seen.y, seen.z));
            Vector3::new(l, a, b)
        })
    }
}

/// Colours that are neither grey, glaring, nor close to black or white.
fn candidates() -> impl Iterator<Item = Color> {
    let cube = (0..16 * 16 * 16).map(|code: u32| Color([code >> 8, (code >> 4) & 15, code & 15].map(|c| 17 * c as u8)));
    cube.filter(|color| {
        let Oklab { l, a, b } = color.oklab();
        (0.3..0.9).contains(&l) && (0.04..0.23).contains(&a.hypot(b))
    })
}

fn least_difference(first: &[Vector3<f32>; 4], second: &[Vector3<f32>; 4], weights: [f32; 4]) -> f32 {
    (0..4).map(|vision| weights[vision] * (first[vision] - second[vision]).norm()).fold(f32::MAX, f32::min)
}

impl fmt::Display for Color {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [red, green, blue] = self.0;
        write!(formatter, "#{red:02x}{green:02x}{blue:02x}")
    }
}

/// A colour-blind-safe scale for numbers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ramp {
    /// From pale yellow through green to dark blue, so that more is darker.
    #[default]
    Cool,
    /// From pale yellow through orange to dark red, for errors and other values where higher is worse.
    Warm,
    /// From dark purple through green to yellow.
    Viridis,
    /// From blue through white to red, for numbers with a meaningful middle.
    Diverging,
}

impl Ramp {
    /// The colour at `fraction`, from 0 to 1, of the way along.
    pub fn at(self, fraction: f64) -> Color {
        let fraction = fraction.clamp(0.0, 1.0);
        let color = match self {
            Self::Viridis => colorous::VIRIDIS.eval_continuous(fraction),
            // Their palest ends would vanish on white.
            Self::Cool => colorous::YELLOW_GREEN_BLUE.eval_continuous(0.1 + 0.9 * fraction),
            Self::Warm => colorous::YELLOW_ORANGE_RED.eval_continuous(0.1 + 0.9 * fraction),
            Self::Diverging => colorous::RED_BLUE.eval_continuous(1.0 - fraction),
        };
        Color(color.as_array())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn least_gap(count: usize) -> f32 {
        let seen: Vec<_> = Color::distinct(count).into_iter().map(Color::as_seen).collect();
        let pairs = (0..count).flat_map(|first| (0..first).map(move |second| (first, second)));
        pairs.map(|(first, second)| least_difference(&seen[first], &seen[second], [1.0; 4])).fold(f32::MAX, f32::min)
    }

    #[test]
    fn fifty_colours_differ_for_every_kind_of_vision() {
        // A difference of about 0.02 in Oklab is just noticeable.
        assert!(least_gap(12) > 0.07, "{}", least_gap(12));
        assert!(least_gap(50) > 0.04, "{}", least_gap(50));
        assert_eq!(Color::distinct(300)[..12], Color::distinct(12));
    }
}
