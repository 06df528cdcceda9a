//! From a table to shuffled rows on the model's scale.

use std::ops::Range;

use rand::seq::SliceRandom;

use crate::clock::{Clock, Deadline};
use crate::data::{
    ColumnMap, FIT_COPIES, Points, RESPONSE_REACH, Responses, Rows, Scaling, Table, Variable, bounds, condensed,
    listed, spans, subject_note,
};
use crate::density::Expansion;
use crate::error::{Result, refuse};
use crate::linear::{Category, LinearPart};
use crate::memory;
use crate::model::Likelihood;
use crate::options::{Linear, Noise, Scale, Spec};
use crate::progress::{Event, warn};
use crate::random::{Purpose, stream};
use crate::search::{Choice, Response, Spread, choose_maps, first_response};
use crate::store::Outliers;
use crate::warning::WarningKind;

/// A constant response has a noise of this share of its size, unless one is given.
const CONSTANT_NOISE_SHARE: f64 = 1e-9;
/// That noise on the model's scale.
const CONSTANT_NOISE: f64 = 0.01;
/// The most columns whose far values get a note before the fit. Its summary warns of them again.
const NOTED_COLUMNS: usize = 3;

pub struct Prepared {
    pub scaling: Scaling,
    /// The rows, shuffled so that every prefix is a random subset.
    pub data: Rows,
    pub responses: Responses,
    /// How `scaling` and `data` take those, and their likelihood unless it is the options' Gaussian.
    pub response: Response,
    pub likelihood: Option<Likelihood>,
    pub outliers: Vec<Outliers>,
    /// The categories that have intercepts, which are 0 until the linear part is fitted.
    pub categories: Vec<Category>,
    /// That part, and its unit on the scale of the response's transform or link.
    pub linear: Option<(LinearPart, f64)>,
}

/// Scales and shuffles a table. The inputs' ranges are those of the `whole` table that it is part of. Their maps are chosen
/// unless the fit is plain, or has `chosen` them before.
pub fn prepare([table, whole]: [&Table; 2], spec: &Spec, chosen: Option<&Scaling>, clock: Clock) -> Result<Prepared> {
    let variable = |j: usize| {
        if spec.is_plain() {
            Variable { identifier: false, ..table.variables[j].clone() }
        } else if spec.is_noise_free() {
            table.variables[j].clone()
        } else {
            condensed(whole, j, spec.linear == Linear::Yes)
        }
    };
    let variables: Vec<Variable> = (0..table.variables.len()).map(variable).collect();
    let width: usize = variables.iter().map(Variable::width).sum();
    if width > variables.len() {
        memory::check(
            "a fit",
            FIT_COPIES * table.rows() as f64 * width as f64,
            "--ignore the categories of most levels",
        )?;
    }
    let [identity, ranges] = linear_maps([table, whole], variables, spec)?;
    let mut order: Vec<usize> = (0..table.rows()).collect();
    order.shuffle(&mut stream(spec.model_seed, Purpose::RowOrder, 0));
    let responses = table.responses(&order);
    let linear = if spec.scale == Scale::None { &identity } else { &ranges }.response.clone();
    let mut response = first_response(table, &responses, linear, spec)?;
    if spec.has_bounds() && response.model.event.is_none() {
        response.model.bounds = bounds(&whole.column(whole.variables.len()));
    }
    let spread = match spec.recipe.unwrap_or_default() {
        own if own.ranks => Spread::Ranks,
        own if own.keeps_inputs => Spread::None,
        _ => Spread::Transform,
    };
    let scaling = match (spec.scale, chosen) {
        (Scale::None, _) => identity,
        (_, Some(chosen)) => Scaling { header: ranges.header, schema: ranges.schema, ..chosen.clone() },
        // Runs that gather at an optimum would make outliers of the others.
        _ if spec.is_plain() || spec.is_noise_free() => ranges,
        _ => choose_maps(ranges, [table, whole], spread, &order, &|| !clock.past(Deadline::Maps)),
    };
    let data = scaling.rows(table, &order);
    let outliers = outliers(table, &scaling);
    let category = |(variable, span): (usize, Range<usize>)| {
        let levels = scaling.variables[variable].encoding.len();
        let of_rows = || order.iter().map(|&row| table.row(row)[variable] as u32).collect();
        let new_level = scaling.variables[variable].pooled.first().copied();
        (levels > 0).then(|| Category { variable, input: span.start, levels, new_level, of_rows: of_rows() })
    };
    let categories = spans(&scaling.variables).into_iter().enumerate().filter_map(category).collect();
    let mut prepared = Prepared {
        scaling,
        data,
        responses,
        response: response.clone(),
        likelihood: None,
        outliers,
        categories,
        linear: None,
    };
    prepared.adopt(response);
    Ok(prepared)
}

