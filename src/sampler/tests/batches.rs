//! Chains that share a batch do not affect each other, and nor does a device's failure affect them.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::{EVERY_MOVE, Elsewhere, apply};
use crate::compute::cpu::Cpu;
use crate::compute::gpu::testing::{self as gpu, Variant};
use crate::compute::{Device, Fallback};
use crate::data::Points;
use crate::density::{Scheme, Target};
use crate::model::{Model, Span, State};
use crate::random::Stream;
use crate::sampler::chain::Chain;
use crate::sampler::sweep::{MoveCounts, SweepOptions, TunedChain, sweep};
use crate::testing::{Watched, model, rng, rows, shape};

#[test]
fn chains_of_mixed_shapes_move_in_batches_of_64_and_257_as_they_do_alone() {
    let (shapes, mut source) = ([&[][..], &[2], &[2, 2]].map(|widths| shape(2, widths, 3, 4)), rng(1));
    let data = rows(20, 2, &mut source);
    let model = Model { width: Some(Span { low: 1, high: 2 }), ..model(&data, &shapes[0]) };
    let mut draw = |chain: u64| model.draw(&model.draw_widths(&shapes[chain as usize % 3], &mut source), &mut source);
    let starts: Vec<_> = (0..257).map(|chain| (draw(chain), rng(100 + chain))).collect();
    let devices: [&dyn Device; 2] = [&Cpu::<f32>::new(data.clone()), &gpu::open(&data, Variant::Best)];
    for device in devices {
        let target = Target::new(&model, device, 20);
        let elsewhere: Vec<_> =
            Chain::start(target, starts[..3].to_vec()).unwrap().into_iter().map(Elsewhere::new).collect();
        let moved = |batch: &[_]| {
            let mut chains = Chain::start(target, batch.to_vec()).unwrap();
            EVERY_MOVE.into_iter().for_each(|step| drop(apply(step, target, &data.x, &mut chains, &elsewhere, false)));
            chains.into_iter().map(|chain| chain.state).collect::<Vec<_>>()
        };
        let alone: Vec<State> = starts.chunks(1).flat_map(moved).collect();
        assert!(alone.iter().zip(&starts).filter(|(state, start)| **state != start.0).count() > 128);
        assert!(moved(&starts) == alone && moved(&starts[..64]) == alone[..64]);
    }
}

#[test]
fn a_trajectory_that_is_not_a_number_is_rejected_and_counted() {
    let (shape, mut rng) = (shape(2, &[2], 3, 4), rng(2));
    let data = rows(20, 2, &mut rng);
    let (model, device) = (model(&data, &shape), Cpu::<f32>::new(data.clone()));
    let target = Target::new(&model, &device, 20);
    let chain = Chain::start(target, vec![(model.draw(&shape, &mut rng), rng.clone())]).unwrap().remove(0);
    let mut hmc = [Scheme::Collapsed, Scheme::Joint]
        .map(|scheme| Elsewhere::new(chain.clone()).tuned(target, &data.x, scheme, &chain));
    hmc.iter_mut().for_each(|hmc| hmc.log_step = 690.0);
    let mut tuned_chain = TunedChain::new(chain, hmc.into());
    let infos = sweep(target, &mut [&mut tuned_chain], SweepOptions::new(target), &mut rng).unwrap().remove(0);
    assert!(infos.iter().all(|info| info.diverged() && info.energy.is_finite()));
    // Each scheme has a trajectory, two bandwidth proposals and a shift.
    assert_eq!(tuned_chain.counts.proposals(), 8);
    assert_eq!((tuned_chain.counts.failed, tuned_chain.counts.accepted_trajectories), (2, 0));
    assert!(tuned_chain.chain.state.values.iter().all(|value| value.is_finite()));
}

