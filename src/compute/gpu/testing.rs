//! GPUs for the tests. With no adapter they fail; they never skip.

use std::sync::{Arc, LazyLock};

use super::context::Context;
use super::layout::Budget;
use super::pace::Pace;
use super::pipelines::Pipelines;
use super::shaders::{Arithmetic, Tiles};
use super::{Gpu, adapters};
use crate::data::Rows;

#[derive(Clone, Copy)]
pub enum Variant {
    /// With float64, if the adapter has it.
    Best,
    /// With paired floats.
    NoFeatures,
    /// As `Best`, but with budgets so small that everything is cut into pieces.
    Cramped,
}

/// On a device of their own, which a test may count on or break.
pub(super) fn fresh(features: bool) -> Arc<Pipelines> {
    let adapters = adapters();
    let adapter = adapters.first().expect("no graphics adapter: run scripts/test, which installs a software one");
    let float64 = features && adapter.float64;
    let wide = if float64 { Arithmetic::Double } else { Arithmetic::Paired };
    Pipelines::new(Arc::new(Context::new(adapter, float64).unwrap()), wide, Tiles::USUAL)
}

pub(super) static SHARED: LazyLock<[Arc<Pipelines>; 2]> = LazyLock::new(|| [true, false].map(fresh));

pub fn open(data: &Rows, variant: Variant) -> Gpu {
    let (pipelines, budget) = match variant {
        Variant::Best => (0, Budget::default()),
        Variant::NoFeatures => (1, Budget::default()),
        Variant::Cramped => (0, Budget { binding_bytes: 100_000, chunk_work: 3_000_000, iterations: 100 }),
    };
    let gpu = Gpu::new(SHARED[pipelines].clone(), data, budget).unwrap();
    if matches!(variant, Variant::Cramped) { Gpu { paces: Arc::new([1.0; 2].map(Pace::new)), ..gpu } } else { gpu }
}

/// With forces as precise as the accept step.
pub fn open_wide(data: &Rows, variant: Variant) -> Gpu {
    Gpu { wide_forces: true, ..open(data, variant) }
}

/// A GPU, and what loses it.
pub fn breakable(data: &Rows) -> (Gpu, impl Fn() + Sync + use<>) {
    let pipelines = fresh(true);
    (Gpu::new(pipelines.clone(), data, Budget::default()).unwrap(), move || pipelines.context.device.destroy())
}
