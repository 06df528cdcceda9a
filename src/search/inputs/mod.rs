//! Chooses each numeric input's map before the search for the model: its outliers, its transform and its cycles.

mod cycles;
mod outliers;
mod transform;

use rayon::prelude::*;

use super::screen;
use crate::data::{ColumnMap, Scaling, Table, spans};
use crate::stats::{self, correlation, distinct};
use outliers::FarValues;

/// An input is ranked only if its correlation with its ranks is below this. An even one would get nothing but kinks.
const UNEVEN: f64 = 0.99;

/// How an uneven input is spread over its range.
#[derive(Clone, Copy, PartialEq)]
pub enum Spread {
    None,
    Transform,
    Ranks,
}

/// Revises a linear `scaling` of the table. `order` shuffles its rows. What takes no response comes from the `whole` table that
/// they are part of: the far values, and the ranks if those are `wanted`. Cycles are sought while there is time.
pub fn choose_maps(
    mut scaling: Scaling,
    [table, whole]: [&Table; 2],
    wanted: Spread,
    order: &[usize],
    in_time: &(dyn Fn() -> bool + Sync),
) -> Scaling {
    let sample = &order[..order.len().min(screen::MAX_ROWS)];
    let column = |j: usize| sample.iter().map(|&row| table.row(row)[j]).collect::<Vec<f64>>();
    let known =
        |variable: usize| whole.column(variable).into_iter().filter(|value| !value.is_nan()).collect::<Vec<f64>>();
    let y: Vec<f64> = column(table.variables.len()).into_iter().map(|y| scaling.response.to_model(y)).collect();
    let numeric: Vec<(usize, usize)> = (spans(&scaling.variables).into_iter().enumerate())
        .filter(|(variable, _)| scaling.variables[*variable].is_numeric() && !scaling.variables[*variable].identifier)
        .map(|(variable, span)| (variable, span.start))
        .collect();
    let revised = numeric.par_iter().map(|&(variable, j)| {
        let mut map = scaling.inputs[j].clone();
        match outliers::far_values(&known(variable)) {
            Some(FarValues::Part(transform)) => map.transform = transform,
            far => {
                map.bulk = if let Some(FarValues::Outliers { bulk }) = far { Some(bulk) } else { None };
                let (x, y) = within_bulk(&map, &column(variable), &y);
                if !x.is_empty() && !scaling.variables[variable].date && wanted != Spread::None {
                    map.transform = transform::choose(&x, &y);
                }
            }
        }
        map.normalise();
        let values =
            if wanted == Spread::Ranks && map.unit > 0.0 && !map.two_valued { known(variable) } else { Vec::new() };
        let scaled: Vec<f64> =
            values.iter().step_by(values.len() / screen::MAX_ROWS + 1).map(|&x| map.to_model(x)).collect();
        if !values.is_empty() && correlation(&scaled, &stats::ranks(&scaled)) < UNEVEN {
            map.rank(&values);
        }
        (j, map)
    });
    for (j, map) in revised.collect::<Vec<_>>() {
        scaling.inputs[j] = map;
    }

    let residuals = screen::residuals(&scaling.rows(table, sample));
    let periods = numeric.par_iter().filter(|&&(variable, _)| scaling.variables[variable].date || in_time()).map(
        |&(variable, j)| {
            let map = &scaling.inputs[j];
            let (x, residuals) = within_bulk(map, &column(variable), &residuals);
            let mut values = distinct(&known(variable));
            values.retain(|&value| !map.is_outlier(value));
            let calendar = if scaling.variables[variable].date { cycles::calendar(&values) } else { Vec::new() };
            (variable, cycles::periods(&x, &values, residuals, numeric.len(), calendar))
        },
    );
    for (variable, periods) in periods.collect::<Vec<_>>() {
        periods.into_iter().for_each(|period| scaling.add_cycle(variable, period));
    }
    (scaling.holds_far_inputs, scaling.doubts_far_inputs) = (true, true);
    scaling
}

/// The pairs whose `x` is known, and no outlier.
fn within_bulk(map: &ColumnMap, x: &[f64], y: &[f64]) -> (Vec<f64>, Vec<f64>) {
    x.iter().zip(y).filter(|(x, _)| !x.is_nan() && !map.is_outlier(**x)).unzip()
}
