//! Draws of f at new rows on a GPU. It takes the precise arithmetic, so they agree with the CPU's far below their sd.

use std::time::Instant;

use rayon::prelude::*;

use super::factored;
use crate::compute::gpu::Card;
use crate::compute::{LeftOver, Network};
use crate::data::{Points, Rows};
use crate::error::Result;
use crate::model::{clip, normal};
use crate::random::{Purpose, stream};
use crate::store::Run;

/// The entries of the knots' factors that a batch of draws may hold.
const HELD: usize = 2 << 20;

/// By draw and point, as [`path`](super::path::path) gives them with shared residuals.
pub fn paths(card: &Card, run: &Run, draws: &[usize], points: &Points, share: f64) -> Result<Vec<Vec<f64>>> {
    let gpu = card.gpu(&Rows { x: points.clone(), y: vec![0.0; points.count()] })?;
    let ready = |&draw: &usize| -> Result<(Network, LeftOver)> {
        let (factored, rng) = (factored(run, draw)?, &mut stream(run.record.seed, Purpose::LeftOver, draw));
        let layers = factored.nodes.iter();
        let nodes =
            layers.map(|nodes| nodes.iter().map(|node| (node.factor.inverse(), normal(rng))).collect()).collect();
        Ok((factored.network, LeftOver { share, nodes }))
    };
    let entries = |&draw: &usize| run.states[draw].shape.slots().map(|slot| slot.whitened.len().pow(2)).sum::<usize>();
    let size = (HELD / draws.iter().map(entries).max().unwrap_or(1)).max(rayon::current_num_threads());
    let mut paths = Vec::with_capacity(draws.len());
    for batch in draws.chunks(size) {
        let (networks, left_over): (Vec<_>, Vec<_>) = batch.par_iter().map(ready).collect::<Result<_>>()?;
        paths.extend(gpu.paths(points.count(), &networks.iter().collect::<Vec<_>>(), &left_over)?);
    }
    paths.iter_mut().flatten().for_each(|value| *value = clip(*value));
    Ok(paths)
}

/// The lesser of two times, since the first may compile shaders.
pub fn seconds<T>(work: impl Fn() -> Result<T>) -> Result<f64> {
    let once = || {
        let began = Instant::now();
        work().map(|_| began.elapsed().as_secs_f64())
    };
    Ok(once()?.min(once()?))
}
