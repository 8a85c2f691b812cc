//! R's serialisation format (R Internals, section 1.8), read in one pass that keeps only what a dataset needs.

use std::collections::HashMap;
use std::io;
use std::path::Path;

use cellmosaic_core::large_zeros;

use super::bytes::Bytes;
use super::export;
use super::object::{Data, Object, integer};
use crate::{Error, Result};

/// How deep objects may lie within each other. Real ones stay under 50, or a few hundred within compiled functions.
const DEEPEST: usize = 1000;
/// Enough for that depth in an unoptimised build, whatever stack the caller has.
const STACK_BYTES: usize = 32 << 20;
/// The most objects kept. A vector is one, however long.
const MOST_OBJECTS: usize = 1_000_000;
/// The most elements in all the vectors that are stored as a rule, such as `1:n`.
const MOST_EXPANDED: usize = 200_000_000;

/// The codes of R's types, and of the things that only a file has.
mod code {
    pub(super) const SYMBOL: u32 = 1;
    pub(super) const PAIR: u32 = 2;
    pub(super) const CLOSURE: u32 = 3;
    pub(super) const ENVIRONMENT: u32 = 4;
    pub(super) const PROMISE: u32 = 5;
    pub(super) const CALL: u32 = 6;
    pub(super) const SPECIAL: u32 = 7;
    pub(super) const BUILTIN: u32 = 8;
    pub(super) const STRING: u32 = 9;
    pub(super) const LOGICAL: u32 = 10;
    pub(super) const INTEGER: u32 = 13;
    pub(super) const DOUBLE: u32 = 14;
    pub(super) const COMPLEX: u32 = 15;
    pub(super) const CHARACTER: u32 = 16;
    pub(super) const DOTS: u32 = 17;
    pub(super) const LIST: u32 = 19;
    pub(super) const EXPRESSION: u32 = 20;
    pub(super) const BYTECODE: u32 = 21;
    pub(super) const POINTER: u32 = 22;
    pub(super) const WEAK_REFERENCE: u32 = 23;
    pub(super) const RAW: u32 = 24;
    pub(super) const S4: u32 = 25;
    pub(super) const ALTREP: u32 = 238;
    pub(super) const PAIR_WITH_ATTRIBUTES: u32 = 239;
    pub(super) const CALL_WITH_ATTRIBUTES: u32 = 240;
    pub(super) const BASE_ENVIRONMENT: u32 = 241;
    pub(super) const EMPTY_ENVIRONMENT: u32 = 242;
    pub(super) const SHARED_CALL_AGAIN: u32 = 243;
    pub(super) const SHARED_CALL: u32 = 244;
    pub(super) const PERSISTENT: u32 = 247;
    pub(super) const PACKAGE: u32 = 248;
    pub(super) const NAMESPACE: u32 = 249;
    pub(super) const BASE_NAMESPACE: u32 = 250;
    pub(super) const NULL: u32 = 254;
    pub(super) const REFERENCE: u32 = 255;
}

const HAS_ATTRIBUTES: u32 = 1 << 9;
const HAS_TAG: u32 = 1 << 10;
const IS_LATIN_1: u32 = 1 << 14;

/// What is held of an object and all within it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    Nothing,
    /// Doubles in single precision, as counts are.
    Singles,
    All,
}

impl Hold {
    fn within(self, slot: &str) -> Self {
        match slot {
            _ if self == Self::Nothing => self,
            "scale.data" | "SCTModel.list" | "graphs" | "neighbors" | "commands" | "tools" | "misc" | "image"
            | "molecules" | "polygons" | "metadata" | "int_metadata" | "unlistData" => Self::Nothing,
            "assays" | "counts" => Self::Singles,
            "meta.features" | "meta.data" => Self::All,
            _ => self,
        }
    }
}

/// Why reading stopped.
enum Stop {
    Io(io::Error),
    Malformed(String),
    PastLimit(String),
    NoMemory(u128),
}

impl From<io::Error> for Stop {
    fn from(cause: io::Error) -> Self {
        Self::Io(cause)
    }
}

