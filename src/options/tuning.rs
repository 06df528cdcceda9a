//! The tuning parameters of the sampler and of the search for the model, with their values under `--effort normal`.
//!
//! None of those for the sampler changes the posterior. `benches/run ablation` measures what the heuristics gain.

use serde::{Deserialize, Serialize};

use crate::model::Shape;

/// Declares structs of options, each field with its default.
macro_rules! options {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $type:ty = $default:expr,)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Serialize, Deserialize)]
        #[serde(deny_unknown_fields)]
        pub struct $name {
            $($(#[$field_doc])* pub $field: $type,)*
        }

        impl $name {
            pub const DEFAULT: Self = Self { $($field: $default,)* };
        }
    )*};
}

options! {
    /// All the tuning parameters of a fit.
    struct Tuning {
        length: LengthOptions = LengthOptions::DEFAULT,
        moves: MoveOptions = MoveOptions::DEFAULT,
        exchange: ExchangeOptions = ExchangeOptions::DEFAULT,
        adapt: AdaptOptions = AdaptOptions::DEFAULT,
        schedule: ScheduleOptions = ScheduleOptions::DEFAULT,
        compress: CompressOptions = CompressOptions::DEFAULT,
        search: SearchOptions = SearchOptions::DEFAULT,
        compose: ComposeOptions = ComposeOptions::DEFAULT,
        ensemble: EnsembleOptions = EnsembleOptions::DEFAULT,
        evidence: EvidenceOptions = EvidenceOptions::DEFAULT,
        shortcuts: ShortcutOptions = ShortcutOptions::DEFAULT,
        local: LocalOptions = LocalOptions::DEFAULT,
        interpolation: InterpolationOptions = InterpolationOptions::DEFAULT,
        update: UpdateOptions = UpdateOptions::DEFAULT,
        rare: RareEventOptions = RareEventOptions::DEFAULT,
        /// Whether cross-validation caps the Nyström variance by the left-out rows' errors, as predictions do.
        cap_nystrom_variance: bool = true,
    }

    /// The prior of a response of yes or no whose events are few and rare.
    struct RareEventOptions {
        /// Events are rare below this share of the rows, and few up to this count.
        share: f64 = 0.05,
        events: f64 = 25.0,
        /// The first layer's τ is then this, but no more than leaves about this many inputs unshrunk.
        tau: f64 = 0.5,
        inputs: f64 = 5.0,
    }

    /// How long a fit goes on.
    struct LengthOptions {
        /// The work of warm-up and the draws, as a multiple of what the table's size allows.
        work: f64 = 1.0,
        chains: usize = 4,
        /// The share of the work that warm-up may take; and the share for narrow hidden layers, which may well converge.
        warmup_share: f64 = 0.1,
        narrow_warmup_share: f64 = 0.45,
        /// The fewest iterations that warm-up is cut to, and the fewest of them on all the rows.
        min_warmup: usize = 30,
        min_warmup_on_all_rows: usize = 12,
        /// The draws that the cap on work leaves each chain, however expensive they are.
        min_draws: usize = 20,
        /// Where convergence is out of reach, the draws end once they are stable, or have taken this share of the work.
        /// With `None` they go on to the cap.
        unconverged_share: Option<f64> = Some(0.1),
        /// If set, the deep fit sees this many rows, times the root of how many times as many the table has.
        subset: Option<usize> = None,
        /// Importance and cross-validation use about so many draws, evenly spaced.
        importance_draws: usize = 200,
        measured_draws: usize = 200,
    }

    /// The moves of one iteration.
    struct MoveOptions {
        /// The mean integration time of a trajectory. Half an oscillation of a Gaussian target takes π.
        integration_time: f64 = 2.5,
        /// About the most leapfrog steps of a trajectory.
        max_steps: f64 = 32.0,
        /// On more rows than this, warm-up has few iterations, and gains more from short trajectories than from long ones.
        large_rows: usize = 200_000,
        /// About the most leapfrog steps on so many rows.
        large_max_steps: f64 = 14.0,
        /// Whether an iteration proposes to shift a hidden node's level.
        level_shift: bool = true,
    }

    /// The exchanges and splits between correlated inputs.
    struct ExchangeOptions {
        /// An iteration's rounds of two exchanges and a split. Under compression each move is a pass over all the rows.
        rounds: usize = 4,
        compressed_rounds: usize = 2,
        /// A move picks a role that is in doubt once in this many times, or less often where more roles are.
        roles: f64 = 4.0,
        /// An input has a role in a node if, by the prior's slopes, it is worth this many nats, and makes this share of
        /// the response's variance. The other moves mix a weaker one, or it is far from active.
        role_nats: f64 = 4.0,
        role_share: f64 = 1e-3,
        /// A partner that would cost the likelihood this many nats, by those slopes, is picked half as often as an exact copy.
        doubtful_nats: f64 = 10.0,
        /// Only an exchange may hand a role to a partner that is picked at least this often beside an exact copy, if one of
        /// their bandwidths has `mass_ratio` times the other's mass.
        close_doubt: f64 = 0.02,
        mass_ratio: f64 = 3.0,
        /// An input has a role all but alone if its bandwidth times its sd is this many times its partner's.
        sole_ratio: f64 = 3.0,
    }

    /// What warm-up learns: the step size, the mass matrix, the Gaussian sites, and whether joint moves are needed.
    struct AdaptOptions {
        first_step: f64 = 0.05,
        min_step: f64 = 1e-4,
        max_step: f64 = 1.0,
        /// The acceptance rate that is aimed at with a step of `long_step` or more.
        acceptance: f64 = 0.75,
        long_step: f64 = 0.15,
        /// The rate that is aimed at with a step of `short_step` or less. Such a step no longer reaches the integration
        /// time, so it is worth more rejections; and those that rounding causes would otherwise shrink it without end.
        short_acceptance: f64 = 0.4,
        short_step: f64 = 0.02,
        /// The largest share of the gradients' covariance in the mass matrix. The rest is Gauss–Newton curvature.
        gradient_share: f64 = 0.5,
        /// The least weight that the gradients' covariance keeps at an update, in non-centred coordinates. It changes
        /// little with the rows there.
        gradient_memory: f64 = 0.8,
        /// A trajectory's gradients count up to the first that is this many times as long as a typical one.
        max_gradient_ratio: f64 = 8.0,
        /// Times √n, extra mass on a hidden node's level. f ignores the level until the node meets its clip, which acts
        /// as a wall; a level that moves slowly seldom runs into it.
        level_mass: f64 = 1.0,
        /// The clip sets a node's scale if it binds at more than this share of the knots.
        clipped_share: f64 = 0.15,
        /// A site follows the last node's bandwidth up to this many times what warm-up saw. Far beyond that the
        /// likelihood is no longer near quadratic, and the site would hold a chain there.
        site_range: f64 = 10.0,
        /// Moves are non-centred once the chains fit the rows better than a constant does by this many nats.
        non_centring_nats: f64 = 40.0,
        /// Joint moves are added when the last clip binds in more than this share of a chain's recent trajectories.
        joint_share: f64 = 0.15,
        /// With more knots than this at the last node, a joint move costs many collapsed ones.
        expensive_joint_knots: usize = 1000,
        /// What takes the place of `joint_share` with so many knots.
        expensive_joint_share: f64 = 0.6,
        /// Tables of at most this many rows always get joint moves. So few rows do not hold f away from the clip: a
        /// chain strays there too seldom for warm-up to see, and only joint moves bring it back soon.
        joint_rows: usize = 16,
        /// A chain is stuck if its mean log likelihood is this many standard deviations below the best chain's.
        stuck_sds: f64 = 3.0,
        /// With at least this many batches of iterations, chains are compared by batch means instead.
        min_batches: usize = 5,
        /// By batch means, a stuck chain is lower by this many nats and by `stuck_errors` standard errors. Modes that
        /// fit more alike are all kept.
        stuck_nats: f64 = 3.0,
        stuck_errors: f64 = 2.0,
    }

    /// When warm-up does what. Times run from 0 to 1.
    struct ScheduleOptions {
        /// A stage of up to this many rows has its full share of the iterations. Past it the share falls as rows rise.
        cheap_rows: usize = 16_000,
        /// Where a fit compresses, so does a subset of at least this many times the coreset's rows.
        compressed_ratio: usize = 4,
        /// A stage's coreset is built again after this many iterations, and then whenever they are four times as many.
        first_rebuild: usize = 6,
        /// The least share of the iterations that a subset gets.
        min_subset_share: f64 = 0.025,
        /// The least share of the iterations that all the rows get.
        min_final_share: f64 = 0.04,
        /// From this time on, the gradients count toward the mass matrix.
        gradients_from: f64 = 0.1,
        /// The iterations on new rows whose gradients do not count: they show how far the chains have yet to go.
        transient: usize = 3,
        /// Until this time, the chains of a large table see subsets of it.
        all_rows_from: f64 = 0.25,
        /// From this time on, the curvature is averaged without forgetting.
        average_from: f64 = 0.33,
        /// From this time on, only the step size adapts.
        step_only_from: f64 = 0.78,
        /// When stuck chains are first restarted. More rows show more faults, so they also are after every subset.
        first_restart: f64 = 0.2,
        /// When they are last restarted, after subsets.
        last_restart: f64 = 0.5,
        /// With this many iterations on all the rows, smaller differences show, and the last restart is at `late_restart`.
        late_restart_iterations: usize = 100,
        late_restart: f64 = 0.7,
        /// The most iterations between two evaluations of the curvature.
        update_interval: usize = 5,
        /// A brief stage on many rows has up to this many evaluations.
        brief_updates: usize = 12,
        /// The weight that earlier evaluations keep at each new one. A mass matrix from one state alone is too light in
        /// the directions that stiffen nearby, and needs a short step.
        forgetting: f64 = 0.8,
        /// The Robbins–Monro gain of the log step size: with forgetting, while averaging, and at the end.
        gains: [f64; 3] = [0.5, 0.3, 0.15],
        /// A step that has had few iterations on more than `cheap_rows` is mostly that of a subset, and too long. So its
        /// logarithm is lowered by this, over their number.
        brief_margin: f64 = 2.0,
    }

    /// The compressed likelihood.
    struct CompressOptions {
        /// The coreset's rows for each knot of each node. It never has more than half of the table's.
        rows_per_knot: usize = 12,
        /// On a table so large that the accept step would outweigh the moves, it has one of this many rows.
        rows_per_row: usize = 256,
        /// Its most rows. Fitting its responses takes their square in memory.
        max_rows: usize = 8000,
        /// `auto` tries it on a table of at least this many times its rows.
        min_ratio: usize = 16,
        /// And after a warm-up of at least this length. The chains of a shorter one go on to leave their anchors behind.
        min_warmup: usize = 30,
        /// The states that its responses are fitted to: in warm-up, and for the draws.
        anchors: [usize; 2] = [16, 128],
        /// One of this many also picks its rows, which takes several passes over the pool.
        anchors_per_herded: usize = 32,
        /// The pool is the table's first rows, at most this many for each anchor. Its curvature stands for the table's.
        pool_per_anchor: usize = 8000,
        /// About how far a log bandwidth moves where the data leave it free, and a knot of the last node in lengthscales.
        kernel_sds: [f64; 2] = [1.0, 0.03],
        /// The corrected iterations that end warm-up, over all the chains.
        trial_iterations: usize = 48,
        /// A draw has as many sweeps as take this many times the work of their correction, but `max_sweeps` at most.
        sweep_work: f64 = 3.0,
        max_sweeps: usize = 4,
        /// Further sweeps stray further, so there is only one unless this share of the corrected iterations are accepted.
        sweeps_acceptance: f64 = 0.6,
        /// `auto` goes without it if fewer than this are, however cheap they are: such chains stick for long.
        min_acceptance: f64 = 0.3,
    }

    /// The rounds of a fit with folds.
    struct EnsembleOptions {
        /// The first round takes as many folds as hold this many rows, and at most this many recipes.
        first_rows: usize = 250,
        recipes: usize = 4,
        /// The chains of a small member while it is tried, and the epochs of their search.
        chains: usize = 2,
        epochs: usize = 2,
        /// Each chain's draws once a small or a medium member has taken its fold in.
        draws: usize = 8,
        /// The `subset` of a small member while it is tried. A medium one's is four times that.
        rows: usize = 1000,
        /// Once either has taken its fold in, its `subset` is this many times as large: if the deep fit is all that knows
        /// the rows, and if the local component has them all anyway.
        more_rows: [usize; 2] = [32, 8],
        /// Whether the errors' tails and sizes may call for other kinds of noise. A far response always does.
        tries_noises: bool = true,
        /// With those, τ = 1/d is tried among at least so many inputs, and otherwise τ = 1 on at most so many rows.
        many_inputs: usize = 30,
        few_rows: usize = 1000,
        /// Whether the best recipe is tried at larger sizes, and the standard errors by which each has to gain.
        grows: bool = true,
        growth_errors: f64 = 1.5,
        /// The least share of the error that it has to gain; unless the error is below this share of the response's sd.
        least_gain: f64 = 0.01,
        clean_error: f64 = 0.12,
        /// The work for further folds, in small members with a hidden layer.
        fold_work: f64 = 6.0,
        /// The most members that `--members auto` keeps.
        members: usize = 8,
    }

    /// The search for the model.
    struct SearchOptions {
        /// The rows that depths are compared on.
        first_rows: usize = 2000,
        /// The most rows that the search sees.
        max_rows: usize = 8000,
        /// Whether the chosen candidate goes on to larger subsets.
        grows: bool = true,
        /// A layer of more nodes than this is wide. Its chains seldom converge, so its search spends less: no backward
        /// elimination, no `narrow_epochs` or `narrow_knots`, and trajectories of about `wide_max_steps` at most.
        max_narrow: usize = 4,
        wide_max_steps: f64 = 14.0,
        pilot_knots: usize = 128,
        pilot_iterations: usize = 25,
        /// The inputs that the search looks at besides those that are active in the pilot.
        runners_up: usize = 16,
        /// The chains of a candidate of depth 0.
        shallow_chains: usize = 2,
        /// The chains of a deeper candidate.
        deep_chains: usize = 4,
        /// A candidate's epochs. Each ends in a revision of its width and its knots.
        epochs: usize = 3,
        /// The further epochs of a narrow layer.
        narrow_epochs: usize = 3,
        /// The adaptation windows of an epoch. Each ends in a revision of the reach.
        windows: usize = 3,
        /// The iterations of a window. A warm-up that is shorter than usual shortens them in proportion.
        window: usize = 8,
        /// A deep candidate's first knots, for the hidden nodes and for the last.
        first_knots: [usize; 2] = [48, 64],
        /// A candidate's most knots, likewise.
        max_knots: [usize; 2] = [48, 96],
        /// Those of a narrow layer. With fewer, its chains more often end in different modes.
        narrow_knots: [usize; 2] = [64, 128],
        /// The most automatic knots of the fit itself, likewise: for a small, a medium and a large table, and for one
        /// so large that any model may be compressed. The Cholesky work grows as their cube, and the work of a row as their square.
        final_knots: [[usize; 2]; 4] = [[64, 128], [96, 192], [64, 128], [96, 192]],
        /// On a table of more rows than this, backward elimination is tried again on the search's largest subset.
        second_elimination_rows: usize = 64_000,
        /// The most nodes that an automatic width starts with.
        max_width: usize = 8,
        /// A node is pruned if its loss costs the collapsed likelihood less than this many nats.
        prune_nats: f64 = 15.0,
        /// Backward elimination stops at this width. One node that does the work of two is contorted and overconfident.
        min_width: usize = 2,
        /// The standard errors by which a further node has to predict left-out rows better.
        width_errors: f64 = 1.0,
        /// The standard errors by which a hidden layer has to predict them better.
        depth_errors: f64 = 2.0,
        /// And the nats, over all the rows. The standard error is too small where two models predict nearly alike.
        depth_nats: f64 = 4.0,
        /// Counts stay negative binomial if that beats Poisson by this many nats on left-out rows.
        dispersion_nats: f64 = 2.0,
        /// A node is taken out of its clip unless that costs more than this many nats. Warm-up soon makes up for less.
        desaturate_nats: f64 = 40.0,
        /// The least reach. The last node's amplitude is then five times the response's range.
        min_reach: f64 = 0.1,
        /// The over-relaxation of the reach's update: the amplitude and the bandwidths follow each other slowly.
        reach_relaxation: f64 = 1.5,
    }

    /// The further search for a composition.
    struct ComposeOptions {
        /// The fewest rows that it is tried on.
        min_rows: usize = 100,
        /// A batch has so many starts from single inputs, of which so many go on after an epoch.
        starts: usize = 8,
        survivors: usize = 2,
        /// The most batches. There is another only while the fit leaves this share of the response's variance.
        batches: usize = 4,
        unexplained: f64 = 0.5,
        /// About the most leapfrog steps of their trajectories.
        max_steps: f64 = 14.0,
        /// A table holds a composition if a hidden layer has at most this share of the pilot's σ.
        noise_share: f64 = 0.85,
        /// The most rounds in which nodes start afresh, the rivals of each, and the inputs that take a node's place.
        rounds: usize = 8,
        rivals: usize = 4,
        fresh_inputs: usize = 2,
        /// They end after so many in a row without a clear gain.
        patience: usize = 2,
        /// A second hidden layer is tried for so many epochs, and stays with at most this share of the left-out error.
        layer_epochs: usize = 3,
        layer_share: f64 = 0.9,
        /// A fit with folds searches further if its member leaves structure behind and has at most so many active inputs.
        max_active: usize = 8,
        /// It does not, and tries no second layer, if a shallow member leaves less than this share of the response's variance.
        smooth: f64 = 0.35,
    }

    /// Annealed importance sampling, for a range of depths.
    struct EvidenceOptions {
        /// The temperatures of the first round, which shows how hard the problem is.
        first_temperatures: usize = 32,
        /// In nats: the gap between forward and reverse weights below which more particles help more than longer runs.
        easy_gap: f64 = 4.0,
        /// Runs from the prior go on if at most this many temperatures would reach that gap.
        max_temperatures: usize = 256,
        /// A depth is dropped when its upper bound is this many nats below another's lower bound.
        hopeless_nats: f64 = 10.0,
        /// The particles' integration time.
        integration_time: f64 = 1.5,
        /// About their most leapfrog steps.
        max_steps: f64 = 10.0,
        /// The iterations that adapt their step size.
        step_iterations: usize = 24,
        /// Whether forward runs start from a Gaussian reference where those from the prior miss the posterior.
        reference: bool = true,
    }

    /// The local component.
    struct LocalOptions {
        /// The rows that a prediction is kriged from, and those while the parameters are learnt.
        neighbours: usize = 32,
        training_neighbours: usize = 32,
        /// The most rows that may be neighbours. Each takes some hundred bytes, in the fit and in the run.
        max_known_rows: usize = 1_000_000,
        /// The most inputs that are coordinates. The most important ones are taken.
        max_inputs: usize = 128,
        /// Whether the hidden nodes are coordinates too.
        hidden: bool = true,
        /// The first guess at the metric: about the inputs' root mean square distance from their centre. The share
        /// `even_weight` of its square is spread evenly over them, and the rest by their importance. The hidden nodes add
        /// the share `hidden_weight` to it.
        first_scale: f64 = 3.0,
        even_weight: f64 = 0.5,
        hidden_weight: f64 = 0.5,
        /// The most rows whose left-out density is maximised.
        max_rows: usize = 20_000,
        /// Each round finds the neighbours anew, for so many rows, and then takes so many of Adam's steps.
        rounds: usize = 6,
        round_rows: usize = 3000,
        steps: usize = 50,
        /// The rounds where only the noise is learnt.
        noise_rounds: usize = 2,
        /// The weight of the logarithm of the root mean square error, beside the mean log density.
        error_weight: f64 = 3.0,
        /// The rows of a step, unless they would make fewer than `min_batches` batches.
        batch: usize = 128,
        min_batches: usize = 4,
        /// Adam's learning rate. It falls to 0 over the last 1/`decay` of the steps.
        rate: f64 = 0.08,
        decay: f64 = 3.0,
        /// The pairs of rows that measure its part in the importance, over all the variables.
        importance_pairs: usize = 16_384,
    }

    /// A response without noise.
    struct InterpolationOptions {
        /// The most rows that are all knots under `--knots auto`, and the fewest and the most on which a hidden layer is tried.
        max_rows: usize = 500,
        deep_rows: [usize; 2] = [10, 250],
        /// σ, as a share of half the response's range: without a hidden layer, and with one. A smaller one rings at a jump.
        nuggets: [f64; 2] = [1e-4, 4e-3],
        jitter: f64 = 1e-12,
        /// f has no clip, so at depth 0 its amplitude may be this many times less than half the response's range.
        max_reach: f64 = 10.0,
        /// The windows in which a deep candidate's σ falls to its nugget.
        annealing_windows: usize = 6,
        /// The first layer's τ is 1/√n over one of these powers of d.
        tau_powers: [f64; 3] = [0.0, 1.0, 2.0],
        /// `auto` takes a response as free of noise, and then its logarithm, if that is so many nats more probable.
        nats: f64 = 3.0,
        /// It also needs so many rows for each active input and for the constant. On fewer, a smooth function passes through noise too.
        rows_per_input: usize = 8,
    }

    /// A fit that starts from an earlier one's chains.
    struct UpdateOptions {
        /// Up to so many rows with noise are fitted anew, which takes seconds.
        few_rows: usize = 120,
        /// The model is searched for again once the rows are this many times those of the last search.
        growth: f64 = 1.5,
        /// Or if the new rows' squared standard scores have a larger mean than this, and so small a probability.
        mean_square: f64 = 2.0,
        probability: f64 = 1e-3,
        /// Its share of a fit's warm-up, and of the work that a fit of its rows is likely to take.
        share: f64 = 0.12,
    }

    /// What the gradients may leave out.
    struct ShortcutOptions {
        /// The nats that all the skipped inputs may cost together.
        skipped_nats: f64 = 0.03,
    }
}

