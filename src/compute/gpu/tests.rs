//! What is the GPU's alone: the start-up tests, the traffic of a gradient, the tiles, and failures.

use std::sync::Arc;

use super::context::Counts;
use super::layout::Budget;
use super::pace::Pace;
use super::pipelines::Pipelines;
use super::shaders::{Arithmetic, Tiles};
use super::testing::{SHARED, Variant, breakable, fresh, open};
use super::{Card, Gpu, precision, tuning};
use crate::compute::cpu::Cpu;
use crate::compute::{Adjoint, Device, Fallback, Network, Precision, made_up};
use crate::error::Error;
use crate::testing::{moderate, network, rng, rows, shape};

fn gradient(device: &dyn Device, rows: usize, networks: &[&Network]) -> Vec<Option<Adjoint>> {
    device.collapsed_backward(rows, networks, &|_, sums| Some(made_up::seed(sums, rows))).unwrap()
}

/// What the device is asked to do meanwhile.
fn counted(pipelines: &Pipelines, work: impl FnOnce()) -> Counts {
    pipelines.context.count(std::mem::take);
    work();
    pipelines.context.count(|counts| *counts)
}

#[test]
fn the_precision_test_passes_wide_arithmetic() {
    assert!(SHARED.iter().all(|pipelines| precision::holds(pipelines).unwrap()));
}

/// A device whose wide arithmetic is only float32, but for the knots' Gram matrices.
fn imprecise() -> Arc<Pipelines> {
    let (sound, single) = (fresh(false), Arithmetic::Single);
    let pipelines = Pipelines::new(sound.context.clone(), single, Tiles::USUAL);
    let gram = super::shaders::Shader::KnotGram;
    pipelines.compiled[1][gram as usize].get_or_init(|| sound.get(gram, true).clone());
    pipelines
}

#[test]
fn the_precision_test_fails_float32() {
    assert!(!precision::holds(&imprecise()).unwrap());
}

#[test]
fn the_cpu_takes_wide_passes_only_from_a_card_that_failed_the_precision_test() {
    let data = rows(500, 2, &mut rng(0));
    let mut network = network(&data, &shape(2, &[2], 5, 6), &mut rng(1), moderate);
    network.shortcuts.precision = Precision::Wide;
    let expected = Cpu::<f32>::new(data.clone()).misfit(500, &[&network]).unwrap();
    for (pipelines, precise) in [(fresh(false), true), (imprecise(), false)] {
        let device = Card { pipelines: pipelines.clone(), precise }.load(&data).unwrap();
        let counts = counted(&pipelines, || {
            assert_eq!(device.misfit(500, &[&network]).unwrap() == expected, !precise);
            gradient(&device, 500, &[&network]);
        });
        assert_eq!(counts.round_trips, if precise { 3 } else { 0 });
    }
}

#[test]
fn a_gradient_takes_two_round_trips_of_a_size_that_does_not_grow_with_the_rows() {
    let (data, pipelines) = (rows(40_000, 3, &mut rng(0)), fresh(true));
    let network = network(&data, &shape(3, &[2], 8, 12), &mut rng(1), moderate);
    let budget = Budget { binding_bytes: 1 << 20, ..Budget::default() };
    let gpu = Gpu::new(pipelines.clone(), &data, budget).unwrap();
    let counts = |rows: usize, chains: usize| {
        gradient(&gpu, rows, &vec![&network; chains]);
        counted(&pipelines, || drop(gradient(&gpu, rows, &vec![&network; chains])))
    };
    let (few, many, batch) = (counts(200, 1), counts(40_000, 1), counts(200, 16));
    for counts in [few, many, batch] {
        assert_eq!((counts.round_trips, counts.buffers, counts.pipelines), (2, 0, 0), "{counts:?}");
    }
    assert!(many.bytes_read == few.bytes_read && (15..=16).contains(&(batch.bytes_read / few.bytes_read)));
    // Five for the sums and seven for the backward pass, which repeats three where the rows take several slabs.
    assert_eq!((few.dispatches, batch.dispatches), (12, 12));
    assert!(many.dispatches > 15 && many.dispatches % 15 == 0, "{many:?}");
}

#[test]
fn a_slow_device_gets_more_submissions_and_gives_the_same_bits() {
    let (data, pipelines) = (rows(3000, 3, &mut rng(0)), fresh(true));
    let network = network(&data, &shape(3, &[2], 8, 12), &mut rng(1), moderate);
    let gpu = Gpu::new(pipelines.clone(), &data, Budget::default()).unwrap();
    let [fast, slow] = [1e15, 1e6].map(|rate| {
        let (gpu, mut sums) = (Gpu { paces: Arc::new([rate; 2].map(Pace::new)), ..gpu.clone() }, Vec::new());
        (counted(&pipelines, || sums = gpu.sums(3000, &[&network]).unwrap()), sums.remove(0))
    });
    assert_eq!((fast.0.submissions, slow.0.submissions, slow.0.round_trips), (1, slow.0.dispatches, 1));
    assert!(slow.0.dispatches == 12 * fast.0.dispatches && slow.1.cross == fast.1.cross);
}

