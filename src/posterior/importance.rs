//! Each input's total-effect Sobol index, measured on the composed function.
//!
//! Bandwidths cannot tell importance: those of a frozen node are mere draws from the prior.

use rand::RngExt;

use super::{compose, unusable_draw};
use crate::data::{Line, Points, TILE};
use crate::error::Result;
use crate::linalg::variance;
use crate::model::{Model, State, clip};
use crate::random::Stream;
use crate::target::Factored;

/// Jansen's estimate for one draw: ½ E (f(x) − f(x′))² / (Var f + σ²), where x is a training row and x′ is x with
/// one input taken from another training row.
pub fn importance(model: &Model, state: &State, x: &Points, rng: &mut Stream) -> Result<Vec<f64>> {
    let factored = Factored::at_knots(model, state).ok_or_else(unusable_draw)?;
    let d = x.dim();
    // The cost grows with rows × inputs, and every draw sees other rows.
    let tiles = if d <= 100 { 8 } else { 3 };
    let (mut effects, mut values) = (vec![0.0; d], Vec::new());
    for _ in 0..tiles {
        let [rows, others] = [(); 2].map(|()| {
            let picks: Vec<usize> = (0..TILE).map(|_| rng.random_range(0..x.count())).collect();
            Points::from_fn(TILE, d, |i, j| x.at(picks[i], j))
        });
        let base = compose(&factored, 0, &rows);
        // Tile j holds the first layer's outputs with input j swapped.
        let mut outputs = Points::zeros(d * TILE, factored.nodes[0].len());
        for (index, (node, parameters)) in factored.nodes[0].iter().zip(&factored.network.layers[0].nodes).enumerate() {
            let swapped = node.kernel.swapped_tile(rows.tile(0), others.tile(0), &parameters.weights);
            swapped.iter().enumerate().for_each(|(j, line)| outputs.tile_mut(j)[index] = Line(line.0.map(clip)));
        }
        for (effect, swapped) in effects.iter_mut().zip(compose(&factored, 1, &outputs).chunks(TILE)) {
            *effect += swapped.iter().zip(&base).map(|(swapped, base)| 0.5 * (swapped - base).powi(2)).sum::<f64>();
        }
        values.extend(base);
    }
    let total = values.len() as f64 * (variance(&values) + state.noise_sd().powi(2));
    Ok(effects.into_iter().map(|effect| effect / total).collect())
}
