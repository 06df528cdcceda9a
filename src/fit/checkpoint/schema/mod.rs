//! The structs of a checkpoint, in every format so far. Those that `run.json` has too are in `store/schema/`.

mod chain;
mod table;

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Draws, Reached, Tuned, Warming};
use crate::data::{Points, Rows};
use crate::options;
use crate::random::Stream;
use crate::sampler::coreset;
use crate::sampler::depth_mixture::DepthMixture;
use crate::sampler::snapshot::ChainSnapshot;
use crate::sampler::warmup::{self, WarmupSnapshot};
use crate::store::schema::{Column, Depth, Family, Jitter, Model, ResponseModel, Scaling, Shape, Stats, Tally};
use crate::store::stored::{Stored, stored, stored_newtype};
use crate::{
    Arithmetic, Compress, Device, Effort, Knots, Likelihood, Linear, Local, Members, Noise, Prior, Scale, Size, Tau,
    Transform,
};
use chain::Chain;
use table::{HeldTable, Origin};

stored! {
    struct Checkpoint for super::Checkpoint {
        options: Spec => spec,
        asked: Option<Spec> => asked,
        #[serde(default)]
        simplified: bool => simplified,
        origin: Option<Origin> => origin,
        table: Option<HeldTable> => table,
        fingerprint: u32 => fingerprint,
        replaces: Option<u32> => replaces,
        seconds: f64 => seconds,
        limit_from: f64 => limit_from,
        devices: Vec<String> => devices,
        rounds: Option<serde_bytes::ByteBuf> => rounds,
        stack: Option<crate::store::Stack> => stack,
        scaling: Option<Scaling> => scaling,
        choice: Option<Choice> => choice,
        length: Option<Length> => length,
        reached: Stage => reached,
        whole: Option<Whole> => whole,
    }

    struct Whole for super::Whole {
        asked: Spec => asked,
        finished: Vec<serde_bytes::ByteBuf> => finished,
        current: Option<usize> => current,
        extended: Option<serde_bytes::ByteBuf> => extended,
        stands_alone: bool => stands_alone,
    }

    struct Options for crate::Options {
        depth: Size => depth,
        width: Size => width,
        knots: Knots => knots,
        prior: Prior => prior,
        tau: Tau => tau,
        active: Vec<String> => active,
        smoothness: Option<f64> => smoothness,
        jitter: Option<f64> => jitter,
        alpha: f64 => alpha,
        noise: Noise => noise,
        #[serde(default = "gaussian")]
        likelihood: Likelihood => likelihood,
        #[serde(default = "untransformed")]
        transform: Transform => transform,
        event: Option<String> => event,
        #[serde(default)]
        groups: Vec<(String, Vec<String>)> => groups,
        scale: Scale => scale,
        reach: Option<f64> => reach,
        #[serde(default = "before_the_extensions")]
        plain: bool => plain,
        #[serde(default)]
        local: Local => local,
        #[serde(default)]
        linear: Linear => linear,
        #[serde(default)]
        effort: Effort => effort,
        #[serde(default = "before_ensembles")]
        members: Members => members,
        #[serde(default)]
        compress: Compress => compress,
        chains: Option<usize> => chains,
        warmup: Option<usize> => warmup,
        draws: Option<usize> => draws,
        budget: Option<usize> => budget,
        max_time: Option<Duration> => max_time,
        seed: u64 => seed,
        model_seed: u64 => model_seed,
        checkpoint_every: Option<Duration> => checkpoint_every,
        threads: Option<usize> => threads,
        device: Device => device,
        adapter: Option<String> => adapter,
        #[serde(default)]
        arithmetic: Arithmetic => arithmetic,
        #[serde(default)]
        gpu_search: bool => gpu_search,
        ..crate::Options::default()
    }

    struct Choice for crate::search::Choice {
        model: Model => model,
        reach: f64 => reach,
        starts: Vec<Vec<State>> => starts,
        rows: usize => rows,
        noise_sd: f64 => noise_sd,
        hurried: bool => cut_short,
        #[serde(default)]
        provisional: bool => provisional,
        response: Option<Response> => response,
        searched_rows: Option<usize> => searched_rows,
    }

    struct Response for crate::search::Response {
        likelihood: Family => family,
        map: Column => map,
        model: ResponseModel => model,
    }

    struct Length for crate::fit::plan::Length {
        chains: usize => chains,
        warmup: usize => warmup,
        spare_work: f64 => sampling_work,
        subset: Option<usize> => subset,
        coreset: Option<usize> => coreset,
    }

    struct State for crate::model::State {
        shape: Shape => shape,
        values: Vec<f64> => values,
    }

    struct WarmupStage for Warming<WarmupSnapshot> {
        warmups: Vec<Warmup> => warmups,
        lengths: Stream => lengths,
        #[serde(default)]
        compression: Compression => compression,
        passed: usize => passed,
        iterations: usize => iterations,
    }

    #[derive(Default)]
    struct Compression for crate::fit::compression::Compression {
        coreset: Option<Coreset> => coreset,
        visited: Vec<(usize, State)> => visited,
    }

    struct Coreset for coreset::Coreset {
        rows: WeightedRows => rows,
        observations: Observations => observations,
    }

    struct Observations for crate::model::Observations {
        count: usize => count,
        omitted_squares: f64 => omitted_squares,
        #[serde(default)]
        parameter: [f64; 2] => parameter,
    }

    struct Warmup for WarmupSnapshot {
        members: Vec<Chain> => chains,
        #[serde(flatten)]
        history: History => history,
    }

    struct History for warmup::History {
        guided: bool => non_centred,
        aim: (usize, [f64; 2], Jitter) => target,
        late_steps: Vec<Vec<Vec<f64>>> => late_steps,
        clip_shares: Vec<f64> => clip_shares,
        likelihoods: Vec<Vec<f64>> => likelihoods,
        restarts: usize => restarts,
    }

    struct SamplingStage for Tuned<ChainSnapshot> {
        mixture: Mixture => mixture,
        compressed: Option<(Coreset, usize)> => compressed,
        depths: Vec<Depth> => depths,
        iterations: usize => iterations,
        restarts: usize => restarts,
    }

    struct Mixture for DepthMixture<ChainSnapshot> {
        members: Vec<Vec<Chain>> => chains,
        probabilities: Vec<f64> => probabilities,
        tallies: Vec<Tally> => counts,
        lengths: Stream => lengths,
        picks: Stream => picks,
    }

    struct KeptDraws for Draws {
        states: Vec<State> => states,
        at_probes: Vec<Vec<f64>> => at_probes,
        stats: Vec<Stats> => stats,
        seconds: f64 => seconds,
    }
}

