//! From shared features to each task's logit.

use cellmosaic_train::burn::tensor::activation::{relu, sigmoid, softmax};
use cellmosaic_train::burn::tensor::{Int, Tensor, TensorData};

use super::weights::{Dense, Plan, Weights};
use crate::{DeepCat, Head};

#[derive(Clone, Debug)]
pub(super) struct Heads {
    /// All experts side by side.
    experts: Option<Dense>,
    towers: Vec<Tower>,
    /// Each task's column among the towers' outputs.
    columns: Vec<i32>,
}

#[derive(Clone, Debug)]
struct Tower {
    /// Over the experts if there are any, and otherwise over the features.
    gate: Option<Dense>,
    hidden: Option<Dense>,
    output: Dense,
    tasks: Vec<usize>,
}

impl Heads {
    pub(super) fn new(plan: &mut Plan, settings: &DeepCat, features: usize, tower_of_task: &[usize]) -> Self {
        let DeepCat { head, experts: count, expert_width, tower_width, .. } = *settings;
        let is_mixture = matches!(head, Head::Experts | Head::MultiGate);
        let experts = is_mixture.then(|| plan.dense("experts", features, count * expert_width));
        let common_gate = (head == Head::Experts).then(|| plan.dense("gate", features, count));
        let mut order: Vec<usize> = (0..tower_of_task.len()).collect();
        order.sort_by_key(|&task| tower_of_task[task]);
        let tower = |(index, tasks): (usize, &[usize])| {
            let mut dense = |part: &str, inputs, outputs| plan.dense(&format!("tower{index}.{part}"), inputs, outputs);
            let gate = match head {
                Head::GatedTowers => Some(dense("gate", features, features)),
                Head::MultiGate => Some(dense("gate", features, count)),
                _ => common_gate,
            };
            let inputs = if is_mixture { expert_width } else { features };
            let hidden = (head != Head::Shared).then(|| dense("hidden", inputs, tower_width));
            let output = dense("output", if hidden.is_some() { tower_width } else { inputs }, tasks.len());
            Tower { gate, hidden, output, tasks: tasks.into() }
        };
        let towers =
            order.chunk_by(|&one, &other| tower_of_task[one] == tower_of_task[other]).enumerate().map(tower).collect();
        let mut columns = vec![0; order.len()];
        (0..).zip(order).for_each(|(column, task)| columns[task] = column);
        Self { experts, towers, columns }
    }

    pub(super) fn tasks(&self) -> usize {
        self.columns.len()
    }

    /// Makes a fresh network predict close to each task's log-odds.
    pub(super) fn start_at(&self, log_odds: &[f32], values: &mut [Vec<f32>]) {
        for Tower { output, tasks, .. } in &self.towers {
            values[output.bias] = tasks.iter().map(|&task| log_odds[task]).collect();
            values[output.matrix].iter_mut().for_each(|weight| *weight *= 0.25);
        }
    }

    pub(super) fn forward(&self, weights: &Weights, features: Tensor<2>) -> Tensor<2> {
        let experts = self.experts.map(|experts| relu(weights.apply(experts, features.clone())));
        let tower = |tower: &Tower| {
            let input = match (tower.gate.map(|gate| weights.apply(gate, features.clone())), &experts) {
                (Some(gate), Some(experts)) => {
                    let ([rows, count], width) = (gate.dims(), experts.dims()[1] / gate.dims()[1]);
                    let shares = softmax(gate, 1).reshape([rows, count, 1]);
                    (experts.clone().reshape([rows, count, width]) * shares).sum_dim(1).reshape([rows, width])
                }
                (Some(gate), None) => sigmoid(gate) * features.clone(),
                (None, _) => features.clone(),
            };
            weights.apply(
                tower.output,
                tower.hidden.into_iter().fold(input, |input, layer| relu(weights.apply(layer, input))),
            )
        };
        let logits = Tensor::cat(self.towers.iter().map(tower).collect(), 1);
        if self.columns.is_sorted() {
            return logits;
        }
        let columns =
            Tensor::<1, Int>::from_data(TensorData::new(self.columns.clone(), [self.tasks()]), &logits.device());
        logits.select(1, columns)
    }
}
