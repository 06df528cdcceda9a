//! One draw's f as a Gaussian process: the function that its knots carry, and its last node's Nyström residual.
//!
//! Any last clip is left out, so f may pass every response. The hidden nodes' residuals are drawn.

use faer::Mat;
use rayon::prelude::*;

use super::Predictor;
use super::member::MemberPredictor;
use crate::compute::cpu::Kernel;
use crate::data::Points;
use crate::error::Result;
use crate::linalg::product;
use crate::model::{clip, normal};
use crate::posterior::thinned;
use crate::random::{Purpose, stream};
use crate::stats::dealt;
use crate::store::Record;

/// That process at some points. It is on the scale of f, or of the expected response in the leading member's unit.
pub struct Gaussian {
    pub means: Vec<f64>,
    pub variances: Vec<f64>,
    /// A run with the local component has none: its draws hold all of their variance.
    residual: Option<Residual>,
}

struct Residual {
    bandwidths: Vec<f64>,
    inputs: Points,
    /// k(inputs, Z) L⁻ᵀ
    features: Mat<f64>,
    /// The root of the share of each point's variance that counts.
    scales: Vec<f64>,
}

impl Gaussian {
    /// A process with this sd and these `bandwidths`, given its values at some knots. `features` are k(inputs, Z) L⁻ᵀ.
    pub(crate) fn new(means: Vec<f64>, sd: f64, bandwidths: &[f64], inputs: &Points, features: Mat<f64>) -> Self {
        let variances =
            features.row_iter().map(|row| sd * sd * (1.0 - row.squared_norm_l2()).max(f64::EPSILON)).collect();
        let residual =
            Residual { bandwidths: bandwidths.into(), inputs: inputs.clone(), features, scales: vec![sd; means.len()] };
        Self { means, variances, residual: Some(residual) }
    }

    /// Goes over to a function of f, by the delta method. `map` gives its value and its slope.
    pub(crate) fn linearise(&mut self, map: impl Fn(f64) -> [f64; 2]) {
        for (point, (f, variance)) in self.means.iter_mut().zip(&mut self.variances).enumerate() {
            let slope;
            [*f, slope] = map(*f);
            *variance *= slope * slope;
            self.residual.iter_mut().for_each(|residual| residual.scales[point] *= slope);
        }
    }

    /// Between its points and those of the same draw's `other`, by point and other point.
    pub fn covariance(&self, other: &Self) -> Mat<f64> {
        let (rows, columns) = (self.means.len(), other.means.len());
        let Some((own, other)) = self.residual.as_ref().zip(other.residual.as_ref()).filter(|_| rows * columns > 0)
        else {
            return Mat::zeros(rows, columns);
        };
        let deficits = Kernel::<f64>::new(&own.inputs.rows(rows), &own.bandwidths).gram(&other.inputs).deficits;
        let explained = product(own.features.as_ref(), other.features.transpose());
        Mat::from_fn(rows, columns, |i, j| {
            own.scales[i] * other.scales[j] * (1.0 + deficits.at(j, i) - explained[(i, j)])
        })
    }
}

impl Predictor<'_> {
    /// About `count` draws at the rows `x`, dealt out to the members. A draw is the same process in every call. Only one
    /// member's can stay `on_scale_of_f`.
    pub(crate) fn gaussians(&self, count: usize, x: &[f64], on_scale_of_f: bool) -> Result<Vec<Gaussian>> {
        let owners = dealt(&self.run().weights(), count);
        let mut all = Vec::new();
        for (index, (_, own)) in self.members.iter().enumerate() {
            let record @ Record { scaling, chains, .. } = &own.member.record;
            let count = owners.iter().filter(|&&owner| owner == index).count();
            let mut draws = thinned(own.member.states.len(), *chains, count);
            if on_scale_of_f {
                return own.gaussians(&draws, &scaling.points(x));
            }
            // A short member gives its draws more than once, to keep its weight.
            draws = draws.into_iter().cycle().take(count).collect();
            for (mut gaussian, &draw) in own.gaussians(&draws, &scaling.points(x))?.into_iter().zip(&draws) {
                let noise = record.usual_noise(&own.member.states[draw]);
                let unit = self.run().scaling().response.unit;
                gaussian.linearise(|f| {
                    [record.expected(f, noise), record.expected_slope(f, noise) * scaling.response.unit]
                        .map(|own| own / unit)
                });
                all.push(gaussian);
            }
        }
        Ok(all)
    }
}

impl MemberPredictor {
    fn gaussians(&self, draws: &[usize], points: &Points) -> Result<Vec<Gaussian>> {
        let certain = |means: Vec<f64>| Gaussian { variances: vec![0.0; means.len()], means, residual: None };
        let mut all: Vec<Gaussian> = match &self.local {
            _ if points.count() == 0 || draws.is_empty() => {
                return Ok(draws.iter().map(|_| certain(Vec::new())).collect());
            }
            Some(local) => local.draws(self, draws, points)?.into_iter().map(certain).collect(),
            None => draws.par_iter().map(|&draw| self.gaussian(draw, points)).collect::<Result<_>>()?,
        };
        self.add_to_paths(points, draws, all.iter_mut().map(|own| &mut own.means));
        Ok(all)
    }

    fn gaussian(&self, index: usize, points: &Points) -> Result<Gaussian> {
        let draw = self.prepared(index)?;
        let rng = &mut stream(self.member.record.seed, Purpose::Nystrom, index);
        let node = |layer: usize, node: usize, inputs: &Points| {
            let (kernel, inverse) = &draw.nodes[layer][node];
            let own = &draw.network.layers[layer].nodes[node];
            let gram = kernel.gram(inputs);
            let features = gram.whitened(inverse.as_ref());
            let jitter = self.discount.jitter.at(&own.bandwidths);
            let open: Vec<f64> =
                features.squared_lengths().iter().map(|known| (1.0 - known).max(f64::EPSILON)).collect();
            let variances: Vec<f64> = open.iter().map(|&open| self.discount.counted(open, jitter)).collect();
            (gram.times(&own.weights), variances, open, features)
        };
        let last = draw.nodes.len() - 1;
        let mut inputs = points.clone();
        for layer in 0..last {
            let mut outputs = Points::zeros(points.count(), draw.nodes[layer].len());
            for index in 0..outputs.dim() {
                let (means, variances, ..) = node(layer, index, &inputs);
                let score = normal(rng);
                outputs.set_column(
                    index,
                    means.iter().zip(variances).map(|(mean, variance)| clip(mean + score * variance.sqrt())),
                );
            }
            inputs = outputs;
        }
        let (means, variances, open, features) = node(last, 0, &inputs);
        let residual = Residual {
            bandwidths: draw.network.last().nodes[0].bandwidths.clone(),
            features: features.matrix(points.count()),
            scales: variances.iter().zip(open).map(|(counted, open)| (counted / open).sqrt()).collect(),
            inputs,
        };
        Ok(Gaussian { means, variances, residual: Some(residual) })
    }
}