/// The Hamiltonian is the potential plus half a χ² of as many degrees as values move.
#[test]
fn the_energy_is_the_hamiltonian_and_leapfrog_conserves_it_to_second_order() {
    const DRAWS: usize = 400;
    let (data, model, state) = crate::testing::problem(20, &shape(2, &[], 0, 4), 0);
    let device = Cpu::<f64>::new(data.clone());
    let target = Target::new(&model, &device, 20);
    let start = Chain::start_fitted(target, vec![(state, rng(0))]).unwrap().remove(0);
    let hmc = Elsewhere::new(start.clone()).tuned(target, &data.x, Scheme::Collapsed, &start);
    let infos = |step: f64| {
        let chain = |seed: usize| {
            let mut tuned = TunedChain::new(start.clone(), vec![hmc.clone()]);
            tuned.chain.rng = rng(seed as u64);
            tuned.hmc[0].log_step = step.ln();
            tuned
        };
        let mut chains: Vec<_> = (0..DRAWS).map(chain).collect();
        let options = SweepOptions { integration_time: 0.5, max_steps: 1e3, ..SweepOptions::new(target) };
        sweep(target, &mut chains.iter_mut().collect::<Vec<_>>(), options, &mut rng(1)).unwrap().concat()
    };
    let [fine, coarse] = [0.01, 0.04].map(infos);
    let half_size = hmc.mass_matrix.size() as f64 / 2.0;
    let kinetic = fine.iter().map(|info| info.energy - info.outcome.potential).sum::<f64>() / DRAWS as f64;
    assert!((kinetic - half_size).abs() < 4.0 * (half_size / DRAWS as f64).sqrt(), "{kinetic} against {half_size}");
    let [fine, coarse] =
        [fine, coarse].map(|infos| infos.iter().map(|info| info.outcome.energy_error.abs()).sum::<f64>());
    assert!((8.0..32.0).contains(&(coarse / fine)), "{coarse} against {fine}");
}

/// Four tuned chains of one hidden layer.
fn chains(target: Target, x: &Points) -> Vec<TunedChain> {
    let (shape, mut source) = (shape(2, &[2], 3, 4), rng(3));
    let starts = (0..9).map(|chain| (target.model.draw(&shape, &mut source), rng(10 + chain))).collect();
    let mut chains = Chain::start(target, starts).unwrap();
    let elsewhere = Elsewhere::new(chains.remove(0));
    let tuned_chain = |chain| TunedChain {
        hmc: vec![elsewhere.tuned(target, x, Scheme::Collapsed, &chain)],
        chain,
        counts: MoveCounts::default(),
    };
    chains.into_iter().map(tuned_chain).collect()
}

fn iterated(target: Target, mut chains: Vec<TunedChain>, lengths: &mut Stream) -> Vec<TunedChain> {
    sweep(target, &mut chains.iter_mut().collect::<Vec<_>>(), SweepOptions::new(target), lengths).unwrap();
    chains
}

fn states(chains: &[TunedChain]) -> Vec<(&State, usize)> {
    chains.iter().map(|tuned_chain| (&tuned_chain.chain.state, tuned_chain.counts.trajectories)).collect()
}

#[test]
fn two_groups_in_flight_give_the_draws_of_one() {
    let data = rows(20, 2, &mut rng(4));
    let (model, device) = (model(&data, &shape(2, &[2], 3, 4)), gpu::open(&data, Variant::Best));
    let (target, start) = (Target::new(&model, &device, 20), chains(Target::new(&model, &device, 20), &data.x));
    let [one, two] = [1, 3].map(|threads| {
        let work =
            || Ok::<_, crate::Error>((target.device.group_size(8), iterated(target, start.clone(), &mut rng(5))));
        crate::with_threads(Some(threads), work).unwrap()
    });
    assert_eq!((one.0, two.0), (8, 4));
    assert!(
        states(&one.1) == states(&two.1)
            && one.1.iter().any(|tuned_chain| tuned_chain.counts.accepted_trajectories > 0)
    );
}

#[test]
fn an_iteration_in_which_the_gpu_is_lost_is_made_again_on_the_cpu() {
    let data = rows(20, 2, &mut rng(4));
    let (model, cpu) = (model(&data, &shape(2, &[2], 3, 4)), Cpu::<f32>::new(data.clone()));
    let ((gpu, lose), passes) = (gpu::breakable(&data), AtomicUsize::new(0));
    let fuse = |_: &mut _| (passes.fetch_add(1, Ordering::Relaxed) == 10).then(&lose).unwrap_or(());
    let device = Fallback::new(Box::new(Watched::new(gpu, fuse)), Cpu::<f32>::new(data.clone()));
    let start = chains(Target::new(&model, &cpu, 20), &data.x);
    let survived = iterated(Target::new(&model, &device, 20), start.clone(), &mut rng(5));
    assert!(device.failure().is_some());
    // The lost iteration has used up one trajectory's length.
    let lengths = &mut rng(5);
    iterated(Target::new(&model, &cpu, 20), start.clone(), lengths);
    assert!(states(&survived) == states(&iterated(Target::new(&model, &cpu, 20), start, lengths)));
}
