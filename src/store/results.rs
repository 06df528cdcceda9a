//! What a fit works out besides its draws: the sampler's statistics, and what takes the whole table.

use serde::{Deserialize, Serialize};

/// How the sampler came to one draw.
#[derive(Clone, Copy, Debug)]
pub struct DrawStats {
    pub log_density: f64,
    /// The gradients that its iteration took.
    pub gradients: f64,
    /// The mean acceptance probability of the iteration's trajectories. In format 1, the share that were accepted.
    pub acceptance: f64,
    /// How many of them diverged. In format 1, the proposals that were not numbers.
    pub divergences: f64,
    /// The Hamiltonian after the collapsed trajectory. NaN in format 1.
    pub energy: f64,
    /// Its change along that trajectory, accepted or not. NaN in format 1.
    pub energy_error: f64,
}

impl DrawStats {
    /// Whether the draw was made by a version that notes energies and divergences.
    pub fn has_energy(&self) -> bool {
        !self.energy_error.is_nan()
    }
}

/// How well held-out rows are predicted, or in a fit without folds each row when it is left out, in the response's units.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Validation {
    /// The rows that were checked: all of a small table, and a random part of a large one.
    pub rows: usize,
    /// The root mean square error.
    pub rmse: f64,
    /// 1 − the mean square error over that of predicting a constant.
    pub r2: f64,
    /// The standard error of `r2`.
    pub r2_error: f64,
    /// The share of the responses within their 95% interval.
    pub coverage: f64,
    /// The mean log predictive density.
    pub log_density: f64,
    /// The share of the rows whose Pareto shape is too large for the draws. Their figures tend to be too good.
    pub unreliable: f64,
    /// The skewness of the errors, each over its predicted standard deviation.
    pub skewness: f64,
    /// Their excess kurtosis; 0 for a Gaussian.
    pub excess_kurtosis: f64,
    /// The row with the largest such standardised error, counted from 1 without the header.
    pub worst_row: usize,
    /// Its error, in predicted standard deviations.
    pub worst_score: f64,
    /// The root mean Nyström variance of f at these rows: what the knots do not explain.
    pub left_over_sd: f64,
    /// The root mean of the part of that variance which is the jitter's.
    #[serde(default)]
    pub jitter_sd: f64,
    /// The share of that part which predictions leave out.
    #[serde(default)]
    pub discounted: f64,
    /// The standard deviation of the response at these rows.
    pub response_sd: f64,
    /// For a response of two levels, the area under the ROC curve.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub auc: Option<f64>,
    /// Under a link, a logarithm or Student-t noise: what stands for `rmse` and `response_sd` on that scale, which `left_over_sd` is on too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub link_scale: Option<[f64; 2]>,
    /// If the fit interpolates: the factor on the variance between its rows that makes the left-out rows' intervals hold.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inflation: Option<f64>,
    /// If an ensemble's table has a time: the same figures of its last spans, each predicted from the rows before it.
    #[serde(default)]
    pub ahead: Option<Box<Validation>>,
}

/// A response that is far from the fit.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Outlier {
    /// Its row, counted from 1 without the header.
    pub row: usize,
    /// The response.
    pub value: f64,
    /// The fit's mean there.
    pub expected: f64,
}

/// The cross-validated rows, on the model's scale; but responses under a link are as they are. A run may have none.
#[derive(Clone, Debug, Default)]
pub struct Excerpt {
    /// The inputs of the first of them, row after row.
    pub rows: Vec<f64>,
    pub checks: Vec<LooCheck>,
    /// The same rows in the user's units. A short member has none, and neither has a run of format 1 or 2.
    pub left_out: Vec<LeftOut>,
}

/// How probable a row's response is under the posterior of the others.
#[derive(Clone, Copy, Debug)]
pub struct LeftOut {
    /// Its index among the rows of the file.
    pub place: usize,
    pub y: f64,
    pub weight: f64,
    pub log_density: f64,
}

/// A row's prediction under the posterior of the others.
#[derive(Clone, Copy, Debug)]
pub struct LooCheck {
    pub observed: f64,
    pub predicted: f64,
    /// The probability integral transform: the probability of a smaller response.
    pub pit: f64,
}

/// What the left-out rows' errors still show along a variable.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Pattern {
    pub input: usize,
    pub kind: PatternKind,
    /// The share of their variance that it explains; or for their size, the ratio of the largest to the smallest.
    pub strength: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum PatternKind {
    Signal,
    Cycle {
        period: f64,
    },
    Size,
    /// The errors of neighbouring rows go together. This is along no one variable.
    Neighbours,
}

/// The lone far values of a column.
#[derive(Clone, Debug)]
pub struct Outliers {
    pub name: String,
    /// The rows that have one.
    pub count: usize,
    /// The first of those, counted from 1 without the header, and its value.
    pub row: usize,
    pub value: f64,
    /// The range of the column's other values.
    pub bulk: [f64; 2],
}

/// One way in which the inputs reach f.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Structure {
    /// The share of the draws that are wired like this, whatever the order of their nodes.
    pub probability: f64,
    /// The live nodes, layer after layer. The last is f.
    pub nodes: Vec<LiveNode>,
}

impl Structure {
    /// The structures that a run keeps.
    pub(crate) const MAX_KEPT: usize = 5;
}

/// A node that f depends on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct LiveNode {
    /// `h1.2` for the second live node of the first hidden layer; `f` for the last node.
    pub name: String,
    /// From 0. The nodes of layer 0 are fed by the table's columns, and later ones by the layer before.
    pub layer: usize,
    /// The names of what feeds it.
    pub inputs: Vec<String>,
    /// The mean total-effect Sobol index of its output.
    pub importance: f64,
}

/// Why a fit kept no more draws.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Stop {
    /// It had converged.
    Converged,
    /// It had as many as were asked for.
    Draws,
    /// It had spent the work that its effort gives a table of its size.
    Cap,
    /// Its chains had settled in different modes, which more draws would not change.
    Modes,
    /// Its time was up.
    Time,
    /// It was stable, and its work would not have brought convergence; or its superchains agreed.
    Stable,
    /// It is an ensemble, and its rounds were over.
    Rounds,
}

/// How the important inputs act: alone, in pairs, and in the user's groups.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Effects {
    /// Some variables, each with its main effect over its total effect.
    pub main_shares: Vec<(usize, f64)>,
    /// The strongest first.
    pub interactions: Vec<Interaction>,
    /// Each group's name, its columns, and its total effect under some draws.
    pub groups: Vec<(String, Vec<String>, Vec<f64>)>,
}

/// Two inputs that act together.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Interaction {
    /// Their names.
    pub inputs: [String; 2],
    /// The variance of all the terms of f that involve both, relative to Var f + σ².
    pub importance: f64,
}
