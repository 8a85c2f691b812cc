//! Guesses which of four clubs each person belongs to, from noisy survey answers and who is friends with whom.
//!
//! Only one person in ten is labelled. The answers alone say little, so the layers that use friendships win.

use cellmosaic_core::rand::RngExt;
use cellmosaic_core::{Result, Run, Stream, nalgebra::DMatrix};
use cellmosaic_gnn::burn::nn::loss::CrossEntropyLossConfig;
use cellmosaic_gnn::burn::tensor::{Int, Tensor};
use cellmosaic_gnn::{Architecture, Operator, Stack, Topology, cpu};
use cellmosaic_graph::Graph;
use cellmosaic_train::{Training, to_matrix, to_tensor};

const PEOPLE: usize = 1000;
const CLUBS: usize = 4;
const ANSWERS: usize = 16;

fn main() -> Result<()> {
    let (run, device) = (Run::seeded(1), cpu());
    let club = |person: usize| person % CLUBS;
    let mut stream = run.stream("people", 0);
    let answer = |person, question| stream.random_range(-1.0..1.0) + 0.3 * f32::from(question % CLUBS == club(person));
    let answers = to_tensor(&DMatrix::from_fn(PEOPLE, ANSWERS, answer), &device);
    let befriend = |person| {
        let other = stream.random_range(0..PEOPLE);
        (person, if stream.random_bool(0.75) { other - club(other) + club(person) } else { other }, 1.0)
    };
    let friendships = Graph::from_edges(PEOPLE, (0..PEOPLE).cycle().take(4 * PEOPLE).map(befriend))?.symmetric();
    let topology = Topology::new(&friendships);

    let cross_entropy = CrossEntropyLossConfig::new().init(&device);
    let loss = |network: &Stack, people: &[usize], stream: Option<&mut Stream>| {
        let indices = |of: fn(usize) -> usize| {
            Tensor::<1, Int>::from_ints(&Vec::from_iter(people.iter().map(|&person| of(person) as i32))[..], &device)
        };
        let scores = network.forward(answers.clone(), &topology, stream).select(0, indices(|person| person));
        cross_entropy.forward(scores, indices(|person| person % CLUBS))
    };
    let (n_labelled, validation, test) = (100, Vec::from_iter(100..200), 200..PEOPLE);
    let training = Training { rate: 0.01, weight_decay: 5e-4, patience: Some(15), ..Training::default() };

    for operator in
        [Operator::Mlp, Operator::Gcn, Operator::Sgc { hops: 2 }, Operator::GatV2 { heads: 4, dropout: 0.2 }]
    {
        let architecture = Architecture { operator, width: 16, dropout: 0.3, ..Architecture::default() };
        let trained = training.fit(
            architecture.init([ANSWERS, CLUBS], &mut run.stream("weights", 0), &device)?,
            n_labelled,
            |network, people, stream| loss(network, people, Some(stream)),
            |network| loss(network, &validation, None).into_scalar::<f32>().into(),
            &run,
        )?;
        let scores = to_matrix(trained.best.forward(answers.clone(), &topology, None)).transpose();
        let right = test.clone().filter(|&person| scores.column(person).argmax().0 == club(person)).count();
        println!("{right} of {} right after {} epochs: {operator:?}", test.len(), trained.history.len());
    }
    Ok(())
}
