//! One phase a step, with the others remembered.

use cellmosaic_numeric::simd::{Formula, Precision, Real};
use nalgebra::DVector;
use rayon::prelude::*;

use super::{Pass, Point};

const ENTRIES_PER_TASK: usize = 8192;
/// The weight of the newest gradient in a running mean. At 1, stale gradients make momentum oscillate.
const FORGETTING: f64 = 0.25;

/// Estimates the gradient of a [`Pass`] from one phase at a time, for the steps of an optimiser.
///
/// With P phases, the estimate from phase p is P (g_p − c_p) + Σ c, where c_p is a running mean of that phase's past
/// gradients (the control variate of SAGA: Defazio, Bach and Lacoste-Julien 2014). It costs 1/P of a pass, and the
/// noise of seeing only some counts fades as the point settles.
#[derive(Clone, Debug)]
pub struct Rotation {
    memories: Vec<Point<f32>>,
    total: Point<f32>,
    step: usize,
}

impl Rotation {
    /// Starts with nothing remembered.
    pub fn new(pass: &Pass) -> Self {
        Self { memories: vec![pass.point(0.0); pass.phases()], total: pass.point(0.0), step: 0 }
    }

    /// The estimate from the next phase; exact if there is only one. `pass` must be the one given to `new`.
    pub fn gradient(&mut self, pass: &Pass, point: &Point<f32>) -> Point<f32> {
        let (phases, mut gradient) = (pass.phases(), pass.point(0.0));
        let phase = self.step % phases;
        self.step += 1;
        pass.add_phase(point, phase, &mut gradient);
        if phases > 1 {
            let sizes = point.weights.column_sum().add_scalar(f32::MIN_POSITIVE);
            rescale(&mut gradient, point, &sizes, |derivative, scale| *derivative *= scale);
            fn chunks(point: &mut Point<f32>) -> impl Iterator<Item = &mut [f32]> {
                point.parts_mut().into_iter().flat_map(|part| part.as_mut_slice().chunks_mut(ENTRIES_PER_TASK))
            }
            let tasks: Vec<_> =
                chunks(&mut gradient).zip(chunks(&mut self.memories[phase])).zip(chunks(&mut self.total)).collect();
            let correct = Correct { phases: phases as f64 };
            tasks
                .into_par_iter()
                .for_each(|((gradient, memory), total)| f32::map(correct, [], [gradient, memory, total]));
            rescale(&mut gradient, point, &sizes, |derivative, scale| *derivative /= scale);
        }
        pass.family.add_histogram_gradient(&pass.histogram, point, &mut gradient);
        gradient
    }
}

/// A spot's derivatives fall as one over its size, and that of a large dispersion φ as 1/φ, so what is remembered is the
/// derivatives times those. Otherwise a derivative remembered from a small draw, times a large one, throws the spot far off.
fn rescale(gradient: &mut Point<f32>, point: &Point<f32>, sizes: &DVector<f32>, apply: impl Fn(&mut f32, f32)) {
    for derivatives in [&mut gradient.weights, &mut gradient.exposure] {
        derivatives.column_iter_mut().for_each(|mut column| column.zip_apply(sizes, &apply));
    }
    gradient.dispersion.zip_apply(&point.dispersion, |derivative, dispersion| apply(derivative, 1.0 + dispersion));
}

#[derive(Clone, Copy)]
struct Correct {
    phases: f64,
}

impl Formula<0, 3> for Correct {
    #[inline(always)]
    fn apply<R: Real>(self, _: [R; 0], [gradient, memory, total]: [R; 3]) -> [R; 3] {
        let surprise = gradient - memory;
        let learned = surprise * gradient.like(FORGETTING);
        [surprise.times_plus(gradient.like(self.phases), total), memory + learned, total + learned]
    }
}
