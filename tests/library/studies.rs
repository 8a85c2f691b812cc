//! What each method says about splitting a study is true.

use cellmosaic::eval::score;
use cellmosaic::pipeline::ChosenMethod;
use cellmosaic::prelude::*;
use cellmosaic::{Splitting, Study};

use crate::{for_every_method, tissue};

#[test]
fn a_method_that_can_be_split_gives_half_a_slide_the_answer_of_the_whole() {
    let ((tissue, reference), run) = (tissue(200), Run::default());
    let (whole, sources) = (&tissue.spots, Sources::from(&reference));
    let half = whole.only(&whole.names()[..100], whole.counts().genes()).unwrap();
    for_every_method(|method| {
        let (apart, most) = match method.splitting_dyn() {
            Splitting::Apart => (method.fit_dyn(&half, &sources, &run), 1e-6),
            Splitting::Shares(sharing) => {
                let study = Study::new(1.0, whole.counts().gene_totals().data.into()).unwrap();
                let platform = sharing.learn_json(whole, &sources, &study, &run).unwrap();
                (sharing.fit_with_json(&half, &sources, &platform, &run), 0.02)
            }
            _ => return,
        };
        let joint = method.fit_dyn(whole, &sources, &run).unwrap().proportions().select_rows(&Vec::from_iter(0..100));
        let change = score(&joint, apart.unwrap().proportions()).unwrap().rmse;
        assert!(change < most, "splitting changed the shares by {change}");
    });
}

#[test]
fn learning_tumour_profiles_needs_all_the_segments() {
    let method = ChosenMethod::named("spatialdecon", &["pure_tumour=a".parse().unwrap()]).unwrap();
    assert!(matches!(method.splitting_dyn(), Splitting::Joint));
}
