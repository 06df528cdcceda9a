//! Compares a device's passes with the CPU's float64. A driver may miscompile a shader, or reorder floats in a way that
//! undoes extended precision.

use std::sync::Arc;

use serde::Serialize;

use super::Gpu;
use super::pipelines::Pipelines;
use super::shaders::RealKind;
use crate::compute::compare::{self, PassOutput};
use crate::compute::cpu::Cpu;
use crate::compute::operations::Pass;
use crate::compute::{Device, Network, synthetic};
use crate::data::Rows;
use crate::error::Result;
use crate::model::{Family, Shape};

/// How one pass, in one arithmetic, compares with the CPU's float64.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Check {
    /// The pass.
    pub pass: &'static str,
    /// The arithmetic of its shaders.
    pub arithmetic: &'static str,
    /// The largest relative error.
    pub error: f64,
    /// The largest error that is allowed.
    pub tolerance: f64,
    /// Whether the error is within the tolerance.
    pub passed: bool,
    /// Where the largest error is.
    pub place: String,
}

impl Check {
    pub(crate) fn new(pass: &'static str, arithmetic: &'static str, error: f64, tolerance: f64, place: String) -> Self {
        Self { pass, arithmetic, error, tolerance, passed: error <= tolerance, place }
    }
}

impl std::fmt::Display for Check {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self { pass, arithmetic, error, place, .. } = self;
        write!(formatter, "{pass} in {arithmetic} is off by {error:.1e} ({place})")
    }
}

/// The relative error that is allowed: some 2,000 roundings of 24, 34 or 48 bits.
/// A result passes through some hundred, and through layers that steepen them.
pub fn tolerance(real: RealKind) -> f64 {
    match real {
        RealKind::Single => 1e-4,
        RealKind::Split => 1e-7,
        RealKind::Paired | RealKind::Double => 1e-11,
    }
}

/// Rows, and a batch of chains.
pub struct TestCase {
    data: Arc<Rows>,
    networks: Vec<Network>,
}

impl TestCase {
    /// Each chain is given by its widths, its hidden knots and its last ones.
    fn new(rows: usize, inputs: usize, chains: &[(&[usize], usize, usize)]) -> Self {
        let network = |&(widths, hidden_knots, last_knots): &(&[usize], usize, usize)| {
            synthetic::network(&Shape { inputs, widths: widths.to_vec(), hidden_knots, last_knots })
        };
        Self { data: Arc::new(synthetic::rows(rows, inputs)), networks: chains.iter().map(network).collect() }
    }

    fn with_weights(self) -> Self {
        let weights = (0..self.data.y.len()).map(|row| 0.5 + (row % 7) as f64).collect();
        Self { data: Arc::new(Rows { weights: Some(weights), ..self.data.prefix(self.data.y.len(), 1.0) }), ..self }
    }

    /// A case of observed responses for each family.
    pub fn families() -> [Self; Family::ALL.len()] {
        Family::ALL.map(|family| {
            const ROWS: usize = 259;
            let Self { data, mut networks } = Self::new(ROWS, 2, &[(&[2], 3, 5), (&[], 0, 7)]).with_weights();
            for (network, parameter) in networks.iter_mut().zip([-1.3, 0.2]) {
                network.likelihood = Some(family.given(parameter));
            }
            let observed = Some(synthetic::observed(ROWS, family));
            Self { data: Arc::new(Rows { observed, ..data.prefix(ROWS, 1.0) }), networks }
        })
    }

    /// The cases of the start-up test. The first takes every shader through more than one workgroup and tile.
    pub fn small() -> [Self; 2] {
        [Self::new(301, 5, &[(&[3], 6, 35)]), Self::new(21, 2, &[(&[2], 3, 5)]).with_weights()]
    }

    /// Sizes at the edges of a quad, a tile and a chunk, and past the bins and the loop counts that some drivers allow.
    pub fn awkward() -> Vec<Self> {
        let mixed: &[(&[usize], _, _)] = &[(&[], 0, 7), (&[3], 5, 13), (&[5, 1, 2], 9, 2), (&[1], 1, 1), (&[4], 8, 16)];
        let sizes = [(1, 1), (5, 4), (63, 5), (256, 8), (257, 9), (1031, 21)];
        let mut cases = Vec::from(sizes.map(|(rows, inputs)| Self::new(rows, inputs, mixed)));
        cases.extend([
            Self::new(300, 3, &[(&[2], 67, 131), (&[], 0, 257)]),
            Self::new(1031, 6, mixed).with_weights(),
            Self::new(70_001, 2, &[(&[2], 5, 6)]),
            Self::new(9, 5003, &[(&[1], 61, 3)]),
        ]);
        cases.extend(Self::families());
        cases
    }
}

/// Checks the gradients in one arithmetic, and the precise passes too if it can serve them. Returns each pass's worst.
pub fn check(pipelines: &Arc<Pipelines>, real: RealKind, cases: &[TestCase]) -> Result<Vec<Check>> {
    let mut checks: Vec<Check> = Vec::new();
    for TestCase { data, networks } in cases {
        let networks: Vec<&Network> = networks.iter().collect();
        let results = |device: &dyn Device| -> Result<Vec<PassOutput>> {
            let mut all = compare::gradients(device, data, &networks)?;
            if matches!(real, RealKind::Paired | RealKind::Double) {
                all.extend(compare::precise(device, data, &networks)?);
            }
            Ok(all)
        };
        let gpu = Gpu { gradients: real, ..Gpu::new(pipelines.clone(), real, data, pipelines.context.budget)? };
        for (got, expected) in results(&gpu)?.iter().zip(results(&Cpu::<f64>::new(data.clone()))?) {
            let place = format!("{}, {} × {}", got.name, data.y.len(), data.x.dim());
            let check = Check::new(name(got.pass), real.name(), got.error(&expected), tolerance(real), place);
            match checks.iter_mut().find(|known| known.pass == check.pass) {
                Some(known) if known.error < check.error => *known = check,
                Some(_) => {}
                None => checks.push(check),
            }
        }
    }
    Ok(checks)
}

fn name(pass: Option<Pass>) -> &'static str {
    match pass {
        Some(Pass::Sums) => "sums",
        Some(Pass::CollapsedBackward) => "collapsed backward",
        Some(Pass::JointBackward) => "joint backward",
        Some(Pass::Misfit) => "misfit",
        Some(Pass::Values | Pass::Paths) => "values",
        None => "knots' Gram matrix",
    }
}
