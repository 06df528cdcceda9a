//! The structs of `run.json`. docs/run-folder.md says what the fields mean.
//!
//! Formats 2 and 3 add to format 1 and change nothing, so one set of structs reads all. A format that does change something
//! gets structs of its own, and a conversion from these.

mod columns;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use columns::{Column, ResponseModel, Scaling, Variable};

use super::stored::{Stored, stored, stored_newtype};
use crate::sampler::evidence::{self, bennett};
use crate::sampler::sweep::MoveCounts;
use crate::{Effort, Outlier, Prior, Stop, Structure, Validation, local, model};

/// The format that this version writes. It rises whenever an earlier version would misread what is written.
pub const FORMAT: u32 = 3;

/// The fields beside those of the [`Record`]. Flattening that into this would make serde copy all of its numbers.
#[derive(Serialize, Deserialize)]
pub struct Manifest {
    pub format: u32,
    /// Kept draws of each chain.
    pub draws: usize,
    /// The architectures that occur among the draws.
    pub shapes: Vec<Shape>,
    /// The rows of the excerpt: those with inputs, and those with left-out predictions.
    #[serde(default)]
    pub excerpt: [usize; 2],
    /// Those of them with a log density.
    #[serde(default)]
    pub left_out: usize,
    /// The CRC-32 of each binary file.
    pub checksums: BTreeMap<String, u32>,
}

/// What `stack.bin` holds, as deflated CBOR.
#[derive(Serialize, Deserialize)]
pub struct Ensemble {
    pub stack: super::Stack,
    pub weights: Vec<f64>,
    /// The files of each member but the leading one, by their names.
    pub others: Vec<BTreeMap<String, serde_bytes::ByteBuf>>,
}

/// What `outputs.bin` holds, as CBOR. The folder's other files are those of the first output.
#[derive(Serialize, Deserialize)]
pub struct Outputs {
    pub classes: Option<super::Classes>,
    pub hurdle: Option<super::Hurdle>,
    pub rows: usize,
    pub effort: Effort,
    /// The first output's own outputs, if it has any.
    pub of_first: Option<Box<Outputs>>,
    /// The files of each further output, by their names.
    pub others: Vec<BTreeMap<String, serde_bytes::ByteBuf>>,
}

