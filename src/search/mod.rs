//! Chooses what `auto` leaves open about the model, and finds the chains' starts. docs/defaults.md gives the rules.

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