/// The maps that take the numbers as they are, and those that take their ranges onto the model's.
fn linear_maps([table, whole]: [&Table; 2], variables: Vec<Variable>, spec: &Spec) -> Result<[Scaling; 2]> {
    let y = table.column(variables.len());
    let mut identity = Scaling::identity(whole, variables);
    identity.response.range = Some([f64::min, f64::max].map(|end| y.iter().copied().fold(f64::NAN, end)));
    let mut ranges = identity.clone().onto(spec.reach.unwrap_or(RESPONSE_REACH));
    if let Some(sd) = constant_noise(table, spec)? {
        ranges.response.unit = sd / CONSTANT_NOISE;
    }
    if !(10.0 * ranges.response.unit).is_finite() {
        refuse!("the response {:?} is too near the largest floating-point number; change its units", table.target);
    }
    Ok([identity, ranges])
}

/// The noise of a Gaussian response that is the same in every row. It has no scale, and σ's posterior would pile up at 0.
pub fn constant_noise(table: &Table, spec: &Spec) -> Result<Option<f64>> {
    let value = table.response(0);
    let is_gaussian = spec.likelihood.family().is_none() && spec.event.is_none() && table.auxiliary.offset.is_none();
    Ok(Some(match (spec.noise, spec.scale) {
        _ if !is_gaussian || (0..table.rows()).any(|row| table.response(row) != value) => return Ok(None),
        (Noise::Known(sd), _) if sd > 0.0 => sd,
        _ if let Some((_, sds)) = &table.auxiliary.noise => sds[0],
        (_, Scale::Auto) => CONSTANT_NOISE_SHARE * if value.is_normal() { value.abs() } else { 1.0 },
        _ => refuse!(
            "the response {:?} is {value} in every row, which --scale none cannot fit without --noise",
            table.target
        ),
    }))
}

/// The `old` maps stretched to the table's ranges, unless its columns need other inputs.
pub fn rescaled(old: &Scaling, table: &Table, spec: &Spec) -> Option<Scaling> {
    let variable = |(old, new): (&Variable, &Variable)| {
        let is_alike =
            old.name == new.name && old.levels == new.levels && old.imputed.is_some() == new.imputed.is_some();
        is_alike.then(|| old.clone())
    };
    let variables = old.variables.iter().zip(&table.variables).map(variable).collect::<Option<Vec<_>>>()?;
    if old.variables.len() != table.variables.len() || old.response.is_constant() || old.has_target_encoding() {
        return None;
    }
    let Scaling { holds_far_inputs, doubts_far_inputs, .. } = *old;
    let mut new = Scaling { holds_far_inputs, doubts_far_inputs, ..Scaling::identity(table, variables) };
    new.inputs
        .iter_mut()
        .zip(&old.inputs)
        .for_each(|(new, old)| *new = ColumnMap { transform: old.transform, bulk: old.bulk, ..new.clone() });
    // Later rows are no outliers.
    if let Some((time, [_, last])) =
        old.time().and_then(|time| Some((time, new.inputs[spans(&old.variables)[time].start].bulk.as_mut()?)))
    {
        *last = table.usual_times(time).last().map_or(*last, |newest| newest.max(*last));
    }
    if spec.scale == Scale::Auto {
        new = new.onto(spec.reach.unwrap_or(RESPONSE_REACH));
    }
    new.inputs
        .iter_mut()
        .zip(&old.inputs)
        .filter(|(_, old)| old.period().is_some() || !old.ranks.is_empty())
        .for_each(|(new, old)| *new = ColumnMap { range: old.range.and(new.range), ..old.clone() });
    new.inputs.iter().zip(&old.inputs).all(|(new, old)| (new.unit == 0.0) == (old.unit == 0.0)).then_some(new)
}

