//! Compares an adapter with the CPU: every pass, and then a tiny fit.

use std::time::Instant;

use serde::Serialize;

use crate::compute::gpu::{Adapter, Card, Check};
use crate::data::Table;
use crate::error::Result;
use crate::options::{Arithmetic, Device, Knots, Noise, Options, Size};
use crate::posterior::{Prediction, Predictor};

const ROWS: usize = 120;
/// The tiny fit's noise is so faint that the gradients are precise ones.
const NOISE_SD: f64 = 0.005;
/// The fit's largest RMSE, in sds of the noise. A fit that fails is off by a hundred or so.
const FIT_TOLERANCE: f64 = 3.0;
/// The largest share of rejected trajectories. Wrong gradients get nearly all of them rejected.
const MAX_REJECTED: f64 = 0.9;
/// The largest gap between the devices' predictions, in sds of the prediction.
const PREDICTION_TOLERANCE: f64 = 0.02;

/// What [`selftest()`] found.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SelfTest {
    /// The version of dhgp.
    pub version: String,
    /// The operating system and the processor's architecture.
    pub system: String,
    /// The adapter's kind and name.
    pub adapter: String,
    /// The graphics API, such as Vulkan.
    pub backend: String,
    /// The driver's name and version.
    pub driver: String,
    /// Whether the adapter's shaders have float64.
    pub float64: bool,
    /// Each pass in each arithmetic. If they all pass, the fit and its predictions follow.
    pub checks: Vec<Check>,
    /// Whether all the checks passed.
    pub passed: bool,
    /// How long the checks took.
    pub seconds: f64,
}

/// Tests the adapter that `adapter` names, as in [`Options`], or else the best one. A software adapter counts.
pub fn selftest(adapter: Option<&str>) -> Result<SelfTest> {
    let began = Instant::now();
    let found = Adapter::candidates(Device::Gpu, adapter)?.swap_remove(0);
    let mut checks = Card::check_all(&found)?;
    if checks.iter().all(|check| check.passed) {
        checks.extend(tiny_fit(adapter.unwrap_or("0"))?);
    }
    Ok(SelfTest {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        system: format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        adapter: found.label(),
        driver: found.driver(),
        backend: found.backend,
        float64: found.float64,
        passed: checks.iter().all(|check| check.passed),
        checks,
        seconds: began.elapsed().as_secs_f64(),
    })
}

fn function(x: &[f64]) -> f64 {
    (x[0] + 0.5 * x[1]).sin()
}

/// Two inputs of each row, from a low-discrepancy sequence over a square.
fn points(rows: std::ops::Range<usize>) -> Vec<f64> {
    rows.flat_map(|row| [0.754_877_666, 0.569_840_291].map(|step| 2.0 * (row as f64 * step).fract() - 1.0)).collect()
}

/// Fits a smooth function without float64, and predicts it on both devices.
fn tiny_fit(adapter: &str) -> Result<[Check; 3]> {
    let x = points(0..ROWS);
    let table = Table::new(&["a", "b"], &x, "y", &x.chunks(2).map(function).collect::<Vec<_>>())?;
    let options = Options {
        depth: Size::Fixed(1),
        width: Size::Fixed(2),
        knots: Knots::Fixed(8, 12),
        noise: Noise::Known(NOISE_SD),
        plain: true,
        chains: Some(2),
        warmup: Some(20),
        draws: Some(10),
        device: Device::Gpu,
        adapter: Some(adapter.to_owned()),
        arithmetic: Arithmetic::F32,
        ..Options::default()
    };
    let run = crate::fit(&table, &options, drop)?;
    let new = points(ROWS..2 * ROWS);
    let mut predictor = Predictor::new(&run, 0.95)?.with_all_draws()?;
    let on_cpu = predictor.predict(&new)?;
    predictor.choose_device(Device::Gpu, Some(adapter), Arithmetic::F32, &new, drop)?;
    let on_gpu = predictor.predict(&new)?;

    let squares: f64 = on_cpu.iter().zip(new.chunks(2)).map(|(row, x)| (row.mean - function(x)).powi(2)).sum();
    let error = (squares / ROWS as f64).sqrt() / NOISE_SD;
    let gap = |(cpu, gpu): (&Prediction, &Prediction)| ((cpu.mean - gpu.mean).abs() + (cpu.sd - gpu.sd).abs()) / cpu.sd;
    let gap = on_cpu.iter().zip(&on_gpu).map(gap).max_by(f64::total_cmp).unwrap_or(f64::NAN);
    let trajectories = |count: fn(&crate::sampler::sweep::MoveCounts) -> usize| {
        run.leader().record.counts.iter().map(count).sum::<usize>()
    };
    let accepted =
        trajectories(|counts| counts.accepted_trajectories) as f64 / trajectories(|counts| counts.trajectories) as f64;
    // A fit whose device fails goes on on the CPU, and shows nothing.
    let rejected = if run.leader().record.device.ends_with("cpu") { 1.0 } else { 1.0 - accepted };
    Ok([
        Check::new("fit", "f32", error, FIT_TOLERANCE, "RMSE, in sds of the noise".into()),
        Check::new(
            "trajectories",
            "f32",
            rejected,
            MAX_REJECTED,
            format!("share rejected, on {}", run.leader().record.device),
        ),
        Check::new("prediction", "f32", gap, PREDICTION_TOLERANCE, "mean and sd, in sds of the CPU's".into()),
    ])
}
