//! Partial dependence: the mean of f over some training rows, with a few inputs set to given values in all of them.
//!
//! The kernel is a product over the inputs, so the first layer costs one matrix product for a whole grid.

use faer::Mat;
use rayon::prelude::*;

use crate::data::Points;
use crate::density::Factored;
use crate::error::Result;
use crate::linalg::product;
use crate::local::Process;
use crate::random::{Purpose, stream};
use crate::stats::{mean, rms};
use crate::store::Record;

/// The draws behind the local component's standard deviation, which they give to about an eighth.
const LOCAL_DRAWS: usize = 32;

/// Values for some of the model's inputs, on its scale.
pub struct Grid {
    pub inputs: Vec<usize>,
    pub settings: Vec<Vec<f64>>,
}

/// One draw's partial dependence, by grid and setting.
pub fn effects(factored: &Factored, rows: &Points, grids: &[&Grid]) -> Vec<Vec<f64>> {
    let layer = &factored.network.layers[0];
    let n = rows.count();
    let d = layer.inputs();
    let m = layer.knots();
    let mut outputs: Vec<_> =
        grids.iter().map(|grid| Points::zeros(n * grid.settings.len(), layer.nodes.len())).collect();
    for (index, node) in layer.nodes.iter().enumerate() {
        let term = |value: f64, j: usize, k: usize| (node.bandwidths[j] * (value - layer.centres[k * d + j])).powi(2);
        let distances = Mat::from_fn(n, m, |i, k| (0..d).map(|j| term(rows.at(i, j), j, k)).sum::<f64>());
        for (Grid { inputs, settings }, outputs) in grids.iter().zip(&mut outputs) {
            let others = Mat::from_fn(n, m, |i, k| {
                let own: f64 = inputs.iter().map(|&j| term(rows.at(i, j), j, k)).sum();
                node.weights[k] * (own - distances[(i, k)]).min(0.0).exp()
            });
            let set = Mat::from_fn(m, settings.len(), |k, at| {
                (-inputs.iter().zip(&settings[at]).map(|(&j, &value)| term(value, j, k)).sum::<f64>()).exp()
            });
            let values = product(others.as_ref(), set.as_ref());
            outputs.set_column(
                index,
                (0..settings.len()).flat_map(|at| values.col_as_slice(at)).map(|&value| layer.clip(value)),
            );
        }
    }
    outputs.iter().map(|outputs| factored.compose(1, outputs).chunks(n).map(mean).collect()).collect()
}

/// The rows at each setting of a grid. One row's settings are next to each other, since they share neighbours.
fn at_settings(rows: &Points, grid: &Grid) -> Points {
    let settings = grid.settings.len();
    Points::from_fn(rows.count() * settings, rows.dim(), |i, j| {
        match grid.inputs.iter().position(|&input| input == j) {
            Some(place) => grid.settings[i % settings][place],
            None => rows.at(i / settings, j),
        }
    })
}

/// The means over the rows of values at those points.
fn by_setting(values: &[f64], grid: &Grid) -> Vec<f64> {
    let settings = grid.settings.len();
    (0..settings).map(|at| mean(&values[at..].iter().step_by(settings).copied().collect::<Vec<_>>())).collect()
}

/// The linear part's partial dependence under some `draws`, by draw and setting. Its terms add up, so one row shows what a setting changes.
pub fn linear_effects(record: &Record, draws: &[usize], rows: &Points, grid: &Grid) -> Option<Vec<Vec<f64>>> {
    let linear = record.linear.as_ref()?;
    let paths = |points: &Points| linear.paths(&record.scaling.inputs, points, record.seed, draws);
    let own = (0..rows.count()).map(|row| grid.inputs.iter().map(|&j| rows.at(row, j)).collect());
    let own = Grid { inputs: grid.inputs.clone(), settings: own.collect() };
    let [set, unset] = [grid, &own].map(|grid| paths(&at_settings(&rows.prefix(1), grid)));
    let effect = |((set, unset), whole): ((Vec<f64>, Vec<f64>), Vec<f64>)| {
        let level = mean(&whole) - mean(&unset);
        set.into_iter().map(|value| value + level).collect()
    };
    Some(set.into_iter().zip(unset).zip(paths(rows)).map(effect).collect())
}

/// The mean of the local component over the rows, at each setting of a grid.
pub fn local_effects(process: &Process, draws: &[Factored], rows: &Points, grid: &Grid) -> Result<Vec<f64>> {
    Ok(by_setting(&process.means(&at_settings(rows, grid), |block| block.mean_residuals(draws))?, grid))
}

/// Its standard deviation, from joint draws. They take only the rows that fill one block, so it errs on the wide side.
pub fn local_effect_sds(process: &Process, draws: &[Factored], rows: &Points, grid: &Grid) -> Result<Vec<f64>> {
    let rows = rows.prefix(rows.count().min(Process::BLOCK_ROWS.div_ceil(grid.settings.len())));
    let block = process.block(&at_settings(&rows, grid))?;
    let factors = block.factors(&block.mean_residuals(draws));
    let of_draw = |draw: usize| {
        let deviations = block.deviations(&mut stream(0, Purpose::Paths, draw)).into_iter().zip(&factors);
        by_setting(&deviations.map(|(deviation, factor)| deviation * factor.sqrt()).collect::<Vec<_>>(), grid)
    };
    let all: Vec<Vec<f64>> = (0..LOCAL_DRAWS).into_par_iter().map(of_draw).collect();
    Ok((0..grid.settings.len()).map(|at| rms(&all.iter().map(|draw| draw[at]).collect::<Vec<_>>())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{assert_close, plain, problem, shape};

    #[test]
    fn they_are_means_of_f_over_rows_with_the_inputs_replaced() {
        for widths in [&[][..], &[2]] {
            let (data, model, state) = problem(30, &shape(3, widths, 8, 9), 0);
            let grid = Grid { inputs: vec![2, 0], settings: vec![vec![0.3, -0.8], vec![-1.0, 0.5]] };
            let plainly = |setting: &Vec<f64>| {
                let rows: Vec<f64> = (0..30).flat_map(|i| [setting[1], data.x.at(i, 1), setting[0]]).collect();
                mean(&plain::function(&model, &state, &rows))
            };
            let expected: Vec<f64> = grid.settings.iter().map(plainly).collect();
            assert_close(
                "effects",
                &effects(&Factored::at_knots(&model, &state).unwrap(), &data.x, &[&grid])[0],
                &expected,
                1e-8,
                1.0,
            );
        }
    }
}
