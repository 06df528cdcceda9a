//! Chains that share a batch do not affect each other.

use super::{EVERY_MOVE, apply, tuned};
use crate::compute::Device;
use crate::compute::cpu::Cpu;
use crate::compute::gpu::testing::{self as gpu, Variant};
use crate::model::{Model, Span, State};
use crate::sampler::chain::Chain;
use crate::sampler::ensemble::{Member, Pace, Tally, iterate};
use crate::target::{Mode, Target};
use crate::testing::{model, rng, rows, shape};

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
        let elsewhere = Chain::start(target, starts[..3].to_vec()).unwrap();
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
    let mut dynamics = [Mode::Collapsed, Mode::Joint].map(|mode| tuned(target, &data.x, mode, &chain, &chain));
    dynamics.iter_mut().for_each(|dynamics| dynamics.log_step = 690.0);
    let mut member = Member { chain, dynamics: dynamics.into(), tally: Tally::default() };
    iterate(target, &mut [&mut member], Pace::USUAL, &mut rng).unwrap();
    assert_eq!((member.tally.failed, member.tally.accepted_trajectories), (2, 0));
    assert!(member.chain.state.values.iter().all(|value| value.is_finite()));
}
