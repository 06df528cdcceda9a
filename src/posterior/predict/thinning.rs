//! Which of a run's draws a prediction uses.
//!
//! Kernel herding (Chen, Welling and Smola, 2010) picks draws whose means and variances at the probe rows match those of
//! all the draws. Probes that it has not seen say how many it takes.

use std::iter::successors;

use faer::Mat;
use rayon::prelude::*;

use super::herding::herded;
use crate::data::Points;
use crate::density::{Factored, Sensitivity};
use crate::error::Result;
use crate::linalg::add_scaled;
use crate::posterior::{factored, few_draws, thinned};
use crate::stats::{mean, variance};
use crate::store::Member;

/// The fewest draws, where the run has them. They give f's sd to about 10%.
pub const MIN_DRAWS: usize = 48;
/// The members of an ensemble share those out by their weights, down to this many each.
const MIN_MEMBER_DRAWS: usize = 4;
/// A long run is asked for precision, so it keeps one draw in this many. The probes do not show the rare
/// rough draws that carry much of the variance between a small table's rows.
const MAX_THINNING: usize = 25;
/// Herding chooses among about this many evenly spaced draws. More than `MAX_HERDED` are evenly spaced themselves.
const CANDIDATES: usize = 2000;
const MAX_HERDED: usize = 200;
/// The root mean square error that thinning may add to a mean, in standard deviations of a new observation and of f.
const Y_ERROR: f64 = 0.03;
const F_ERROR: f64 = 0.125;
/// The strata are made of one draw in so many, if that gives this many.
const SCANNED_THINNING: usize = 10;
const MIN_SCANNED: usize = 24;
/// One probe in so many is held out.
const HELD_OUT: usize = 4;
/// The weight of matching the variances, beside the means. Without it herding favours outlying draws.
const VARIANCE_WEIGHT: f64 = 0.3;

pub struct Thinning {
    /// In rising order.
    pub draws: Vec<usize>,
    /// The error that it adds to a mean, in standard deviations of f.
    pub error: f64,
}

impl Thinning {
    /// The members' errors are independent, so one of less `weight` may have a larger one.
    pub fn of(member: &Member, weight: f64) -> Self {
        let noise = member.states.iter().map(|state| member.record.model.noise_sd(state).powi(2));
        Self::new(&member.probes, member.record.chains, mean(&noise.collect::<Vec<_>>()), weight)
    }

    /// From f by draw and probe, and the variance of the noise.
    fn new(values: &[Vec<f64>], chains: usize, noise: f64, weight: f64) -> Self {
        let probes: Vec<Probe> = (0..values[0].len()).filter_map(|at| Probe::new(values, at, noise)).collect();
        let held_out: Vec<&Probe> = probes.iter().step_by(HELD_OUT).collect();
        let seen: Vec<&Probe> = probes.chunks(HELD_OUT).flat_map(|some| &some[1..]).collect();
        let choose = |probes: &[&Probe], count: usize| match count <= MAX_HERDED {
            true => {
                let candidates = thinned(values.len(), chains, CANDIDATES);
                let feature = |i: usize, j: usize| probes[j / 2].features(candidates[i])[j % 2];
                let chosen = herded(&Mat::from_fn(candidates.len(), 2 * probes.len(), feature), count);
                chosen.into_iter().map(|index| candidates[index]).collect()
            }
            false => thinned(values.len(), chains, count),
        };
        let least = ((weight * least_draws(values.len()) as f64).round() as usize).max(MIN_MEMBER_DRAWS);
        let counts = successors(Some(least), |count| Some(count * 4 / 3));
        for count in counts.take_while(|&count| count < values.len() && !seen.is_empty()) {
            let [error, y_error] = errors(&held_out, &choose(&seen, count));
            if weight.sqrt() * error <= F_ERROR && weight.sqrt() * y_error <= Y_ERROR {
                return Self { draws: choose(&probes.iter().collect::<Vec<_>>(), count), error };
            }
        }
        Self { draws: (0..values.len()).collect(), error: 0.0 }
    }
}

/// The fewest of so many draws that a prediction uses, if there are as many.
pub fn least_draws(total: usize) -> usize {
    (total / MAX_THINNING).max(MIN_DRAWS)
}

