//! Picks the tiles by a short trial on the device, and remembers them in the user's cache folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use super::layout::Budget;
use super::pipelines::Pipelines;
use super::shaders::{Arithmetic, Shader, Tiles};
use super::{Adapter, Gpu};
use crate::compute::{Device, Network, made_up};
use crate::error::Result;
use crate::model::Shape;

/// The trial's rows and chains: enough to fill a large card.
const SIZE: (usize, usize) = (65_536, 4);
const REPEATS: usize = 3;

/// The choices for each part of the tiles. All stay within wgpu's default limits.
const WORKGROUPS: [usize; 3] = [64, 128, 256];
const PRODUCTS: [(usize, usize); 4] = [(8, 4), (8, 8), (16, 2), (16, 4)];
const SLAB_BYTES: [usize; 3] = [32 << 20, 8 << 20, 128 << 20];

/// The pipelines with the tiles that suit this adapter.
pub fn tuned(adapter: &Adapter, usual: &Arc<Pipelines>) -> Result<Arc<Pipelines>> {
    let folder = std::env::var_os("DHGP_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("dhgp")));
    let file = folder.map(|folder| folder.join(file_name(adapter)));
    Ok(usual.tiled(remembered(file.as_deref(), || trial(usual, SIZE))?))
}

/// Another card, driver or version of the shaders gets a trial of its own.
fn file_name(adapter: &Adapter) -> String {
    let wgpu::AdapterInfo { name, driver, driver_info, backend, .. } = adapter.handle.get_info();
    let sources = Shader::ALL.map(|shader| shader.source(Arithmetic::Single, Tiles::USUAL)).concat();
    format!("tiles-{:08x}.json", crc32fast::hash(format!("{name}{driver}{driver_info}{backend}{sources}").as_bytes()))
}

/// The tiles in the file, or else those of the trial. The file only saves time, so a fault in it is no error.
pub(super) fn remembered(file: Option<&Path>, trial: impl FnOnce() -> Result<Tiles>) -> Result<Tiles> {
    let known = |tiles: &Tiles| {
        WORKGROUPS.contains(&tiles.workgroup)
            && PRODUCTS.contains(&(tiles.tile, tiles.depth))
            && SLAB_BYTES.contains(&tiles.slab_bytes)
    };
    if let Some(tiles) = file.and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok()).filter(known) {
        return Ok(tiles);
    }
    let tiles = trial()?;
    let save = |file: &Path| {
        std::fs::create_dir_all(file.parent()?).ok()?;
        std::fs::write(file, serde_json::to_vec(&tiles).ok()?).ok()
    };
    file.and_then(save);
    Ok(tiles)
}

/// Tiles that differ from `best` in one part, for each part in turn.
pub(super) fn variations(part: usize, best: Tiles) -> Vec<Tiles> {
    let mut all = match part {
        0 => PRODUCTS.map(|(tile, depth)| Tiles { tile, depth, ..best }).to_vec(),
        1 => WORKGROUPS.map(|workgroup| Tiles { workgroup, ..best }).to_vec(),
        _ => SLAB_BYTES.map(|slab_bytes| Tiles { slab_bytes, ..best }).to_vec(),
    };
    all.retain(|tiles| *tiles != best);
    all
}

/// The tiles under which a gradient is fastest. Any that a compiler makes give other bits are passed over.
pub(super) fn trial(usual: &Arc<Pipelines>, (rows, chains): (usize, usize)) -> Result<Tiles> {
    let shape = Shape { inputs: 20, widths: vec![4], hidden_knots: 48, last_knots: 64 };
    let data = made_up::rows(rows, shape.inputs);
    let (network, gpu) = (made_up::network(&shape), Gpu::new(usual.clone(), &data, Budget::default())?);
    let networks: Vec<&Network> = vec![&network; chains];
    let time = |pipelines: Arc<Pipelines>| -> Result<_> {
        let (gpu, mut least, mut adjoints) = (Gpu { pipelines, ..gpu.clone() }, f64::INFINITY, Vec::new());
        for _ in 0..REPEATS {
            let began = Instant::now();
            adjoints = gpu.collapsed_backward(rows, &networks, &|_, sums| Some(made_up::seed(sums, rows)))?;
            least = least.min(began.elapsed().as_secs_f64());
        }
        Ok((least, adjoints))
    };
    let (mut best, (mut least, expected)) = (usual.tiles, time(usual.clone())?);
    for part in 0..3 {
        for tiles in variations(part, best) {
            let (seconds, adjoints) = time(usual.tiled(tiles))?;
            if seconds < least && adjoints == expected {
                (best, least) = (tiles, seconds);
            }
        }
    }
    Ok(best)
}
