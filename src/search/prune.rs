//! Finds the hidden nodes that a state of depth 1 can do without.

use crate::density::{Job, Scheme, Target};
use crate::error::Result;
use crate::model::{Model, State};
use crate::sampler::mask::InclusionMask;

/// The state, and then with ever fewer nodes, down to one. Each step drops the node that is missed least once the last
/// node has been fitted again. With each state comes its collapsed log likelihood, up to a constant.
pub fn pruned(target: Target, state: &State) -> Result<Vec<(State, f64)>> {
    let mut steps = Vec::new();
    let mut rivals = vec![state.clone()];
    while !rivals.is_empty() {
        let jobs: Vec<_> = rivals.iter().map(|state| Job::new(state, None)).collect();
        let evaluated = target.evaluate(Scheme::Collapsed, &jobs)?;
        let fits = evaluated.into_iter().map(|evaluated| Some(evaluated?.conditional?.log_evidence()));
        let fitted = rivals.into_iter().zip(fits).filter_map(|(state, fit)| Some((state, fit?)));
        let Some((best, fit)) = fitted.max_by(|a, b| a.1.total_cmp(&b.1)) else { break };
        let width = best.shape.widths[0];
        rivals = (0..width).filter(|_| width > 1).map(|node| without(target.model, &best, node)).collect();
        steps.push((best, fit));
    }
    Ok(steps)
}

fn without(model: &Model, state: &State, node: usize) -> State {
    let mask = InclusionMask::first(model, &state.shape);
    mask.flipped(0, node).select(&mask.saturate(state))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::compute::Routed;
    use crate::testing::fitted;

    #[test]
    fn spare_nodes_go_first_and_cost_next_to_nothing() {
        let (data, model, state) = fitted(500, 8, 1e-4);
        let steps = pruned(Target::new(&model, &Routed::cpu(&data), 500), &state).unwrap();
        let losses: Vec<f64> = steps.iter().map(|(_, fit)| steps[0].1 - fit).collect();
        assert!(losses.len() == 4 && losses[2].abs() < 1.0 && losses[3] > 20.0, "{losses:?}");
        let hidden = ..state.shape.slot(0, 1).whitened.end;
        assert_eq!(steps[2].0.values[hidden], state.values[hidden]);
    }
}
