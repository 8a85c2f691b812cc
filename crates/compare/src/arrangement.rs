//! Whether types lie in patches, and which lie near which.

use cellmosaic_core::{Composition, Groups, Positions, Result, Run, Table, setting};
use cellmosaic_graph::{Autocorrelation, Enrichment, EnrichmentScores, Neighbours, autocorrelation};

use crate::niches::Fitted;

/// The spots that each is compared with.
const PARTNERS: usize = 6;

/// Tests of each type's spatial autocorrelation, and of neighbourhood enrichment between types.
///
/// A method that smooths over a spot's neighbours induces correlation between any two spots that have a neighbour in
/// common, so a test on all spots would find patches even in a randomly scattered type. The tests therefore use a
/// subset of spots with no neighbour in common, about one in ten, and link each to its six nearest spots in that
/// subset. If the method did not smooth, they use every spot.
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
/// let found = Arrangement::new(&composition, &positions, None, 0, &Run::default())?;
/// assert!(found.autocorrelation[0].moran.value > 0.7);
/// assert!(found.enrichment.z_scores.get("tumour", "stroma").unwrap() < -5.0);
///
/// // After smoothing over 8 neighbours, the tests have fewer spots and less power.
/// let found = Arrangement::new(&composition, &positions, None, 8, &Run::default())?;
/// assert!(found.autocorrelation[0].moran.p_value < 0.001);
/// assert!(found.enrichment.z_scores.get("tumour", "stroma").unwrap() < -3.0);
/// # Ok::<(), cellmosaic_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Arrangement {
    /// Moran's I and Geary's C of each type's proportion, centred on its mean on each slide.
    pub autocorrelation: Vec<Autocorrelation>,
    /// The neighbourhood enrichment of the spots' dominant (most abundant) types.
    pub enrichment: EnrichmentScores,
}

impl Arrangement {
    /// Tests the fitted spots. `borrowed_from` is the number of nearest neighbours over which the method smoothed, or
    /// 0.
    ///
    /// # Errors
    /// If `borrowed_from` is over 100, an input's length is not the number of spots, no spot was fitted, or the run is
    /// cancelled.
    pub fn new(
        composition: &Composition,
        positions: &Positions,
        slides: Option<&Groups>,
        borrowed_from: usize,
        run: &Run,
    ) -> Result<Self> {
        setting::within("borrowed_from", borrowed_from, 0..=100)?;
        let fitted = Fitted::of(composition, positions, slides)?;
        let apart = if borrowed_from == 0 {
            Vec::from_iter(0..fitted.spots.len())
        } else {
            apart(&fitted.nearest(borrowed_from)?)
        };
        let (shares, slides) = (fitted.proportions.select_rows(&apart), fitted.slides.select(&apart));
        let graph = Neighbours::nearest(&fitted.positions.select(&apart), Some(&slides), PARTNERS)?.graph().symmetric();

        let means = Vec::from_iter(slides.members().iter().map(|spots| shares.values().select_rows(spots).row_mean()));
        let centred =
            shares.values().map_with_location(|spot, column, share| share - means[slides.codes()[spot]][column]);
        let dominant = shares.values().row_iter().map(|row| row.transpose().argmax().0).collect();
        let dominant = Groups::from_codes(dominant, composition.types())?;
        Ok(Self {
            autocorrelation: autocorrelation(&graph, &Table::new(centred, shares.rows(), shares.columns())?)?,
            enrichment: Enrichment::default().scores(&graph, &dominant, Some(&slides), run)?,
        })
    }
}

/// Spots of which no two share a lender, or lend to each other.
fn apart(lenders: &Neighbours) -> Vec<usize> {
    let mut is_taken = vec![false; lenders.len()];
    let take = |&spot: &usize| {
        let own = || lenders.of(spot).iter().map(|&lender| lender as usize).chain([spot]);
        let is_free = own().all(|lender| !is_taken[lender]);
        own().for_each(|lender| is_taken[lender] |= is_free);
        is_free
    };
    (0..lenders.len()).filter(take).collect()
}
