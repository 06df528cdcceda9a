//! The prior that a set of options means for a table of a given size. Fitting and simulating share it.

use crate::data::RESPONSE_REACH;
use crate::error::{Result, refuse};
use crate::model::{Jitter, Likelihood, Model, Prior, Shape, Span, oracle_bandwidths};
use crate::options::{Noise, Spec, Tau};

/// A model, and the architectures that it may have.
#[derive(Debug)]
pub struct Setting {
    /// The model, with its knots still to be chosen.
    pub model: Model,
    pub inputs: usize,
    pub depth: Span,
    pub width: Span,
}

impl Setting {
    /// `unit` is the response's unit on the model's scale.
    pub fn new(spec: &Spec, inputs: &[String], rows: usize, unit: f64) -> Result<Self> {
        let is_larger = spec.tau == Tau::Auto && spec.recipe.is_some_and(|recipe| recipe.larger_tau);
        let are_many = inputs.len() >= spec.tuning.ensemble.many_inputs;
        let tau = match is_larger {
            true => spec.tau.values(if are_many { inputs.len() } else { 1 }, 1),
            false => spec.tau.values(inputs.len(), rows),
        };
        let interpolates = spec.interpolates(rows);
        let rules = spec.tuning.interpolation;
        let jitter = if interpolates { Jitter { full: rules.jitter, floor: rules.jitter } } else { Jitter::USUAL };
        let known_sd = match spec.noise {
            Noise::Auto | Noise::Constant | Noise::Varying => None,
            Noise::Known(0.0) => interpolates.then(|| rules.nuggets[0] * spec.reach.unwrap_or(RESPONSE_REACH)),
            Noise::Known(sd) if !(1e-9..1e9).contains(&(sd / unit)) => {
                refuse!(
                    "--noise {sd:e} is out of all proportion to the response's range; give it in the response's units"
                )
            }
            Noise::Known(sd) => Some(sd / unit),
        };
        let may_be_deep =
            spec.prior != Prior::Oracle && (!interpolates || (rules.deep_rows[0]..=rules.deep_rows[1]).contains(&rows));
        let depth = spec.depth.or(usize::from(may_be_deep));
        let width = spec.width.or(usual_width(inputs.len()));
        let model = Model {
            alpha: spec.alpha,
            likelihood: Likelihood::Gaussian { known_sd },
            prior: spec.prior,
            tau,
            oracle: oracle(spec, inputs, rows)?,
            width: (width.low < width.high && depth.high > 0).then_some(width),
            jitter: Jitter { full: spec.jitter.unwrap_or(jitter.full), ..jitter },
            knots: Vec::new(),
        };
        Ok(Self { model, inputs: inputs.len(), depth, width })
    }

    /// The widest shape of each depth.
    pub fn shapes(&self, hidden_knots: usize, last_knots: usize) -> Vec<Shape> {
        let shape =
            |depth| Shape { inputs: self.inputs, widths: vec![self.width.high; depth], hidden_knots, last_knots };
        self.depth.values().map(shape).collect()
    }
}

/// The nodes of a hidden layer over so many `inputs`, where no search chooses them.
pub fn usual_width(inputs: usize) -> usize {
    inputs.clamp(2, 4)
}

fn oracle(spec: &Spec, inputs: &[String], rows: usize) -> Result<Vec<f64>> {
    const SHOWN: usize = 8;
    if let Some(name) = spec.active.iter().find(|name| !inputs.contains(name)) {
        let more = if inputs.len() > SHOWN { ", …" } else { "" };
        refuse!(
            "--active: no input is called {name:?}; the inputs are {}{more}",
            inputs[..inputs.len().min(SHOWN)].join(", ")
        );
    }
    let active: Vec<bool> = inputs.iter().map(|name| spec.active.contains(name)).collect();
    Ok(spec.smoothness.map_or(Vec::new(), |smoothness| oracle_bandwidths(rows, &active, smoothness)))
}
