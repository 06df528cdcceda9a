//! Every pass, on the CPU and in the shaders, against plain float64 and against each other.

use std::sync::Arc;

use faer::Mat;
use rand::RngExt;

use super::compare::{self, PassOutput};
use super::cpu::Cpu;
use super::gpu::testing::{self as gpu, Variant};
use super::operations::Pass;
use super::{Adjoint, Cotangent, Device, GramRequest, Misfit, Network, Precision, Sums, synthetic};
use crate::data::Rows;
use crate::model::{Shape, normal};
use crate::testing::{assert_close, moderate, network, plain, rng, rows, shape};

/// The tolerance for float32, whose epsilon is 1e-7.
/// A result passes through some hundred roundings, and through layers that steepen them.
const SINGLE: f64 = 1e-4;
/// The tolerance for 48 bits, which is what the shaders' buffers hold.
const EXTENDED: f64 = 1e-11;
/// The tolerance for the 34 bits of split floats.
const SPLIT: f64 = SINGLE / 1024.0;

/// One chain's results from all the passes over the rows.
type Results = Vec<PassOutput>;

fn is_precise(output: &PassOutput) -> bool {
    matches!(output.pass, Some(Pass::Misfit | Pass::Values))
}

/// A random cotangent, which is the same wherever the network stands in a batch.
fn cotangent(network: &Network) -> Cotangent {
    let (m, rng) = (network.last().knots(), &mut rng(network.last().nodes[0].weights[0].to_bits()));
    let mut list = || (0..m).map(|_| normal(rng) / (m as f64).sqrt()).collect();
    Cotangent { mean: list(), weights: list(), spread: Mat::from_fn(m, m, |_, _| normal(rng) / m as f64) }
}

fn listed(sums: &Sums, collapsed: &Adjoint, joint: &Adjoint, misfit: Misfit, values: &[f64]) -> Results {
    compare::of_gradients(sums, collapsed, joint)
        .into_iter()
        .chain(compare::of_precise(misfit, values.to_vec()))
        .collect()
}

fn on_device(device: &dyn Device, rows: usize, networks: &[Network]) -> Vec<Results> {
    let batch: Vec<&Network> = networks.iter().collect();
    let sums = device.sums(rows, &batch).unwrap();
    let cotangent_of = |(&chain, seen): (&usize, &Sums)| {
        // The accept step relies on both passes giving the very same sums.
        assert!(seen.cross == sums[chain].cross && seen.response == sums[chain].response);
        Some(cotangent(batch[chain]))
    };
    let collapsed = device
        .collapsed_backward(rows, &batch, &|chains, sums| chains.iter().zip(sums).map(cotangent_of).collect())
        .unwrap();
    let (joint, misfits) = (device.joint_backward(rows, &batch).unwrap(), device.misfit(rows, &batch).unwrap());
    let values = device.values(rows, &batch).unwrap();
    (0..batch.len())
        .map(|c| listed(&sums[c], collapsed[c].as_ref().unwrap(), &joint[c], misfits[c], &values[c]))
        .collect()
}

fn plainly(data: &Rows, rows: usize, network: &Network) -> Results {
    let backward = |cotangent| plain::backward(network, data, rows, cotangent);
    let cotangent = cotangent(network);
    listed(
        &plain::sums(network, data, rows),
        &backward(Some(&cotangent)),
        &backward(None),
        plain::misfit(network, data, rows),
        &plain::values(network, data, rows),
    )
}

fn compare(what: &str, got: &Results, expected: &Results, gradients: f64) {
    for (got, expected) in got.iter().zip(expected) {
        let tolerance = if is_precise(got) { EXTENDED } else { gradients };
        assert_close(&format!("{what}: {:?}, {}", got.pass, got.name), &got.values, &expected.values, tolerance, 1.0);
    }
}

/// Runs the networks as one batch on every device.
fn check(data: &Arc<Rows>, rows: usize, networks: &[Network]) {
    let cpu = on_device(&Cpu::<f32>::new(data.clone()), rows, networks);
    let extended = on_device(&Cpu::<f64>::new(data.clone()), rows, networks);
    let gpus = [Variant::Best, Variant::NoFeatures].map(|variant| on_device(&gpu::open(data, variant), rows, networks));
    for (chain, network) in networks.iter().enumerate() {
        let (expected, place) = (plainly(data, rows, network), format!("{rows} rows, chain {chain}"));
        compare(&format!("CPU in float64, {place}"), &extended[chain], &expected, EXTENDED);
        compare(&format!("CPU, {place}"), &cpu[chain], &expected, SINGLE);
        for gpu in &gpus {
            compare(&format!("GPU, {place}"), &gpu[chain], &expected, SINGLE);
            compare(&format!("GPU against CPU, {place}"), &gpu[chain], &cpu[chain], SINGLE);
        }
    }
}

