//! Draws of f at new rows on a GPU. It takes the precise arithmetic, so they agree with the CPU's far below their sd.

use std::time::Instant;

use rayon::prelude::*;

use super::Predictor;
use super::draw::PreparedDraw;
use crate::compute::gpu::Card;
use crate::compute::{Network, Nystrom};
use crate::data::{Points, Rows};
use crate::error::Result;
use crate::model::{clip, normal};
use crate::random::{Purpose, stream};

/// The numbers that a batch of draws may hold.
const BATCH_NUMBERS: usize = 2 << 20;

/// f by draw and point, as [`path`](super::path::path) gives it with shared residuals.
pub fn paths(card: &Card, predictor: &Predictor, draws: &[usize], points: &Points) -> Result<Vec<Vec<f64>>> {
    let run = predictor.run();
    let gpu = card.gpu(&Rows { x: points.clone(), y: vec![0.0; points.count()] })?;
    let ready = |&draw: &usize| -> Result<(Network, Nystrom)> {
        let prepared = predictor.prepared(draw)?;
        let rng = &mut stream(run.record.seed, Purpose::Nystrom, draw);
        let layers = prepared.nodes.iter();
        let nodes =
            layers.map(|nodes| nodes.iter().map(|(_, inverse)| (inverse.clone(), normal(rng))).collect()).collect();
        Ok((prepared.network.clone(), Nystrom { share: predictor.nystrom_share, nodes }))
    };
    let largest = draws.iter().map(|&draw| PreparedDraw::size(&run.states[draw].shape)).max().unwrap_or(1);
    let size = (BATCH_NUMBERS / largest).max(rayon::current_num_threads());
    let mut paths = Vec::with_capacity(draws.len());
    for batch in draws.chunks(size) {
        let (networks, nystrom): (Vec<_>, Vec<_>) = batch.par_iter().map(ready).collect::<Result<_>>()?;
        paths.extend(gpu.paths(points.count(), &networks.iter().collect::<Vec<_>>(), &nystrom)?);
    }
    paths.iter_mut().flatten().for_each(|value| *value = clip(*value));
    Ok(paths)
}

/// The lesser of two timings of `work`, since the first may compile shaders.
pub fn seconds<T>(work: impl Fn() -> Result<T>) -> Result<f64> {
    let once = || {
        let began = Instant::now();
        work().map(|_| began.elapsed().as_secs_f64())
    };
    Ok(once()?.min(once()?))
}