pub(super) fn read(path: &Path) -> Result<Object> {
    let failed = |stop| match stop {
        Stop::Io(cause) if cause.raw_os_error().is_some() => Error::read(path, cause),
        Stop::Io(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => {
            Error::damaged(path, "R object", "it ends early")
        }
        Stop::Io(cause) => Error::damaged(path, "R object", cause),
        Stop::Malformed(cause) => Error::damaged(path, "R object", cause),
        Stop::PastLimit(cause) => export::too_intricate(path, &cause),
        Stop::NoMemory(bytes) => Error::TooLarge { path: path.into(), place: "a vector".into(), bytes },
    };
    let mut bytes = Bytes::open(path).map_err(|cause| failed(cause.into()))?;
    match &bytes.array().map_err(|cause| failed(cause.into()))? {
        b"X\n" => {}
        b"RD" => return Err(export::workspace(path)),
        b"A\n" | b"A\r" | b"B\n" | [0x28, 0xb5] => return Err(export::other_encoding(path)),
        _ => return Err(Error::unrecognised(path, "it does not start as an R object does", "save it with saveRDS")),
    }
    let parser = Parser { bytes, known: Vec::new(), text: Vec::new(), depth: 0, objects: 0, expanded: 0 };
    let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn(|| parser.whole());
    let parsed = thread.map_err(|cause| Error::read(path, cause))?.join();
    parsed.unwrap_or_else(|panic| std::panic::resume_unwind(panic)).map_err(failed)
}

struct Parser {
    bytes: Bytes,
    /// What later objects may refer to by number: the names of symbols, and `None` for environments and pointers.
    known: Vec<Option<String>>,
    /// The bytes of the last string.
    text: Vec<u8>,
    depth: usize,
    objects: usize,
    expanded: usize,
}

impl Parser {
    fn whole(mut self) -> Result<Object, Stop> {
        let version = self.bytes.word()?;
        // The version of R that wrote it, and the first that can read it.
        self.bytes.skip(8)?;
        match version {
            2 => {}
            3 => self.skip_counted()?,
            _ => return Err(Stop::PastLimit(format!("its format has the version {version}, not 2 or 3"))),
        }
        let object = self.object(Hold::All)?;
        self.bytes.finish()?;
        Ok(object)
    }

    fn deeper<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T, Stop>) -> Result<T, Stop> {
        if self.depth == DEEPEST {
            return Err(Stop::PastLimit(format!("its objects are nested more than {DEEPEST} deep")));
        }
        self.depth += 1;
        let found = read(self);
        self.depth -= 1;
        found
    }

    fn count_object(&mut self) -> Result<(), Stop> {
        self.objects += 1;
        match self.objects > MOST_OBJECTS {
            true => Err(Stop::PastLimit(format!("it is made of more than {MOST_OBJECTS} objects"))),
            false => Ok(()),
        }
    }

    fn object(&mut self, hold: Hold) -> Result<Object, Stop> {
        let flags = self.bytes.word()?;
        self.deeper(|parser| parser.object_with(flags, hold))
    }

    fn skip(&mut self, objects: usize) -> Result<(), Stop> {
        (0..objects).try_for_each(|_| self.object(Hold::Nothing).map(drop))
    }

    fn object_with(&mut self, flags: u32, hold: Hold) -> Result<Object, Stop> {
        if hold != Hold::Nothing {
            self.count_object()?;
        }
        let data = match flags & 0xff {
            code::BASE_ENVIRONMENT | code::EMPTY_ENVIRONMENT | code::BASE_NAMESPACE..=code::NULL => Data::Nothing,
            code::REFERENCE => self.referred(flags)?,
            code::SYMBOL => {
                let name = self.string()?.unwrap_or_default();
                self.remember(Some(name.clone()))?;
                Data::Symbol(name)
            }
            code::PERSISTENT | code::PACKAGE | code::NAMESPACE => {
                self.bytes.word()?;
                self.texts(Hold::Nothing)?;
                self.remember(None)?;
                Data::Nothing
            }
            code::ENVIRONMENT => {
                self.bytes.word()?;
                self.remember(None)?;
                // Its parent, its two tables of variables, and its attributes.
                self.skip(4)?;
                Data::Nothing
            }
            code::PAIR => Data::Pairs(self.pairs(flags, hold)?),
            code::CLOSURE | code::PROMISE | code::CALL | code::DOTS => {
                self.pairs(flags, Hold::Nothing).map(|_| Data::Nothing)?
            }
            code::ALTREP => return self.altrep(hold),
            kind => {
                let data = self.body(kind, hold)?;
                let attributes = if flags & HAS_ATTRIBUTES == 0 { Vec::new() } else { self.attributes(hold)? };
                return Ok(Object { data, attributes });
            }
        };
        Ok(data.into())
    }

    /// The data of a type whose attributes follow them.
    fn body(&mut self, kind: u32, hold: Hold) -> Result<Data, Stop> {
        match (kind, hold) {
            (code::S4, _) => {}
            (code::SPECIAL | code::BUILTIN | code::STRING, _) => self.skip_counted()?,
            (code::WEAK_REFERENCE, _) => self.remember(None)?,
            (code::POINTER, _) => self.remember(None).and_then(|()| self.skip(2))?,
            (code::BYTECODE, _) => self.bytes.word().map_err(Stop::from).and_then(|_| self.skip_bytecode())?,
            (code::RAW, _) => self.skip_vector(1)?,
            (code::COMPLEX, _) => self.skip_vector(16)?,
            (code::LOGICAL | code::INTEGER, Hold::Nothing) => self.skip_vector(4)?,
            (code::DOUBLE, Hold::Nothing) => self.skip_vector(8)?,
            (code::EXPRESSION, _) | (code::LIST, Hold::Nothing) => self.length().and_then(|len| self.skip(len))?,
            (code::LOGICAL, _) => return self.vector(large_zeros, u32::from_be_bytes).map(Data::Flags),
            (code::INTEGER, _) => return self.vector(large_zeros, u32::from_be_bytes).map(Data::Integers),
            (code::DOUBLE, Hold::All) => return self.vector(large_zeros, f64::from_be_bytes).map(Data::Doubles),
            (code::DOUBLE, Hold::Singles) => {
                return self.vector(large_zeros, |bytes| f64::from_be_bytes(bytes) as f32).map(Data::Singles);
            }
            (code::CHARACTER, _) => return self.texts(hold),
            (code::LIST, _) => {
                return (0..self.length()?).map(|_| self.object(hold)).collect::<Result<_, _>>().map(Data::List);
            }
            _ => return Err(Stop::Malformed(format!("R has no type {kind}"))),
        }
        Ok(Data::Nothing)
    }

    fn remember(&mut self, name: Option<String>) -> Result<(), Stop> {
        const LONGEST_SYMBOL: usize = 10_000;
        if name.as_ref().is_some_and(|name| name.len() > LONGEST_SYMBOL) {
            return Err(Stop::Malformed("a symbol is longer than R allows".into()));
        }
        self.known.push(name);
        self.count_object()
    }

    fn referred(&mut self, flags: u32) -> Result<Data, Stop> {
        let number = if flags >> 8 == 0 { self.bytes.word()? } else { flags >> 8 };
        match self.known.get((number as usize).wrapping_sub(1)) {
            Some(name) => Ok(name.clone().map_or(Data::Nothing, Data::Symbol)),
            None => Err(Stop::Malformed("it refers to an object that it does not have".into())),
        }
    }

    /// A chain of pairs, followed in a loop since it is as deep as it is long.
    fn pairs(&mut self, mut flags: u32, hold: Hold) -> Result<Vec<(String, Object)>, Stop> {
        let mut pairs = Vec::new();
        while matches!(flags & 0xff, code::PAIR | code::CLOSURE | code::PROMISE | code::CALL | code::DOTS) {
            self.skip(usize::from(flags & HAS_ATTRIBUTES != 0))?;
            let tag = if flags & HAS_TAG == 0 { Data::Nothing } else { self.object(Hold::Nothing)?.data };
            let tag = if let Data::Symbol(name) = tag { name } else { String::new() };
            let inner = hold.within(&tag);
            let value = self.object(inner)?;
            pairs.extend((inner != Hold::Nothing).then_some((tag, value)));
            flags = self.bytes.word()?;
        }
        if flags & 0xff != code::NULL {
            pairs.push((String::new(), self.deeper(|parser| parser.object_with(flags, hold))?));
        }
        Ok(pairs)
    }

    fn attributes(&mut self, hold: Hold) -> Result<Vec<(String, Object)>, Stop> {
        self.bytes.word().map_err(Stop::from).and_then(|flags| self.pairs(flags, hold))
    }

    fn length(&mut self) -> Result<usize, Stop> {
        let len = match self.bytes.word()? {
            u32::MAX => u64::from_be_bytes(self.bytes.array()?),
            short => short.into(),
        };
        usize::try_from(len).map_err(|_| Stop::NoMemory(len.into()))
    }

    fn skip_vector(&mut self, width: u64) -> Result<(), Stop> {
        let len = self.length()? as u64;
        Ok(self.bytes.skip(len.saturating_mul(width))?)
    }

    /// Skips a count of bytes, or the -1 of a missing string, and that many bytes.
    fn skip_counted(&mut self) -> Result<(), Stop> {
        let len = self.bytes.word()?;
        Ok(self.bytes.skip(if len == u32::MAX { 0 } else { len.into() })?)
    }

    /// The pages of `zeros` are not touched until they are filled, so a false length costs nothing.
    fn vector<const N: usize, T>(
        &mut self,
        zeros: fn(usize) -> Vec<T>,
        read: impl Fn([u8; N]) -> T,
    ) -> Result<Vec<T>, Stop> {
        let len = self.length()?;
        drop(std::hint::black_box(room_for::<T>(len)?));
        let mut values = zeros(len);
        self.bytes.fill(&mut values, read)?;
        Ok(values)
    }

    fn string(&mut self) -> Result<Option<String>, Stop> {
        let (flags, len) = (self.bytes.word()?, self.bytes.word()?);
        if flags & 0xff != code::STRING {
            return Err(Stop::Malformed("a string is not one".into()));
        }
        if len == u32::MAX {
            return Ok(None);
        }
        self.bytes.read(len, &mut self.text)?;
        let unicode = str::from_utf8(&self.text).ok().filter(|_| flags & IS_LATIN_1 == 0);
        Ok(Some(unicode.map_or_else(|| self.text.iter().copied().map(char::from).collect(), String::from)))
    }

    fn texts(&mut self, hold: Hold) -> Result<Data, Stop> {
        let len = self.length()?;
        if hold == Hold::Nothing {
            return (0..len).try_for_each(|_| self.string().map(drop)).map(|()| Data::Nothing);
        }
        coded(len, |_| self.string())
    }

    fn skip_bytecode(&mut self) -> Result<(), Stop> {
        self.skip(1)?;
        (0..self.bytes.word()?).try_for_each(|_| match self.bytes.word()? {
            code::BYTECODE => self.deeper(Self::skip_bytecode),
            kind => self.skip_constant(kind),
        })
    }

    /// A constant of compiled code, whose calls have an encoding of their own.
    fn skip_constant(&mut self, mut kind: u32) -> Result<(), Stop> {
        loop {
            if kind == code::SHARED_CALL {
                self.bytes.word()?;
                kind = self.bytes.word()?;
            }
            match kind {
                code::SHARED_CALL_AGAIN => return Ok(self.bytes.skip(4)?),
                code::PAIR | code::CALL => self.skip(1)?,
                code::PAIR_WITH_ATTRIBUTES | code::CALL_WITH_ATTRIBUTES => self.skip(2)?,
                _ => return self.skip(1),
            }
            let first = self.bytes.word()?;
            self.deeper(|parser| parser.skip_constant(first))?;
            kind = self.bytes.word()?;
        }
    }

    /// A vector in one of base R's compact forms. Any other is a package's, and holds nothing that can be read.
    fn altrep(&mut self, hold: Hold) -> Result<Object, Stop> {
        let first = |object: Object| match object.data {
            Data::Pairs(pairs) => pairs.into_iter().next().map(|(_, first)| first.data).unwrap_or_default(),
            Data::List(items) => items.into_iter().next().map(|first| first.data).unwrap_or_default(),
            _ => Data::Nothing,
        };
        let class = if let Data::Symbol(name) = first(self.object(Hold::All)?) { name } else { String::new() };
        let is_wrapper = class.starts_with("wrap_");
        let state = self.object(if is_wrapper || hold == Hold::Nothing { hold } else { Hold::All })?;
        let data = match (class.as_str(), &state.data) {
            _ if is_wrapper => first(state),
            ("compact_intseq" | "compact_realseq", Data::Doubles(rule)) if rule.len() == 3 => {
                let len = rule[0] as usize;
                self.expanded = self.expanded.saturating_add(len);
                if self.expanded > MOST_EXPANDED {
                    return Err(Stop::PastLimit(format!("its sequences have more than {MOST_EXPANDED} elements")));
                }
                let value = |place: usize| rule[1] + rule[2] * place as f64;
                match class.as_str() {
                    "compact_intseq" => Data::Integers(listed(len, |place| (value(place) as i32).cast_unsigned())?),
                    _ => Data::Doubles(listed(len, value)?),
                }
            }
            ("deferred_string", _) => match first(state) {
                Data::Integers(bits) => {
                    coded(bits.len(), |at| Ok(Some(integer(bits[at])).filter(|n| !n.is_nan()).map(|n| n.to_string())))?
                }
                Data::Doubles(values) => coded(values.len(), |at| Ok(as_r_prints(values[at])))?,
                _ => Data::Nothing,
            },
            _ => Data::Nothing,
        };
        Ok(Object { data, attributes: self.attributes(hold)? })
    }
}