fn problem(n: usize, shapes: &[Shape], seed: u64) -> (Arc<Rows>, Vec<Network>) {
    let rng = &mut rng(seed);
    let data = rows(n, shapes[0].inputs, rng);
    let networks = shapes.iter().map(|shape| network(&data, shape, rng, moderate)).collect();
    (data, networks)
}

/// Chains of different depths, widths and knots, which share their dispatches.
fn mixed_shapes(d: usize) -> Vec<Shape> {
    vec![
        shape(d, &[], 0, 7),
        shape(d, &[3], 5, 13),
        shape(d, &[5, 1, 2], 9, 2),
        shape(d, &[1], 1, 1),
        shape(d, &[4], 8, 16),
    ]
}

#[test]
fn passes_agree_at_awkward_sizes() {
    for (n, d) in [(1, 1), (2, 3), (5, 4), (63, 5), (64, 2), (65, 1), (255, 7), (256, 8), (257, 9), (1031, 21)] {
        let (data, networks) = problem(n, &mixed_shapes(d), n as u64);
        check(&data, n, &networks);
    }
}

#[test]
fn extended_gradients_in_the_shaders_are_as_precise_as_the_accept_step() {
    let (data, networks) = problem(301, &[mixed_shapes(6), vec![shape(6, &[2], 37, 41)]].concat(), 13);
    for variant in [Variant::Best, Variant::NoFeatures] {
        for (got, network) in on_device(&gpu::open_extended(&data, variant), 301, &networks).iter().zip(&networks) {
            compare("extended gradients", got, &plainly(&data, 301, network), EXTENDED);
        }
    }
}

#[test]
fn split_gradients_have_ten_more_bits_than_float32() {
    let (data, mut networks) = problem(1031, &[mixed_shapes(6), vec![shape(6, &[2], 37, 41)]].concat(), 13);
    networks.iter_mut().for_each(|network| network.whitener = synthetic::whitener(network.last()));
    for (got, network) in on_device(&gpu::open_split(&data, Variant::NoFeatures), 1031, &networks).iter().zip(&networks)
    {
        compare("split gradients", got, &plainly(&data, 1031, network), SPLIT);
    }
}

#[test]
fn sums_before_the_whitening_give_the_same_in_float64() {
    let (data, mut networks) = problem(1031, &mixed_shapes(6), 17);
    networks.iter_mut().for_each(|network| network.shortcuts.unwhitened = true);
    for (got, network) in on_device(&Cpu::<f64>::new(data.clone()), 1031, &networks).iter().zip(&networks) {
        compare("unwhitened sums", got, &plainly(&data, 1031, network), EXTENDED);
    }
}

#[test]
fn a_row_with_a_weight_counts_as_so_many_copies() {
    let (data, mut networks) = problem(301, &mixed_shapes(6), 18);
    networks.iter_mut().for_each(|network| network.whitener = synthetic::whitener(network.last()));
    let copies = |row: usize| 1 + row * row % 11;
    let weights = Some((0..301).map(|row| copies(row) as f64).collect());
    let weighted = Arc::new(Rows { weights, ..data.prefix(301, 1.0) });
    // The pass ends inside a tile, before the rows do.
    let rows = 290;
    let repeated = data.select(&(0..rows).flat_map(|row| vec![row; copies(row)]).collect::<Vec<_>>());
    let devices: [(&dyn Device, f64); 6] = [
        (&Cpu::<f32>::new(weighted.clone()), SINGLE),
        (&Cpu::<f64>::new(weighted.clone()), EXTENDED),
        (&gpu::open(&weighted, Variant::Cramped), SINGLE),
        (&gpu::open_extended(&weighted, Variant::Best), EXTENDED),
        (&gpu::open_extended(&weighted, Variant::NoFeatures), EXTENDED),
        (&gpu::open_split(&weighted, Variant::NoFeatures), SPLIT),
    ];
    networks[1].shortcuts.unwhitened = true;
    for (index, (device, tolerance)) in devices.into_iter().enumerate() {
        for (got, network) in on_device(device, rows, &networks).iter().zip(&networks) {
            let mut expected = plainly(&repeated, repeated.y.len(), network);
            let values = expected.iter_mut().find(|output| output.pass == Some(Pass::Values)).unwrap();
            values.values = plain::values(network, &data, rows);
            compare(&format!("device {index}"), got, &expected, tolerance);
        }
    }
}

