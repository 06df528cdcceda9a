//! Short trials on the device, of tiles and of arithmetics, whose results are kept in the user's cache folder.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::pipelines::Pipelines;
use super::shaders::{Product, RealKind, Shader, Tiles};
use super::{Adapter, Card, Gpu};
use crate::compute::race::{Race, Work};
use crate::compute::{Adjoint, Device, Precision, synthetic};
use crate::error::Result;
use crate::model::Shape;

/// The trial's rows and chains: enough to fill a large card.
const ROWS: usize = 65_536;
const CHAINS: usize = 4;
/// The card works this long before any timing, to reach its clocks.
const WARMING_SECONDS: f64 = 0.3;
/// The tiles take so many turns, each of at least this long, and their fastest counts.
const TURNS: usize = 4;
const TURN_SECONDS: f64 = 0.02;
/// Other tiles have to take less than this share of the time.
const MARGIN: f64 = 0.95;

/// The choices for each part of the tiles. All stay within wgpu's default limits. Extended precision takes twice the
/// registers and the workgroup memory, which leaves it the first few.
const WORKGROUPS: [usize; 3] = [64, 128, 256];
const KERNELS: [[usize; 2]; 6] = [[1, 1], [1, 2], [1, 4], [1, 3], [2, 2], [2, 4]];
const PRODUCTS: [[usize; 3]; 7] = [[8, 4, 1], [8, 2, 2], [8, 4, 2], [8, 8, 1], [16, 2, 1], [16, 4, 1], [16, 2, 2]];
const EXTENDED_KERNELS: usize = 3;
const EXTENDED_PRODUCTS: usize = 2;
const SLAB_BYTES: [usize; 3] = [64 << 20, 16 << 20, 4 << 20];

/// Says whether the trials have to end. What they have not finished is left for another time.
pub type Hurry<'a> = &'a dyn Fn() -> bool;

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

/// The pipelines with the tiles that suit one arithmetic on this adapter.
pub fn tuned(adapter: &Adapter, usual: &Arc<Pipelines>, real: RealKind, hurry: Hurry) -> Result<Arc<Pipelines>> {
    let every_part = || trial(usual, real, &Part::ALL, [ROWS, CHAINS], hurry);
    let file = file(adapter, &format!("tiles-{}", real.name()));
    let tiles = cached(file.as_deref(), |tiles| is_known(real, tiles), every_part)?;
    Ok(tiles.map_or(usual.clone(), |tiles| usual.tiled(real, tiles)))
}

/// The rates of the card in its arithmetic.
pub fn rates(card: &Card, hurry: Hurry) -> Result<Option<Rates>> {
    let positive = |rates: &Rates| rates.single > 0.0 && rates.wide > 0.0;
    let trial = || (!hurry()).then(|| timed(card, ROWS, CHAINS)).transpose();
    cached(file(&card.adapter, &format!("rates-{}", card.arithmetic)).as_deref(), positive, trial)
}

pub(super) fn timed(card: &Card, rows: usize, chains: usize) -> Result<Rates> {
    let device = card.load(&synthetic::rows(rows, shape().inputs))?;
    let rate = |precision| Race::new(rows, &shape(), chains, Work::Gradients(precision)).rate(&device);
    Ok(Rates { single: rate(Precision::Single)?, wide: rate(Precision::Split)? })
}

/// The cache file for a topic. Another card, driver or version of the shaders gets trials of its own.
fn file(adapter: &Adapter, topic: &str) -> Option<PathBuf> {
    let folder = std::env::var_os("DHGP_CACHE").map(PathBuf::from).or_else(|| Some(dirs::cache_dir()?.join("dhgp")))?;
    let sources =
        RealKind::ALL.map(|real| Shader::ALL.map(|shader| shader.source(real, Tiles::usual(real))).concat()).concat();
    let identity = [&adapter.name, &adapter.backend, &adapter.driver(), &sources].map(String::as_str).concat();
    Some(folder.join(format!("{topic}-{:08x}.json", crc32fast::hash(identity.as_bytes()))))
}

pub(super) fn is_known(real: RealKind, tiles: &Tiles) -> bool {
    Part::ALL.into_iter().all(|part| choices(real, part, *tiles).contains(tiles))
}

