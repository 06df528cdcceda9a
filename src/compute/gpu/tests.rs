//! What is the GPU's alone: the start-up tests, the traffic of a gradient, the tiles, and failures.

use std::sync::Arc;

use super::checks::{TestCase, check};
use super::context::Counts;
use super::layout::{Budget, BufferLayout, MAX_BINDING_BYTES, Task};
use super::pipelines::Pipelines;
use super::program::{Kept, bands, dispatches, program};
use super::shaders::{RealKind, Shader, Tiles};
use super::submission::SubmissionSize;
use super::testing::{SHARED, Variant, adapter, breakable, fresh, on, open};
use super::tuning::Part;
use super::{Card, Gpu, Rates, tuning};
use crate::compute::cpu::Cpu;
use crate::compute::operations::Pass;
use crate::compute::{Adjoint, Device, Fallback, Network, Precision, synthetic};
use crate::error::Error;
use crate::options::Arithmetic;
use crate::testing::{moderate, network, rng, rows, shape};

fn gradient(device: &dyn Device, rows: usize, networks: &[&Network]) -> Vec<Option<Adjoint>> {
    device.collapsed_backward(rows, networks, &|_, sums| Some(synthetic::cotangent(sums, rows))).unwrap()
}

/// What the device is asked to do meanwhile.
fn counted(pipelines: &Pipelines, work: impl FnOnce()) -> Counts {
    pipelines.context.count(std::mem::take);
    work();
    pipelines.context.count(|counts| *counts)
}

/// The passes that fail the test at start-up in one arithmetic.
fn failing(pipelines: &Arc<Pipelines>, real: RealKind) -> Vec<&'static str> {
    let checks = check(pipelines, real, &TestCase::small()).unwrap();
    checks.into_iter().filter(|check| !check.passed).map(|check| check.pass).collect()
}

#[test]
fn a_fault_in_a_backward_shader_fails_the_passes_that_use_it_and_the_card() {
    assert_eq!(failing(&SHARED[1], RealKind::Single), [""; 0]);
    let gram_adjoint = SHARED[1].with_fault(Shader::GramAdjoint, RealKind::Single, ["place.x == 0u", "place.x == 99u"]);
    assert_eq!(failing(&gram_adjoint, RealKind::Single), ["collapsed backward"]);
    let backward = SHARED[1].with_fault(Shader::Backward, RealKind::Single, ["first + next)", "first)"]);
    assert_eq!(failing(&backward, RealKind::Single), ["collapsed backward", "joint backward"]);
    let error = Card::tested(&adapter(), backward, &[Arithmetic::F32], false).unwrap_err();
    assert!(error.to_string().starts_with("collapsed backward in float32 is off by"), "{error}");
}

/// A shader as a compiler that reorders floats would make it: the sums lose their rounding errors.
fn reordered(shader: Shader, real: RealKind) -> Arc<Pipelines> {
    SHARED[1].with_fault(shader, real, ["sum.low + (a.low + b.low))", "a.low + b.low)"])
}

#[test]
fn the_cpu_takes_the_precise_passes_only_from_a_card_that_fails_the_test() {
    assert_ne!(failing(&reordered(Shader::Gram, RealKind::Split), RealKind::Split), [""; 0]);
    let data = rows(500, 2, &mut rng(0));
    let mut network = network(&data, &shape(2, &[2], 5, 6), &mut rng(1), moderate);
    network.shortcuts.precision = Precision::Split;
    let expected = gradient(&Cpu::<f64>::new(data.clone()), 500, &[&network]);
    for (pipelines, sound) in [(SHARED[1].clone(), true), (reordered(Shader::Gram, RealKind::Paired), false)] {
        let card = Card::tested(&adapter(), pipelines, &[Arithmetic::F32], false).unwrap();
        assert_eq!(card.notes().len(), if sound { 1 } else { 2 });
        assert_eq!(gradient(&card.load(&data).unwrap(), 500, &[&network]) == expected, !sound);
    }
}