#[test]
fn passes_agree_where_bandwidths_are_zero() {
    let (data, mut networks) = problem(301, &mixed_shapes(13), 14);
    for (index, node) in networks.iter_mut().flat_map(|network| &mut network.layers[0].nodes).enumerate() {
        // From every input to none.
        node.bandwidths.iter_mut().step_by(1 + index % 4).for_each(|bandwidth| *bandwidth = 0.0);
    }
    check(&data, 301, &networks);
}

#[test]
fn gram_matrices_are_precise_however_they_are_batched_and_cut() {
    let rng = &mut rng(0);
    let sizes = [(1, 1, 1), (7, 2, 7), (130, 5, 3), (67, 9, 66), (301, 3, 301), (5, 70, 5)];
    let problems = sizes.map(|(n, d, knots)| {
        let mut bandwidths: Vec<f64> = (0..d).map(|_| moderate(rng, d)).collect();
        bandwidths[0] *= if n == 67 { 40.0 } else { 1.0 };
        (rows(n, d, rng), knots, bandwidths)
    });
    let orders =
        problems.each_ref().map(|(data, knots, bandwidths)| GramRequest { points: &data.x, knots: *knots, bandwidths });
    let entries = |device: &dyn Device| -> Vec<Vec<f64>> {
        device.grams(&orders).unwrap().iter().map(|gram| gram.deficits.rows(gram.deficits.count())).collect()
    };
    let data = &problems[0].0;
    let gpus = [Variant::Best, Variant::NoFeatures, Variant::Cramped].map(|variant| entries(&gpu::open(data, variant)));
    assert!(gpus[0] == gpus[2]);
    for got in gpus.iter().chain([&entries(&Cpu::<f32>::new(data.clone()))]) {
        for (got, GramRequest { points, knots, bandwidths }) in got.iter().zip(orders) {
            let x = points.rows(points.count());
            let row = |s| x.chunks(points.dim()).take(knots).map(move |t| plain::kernel(s, t, bandwidths) - 1.0);
            // A thousandth of the least jitter.
            assert_close("deficits", got, &x.chunks(points.dim()).flat_map(row).collect::<Vec<_>>(), 1e-13, 1.0);
        }
    }
}

#[test]
fn passes_agree_with_many_knots() {
    let (data, networks) = problem(300, &[shape(3, &[2], 67, 131), shape(3, &[], 0, 257)], 1);
    check(&data, 300, &networks);
}

#[test]
fn passes_agree_on_a_prefix_of_the_rows() {
    let (data, networks) = problem(700, &mixed_shapes(3), 2);
    for rows in [1, 130, 513] {
        check(&data, rows, &networks);
    }
}

#[test]
fn passes_agree_past_65535_rows() {
    let (data, networks) = problem(70_001, &[shape(2, &[2], 5, 6)], 3);
    check(&data, 70_001, &networks);
}

#[test]
fn passes_agree_when_the_cpu_cannot_keep_its_traces() {
    let (data, networks) = problem(9001, &[shape(900, &[], 0, 3)], 4);
    check(&data, 9001, &networks);
}

/// Inputs times knot quads exceed the loop iterations after which llvmpipe silently stops.
#[test]
fn passes_agree_past_65535_iterations() {
    let (data, networks) = problem(9, &[shape(5003, &[1], 61, 3)], 5);
    check(&data, 9, &networks);
}

#[test]
fn passes_agree_for_bandwidths_from_1e_minus_12_to_1e6() {
    let rng = &mut rng(6);
    let (data, shape) = (rows(333, 3, rng), shape(3, &[2], 9, 6));
    let mut networks = Vec::new();
    for exponent in -12..=6 {
        // In every input of the first layer; then in one input of each layer, beside ordinary ones.
        let extreme = 10f64.powi(exponent) * rng.random_range(1.0..1.1);
        let (mut all, mut one) = (network(&data, &shape, rng, moderate), network(&data, &shape, rng, moderate));
        all.layers[0].nodes.iter_mut().for_each(|node| node.bandwidths.fill(extreme));
        one.layers.iter_mut().for_each(|layer| layer.nodes[0].bandwidths[0] = extreme);
        networks.push((extreme, all));
        networks.push((extreme, one));
    }
    let devices: [&dyn Device; 3] = [
        &Cpu::<f32>::new(data.clone()),
        &gpu::open(&data, Variant::Best),
        &gpu::open_split(&data, Variant::NoFeatures),
    ];
    for (bandwidth, network) in networks {
        let expected = plainly(&data, 333, &network);
        for (index, device) in devices.iter().enumerate() {
            let got = on_device(*device, 333, std::slice::from_ref(&network)).remove(0);
            // A bandwidth multiplies the rounding error of a position, but past 1e4 no row is near a knot any more,
            // unless it is that knot.
            let steepness = if bandwidth < 1e5 { (bandwidth / 10.0).max(1.0) } else { 1.0 };
            compare(&format!("device {index}, bandwidth {bandwidth:e}"), &got, &expected, SINGLE * steepness);
        }
    }
}

