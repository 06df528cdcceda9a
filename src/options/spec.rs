//! What one fit, or one member of it, is to do.

use std::ops::Deref;

use super::recipe::Task;
use super::tuning::LengthOptions;
use super::{
    Compress, Effort, Knots, Likelihood, Linear, LinearRole, Local, LocalPart, MAX_KNOTS, Members, Noise, Options,
    Recipe, ResponseKind, Size, Tau, Transform, Tuning, USUAL_WARMUP,
};

/// Under this τ no input is ever active.
const CONSTANT_TAU: f64 = 1e-30;

/// The user's options, with what the table, a recipe and the limits have settled. It is read as those options and never changed:
/// each step that settles something returns another.
#[derive(Clone, Debug)]
pub struct Spec {
    options: Options,
    pub recipe: Option<Recipe>,
    pub tuning: Tuning,
    task: Task,
    /// The warm-up that sets the length of the search, where that is not its own.
    search_warmup: Option<usize>,
}

impl Deref for Spec {
    type Target = Options;

    fn deref(&self) -> &Options {
        &self.options
    }
}

impl Default for Spec {
    fn default() -> Self {
        Self::new(Options::default(), None)
    }
}

impl Spec {
    /// That of `options` which a `recipe`, if there is one, has narrowed already.
    pub fn new(options: Options, recipe: Option<Recipe>) -> Self {
        Self { options, recipe, tuning: Tuning::DEFAULT, task: Task::Stays, search_warmup: None }.tuned()
    }

    fn tuned(self) -> Self {
        let usual = self.other_tuning.unwrap_or(self.effort.tuning());
        let whole = Tuning { ensemble: usual.ensemble.with_budget(self.budget.unwrap_or(1)), ..usual };
        let Recipe { size, local, .. } = self.recipe.unwrap_or_default();
        let mut tuning = size.map_or(whole, |size| size.tuning(whole, self.task, local));
        if self.is_noise_free() {
            // f is held at every row, far from its clip.
            tuning.adapt.joint_rows = 0;
        }
        Self { tuning, ..self }
    }

    /// Another, with one more thing settled.
    pub fn with(&self, settle: impl FnOnce(&mut Options)) -> Self {
        let mut new = self.clone();
        settle(&mut new.options);
        new.tuned()
    }

    /// That of a member of this recipe. What the user has set stays.
    pub fn of_recipe(&self, recipe: Recipe) -> Self {
        let mut own = self.options.clone();
        match recipe.response {
            ResponseKind::Logarithm => own.transform = Transform::Log,
            ResponseKind::LogOdds => own.transform = Transform::Logit,
            ResponseKind::HeavyTails => own.likelihood = Likelihood::Student,
            ResponseKind::VaryingNoise => own.noise = Noise::Varying,
            ResponseKind::AsAsked | ResponseKind::Counts | ResponseKind::Labels => {}
        }
        own.depth = recipe.depth.map_or(own.depth, Size::Fixed);
        own.local = recipe.local.map_or(own.local, |part| if part == LocalPart::None { Local::No } else { Local::Yes });
        own.linear = if recipe.linear == LinearRole::None { own.linear } else { Linear::Yes };
        if recipe.linear == LinearRole::Alone {
            (own.knots, own.tau) = (Knots::Fixed(1, 1), Tau::Fixed(CONSTANT_TAU, 1.0));
            (own.local, own.compress) = (Local::No, Compress::No);
        }
        Self::new(own, Some(recipe))
    }

    pub fn with_local(&self, has_local: bool) -> Self {
        self.with(|own| own.local = if has_local { Local::Yes } else { Local::No })
    }