/// Refuses, where a failed allocation would end the process.
fn room_for<T>(len: usize) -> Result<Vec<T>, Stop> {
    let mut room = Vec::new();
    room.try_reserve_exact(len).map_err(|_| Stop::NoMemory(len as u128 * size_of::<T>() as u128))?;
    Ok(room)
}

fn listed<T>(len: usize, value: impl Fn(usize) -> T) -> Result<Vec<T>, Stop> {
    let mut values = room_for(len)?;
    values.extend((0..len).map(value));
    Ok(values)
}

/// Holds each different string once, as R does.
fn coded(len: usize, mut next: impl FnMut(usize) -> Result<Option<String>, Stop>) -> Result<Data, Stop> {
    let (mut codes, mut known) = (room_for(len)?, HashMap::new());
    for place in 0..len {
        let unused = known.len() as u32;
        known.try_reserve(1).map_err(|_| Stop::NoMemory(64 * len as u128))?;
        codes.push(next(place)?.map_or(u32::MAX, |text| *known.entry(text).or_insert(unused)));
    }
    let mut names = vec![String::new(); known.len()];
    known.into_iter().for_each(|(name, code)| names[code as usize] = name);
    Ok(Data::Texts { codes, names })
}

/// R's `as.character`: 15 significant digits, with an exponent if that is shorter.
fn as_r_prints(value: f64) -> Option<String> {
    let rounded: f64 = format!("{value:.14e}").parse().ok().filter(|value: &f64| !value.is_nan())?;
    let (plain, scientific) = (rounded.to_string(), format!("{rounded:e}"));
    let Some((digits, exponent)) = scientific.split_once('e') else { return Some(plain.replace("inf", "Inf")) };
    let scientific = format!("{digits}e{:+03}", exponent.parse::<i32>().ok()?);
    Some(if scientific.len() < plain.len() { scientific } else { plain })
}

#[cfg(test)]
mod tests {
    #[test]
    fn numbers_become_the_strings_that_r_makes_of_them() {
        let printed = [1.0, 2.5, 1e5, 120_000.0, 0.1 + 0.2, 1e-4, f64::NAN].map(super::as_r_prints);
        let expected = [Some("1"), Some("2.5"), Some("1e+05"), Some("120000"), Some("0.3"), Some("1e-04"), None];
        assert_eq!(printed.each_ref().map(Option::as_deref), expected);
    }
}
