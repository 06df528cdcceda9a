//! A run's draws for other tools. docs/export.md gives the layout.

mod quantities;
mod tidy;
#[cfg(feature = "zarr")]
mod zarr;
