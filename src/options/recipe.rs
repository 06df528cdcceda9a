//! A recipe: one way to settle what the options leave open about a member. `fit/recipes.rs` says which a table gets.
//! The serialised forms are part of the run's format.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::tuning::{EnsembleOptions, LengthOptions, LocalOptions, MoveOptions, SearchOptions};
use super::{Effort, Tuning};

/// How a member is to take the response.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ResponseKind {
    /// As the flags and the response's type have it: Bernoulli for two levels, counts with exposures, or else Gaussian noise.
    #[default]
    AsAsked,
    /// Gaussian noise on the logarithm.
    Logarithm,
    /// Gaussian noise on the log odds of a share.
    LogOdds,
    /// Negative binomial or Poisson counts.
    Counts,
    /// Gaussian noise on a yes or no, as 1 or 0. Unlike Bernoulli's likelihood it can have the local component.
    Labels,
    /// Student-t noise.
    HeavyTails,
    /// Noise whose size varies with the inputs.
    VaryingNoise,
}

/// How many knots and rows a member has, and how long its search is. Its chains are short at every size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum MemberSize {
    Small,
    Medium,
    /// The model of the fit's own effort.
    Large,
}

/// What a member is fitted for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Task {
    Stays,
    /// It is only to be judged, and gets new chains if it stays.
    IsTried,
    /// It is judged to choose the recipe of one posterior, whose luck no other member averages out.
    ChoosesRecipe,
}

/// How much of the local component a member has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LocalPart {
    None,
    /// Only the noise's local scale and its tails. Without near neighbours, r could not be told from noise.
    Noise,
    Whole,
}

/// What the linear part is to a member.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LinearRole {
    #[default]
    None,
    /// The deep part fits what it leaves.
    Added,
    /// The deep part is a constant, and its chains only sample the noise.
    Alone,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Recipe {
    #[serde(rename = "observation")]
    pub response: ResponseKind,
    /// The hidden layers, or `None` to leave them to the options.
    pub depth: Option<usize>,
    /// Whether the numeric inputs become their ranks.
    pub ranks: bool,
    /// Whether they go without a transform, so that a line in the user's units stays one.
    #[serde(default)]
    pub keeps_inputs: bool,
    /// Whether the first layer's τ is 1, or 1/d among many inputs, under which an input becomes active on less evidence.
    #[serde(default)]
    pub larger_tau: bool,
    /// Whether its search goes on to look for a composition.
    #[serde(default)]
    pub searches_further: bool,
    #[serde(default)]
    pub linear: LinearRole,
    /// `None` for one posterior, whose chains go on until they converge.
    pub size: Option<MemberSize>,
    /// `None` until held-out rows have said.
    pub local: Option<LocalPart>,
}

impl Recipe {
    /// About the work of one of its members, in those of a small one with a hidden layer.
    pub fn cost(self) -> f64 {
        let of_size = match self.size {
            Some(MemberSize::Small) => 1.0,
            Some(MemberSize::Medium) => 3.0,
            Some(MemberSize::Large) | None => 12.0,
        };
        of_size * if self.linear == LinearRole::Alone { 0.1 } else { [0.4, 1.0, 2.0][self.depth.unwrap_or(1).min(2)] }
    }
}

impl fmt::Display for Recipe {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let has_deep_part = self.linear != LinearRole::Alone;
        let words = [
            self.size.filter(|_| has_deep_part).map(|size| ["small", "medium", "large"][size as usize]),
            self.depth.filter(|_| has_deep_part).map(|depth| ["shallow", "deep", "two hidden layers"][depth.min(2)]),
            [None, Some("linear part"), Some("linear part alone")][self.linear as usize],
            self.searches_further.then_some("further search"),
            self.larger_tau.then_some("larger τ"),
            match self.response {
                ResponseKind::AsAsked => None,
                ResponseKind::Logarithm => Some("logarithm"),
                ResponseKind::LogOdds => Some("log odds"),
                ResponseKind::Counts => Some("counts"),
                ResponseKind::Labels => Some("regression on 0 and 1"),
                ResponseKind::HeavyTails => Some("Student-t noise"),
                ResponseKind::VaryingNoise => Some("varying noise"),
            },
            self.ranks.then_some("ranked inputs"),
            self.local.and_then(|part| [None, Some("local noise"), Some("local component")][part as usize]),
        ];
        formatter.write_str(&words.into_iter().flatten().collect::<Vec<_>>().join(", "))
    }
}

impl MemberSize {
    pub fn larger(self) -> Option<Self> {
        [Self::Medium, Self::Large].get(self as usize).copied()
    }

    /// Its tuning parameters, in a fit whose effort has those of `whole`. A member that does not stay needs only enough draws to be judged.
    pub(super) fn tuning(self, whole: Tuning, task: Task, local: Option<LocalPart>) -> Tuning {
        let quick = Effort::Quick.tuning();
        let EnsembleOptions { chains, epochs, draws, rows, more_rows, .. } = whole.ensemble;
        let more_rows = more_rows[usize::from(local == Some(LocalPart::Whole))];
        // Without any work to spend, warm-up and the draws have their least lengths.
        let short = LengthOptions { work: 0.0, importance_draws: 16, measured_draws: 16, ..quick.length };
        let length = |tried_on: usize| match task != Task::Stays {
            true => LengthOptions {
                chains,
                min_warmup: 6,
                min_draws: 8 / chains,
                subset: Some(tried_on),
                importance_draws: 2,
                ..short
            },
            false => LengthOptions { min_warmup: 4, min_draws: draws, subset: Some(more_rows * tried_on), ..short },
        };
        let [max_steps, wide_max_steps] = match task {
            Task::ChoosesRecipe => [quick.moves.max_steps, quick.search.wide_max_steps],
            Task::Stays | Task::IsTried => [8.0, 7.0],
        };
        // A member that grows keeps its width, so a small one needs the whole of it.
        let search = SearchOptions {
            max_width: whole.search.max_width,
            wide_max_steps,
            deep_chains: chains,
            epochs,
            ..quick.search
        };
        let moves = MoveOptions { max_steps, ..quick.moves };
        let small = Tuning { length: length(rows), moves, search, local: quick.local, ..whole };
        match self {
            Self::Small => small,
            Self::Medium => Tuning {
                length: length(4 * rows),
                search: SearchOptions {
                    first_rows: 2000,
                    window: 8,
                    first_knots: [48, 64],
                    max_knots: [48, 96],
                    final_knots: [[48, 96]; 4],
                    ..search
                },
                local: LocalOptions { rounds: 4, round_rows: 2000, steps: 40, rate: 0.12, ..quick.local },
                ..small
            },
            Self::Large => Tuning {
                length: LengthOptions {
                    min_warmup: 30,
                    min_warmup_on_all_rows: 12,
                    min_draws: 8,
                    subset: None,
                    ..short
                },
                moves: MoveOptions { max_steps: 14.0, ..whole.moves },
                search: SearchOptions { deep_chains: 2, wide_max_steps: 10.0, ..whole.search },
                ..whole
            },
        }
    }
}
