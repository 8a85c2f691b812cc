//! Whether types lie in patches, and which lie near which.

use cellmosaic_core::{Composition, Groups, Positions, Result, Run, Table, setting};
use cellmosaic_graph::{Autocorrelation, Enrichment, EnrichmentScores, Graph, autocorrelation};
use rayon::prelude::*;

use crate::niches::Fitted;

/// The spots that each is compared with.
const PARTNERS: usize = 8;

/// Tests of how the types are laid out, which a method's own smoothing cannot pass.
///
/// A method that borrows from a spot's neighbours makes them alike, and with them any two spots that share a neighbour.
/// A test on those pairs is circular: it finds patches in a type that has none. So each spot is compared with the
/// nearest eight that it neither borrowed from nor shares a lender with. With no borrowing, they are just the nearest.
///
/// ```
/// use cellmosaic_compare::Arrangement;
/// use cellmosaic_core::{Composition, Names, Positions, Run, Shares, Status, Table, nalgebra::DMatrix};
///
/// let names = Names::numbered("spot", 400);
/// let positions = Positions::new(DMatrix::from_fn(400, 2, |spot, axis| [spot % 20, spot / 20][axis] as f64), &names)?;
/// let shares = DMatrix::from_fn(400, 2, |spot, column| if (spot < 200) == (column == 0) { 0.8 } else { 0.2 });
/// let shares = Table::new(shares, names, ["tumour", "stroma"])?;
/// let composition = Composition::new(shares.clone(), Shares::Cells, shares, vec![Status::Fitted; 400]);
///
/// let found = Arrangement::new(&composition, &positions, None, 8, &Run::default())?;
/// assert!(found.autocorrelation[0].moran.value > 0.7);
/// assert!(found.enrichment.z_scores.get("tumour", "stroma").unwrap() < -5.0);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Arrangement {
    /// That of each type's proportion, about its mean on each slide.
    pub autocorrelation: Vec<Autocorrelation>,
    /// That of the spots' dominant types.
    pub enrichment: EnrichmentScores,
}

impl Arrangement {
    /// Tests the fitted spots. `borrowed_from` is the number of nearest spots that the method let each borrow from.
    ///
    /// # Errors
    /// If that is over 100, a length is wrong, no spot was fitted, or the run is cancelled.
    pub fn new(
        composition: &Composition,
        positions: &Positions,
        slides: Option<&Groups>,
        borrowed_from: usize,
        run: &Run,
    ) -> Result<Self> {
        setting::within("borrowed_from", borrowed_from, 0..=100)?;
        let fitted = Fitted::of(composition, positions, slides)?;
        // Two steps to a neighbour reach about four times as many spots as one.
        let nearest = fitted.nearest(5 * borrowed_from + PARTNERS)?;
        let lenders = |spot: usize| {
            let near = nearest.of(spot);
            near[..borrowed_from.min(near.len())].iter().map(|&lender| lender as usize).chain([spot])
        };
        let edges_of = |spot: usize| {
            let is_apart = |&other: &usize| lenders(other).all(|theirs| lenders(spot).all(|ours| ours != theirs));
            let partners = nearest.of(spot).iter().map(|&other| other as usize).filter(is_apart).take(PARTNERS);
            Vec::from_iter(partners.map(|other| (spot, other, 1.0)))
        };
        let edges: Vec<_> = (0..fitted.spots.len()).into_par_iter().flat_map_iter(edges_of).collect();
        let graph = Graph::from_edges(fitted.spots.len(), edges)?.symmetric();

        let (shares, members) = (&fitted.proportions, fitted.slides.members());
        let means = Vec::from_iter(members.iter().map(|spots| shares.values().select_rows(spots).row_mean()));
        let centred =
            shares.values().map_with_location(|spot, column, share| share - means[fitted.slides.codes()[spot]][column]);
        let dominant = shares.values().row_iter().map(|row| row.transpose().argmax().0).collect();
        let dominant = Groups::from_codes(dominant, composition.types())?;
        Ok(Self {
            autocorrelation: autocorrelation(&graph, &Table::new(centred, shares.rows(), shares.columns())?)?,
            enrichment: Enrichment::default().scores(&graph, &dominant, Some(&fitted.slides), run)?,
        })
    }
}