impl EnsembleOptions {
    /// Those under a `budget`. It buys each member so many times the rows; and from 4 on a larger size for any gain, and
    /// twice the members.
    pub fn with_budget(self, budget: usize) -> Self {
        // A member's rows grow with the root of its `subset`.
        let more = Self { rows: self.rows * budget * budget, fold_work: self.fold_work * budget as f64, ..self };
        if budget < 4 { more } else { Self { growth_errors: 0.0, least_gain: 0.0, members: 2 * self.members, ..more } }
    }
}

impl CompressOptions {
    /// How many of so many anchors pick the rows.
    pub fn herded(&self, anchors: usize) -> usize {
        anchors.div_ceil(self.anchors_per_herded)
    }

    /// How many of the `rows` they pick from.
    pub fn pool(&self, rows: usize, anchors: usize) -> usize {
        rows.min(self.pool_per_anchor * anchors.max(self.anchors[0]))
    }
}

impl SearchOptions {
    /// The most automatic knots on a table of so many rows.
    pub fn most_knots(&self, rows: usize) -> [usize; 2] {
        const TABLE_SIZES: [usize; 3] = [5000, 30_000, 128_000];
        self.final_knots[TABLE_SIZES.partition_point(|&most| most < rows)]
    }

    /// Whether a shape has hidden layers, and no wide one.
    pub fn is_narrow(&self, shape: &Shape) -> bool {
        shape.widths.iter().max().is_some_and(|&width| width <= self.max_narrow)
    }
}
