//! The response as the flags and its own type have it, and the refusal of one that does not suit the flags.

use super::Response;
use crate::data::{ColumnMap, Event, ResponseModel, Responses, Table, truth};
use crate::error::{Result, refuse};
use crate::model::{Family, Observation, Support};
use crate::options::{self, Likelihood, Local, Noise, ResponseKind, Spec};
use crate::stats::mean;

/// In fewer rows, two different numbers other than 0 and 1 are no sign of a yes or no.
const MIN_ROWS: usize = 10;
/// The largest size of an exposure's logarithm.
const MAX_OFFSET: f64 = 60.0;
/// Above this, float64 does not hold every whole number.
const MAX_COUNT: f64 = 9e15;
/// The largest ratio between two rows' weights or noise variances.
const MAX_PRECISION_RATIO: f64 = 1e30;

/// A table's responses, for finding fault with them.
struct Checks<'a> {
    table: &'a Table,
    responses: &'a Responses,
}

/// `linear` is the map of Gaussian noise.
pub fn first_response(table: &Table, responses: &Responses, linear: ColumnMap, spec: &Spec) -> Result<Response> {
    let checks = Checks { table, responses };
    let columns = table.auxiliary.map(|(name, _)| name.clone());
    let model = ResponseModel {
        levels: table.levels.clone(),
        truths: table.truths.clone(),
        noise_free: spec.is_noise_free(),
        precision_from: checks.precision_from()?,
        columns,
        ..ResponseModel::default()
    };
    if let Some((name, [sd, _])) = model.columns.noise.as_ref().zip(model.precision_from)
        && !(1e-9..1e9).contains(&(sd / linear.unit))
    {
        refuse!(
            "--noise-column {name:?} is out of all proportion to the response's range; give it in the response's units"
        );
    }
    let (family, reason) = checks.family(spec);
    checks.check_flags(family, spec)?;
    let observation = match family {
        None if spec.transform == options::Transform::Log => Observation::Lognormal,
        None if spec.transform == options::Transform::Logit => Observation::LogitNormal,
        None => Observation::Gaussian,
        Some(_) if spec.response_kind() == ResponseKind::Labels => Observation::Labels,
        Some(family) => Observation::Family(family),
    };
    let mut response = Response { family: None, map: linear, model: ResponseModel { reason, ..model } };
    match observation.support() {
        Support::Real if observation == Observation::Gaussian => return Ok(response),
        Support::Real => {
            let fault = match observation {
                Observation::LogitNormal => "is not between 0 and 1, which --transform logit needs",
                _ => "is not above 0, which --transform log needs",
            };
            checks.all(&table.target, &responses.y, |y| observation.admits(y), fault)?;
        }
        Support::Binary => response.model.event = Some(checks.event(spec)?),
        Support::Counts => {
            checks.all(&table.target, &responses.y, |y| y >= 0.0, "is negative, which a count cannot be")?;
            checks.all(
                &table.target,
                &responses.y,
                |y| y.fract() == 0.0,
                "is not a whole number, which a count must be. For a rate, give its count and --offset",
            )?;
            checks.all(&table.target, &responses.y, |y| y <= MAX_COUNT, "is too large for a count")?;
            checks.check_offsets()?;
            response.model.logarithmic_offset = table.logarithmic_offset;
        }
    }
    if response.map.is_constant() {
        refuse!("the response {:?} is {} in every row, so there is nothing to predict", table.target, responses.y[0]);
    }
    Ok(response.under(observation, responses, spec))
}

