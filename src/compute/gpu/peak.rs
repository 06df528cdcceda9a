//! Measures a device's ceiling: float32 multiply-adds on registers alone.

use std::time::Instant;

use super::shaders::{CallConfig, RealKind, Shader, Slab, WORKGROUP};
use super::submission::SubmissionSize;
use super::workspace::{Dispatch, Reserved, RoundTrip};
use super::{Card, Gpu};
use crate::compute::synthetic;
use crate::error::Result;

const ROUNDS: u32 = 2048;
/// The operations of an invocation in each round of shaders/peak.wgsl.
const OPERATIONS: u64 = 128;
/// The work doubles until it takes this long.
const SECONDS: f64 = 0.1;
/// The work stops doubling at 2 to this power of workgroups.
const MAX_POWER: u32 = 20;
/// The most workgroups along x: a power of two within wgpu's default limit.
const MAX_X: u32 = 1 << 15;

impl Card {
    /// The card's peak rate, in operations a second.
    pub fn ceiling(&self) -> Result<f64> {
        // No pass comes near this rate, so it must not size their submissions.
        let submission_sizes = RealKind::ALL.map(|_| SubmissionSize::new(0.0));
        let gpu = Gpu { submission_sizes, ..self.load(&synthetic::rows(1, 1))? };
        let time = |workgroups: u32| -> Result<(f64, f64)> {
            let work = u64::from(workgroups * ROUNDS) * WORKGROUP as u64 * OPERATIONS;
            let workgroups = [workgroups.min(MAX_X), 1, (workgroups / MAX_X).max(1)];
            let round_trip = RoundTrip {
                calls: vec![CallConfig { span_end: ROUNDS, ..CallConfig::default() }],
                real: RealKind::Single,
                configs: Vec::new(),
                parameters: Some(vec![0.5, 0.6, 0.7, 0.8, 0.1, 0.2, 0.3, 0.4]),
                dispatches: vec![Dispatch {
                    shader: Shader::Peak,
                    call: 0,
                    page: 0,
                    slab: Slab::default(),
                    workgroups,
                    work,
                }],
                results: 1,
                reserved: Reserved::default(),
            };
            let began = Instant::now();
            gpu.run_alone(round_trip)?;
            Ok((work as f64, began.elapsed().as_secs_f64()))
        };
        // The first round trip compiles the shader.
        time(1)?;
        let mut best: f64 = 0.0;
        for power in 2..=MAX_POWER {
            let (work, seconds) = time(1 << power)?;
            best = best.max(work / seconds);
            if seconds > SECONDS {
                break;
            }
        }
        Ok(best)
    }
}
