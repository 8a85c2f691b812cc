//! Fitting with lists of marker genes in the place of a reference.

use std::path::{Path, PathBuf};

use cellmosaic_core::nalgebra::DMatrix;
use cellmosaic_core::{Error, Fit, Method, Names, Note, NoteKind, Run, Scale, Signatures, Spots};
use cellmosaic_io::{Request, Source, read_markers};
use cellmosaic_solvers::{Card, CardExtras};
use serde::Serialize;

use crate::error::concerning;
use crate::{ChosenMethod, DeconvolveJob, Result, Setting};

/// CARD-free, on signatures that are 1 where a gene marks a type.
#[derive(Serialize)]
#[serde(transparent)]
struct FromMarkers(Card);

impl Method for FromMarkers {
    type Spots = Spots;
    type Source = Signatures;
    type Extras = CardExtras;
    const NAME: &'static str = "card-free";
    const CITATION: &'static str = Card::CITATION;

    fn check(&self) -> Result<(), Error> {
        self.0.check()
    }

    fn estimate(&self, spots: &Spots, marks: &Signatures, run: &Run) -> Result<Fit<CardExtras>, Error> {
        let spots = &spots.located().ok_or_else(|| Error::Unsuitable {
            method: Self::NAME,
            cause: "the spots have no positions".into(),
            remedy: "give a table of their positions, or a reference".into(),
        })?;
        let (types, on_slide) = (marks.types(), spots.counts().genes());
        if 2 * on_slide.shared_with(types).0.len() > types.len() && types.len() > 2 {
            let cause = format!("most of the types ({}) are named as genes are", types.examples());
            let remedy = "give the markers a header: type and gene, or the names of the types".into();
            return Err(Error::Unsuitable { method: Self::NAME, cause, remedy });
        }
        let list = |index: usize| {
            let marked = marks.genes().iter().zip(marks.table().column(index)).filter(|(_, mark)| **mark > 0.0);
            (types[index].clone(), marked.map(|(gene, _)| gene).collect())
        };
        let lists: Vec<(String, Names)> = (0..types.len()).map(list).collect();
        let mut fit = self.0.fit_markers(spots, &lists, run)?;
        let absent = marks.genes().iter().zip(on_slide.positions(marks.genes())).filter(|(_, place)| place.is_none());
        let absent = Note::warning(NoteKind::MissingNames, "markers that the spots lack")
            .about(&absent.map(|(gene, _)| gene).collect());
        fit.notes.extend(marks.notes().iter().cloned().chain(absent));
        Ok(fit)
    }
}

impl DeconvolveJob {
    /// Fits `spots` with no reference, from a [table of marker genes](read_markers), by [`Card::fit_markers`].
    ///
    /// `changes` apply to [`Card`]'s settings. The spots need positions, and the proportions are fractions of the
    /// marker genes' RNA.
    ///
    /// # Errors
    /// If the table cannot be read, or a change is not valid.
    pub fn markers(spots: impl Into<PathBuf>, markers: &Path, changes: &[Setting]) -> Result<Self> {
        let mut method = ChosenMethod::new(FromMarkers(Setting::apply_all(changes, Card::default())?))?;
        let (lists, notes) = read_markers(markers)?;
        let genes = Names::from_iter(lists.iter().flat_map(|(_, genes)| genes.iter())).distinct().0;
        let (mut marks, places) = (DMatrix::zeros(genes.len(), lists.len()), genes.lookup());
        for (index, (_, list)) in lists.iter().enumerate() {
            list.iter().for_each(|gene| marks[(places[gene.as_str()], index)] = 1.0);
        }
        let types = Names::from_iter(lists.iter().map(|(name, _)| name));
        let marks = Signatures::new(marks, &genes, types).map_err(concerning(&[markers]))?;
        method.model = Some((markers.into(), marks.with_scale(Scale::Relative).with_notes(notes)));
        Ok(Self { method, ..Self::new(Request::new(spots, Source::Signatures(markers.into()))) })
    }
}
