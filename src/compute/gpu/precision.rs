//! The start-up test of a device's wide arithmetic. Some shader compilers reorder floats, which would undo it.

use std::sync::Arc;

use faer::Mat;

use super::Gpu;
use super::layout::Budget;
use super::pipelines::Pipelines;
use crate::compute::cpu::Cpu;
use crate::compute::made_up::{self, wave};
use crate::compute::{Device, GramOrder, Layer, Network, Node};
use crate::error::Result;

/// Relative, and between what 48 bits and 24 bits can give on this network.
const TOLERANCE: f64 = 1e-9;

/// Absolute, and likewise for the entries of a Gram matrix.
const GRAM_TOLERANCE: f64 = 1e-12;

/// Whether the precise passes agree with the CPU on a small network whose weights cancel as a posterior's do.
pub fn holds(pipelines: &Arc<Pipelines>) -> Result<bool> {
    const ROWS: usize = 700;
    let data = Arc::new(made_up::rows(ROWS, 2));
    // Knots come in close pairs, with large weights of opposite signs.
    let node = |bandwidth: f64| Node {
        bandwidths: vec![bandwidth, 0.6],
        weights: (0..6).map(|k| (1000.0 + bandwidth) * if k % 2 == 0 { 1.0 } else { -1.0 }).collect(),
    };
    let centres: Vec<f64> = (0..12).map(|at| wave(at / 4 * 2 + at % 2) + 3e-4 * (at / 2 % 2) as f64).collect();
    let layers = vec![
        Layer { centres: centres.clone(), nodes: vec![node(0.9), node(2.3)] },
        Layer { centres, nodes: vec![node(1.4)] },
    ];
    let network = Network { layers, whitener: Mat::new(), shortcuts: Default::default() };
    let (gpu, cpu) = (Gpu::new(pipelines.clone(), &data, Budget::default())?, Cpu::<f32>::new(data.clone()));
    let (got, expected) = (gpu.misfit(ROWS, &[&network])?[0].clipped, cpu.misfit(ROWS, &[&network])?[0].clipped);
    let order = [GramOrder { points: &data.x, knots: 8, bandwidths: &[2.3, 0.6] }];
    let entries = |device: &dyn Device| Ok(device.grams(&order)?[0].deficits.rows(ROWS));
    let grams_agree = entries(&gpu)?.iter().zip(entries(&cpu)?).all(|(got, cpu)| (got - cpu).abs() < GRAM_TOLERANCE);
    Ok(grams_agree && (got - expected).abs() < TOLERANCE * expected)
}
