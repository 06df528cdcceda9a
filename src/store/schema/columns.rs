//! The part of `run.json` that describes the table's columns and their maps.

use serde::{Deserialize, Serialize};

use crate::data;
use crate::store::stored::{Stored, stored};

stored! {
    struct Scaling for data::Scaling {
        inputs: Vec<Column> => inputs,
        response: Column => response,
        #[serde(default)]
        response_model: ResponseModel => response_model,
        #[serde(default)]
        variables: Vec<Variable> => variables,
        #[serde(default)]
        header: Vec<String> => header,
        schema: Option<data::Schema> => schema,
        #[serde(default)]
        holds_far_inputs: bool => holds_far_inputs,
        #[serde(default)]
        doubts_far_inputs: bool => doubts_far_inputs,
    }

    #[derive(Default)]
    struct ResponseModel for data::ResponseModel {
        levels: Vec<String> => levels,
        #[serde(default)]
        truths: Vec<String> => truths,
        event: Option<Event> => event,
        columns: AuxiliaryColumns => columns,
        logarithmic_offset: bool => logarithmic_offset,
        precision_from: Option<[f64; 2]> => precision_from,
        varying: Option<VaryingNoise> => varying,
        #[serde(default)]
        noise_free: bool => noise_free,
        #[serde(default)]
        bounds: [Option<f64>; 2] => bounds,
        reason: String => reason,
    }

    struct Event for data::Event {
        codes: [f64; 2] => codes,
        predicted: [f64; 2] => predicted,
    }

    #[derive(Default)]
    struct AuxiliaryColumns for data::Auxiliary<String> {
        weights: Option<String> => weights,
        noise: Option<String> => noise,
        offset: Option<String> => offset,
    }

    struct VaryingNoise for data::VaryingNoise {
        inputs: Vec<(usize, f64)> => inputs,
        knots: Vec<f64> => knots,
        weights: Vec<f64> => weights,
        level: f64 => level,
        bounds: [f64; 2] => bounds,
        mean: f64 => mean,
    }

    struct Variable for data::Variable {
        name: String => name,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        levels: Vec<String> => levels,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        boolean: bool => boolean,
        #[serde(default)]
        cycles: usize => cycles,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        date: bool => date,
        #[serde(skip_serializing_if = "Option::is_none")]
        date_order: Option<data::DateOrder> => date_order,
        #[serde(skip_serializing_if = "Option::is_none")]
        imputed: Option<f64> => imputed,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pooled: Vec<usize> => pooled,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        encoding: Vec<f64> => encoding,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        identifier: bool => identifier,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        time: bool => time,
    }

    struct Column for data::ColumnMap {
        name: String => name,
        centre: f64 => centre,
        unit: f64 => unit,
        range: Option<[f64; 2]> => range,
        #[serde(default)]
        transform: Transform => transform,
        bulk: Option<[f64; 2]> => bulk,
        #[serde(default)]
        two_valued: bool => two_valued,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        ranks: Vec<[f64; 2]> => ranks,
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Transform {
    #[default]
    Identity,
    Asinh {
        origin: f64,
        width: f64,
    },
    Sine {
        period: f64,
    },
    Cosine {
        period: f64,
    },
    Log,
    Logit,
}

impl Stored for Transform {
    type Live = data::Transform;

    fn store(live: &Self::Live) -> Self {
        match *live {
            data::Transform::Identity => Self::Identity,
            data::Transform::Asinh { origin, width } => Self::Asinh { origin, width },
            data::Transform::Sine { period } => Self::Sine { period },
            data::Transform::Cosine { period } => Self::Cosine { period },
            data::Transform::Log => Self::Log,
            data::Transform::Logit => Self::Logit,
        }
    }

    fn restore(self) -> Self::Live {
        match self {
            Self::Identity => data::Transform::Identity,
            Self::Asinh { origin, width } => data::Transform::Asinh { origin, width },
            Self::Sine { period } => data::Transform::Sine { period },
            Self::Cosine { period } => data::Transform::Cosine { period },
            Self::Log => data::Transform::Log,
            Self::Logit => data::Transform::Logit,
        }
    }
}
