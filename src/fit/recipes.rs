//! Which recipes a table gets. The response's type proposes them, and the user's flags narrow them.

use std::sync::Arc;

use crate::data::{Table, bounds, bulk};
use crate::model::{self, Family, Support};
use crate::options::{
    Knots, Likelihood, Linear, LinearRole, Local, MemberSize, Noise, Options, Recipe, ResponseKind, Size, Spec, Tau,
    Transform, Tuning,
};
use crate::posterior::Summary;
use crate::stats::{is_clear, mean, quantile, sd};
use crate::store::{Member, Run};

/// The logarithm is tried on a positive response of more than this skewness.
const SKEWNESS: f64 = 0.5;
/// Whole numbers with a larger median than this are amounts, not counts.
const MAX_MEDIAN_COUNT: f64 = 1000.0;
/// Student-t noise is tried where a member's left-out errors have more excess kurtosis than this, or one of so many sds.
const KURTOSIS: f64 = 1.5;
const FAR_SCORE: f64 = 5.0;
/// Errors whose mean is this many standard errors from 0 are biased. A few typos on one side stay below it.
const BIAS_ERRORS: f64 = 2.5;
/// It must also be this share of their standard deviation, which adds a hundredth to their mean square.
const LEAST_BIAS: f64 = 0.1;

/// What the flags and a table's response leave open.
pub struct Menu<'a> {
    spec: &'a Spec,
    /// The likelihood that they ask for, unless that is Gaussian.
    family: Option<Family>,
    /// Whether the noise is Gaussian or Student-t, of a size that is not known.
    has_free_noise: bool,
    /// Whether most responses are one number. Student-t noise would shrink onto that.
    has_atom: bool,
    /// The range of the responses that are not far beyond the others, and whether any is.
    pub bulk: [f64; 2],
    pub has_far_response: bool,
    /// The ways to take the response besides the one that is asked for, the likeliest first.
    others: Vec<ResponseKind>,
    /// The table's time, if it has one, and whether the response may then grow by a share of itself.
    pub time: Option<usize>,
    may_grow: bool,
}

impl<'a> Menu<'a> {
    pub fn new(table: &Table, spec: &'a Spec, family: Option<Family>) -> Self {
        let y = table.column(table.variables.len());
        let is_known = table.auxiliary.noise.is_some() || matches!(spec.noise, Noise::Known(_));
        let has_free_noise = !is_known && !spec.is_plain() && !family.is_some_and(Family::has_link);
        let is_open = spec.likelihood == Likelihood::Auto;
        let may_rescale = has_free_noise && family.is_none() && !spec.transform.rescales();
        // Under a link, weights are numbers of repeats.
        let mut numbers = y.iter().chain(table.auxiliary.weights.iter().flat_map(|(_, weights)| weights));
        let are_counts = numbers.all(|y| (0.0..1e15).contains(y) && y.fract() == 0.0)
            && quantile(&mut y.clone(), 0.5) <= MAX_MEDIAN_COUNT;
        let [centre, sd] = [mean(&y), sd(&y)];
        let is_skewed = mean(&y.iter().map(|y| ((y - centre) / sd).powi(3)).collect::<Vec<_>>()) > SKEWNESS;
        let may_link = is_open && spec.noise == Noise::Auto && spec.local != Local::Yes;
        let may_log = may_rescale && spec.transform == Transform::Auto && y.iter().all(|&y| y > 0.0);
        let are_shares = bounds(&y)[1].is_some() && y.iter().all(|&y| y < 1.0);
        let time = table.time();
        let others = [
            (ResponseKind::Labels, is_open && family == Some(Family::Bernoulli) && !spec.is_one_posterior()),
            (ResponseKind::Counts, may_rescale && may_link && are_counts),
            (ResponseKind::Logarithm, may_log && is_skewed && !are_shares),
            (ResponseKind::LogOdds, may_log && are_shares),
        ];
        let others = others.into_iter().filter(|&(_, is_open)| is_open).map(|(response, _)| response).collect();
        let median = quantile(&mut y.clone(), 0.5);
        let has_atom = 2 * y.iter().filter(|&&y| y == median).count() > y.len();
        let [low, high] = bulk(&y);
        let has_far_response = y.iter().any(|y| !(low..=high).contains(y));
        Self {
            spec,
            family,
            has_free_noise,
            has_atom,
            bulk: [low, high],
            has_far_response,
            others,
            time,
            may_grow: may_log && time.is_some(),
        }
    }

    /// Whether some recipe takes the response as counts, so that all have to be scored on those.
    pub fn has_counts(&self) -> bool {
        self.others.contains(&ResponseKind::Counts)
    }

