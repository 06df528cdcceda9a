//! Chooses what `auto` leaves open about the model, and finds the chains' starts.
//!
//! A `--warmup` below the usual shortens the search; a longer one does not change it. The steps, on the first rows:
//!
//! 1. `screen` says which inputs start active.
//! 2. The `pilot` gives bandwidths, σ and the active subspace. If most inputs are inactive in it, the steps up to the
//!    depth see only a `shortlist`.
//! 3. Candidates of each depth run in short adaptation windows, at first under a larger τ so that inputs become active
//!    easily. Hidden nodes start nearly linear along the active subspace, and one starts as the pilot's fit. Between
//!    windows the reach, the width and the knots are revised.
//! 4. `architecture` settles the width and the depth. In an ensemble and under `--validate-by`, the recipe gives the
//!    depth. Some fits then search further for a `composition`.
//! 5. Hidden nodes are taken out of clips that they do not need (`desaturate`).
//! 6. The chosen candidate goes on to larger subsets. Then the knots and the jitter are chosen for the whole table.
//!
//! Every node has unit variance, so the reach acts as one over the last node's amplitude, and a nearly polynomial
//! response wants a small one. MacKay's fixed-point update sets it.

mod architecture;
mod candidate;
mod choice;
mod composition;
mod context;
mod desaturate;
mod elimination;
mod init;
mod inputs;
mod knot_choice;
mod marginal;
mod noise_free;
mod pilot;
mod prune;
mod response;
mod screen;
mod settle;
mod shortlist;
mod warm;

pub use architecture::finish;
pub use choice::{Choice, SearchSpace};
pub use context::Context;
pub use inputs::{Spread, choose_maps};
pub use noise_free::{centred, shows_no_noise};
pub use response::{Response, first_response, search_with};
pub use warm::{Role, Warm};
