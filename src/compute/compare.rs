//! The results of every pass as named lists, so that two devices can be compared.

use super::operations::Pass;
use super::{Adjoint, Device, GramRequest, Misfit, Network, Sums, synthetic};
use crate::data::Rows;
use crate::error::Result;

/// The most points of the Gram matrix that `precise` asks for.
const GRAM_POINTS: usize = 301;

/// Some of a pass's results for one chain.
#[derive(Clone, PartialEq)]
pub struct PassOutput {
    /// The pass; `None` for the knots' Gram matrices.
    pub pass: Option<Pass>,
    pub name: String,
    pub values: Vec<f64>,
}

impl PassOutput {
    fn new(pass: Pass, name: impl Into<String>, values: Vec<f64>) -> Self {
        Self { pass: Some(pass), name: name.into(), values }
    }

    /// The largest difference, over the largest of the `expected` values or 1. It is infinite if a value is no number.
    pub fn error(&self, expected: &Self) -> f64 {
        let size = expected.values.iter().fold(1.0, |size: f64, value| size.max(value.abs()));
        let gaps = self.values.iter().zip(&expected.values).map(|(got, expected)| (got - expected).abs() / size);
        gaps.map(|gap| if gap.is_nan() { f64::INFINITY } else { gap }).fold(0.0, f64::max)
    }
}

pub fn of_gradients(sums: &Sums, collapsed: &Adjoint, joint: &Adjoint) -> Vec<PassOutput> {
    let m = sums.response.len();
    let cross = (0..m).flat_map(|k| (0..=k).map(move |l| sums.cross[(k, l)])).collect();
    let mut all =
        vec![PassOutput::new(Pass::Sums, "ΦᵀΦ", cross), PassOutput::new(Pass::Sums, "Φᵀy", sums.response.clone())];
    for (pass, adjoint) in [(Pass::CollapsedBackward, collapsed), (Pass::JointBackward, joint)] {
        all.push(PassOutput::new(pass, "squares", vec![adjoint.squares]));
        all.push(PassOutput::new(pass, "parameter", vec![adjoint.parameter]));
        for (index, layer) in adjoint.layers.iter().enumerate() {
            let bandwidths = layer.nodes.iter().flat_map(|node| node.bandwidths.clone()).collect();
            let weights = layer.nodes.iter().flat_map(|node| node.weights.clone()).collect();
            for (part, list) in [("centres", layer.centres.clone()), ("bandwidths", bandwidths), ("weights", weights)] {
                all.push(PassOutput::new(pass, format!("{part} of layer {index}"), list));
            }
        }
    }
    all
}

pub fn of_precise(misfit: Misfit, values: Vec<f64>) -> [PassOutput; 2] {
    [
        PassOutput::new(Pass::Misfit, "squares", vec![misfit.clipped, misfit.unclipped]),
        PassOutput::new(Pass::Values, "f", values),
    ]
}

/// Runs the passes that shape proposals.
pub fn gradients(device: &dyn Device, data: &Rows, networks: &[&Network]) -> Result<Vec<PassOutput>> {
    let rows = data.y.len();
    let sums = device.sums(rows, networks)?;
    let collapsed = device.collapsed_backward(rows, networks, &synthetic::cotangents(rows))?;
    let joint = device.joint_backward(rows, networks)?;
    let chains = sums.iter().zip(collapsed.iter().flatten()).zip(&joint);
    Ok(chains.flat_map(|((sums, collapsed), joint)| of_gradients(sums, collapsed, joint)).collect())
}

/// Runs the precise passes.
pub fn precise(device: &dyn Device, data: &Rows, networks: &[&Network]) -> Result<Vec<PassOutput>> {
    let rows = data.y.len();
    let chains = device.misfit(rows, networks)?.into_iter().zip(device.values(rows, networks)?);
    let mut all: Vec<PassOutput> = chains.flat_map(|(misfit, values)| of_precise(misfit, values)).collect();
    let points = data.x.prefix(rows.min(GRAM_POINTS));
    let first = &networks[0].layers[0];
    let order = GramRequest { points: &points, knots: first.knots().min(rows), bandwidths: &first.nodes[0].bandwidths };
    let values = device.grams(&[order])?[0].deficits.rows(points.count());
    all.push(PassOutput { pass: None, name: "entries".into(), values });
    Ok(all)
}
