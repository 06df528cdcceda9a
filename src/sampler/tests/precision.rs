//! What gradients in split floats do to real trajectories. benches/trajectories.py runs it.

use std::sync::Arc;

use crate::compute::cpu::Cpu;
use crate::compute::gpu::{Card, adapters};
use crate::compute::{Device, Routed};
use crate::density::{Evaluated, Job, Scheme, Target};
use crate::fit::reopened;
use crate::linalg::dot;
use crate::options::Arithmetic;
use crate::sampler::moves::hmc::propose;
use crate::sampler::partners::Partners;
use crate::sampler::sweep::{SweepOptions, TunedChain};
use crate::store::Run;
use crate::testing::rng;

const TRAJECTORIES: usize = 20;
/// In nats.
const TOLERANCE: f64 = 0.3;
/// A trajectory with a larger energy error has diverged. It magnifies any rounding, and is rejected in every arithmetic.
const DIVERGENT: f64 = 1000.0;

/// The log acceptance ratio of one trajectory with the `target`'s gradients and conditionals, less the last clip's part.
/// The densities are the `precise`'s.
fn energy_error(precise: Target, target: Target, tuned_chain: &TunedChain, seed: u64) -> f64 {
    let start = &tuned_chain.chain.state;
    let scores = precise.evaluate(Scheme::Collapsed, &[Job::new(start, None)]).unwrap().remove(0).unwrap();
    let scores = scores.conditional.unwrap().scores(start.whitened(&start.shape.last()));
    let collapsed = |job: Job| {
        let Evaluated { mut factored, conditional } = target.evaluate(Scheme::Collapsed, &[job]).unwrap().remove(0)?;
        let ((mut state, log_jacobian), conditional) = (factored.to_whitened(job.state), conditional?);
        let whitened = conditional.at_scores(&scores);
        factored.set_last(&whitened);
        state.values[state.shape.last().whitened].copy_from_slice(&whitened);
        let density = precise.densities(&[Some((&state, &factored.network))]).unwrap()[0]?;
        Some(density.total() - density.clip + log_jacobian - conditional.log_density(&whitened))
    };
    let chain = &mut tuned_chain.chain.clone();
    chain.rng = rng(seed);
    let steps = (SweepOptions::new(target).integration_time / tuned_chain.hmc[0].log_step.exp())
        .min(SweepOptions::new(target).max_steps)
        .ceil() as usize;
    let ends = propose(target, Scheme::Collapsed, &mut [chain], &[&tuned_chain.hmc[0]], &[steps], false);
    let error = ends.unwrap().ends.remove(0).and_then(|end| {
        Some(
            end.log_ratio + collapsed(Job::new(&end.state, None).non_centred(end.sites))?
                - collapsed(Job::new(start, None))?,
        )
    });
    error.unwrap_or(f64::NEG_INFINITY)
}

/// The length under the mass matrix of the gradient's error.
fn force_error(precise: Target, target: Target, TunedChain { chain, hmc, .. }: &TunedChain) -> f64 {
    let (scored, mut error) =
        (chain.factored.to_non_centred(&chain.state, &hmc[0].sites).0, vec![0.0; hmc[0].mass_matrix.size()]);
    for (target, sign) in [(precise, -1.0), (target, 1.0)] {
        let gradients =
            target.gradients(Scheme::Collapsed, &[Job::new(&scored, None).non_centred(&hmc[0].sites)]).unwrap();
        hmc[0].mass_matrix.kick(&mut error, sign, &gradients[0].as_ref().unwrap().values);
    }
    dot(&error, &error).sqrt()
}

#[test]
#[ignore = "needs a fit that takes minutes; benches/run trajectories makes one"]
fn trajectories_without_float64_end_as_those_with_it() {
    let run = Run::open(std::env::var("DHGP_RUN").expect("DHGP_RUN names a run folder")).unwrap();
    let (data, snapshot) = reopened(&run).unwrap();
    let data = Arc::new(data);
    let cpu = Routed::cpu(&data);
    let precise = Target::new(&run.leader().record.model, &cpu, data.y.len());
    let mut mixture = snapshot.restore(precise).unwrap();
    let shaders = Card::open(&adapters()[0], Arithmetic::F32, &|| false).unwrap();
    assert!(shaders.fault.is_none());
    let devices: [&dyn Device; 2] = [&shaders.load(&data).unwrap(), &Cpu::<f32>::new(data.clone())];
    let targets = devices.map(|device| Target { device, ..precise });
    let (mut starts, chains) = (Vec::new(), mixture.chains[0].len());
    for seed in 0..2 * TRAJECTORIES {
        if seed % chains == 0 {
            mixture.iterate(precise, None, &Partners::new(&data.x)).unwrap();
        }
        let tuned_chain = &mixture.chains[0][seed % chains];
        let expected = energy_error(precise, precise, tuned_chain, seed as u64);
        println!("energy error in float64: {expected:.3}");
        starts.extend((expected.abs() < DIVERGENT).then(|| (tuned_chain.clone(), seed as u64, expected)));
        if starts.len() == TRAJECTORIES {
            break;
        }
    }
    assert_eq!(starts.len(), TRAJECTORIES, "most trajectories diverge");
    let mut squares = [0.0; 2];
    println!(
        "energy error in float64; then for the shaders and for float32, its change and the first gradient's error"
    );
    for (tuned_chain, seed, expected) in &starts {
        let gaps = targets.map(|target| energy_error(precise, target, tuned_chain, *seed) - expected);
        let gradients = targets.map(|target| force_error(precise, target, tuned_chain));
        println!("{expected:10.3} {:10.4} {:8.4} {:10.2} {:8.2}", gaps[0], gradients[0], gaps[1], gradients[1]);
        squares.iter_mut().zip(gaps).for_each(|(sum, gap)| *sum += gap * gap / TRAJECTORIES as f64);
    }
    let [split, single] = squares.map(f64::sqrt);
    println!("root mean square of the change, in nats: {split:.4} in the shaders, and {single:.2} in float32");
    assert!(split < TOLERANCE && single > TOLERANCE);
}