    /// That of a member which is to be judged on a fold. Unless it is `for_ensemble`, the lengths that the user gave are not its
    /// own, though a short warm-up still shortens its search.
    pub fn as_trial(&self, for_ensemble: bool) -> Self {
        // Weighing a range would take longer than all else that a trial does.
        let single = |size: Size| if matches!(size, Size::Range(..)) { Size::Auto } else { size };
        let task = if for_ensemble { Task::IsTried } else { Task::ChoosesRecipe };
        Self { task, search_warmup: self.warmup, ..self.clone() }.with(|own| {
            if !for_ensemble {
                (own.chains, own.warmup, own.draws, own.budget) = (None, None, None, None);
                (own.depth, own.width) = (single(own.depth), single(own.width));
            }
        })
    }

    /// With a quick fit's model, chains and checks. The fit still goes on for as long as its own effort would, and
    /// interpolates as many rows.
    pub fn simplified(&self) -> Self {
        let mut quick = Effort::Quick.tuning();
        let LengthOptions { chains, importance_draws, measured_draws, .. } = quick.length;
        quick.length = LengthOptions { chains, importance_draws, measured_draws, ..self.tuning.length };
        quick.interpolation.max_rows = self.tuning.interpolation.max_rows;
        self.with(|own| own.other_tuning = Some(quick))
    }

    /// This model, as one posterior that is sampled as the `options` say.
    pub fn sampled_as(&self, options: &Options) -> Self {
        let model = Options {
            depth: self.depth,
            width: self.width,
            knots: self.knots,
            prior: self.prior,
            tau: self.tau,
            active: self.active.clone(),
            smoothness: self.smoothness,
            jitter: self.jitter,
            alpha: self.alpha,
            noise: self.noise,
            likelihood: self.likelihood,
            transform: self.transform,
            event: self.event.clone(),
            groups: if options.groups.is_empty() { self.groups.clone() } else { options.groups.clone() },
            scale: self.scale,
            reach: self.reach,
            plain: self.plain,
            local: self.local,
            linear: self.linear,
            model_seed: self.model_seed,
            members: Members::AtMost(1),
            like: None,
            gpu_search: false,
            ..options.clone()
        };
        Self::new(model, self.recipe.map(|recipe| Recipe { size: None, ..recipe }))
    }

    /// Whether each of so many rows can be a knot of the last node.
    pub fn has_knots_for(&self, rows: usize) -> bool {
        match self.knots {
            Knots::Auto => rows <= self.tuning.interpolation.max_rows,
            Knots::Fixed(_, last) => rows <= last,
            Knots::All => rows <= MAX_KNOTS,
        }
    }

    pub fn interpolates(&self, rows: usize) -> bool {
        self.is_noise_free() && self.has_knots_for(rows)
    }

    /// The iterations in a window of the search. A longer warm-up than usual leaves it as it is, and so the model too.
    pub fn search_window(&self) -> usize {
        let warmup = self.search_warmup.or(self.warmup).unwrap_or(USUAL_WARMUP).min(USUAL_WARMUP);
        (self.tuning.search.window * warmup).div_ceil(USUAL_WARMUP)
    }

    /// Whether it is that of an ensemble's member, or of a trial of a recipe.
    pub fn is_short(&self) -> bool {
        self.recipe.is_some_and(|recipe| recipe.size.is_some())
    }

    /// Whether a fit of so many rows tries the local component.
    pub fn tries_local(&self, rows: usize) -> bool {
        const MIN_ROWS: usize = 50;
        self.local == Local::Yes || (self.local == Local::Auto && !self.is_plain() && rows >= MIN_ROWS)
    }

    /// Whether predictions keep to the range that the responses show. `--transform none` takes those as any numbers.
    pub fn has_bounds(&self) -> bool {
        !self.is_plain() && !self.is_noise_free() && self.transform != Transform::None
    }

    pub fn linear_role(&self) -> LinearRole {
        self.recipe.map_or(LinearRole::None, |recipe| recipe.linear)
    }

    pub fn response_kind(&self) -> ResponseKind {
        self.recipe.map_or(ResponseKind::AsAsked, |recipe| recipe.response)
    }
}
