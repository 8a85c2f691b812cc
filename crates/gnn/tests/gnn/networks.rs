use cellmosaic_core::Run;
use cellmosaic_gnn::burn::Tensor;
use cellmosaic_gnn::{Activation, Architecture, Operator, Stack, Topology, cpu};
use cellmosaic_graph::Graph;
use cellmosaic_train::{Values, uniform};

const OPERATORS: [Operator; 4] =
    [Operator::Mlp, Operator::Gcn, Operator::Sgc { hops: 2 }, Operator::GatV2 { heads: 3, dropout: 0.3 }];

fn random(shape: [usize; 2], seed: u64) -> Tensor<2> {
    uniform(shape, 1.0, &mut Run::seeded(seed).stream("test", 0), &cpu()).val()
}

/// A width that has both whole vectors and a rest, and is narrower than the input.
fn network(operator: Operator) -> Stack {
    let architecture =
        Architecture { operator, width: 19, activation: Activation::Softplus, dropout: 0.1, ..Architecture::default() };
    architecture.init([21, 3], &mut Run::default().stream("weights", 0), &cpu()).unwrap()
}

/// Directed, weighted, longer than a tile, and with isolated nodes.
fn topology() -> Topology {
    let edges = (0..2000).map(|edge| (edge % 590, edge * edge % 587, 0.5 + (edge % 3) as f32));
    Topology::new(&Graph::from_edges(600, edges).unwrap())
}

fn output(network: &Stack, input: Tensor<2>) -> Tensor<2> {
    network.forward(input, &topology(), Some(&mut Run::default().stream("dropout", 0)))
}

#[test]
fn gradients_with_dropout_match_finite_differences_on_any_threads() {
    for operator in OPERATORS {
        let (network, input, upstream) = (network(operator), random([600, 21], 1), random([600, 3], 2));
        let on_threads = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| input.grad(&(output(&network, input.clone()) * upstream.clone()).sum().backward()).unwrap())
        };
        let gradient = on_threads(3);
        assert_eq!(*Values::of(gradient.clone()), *Values::of(on_threads(1)));
        let step = gradient.clone().sign() * 0.01;
        let change = output(&network, input.clone() + step.clone()) - output(&network, input.clone() - step.clone());
        let ratio = ((change * upstream).sum() / (gradient * step * 2.0).sum()).into_scalar::<f32>();
        // The step crosses a few of LeakyReLU's corners.
        assert!((ratio - 1.0).abs() < 2e-3, "{operator:?}: {ratio}");
    }
}

#[test]
fn a_lone_node_gives_what_it_gives_when_isolated_among_others() {
    let lone = Topology::new(&Graph::from_edges(1, []).unwrap());
    for network in OPERATORS.map(network) {
        let input = random([600, 21], 3);
        let among = Values::of(network.forward(input.clone(), &topology(), None).narrow(0, 599, 1));
        let alone = Values::of(network.forward(input.narrow(0, 599, 1), &lone, None));
        assert!(among.iter().zip(&*alone).all(|(among, alone)| (among - alone).abs() < 1e-5));
    }
}

#[test]
fn impossible_architectures_are_refused() {
    let with = |operator| Architecture { operator, ..Architecture::default() };
    assert!(with(Operator::GatV2 { heads: 0, dropout: 0.0 }).check().is_err());
    assert!(with(Operator::GatV2 { heads: 1, dropout: 1.0 }).check().is_err());
    assert!(Architecture { layers: 1_000_000, ..with(Operator::Mlp) }.check().is_err());
}
