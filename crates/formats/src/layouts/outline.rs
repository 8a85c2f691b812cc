//! The centre of a cell's outline.

/// The area and moments of polygons, added up ring by ring.
#[derive(Default)]
pub(super) struct Outline {
    area: f64,
    moments: [f64; 2],
    first: Option<[f64; 2]>,
}

impl Outline {
    /// Adds a polygon's outer ring, or takes away one of its holes.
    pub(super) fn add_ring(&mut self, corners: &[[f64; 2]], is_hole: bool) {
        let Some(&corner) = corners.first() else { return };
        // Measuring from a corner keeps the precision of a small cell far from the origin.
        let origin = *self.first.get_or_insert(corner);
        let moved = || corners.iter().map(|corner| [corner[0] - origin[0], corner[1] - origin[1]]);
        let (mut area, mut moments) = (0.0, [0.0; 2]);
        for (from, to) in moved().zip(moved().cycle().skip(1)) {
            let cross = from[0] * to[1] - to[0] * from[1];
            area += cross;
            moments = [0, 1].map(|axis| moments[axis] + cross * (from[axis] + to[axis]) / 3.0);
        }
        let sign = if (area < 0.0) == is_hole { 1.0 } else { -1.0 };
        self.area += sign * area;
        self.moments = [0, 1].map(|axis| self.moments[axis] + sign * moments[axis]);
    }

    /// The centre of mass; the first corner if there is no area, and NaN if there is no corner.
    pub(super) fn centre(&self) -> [f64; 2] {
        let origin = self.first.unwrap_or([f64::NAN; 2]);
        [0, 1].map(|axis| origin[axis] + if self.area > 0.0 { self.moments[axis] / self.area } else { 0.0 })
    }

    /// The centre of a point or of polygons in Well-Known Binary; `None` for any other shape.
    #[cfg(feature = "parquet")]
    pub(super) fn centre_of_binary(mut bytes: &[u8]) -> Option<[f64; 2]> {
        let mut outline = Self::default();
        outline.add_binary(&mut bytes, true).map(|()| outline.centre())
    }

    #[cfg(feature = "parquet")]
    fn add_binary(&mut self, bytes: &mut &[u8], may_have_parts: bool) -> Option<()> {
        fn take<const N: usize>(bytes: &mut &[u8], is_little_endian: bool) -> Option<[u8; N]> {
            let (mut word, rest) = bytes.split_first_chunk::<N>().map(|(&word, rest)| (word, rest))?;
            *bytes = rest;
            if !is_little_endian {
                word.reverse();
            }
            Some(word)
        }
        let is_little_endian = take(bytes, true)? == [1];
        let count = |bytes: &mut &[u8]| take(bytes, is_little_endian).map(u32::from_le_bytes);
        // A third coordinate is marked by the top bit, or by adding 1000.
        let (shape, has_z) = count(bytes).map(|code| ((code & !(1 << 31)) % 1000, code > 1000))?;
        let corner = |bytes: &mut &[u8]| {
            let mut number = || take(bytes, is_little_endian).map(f64::from_le_bytes);
            let corner = [number()?, number()?];
            if has_z { number().map(|_| corner) } else { Some(corner) }
        };
        match shape {
            1 => self.add_ring(&[corner(bytes)?], false),
            3 => {
                for ring in 0..count(bytes)? {
                    let corners: Option<Vec<_>> = (0..count(bytes)?).map(|_| corner(bytes)).collect();
                    self.add_ring(&corners?, ring > 0);
                }
            }
            6 if may_have_parts => (0..count(bytes)?).try_for_each(|_| self.add_binary(bytes, false))?,
            _ => return None,
        }
        Some(())
    }
}
