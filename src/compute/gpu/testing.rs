//! GPUs for the tests. With no adapter they fail; they never skip.

use std::sync::{Arc, LazyLock};

use super::context::GpuContext;
use super::layout::Budget;
use super::pipelines::Pipelines;
use super::shaders::RealKind;
use super::submission::SubmissionSize;
use super::{Adapter, Gpu, adapters};
use crate::data::Rows;

#[derive(Clone, Copy)]
pub enum Variant {
    /// A GPU with float64, if the adapter has it.
    Best,
    /// A GPU with paired floats.
    NoFeatures,
    /// As `Best`, but with budgets so small that everything is cut into pieces.
    Cramped,
    /// As `Best`, but with buffers that take a large table in several pages.
    Paged,
}

pub(super) fn adapter() -> Adapter {
    adapters().into_iter().next().expect("no graphics adapter: run scripts/test, which installs a software one")
}

/// Pipelines on a device of their own, which a test may count on or break.
pub(super) fn fresh(features: bool) -> Arc<Pipelines> {
    let adapter = adapter();
    Pipelines::new(Arc::new(GpuContext::new(&adapter, features && adapter.float64).unwrap()))
}

pub(super) static SHARED: LazyLock<[Arc<Pipelines>; 2]> = LazyLock::new(|| [true, false].map(fresh));

/// A GPU on these pipelines, with float64 if the device has it.
pub(super) fn on(pipelines: &Arc<Pipelines>, data: &Rows, budget: Budget) -> Gpu {
    let float64 = pipelines.context.device.features().contains(wgpu::Features::SHADER_F64);
    Gpu::new(pipelines.clone(), if float64 { RealKind::Double } else { RealKind::Paired }, data, budget).unwrap()
}

pub fn open(data: &Rows, variant: Variant) -> Gpu {
    let pipelines = &SHARED[usize::from(matches!(variant, Variant::NoFeatures))];
    // So small tables meet both forms of `compose`.
    let on = |budget: Budget| on(pipelines, data, Budget { few_rows: 256, ..budget });
    match variant {
        Variant::Best | Variant::NoFeatures => on(pipelines.context.budget),
        Variant::Paged => on(Budget::new(800_000)),
        Variant::Cramped => {
            let gpu = on(Budget { chunk_work: 3_000_000, iterations: 30, ..Budget::new(200_000) });
            Gpu { submission_sizes: RealKind::ALL.map(|_| SubmissionSize::new(1.0)), ..gpu }
        }
    }
}

/// A GPU with gradients as precise as the accept step.
pub fn open_extended(data: &Rows, variant: Variant) -> Gpu {
    let gpu = open(data, variant);
    Gpu { gradients: [gpu.precise; 3], ..gpu }
}

/// A GPU with gradients in split floats.
pub fn open_split(data: &Rows, variant: Variant) -> Gpu {
    Gpu { gradients: [RealKind::Split; 3], ..open(data, variant) }
}

/// A GPU, and a function that destroys its device.
pub fn breakable(data: &Rows) -> (Gpu, impl Fn() + Sync + use<>) {
    let pipelines = fresh(true);
    (on(&pipelines, data, pipelines.context.budget), move || pipelines.context.device.destroy())
}
