//! The summary of a run of several outputs, from those of its outputs.

use serde::Serialize;

use super::{ClassScore, InputSummary, Summary};
use crate::error::Result;
use crate::stats::{is_clear, mean};
use crate::store::{Classes, Joint, Run};
use crate::warning::{Warning, WarningKind};

/// The warnings of a class's output that speak of the table or of the whole fit. The others are mended by joining the outputs.
const OF_ALL_CLASSES: [WarningKind; 3] = [WarningKind::TimeLimit, WarningKind::OutlyingInput, WarningKind::Leakage];

/// A response of three or more classes.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ClassSummary {
    /// The classes, sorted.
    pub levels: Vec<String>,
    /// The training rows of each.
    pub rows: Vec<usize>,
    /// The class of each of the summary's [`outputs`](Summary::outputs). A class of one or two rows has none.
    pub fitted: Vec<usize>,
    /// How held-out rows were predicted, if the fit had folds.
    pub held_out: Option<ClassScore>,
    /// The same figures of a constant, which gives each class its share of the training rows.
    pub constant: Option<ClassScore>,
}

impl ClassSummary {
    /// With whether the held-out rows fail to show that the fit beats a constant.
    fn new(Classes { levels, counts, fitted, held_out, .. }: &Classes) -> (Self, bool) {
        let total = counts.iter().sum::<usize>() as f64;
        let commonest = counts.iter().position(|own| Some(own) == counts.iter().max());
        let own: Vec<_> = held_out.iter().map(|&(row, (nats, is_right))| (row.weight, nats, is_right)).collect();
        let of_constant =
            |class: usize, weight| (weight, (counts[class] as f64 / total).ln(), Some(class) == commonest);
        let constant: Vec<_> = held_out.iter().map(|(row, _)| of_constant(row.y as usize, row.weight)).collect();
        let gains: Vec<f64> = own.iter().zip(&constant).map(|(own, constant)| own.0 * (own.1 - constant.1)).collect();
        let lacks_skill = gains.len() > 1 && !is_clear(&gains, held_out.iter().map(|(row, _)| row.cluster), 2.0);
        let [held_out, constant] = [own, constant].map(|rows| (!rows.is_empty()).then(|| ClassScore::of(&rows)));
        (Self { levels: levels.clone(), rows: counts.clone(), fitted: fitted.clone(), held_out, constant }, lacks_skill)
    }
}

/// One input over all the outputs: its mean importance, and how surely it is active in the output where that is surest.
fn over_outputs(outputs: &[Summary], input: usize) -> InputSummary {
    let all = || outputs.iter().map(|own| &own.inputs[input]);
    let average = |of: fn(&InputSummary) -> f64| mean(&Vec::from_iter(all().map(of)));
    let surest = all().max_by(|a, b| a.active.total_cmp(&b.active)).unwrap_or(&outputs[0].inputs[input]);
    InputSummary {
        importance: average(|own| own.importance),
        importance_interval: [average(|own| own.importance_interval[0]), average(|own| own.importance_interval[1])],
        main_effect: None,
        linear: None,
        asinh: None,
        periods: Vec::new(),
        ..surest.clone()
    }
}

impl Summary {
    pub(super) fn of_outputs(run: &Run, joint: &Joint, threshold: f64) -> Result<Self> {
        let outputs = joint.outputs.iter().map(|own| Self::new(own, threshold)).collect::<Result<Vec<_>>>()?;
        let (classes, lacks_skill) = joint.classes.as_ref().map(ClassSummary::new).unzip();
        let mut warnings: Vec<Warning> = Vec::new();
        for (output, warning) in outputs.iter().flat_map(|own| own.warnings.iter().map(move |warning| (own, warning))) {
            if classes.is_none() {
                warnings.push(warning.kind.with(format!("for {:?}, {warning}", output.target)));
            } else if OF_ALL_CLASSES.contains(&warning.kind) && warnings.iter().all(|told| told.kind != warning.kind) {
                warnings.push(warning.clone());
            }
        }
        if lacks_skill == Some(true) {
            let text = "held-out rows do not show that the fit predicts better than a constant. Check --target";
            warnings.push(WarningKind::NoSkill.with(text));
        }
        let advice = if warnings.is_empty() { "" } else { "; read the warnings" };
        let verdict = match &classes {
            Some(ClassSummary { held_out: Some(_), .. }) => {
                format!("The classes' probabilities are calibrated on held-out rows: go by their figures{advice}.")
            }
            Some(_) => format!("No rows were held out, so the classes' probabilities are not calibrated{advice}."),
            None => format!("Each response has a fit of its own, with its own verdict{advice}."),
        };
        let names = || Vec::from_iter(outputs.iter().map(|own| own.target.as_str())).join(",");
        Ok(Self {
            verdict,
            effort: Some(joint.effort),
            rows: joint.rows,
            target: if classes.is_some() { run.target().to_owned() } else { names() },
            event: None,
            inputs: (0..outputs[0].inputs.len()).map(|input| over_outputs(&outputs, input)).collect(),
            groups: Vec::new(),
            interactions: Vec::new(),
            validation: None,
            converged: outputs.iter().all(|own| own.converged),
            stable: outputs.iter().all(|own| own.stable),
            seconds: outputs.iter().map(|own| own.seconds).sum(),
            caveats: Vec::new(),
            warnings,
            classes,
            outputs: outputs.clone(),
            hurdle: Vec::new(),
            ..outputs[0].clone()
        })
    }
}
