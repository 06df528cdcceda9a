//! The passes, and the floating-point operations that each one takes for a row.
//!
//! The count follows the plain formulas, with a multiply-add as two. It is the same for every device, whatever that
//! saves by rearranging them.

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

    /// Whether its results count for more than a proposal.
    pub fn is_precise(self) -> bool {
        !self.collapsed() && !self.backward()
    }

    pub fn backward(self) -> bool {
        matches!(self, Self::CollapsedBackward | Self::JointBackward)
    }
}

/// The operations of an exponential, as a polynomial of degree six.
pub const EXPONENTIAL: u64 = 12;

/// The operations of a pass for one row, from each node's layer, inputs and knots. The forward pass counts once, though on
/// a large table it is worked out again for the backward one.
pub fn of_nodes(pass: Pass, nodes: impl Iterator<Item = (usize, u64, u64)>) -> u64 {
    let [mut forward, mut backward, mut whitening, mut m] = [0; 4];
    for (layer, d, knots) in nodes {
        m = knots;
        // A difference and a multiply-add for each input, and a multiply-add for the node's value.
        forward += m * (3 * d + EXPONENTIAL + 2);
        // The adjoint of u and of the entry; a difference, a product and a multiply-add for log A; and past the
        // first layer two sums for the positions.
        backward += m * (4 + d * if layer == 0 { 4 } else { 6 });
        whitening += m * (m + 3);
    }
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
