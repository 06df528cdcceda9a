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
//!
//! [`Table::read`] reads a file. A [`Run`] can be [saved](Run::save), [opened](Run::open), [shown](Run::report) and
//! [exported](Run::export_zarr), and a [`RunFolder`] keeps checkpoints. Every failure is an [`Error`].
//!
//! # Progress and cancellation
//!
//! A fit tells its observer of each [`Event`], and ends once any thread sets [`Options::stop`].
//!
//! ```
//! use std::sync::Arc;
//! use std::sync::atomic::{AtomicBool, Ordering};
//!
//! use dhgp::{Error, Event, Options, Stage, Table};
//!
//! let table = Table::new(&["x"], &[0.0, 1.0, 2.0, 3.0], "y", &[0.1, 0.9, 4.2, 8.8])?;
//! let (stop, mut options) = (Arc::new(AtomicBool::new(false)), Options::default());
//! options.stop = Some(stop.clone());
//! let result = dhgp::fit(&table, &options, |event| match event {
//!     Event::Progress(progress) if progress.stage == Stage::Sampling => stop.store(true, Ordering::Relaxed),
//!     Event::Warning(warning) => eprintln!("{warning}"),
//!     _ => {}
//! });
//! assert!(matches!(result, Err(Error::Stopped)));
//! # Ok::<(), Error>(())
//! ```

#![warn(missing_docs)]
#![forbid(unsafe_code)]
// Some helpers serve only the report or the Zarr export. The full build still finds what nothing uses.
#![cfg_attr(not(all(feature = "report", feature = "zarr")), allow(dead_code, unused_imports))]

// The wheel holds the program too, which knows the library by its name.
#[cfg(feature = "python")]
extern crate self as dhgp;

mod bench;
#[cfg(feature = "python")]
#[allow(unreachable_patterns, clippy::field_reassign_with_default, reason = "it is written for non-exhaustive types")]
mod cli;
mod clock;
mod compute;
mod data;
mod density;
mod error;
mod export;
mod fit;
mod knots;
mod linalg;
mod linear;
mod local;
mod memory;
mod model;
mod options;
mod output;
mod periodogram;
mod posterior;
mod progress;
#[cfg(feature = "python")]
mod python;
mod random;
#[cfg(feature = "report")]
mod report;
mod sampler;
mod search;
mod selftest;
mod setting;
mod simulate;
mod stats;
mod store;
mod suggest;
mod tasks;
#[cfg(test)]
mod testing;
mod text;
mod threads;
mod warning;

pub use bench::{Bench, FitTiming, Speed, StageSeconds, StageShares, Timing, bench, bench_fits};
pub use compute::gpu::{Adapter, Check, adapters, unusable_adapters};
pub use data::{Column, DateOrder, Decimal, Format, Missing, RowReader, Selection, Separator, Table};
pub use error::{Error, OpenError, Result};
pub use fit::{Resume, RunFolder, Update, fit};
pub use model::Prior;
pub use options::{
    Arithmetic, Changes, Compress, Device, Effort, Knots, Likelihood, Linear, Local, Members, Noise, OptionError,
    Options, Scale, Size, Tau, Transform,
};
pub use output::{OutputFile, abandon_outputs};
pub use posterior::{
    ClassScore, ClassSummary, Compared, Comparison, Compression, DepthEvidence, Explanation, GroupSummary,
    InputSummary, LinearEffect, MemberSummary, Mixing, NodeValue, NoiseMixing, Overview, Prediction, Predictor, Score,
    Slope, StandIn, Summary,
};
pub use progress::{Event, Progress, Stage};
pub use selftest::{SelfTest, selftest};
pub use simulate::{Simulated, Simulator};
pub use store::{Interaction, LiveNode, Outlier, Run, Stop, Structure, Validation};
pub use suggest::{Advice, Goal, Request, Suggestion};
pub use threads::with_threads;
pub use warning::{Warning, WarningKind};
