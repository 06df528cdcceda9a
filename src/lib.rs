//! Bayesian regression with the Deep Horseshoe Gaussian Process, sampled on a GPU or a CPU.
//!
//! Make a [`Table`], [`fit`] it, then ask the [`Run`] for a [`Summary`] or a [`Predictor`].
//!
//! ```
//! use dhgp::{Options, Predictor, Size, Table};
//!
//! let x: Vec<f64> = (0..40).map(|i| f64::from(i) / 10.0).collect();
//! let y: Vec<f64> = x.iter().map(|x| x.sin() + 0.05 * (997.0 * x).sin()).collect();
//! let table = Table::new(&["x"], &x, "y", &y)?;
//!
//! let mut options = Options::default();
//! options.depth = Size::Fixed(0);
//! let run = dhgp::fit(&table, &options, |_event| {})?;
//!
//! let at_two = Predictor::new(&run, 0.95)?.predict(&[2.0])?[0];
//! assert!((at_two.mean - 2f64.sin()).abs() < 0.05);
//! # Ok::<(), dhgp::Error>(())
//! ```

#![warn(missing_docs)]
#![forbid(unsafe_code)]

mod bench;
mod compute;
mod data;
mod error;
mod fit;
mod linalg;
mod memory;
mod model;
mod options;
mod posterior;
mod random;
mod sampler;
mod setting;
mod simulate;
mod store;
mod target;
#[cfg(test)]
mod testing;
mod threads;

pub use bench::{Bench, Speed, Timing, bench};
pub use compute::gpu::{Adapter, adapters};
pub use data::{Decimal, Format, RowReader, Selection, Separator, Table};
pub use error::{Error, Result};
pub use fit::{Event, Progress, Resume, RunFolder, Stage, fit};
pub use model::Prior;
pub use options::{Device, Knots, Noise, Options, Scale, Size, Tau};
pub use posterior::{DepthEvidence, InputSummary, Mixing, Prediction, Predictor, Summary};
pub use simulate::{Simulated, Simulator};
pub use store::{LiveNode, Run, Stop, Structure, Validation};
