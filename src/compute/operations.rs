//! The passes, and the floating-point operations that each one takes for a row.
//!
//! The count follows the plain formulas, with a multiply-add as two. It is the same for every device, whatever that
//! saves by rearranging them.

use super::Network;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pass {
    Sums,
    /// Both phases: the sums, and the backward pass from the cotangent that they give.
    CollapsedBackward,
    JointBackward,
    Misfit,
    Values,
    /// The values, with a draw for every node's Nyström variance.
    Paths,
}

impl Pass {
    pub fn collapsed(self) -> bool {
        matches!(self, Self::Sums | Self::CollapsedBackward)
    }

    pub fn backward(self) -> bool {
        matches!(self, Self::CollapsedBackward | Self::JointBackward)
    }
}

/// The operations of an exponential, as a polynomial of degree six.
pub const EXPONENTIAL: u64 = 12;

/// The operations of a pass for one row. An input whose bandwidth is zero counts for nothing. The forward pass counts
/// once, though on a large table it is worked out again for the backward one.
pub fn operations(pass: Pass, network: &Network) -> u64 {
    let mut forward = 0;
    let mut backward = 0;
    let mut whitening = 0;
    for (index, layer) in network.layers.iter().enumerate() {
        for node in &layer.nodes {
            let m = layer.knots() as u64;
            let d = node.bandwidths.iter().filter(|&&a| a != 0.0).count() as u64;
            // A difference and a multiply-add for each input, and a multiply-add for the node's value.
            forward += m * (3 * d + EXPONENTIAL + 2);
            // The adjoint of u and of the entry; a difference, a product and a multiply-add for log A; and past the
            // first layer two sums for the positions.
            backward += m * (4 + d * if index == 0 { 4 } else { 6 });
            whitening += m * (m + 3);
        }
    }
    let m = network.last().knots() as u64;
    let triangle = m * (m + 1);
    let square = 2 * m * m;
    match pass {
        Pass::Misfit | Pass::Values => forward,
        Pass::Paths => forward + whitening,
        Pass::JointBackward => forward + backward,
        Pass::Sums => forward + 2 * triangle,
        Pass::CollapsedBackward => forward + 2 * triangle + square + backward,
    }
}
