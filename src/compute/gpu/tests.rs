//! What is the GPU's alone: the start-up tests, the traffic of a gradient, the tiles, and failures.

use std::sync::Arc;

use super::checks::{TestCase, Use, check};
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
use crate::data::Rows;
use crate::error::Error;
use crate::options::Arithmetic;
use crate::testing::{moderate, network, rng, rows, shape};

fn gradient(device: &dyn Device, rows: usize, networks: &[&Network]) -> Vec<Option<Adjoint>> {
    device.collapsed_backward(rows, networks, &synthetic::cotangents(rows)).unwrap()
}

/// What the device is asked to do meanwhile.
fn counted(pipelines: &Pipelines, work: impl FnOnce()) -> Counts {
    pipelines.context.count(std::mem::take);
    work();
    pipelines.context.count(|counts| *counts)
}

/// The passes that fail the test at start-up in one arithmetic.
fn failing(pipelines: &Arc<Pipelines>, real: RealKind) -> Vec<&'static str> {
    let checks = check(pipelines, real, Use::of(real), &TestCase::small()).unwrap();
    checks.into_iter().filter(|check| !check.passed).map(|check| check.pass).collect()
}

#[test]
fn a_fault_in_a_backward_shader_fails_the_passes_that_use_it_and_the_card() {
    assert_eq!(failing(&SHARED[1], RealKind::Single), [""; 0]);
    let gram_adjoint = SHARED[1].with_fault(Shader::GramAdjoint, RealKind::Single, ["local.x == 0u", "local.x == 99u"]);
    assert_eq!(failing(&gram_adjoint, RealKind::Single), ["collapsed backward"]);
    let backward = SHARED[1].with_fault(Shader::Backward, RealKind::Single, ["first + next)", "first)"]);
    assert_eq!(failing(&backward, RealKind::Single), ["collapsed backward", "joint backward"]);
    let error = Card::tested(&adapter(), backward, &[Arithmetic::F32], None).unwrap_err();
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
    for (pipelines, sound) in [(SHARED[1].clone(), true), (reordered(Shader::Compose, RealKind::Paired), false)] {
        let card = Card::tested(&adapter(), pipelines, &[Arithmetic::F32], None).unwrap();
        assert_eq!(card.notes().len(), if sound { 1 } else { 2 });
        assert_eq!(gradient(&*card.device(&data).unwrap(), 500, &[&network]) == expected, !sound);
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
    assert_eq!(winner(&reordered(Shader::Compose, RealKind::Paired), 3.0), 2.0);
    let rates = tuning::timed(&card(&SHARED[1], Arithmetic::F32, 0.0), 64, 1).unwrap();
    assert!([rates.single, rates.wide].iter().all(|rate| rate.is_normal() && *rate > 0.0), "{rates:?}");
}

/// Four chains move as one group.
#[test]
fn at_a_million_rows_every_pass_fills_a_card_and_more_chains_leave_the_slab_whole() {
    const ROWS: usize = 1_000_000;
    let budget = Budget::new(MAX_BINDING_BYTES);
    let passes = [Pass::Sums, Pass::CollapsedBackward, Pass::JointBackward, Pass::Misfit];
    for shape in [shape(20, &[4], 48, 64), shape(20, &[4], 48, 96), shape(20, &[2], 64, 128), shape(20, &[], 0, 256)] {
        let network = synthetic::network(&shape);
        for (pass, real) in passes.into_iter().flat_map(|pass| RealKind::ALL.map(|real| (pass, real))) {
            let fitted = |chains: usize| {
                BufferLayout::fitted(
                    Task { pass, real, rows: ROWS },
                    &vec![&network; chains],
                    budget,
                    Tiles::usual(real),
                )
                .unwrap()
            };
            let layout = fitted(4);
            assert!(layout.chains() >= 2 && layout.matrix_quads == fitted(64).matrix_quads);
            let bands = bands(&layout, [125_056, 124_944].into_iter(), usize::MAX);
            for phase in [Pass::Sums, pass].into_iter().skip(usize::from(pass != Pass::CollapsedBackward)) {
                let calls = program(&layout, phase, Kept::Nothing, false, budget);
                for dispatch in dispatches(&layout, phase, &calls, &bands, Tiles::usual(real), 0) {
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
    // Five for the sums, six for the backward pass, and a tick after each.
    assert_eq!((few.dispatches, batch.dispatches), (13, 13));
    assert!(many.dispatches > 2 * few.dispatches, "{many:?}");
}

#[test]
fn a_slow_device_gets_more_submissions_and_gives_the_same_bits() {
    let (data, pipelines) = (rows(3000, 3, &mut rng(0)), fresh(true));
    let network = network(&data, &shape(3, &[2], 8, 12), &mut rng(1), moderate);
    let gpu = on(&pipelines, &data, pipelines.context.budget);
    let [(fast, fast_sums), (slow, slow_sums)] = [1e15, 1e6].map(|rate| {
        let (gpu, mut sums) = (Gpu { submission_sizes: [rate; 4].map(SubmissionSize::new), ..gpu.clone() }, Vec::new());
        (counted(&pipelines, || sums = gpu.sums(3000, &[&network]).unwrap()), sums.remove(0))
    });
    // Each of the 12 chunks goes through four shaders, each with its tick. `reduce` joins the last.
    assert_eq!((fast.submissions, fast.dispatches), (1, 4 + 2));
    assert_eq!((slow.submissions, slow.dispatches, slow.round_trips), (12 * 4, 2 * 12 * 4 + 1, 1));
    assert!(slow_sums.cross == fast_sums.cross);
}

#[test]
fn chains_of_different_precisions_share_their_two_round_trips_and_keep_their_bits() {
    let (data, pipelines) = (rows(300, 3, &mut rng(0)), fresh(false));
    let mut networks = [1, 2, 3].map(|seed| network(&data, &shape(3, &[], 0, 6), &mut rng(seed), moderate));
    networks[1].shortcuts.precision = Precision::Split;
    let gradients = [RealKind::Single, RealKind::Split, RealKind::Paired];
    let gpu = Gpu { gradients, ..on(&pipelines, &data, pipelines.context.budget) };
    let mut together = Vec::new();
    let counts = counted(&pipelines, || together = gradient(&gpu, 300, &networks.each_ref()));
    assert_eq!((counts.round_trips, counts.submissions), (2, 2));
    for (network, (together, real)) in networks.iter().zip(together.iter().zip([0, 1, 0])) {
        assert!(gradient(&Gpu { gradients: [gradients[real]; 3], ..gpu.clone() }, 300, &[network])[0] == *together);
    }
}

#[test]
fn tables_that_share_a_card_from_many_threads_get_what_each_gets_alone() {
    let problems = [300, 77, 1031, 512, 5, 640].map(|count| {
        let data = rows(count, 3, &mut rng(count as u64));
        (open(&data, Variant::Best), count, network(&data, &shape(3, &[2], 4, 5), &mut rng(1), moderate))
    });
    let of = |(gpu, rows, network): &(Gpu, usize, Network)| gradient(gpu, *rows, &[network]);
    std::thread::scope(|scope| {
        for (problem, alone) in problems.iter().zip(problems.each_ref().map(of)) {
            scope.spawn(move || (0..10).for_each(|_| assert!(of(problem) == alone)));
        }
    });
}

#[test]
fn resident_networks_and_the_buffers_serve_the_next_rows() {
    let (blocks, pipelines) = ([500, 500, 900].map(|count| rows(count, 3, &mut rng(count as u64 + 1))), fresh(true));
    let list = |seed| Arc::new(vec![network(&blocks[0], &shape(3, &[2], 8, 12), &mut rng(seed), moderate); 9]);
    let (networks, others) = (list(1), list(2));
    let values = |data: &Arc<Rows>, networks: &Arc<Vec<Network>>| {
        let (count, mut got) = (data.y.len(), Vec::new());
        let gpu = on(&pipelines, data, pipelines.context.budget);
        let counts = counted(&pipelines, || got = gpu.values_of_resident(count, networks).unwrap());
        assert!(got == gpu.values(count, &networks.iter().collect::<Vec<_>>()).unwrap());
        counts
    };
    let [first, _, same, longer] = [(0, &networks), (0, &others), (1, &networks), (2, &networks)]
        .map(|(block, list)| values(&blocks[block], list));
    assert!(same.buffers == 0 && first.buffers > 0, "{first:?}, {same:?}");
    assert!(same.bytes_written.max(longer.bytes_written) < first.bytes_written / 4, "{first:?}, {same:?}, {longer:?}");
}

#[test]
fn a_shader_that_does_not_compile_costs_only_what_needs_it() {
    let data = rows(30, 2, &mut rng(0));
    let mut network = network(&data, &shape(2, &[], 0, 6), &mut rng(1), moderate);
    let card = |shader| {
        let pipelines = SHARED[1].with_fault(shader, RealKind::Paired, ["fn main(", "fn other("]);
        Card::tested(&adapter(), pipelines, &[Arithmetic::F32], None).unwrap()
    };
    assert!(card(Shader::Misfit).fault.unwrap().contains("Misfit in paired does not compile"));
    // Only gradients under the faintest noise need this one.
    let card = card(Shader::Gram);
    let gpu = card.load(&data).unwrap();
    assert!(card.fault.is_none() && gpu.sums(30, &[&network]).is_ok());
    network.shortcuts.precision = Precision::Extended;
    assert!(matches!(gpu.sums(30, &[&network]), Err(Error::Device(cause)) if cause.contains("does not compile")));
    assert!(gpu.misfit(30, &[&network]).is_ok());
}

#[test]
fn no_tiles_change_a_bit() {
    let (data, source) = (rows(700, 5, &mut rng(0)), &mut rng(1));
    let networks = [shape(5, &[5], 9, 70), shape(5, &[], 0, 133)].map(|shape| network(&data, &shape, source, moderate));
    for real in [RealKind::Single, RealKind::Split] {
        let (usual, networks) = (Gpu { gradients: [real; 3], ..open(&data, Variant::NoFeatures) }, networks.each_ref());
        let expected = gradient(&usual, 700, &networks);
        // Every choice of every part, in as few sets as can hold them.
        let [products, kernels, workgroups, _] = Part::ALL.map(|part| tuning::choices(real, part, Tiles::usual(real)));
        for set in 0..products.len().max(kernels.len()) {
            let [Tiles { product, .. }, Tiles { kernel, .. }, Tiles { workgroup, .. }] =
                [&products, &kernels, &workgroups].map(|choices| choices[set % choices.len()]);
            let workgroup = if real == RealKind::Single { workgroup } else { Tiles::usual(real).workgroup };
            let tiles = Tiles { product, kernel, workgroup, slab_bytes: 1 << 20 };
            let gpu = Gpu { pipelines: usual.pipelines.tiled(real, tiles), ..usual.clone() };
            assert!(gradient(&gpu, 700, &networks) == expected, "{real:?}, {tiles:?}");
        }
    }
}

#[test]
fn the_trials_tiles_are_remembered_and_a_damaged_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("new/tiles.json");
    // The other parts take long to compile, and `no_tiles_change_a_bit` runs them.
    let trial = |hurry: &dyn Fn() -> bool| tuning::trial(&SHARED[0], RealKind::Single, &[Part::Slab], [64, 1], hurry);
    let is_known = |tiles: &Tiles| tuning::is_known(RealKind::Single, tiles);
    let asked = std::cell::Cell::new(0);
    let cut_short = tuning::cached(Some(&file), is_known, || trial(&|| asked.replace(asked.get() + 1) > 4));
    assert!(cut_short.unwrap().is_none() && !file.exists());
    let tried = tuning::cached(Some(&file), is_known, || trial(&|| false)).unwrap();
    assert_eq!(tuning::cached(Some(&file), is_known, || panic!("a second trial")).unwrap(), tried);
    let other = Some(tuning::choices(RealKind::Single, Part::Product, tried.unwrap())[0]);
    for damage in ["{", &serde_json::to_string(&Tiles { workgroup: 0, ..tried.unwrap() }).unwrap()] {
        std::fs::write(&file, damage).unwrap();
        assert_eq!(tuning::cached(Some(&file), is_known, || Ok(other)).unwrap(), other);
    }
    assert_eq!(tuning::cached(Some(&file.join("unwritable")), is_known, || Ok(tried)).unwrap(), tried);
}

#[test]
fn a_lost_device_hands_over_to_the_cpu() {
    let data = rows(300, 2, &mut rng(0));
    let (network, cpu) =
        (network(&data, &shape(2, &[2], 5, 6), &mut rng(1), moderate), || Cpu::<f32>::new(data.clone()));
    let (gpu, lose) = breakable(&data);
    let (device, expected) = (Fallback::new(Box::new(gpu.clone()), cpu()), gradient(&cpu(), 300, &[&network]));
    assert!(gradient(&device, 300, &[&network]) != expected && device.failure().is_none());
    // Between a gradient's two round trips.
    let cotangent_of = |chains: &[_], sums: &[_]| {
        lose();
        synthetic::cotangents(300)(chains, sums)
    };
    assert!(device.collapsed_backward(300, &[&network], &cotangent_of).unwrap() == expected);
    assert!(device.failure().is_some_and(|cause| cause.contains("GPU failed")));
    assert!(matches!(gpu.misfit(300, &[&network]), Err(Error::Device(_))));
}

#[test]
fn work_that_the_device_drops_in_silence_is_a_failure() {
    let data = rows(30, 2, &mut rng(0));
    let (network, gpu) = (network(&data, &shape(2, &[], 0, 6), &mut rng(1), moderate), breakable(&data).0);
    gpu.misfit(30, &[&network]).unwrap();
    gpu.pipelines.context.workspaces.lock().unwrap()[0].drop_a_submission();
    assert!(gpu.misfit(30, &[&network]).unwrap_err().to_string().contains("dropped"));
}

#[test]
fn a_failed_allocation_hands_over_to_the_cpu() {
    let data = rows(2100, 1, &mut rng(0));
    let (network, pipelines) = (network(&data, &shape(1, &[128], 256, 4), &mut rng(1), moderate), fresh(true));
    // Its scratch space is more than the device allows in a buffer.
    let unbounded =
        pipelines.tiled(RealKind::Single, Tiles { slab_bytes: usize::MAX, ..Tiles::usual(RealKind::Single) });
    let gpu = on(&unbounded, &data, Budget::new(1 << 40));
    let device = Fallback::new(Box::new(gpu), Cpu::<f32>::new(data.clone()));
    let expected = Cpu::<f32>::new(data.clone()).joint_backward(2100, &[&network]).unwrap();
    assert!(device.joint_backward(2100, &[&network]).unwrap() == expected && device.failure().is_some());
}
