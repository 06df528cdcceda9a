//! The three efforts, and the tuning parameters that set them apart.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Tuning;
use super::tuning::{EnsembleOptions, InterpolationOptions, LengthOptions, LocalOptions, MoveOptions, SearchOptions};

/// How much work a fit does. The work is counted, not timed, so a seed repeats the fit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Effort {
    /// An answer in seconds: a few small members, on a part of a large table.
    Quick,
    /// More members and larger ones, while held-out rows gain by them. One posterior goes on until it has converged, or is
    /// [stable](crate::Summary::stable) with convergence out of reach.
    #[default]
    Normal,
    /// A longer search, more knots, and several times the work.
    Thorough,
}

impl Effort {
    pub(crate) fn tuning(self) -> Tuning {
        let Tuning { length, moves, search, local, interpolation, ensemble, .. } = Tuning::DEFAULT;
        match self {
            Self::Quick => Tuning {
                length: LengthOptions {
                    work: 0.004,
                    chains: 2,
                    warmup_share: 0.4,
                    narrow_warmup_share: 0.4,
                    min_warmup: 8,
                    min_warmup_on_all_rows: 4,
                    min_draws: 8,
                    unconverged_share: Some(1.0),
                    subset: Some(1000),
                    importance_draws: 24,
                    measured_draws: 24,
                },
                ensemble: EnsembleOptions {
                    first_rows: 50,
                    recipes: 3,
                    chains: 1,
                    epochs: 3,
                    draws: 4,
                    more_rows: [1, 1],
                    tries_noises: false,
                    grows: false,
                    fold_work: 0.0,
                    members: 4,
                    ..ensemble
                },
                moves: MoveOptions { max_steps: 12.0, ..moves },
                search: SearchOptions {
                    first_rows: 1000,
                    max_narrow: 0,
                    wide_max_steps: 10.0,
                    pilot_knots: 48,
                    pilot_iterations: 12,
                    shallow_chains: 1,
                    deep_chains: 2,
                    epochs: 2,
                    window: 6,
                    first_knots: [32, 48],
                    max_knots: [32, 64],
                    final_knots: [[32, 64]; 4],
                    max_width: 6,
                    grows: false,
                    ..search
                },
                local: LocalOptions {
                    training_neighbours: 16,
                    max_rows: 6000,
                    rounds: 3,
                    round_rows: 1000,
                    steps: 30,
                    noise_rounds: 1,
                    batch: 64,
                    rate: 0.15,
                    importance_pairs: 2048,
                    ..local
                },
                interpolation: InterpolationOptions { max_rows: 300, deep_rows: [10, 150], ..interpolation },
                ..Tuning::DEFAULT
            },
            Self::Normal => Tuning::DEFAULT,
            Self::Thorough => Tuning {
                length: LengthOptions {
                    work: 3.0,
                    warmup_share: 0.15,
                    narrow_warmup_share: 0.15,
                    min_warmup: 60,
                    min_draws: 60,
                    importance_draws: 400,
                    measured_draws: 400,
                    unconverged_share: None,
                    ..length
                },
                ensemble: EnsembleOptions {
                    first_rows: 1000,
                    growth_errors: 0.0,
                    clean_error: 0.5,
                    fold_work: 60.0,
                    members: 16,
                    ..ensemble
                },
                search: SearchOptions {
                    max_rows: 16_000,
                    max_narrow: usize::MAX,
                    pilot_iterations: 40,
                    epochs: 4,
                    window: 10,
                    max_knots: [64, 128],
                    final_knots: [[96, 192], [96, 192], [64, 128], [128, 256]],
                    narrow_epochs: 0,
                    ..search
                },
                interpolation: InterpolationOptions { max_rows: 1000, deep_rows: [10, 500], ..interpolation },
                ..Tuning::DEFAULT
            },
        }
    }

    /// Its tuning parameters, with those that a JSON object names replaced.
    pub(super) fn tuning_with(self, json: &str) -> serde_json::Result<Tuning> {
        let mut all = serde_json::to_value(self.tuning())?;
        replace(&mut all, serde_json::from_str(json)?);
        serde_json::from_value(all)
    }
}

fn replace(old: &mut Value, new: Value) {
    match (old, new) {
        (Value::Object(old), Value::Object(new)) => {
            new.into_iter().for_each(|(key, new)| replace(old.entry(key).or_insert(Value::Null), new));
        }
        (old, new) => *old = new,
    }
}
