//! Joint draws at new rows, dealt out to a run's members by their weights.

use std::f64::consts::GOLDEN_RATIO;

use super::beyond::Beyond;
use super::hot_deck::Filled;
use super::member::Noisy;
use super::{HELD, Predictor};
use crate::error::{Result, refuse};
use crate::memory;
use crate::stats::dealt;

/// The most joint draws, unless the run has more.
const MAX_DRAWS: usize = 100_000;

impl Predictor<'_> {
    /// Joint posterior draws of f at `x`, by row and draw. They are `count` of the run's draws, evenly spaced over all
    /// its chains, and dealt out to its members by their weights. A draw is the same function in every call with the same `count`. A count has the exposure 1.
    ///
    /// A `count` above the run's draws goes through those again, and each time draws anew what the knots leave open, or the
    /// local component. Every function is then a draw from the posterior, but near the training rows many are nearly alike.
    ///
    /// ```
    /// # let run = dhgp::Run::open("tests/fixtures/format-1/run")?;
    /// # let (here, there) = (vec![0.0; run.inputs().len()], vec![0.5; run.inputs().len()]);
    /// let f = dhgp::Predictor::new(&run, 0.95)?.draws(&[here, there].concat(), 8)?;
    /// let differences: Vec<f64> = f[1].iter().zip(&f[0]).map(|(there, here)| there - here).collect();
    /// assert_eq!(differences.len(), 8);
    /// # Ok::<(), dhgp::Error>(())
    /// ```
    pub fn draws(&self, x: &[f64], count: usize) -> Result<Vec<Vec<f64>>> {
        self.with_hurdle_draws(self.joint_draws(x, count, None)?, |_, stage| stage.draws(x, count))
    }

    /// Those draws with their noise: joint draws of new observations. `given` is as in [`predict_given`](Self::predict_given).
    /// A row's noise follows from its index, which counts from `first_row`.
    pub fn observations(&self, x: &[f64], given: &[f64], count: usize, first_row: usize) -> Result<Vec<Vec<f64>>> {
        self.given_blocks(x, given).map(drop)?;
        let mut rows = self.joint_draws(x, count, Some(Noisy { given, first_row }))?;
        let has_link = self.run().weighted().iter().any(|(_, member)| member.record.model.likelihood.has_link());
        if has_link && self.run().scaling().response_model.event.is_none() {
            rows.iter_mut().flatten().for_each(|y| *y = y.round().max(0.0));
        }
        // The stages have one seed, and must not have one noise.
        let first_row = |stage: usize| first_row.wrapping_add((stage + 1) * (usize::MAX >> 8));
        self.with_hurdle_draws(rows, |stage, own| own.observations(x, &[], count, first_row(stage)))
    }

    fn joint_draws(&self, x: &[f64], count: usize, noisy: Option<Noisy>) -> Result<Vec<Vec<f64>>> {
        let most = self.run().all_draws().max(MAX_DRAWS);
        if !(1..=most).contains(&count) {
            refuse!("--draws must be from 1 to {most}, not {count}");
        }
        let values = (x.len() / self.run().scaling().variables.len()) as f64 * count as f64;
        memory::check("drawing the functions", values, "ask for fewer --draws or rows")?;
        let mut rows = Vec::new();
        let d = self.run().scaling().variables.len();
        for block in self.blocks(x)?.flat_map(|block| block.chunks((HELD / count).max(1) * d)) {
            let filled = Filled::new(self.run(), &self.hot_deck, block);
            let noisy = noisy.map(|Noisy { given, first_row }| Noisy {
                given: given.get(rows.len()..).unwrap_or_default(),
                first_row: first_row + rows.len(),
            });
            let (mut own, beyond) =
                (self.dealt_draws(&filled, &self.run().weights(), count, noisy)?, self.beyond(&filled.typical));
            for kind in (0..2).filter(|&kind| beyond.iter().any(|own| own.kind == kind && own.share > 0.0)) {
                let others = self.dealt_draws(&filled, &self.beyond_weights[kind], count, noisy)?;
                for ((row, other), Beyond { share, .. }) in
                    own.iter_mut().zip(others).zip(&beyond).filter(|own| own.1.kind == kind)
                {
                    let goes_over = |&draw: &usize| (draw as f64 * GOLDEN_RATIO).fract() < *share;
                    (0..count).filter(goes_over).for_each(|draw| row[draw] = other[draw]);
                }
            }
            rows.extend(own);
        }
        Ok(rows)
    }

    /// So many joint draws by row and draw, from the members by their `weights`.
    fn dealt_draws(
        &self,
        filled: &Filled,
        weights: &[f64],
        count: usize,
        noisy: Option<Noisy>,
    ) -> Result<Vec<Vec<f64>>> {
        let owners = dealt(weights, count);
        let mut rows = vec![vec![0.0; count]; filled.typical.len() / self.run().scaling().variables.len()];
        for (index, (_, member)) in self.members.iter().enumerate().filter(|(index, _)| owners.contains(index)) {
            let places: Vec<usize> = (0..count).filter(|&draw| owners[draw] == index).collect();
            for (row, own) in rows.iter_mut().zip(member.joint_draws(filled, places.len(), noisy)?) {
                places.iter().zip(own).for_each(|(&place, value)| row[place] = value);
            }
        }
        Ok(rows)
    }
}