/// Up to `count` draws that stand for all in the Nyström variance, with their weights. A rare stretch of rough draws can carry most
/// of that variance, so a long run is cut into strata by its size at the probes, which are the smaller the larger it is.
pub fn stratified(member: &Member, count: usize) -> Result<Vec<(f64, Factored)>> {
    let total = member.states.len();
    if total / SCANNED_THINNING < MIN_SCANNED {
        let draws = few_draws(member, count)?;
        let weight = 1.0 / draws.len() as f64;
        return Ok(draws.into_iter().map(|draw| (weight, draw)).collect());
    }
    let probes = Points::from_rows(&member.record.probe_rows, member.record.scaling.inputs.len());
    let size = |draw: usize| {
        let own = factored(member, draw)?;
        let variances = Sensitivity::new(&own, &probes).nystrom_parts(&own, |_| 0.0);
        Ok((mean(&Vec::from_iter(variances.iter().map(|own| own[0].clamp(1e-300, 1.0)))), draw))
    };
    let scanned = thinned(total, member.record.chains, total / SCANNED_THINNING);
    let mut sizes: Vec<(f64, usize)> = scanned.into_par_iter().map(size).collect::<Result<_>>()?;
    sizes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (whole, mut so_far) = (sizes.iter().map(|own| own.0.sqrt()).sum::<f64>(), 0.0);
    let mut strata = vec![Vec::new(); count];
    for &own in &sizes {
        strata[((so_far / whole * count as f64) as usize).min(count - 1)].push(own);
        so_far += own.0.sqrt();
    }
    let typical = |stratum: &Vec<(f64, usize)>| {
        let centre = mean(&Vec::from_iter(stratum.iter().map(|own| own.0)));
        let &(_, draw) = stratum.iter().min_by(|a, b| (a.0 - centre).abs().total_cmp(&(b.0 - centre).abs()))?;
        Some(factored(member, draw).map(|draw| (stratum.len() as f64 / sizes.len() as f64, draw)))
    };
    strata.iter().filter_map(typical).collect()
}

struct Probe {
    /// f's standard score in each draw.
    scores: Vec<f64>,
    /// f's share of the variance of a new observation.
    share: f64,
}

impl Probe {
    /// `None` where f never moves, as on the clip.
    fn new(values: &[Vec<f64>], at: usize, noise: f64) -> Option<Self> {
        let values: Vec<f64> = values.iter().map(|draw| draw[at]).collect();
        let centre = mean(&values);
        let own = variance(&values);
        let scores = values.iter().map(|value| (value - centre) / own.sqrt()).collect();
        values.iter().any(|&value| value != values[0]).then_some(Self { scores, share: own / (own + noise) })
    }

    /// Both are 0 on average over the draws.
    fn features(&self, draw: usize) -> [f64; 2] {
        [self.scores[draw], VARIANCE_WEIGHT * (self.scores[draw].powi(2) - 1.0)]
    }
}

/// The root mean square error of the mean of some `draws`, in standard deviations of f and of a new observation.
fn errors(probes: &[&Probe], draws: &[usize]) -> [f64; 2] {
    let mut squares = [0.0; 2];
    for probe in probes {
        let gap = draws.iter().map(|&draw| probe.scores[draw]).sum::<f64>() / draws.len() as f64;
        add_scaled(&mut squares, gap * gap / probes.len() as f64, &[1.0, probe.share]);
    }
    squares.map(f64::sqrt)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::linalg::dot;
    use crate::model::normal;
    use crate::testing::rng;

    /// 1,000 draws at 64 probes and 200 other rows, of a linear model with so many parameters.
    fn draws(parameters: usize) -> Vec<Vec<f64>> {
        let rng = &mut rng(0);
        let mut vectors = |count: usize, scale: f64| -> Vec<Vec<f64>> {
            (0..count).map(|_| (0..parameters).map(|_| scale * normal(rng)).collect()).collect()
        };
        let rows = vectors(264, (parameters as f64).powf(-0.5));
        vectors(1000, 1.0).iter().map(|draw| rows.iter().map(|row| dot(row, draw)).collect()).collect()
    }

    #[test]
    fn a_simple_posterior_takes_few_draws_and_any_keeps_its_moments_at_other_rows() {
        for (parameters, counts) in [(8, 48..=64), (300, 100..=1000)] {
            let values = draws(parameters);
            let at_probes: Vec<Vec<f64>> = values.iter().map(|draw| draw[..64].to_vec()).collect();
            let Thinning { draws, .. } = Thinning::new(&at_probes, 4, 4.0, 1.0);
            assert!(counts.contains(&draws.len()) && draws.is_sorted_by(|a, b| a < b), "{}", draws.len());
            let others: Vec<Probe> = (64..264).filter_map(|at| Probe::new(&values, at, 4.0)).collect();
            // 48 draws at random would be off by 0.065. Sixteen probes give the error to about a fifth.
            assert!(errors(&others.iter().collect::<Vec<_>>(), &draws)[1] < 1.5 * Y_ERROR, "{parameters}");
            let sd = |probe: &Probe| variance(&draws.iter().map(|&draw| probe.scores[draw]).collect::<Vec<_>>()).sqrt();
            assert!((mean(&others.iter().map(sd).collect::<Vec<_>>()) - 1.0).abs() < 0.05, "{parameters}");
        }
    }

    #[test]
    fn probes_that_never_move_rule_out_no_draw() {
        assert_eq!(Thinning::new(&vec![vec![0.3; 64]; 100], 4, 1.0, 1.0).draws.len(), 100);
    }
}
