//! Short trials on the device, of tiles and of arithmetics, whose results are kept in the user's cache folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::pipelines::Pipelines;
use super::shaders::{RealKind, Shader, Tiles};
use super::{Adapter, Card, Gpu};
use crate::compute::race::{Race, Work};
use crate::compute::{Device, Network, Precision, synthetic};
use crate::error::Result;
use crate::model::Shape;

/// The trial's rows and chains: enough to fill a large card.
const ROWS: usize = 65_536;
const CHAINS: usize = 4;
const REPEATS: usize = 3;

/// The choices for each part of the tiles. All stay within wgpu's default limits.
pub(super) const WORKGROUPS: [usize; 3] = [64, 128, 256];
pub(super) const PRODUCTS: [(usize, usize); 4] = [(8, 4), (8, 8), (16, 2), (16, 4)];
const SLAB_BYTES: [usize; 3] = [64 << 20, 16 << 20, 4 << 20];

/// The gradients' operations for each second of whole iterations, with gradients in float32 and with precise ones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rates {
    pub single: f64,
    /// The rate in extended precision. The name is a key of the cache file.
    pub wide: f64,
}

fn shape() -> Shape {
    Shape { inputs: 20, widths: vec![4], hidden_knots: 48, last_knots: 64 }
}

/// The pipelines with the tiles that suit this adapter.
pub fn tuned(adapter: &Adapter, usual: &Arc<Pipelines>) -> Result<Arc<Pipelines>> {
    let every_part = || trial(usual, &[Part::Product, Part::Workgroup, Part::Slab], ROWS, CHAINS);
    Ok(usual.tiled(cached(file(adapter, "tiles").as_deref(), is_known, every_part)?))
}

/// The rates of the card in its arithmetic.
pub fn rates(card: &Card) -> Result<Rates> {
    let positive = |rates: &Rates| rates.single > 0.0 && rates.wide > 0.0;
    cached(file(&card.adapter, &format!("rates-{}", card.arithmetic)).as_deref(), positive, || {
        timed(card, ROWS, CHAINS)
    })
}

pub(super) fn timed(card: &Card, rows: usize, chains: usize) -> Result<Rates> {
    let device = card.load(&Arc::new(synthetic::rows(rows, shape().inputs)))?;
    let rate = |precision| Race::new(rows, &shape(), chains, Work::Gradients(precision)).rate(&device);
    Ok(Rates { single: rate(Precision::Single)?, wide: rate(Precision::Split)? })
}

/// The cache file for a topic. Another card, driver or version of the shaders gets trials of its own.
fn file(adapter: &Adapter, topic: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("DHGP_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("dhgp")))?;
    let sources =
        RealKind::ALL.map(|real| Shader::ALL.map(|shader| shader.source(real, Tiles::USUAL)).concat()).concat();
    let identity = [&adapter.name, &adapter.backend, &adapter.driver(), &sources].map(String::as_str).concat();
    Some(folder.join(format!("{topic}-{:08x}.json", crc32fast::hash(identity.as_bytes()))))
}

pub(super) fn is_known(tiles: &Tiles) -> bool {
    WORKGROUPS.contains(&tiles.workgroup)
        && PRODUCTS.contains(&(tiles.tile, tiles.inner))
        && SLAB_BYTES.contains(&tiles.slab_bytes)
}

/// What the file holds, or else the trial's result. The file only saves time, so a fault in it is no error.
pub(super) fn cached<T: Serialize + DeserializeOwned>(
    file: Option<&Path>,
    valid: impl Fn(&T) -> bool,
    trial: impl FnOnce() -> Result<T>,
) -> Result<T> {
    if let Some(known) = file.and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok()).filter(valid) {
        return Ok(known);
    }
    let result = trial()?;
    let save = |file: &Path| {
        std::fs::create_dir_all(file.parent()?).ok()?;
        std::fs::write(file, serde_json::to_vec(&result).ok()?).ok()
    };
    file.and_then(save);
    Ok(result)
}

/// The parts of the tiles, which are tried one after another.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Product,
    Workgroup,
    Slab,
}

/// The tiles that differ from `best` in one part.
pub(super) fn variations(part: Part, best: Tiles) -> Vec<Tiles> {
    let mut all = match part {
        Part::Product => PRODUCTS.map(|(tile, inner)| Tiles { tile, inner, ..best }).to_vec(),
        Part::Workgroup => WORKGROUPS.map(|workgroup| Tiles { workgroup, ..best }).to_vec(),
        Part::Slab => SLAB_BYTES.map(|slab_bytes| Tiles { slab_bytes, ..best }).to_vec(),
    };
    all.retain(|tiles| *tiles != best);
    all
}

/// The tiles under which a gradient is fastest. Any that a compiler makes give other bits are passed over.
pub(super) fn trial(usual: &Arc<Pipelines>, parts: &[Part], rows: usize, chains: usize) -> Result<Tiles> {
    let data = synthetic::rows(rows, shape().inputs);
    let network = synthetic::network(&shape());
    let gpu = Gpu::new(usual.clone(), RealKind::Paired, &data, usual.context.budget)?;
    let networks: Vec<&Network> = vec![&network; chains];
    let time = |pipelines: Arc<Pipelines>| -> Result<_> {
        let gpu = Gpu { pipelines, ..gpu.clone() };
        let mut min_seconds = f64::INFINITY;
        let mut adjoints = Vec::new();
        for _ in 0..REPEATS {
            let began = Instant::now();
            adjoints = gpu.collapsed_backward(rows, &networks, &|_, sums| Some(synthetic::cotangent(sums, rows)))?;
            min_seconds = min_seconds.min(began.elapsed().as_secs_f64());
        }
        Ok((min_seconds, adjoints))
    };
    let mut best = usual.tiles;
    let (mut min_seconds, expected) = time(usual.clone())?;
    for &part in parts {
        for tiles in variations(part, best) {
            let (seconds, adjoints) = time(usual.tiled(tiles))?;
            if seconds < min_seconds && adjoints == expected {
                best = tiles;
                min_seconds = seconds;
            }
        }
    }
    Ok(best)
}