#[test]
fn batches_of_64_and_257_chains_give_what_each_chain_gives_alone() {
    let shapes: Vec<Shape> = mixed_shapes(3).into_iter().cycle().take(257).collect();
    let (data, networks) = problem(301, &shapes, 7);
    let devices: [&dyn Device; 3] =
        [&Cpu::<f32>::new(data.clone()), &gpu::open(&data, Variant::Best), &gpu::open(&data, Variant::NoFeatures)];
    for device in devices {
        let alone: Vec<Results> = networks.chunks(1).flat_map(|network| on_device(device, 301, network)).collect();
        for chains in [64, 257] {
            assert!(on_device(device, 301, &networks[..chains]) == alone[..chains], "{chains} chains");
        }
    }
}

#[test]
fn cutting_the_work_into_pages_slabs_groups_and_spans_changes_no_bit() {
    let (data, networks) = problem(3001, &mixed_shapes(9), 8);
    for rows in [201, 2999] {
        let whole = on_device(&gpu::open(&data, Variant::Best), rows, &networks);
        assert!(on_device(&gpu::open(&data, Variant::Cramped), rows, &networks) == whole, "{rows} rows");
    }
    // Several chunks share each bin here.
    let (data, networks) = problem(70_001, &[shape(1, &[1], 2, 3)], 8);
    let split = |variant| on_device(&gpu::open_split(&data, variant), 70_001, &networks);
    assert!(split(Variant::Paged) == split(Variant::Best));
}

#[test]
fn the_number_of_threads_changes_no_bit() {
    let (data, networks) = problem(5000, &mixed_shapes(3), 9);
    let with = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| on_device(&Cpu::<f32>::new(data.clone()), 5000, &networks))
    };
    assert!(with(1) == with(5));
}

#[test]
fn a_chain_without_a_cotangent_drops_out_alone() {
    let (data, networks) = problem(100, &mixed_shapes(2), 10);
    let batch: Vec<&Network> = networks.iter().collect();
    let devices: [&dyn Device; 2] = [&Cpu::<f32>::new(data.clone()), &gpu::open(&data, Variant::Best)];
    for device in devices {
        let squares = |dropped: usize| -> Vec<Option<f64>> {
            let of_chain = |&chain: &usize| (chain != dropped).then(|| cotangent(batch[chain]));
            let adjoints = device.collapsed_backward(100, &batch, &|chains, _| chains.iter().map(of_chain).collect());
            adjoints.unwrap().into_iter().map(|adjoint| Some(adjoint?.squares)).collect()
        };
        let mut expected = squares(usize::MAX);
        expected[1] = None;
        assert_eq!(squares(1), expected);
    }
}

#[test]
fn a_chain_too_large_for_the_buffers_is_an_error() {
    let (data, networks) = problem(300, &[shape(2, &[], 0, 290)], 11);
    let error = gpu::open(&data, Variant::Cramped).sums(300, &[&networks[0]]).unwrap_err();
    assert!(error.to_string().contains("--knots"), "{error}");
}

#[test]
fn routing_gives_each_chain_the_precision_that_it_needs() {
    let (data, mut networks) = problem(100, &mixed_shapes(2), 12);
    [0, 3].into_iter().for_each(|chain| networks[chain].shortcuts.precision = Precision::Extended);
    let [mut expected, extended] = [&Cpu::<f32>::new(data.clone()) as &dyn Device, &Cpu::<f64>::new(data.clone())]
        .map(|cpu| on_device(cpu, 100, &networks));
    assert!(expected[0] != extended[0]);
    (expected[0], expected[3]) = (extended[0].clone(), extended[3].clone());
    assert!(on_device(&super::Routed::cpu(&data), 100, &networks) == expected);
}