#[test]
fn no_tiles_change_a_bit() {
    let (data, source) = (rows(700, 5, &mut rng(0)), &mut rng(1));
    let networks = [shape(5, &[5], 9, 70), shape(5, &[], 0, 133)].map(|shape| network(&data, &shape, source, moderate));
    let (usual, networks) = (open(&data, Variant::Best), networks.each_ref());
    let expected = gradient(&usual, 700, &networks);
    // Every choice of every part, in as few sets as can hold them.
    let [products, workgroups] = [0, 1].map(|part| tuning::variations(part, Tiles::USUAL));
    for (tiles, other) in products.into_iter().zip(workgroups.into_iter().cycle()) {
        let tiles = Tiles { workgroup: other.workgroup, slab_bytes: 1 << 20, ..tiles };
        let gpu = Gpu { pipelines: usual.pipelines.tiled(tiles), ..usual.clone() };
        assert!(gradient(&gpu, 700, &networks) == expected, "{tiles:?}");
    }
}

#[test]
fn the_trials_tiles_are_remembered_and_a_damaged_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/tiles.json");
    let tried = tuning::remembered(Some(&file), || tuning::trial(&SHARED[0], (64, 1))).unwrap();
    assert_eq!(tuning::remembered(Some(&file), || panic!("a second trial")).unwrap(), tried);
    let other = tuning::variations(0, tried)[0];
    for damage in ["{", r#"{"workgroup": 64, "tile": 0, "depth": 4, "slab_bytes": 8388608}"#] {
        std::fs::write(&file, damage).unwrap();
        assert_eq!(tuning::remembered(Some(&file), || Ok(other)).unwrap(), other);
    }
    assert_eq!(tuning::remembered(Some(&file.join("unwritable")), || Ok(tried)).unwrap(), tried);
}

#[test]
fn a_lost_device_hands_over_to_the_cpu() {
    let data = rows(300, 2, &mut rng(0));
    let (network, cpu) =
        (network(&data, &shape(2, &[2], 5, 6), &mut rng(1), moderate), || Cpu::<f32>::new(data.clone()));
    let (gpu, lose) = breakable(&data);
    let (device, expected) = (Fallback::new(gpu.clone(), cpu()), gradient(&cpu(), 300, &[&network]));
    assert!(gradient(&device, 300, &[&network]) != expected && device.failure().is_none());
    // Between a gradient's two round trips.
    let seeder = |_, sums: &_| Some(made_up::seed(sums, 300)).inspect(|_| lose());
    assert!(device.collapsed_backward(300, &[&network], &seeder).unwrap() == expected);
    assert!(device.failure().is_some_and(|cause| cause.contains("GPU failed")));
    assert!(matches!(gpu.misfit(300, &[&network]), Err(Error::Device(_))));
}

#[test]
fn work_that_the_device_drops_in_silence_is_a_failure() {
    let data = rows(30, 2, &mut rng(0));
    let (network, gpu) = (network(&data, &shape(2, &[], 0, 6), &mut rng(1), moderate), open(&data, Variant::Best));
    gpu.misfit(30, &[&network]).unwrap();
    gpu.lanes.lock().unwrap()[0].drop_a_submission();
    assert!(gpu.misfit(30, &[&network]).unwrap_err().to_string().contains("dropped"));
}

#[test]
fn a_failed_allocation_hands_over_to_the_cpu() {
    let data = rows(2100, 1, &mut rng(0));
    let (network, pipelines) = (network(&data, &shape(1, &[128], 256, 4), &mut rng(1), moderate), fresh(true));
    // Its scratch space is more than the device allows in a buffer.
    let unbounded = pipelines.tiled(Tiles { slab_bytes: usize::MAX, ..Tiles::USUAL });
    let gpu = Gpu::new(unbounded, &data, Budget { binding_bytes: 1 << 40, ..Budget::default() }).unwrap();
    let device = Fallback::new(gpu, Cpu::<f32>::new(data.clone()));
    let expected = Cpu::<f32>::new(data.clone()).joint_backward(2100, &[&network]).unwrap();
    assert!(device.joint_backward(2100, &[&network]).unwrap() == expected && device.failure().is_some());
}
