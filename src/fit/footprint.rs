//! The memory that a fit's chains take.

use crate::data::{TILE, Table};
use crate::error::Result;
use crate::memory;
use crate::model::{Shape, Slot};
use crate::options::{Knots, MIN_DRAWS, Options};
use crate::sampler::adapt::curvature::DENSE_BANDWIDTHS;
use crate::sampler::adapt::gauss_newton::JACOBIAN_ROWS;
use crate::sampler::evidence::min_particles;

/// The tiles of rows and of knots that a thread's passes hold.
const TILES_A_THREAD: usize = 6;
/// What writing a manifest and reading it back takes for each input, and for each of its values in a knot; in numbers.
const MANIFEST_AN_INPUT: f64 = 400.0;
const MANIFEST_A_KNOT: f64 = 10.0;

/// Among fewer inputs, the knots are not what a hidden layer's memory goes to.
const MANY_INPUTS: usize = 1000;
/// The tiles that a fit holds with any number of threads, about: of its rows, its probes and its knots, and as much again for its chains.
const TILES_A_FIT: usize = 14;

/// The threads to fit a table with: those that were asked for, or else as many as the memory allows. Only a very wide table is short of it.
pub fn threads(table: &Table, options: &Options) -> Option<usize> {
    let tile = (TILE * table.variables.len()) as f64;
    let fits = |threads: &usize| {
        memory::check_parts("", tile * (TILES_A_FIT + TILES_A_THREAD * threads) as f64, tile, "").is_ok()
    };
    // Outside a pool, asking rayon would start its global one.
    let cores = || std::thread::available_parallelism().map_or(1, usize::from);
    let all = rayon::current_thread_index().map_or_else(cores, |_| rayon::current_num_threads());
    let fewer = || {
        std::iter::successors(Some(all / 2), |threads| Some(threads / 2)).find(|threads| *threads <= 1 || fits(threads))
    };
    options.threads.or_else(|| if all == 1 || fits(&all) { None } else { fewer() })
}

/// Refuses a fit of these shapes that the machine could not hold.
pub fn check_memory(options: &Options, rows: usize, chains: usize, shapes: &[Shape], draws: usize) -> Result<()> {
    // Gram matrices and factors of three states, the mass matrices, and the Jacobians.
    let chain = |shape: &Shape| {
        let total = |size: fn(Slot) -> f64| shape.slots().map(size).sum::<f64>();
        let squares = total(|slot| (slot.whitened.len() as f64).powi(2));
        let dense = total(|slot| (slot.whitened.len() + slot.bandwidths.len().min(DENSE_BANDWIDTHS)) as f64);
        9.0 * squares + 10.0 * dense * dense + 2.0 * rows.min(JACOBIAN_ROWS) as f64 * dense
    };
    // A state's knots: as the first layer's centres, and twice in each of its nodes' kernels.
    let knots = |shape: &Shape| (shape.knots(0) * (1 + 2 * shape.nodes(0))) as f64 * shape.inputs as f64;
    // Annealing's particles come on top of the chains.
    let held = if shapes.len() > 1 { chains + 2 * min_particles(chains) } else { chains };
    let last = &shapes[shapes.len() - 1];
    let tile = (TILE * last.inputs) as f64;
    let threads = rayon::current_num_threads().min(held) as f64;
    let wide = 3.0 * held as f64 * shapes.iter().map(knots).sum::<f64>()
        + threads * (knots(last) + TILES_A_THREAD as f64 * tile);
    let working = held as f64 * shapes.iter().map(chain).sum::<f64>();
    // Saving comes after the chains are gone.
    let wide = wide
        .max(last.inputs as f64 * (MANIFEST_AN_INPUT + MANIFEST_A_KNOT * last.knots(0).max(last.last_knots) as f64));
    let kept = 2.0 * chains as f64 * draws as f64 * (last.parameters() + 64) as f64;
    let remedy = match options.knots {
        _ if kept > working + wide => "lower --draws or --chains",
        Knots::All => "replace --knots all by --knots auto or a number, or lower --chains",
        _ if wide > working => "use fewer columns, or lower --knots, --width, --chains or --threads",
        _ => "lower --knots, --width or --chains",
    };
    memory::check_parts("this fit", working + wide + kept, tile.max(working / held as f64), remedy)
}

/// Whether the search could not hold its widest hidden layer on so many `inputs`.
pub fn rules_out_hidden_layer(options: &Options, rows: usize, chains: usize, inputs: usize) -> bool {
    let search = options.tuning().search;
    let [hidden_knots, last_knots] = search.first_knots.map(|knots| knots.min(rows));
    let deep = Shape { inputs, widths: vec![search.max_width], hidden_knots, last_knots };
    inputs >= MANY_INPUTS && check_memory(options, rows, chains.max(search.deep_chains), &[deep], MIN_DRAWS).is_err()
}