stored! {
    struct Record for super::Record {
        version: String => version,
        seed: u64 => seed,
        #[serde(default)]
        merged_seeds: Vec<u64> => merged_seeds,
        fingerprint: Option<u32> => fingerprint,
        device: String => device,
        arithmetic: Option<String> => arithmetic,
        budget: Option<usize> => budget,
        flags: String => flags,
        effort: Option<Effort> => effort,
        rows: usize => rows,
        subset: Option<usize> => subset,
        coreset: Option<usize> => coreset,
        chains: usize => chains,
        superchains: Option<Vec<usize>> => superchains,
        warmup: usize => warmup,
        seconds: f64 => seconds,
        sampling_seconds: f64 => sampling_seconds,
        tallies: Vec<Tally> => counts,
        scaling: Scaling => scaling,
        model: Model => model,
        probe_rows: Vec<f64> => probe_rows,
        importance_draws: Vec<usize> => importance_draws,
        #[serde(default)]
        depths: Vec<Depth> => depths,
        stopped: Option<Stop> => stopped,
        #[serde(default)]
        warmup_cut: bool => warmup_cut,
        #[serde(default)]
        restarts: usize => restarts,
        #[serde(default)]
        structures: Vec<Structure> => structures,
        validation: Option<Validation> => validation,
        validated_by: Option<String> => validated_by,
        #[serde(default)]
        patterns: Vec<super::Pattern> => patterns,
        #[serde(default)]
        outliers: Vec<Outliers> => outliers,
        #[serde(default)]
        outlying_responses: (usize, Vec<Outlier>) => outlying_responses,
        local: Option<Local> => local,
        linear: Option<crate::linear::LinearPart> => linear,
        table: Option<String> => table,
        #[serde(default)]
        effects: super::Effects => effects,
        recipe: Option<crate::options::Recipe> => recipe,
        reach: Option<f64> => reach,
    }

    struct Outliers for super::Outliers {
        name: String => name,
        count: usize => count,
        row: usize => row,
        value: f64 => value,
        bulk: [f64; 2] => bulk,
    }

    struct Local for local::Component {
        #[serde(flatten)]
        parameters: LocalParameters => parameters,
        centre: f64 => centre,
        inputs: Vec<usize> => inputs,
        hidden: bool => hidden,
        neighbours: usize => neighbours,
        subset: Option<usize> => subset,
        max_nystrom: f64 => max_nystrom,
        noise_share: f64 => noise_share,
        share: f64 => share,
        error_share: Option<f64> => error_share,
        importance: Vec<f64> => importance,
    }

    struct LocalParameters for local::Parameters {
        deep_weight: f64 => deep_weight,
        covariance: Covariance => covariance,
        spread: Spread => spread,
    }

    struct Covariance for local::Covariance {
        scales: Vec<f64> => scales,
        variances: [f64; 3] => variances,
        nugget: f64 => nugget,
    }

    struct Spread for local::Spread {
        constant: f64 => constant,
        local: f64 => local,
        freedom: Option<f64> => freedom,
    }

    struct Tally for MoveCounts {
        gradients: usize => gradients,
        trajectories: usize => trajectories,
        accepted_trajectories: usize => accepted_trajectories,
        jumps: usize => bandwidth_proposals,
        accepted_jumps: usize => accepted_bandwidths,
        #[serde(default)]
        shifts: usize => level_shifts,
        #[serde(default)]
        resizes: usize => births_and_deaths,
        #[serde(default)]
        accepted_resizes: usize => accepted_births_and_deaths,
        #[serde(default)]
        reassignments: usize => reassignments,
        #[serde(default)]
        accepted_exchanges: usize => accepted_exchanges,
        #[serde(default)]
        corrections: usize => corrections,
        #[serde(default)]
        accepted_corrections: usize => accepted_corrections,
        failed: usize => failed,
    }

    struct Model for model::Model {
        alpha: f64 => alpha,
        #[serde(flatten)]
        likelihood: Likelihood => likelihood,
        prior: Prior => prior,
        tau: [f64; 2] => tau,
        #[serde(default)]
        oracle: Vec<f64> => oracle,
        width: Option<Span> => width,
        jitter: Jitter => jitter,
        knots: Vec<f64> => knots,
    }

    struct Span for model::Span {
        low: usize => low,
        high: usize => high,
    }

    struct Jitter for model::Jitter {
        full: f64 => full,
        floor: f64 => floor,
    }

    struct Shape for model::Shape {
        inputs: usize => inputs,
        widths: Vec<usize> => widths,
        hidden_knots: usize => hidden_knots,
        last_knots: usize => last_knots,
    }

    struct Depth for evidence::DepthProbability {
        depth: usize => depth,
        probability: f64 => probability,
        error: f64 => error,
        evidence: Evidence => evidence,
        rungs: usize => temperatures,
        walks: usize => particles,
    }

    struct Evidence for bennett::Evidence {
        estimate: f64 => estimate,
        error: f64 => error,
        lower: f64 => lower,
        upper: f64 => upper,
        overlap: bool => overlap,
    }
}

#[derive(Serialize, Deserialize)]
pub struct Likelihood {
    /// Format 1 does not name it, and has the Gaussian.
    #[serde(default)]
    likelihood: crate::Likelihood,
    noise: Option<f64>,
    /// Unless it is Gaussian: the working noise, and a row's information about the parameter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    working: Option<[f64; 2]>,
}

impl Stored for Likelihood {
    type Live = model::Likelihood;

    fn store(live: &Self::Live) -> Self {
        let working = match *live {
            model::Likelihood::Gaussian { .. } => None,
            model::Likelihood::NonGaussian { working_sd, information, .. } => Some([working_sd, information]),
        };
        Self { likelihood: crate::Likelihood::of(live.family()), noise: live.known_sd(), working }
    }

    fn restore(self) -> Self::Live {
        match self.likelihood.family().zip(self.working) {
            Some((family, [working_sd, information])) => {
                model::Likelihood::NonGaussian { family, working_sd, information }
            }
            None => model::Likelihood::Gaussian { known_sd: self.noise },
        }
    }
}

stored_newtype!(
    /// A likelihood's name.
    Family(crate::Likelihood) for Option<model::Family>,
    |family| crate::Likelihood::of(*family),
    crate::Likelihood::family
);

/// The numbers in a row of `stats.f64`.
pub fn stats_columns(format: u32) -> usize {
    if format == 1 { 4 } else { 6 }
}

stored_newtype!(
    /// A row of `stats.f64`. One of format 1 ends before the energies.
    Stats(Vec<f64>) for super::DrawStats,
    |stats| vec![stats.log_density, stats.gradients, stats.acceptance, stats.divergences, stats.energy, stats.energy_error],
    |row| {
        let [log_density, gradients, acceptance, divergences, energy, energy_error] =
            std::array::from_fn(|column| row.get(column).copied().unwrap_or(f64::NAN));
        super::DrawStats { log_density, gradients, acceptance, divergences, energy, energy_error }
    }
);