/// What the file holds, or else the trial's result. The file only saves time, so a fault in it is no error.
pub(super) fn cached<T: Serialize + DeserializeOwned>(
    file: Option<&Path>,
    valid: impl Fn(&T) -> bool,
    trial: impl FnOnce() -> Result<Option<T>>,
) -> Result<Option<T>> {
    if let Some(known) = file.and_then(|file| serde_json::from_slice(&std::fs::read(file).ok()?).ok()).filter(valid) {
        return Ok(Some(known));
    }
    let result = trial()?;
    let save = |file: &Path| {
        std::fs::create_dir_all(file.parent()?).ok()?;
        std::fs::write(file, serde_json::to_vec(result.as_ref()?).ok()?).ok()
    };
    file.and_then(save);
    Ok(result)
}

/// The parts of the tiles, which are tried one after another.
#[derive(Clone, Copy)]
pub(super) enum Part {
    Product,
    Kernel,
    Workgroup,
    Slab,
}

impl Part {
    pub const ALL: [Self; 4] = [Self::Product, Self::Kernel, Self::Workgroup, Self::Slab];
}

/// `best`, with each choice for one part.
pub(super) fn choices(real: RealKind, part: Part, best: Tiles) -> Vec<Tiles> {
    let most = |extended: usize| if real.exceeds_f32() { extended } else { usize::MAX };
    let with_product = |[tile, inner, side]: [usize; 3]| Tiles { product: Product { tile, inner, side }, ..best };
    match part {
        Part::Product => PRODUCTS.into_iter().take(most(EXTENDED_PRODUCTS)).map(with_product).collect(),
        Part::Kernel => {
            KERNELS.into_iter().take(most(EXTENDED_KERNELS)).map(|kernel| Tiles { kernel, ..best }).collect()
        }
        Part::Workgroup => WORKGROUPS.map(|workgroup| Tiles { workgroup, ..best }).to_vec(),
        Part::Slab => SLAB_BYTES.map(|slab_bytes| Tiles { slab_bytes, ..best }).to_vec(),
    }
}

/// The tiles under which a gradient of so many rows and chains is fastest, unless the trial is cut short. Any that the
/// driver refuses, or that it makes give other bits, are passed over.
pub(super) fn trial(
    usual: &Arc<Pipelines>,
    real: RealKind,
    parts: &[Part],
    [rows, chains]: [usize; 2],
    hurry: Hurry,
) -> Result<Option<Tiles>> {
    if hurry() {
        return Ok(None);
    }
    let network = synthetic::network(&shape());
    let gpu = Gpu::new(usual.clone(), RealKind::Paired, &synthetic::rows(rows, shape().inputs), usual.context.budget)?;
    let with = |tiles: Tiles| Gpu { pipelines: usual.tiled(real, tiles), gradients: [real; 3], ..gpu.clone() };
    let gradient = |gpu: &Gpu| -> Result<Vec<Option<Adjoint>>> {
        gpu.collapsed_backward(rows, &vec![&network; chains], &synthetic::cotangents(rows))
    };
    let seconds = |gpu: &Gpu, least: f64| -> Result<f64> {
        let (began, mut count) = (Instant::now(), 0.0);
        while began.elapsed().as_secs_f64() < least || count == 0.0 {
            count += gradient(gpu).map(|_| 1.0)?;
        }
        Ok(began.elapsed().as_secs_f64() / count)
    };
    let mut best = usual.tiles(real);
    let expected = gradient(&with(best))?;
    for &part in parts {
        let others = choices(real, part, best).into_iter().filter(|&tiles| tiles != best).take_while(|_| !hurry());
        let sound = others.map(with).filter(|gpu| gradient(gpu).is_ok_and(|adjoints| adjoints == expected));
        let mut rivals: Vec<(Gpu, f64)> =
            [with(best)].into_iter().chain(sound).map(|gpu| (gpu, f64::INFINITY)).collect();
        // The card has idled while the shaders were compiled.
        seconds(&rivals[0].0, WARMING_SECONDS)?;
        for turn in 0..TURNS * rivals.len() {
            if hurry() {
                return Ok(None);
            }
            let count = rivals.len();
            let (gpu, fastest) = &mut rivals[turn % count];
            *fastest = fastest.min(seconds(gpu, TURN_SECONDS)?);
        }
        rivals[0].1 *= MARGIN;
        best = rivals.iter().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(best, |(gpu, _)| gpu.pipelines.tiles(real));
    }
    Ok(Some(best))
}
