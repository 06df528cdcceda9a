//! Makes up the responses through which all the rows pull on f.
//!
//! They are the ridge regression under which the coreset's gradient matches that of all the rows at every anchor. Each
//! anchor's equations are in units of the posterior's sds there. Along a direction that no anchor shows, the responses are
//! the anchors' mean f, so a chain is drawn back from it and finds nothing to chase.

use std::sync::Arc;

use faer::Mat;
use rayon::prelude::*;

use super::tangent::{Tangent, precision};
use super::{Coreset, Report};
use crate::compute::{Adjoint, Precision, Shortcuts};
use crate::data::Rows;
use crate::density::{Factored, Job, Scheme, Target};
use crate::error::Result;
use crate::linalg::{add_scaled, blocked, dot, product, times};
use crate::model::{NOISE, Observations, State};
use crate::sampler::chain::no_start;
use crate::stats::mean;

/// The anchors that share a pass over the rows: one for each thread, within these bounds.
const BATCH: [usize; 2] = [4, 8];
/// The least ridge, which keeps the normal equations clear of float32's rounding.
const MIN_RIDGE: f64 = 0.01;
/// At least this share of the sum of squares is left out. A chain could fit the rest exactly, and σ would then collapse.
const MIN_OMITTED: f64 = 0.25;
/// The longest Newton step from an anchor toward the mode of the likelihood's parameter.
const MAX_STEP: f64 = 1.0;

/// A coreset of these weighted `rows`, whose own responses do not count. `information` is one row's about the parameter of
/// a likelihood that is not Gaussian.
pub fn fit(target: Target, rows: Rows, anchors: &[&State], information: f64, report: Report) -> Result<Coreset> {
    let size = rows.y.len();
    let variance = mean(&anchors.iter().map(|state| target.model.tempered_variance(state)).collect::<Vec<_>>());
    let scales: Vec<f64> = (0..size).map(|row| (rows.weight(row) / variance).sqrt()).collect();
    let at_rows = |state: &&State| Some(Factored::at_knots(target.model, state)?.compose(0, &rows.x));
    let values: Vec<Vec<f64>> = anchors.par_iter().map(at_rows).collect::<Option<_>>().ok_or_else(no_start)?;
    let centre: Vec<f64> = (0..size).map(|row| mean(&values.iter().map(|f| f[row]).collect::<Vec<_>>())).collect();
    // From here on a row's numbers are distances from the centre, in units of its noise.
    let gaps: Vec<Vec<f64>> =
        values.iter().map(|f| (0..size).map(|row| scales[row] * (f[row] - centre[row])).collect()).collect();

    let mut normal = Mat::<f32>::zeros(size, size);
    let mut right = vec![0.0; size];
    let mut squares = Vec::new();
    let mut parameters = Vec::new();
    let parameter_precision = (information * target.n()).max(1.0);
    // What turns a backward pass's sums into the tempered log likelihood's derivatives.
    let scale = if target.observed().is_some() { target.model.alpha } else { 1.0 / variance };
    let batch = rayon::current_num_threads().clamp(BATCH[0], BATCH[1]);
    for (anchors, gaps) in anchors.chunks(batch).zip(gaps.chunks(batch)) {
        let (factored, adjoints) = backward_pass(target, anchors)?;
        let of_anchor = |(factored, adjoint, gaps): (&Factored, &Adjoint, &Vec<f64>)| {
            let tangent = Tangent::with_kernels(factored, target.tuning.compress.kernel_sds);
            let mut design = tangent.jacobian(&rows.x, |row| scales[row]);
            let precision = precision(product(design.transpose(), design.as_ref()).as_ref())?;
            precision.solve_lower_in_place(design.as_mut().transpose_mut());
            let mut wanted = times(design.transpose(), gaps);
            add_scaled(&mut wanted, scale, &precision.solve_lower(&tangent.gradient(adjoint)));
            Ok((Mat::from_fn(size, design.ncols(), |row, k| design[(row, k)] as f32), times(design.as_ref(), &wanted)))
        };
        for (design, part) in (&factored, &adjoints, gaps).into_par_iter().map(of_anchor).collect::<Result<Vec<_>>>()? {
            blocked::add_product(normal.as_mut(), design.as_ref());
            add_scaled(&mut right, 1.0, &part);
            report()?;
        }
        squares.extend(adjoints.iter().map(|adjoint| adjoint.squares));
        for (state, adjoint) in anchors.iter().zip(&adjoints) {
            let newton = target.normalisers(state).map(|[_, rest]| (adjoint.parameter + rest) / parameter_precision);
            parameters.extend(newton.map(|step| state.values[NOISE] + step.clamp(-MAX_STEP, MAX_STEP)));
        }
    }
    // The error of the coreset's curvature is noise in the equations, of about this variance.
    let ridge = mean(&gaps.iter().map(|gaps| dot(gaps, gaps)).collect::<Vec<_>>()) / size as f64;
    (0..size).for_each(|row| normal[(row, row)] += ridge.max(MIN_RIDGE) as f32);
    blocked::factor(normal.as_mut()).ok_or_else(no_start)?;
    let mut solution = Mat::from_fn(size, 1, |row, _| right[row] as f32);
    blocked::solve_with_product(normal.as_ref(), solution.as_mut());
    let solution: Vec<f64> = solution.col_as_slice(0).iter().map(|&entry| f64::from(entry)).collect();

    let own = |gaps: &Vec<f64>| variance * gaps.iter().zip(&solution).map(|(f, y)| (y - f).powi(2)).sum::<f64>();
    let all = mean(&squares);
    let omitted_squares = (all - mean(&gaps.iter().map(own).collect::<Vec<_>>())).max(MIN_OMITTED * all);
    let y = (0..size).map(|row| centre[row] + solution[row] / scales[row]).collect();
    let observations = match target.observed() {
        Some(_) => Observations { parameter: [mean(&parameters), parameter_precision], ..target.observations },
        None => Observations { omitted_squares, ..target.observations },
    };
    Ok(Coreset { rows: Arc::new(Rows { y, ..rows }), observations })
}

/// The states at the knots, and their joint backward passes over the target's rows. Those have the precision that a
/// trajectory there would need, but never that of float32.
fn backward_pass(target: Target, states: &[&State]) -> Result<(Vec<Factored>, Vec<Adjoint>)> {
    let jobs: Vec<_> = states.iter().map(|state| Job::new(state, None)).collect();
    let evaluated = target.evaluate(Scheme::Joint, &jobs)?;
    let mut factored: Vec<Factored> =
        evaluated.into_iter().map(|each| Some(each?.factored)).collect::<Option<_>>().ok_or_else(no_start)?;
    for Factored { network, .. } in &mut factored {
        network.shortcuts =
            Shortcuts { precision: network.shortcuts.precision.max(Precision::Split), unwhitened: false };
    }
    let networks: Vec<_> = factored.iter().map(|factored| &factored.network).collect();
    let adjoints = target.device.joint_backward(target.rows, &networks)?;
    Ok((factored, adjoints))
}