impl Checks<'_> {
    /// Refuses the file's first row whose value in a column does not hold.
    fn all(&self, name: &str, values: &[f64], holds: impl Fn(f64) -> bool, fault: &str) -> Result<()> {
        match self
            .responses
            .places
            .iter()
            .zip(values)
            .filter(|&(_, &value)| !holds(value))
            .min_by_key(|&(place, _)| place)
        {
            Some((place, value)) => refuse!("row {}, column {name:?}: {value} {fault}", place + 1),
            None => Ok(()),
        }
    }

    /// The response's different values in increasing order, or three of them.
    fn levels(&self) -> Vec<f64> {
        let mut levels = Vec::new();
        for y in &self.responses.y {
            if levels.len() < 3 && !levels.contains(y) {
                levels.push(*y);
            }
        }
        levels.sort_by(f64::total_cmp);
        levels
    }

    /// The family, and why if the flags do not say.
    fn family(&self, spec: &Spec) -> (Option<Family>, String) {
        let Responses { y, auxiliary, .. } = self.responses;
        let levels = self.levels();
        let is_open = spec.likelihood == Likelihood::Auto;
        let is_gaussian =
            auxiliary.noise.is_some() || matches!(spec.noise, Noise::Known(_)) || spec.transform.rescales();
        let may_link = spec.noise == Noise::Auto && spec.local != Local::Yes;
        let (family, reason) = match spec.likelihood.family() {
            _ if spec.response_kind() == ResponseKind::Labels => (Some(Family::Bernoulli), ""),
            _ if spec.response_kind() == ResponseKind::Counts => (Some(Family::NegativeBinomial), ""),
            _ if spec.event.is_some() => (Some(Family::Bernoulli), ""),
            None if is_open && auxiliary.offset.is_some() => {
                (Some(Family::NegativeBinomial), "the response has exposures")
            }
            family if !is_open || is_gaussian || spec.is_plain() => (family, ""),
            _ if may_link && levels.len() == 2 && (levels == [0.0, 1.0] || y.len() >= MIN_ROWS) => {
                (Some(Family::Bernoulli), "the response has two levels")
            }
            _ => (None, ""),
        };
        (
            family,
            if spec.response_kind() == ResponseKind::AsAsked { reason } else { "held-out rows gain by that" }
                .to_owned(),
        )
    }

    /// Refuses the flags that the table's columns rule out.
    fn check_flags(&self, family: Option<Family>, spec: &Spec) -> Result<()> {
        let auxiliary = &self.responses.auxiliary;
        let is_log = spec.transform.rescales();
        let sets_noise = matches!(spec.noise, Noise::Known(_) | Noise::Varying);
        let is_count = family.map(Family::support) == Some(Support::Counts);
        if auxiliary.offset.is_some() && (!is_count || is_log || sets_noise || spec.local == Local::Yes) {
            refuse!(
                "--offset is for counts, as is --log-offset: under --likelihood poisson or negative-binomial and without --event, --noise, --transform log or --local yes"
            );
        }
        // Only a regression on 0 and 1, which no flag asks for, has an event and the local component.
        if spec.event.is_some() && spec.local == Local::Yes && spec.response_kind() != ResponseKind::Labels {
            refuse!("--local yes is for a continuous response, so it does not go with --event");
        }
        if auxiliary.noise.is_some() && (family.is_some() || is_log || sets_noise) {
            refuse!(
                "--noise-column gives Gaussian noise in the response's units, so it does not go with another --likelihood, --noise or --transform"
            );
        }
        if !self.table.levels.is_empty() && (is_log || family.is_some_and(|family| family.support() != Support::Binary))
        {
            refuse!(
                "the response {:?} holds two texts, so it takes --likelihood bernoulli and no --transform",
                self.table.target
            );
        }
        Ok(())
    }

    /// See [`ResponseModel::precision_from`]. The rows' mean precision is 1.
    fn precision_from(&self) -> Result<Option<[f64; 2]>> {
        let auxiliary = &self.responses.auxiliary;
        let names = &self.table.auxiliary;
        let Some((values, (name, _))) = auxiliary
            .weights
            .as_ref()
            .or(auxiliary.noise.as_ref())
            .zip(names.weights.as_ref().or(names.noise.as_ref()))
        else {
            return Ok(None);
        };
        let largest = values.iter().copied().fold(0.0, f64::max);
        let power = if auxiliary.noise.is_some() { 2 } else { 1 };
        let is_near = |value: f64| (largest / value).powi(power) < MAX_PRECISION_RATIO;
        self.all(
            name,
            values,
            is_near,
            &format!("is out of all proportion to the column's largest value, {largest:e}"),
        )?;
        let average = |power: i32| mean(&values.iter().map(|value| (value / largest).powi(power)).collect::<Vec<_>>());
        Ok(Some(match auxiliary.noise {
            Some(_) => [largest / average(-2).sqrt(), largest * average(2).sqrt()],
            None => [largest * average(1), 1.0],
        }))
    }

    fn event(&self, spec: &Spec) -> Result<Event> {
        let Table { target, levels: texts, .. } = self.table;
        let [low, high] = match self.levels()[..] {
            [low, high] => [low, high],
            [only] => refuse!("the response {target:?} has only one level, {only}, so there is nothing to predict"),
            ref more => refuse!(
                "the response {target:?} has more than two levels, such as {more:?}, but a yes or no has two; choose another --likelihood"
            ),
        };
        let code = |name: &String| match texts.is_empty() {
            true => truth(name).map(|truth| f64::from(u8::from(truth))).or(name.trim().parse().ok()),
            false => texts.iter().position(|text| text == name.trim()).map(|index| index as f64),
        };
        let codes = match spec.event.as_ref().filter(|name| !name.is_empty()).map(|name| (name, code(name))) {
            None => [low, high],
            Some((_, Some(code))) if code == high => [low, high],
            Some((_, Some(code))) if code == low => [high, low],
            Some((name, _)) => {
                let levels = if texts.is_empty() {
                    format!("{low} and {high}")
                } else {
                    format!("{:?} and {:?}", texts[0], texts[1])
                };
                refuse!("--event: the response {target:?} has no level {name:?}, only {levels}")
            }
        };
        // Unasked, two numbers are predicted in their own units, as under any other likelihood.
        let is_asked = spec.event.is_some() || spec.likelihood != Likelihood::Auto;
        Ok(Event { codes, predicted: if is_asked { [0.0, 1.0] } else { codes } })
    }

    fn check_offsets(&self) -> Result<()> {
        let Some((values, (name, _))) =
            self.responses.auxiliary.offset.as_ref().zip(self.table.auxiliary.offset.as_ref())
        else {
            return Ok(());
        };
        if self.table.logarithmic_offset {
            let fault = "is too far from 0 for the logarithm of an exposure; --offset takes the exposures themselves";
            return self.all(name, values, |value| value.abs() < MAX_OFFSET, fault);
        }
        let fault = "is not above 0, which an exposure must be; --log-offset takes their logarithms";
        self.all(name, values, |value| value > 0.0, fault)?;
        self.all(
            name,
            values,
            |value| value.ln().abs() < MAX_OFFSET,
            "is too far from 1 for an exposure; change its units",
        )
    }
}
