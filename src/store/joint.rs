//! A run of several outputs, each of which is a run of its own, and the rule that joins them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{HeldOut, Run, Stack};
use crate::data::{Scaling, Variable, class_output, listed};
use crate::error::{Result, refuse};
use crate::options::Effort;

#[derive(Clone, Debug)]
pub struct Joint {
    /// The run's own members are those of the first.
    pub outputs: Vec<Arc<Run>>,
    /// What joins them. Nothing joins several responses.
    pub classes: Option<Classes>,
    pub hurdle: Option<Hurdle>,
    /// The whole table's rows, and the effort that was asked for.
    pub rows: usize,
    pub effort: Effort,
}

/// A response of three or more classes. The serialised form is part of the run's format.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Classes {
    pub name: String,
    pub levels: Vec<String>,
    /// The training rows of each class.
    pub counts: Vec<usize>,
    /// The class of each output.
    pub fitted: Vec<usize>,
    /// Those of the softmax.
    pub coefficients: [f64; 3],
    /// Each with the log probability of its class, and whether that was the most probable.
    pub held_out: Vec<(HeldOut, (f64, bool))>,
}

/// A hurdle (Cragg, 1971), stacked with the fit of the whole response, which is the first output. Then comes a stage for each
/// end, and one for the responses between. The serialised form is part of the run's format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Hurdle {
    pub ends: Vec<f64>,
    /// Its entries are the first output and the hurdle.
    pub stack: Stack,
}

impl Hurdle {
    pub fn weight(&self) -> f64 {
        self.stack.entries[1].weight
    }
}

impl Joint {
    /// Whether its parts fit each other, as those of a damaged run may not.
    pub(super) fn is_whole(&self) -> bool {
        let fits = |own: &Classes| {
            let mut classes = own.fitted.iter().copied().chain(own.held_out.iter().map(|(row, _)| row.y as usize));
            own.counts.len() == own.levels.len()
                && own.fitted.len() == self.outputs.len()
                && classes.all(|class| class < own.levels.len())
        };
        let has_stages = |Hurdle { ends, stack }: &Hurdle| {
            ends.len() + 2 == self.outputs.len()
                && stack.entries.len() == 2
                && stack.is_whole(self.outputs[0].inputs().len())
        };
        self.classes.as_ref().is_none_or(fits)
            && self.hurdle.as_ref().is_none_or(has_stages)
            && self.outputs.iter().all(|own| own.inputs() == self.outputs[0].inputs())
    }
}

impl Run {
    pub(crate) fn of_outputs(joint: Joint) -> Self {
        let first = Self::clone(&joint.outputs[0]);
        Self { joint: Some(Arc::new(joint)), ..first }
    }

    /// If it has several responses, the run of each. If it has [classes](Self::classes), runs that each tell one class from the rest.
    pub fn outputs(&self) -> Vec<&Self> {
        if self.several().is_some() { self.parts() } else { Vec::new() }
    }

    /// Those, or the outputs of its hurdle, which predicts as any run of one response does.
    pub(crate) fn parts(&self) -> Vec<&Self> {
        self.joint.iter().flat_map(|joint| &joint.outputs).map(|own| &**own).collect()
    }

    /// Its responses or classes, if it has several.
    pub(crate) fn several(&self) -> Option<&Joint> {
        self.joint.as_deref().filter(|joint| joint.hurdle.is_none())
    }

    /// Its hurdle, if that has any weight.
    pub(crate) fn hurdle(&self) -> Option<&Hurdle> {
        self.joint.as_ref()?.hurdle.as_ref().filter(|own| own.weight() > 0.0)
    }

    /// The record of how the whole run predicts held-out rows.
    pub(crate) fn judged(&self) -> Option<&Stack> {
        self.hurdle().map(|own| &own.stack).or(self.stack.as_ref())
    }

    /// The run of the response, the class or the stage of a hurdle of this name. It predicts and exports, but cannot be updated or resumed.
    pub fn output(&self, name: &str) -> Result<Self> {
        let of_class = |run: &Self, own: &Self| own.target() == class_output(run.target(), name);
        let mut open = vec![(self, self)];
        while let Some((parent, own)) = open.pop() {
            if own.target() == name && (own.several().is_none() || own.classes().is_some()) || of_class(parent, own) {
                return Ok(Self { last_checkpoint: None, ..own.clone() });
            }
            open.extend(own.parts().into_iter().rev().map(|output| (own, output)));
        }
        refuse!("--target: the run has no output {name:?}, only {}", self.listed_outputs())
    }

    /// The sorted classes of a response that has three or more.
    pub fn classes(&self) -> Option<&[String]> {
        Some(&self.joined_classes()?.levels)
    }

    pub(crate) fn joined_classes(&self) -> Option<&Classes> {
        self.joint.as_ref()?.classes.as_ref()
    }

    /// The rows of the table that it was fitted to.
    pub(crate) fn rows(&self) -> usize {
        self.joint.as_ref().map_or(self.leader().record.rows, |joint| joint.rows)
    }

    /// The runs among its outputs that have none themselves, or else itself.
    pub(crate) fn leaves(&self) -> Vec<&Self> {
        if self.joint.is_none() { vec![self] } else { self.parts().into_iter().flat_map(Self::leaves).collect() }
    }

    pub(super) fn scalings(&self) -> Vec<&Scaling> {
        self.leaves().into_iter().map(Self::scaling).collect()
    }

    /// Each response's column, and whether it may hold words for true and false besides numbers.
    pub(super) fn response_columns(&self) -> Vec<(Variable, bool)> {
        if self.several().is_some() && self.classes().is_none() {
            return self.outputs().into_iter().flat_map(Self::response_columns).collect();
        }
        let levels = self.classes().unwrap_or(&self.scaling().response_model.levels).to_vec();
        let has_truths = levels.is_empty() && self.scaling().response.range == Some([0.0, 1.0]);
        vec![(Variable { levels, ..Variable::numeric(self.target()) }, has_truths)]
    }

    fn listed_outputs(&self) -> String {
        listed(&Vec::from_iter(self.leaves().into_iter().map(Self::target)))
    }

    /// Refuses a run of several outputs.
    pub(crate) fn check_one_output(&self) -> Result<()> {
        if self.several().is_some() {
            refuse!(
                "this takes one output, and the run has several: {}. Choose one with --target",
                self.listed_outputs()
            );
        }
        Ok(())
    }
}
