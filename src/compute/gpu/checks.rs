//! Compares a device's passes with the CPU's float64. A driver may miscompile a shader, or reorder floats in a way that
//! undoes extended precision.

use std::sync::{Arc, PoisonError};

use serde::Serialize;

use super::Gpu;
use super::layout::Budget;
use super::pipelines::Pipelines;
use super::shaders::{CHUNK_QUADS, RealKind};
use crate::compute::compare::{self, PassOutput};
use crate::compute::cpu::Cpu;
use crate::compute::operations::Pass;
use crate::compute::{Device, Network, synthetic};
use crate::data::Rows;
use crate::error::{Error, Result};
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

/// What an arithmetic serves for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Use {
    Gradients,
    Precise,
}

impl Use {
    /// All that an arithmetic can serve for.
    pub fn of(real: RealKind) -> &'static [Self] {
        if matches!(real, RealKind::Paired | RealKind::Double) {
            &[Self::Gradients, Self::Precise]
        } else {
            &[Self::Gradients]
        }
    }
}

/// A short test: of one use of one arithmetic, with Gaussian noise or with observed responses.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Tested {
    pub real: RealKind,
    pub used: Use,
    pub observed: bool,
}

impl Tested {
    /// Runs it, unless the pipelines have passed it before. Two threads may both run it, since neither can wait for the
    /// other: the test's own work on the CPU may be what the waiting thread was taken from.
    pub fn on(self, pipelines: &Arc<Pipelines>) -> Result<()> {
        let passed = || pipelines.passed.lock().unwrap_or_else(PoisonError::into_inner);
        if passed().contains(&self) {
            return Ok(());
        }
        let cases: Vec<_> = if self.observed { TestCase::families().into() } else { TestCase::small().into() };
        if let Some(fault) = check(pipelines, self.real, &[self.used], &cases)?.iter().find(|check| !check.passed) {
            return Err(Error::Device(format!("{fault}; `dhgp selftest` tells more")));
        }
        passed().insert(self);
        Ok(())
    }
}

impl Gpu {
    /// Tests what it is about to use. Most fits then never compile the shaders for paired gradients or observed responses.
    pub(super) fn test(&self, real: RealKind, used: Use) -> Result<()> {
        let mut kinds = [false].into_iter().chain(self.link_unit.map(|_| true)).filter(|_| self.tests_first);
        kinds.try_for_each(|observed| Tested { real, used, observed }.on(&self.pipelines))
    }
}

/// Checks some `uses` of one arithmetic. Returns each pass's worst.
pub fn check(pipelines: &Arc<Pipelines>, real: RealKind, uses: &[Use], cases: &[TestCase]) -> Result<Vec<Check>> {
    let mut checks: Vec<Check> = Vec::new();
    // So small cases meet both forms of `compose`.
    let budget = Budget { few_rows: 4 * CHUNK_QUADS, ..pipelines.context.budget };
    for TestCase { data, networks } in cases {
        let networks: Vec<&Network> = networks.iter().collect();
        let results = |device: &dyn Device| -> Result<Vec<PassOutput>> {
            let of_use = |used: &Use| match used {
                Use::Gradients => compare::gradients(device, data, &networks),
                Use::Precise => compare::precise(device, data, &networks),
            };
            Ok(uses.iter().map(of_use).collect::<Result<Vec<_>>>()?.concat())
        };
        let gpu = Gpu { gradients: [real; 3], ..Gpu::new(pipelines.clone(), real, data, budget)? };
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
