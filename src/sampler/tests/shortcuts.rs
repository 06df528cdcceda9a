//! What the gradients' shortcuts cost in acceptance.

use crate::compute::cpu::Cpu;
use crate::compute::{Network, Precision};
use crate::density::Target;
use crate::sampler::chain::Chain;
use crate::sampler::sweep::{SweepOptions, TunedChain, sweep};
use crate::sampler::warmup::{Warmup, schedule::schedule};
use crate::stats::{mean, variance};
use crate::testing::{Watched, fitted, rng};

/// Makes the same trajectories from the same states, with each shortcut and without it.
#[test]
fn float16_rows_and_flat_nodes_cost_little_acceptance() {
    const ROWS: usize = 1000;
    let (data, model, state) = fitted(ROWS, 20, 1e-3);
    let (cpu, lengths) = (|| Cpu::<f32>::new(data.clone()), &mut rng(0));
    let (usual, phases) = (cpu(), schedule(&Default::default(), ROWS, ROWS, 64, 60));
    let target = Target::new(&model, &usual, ROWS);
    let mut warmup = Warmup::new(target, &data, vec![(state.clone(), rng(1)), (state, rng(2))], &phases, None).unwrap();
    phases.into_iter().for_each(|phase| warmup.step(target, phase, lengths).unwrap());
    let mut chains = warmup.finish(target).unwrap();

    let hooks: [fn(&mut Network); 3] = [
        |_| {},
        |Network { shortcuts, .. }| {
            if shortcuts.precision == Precision::HalfRows {
                shortcuts.precision = Precision::Single;
            }
        },
        |network| network.shortcuts.flat.clear(),
    ];
    let (devices, mut odds) = (hooks.map(|hook| Watched::new(cpu(), hook)), [const { Vec::new() }; 3]);
    for _ in 0..40 {
        let starts: Vec<_> =
            chains.iter().map(|TunedChain { chain, .. }| (chain.state.clone(), chain.rng.clone())).collect();
        let (tuned, seed) = (chains.clone(), lengths.clone());
        for (device, odds) in devices.iter().zip(&mut odds) {
            let target = Target::new(&model, device, ROWS);
            let restarted = Chain::start(target, starts.clone()).unwrap().into_iter().zip(tuned.clone());
            (chains, *lengths) =
                (restarted.map(|(chain, tuned_chain)| TunedChain { chain, ..tuned_chain }).collect(), seed.clone());
            let outcomes =
                sweep(target, &mut chains.iter_mut().collect::<Vec<_>>(), SweepOptions::new(target), lengths).unwrap();
            odds.extend(outcomes.iter().map(|outcomes| (-outcomes[0].outcome.energy_error).exp().min(1.0)));
        }
    }
    assert!(mean(&odds[0]) > 0.5);
    for (name, without) in ["float16 rows", "flat nodes"].into_iter().zip(&odds[1..]) {
        let costs: Vec<f64> = without.iter().zip(&odds[0]).map(|(without, with)| without - with).collect();
        let error = (variance(&costs) / costs.len() as f64).sqrt();
        println!("{name} cost {:.4} ± {error:.4} of an acceptance of {:.3}", mean(&costs), mean(without));
        assert!(error > 0.0 && mean(&costs) < 0.02 + 3.0 * error, "{name}");
    }
}