#[derive(Serialize, Deserialize)]
struct Spec {
    #[serde(flatten)]
    options: Options,
    recipe: Option<options::Recipe>,
}

impl Stored for Spec {
    type Live = options::Spec;

    fn store(live: &Self::Live) -> Self {
        Self { options: Options::store(live), recipe: live.recipe }
    }

    fn restore(self) -> Self::Live {
        options::Spec::new(self.options.restore(), self.recipe)
    }
}

/// A fit that does not say whether it is plain had no other choice.
fn before_the_extensions() -> bool {
    true
}

/// So did one that does not say how many members it may have.
fn before_ensembles() -> Members {
    Members::AtMost(1)
}

fn gaussian() -> Likelihood {
    Likelihood::Gaussian
}

fn untransformed() -> Transform {
    Transform::None
}

stored_newtype!(
    /// Each row's inputs, response and weight.
    WeightedRows(Vec<(Vec<f64>, f64, f64)>) for Arc<Rows>,
    |rows| (0..rows.y.len()).map(|i| ((0..rows.x.dim()).map(|j| rows.x.at(i, j)).collect(), rows.y[i], rows.weight(i))).collect(),
    |rows| Arc::new(Rows {
        x: Points::from_fn(rows.len(), rows.iter().map(|row| row.0.len()).min().unwrap_or(0), |i, j| rows[i].0[j]),
        y: rows.iter().map(|row| row.1).collect(),
        weights: Some(rows.iter().map(|row| row.2).collect()),
        observed: None,
    })
);
#[derive(Serialize, Deserialize)]
enum Stage {
    Start,
    Warmup(WarmupStage),
    Sampling(SamplingStage, KeptDraws),
}

impl Stored for Stage {
    type Live = Reached;

    fn store(live: &Reached) -> Self {
        match live {
            Reached::Start => Self::Start,
            Reached::Warmup(warming) => Self::Warmup(Stored::store(warming)),
            Reached::Sampling(tuned, draws) => Self::Sampling(Stored::store(tuned), Stored::store(draws)),
        }
    }

    fn restore(self) -> Reached {
        match self {
            Self::Start => Reached::Start,
            Self::Warmup(warming) => Reached::Warmup(warming.restore()),
            Self::Sampling(tuned, draws) => Reached::Sampling(tuned.restore(), draws.restore()),
        }
    }
}
