//! An assay: the slots of Seurat 3 and 4, or the layers of Seurat 5, which may be split by sample.

use std::path::Path;

use cellmosaic_core::{Note, NoteKind};

use crate::layouts::rds::export::SEURAT_LAYERS;
use crate::layouts::rds::frame;
use crate::layouts::rds::matrix::{Layer, interleave, is_empty};
use crate::layouts::rds::object::{Data, Object};
use crate::sparse::{DROPPED, places_of};
use crate::{Error, Frame, Result};

pub(super) struct Assay {
    pub(super) name: String,
    layers: Vec<(String, Object)>,
    /// Its other slots.
    object: Object,
}

impl Assay {
    pub(super) fn new(name: String, mut object: Object) -> Self {
        let mut layers = object.take("layers").into_named();
        for slot in ["counts", "data"] {
            layers.extend(object.slot(slot).is_some().then(|| (slot.into(), object.take(slot))));
        }
        layers.retain(|(name, matrix)| !is_empty(matrix) && !is_part_of(name, "scale.data"));
        Self { name, layers, object }
    }

    pub(super) fn is_corrected(&self) -> bool {
        self.object.class() == "SCTAssay" || self.name == "SCT"
    }

    /// Whether it has that layer, whole or in parts.
    pub(super) fn has(&self, layer: &str) -> bool {
        self.layers.iter().any(|(name, _)| is_part_of(name, layer))
    }

    /// `counts` for the layers `counts.a` and `counts.b`.
    pub(super) fn layer_names(&self) -> Vec<String> {
        let mut names =
            Vec::from_iter(self.layers.iter().filter_map(|(name, _)| name.split('.').next()).map(String::from));
        names.sort();
        names.dedup();
        names
    }

    /// A layer, with its parts joined as by `JoinLayers`.
    pub(super) fn take_layer(&mut self, path: &Path, layer: &str, notes: &mut Vec<Note>) -> Result<Layer> {
        let mut parts = Vec::from_iter(self.layers.extract_if(.., |(name, _)| is_part_of(name, layer)));
        let place = |name: &str| format!("{}/{name}", self.name);
        let read = |name: &str, matrix| Layer::read(path, &place(name), matrix, SEURAT_LAYERS);
        let (Some(cells), Some(genes)) = (self.members("cells"), self.members("features")) else {
            return read(layer, parts.pop().unwrap_or_default().1);
        };
        let mut owners = cells.owners(&parts);
        if owners.is_none() && parts.iter().any(|(name, _)| name == layer) {
            parts.retain(|(name, _)| name == layer);
            owners = cells.owners(&parts);
        }
        let Some(owners) = owners else {
            let names = Vec::from_iter(parts.iter().map(|(name, _)| place(name)));
            return Err(Error::choice(
                path,
                format!("the layers of {} have cells in common", place(layer)),
                &names,
                "matrix",
            ));
        };

        let own_genes = Vec::from_iter(parts.iter().map(|(name, _)| genes.of(name)));
        let mut all_genes = own_genes.concat();
        all_genes.sort_unstable();
        all_genes.dedup();
        if own_genes.iter().any(|own| own.len() < all_genes.len()) {
            let message = format!("the layers of {} differ in their genes; one that a layer lacks is 0", place(layer));
            notes.push(Note::warning(NoteKind::ReadAs, message));
        }
        let (places, mut matrices) = (places_of(&all_genes, genes.names.len()), Vec::new());
        for ((name, matrix), own) in parts.into_iter().zip(own_genes) {
            let mut lanes = read(&name, matrix)?.lanes;
            if [lanes.width, lanes.n_lanes()] != [own.len(), cells.of(&name).len()] {
                return Err(Error::damaged(path, place(&name), "its shape is not that of its genes and cells"));
            }
            lanes.remap(&Vec::from_iter(own.iter().map(|&gene| places[gene])), all_genes.len());
            matrices.push(lanes);
        }
        let (rows, owners): (Vec<usize>, Vec<usize>) = owners
            .into_iter()
            .enumerate()
            .filter(|&(_, owner)| owner != DROPPED)
            .map(|(row, owner)| (row, owner as usize))
            .unzip();
        let lanes = match matrices.len() {
            1 => matrices.remove(0),
            _ => interleave(matrices, &owners, all_genes.len()),
        };
        Ok(Layer { lanes, genes: Some(genes.named(&all_genes)), cells: Some(cells.named(&rows)) })
    }

    fn members(&self, slot: &str) -> Option<Members<'_>> {
        let table = self.object.slot(slot)?;
        let (Data::Flags(flags), Some(names), Some(layers)) = (&table.data, table.axis_names(0), table.axis_names(1))
        else {
            return None;
        };
        (flags.len() == names.len() * layers.len()).then_some(Members { names, layers, flags })
    }

    /// `genes` with the assay's annotations of them.
    pub(super) fn annotate_genes(&self, path: &Path, genes: Vec<String>, notes: &mut Vec<Note>) -> Frame {
        let table = self.object.slot("meta.features").or_else(|| self.object.slot("meta.data"));
        let rows = self.members("features").map(|all| all.names).or_else(|| frame::row_names(table?));
        let table = frame::read(path, table, rows.unwrap_or_else(|| genes.clone()), notes);
        let mut var = Frame::new(path, genes);
        if table.columns().len() > 0 {
            // They go stale when genes are renamed by hand, which is no reason to refuse the object.
            _ = frame::join(&mut var, &table, &mut Vec::new());
        }
        var
    }
}

fn is_part_of(name: &str, layer: &str) -> bool {
    name.strip_prefix(layer).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

/// Which of an assay's cells, or of its genes, each layer has. A layer holds them in this order.
struct Members<'a> {
    names: Vec<String>,
    layers: Vec<String>,
    flags: &'a [u32],
}

impl Members<'_> {
    fn of(&self, layer: &str) -> Vec<usize> {
        let Some(column) = self.layers.iter().position(|name| name == layer) else { return Vec::new() };
        (0..self.names.len()).filter(|row| self.flags[column * self.names.len() + row] == 1).collect()
    }

    /// Which of `parts` has each member, or [`DROPPED`]; `None` if two have the same.
    fn owners(&self, parts: &[(String, Object)]) -> Option<Vec<u32>> {
        let mut owners = vec![DROPPED; self.names.len()];
        for ((name, _), part) in parts.iter().zip(0..) {
            if self.of(name).into_iter().any(|member| std::mem::replace(&mut owners[member], part) != DROPPED) {
                return None;
            }
        }
        Some(owners)
    }

    fn named(&self, members: &[usize]) -> Vec<String> {
        members.iter().map(|&member| self.names[member].clone()).collect()
    }
}
