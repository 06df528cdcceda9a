//! From a table to a run. `whole.rs` has the steps.

mod ahead;
mod checkpoint;
mod compression;
mod device;
mod fitted;
mod footprint;
mod hurdle;
mod linear;
mod local;
mod member;
mod merge;
mod noise_free;
mod outliers;
mod outputs;
mod own_table;
mod placement;
mod plan;
mod postprocess;
mod prepare;
mod recipes;
mod record;
mod resume;
mod rounds;
mod sampling;
mod stopping;
mod time_limit;
mod trials;
mod update;
mod warmup;
mod whole;
mod work;

pub use resume::{Resume, RunFolder};
pub use update::Update;
pub use whole::fit;
#[cfg(test)]
pub use whole::reopened;
#[cfg(feature = "python")]
pub use whole::start;