    /// The first round's recipes for an ensemble, the most useful first.
    pub fn for_ensemble(&self) -> Vec<Recipe> {
        use ResponseKind::{AsAsked, Counts, Labels, LogOdds, Logarithm};
        // The response, the hidden layers, and whether the inputs are ranked.
        let table: &[(ResponseKind, usize, bool)] = match self.family.map(Family::support) {
            Some(Support::Binary) => &[(AsAsked, 0, true), (Labels, 1, true), (Labels, 0, false), (AsAsked, 1, false)],
            _ => &[
                (AsAsked, 1, false),
                (AsAsked, 0, true),
                (Counts, 0, true),
                (Logarithm, 1, false),
                (LogOdds, 1, false),
                (AsAsked, 1, true),
            ],
        };
        self.open(table.iter().map(|&(response, depth, ranks)| (response, Some(depth), ranks)))
    }

    /// Those that compete for one posterior. The first stays unless another gains clearly. Its own search chooses its depth
    /// by leaving out single rows, which says nothing about new blocks.
    pub fn for_one_posterior(&self, has_blocks: bool) -> Vec<Recipe> {
        let depths = if has_blocks { vec![Some(0), Some(1)] } else { vec![None] };
        let responses = [ResponseKind::AsAsked, ResponseKind::Counts, ResponseKind::Logarithm, ResponseKind::LogOdds];
        self.open(responses.into_iter().flat_map(|own| depths.iter().map(move |&depth| (own, depth, false))))
    }

    fn open(&self, all: impl Iterator<Item = (ResponseKind, Option<usize>, bool)>) -> Vec<Recipe> {
        let mut recipes = Vec::new();
        for (response, depth, ranks) in
            all.filter(|(own, ..)| *own == ResponseKind::AsAsked || self.others.contains(own))
        {
            let depth = depth.filter(|_| self.spec.depth == Size::Auto);
            let (linear, ranks) =
                if self.spec.linear == Linear::Yes { (LinearRole::Added, false) } else { (LinearRole::None, ranks) };
            let recipe = Recipe { response, depth, ranks, linear, size: Some(MemberSize::Small), ..Recipe::default() };
            recipes.extend(Some(recipe).filter(|recipe| !recipes.contains(recipe)));
        }
        recipes
    }

    /// The linear part alone, under each way to take the response; unless a flag asks for more than that.
    pub fn lines(&self) -> Vec<Recipe> {
        let Options { linear, depth, width, knots, tau, local, .. } = **self.spec;
        let is_open =
            (depth, width, knots, tau) == (Size::Auto, Size::Auto, Knots::Auto, Tau::Auto) && local != Local::Yes;
        let is_wanted = linear != Linear::No && !self.spec.is_plain() && self.spec.noise != Noise::Varying;
        let suits = |own: &ResponseKind| match own {
            ResponseKind::AsAsked => true,
            ResponseKind::Logarithm if self.may_grow => true,
            own => self.others.contains(own),
        };
        let responses = [ResponseKind::AsAsked, ResponseKind::Logarithm, ResponseKind::LogOdds, ResponseKind::Counts]
            .into_iter()
            .filter(suits);
        let alone =
            Recipe { depth: Some(0), linear: LinearRole::Alone, size: Some(MemberSize::Small), ..Recipe::default() };
        let keeps_inputs = |response| response == ResponseKind::AsAsked && !self.family.is_some_and(Family::has_link);
        let line = |response| Recipe { response, keeps_inputs: keeps_inputs(response), ..alone };
        responses.filter(|_| is_open && is_wanted).map(line).collect()
    }

    /// The linear part beside a deep one, where it has terms that the deep one lacks or has led on its own.
    pub fn with_linear(&self, run: &Run) -> Option<Recipe> {
        let recipes = || run.weighted().iter().filter_map(|(_, member)| member.record.recipe);
        let leading = recipes().next().filter(|_| self.spec.linear == Linear::Auto && !self.spec.is_plain())?;
        let has_intercepts = run
            .weighted()
            .iter()
            .flat_map(|(_, own)| &own.record.scaling.variables)
            .any(|own| !own.encoding.is_empty());
        let deep = recipes().find(|own| own.linear == LinearRole::None).map_or(Some(1), |own| own.depth);
        let recipe = Recipe { linear: LinearRole::Added, depth: deep, ranks: false, local: None, ..leading };
        (self.time.is_some() || has_intercepts || leading.linear == LinearRole::Alone).then_some(recipe)
    }

