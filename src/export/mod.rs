//! A run's draws for other tools. docs/export.md gives the layout.

mod bandwidths;
pub mod quantities;
mod rows;
mod tidy;
#[cfg(feature = "zarr")]
mod zarr;