#[test]
fn the_faster_arithmetic_is_taken_unless_it_is_faulty() {
    let card = |pipelines: &Arc<Pipelines>, arithmetic, wide| {
        let rates = Some(Rates { single: 1.0, wide });
        Card { adapter: adapter(), pipelines: pipelines.clone(), arithmetic, fault: None, rates }
    };
    let other = if adapter().float64 { Arithmetic::F64 } else { Arithmetic::F32 };
    let winner = |pipelines: &Arc<Pipelines>, rate: f64| {
        let cards = vec![card(&SHARED[0], other, 2.0), card(pipelines, Arithmetic::F32, rate)];
        Card::fastest_passing(cards).unwrap().rates.unwrap().wide
    };
    assert_eq!([winner(&SHARED[1], 1.0), winner(&SHARED[1], 3.0)], [2.0, 3.0]);
    assert_eq!(winner(&reordered(Shader::Gram, RealKind::Paired), 3.0), 2.0);
    let rates = tuning::timed(&card(&SHARED[1], Arithmetic::F32, 0.0), 64, 1).unwrap();
    assert!([rates.single, rates.wide].iter().all(|rate| rate.is_normal() && *rate > 0.0), "{rates:?}");
}

/// Four chains move in groups of two.
#[test]
fn at_a_million_rows_every_pass_fills_a_card_and_more_chains_leave_the_slab_whole() {
    const ROWS: usize = 1_000_000;
    let budget = Budget::new(MAX_BINDING_BYTES);
    let passes = [Pass::Sums, Pass::CollapsedBackward, Pass::JointBackward, Pass::Misfit];
    for shape in [shape(20, &[4], 48, 64), shape(20, &[4], 48, 96), shape(20, &[2], 64, 128), shape(20, &[], 0, 256)] {
        let network = synthetic::network(&shape);
        for (pass, real) in passes.into_iter().flat_map(|pass| RealKind::ALL.map(|real| (pass, real))) {
            let fitted = |chains: usize| {
                BufferLayout::fitted(Task { pass, real, rows: ROWS }, &vec![&network; chains], budget, Tiles::USUAL)
                    .unwrap()
            };
            let layout = fitted(2);
            assert_eq!((layout.chains(), layout.matrix_quads), (2, fitted(64).matrix_quads));
            let bands = bands(&layout, [125_056, 124_944].into_iter(), usize::MAX);
            for phase in [Pass::Sums, pass].into_iter().skip(usize::from(pass != Pass::CollapsedBackward)) {
                let calls = program(&layout, phase, Kept::Nothing, false, budget);
                for dispatch in dispatches(&layout, phase, &calls, &bands, Tiles::USUAL, 0) {
                    let invocations = 64 * dispatch.workgroups.iter().product::<u32>();
                    let place = format!("{:?} of {pass:?} in {real:?}, {shape:?}", dispatch.shader);
                    assert!(invocations >= 50_000 || dispatch.shader == Shader::Reduce, "{place}: {invocations}");
                }
            }
        }
    }
}

#[test]
fn a_gradient_takes_two_round_trips_of_a_size_that_does_not_grow_with_the_rows() {
    let (data, pipelines) = (rows(40_000, 3, &mut rng(0)), fresh(true));
    let network = network(&data, &shape(3, &[2], 8, 12), &mut rng(1), moderate);
    let gpu = on(&pipelines, &data, Budget::new(1 << 20));
    let counts = |rows: usize, chains: usize| {
        gradient(&gpu, rows, &vec![&network; chains]);
        counted(&pipelines, || drop(gradient(&gpu, rows, &vec![&network; chains])))
    };
    let (few, many, batch) = (counts(200, 1), counts(40_000, 1), counts(200, 16));
    for counts in [few, many, batch] {
        assert_eq!((counts.round_trips, counts.buffers, counts.pipelines), (2, 0, 0), "{counts:?}");
    }
    assert!(many.bytes_read == few.bytes_read && (15..=16).contains(&(batch.bytes_read / few.bytes_read)));
    // Five for the sums and seven for the backward pass.
    assert_eq!((few.dispatches, batch.dispatches), (12, 12));
    assert!(many.dispatches > 2 * few.dispatches, "{many:?}");
}

