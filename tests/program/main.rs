//! Tests of the real program, through its command line.

mod architecture;
mod awkward;
mod bench;
mod compress;
mod defaults;
mod devices;
mod effort;
mod exact;
mod export;
mod fit;
mod formats;
mod input;
mod library;
mod local;
mod maps;
mod merge;
mod predict;
mod report;
mod resume;
mod run_folder;
mod sandbox;
mod score;
mod selftest;
mod shell;
mod simulate;
mod validation;
