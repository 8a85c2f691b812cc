//! An R object, as plain data.

/// R's missing integer, by its bits.
pub(super) const MISSING: u32 = 1 << 31;

/// Data with attributes. The slots of an S4 object are its attributes.
#[derive(Debug, Default)]
pub(super) struct Object {
    pub(super) data: Data,
    pub(super) attributes: Vec<(String, Object)>,
}

#[derive(Debug, Default)]
pub(super) enum Data {
    /// Null, code, an environment, the body of an S4 object, or anything that was skipped.
    #[default]
    Nothing,
    Symbol(String),
    Flags(Vec<u32>),
    /// By their bits, so that indices need no copy.
    Integers(Vec<u32>),
    Doubles(Vec<f64>),
    /// The doubles of an assay.
    Singles(Vec<f32>),
    /// A code past the last name is missing.
    Texts {
        codes: Vec<u32>,
        names: Vec<String>,
    },
    List(Vec<Object>),
    /// A pairlist, with an empty tag where it has none.
    Pairs(Vec<(String, Object)>),
}

impl From<Data> for Object {
    fn from(data: Data) -> Self {
        Self { data, attributes: Vec::new() }
    }
}

/// An integer's value, or NaN if it is missing.
pub(super) fn integer(bits: u32) -> f64 {
    if bits == MISSING { f64::NAN } else { bits.cast_signed().into() }
}

impl Object {
    pub(super) fn slot(&self, name: &str) -> Option<&Self> {
        self.attributes.iter().find(|(other, _)| other == name).map(|(_, slot)| slot)
    }

    /// A slot within a slot.
    pub(super) fn at(&self, names: &[&str]) -> Option<&Self> {
        names.iter().try_fold(self, |object, name| object.slot(name))
    }

    /// Takes a slot out. One that is absent holds nothing.
    pub(super) fn take(&mut self, name: &str) -> Self {
        let place = self.attributes.iter().position(|(other, _)| other == name);
        place.map(|place| self.attributes.remove(place).1).unwrap_or_default()
    }

    /// The first string of a slot; empty if there is none.
    pub(super) fn text(&self, slot: &str) -> &str {
        match self.slot(slot).map(|slot| &slot.data) {
            Some(Data::Texts { codes, names }) => {
                codes.first().and_then(|&code| names.get(code as usize)).map_or("", String::as_str)
            }
            _ => "",
        }
    }

    pub(super) fn class(&self) -> &str {
        self.text("class")
    }

    /// Its strings, with an empty one where one is missing.
    pub(super) fn texts(&self) -> Option<Vec<String>> {
        let Data::Texts { codes, names } = &self.data else { return None };
        Some(codes.iter().map(|&code| names.get(code as usize).cloned().unwrap_or_default()).collect())
    }

    /// Its numbers, with NaN where one is missing.
    pub(super) fn numbers(&self) -> Option<Vec<f64>> {
        match &self.data {
            Data::Flags(bits) | Data::Integers(bits) => Some(bits.iter().copied().map(integer).collect()),
            Data::Doubles(values) => Some(values.clone()),
            Data::Singles(values) => Some(values.iter().map(|&value| value.into()).collect()),
            _ => None,
        }
    }

    /// The elements of a list; none if it is something else.
    pub(super) fn items(&self) -> &[Self] {
        if let Data::List(items) = &self.data { items } else { &[] }
    }

    /// The names of a list's elements, which are their numbers where it has none.
    fn item_names(&self) -> impl Iterator<Item = String> + use<> {
        let given = self.slot("names").and_then(Self::texts).unwrap_or_default();
        let given = given.into_iter().chain(std::iter::repeat(String::new()));
        given.zip(1_usize..).map(|(name, number)| if name.is_empty() { number.to_string() } else { name })
    }

    pub(super) fn named(&self) -> impl Iterator<Item = (String, &Self)> {
        self.item_names().zip(self.items())
    }

    pub(super) fn item(&self, name: &str) -> Option<&Self> {
        self.named().find(|(other, _)| other == name).map(|(_, item)| item)
    }

    pub(super) fn into_named(self) -> Vec<(String, Self)> {
        let names = self.item_names();
        if let Data::List(items) = self.data { names.zip(items).collect() } else { Vec::new() }
    }

    /// The rows and columns of a matrix, dense or of the package Matrix.
    pub(super) fn shape(&self) -> Option<[usize; 2]> {
        let sizes: [f64; 2] = self.slot("dim").or_else(|| self.slot("Dim"))?.numbers()?.try_into().ok()?;
        sizes.iter().all(|size| (0.0..MISSING.into()).contains(size)).then(|| sizes.map(|size| size as usize))
    }

    /// The names of a matrix's rows (axis 0) or columns (axis 1).
    pub(super) fn axis_names(&self, axis: usize) -> Option<Vec<String>> {
        self.slot("dimnames").or_else(|| self.slot("Dimnames"))?.items().get(axis)?.texts()
    }
}
