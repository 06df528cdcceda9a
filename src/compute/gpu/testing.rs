//! GPUs for the tests. With no adapter they fail; they never skip.

use std::sync::{Arc, LazyLock};

use super::context::Context;
use super::layout::Budget;
use super::shaders::{Shader, Wide};
use super::{Gpu, adapters, precision};
use crate::compute::Device;
use crate::compute::cpu::Cpu;
use crate::data::Rows;
use crate::testing::{moderate, network, rng, rows, shape};

#[derive(Clone, Copy)]
pub enum Variant {
    /// With float64, if the adapter has it.
    Best,
    /// With paired floats.
    NoFeatures,
    /// As `Best`, but with budgets so small that everything is cut into pieces.
    Cramped,
}

static CONTEXTS: LazyLock<[Arc<Context>; 2]> = LazyLock::new(|| {
    let adapters = adapters();
    let adapter = adapters.first().expect("no graphics adapter: run scripts/test, which installs a software one");
    let best = if adapter.float64 { Wide::Double } else { Wide::Paired };
    [best, Wide::Paired].map(|wide| Arc::new(Context::new(adapter, wide).unwrap()))
});

pub fn open(data: &Rows, variant: Variant) -> Gpu {
    let (context, budget) = match variant {
        Variant::Best => (0, Budget::default()),
        Variant::NoFeatures => (1, Budget::default()),
        Variant::Cramped => (0, Budget { binding_bytes: 100_000, submission_work: 3_000_000, iterations: 100 }),
    };
    Gpu::new(CONTEXTS[context].clone(), data, budget).unwrap()
}

#[test]
fn the_precision_test_passes_wide_arithmetic() {
    assert!(CONTEXTS.iter().all(|context| precision::holds(context).unwrap()));
}

/// A device whose wide arithmetic is only float32.
fn imprecise() -> Arc<Context> {
    let mut context = Context::new(&adapters()[0], Wide::Paired).unwrap();
    context.pipelines.insert(Shader::WideCompose, context.pipelines[&Shader::Compose].clone());
    Arc::new(context)
}

#[test]
fn the_precision_test_fails_float32() {
    assert!(!precision::holds(&imprecise()).unwrap());
}

#[test]
fn a_lost_device_is_an_error() {
    let data = rows(10, 1, &mut rng(0));
    let gpu = Gpu::open(&adapters()[0], &data).unwrap();
    gpu.context.device.destroy();
    let error = gpu.misfit(10, &[&network(&data, &shape(1, &[], 0, 3), &mut rng(1), moderate)]).unwrap_err();
    assert!(error.to_string().contains("--device cpu"), "{error}");
}

#[test]
fn a_device_that_failed_the_precision_test_leaves_the_precise_pass_to_the_cpu() {
    let data = rows(500, 2, &mut rng(0));
    let network = network(&data, &shape(2, &[2], 5, 6), &mut rng(1), moderate);
    let expected = Cpu::<f32>::new(data.clone()).misfit(500, &[&network]).unwrap();
    let gpu = Gpu::new(imprecise(), &data, Budget::default()).unwrap();
    assert_ne!(gpu.misfit(500, &[&network]).unwrap(), expected);
    let gpu = Gpu { stand_in: Some(Cpu::new(data)), ..gpu };
    assert_eq!(gpu.misfit(500, &[&network]).unwrap(), expected);
}
