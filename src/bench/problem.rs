//! The data and the chains that a benchmark times. Every input is active in every node, so no shortcut for inactive
//! ones applies, and the cost is the most that a fit of that size meets.

use std::sync::Arc;

use rand::RngExt;

use crate::compute::cpu::Cpu;
use crate::data::{Points, Rows};
use crate::density::{Factored, Job, Scheme, Target};
use crate::error::Result;
use crate::model::{Jitter, Likelihood, Model, Prior, Shape, State, normal};
use crate::random::{Purpose, stream};
use crate::sampler::chain::no_start;
use crate::store::schema;
use crate::store::stored::Stored;

/// The noise sd of a table that needs extended-precision gradients, as most large ones do.
pub const QUIET: f64 = 0.015;
/// The noise sd of a table that keeps float32 gradients up to a million rows.
pub const NOISY: f64 = 0.3;
/// The sd of the chains' v. It keeps the nodes mostly clear of their clips.
const WHITENED_SD: f64 = 0.4;

#[derive(Clone, Copy, Debug)]
pub struct Case {
    pub rows: usize,
    pub inputs: usize,
    pub width: usize,
    pub hidden_knots: usize,
    pub last_knots: usize,
    pub chains: usize,
}

impl Case {
    /// About proportional to a gradient's cost: the operations of a hidden layer and of the last node's products.
    pub fn size(self) -> f64 {
        let row = self.width * self.hidden_knots * (7 * self.inputs + 18) + 4 * self.last_knots.pow(2);
        self.rows as f64 * self.chains as f64 * row as f64
    }
}

pub struct Problem {
    pub case: Case,
    pub data: Arc<Rows>,
    pub model: Model,
    /// Every chain's state. The response is its f plus noise, so it is typical of the posterior.
    pub state: State,
    /// From the CPU in float64: the collapsed gradient, and the log density.
    pub gradient: Vec<f64>,
    pub energy: f64,
}

impl Problem {
    pub fn new(case: Case, noise_sd: f64) -> Result<Self> {
        let Case { rows, inputs, width, hidden_knots, last_knots, .. } = case;
        let shape = Shape { inputs, widths: vec![width], hidden_knots, last_knots };
        let rng = &mut stream(0, Purpose::Bench, 0);
        let x = Points::from_fn(rows, inputs, |_, _| rng.random_range(-1.0..1.0));
        let model = Model {
            alpha: 0.9,
            likelihood: Likelihood::Gaussian { known_sd: None },
            prior: Prior::Horseshoe,
            tau: [1.0; 2],
            oracle: Vec::new(),
            width: None,
            jitter: Jitter::for_rows(rows, noise_sd),
            knots: x.rows(hidden_knots.max(last_knots)),
        };
        let mut state = State::zeros(shape.clone());
        model.likelihood.start(&mut state, noise_sd);
        for slot in shape.slots() {
            let typical = if slot.layer == 0 { 1.0 } else { 2.0 } / (slot.bandwidths.len() as f64).sqrt();
            state.values[slot.bandwidths].fill_with(|| (typical * rng.random_range(0.5..1.5)).ln());
            state.values[slot.whitened].fill_with(|| WHITENED_SD * normal(rng));
        }
        let factored = Factored::at_knots(&model, &state).ok_or_else(no_start)?;
        let y = factored.compose(0, &x).into_iter().map(|f| f + noise_sd * normal(rng)).collect();
        let data = Arc::new(Rows::new(x, y));
        let mut problem = Self { case, data, model, state, gradient: Vec::new(), energy: 0.0 };
        let device = Cpu::<f64>::new(problem.data.clone());
        (problem.gradient, problem.energy) = problem.answers(Target::new(&problem.model, &device, rows))?;
        Ok(problem)
    }

    /// The gradient and the log density that a device gives.
    pub fn answers(&self, target: Target) -> Result<(Vec<f64>, f64)> {
        let gradient =
            target.gradients(Scheme::Collapsed, &[Job::new(&self.state, None)])?.remove(0).ok_or_else(no_start)?;
        let network = Factored::at_knots(&self.model, &self.state).ok_or_else(no_start)?.network;
        Ok((gradient.values, target.densities(&[Some((&self.state, &network))])?[0].ok_or_else(no_start)?.total()))
    }

    pub fn json(&self) -> Result<String> {
        let problem = serde_json::json!({
            "x": self.data.x.rows(self.case.rows),
            "y": self.data.y,
            "model": schema::Model::store(&self.model),
            "shape": schema::Shape::store(&self.state.shape),
            "state": self.state.values,
            "gradient": self.gradient,
        });
        Ok(problem.to_string())
    }
}
