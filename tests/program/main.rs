//! Tests of the real program, through its command line.

mod architecture;
mod bench;
mod defaults;
mod devices;
mod exact;
mod fit;
mod input;
mod predict;
mod run_folder;
mod sandbox;
mod simulate;