/// What the model makes of the variables that it does not take as they are.
fn notes(scaling: &Scaling) -> impl Iterator<Item = String> {
    let those = |holds: &dyn Fn(&Variable, bool) -> bool, fate: &str| {
        let variables =
            scaling.variables.iter().zip(scaling.ignored()).filter(|&(variable, ignored)| holds(variable, ignored));
        let names: Vec<_> = variables.map(|(variable, _)| format!("{:?}", variable.name)).collect();
        (!names.is_empty()).then(|| format!("{fate}: {}", listed(&names)))
    };
    let notes = [
        those(&|variable, _| variable.identifier, "left out as an identifier, unless --inputs names it"),
        those(&|variable, ignored| ignored && !variable.identifier, "left out as a constant"),
        those(&|variable, _| !variable.pooled.is_empty() && variable.has_indicators(), "rare levels are pooled in"),
        those(&|variable, _| !variable.encoding.is_empty(), "the levels count by their random intercepts in"),
    ];
    notes.into_iter().flatten()
}

fn outliers(table: &Table, scaling: &Scaling) -> Vec<Outliers> {
    let column = |(j, span): (usize, Range<usize>)| {
        let map = &scaling.inputs[span.start];
        let bulk = map.bulk?;
        let mut rows = (0..table.rows()).filter(|&row| map.is_outlier(table.row(row)[j]));
        let first = rows.next()?;
        let name = map.name.clone();
        Some(Outliers { name, count: 1 + rows.count(), row: table.place(first) + 1, value: table.row(first)[j], bulk })
    };
    spans(&scaling.variables).into_iter().enumerate().filter_map(column).collect()
}

fn check_unscaled(
    table: &Table,
    Prepared { data, response, scaling, .. }: &Prepared,
    observer: &mut dyn FnMut(Event),
) -> Result<()> {
    let extent = |values: &[f64]| values.iter().fold(0.0, |extent: f64, value| extent.max(value.abs()));
    let inputs = (0..data.x.dim()).map(|j| (&scaling.inputs[j].name, extent(&data.x.column(j))));
    // Noise may carry a response past the clip, but hardly to twice its level.
    let ends = response.map.range.into_iter().flatten().map(|end| response.map.transform.apply(end));
    let own = if data.observed.is_some() { &ends.filter(|end| end.is_finite()).collect() } else { &data.y };
    match inputs.chain([(&table.target, extent(own))]).max_by(|a, b| a.1.total_cmp(&b.1)) {
        Some((name, extent)) if extent > 1e6 => {
            refuse!("column {name:?} reaches {extent:e}, but --scale none is for data near [-1, 1]; use --scale auto")
        }
        Some((name, extent)) if extent > 2.0 => warn(
            observer,
            WarningKind::Unscaled,
            format!(
                "column {name:?} reaches {extent}, but the model is for inputs and f within [-1, 1]; try --scale auto"
            ),
        ),
        _ => {}
    }
    Ok(())
}

impl Prepared {
    /// Tells the user what was made of the `table`'s columns.
    pub fn announce(&self, table: &Table, spec: &Spec, observer: &mut dyn FnMut(Event)) -> Result<()> {
        for Outliers { name, row, value, .. } in self.outliers.iter().take(NOTED_COLUMNS) {
            let value = self.scaling.shown(name, *value);
            observer(Event::Note(format!("row {row} has the far value {value} in column {name:?}")));
        }
        notes(&self.scaling).chain(subject_note(table)).for_each(|note| observer(Event::Note(note)));
        if spec.scale == Scale::None { check_unscaled(table, self, observer) } else { Ok(()) }
    }

    /// Takes the responses in another way.
    pub fn adopt(&mut self, response: Response) {
        let x = std::mem::replace(&mut self.data.x, Points::zeros(0, 0));
        (self.data, self.likelihood) = response.rows(x, &self.responses);
        self.scaling.response = response.map.clone();
        self.scaling.response_model = response.model.clone();
        self.response = response;
    }

    /// Goes over to the chosen reach, from that of the `options`. Any pseudo-observations are taken at the chains' starts,
    /// and stay for the rest of the fit.
    pub fn follow(&mut self, choice: &Choice, spec: &Spec) {
        let factor = choice.reach / spec.reach.unwrap_or(RESPONSE_REACH);
        self.data.rescale(factor);
        self.scaling.response.unit /= factor;
        if let Some(expansion) =
            Expansion::new(&choice.model, &choice.starts.iter().flatten().collect::<Vec<_>>(), &self.data)
        {
            expansion.apply(choice.model.likelihood, &mut self.data);
        }
    }
}
