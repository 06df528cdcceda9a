//! The memory that a fit's chains take.

use crate::data::{TILE, Table};
use crate::error::Result;
use crate::memory;
use crate::model::{Shape, Slot};
use crate::options::{Knots, Spec};
use crate::sampler::adapt::curvature::DENSE_BANDWIDTHS;
use crate::sampler::adapt::gauss_newton::JACOBIAN_ROWS;
use crate::sampler::evidence::min_particles;

/// The tiles of rows, probes and knots that a fit holds once, and those that each thread's passes hold.
const TILES_A_FIT: usize = 6;
const TILES_A_THREAD: usize = 6;
/// The chains of a short fit without a hidden layer take about this many tiles.
const TILES_OF_CHAINS: usize = 7;
/// Among fewer inputs, the knots are not what a hidden layer's memory goes to.
const MANY_INPUTS: usize = 1000;
const WIDE_REMEDY: &str = "use fewer columns, or lower --knots, --width, --chains or --threads";

/// The threads to fit a table with: those that were asked for, or else as many as the memory allows. Only a very wide table is short of it.
pub fn threads(table: &Table, spec: &Spec) -> Option<usize> {
    let tiles = |threads: usize| (TILES_A_FIT + TILES_OF_CHAINS + TILES_A_THREAD * threads) as f64;
    let fits =
        |threads: usize| memory::check_peak("", tiles(threads) * (TILE * table.variables.len()) as f64, "").is_ok();
    // Outside a pool, asking rayon would start its global one.
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let all = rayon::current_thread_index().map_or_else(cores, |_| rayon::current_num_threads());
    let mut halves = std::iter::successors(Some(all), |threads| Some(threads / 2));
    spec.threads.or_else(|| halves.find(|&threads| threads <= 1 || fits(threads)).filter(|&threads| threads < all))
}

/// Refuses a fit of these shapes that the machine could not hold.
pub fn check_memory(spec: &Spec, rows: usize, chains: usize, shapes: &[Shape], draws: usize) -> Result<()> {
    // Gram matrices and factors of three states, the mass matrices, and the Jacobians.
    let chain = |shape: &Shape| {
        let total = |size: fn(Slot) -> f64| shape.slots().map(size).sum::<f64>();
        let squares = total(|slot| (slot.whitened.len() as f64).powi(2));
        let dense = total(|slot| (slot.whitened.len() + slot.bandwidths.len().min(DENSE_BANDWIDTHS)) as f64);
        9.0 * squares + 10.0 * dense * dense + 2.0 * rows.min(JACOBIAN_ROWS) as f64 * dense
    };
    // Annealing's particles come on top of the chains.
    let held = if shapes.len() > 1 { chains + 2 * min_particles(chains) } else { chains };
    check_inputs(held, shapes)?;
    let working = held as f64 * shapes.iter().map(chain).sum::<f64>();
    let kept = 2.0 * chains as f64 * draws as f64 * (shapes[shapes.len() - 1].parameters() + 64) as f64;
    let remedy = match spec.knots {
        _ if kept > working => "lower --draws or --chains",
        Knots::All => "replace --knots all by --knots auto or a number, or lower --chains",
        _ => "lower --knots, --width or --chains",
    };
    memory::check("this fit", working + kept, remedy)
}

/// The part of that which grows with the inputs.
fn check_inputs(chains: usize, shapes: &[Shape]) -> Result<()> {
    // A state's knots: as the first layer's centres, and twice in each of its nodes' kernels. A chain has up to three states.
    let knots = |shape: &Shape| (shape.knots(0) * (1 + 2 * shape.nodes(0))) as f64;
    let last = &shapes[shapes.len() - 1];
    if last.inputs < MANY_INPUTS {
        return Ok(());
    }
    let threads = rayon::current_num_threads().min(chains);
    let states = 3.0 * chains as f64 * shapes.iter().map(knots).sum::<f64>() + threads as f64 * knots(last);
    let tiles = TILE * (TILES_A_FIT + threads * TILES_A_THREAD);
    memory::check_peak("this fit", (states + tiles as f64) * last.inputs as f64, WIDE_REMEDY)
}

/// Whether the search could not hold its widest hidden layer on so many `inputs`.
pub fn rules_out_hidden_layer(spec: &Spec, rows: usize, chains: usize, inputs: usize) -> bool {
    let search = spec.tuning.search;
    let [hidden_knots, last_knots] = search.first_knots.map(|knots| knots.min(rows));
    let deep = Shape { inputs, widths: vec![search.max_width], hidden_knots, last_knots };
    check_inputs(chains.max(search.deep_chains), &[deep]).is_err()
}