#[test]
fn a_slow_device_gets_more_submissions_and_gives_the_same_bits() {
    let (data, pipelines) = (rows(3000, 3, &mut rng(0)), fresh(true));
    let network = network(&data, &shape(3, &[2], 8, 12), &mut rng(1), moderate);
    let gpu = on(&pipelines, &data, pipelines.context.budget);
    let [(fast, fast_sums), (slow, slow_sums)] = [1e15, 1e6].map(|rate| {
        let (gpu, mut sums) =
            (Gpu { submission_sizes: Arc::new([rate; 4].map(SubmissionSize::new)), ..gpu.clone() }, Vec::new());
        (counted(&pipelines, || sums = gpu.sums(3000, &[&network]).unwrap()), sums.remove(0))
    });
    // Each of the 12 chunks goes through all but `reduce`, which joins the last submission.
    assert_eq!((fast.submissions, slow.submissions, slow.round_trips), (1, slow.dispatches - 1, 1));
    assert!(slow.dispatches == 12 * (fast.dispatches - 1) + 1 && slow_sums.cross == fast_sums.cross);
}

#[test]
fn no_tiles_change_a_bit() {
    let (data, source) = (rows(700, 5, &mut rng(0)), &mut rng(1));
    let networks = [shape(5, &[5], 9, 70), shape(5, &[], 0, 133)].map(|shape| network(&data, &shape, source, moderate));
    let (usual, networks) = (open(&data, Variant::Best), networks.each_ref());
    let expected = gradient(&usual, 700, &networks);
    // Every choice of every part, in as few sets as can hold them.
    let [products, workgroups] = [Part::Product, Part::Workgroup].map(|part| tuning::variations(part, Tiles::USUAL));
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
    // The other parts take long to compile, and `no_tiles_change_a_bit` runs them.
    let trial = || tuning::trial(&SHARED[0], &[Part::Slab], 64, 1);
    let tried = tuning::cached(Some(&file), tuning::is_known, trial).unwrap();
    assert_eq!(tuning::cached(Some(&file), tuning::is_known, || panic!("a second trial")).unwrap(), tried);
    let other = tuning::variations(Part::Product, tried)[0];
    for damage in ["{", r#"{"workgroup": 64, "tile": 0, "inner": 4, "slab_bytes": 4194304}"#] {
        std::fs::write(&file, damage).unwrap();
        assert_eq!(tuning::cached(Some(&file), tuning::is_known, || Ok(other)).unwrap(), other);
    }
    assert_eq!(tuning::cached(Some(&file.join("unwritable")), tuning::is_known, || Ok(tried)).unwrap(), tried);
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
    let cotangent_of = |_, sums: &_| Some(synthetic::cotangent(sums, 300)).inspect(|_| lose());
    assert!(device.collapsed_backward(300, &[&network], &cotangent_of).unwrap() == expected);
    assert!(device.failure().is_some_and(|cause| cause.contains("GPU failed")));
    assert!(matches!(gpu.misfit(300, &[&network]), Err(Error::Device(_))));
}

#[test]
fn work_that_the_device_drops_in_silence_is_a_failure() {
    let data = rows(30, 2, &mut rng(0));
    let (network, gpu) = (network(&data, &shape(2, &[], 0, 6), &mut rng(1), moderate), open(&data, Variant::Best));
    gpu.misfit(30, &[&network]).unwrap();
    gpu.workspaces.lock().unwrap()[0].drop_a_submission();
    assert!(gpu.misfit(30, &[&network]).unwrap_err().to_string().contains("dropped"));
}

#[test]
fn a_failed_allocation_hands_over_to_the_cpu() {
    let data = rows(2100, 1, &mut rng(0));
    let (network, pipelines) = (network(&data, &shape(1, &[128], 256, 4), &mut rng(1), moderate), fresh(true));
    // Its scratch space is more than the device allows in a buffer.
    let unbounded = pipelines.tiled(Tiles { slab_bytes: usize::MAX, ..Tiles::USUAL });
    let gpu = on(&unbounded, &data, Budget::new(1 << 40));
    let device = Fallback::new(gpu, Cpu::<f32>::new(data.clone()));
    let expected = Cpu::<f32>::new(data.clone()).joint_backward(2100, &[&network]).unwrap();
    assert!(device.joint_backward(2100, &[&network]).unwrap() == expected && device.failure().is_some());
}
