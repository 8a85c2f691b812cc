//! Escaping, measuring and shortening text, and writing numbers for people.

use std::borrow::Cow;

/// How numbers are written on an axis or beside a bar.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Unit {
    /// As they are.
    #[default]
    Plain,
    /// Proportions from 0 to 1, written as percentages.
    Share,
}

impl Unit {
    /// `value` to about three significant digits.
    pub(crate) fn write(self, value: f64) -> String {
        match self {
            Self::Share if value > 0.0 && value < 0.0005 => "<0.1%".into(),
            Self::Share if value.is_finite() => format!("{}%", fixed(100.0 * value, 1)),
            _ => number(value),
        }
    }

    /// `value` with just the digits that tell it from a tick `step` away.
    pub(crate) fn write_tick(self, value: f64, step: f64) -> String {
        let (factor, suffix) = if self == Self::Share { (100.0, "%") } else { (1.0, "") };
        let last_digit = ((factor * step).log10() + 1e-9).floor();
        if value == 0.0 || (last_digit >= -6.0 && (factor * value).abs() < 1e10) {
            return fixed(factor * value, (-last_digit).clamp(0.0, 6.0) as usize) + suffix;
        }
        let decimals = ((factor * value).abs().log10().floor() - last_digit).clamp(0.0, 12.0) as usize;
        format!("{:.decimals$e}{suffix}", factor * value)
    }
}

/// `text` made safe between tags and inside quotes, in HTML and XML alike.
pub(crate) fn escape(text: &str) -> String {
    // XML has no way to write these, not even as references.
    let forbidden =
        |c: char| (c.is_control() && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{fffe}' | '\u{ffff}');
    html_escape::encode_quoted_attribute(&text.replace(forbidden, "\u{fffd}")).into_owned()
}

/// The width of one character of a sans-serif face, in units of the font size. It errs on the wide side.
fn advance(character: char) -> f64 {
    match character {
        ' ' | 'i' | 'j' | 'l' | 't' | 'f' | 'r' | 'I' | '.' | ',' | '/' | '-' | '(' | ')' => 0.35,
        'm' | 'w' | 'M' | 'W' | '%' => 0.9,
        'A'..='Z' => 0.72,
        '\u{2000}'.. => 1.0,
        _ => 0.58,
    }
}

/// About how wide `text` is at this font size.
pub(crate) fn width(text: &str, size: f64) -> f64 {
    size * text.chars().map(advance).sum::<f64>()
}

/// The width of the widest of `texts`, but at most `limit`.
pub(crate) fn widest<S: AsRef<str>>(texts: impl IntoIterator<Item = S>, size: f64, limit: f64) -> f64 {
    texts.into_iter().map(|text| width(text.as_ref(), size)).fold(0.0, f64::max).min(limit)
}

/// `text`, cut in the middle if it is wider than `room`: the names of subtypes and slides often differ at the end.
pub(crate) fn shorten(text: &str, size: f64, room: f64) -> Cow<'_, str> {
    if width(text, size) <= room + 1e-6 {
        return text.into();
    }
    let fits = |share: f64| {
        let mut left = share * (room / size - 1.0);
        move |&character: &char| {
            left -= advance(character);
            left >= 0.0
        }
    };
    let tail: Vec<char> = text.chars().rev().take_while(fits(0.4)).collect();
    text.chars().take_while(fits(0.6)).chain(['…']).chain(tail.into_iter().rev()).collect()
}

/// `value` to about three significant digits, and whole numbers in full.
pub(crate) fn number(value: f64) -> String {
    let size = value.abs();
    if !value.is_finite() {
        "–".into()
    } else if size == 0.0 || (1e-3..1e10).contains(&size) {
        fixed(value, (2.0 - size.log10().floor()).clamp(0.0, 5.0) as usize)
    } else {
        format!("{value:.2e}")
    }
}

/// Two names that fit beside a bar together, the shorter leaving its room to the longer.
pub(crate) fn pair(first: &str, second: &str) -> String {
    let room = |other: &str| 240.0 - width(other, 12.0).min(120.0);
    format!("{} and {}", shorten(first, 12.0, room(second)), shorten(second, 12.0, room(first)))
}

/// "1 spot" or "12,500 spots".
pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count as f64), if count == 1 { "" } else { "s" })
}

/// "A, B and C", or past `most` of them "A, B and 5 more".
pub(crate) fn listing(names: &[impl AsRef<str>], most: usize) -> String {
    let mut parts = Vec::from_iter(names.iter().take(most).map(|name| name.as_ref().to_owned()));
    parts.extend((names.len() > most).then(|| format!("{} more", names.len() - most)));
    match parts.split_last() {
        Some((last, [])) => last.clone(),
        Some((last, others)) => format!("{} and {last}", others.join(", ")),
        None => String::new(),
    }
}

/// "Fit score" for `fit_score`.
pub(crate) fn heading(name: &str) -> String {
    let mut characters = name.chars().map(|character| if character == '_' { ' ' } else { character });
    characters.next().into_iter().flat_map(char::to_uppercase).chain(characters).collect()
}

/// At most `decimals` decimals, with commas between thousands.
fn fixed(value: f64, decimals: usize) -> String {
    let digits = format!("{:.decimals$}", value.abs());
    let (whole, fraction) = digits.split_once('.').unwrap_or((&digits, ""));
    let fraction = fraction.trim_end_matches('0');
    let mut text = String::from(if value < 0.0 && (whole != "0" || !fraction.is_empty()) { "−" } else { "" });
    for (index, digit) in whole.chars().enumerate() {
        if index > 0 && (whole.len() - index) % 3 == 0 {
            text.push(',');
        }
        text.push(digit);
    }
    if fraction.is_empty() { text } else { format!("{text}.{fraction}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_are_written_for_people() {
        let written = [0.0, 0.12345, -1.5, 490_000.0, 3e-7, f64::NAN].map(number);
        assert_eq!(written, ["0", "0.123", "−1.5", "490,000", "3.00e-7", "–"]);
        assert_eq!([0.0, 1e-6, 0.1234, 1.0].map(|share| Unit::Share.write(share)), ["0%", "<0.1%", "12.3%", "100%"]);
    }

    #[test]
    fn neighbouring_ticks_differ() {
        assert_eq!(Unit::Plain.write_tick(1.0002, 0.0002), "1.0002");
        assert_eq!(Unit::Plain.write_tick(1.0002e12, 2e8), "1.0002e12");
        assert_eq!(Unit::Share.write_tick(0.005, 0.005), "0.5%");
    }

    #[test]
    fn a_long_name_keeps_both_ends() {
        let short = shorten("CD8-positive, alpha-beta memory T cell 12", 12.0, 120.0);
        assert!(short.starts_with("CD8") && short.ends_with("12") && width(&short, 12.0) <= 120.0, "{short}");
    }
}
