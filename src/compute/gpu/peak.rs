//! Measures a device's ceiling: float32 multiply-adds on registers alone.

use std::time::Instant;

use super::Card;
use super::lane::{Launch, Reserved, Trip};
use super::shaders::{Real, Shader, Slab, Step};
use crate::compute::made_up;
use crate::error::Result;

const ROUNDS: u32 = 2048;
/// In each round of shaders/peak.wgsl.
const OPERATIONS: u64 = 128;
/// The work doubles until it takes this long.
const SECONDS: f64 = 0.1;

impl Card {
    /// Operations a second.
    pub fn ceiling(&self) -> Result<f64> {
        let gpu = self.gpu(&made_up::rows(1, 1))?;
        let time = |workgroups: u32| -> Result<(f64, f64)> {
            let work = u64::from(workgroups * ROUNDS) * self.pipelines.tiles.workgroup as u64 * OPERATIONS;
            let workgroups = [workgroups.min(1 << 15), 1, (workgroups >> 15).max(1)];
            let trip = Trip {
                steps: vec![Step { span_end: ROUNDS, ..Step::default() }],
                real: Real::Single,
                plans: Vec::new(),
                parameters: vec![0.5, 0.6, 0.7, 0.8, 0.1, 0.2, 0.3, 0.4],
                launches: vec![Launch {
                    shader: Shader::Peak,
                    step: 0,
                    page: 0,
                    slab: Slab::default(),
                    workgroups,
                    work,
                }],
                results: 1,
                reserved: Reserved::default(),
            };
            let began = Instant::now();
            gpu.on_lane(|lane| lane.run(&gpu, &trip))?;
            Ok((work as f64, began.elapsed().as_secs_f64()))
        };
        // The first trip compiles the shader.
        time(1)?;
        let mut best: f64 = 0.0;
        for power in 2..=20 {
            let (work, seconds) = time(1 << power)?;
            best = best.max(work / seconds);
            if seconds > SECONDS {
                break;
            }
        }
        Ok(best)
    }
}
