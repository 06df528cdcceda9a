//! The collapsed scheme under a likelihood that is not Gaussian.
//!
//! The last node can no longer be integrated out. It is non-centred instead: v = μ + R⁻ᵀz, where N(μ, (RRᵀ)⁻¹) is its
//! conditional under the pseudo-observations, and trajectories move z with the rest. Their log density is
//! α ℓ(Φv) − ½‖v‖² − log |R|, with the true log likelihood ℓ. Good pseudo-observations make z nearly standard normal and
//! independent of the rest. Poor ones cost a shorter step, and nothing else.

use faer::Mat;

use super::backward::through_non_centred_factor;
use super::conditional::Direct;
use super::{Conditional, Factored, Job};
use crate::compute::{Adjoint, Cotangent, Network};
use crate::linalg::{add_scaled, by_columns, product, times};

/// The parts of that density's gradient which the collapsed backward pass does not give.
pub struct LastNode {
    /// The joint backward pass at this v.
    pub joint: Adjoint,
    /// The derivative in z.
    pub scores: Vec<f64>,
}

/// The last node at a job's standard scores.
pub struct Scored {
    z: Vec<f64>,
    whitened: Vec<f64>,
    /// What the joint backward pass takes.
    pub network: Network,
}

impl Scored {
    pub fn new(job: &Job, factored: &Factored, conditional: &Conditional) -> Self {
        let own = job.state.whitened(&job.state.shape.last());
        let z = if job.scored { own.to_vec() } else { conditional.scores(own) };
        let whitened = conditional.at_scores(&z);
        let mut network = Network { whitener: Mat::new(), layers: factored.network.layers.clone(), ..factored.network };
        network.layers[job.state.shape.depth()].nodes[0].weights = factored.last().factor.solve_upper(&whitened);
        Self { z, whitened, network }
    }
}

/// Carries the `joint` backward pass's derivative in v on to the sums that the `conditional` came from.
///
/// With z̄ = R⁻¹v̄ and c = R⁻ᵀz̄, the derivative in Φᵀy/s² is c, and that in ΦᵀΦ/s² is −½M, where M = cμᵀ + μcᵀ + R⁻ᵀN R⁻¹
/// and N is the identity plus the symmetric matrix whose lower triangle is that of z z̄ᵀ.
pub fn derivatives(
    alpha: f64,
    Scored { z, whitened, .. }: Scored,
    joint: Adjoint,
    factored: &Factored,
    conditional: &Conditional,
) -> (Cotangent, Direct, LastNode) {
    let whitener = factored.network.whitener.as_ref();
    let of_likelihood: Vec<f64> = times(whitener, &joint.layers[joint.layers.len() - 1].nodes[0].weights)
        .into_iter()
        .map(|slope| alpha * slope)
        .collect();
    let mut slope = of_likelihood.clone();
    add_scaled(&mut slope, -1.0, &whitened);
    let scores = conditional.precision.solve_lower(&slope);
    let c = conditional.precision.solve_upper(&scores);
    let m = z.len();
    let inner = by_columns(m, |l, column| {
        add_scaled(&mut column[..l], z[l], &scores);
        add_scaled(&mut column[l..], scores[l], &z[l..]);
        column[l] += 1.0;
    });
    let inverse = conditional.precision.inverse_lower();
    let left = product(inverse.transpose(), inner.as_ref());
    let outer = |a: &[f64], b: &[f64]| by_columns(m, |l, column| add_scaled(column, b[l], a));
    let mean = &conditional.mean;
    // M − cμᵀ, since the pass takes μ out of the responses.
    let spread = product(left.as_ref(), inverse.as_ref()) + outer(mean, &c);
    // Lᵀ times the adjoint of L, by way of the sums.
    let direct = product(left.as_ref(), conditional.precision.lower().transpose()) + outer(mean, &slope)
        - &spread
        - outer(&c, mean);
    let gram = through_non_centred_factor(factored.last(), &whitened, &of_likelihood, direct);
    let cotangent = Cotangent {
        mean: mean.clone(),
        weights: times(whitener.transpose(), &c),
        spread: product(whitener.transpose(), spread.as_ref()),
    };
    (cotangent, Direct { gram, effective_parameters: 0.0 }, LastNode { joint, scores })
}
