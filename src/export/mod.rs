//! A run's draws for other tools. docs/export.md gives the layout.

pub mod quantities;
mod tidy;
#[cfg(feature = "zarr")]
mod zarr;