    /// The other kinds of noise that a `run` so far points to, each in a recipe that is otherwise its leading member's. Varying
    /// noise is among them if its held-out errors' `size_varies`. Unless it `asks_errors`, only a far response counts.
    pub fn of_noise(&self, run: &Run, asks_errors: bool, size_varies: impl FnOnce() -> bool) -> Vec<Recipe> {
        let Options { likelihood, transform, noise, .. } = **self.spec;
        let has_heavy_tails = |(_, member): &(f64, Arc<Member>)| {
            let mut errors: Vec<f64> =
                member.excerpt.checks.iter().map(|check| check.observed - check.predicted).collect();
            let median = quantile(&mut errors, 0.5);
            let seen = member.record.validation.as_ref().filter(|_| !member.record.model.likelihood.has_link());
            seen.is_some_and(|seen| seen.excess_kurtosis > KURTOSIS || seen.worst_score.abs() > FAR_SCORE)
                && !are_biased(&errors.iter().map(|error| error - median).collect::<Vec<_>>())
        };
        let is_free = self.has_free_noise && !transform.rescales();
        let may_be_heavy = is_free && likelihood == Likelihood::Auto && !self.has_atom;
        let wanted = [
            (
                ResponseKind::HeavyTails,
                may_be_heavy && (self.has_far_response || asks_errors && run.members.iter().any(has_heavy_tails)),
            ),
            (ResponseKind::VaryingNoise, is_free && noise == Noise::Auto && asks_errors && size_varies()),
        ];
        let like = run.leader().record.recipe.unwrap_or_default();
        // The noise's shape comes from a search.
        let role = |response| {
            if (response, like.linear) == (ResponseKind::VaryingNoise, LinearRole::Alone) {
                LinearRole::Added
            } else {
                like.linear
            }
        };
        wanted
            .into_iter()
            .filter(|own| own.1)
            .map(|(response, _)| Recipe { response, local: None, linear: role(response), ..like })
            .collect()
    }

    /// The leading recipe under a larger τ. The usual one asks for strong evidence, which many inputs or few rows may not give.
    pub fn larger_tau(&self, run: &Run, rows: usize) -> Option<Vec<Recipe>> {
        let rules = self.spec.tuning.ensemble;
        let is_open = self.spec.tau == Tau::Auto && !self.spec.is_plain();
        let leading = Recipe { larger_tau: true, local: None, ..run.leader().record.recipe.filter(|_| is_open)? };
        if run.scaling().inputs.len() >= rules.many_inputs {
            return (leading.linear != LinearRole::Alone).then(|| vec![leading]);
        }
        let linear = if self.spec.linear == Linear::Yes { LinearRole::Added } else { LinearRole::None };
        let shallow = Recipe { depth: leading.depth.map(|_| 0), linear, keeps_inputs: false, ..leading };
        let all = match self.others.contains(&ResponseKind::Labels) {
            true => [ResponseKind::AsAsked, ResponseKind::Labels].map(|response| Recipe { response, ..shallow }).into(),
            false => vec![shallow],
        };
        (run.is_ensemble() && rows <= rules.few_rows && self.time.is_none()).then_some(all)
    }

    /// The leading recipe, if its member leaves structure behind, no shallow one explains much, and the flags leave the architecture to the search.
    fn lacking(&self, run: &Run) -> Option<Recipe> {
        let record = &run.leader().record;
        let is_smooth = run.stack.as_ref().is_some_and(|stack| stack.is_smooth);
        let is_open = self.spec.width == Size::Auto && self.spec.tuning.ensemble.grows && !is_smooth;
        record.recipe.filter(|_| is_open && record.rows >= self.spec.tuning.compose.min_rows && run.leaves_structure())
    }

    /// That recipe with the further search for a composition, if few inputs are active.
    pub fn further_search(&self, run: &Run) -> Option<Recipe> {
        let active = run.leader().mean_importance().into_iter().filter(|&index| index > Summary::ACTIVE_THRESHOLD);
        let suits = active.count() <= self.spec.tuning.compose.max_active && self.spec.depth != Size::Fixed(0);
        let leading = self.lacking(run).filter(|_| suits)?;
        let is_gaussian = run.leader().record.model.likelihood == model::Likelihood::Gaussian { known_sd: None };
        Some(Recipe {
            response: if is_gaussian && leading.response != ResponseKind::VaryingNoise {
                leading.response
            } else {
                ResponseKind::AsAsked
            },
            depth: (self.spec.depth == Size::Auto).then_some(1),
            searches_further: true,
            linear: leading.linear,
            keeps_inputs: leading.keeps_inputs,
            size: Some(MemberSize::Large),
            ..Recipe::default()
        })
        .filter(|_| self.has_free_noise && self.family.is_none())
    }

    /// That recipe with a second hidden layer, if its first explains what no shallow fit does, is narrow and has nodes to combine.
    pub fn second_layer(&self, run: &Run) -> Option<Recipe> {
        let narrow = 2..=self.spec.tuning.search.max_narrow.min(Tuning::DEFAULT.search.max_narrow);
        let suits = matches!(run.leader().states[0].shape.widths[..], [width] if narrow.contains(&width));
        let is_composed = run.leader().record.unexplained().is_some_and(|left| left < self.spec.tuning.compose.smooth);
        let leading = self.lacking(run).filter(|_| suits && is_composed && self.spec.depth == Size::Auto)?;
        Some(Recipe { depth: Some(2), local: None, ..leading })
    }
}

/// Whether the mean of some errors is clearly not 0. Under a long tail on one side, Student-t noise gives a mode and not the mean.
pub fn are_biased(errors: &[f64]) -> bool {
    let unit = sd(errors).copysign(mean(errors));
    let scores: Vec<f64> = errors.iter().map(|error| error / unit).collect();
    mean(&scores) > LEAST_BIAS && is_clear(&scores, 0.., BIAS_ERRORS)
}
