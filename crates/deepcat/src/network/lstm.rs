//! DanQ's two-way LSTM.

use cellmosaic_train::burn::tensor::Tensor;
use cellmosaic_train::burn::tensor::activation::sigmoid;

use super::weights::{Dense, Fill, Plan, Weights, xavier};

#[derive(Clone, Debug)]
pub(super) struct Lstm {
    inputs: usize,
    units: usize,
    /// For each direction, the maps of the input and of the state to the input, forget and output gates and the cell.
    directions: [(Dense, usize); 2],
}

impl Lstm {
    pub(super) fn new(plan: &mut Plan, inputs: usize, units: usize) -> Self {
        let direction = |name: &str| {
            let fill = Fill::Uniform(xavier(units, 4 * units));
            let of_input = plan.dense(&format!("lstm.{name}.input"), inputs, 4 * units);
            (of_input, plan.add(format!("lstm.{name}.state"), [units, 4 * units], fill, true))
        };
        Self { inputs, units, directions: ["forward", "backward"].map(direction) }
    }

    /// From rows of steps × inputs to rows of steps × both directions' states.
    pub(super) fn forward(&self, weights: &Weights, input: Tensor<2>) -> Tensor<2> {
        let (mut steps, units) = (Vec::new(), self.units);
        let blank = Tensor::<2>::zeros([input.dims()[0], units], &input.device());
        split(input, self.inputs, &mut steps);
        let sweep = |(of_input, of_state): (Dense, usize), steps: &mut dyn Iterator<Item = &Tensor<2>>| {
            let (mut state, mut cell) = (blank.clone(), blank.clone());
            let step = |input: &Tensor<2>| {
                let sums = weights.apply(of_input, input.clone()) + state.clone().matmul(weights.get(of_state));
                let part = |index: usize| sums.clone().narrow(1, index * units, units);
                // As in Keras, the forget gate starts open.
                cell = sigmoid(part(1) + 1.0) * cell.clone() + sigmoid(part(0)) * part(3).tanh();
                state = sigmoid(part(2)) * cell.clone().tanh();
                state.clone()
            };
            steps.map(step).collect::<Vec<_>>()
        };
        let (ahead, behind) =
            (sweep(self.directions[0], &mut steps.iter()), sweep(self.directions[1], &mut steps.iter().rev()));
        Tensor::cat(ahead.into_iter().zip(behind.into_iter().rev()).flat_map(<[_; 2]>::from).collect(), 1)
    }
}

/// Cuts columns into steps by halving. A slice's gradient is as large as its source, so slicing each step from the
/// whole would take time in the square of their number.
fn split(input: Tensor<2>, width: usize, steps: &mut Vec<Tensor<2>>) {
    let columns = input.dims()[1];
    match columns / width / 2 * width {
        0 => steps.push(input),
        half => {
            split(input.clone().narrow(1, 0, half), width, steps);
            split(input.narrow(1, half, columns - half), width, steps);
        }
    }
}
