//! The held-out rows, and how each recipe predicted them. The serialised forms are part of the format.

use serde::{Deserialize, Serialize};

use super::{Pattern, Validation};
use crate::options::Recipe;

/// How a held-out row was predicted, in the response's units.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[serde(from = "[f64; 4]", into = "[f64; 4]")]
pub struct Forecast {
    pub mean: f64,
    /// That of the row's response, or its log probability.
    pub log_density: f64,
    /// The probabilities of a smaller response, and of one that is no larger.
    pub cdfs: [f64; 2],
}

impl From<[f64; 4]> for Forecast {
    fn from([mean, log_density, below, up_to]: [f64; 4]) -> Self {
        Self { mean, log_density, cdfs: [below, up_to] }
    }
}

impl From<Forecast> for [f64; 4] {
    fn from(Forecast { mean, log_density, cdfs: [below, up_to] }: Forecast) -> Self {
        [mean, log_density, below, up_to]
    }
}

/// A row that was predicted by members which had not seen it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct HeldOut {
    /// Its index in the table, and among the rows of the file.
    pub row: usize,
    pub place: usize,
    /// Its response, as predictions count it.
    pub y: f64,
    pub weight: f64,
    /// Rows that share this are not independent: they are copies, or of one block.
    pub cluster: usize,
}

/// The figures of a linear model on held-out rows.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct LineScore {
    /// Where those rows begin among the stack's, and their number.
    pub first: usize,
    pub rows: usize,
    pub rmse: f64,
    pub log_density: f64,
}

/// A recipe's record. Its members share its weight equally.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Entry {
    pub recipe: Recipe,
    pub weight: f64,
    /// One for each held-out row.
    pub forecasts: Vec<Forecast>,
    /// Whether its local component explained much of those rows that its deep fit missed.
    #[serde(default)]
    pub leaves_structure: bool,
    /// One for each of the later rows, unless it has not predicted those.
    #[serde(default)]
    pub ahead: Vec<Forecast>,
    /// Its weight for rows after the last time, and for rows beyond an input's range. Where all entries have 0, the usual weights hold.
    #[serde(default)]
    pub beyond: [f64; 2],
}

impl Entry {
    /// How much it is needed. Far rows are few, and take few members.
    pub fn claim(&self) -> f64 {
        self.weight.max(self.beyond[0]).max(0.2 * self.beyond[1])
    }
}

/// What a fit with folds does next.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Round {
    /// Tries the recipes that suit the response's type.
    #[default]
    Recipes,
    /// Tries other kinds of noise, where the errors point to them, a larger τ, and the linear part beside a deep one.
    Noise,
    /// Tries the best recipe at a larger size.
    Growth,
    /// Searches further for a composition, where the leading member leaves structure behind.
    Composition,
    /// Likewise tries a second hidden layer.
    Layers,
    /// Has the recipes that are left predict the last spans of time.
    Ahead,
    /// Fits the recipes that are left without further folds.
    Folds,
    /// Gives each member the rows that it has not seen.
    TakeIn,
    Done,
}

/// What the held-out rows say of the weighted mixture.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Figures {
    pub validation: Option<Validation>,
    pub patterns: Vec<Pattern>,
    /// The mixture's prediction of each held-out row, under weights that were chosen without it.
    pub forecasts: Vec<Forecast>,
    /// The inputs of the first of those rows, row after row and in the user's units.
    pub inputs: Vec<f64>,
    /// The standard error of the predicted mean over independent members, as a share of `sd`. `None` for a lone member.
    pub mc_error: Option<f64>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Stack {
    /// Whether the run is the mixture of its entries. Otherwise they only chose the recipe of its one posterior.
    pub is_ensemble: bool,
    pub round: Round,
    /// The folds whose rows are among the held-out ones.
    pub folds: usize,
    /// Whether the responses may be counts, so that each forecast is a probability and no density.
    pub has_counts: bool,
    pub rows: Vec<HeldOut>,
    pub entries: Vec<Entry>,
    /// The variable that is an ensemble's time, and the rows of its last spans. Their cluster is their span.
    #[serde(default)]
    pub time: Option<usize>,
    #[serde(default)]
    pub later_rows: Vec<HeldOut>,
    /// Whether the held-out rows showed no fault in a linear part alone, when it was last among the entries.
    #[serde(default)]
    pub is_linear: bool,
    /// How the best linear part alone predicted the first round's rows.
    #[serde(default)]
    pub line: Option<LineScore>,
    /// The members that have been fitted, those that were dropped included.
    pub fitted: usize,
    /// The `--seed` and the `--model-seed` of its fit, or of each that was merged.
    pub seeds: Vec<[u64; 2]>,
    /// The table's rows when the members were searched for.
    pub searched_rows: usize,
    /// Whether a shallow member of the first round explained most of the response, which then holds no hard composition.
    #[serde(default)]
    pub is_smooth: bool,
    /// Whether the time limit left out a round, or shortened one.
    pub cut_short: bool,
    pub figures: Figures,
}

impl Stack {
    /// The entry of a member of this recipe. One posterior has only one, whatever its size.
    pub fn entry(&self, recipe: Option<Recipe>) -> &Entry {
        self.entries.iter().find(|entry| Some(entry.recipe) == recipe).unwrap_or(&self.entries[0])
    }

    /// The record of one posterior of this recipe.
    pub fn only(&self, recipe: Option<Recipe>) -> Self {
        let own = self.entry(recipe);
        Self {
            is_ensemble: false,
            round: Round::Done,
            entries: vec![Entry { weight: 1.0, ..own.clone() }],
            ..self.clone()
        }
    }

    /// Whether its parts fit each other and a table of so many `variables`, as those of a damaged run may not.
    pub fn is_whole(&self, variables: usize) -> bool {
        let mut lengths = self.entries.iter().map(|entry| &entry.forecasts).chain([&self.figures.forecasts]);
        lengths.all(|forecasts| forecasts.len() == self.rows.len())
            && !(self.rows.is_empty() || self.entries.is_empty())
            && self.entries.iter().all(|entry| [0, self.later_rows.len()].contains(&entry.ahead.len()))
            && self.time.is_none_or(|time| time < variables)
            && self.figures.inputs.len().is_multiple_of(variables)
            && self.figures.patterns.iter().all(|pattern| pattern.input < variables)
    }
}
