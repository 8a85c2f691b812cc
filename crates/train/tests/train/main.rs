//! The fused layer against burn's stock operations, and the loop on a line.

use cellmosaic_core::{Error, Run};
use cellmosaic_train::burn::Tensor;
use cellmosaic_train::burn::tensor::activation;
use cellmosaic_train::{Activation, Dense, Optimizer, RateSchedule, Trained, Training, Values};
use cellmosaic_train::{cpu, dropout, uniform};

fn random(shape: [usize; 2], bound: f32, seed: u64) -> Tensor<2> {
    uniform(shape, bound, &mut Run::seeded(seed).stream("test", 0), &cpu()).val()
}

fn layer(shape: [usize; 2], activation: Activation) -> Dense {
    Dense::new(shape, activation, &mut Run::default().stream("weights", 0), &cpu())
}

#[test]
fn the_dense_layer_matches_stock_operations_on_any_threads() {
    for kind in [Activation::Identity, Activation::Relu, Activation::Elu, Activation::Softplus] {
        let (layer, input, upstream) = (layer([7, 5], kind), random([601, 7], 9.0, 1), random([601, 5], 1.0, 2));
        let results = |output: Tensor<2>| {
            let gradients = (output.clone() * upstream.clone()).sum().backward();
            let [of_input, of_weight] =
                [input.clone(), layer.weight.val()].map(|tensor| tensor.grad(&gradients).unwrap());
            let of_bias = layer.bias.val().grad(&gradients).unwrap().unsqueeze();
            [output, of_input, of_weight, of_bias].map(|tensor| Values::of(tensor).to_vec()).concat()
        };
        let sums = input.clone().matmul(layer.weight.val()) + layer.bias.val().unsqueeze();
        let unfused = Values::of(kind.of(sums.clone()));
        let expected = results(match kind {
            Activation::Identity => sums,
            Activation::Relu => activation::relu(sums),
            Activation::Elu => activation::elu(sums, 1.0),
            Activation::Softplus => sums.exp().log1p(),
        });
        assert!(unfused.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() < 1e-4));
        let on_threads = |threads| {
            let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
            pool.install(|| results(layer.forward(input.clone())))
        };
        let found = on_threads(3);
        assert_eq!(found, on_threads(1));
        // Sums of 601 single-precision terms, made in another order.
        assert!(
            found
                .iter()
                .zip(&expected)
                .all(|(found, expected)| (found - expected).abs() < 1e-4 * (1.0 + expected.abs()))
        );
    }
}

#[test]
fn dropout_keeps_the_mean_and_is_off_without_a_stream() {
    let ones = Tensor::<1>::ones([20_000], &cpu());
    let dropped = Values::of(dropout(ones.clone(), 0.2, Some(&mut Run::default().stream("dropout", 0))));
    assert!(dropped.iter().all(|&value| value == 0.0 || value == 1.25));
    // The standard error is 0.0035.
    assert!((dropped.iter().sum::<f32>() / 20_000.0 - 1.0).abs() < 0.015);
    assert!(Values::of(dropout(ones, 0.2, None)).iter().all(|&value| value == 1.0));
}

/// Fits y = 3x, judged by how near the slope is to `wanted`.
fn fit_line(training: &Training, wanted: f32, run: &Run) -> Result<Trained<Dense>, Error> {
    let loss = |line: &Dense, batch: &[usize], _: &mut _| {
        let x: Vec<f32> = batch.iter().map(|&example| example as f32 / 5.0 - 1.0).collect();
        let x = Tensor::<1>::from_floats(&x[..], &cpu()).reshape([batch.len(), 1]);
        (line.forward(x.clone()) - x * 3.0).square().mean()
    };
    training.fit(layer([1, 1], Activation::Identity), 10, loss, |line| (slope(line) - wanted).abs().into(), run)
}

fn slope(line: &Dense) -> f32 {
    Values::of(line.weight.val())[0]
}

#[test]
fn every_optimiser_learns_a_line_and_repeats_itself() {
    for optimizer in [Optimizer::Adam, Optimizer::AdamW, Optimizer::RmsProp] {
        let schedule = RateSchedule::OneCycle;
        let training = Training { epochs: 100, batch_size: 4, rate: 0.2, optimizer, schedule, ..Training::default() };
        let [first, second] = [(); 2].map(|()| fit_line(&training, 3.0, &Run::default()).unwrap());
        assert!((slope(&first.last) - 3.0).abs() < 0.01, "{optimizer:?}: {}", slope(&first.last));
        assert_eq!(first.history, second.history);
    }
}

#[test]
fn early_stopping_keeps_the_best_model() {
    let training = Training { rate: 0.1, patience: Some(5), ..Training::default() };
    let trained = fit_line(&training, 1.5, &Run::default()).unwrap();
    assert_eq!(trained.history.len(), trained.best_epoch().unwrap() + 6);
    assert!((slope(&trained.best) - 1.5).abs() < 0.06 && slope(&trained.last) > 1.7);
}

#[test]
fn divergence_and_cancelling_are_errors() {
    let wild = Training { rate: 1e30, ..Training::default() };
    assert!(matches!(fit_line(&wild, 3.0, &Run::default()), Err(Error::Diverged { .. })));
    let run = Run::default();
    run.canceller().cancel();
    assert!(matches!(fit_line(&Training::default(), 3.0, &run), Err(Error::Cancelled)));
}
