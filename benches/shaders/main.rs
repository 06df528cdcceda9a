//! Instructions, registers and spills of every shader in every arithmetic, as compiled for an AMD card, with no card.
//! It fails if a shader spills, if under `MIN_USEFUL` of a float32 gradient's instructions are useful, or if one in split
//! floats takes more than `MAX_SPLIT` for a row. `--narrow` counts blocks of 4 × 4 in place of the usual tiles.

mod assembly;
mod driver;

#[allow(dead_code)]
#[path = "../../src/compute"]
mod compute {
    pub mod exponential;
    pub mod operations;
    pub mod gpu {
        pub mod shaders;
    }
}

use assembly::Assembly;
use compute::gpu::shaders::{CHUNK_QUADS, MOMENT_SPANS, Product, RealKind, Shader, Tiles};
use compute::operations::{Pass, of_nodes};
use driver::{Driver, Result};

const MIN_USEFUL: f64 = 0.35;
const MAX_SPLIT: f64 = 336_000.0;

/// The model that is counted, which is that of `dhgp bench`: one hidden layer, with every input active. Knots count in quads.
const INPUTS: f64 = 20.0;
const WIDTH: f64 = 4.0;
const HIDDEN_KNOTS: f64 = 12.0;
const LAST_KNOTS: f64 = 16.0;

/// A dispatch: its invocations for each row, idle ones included, and the rounds that one makes of each loop in all.
type Dispatch = (Shader, f64, Vec<f64>);

/// The rounds of the loop over the rows' own inputs, and of that over hidden nodes.
fn of_inputs(rounds: f64, is_first: bool) -> Vec<f64> {
    if is_first { vec![rounds, 0.0] } else { vec![0.0, rounds] }
}

fn compose(tiles: Tiles, nodes: f64, inputs: f64, knots: f64) -> Dispatch {
    let [rows, columns] = tiles.kernel.map(|quads| quads as f64);
    let rounds = (knots / columns).ceil();
    (Shader::Compose, nodes / rows / 4.0, [vec![rounds], of_inputs(rounds * inputs, inputs == INPUTS)].concat())
}

fn gram(tiles: Tiles, nodes: f64, inputs: f64, knots: f64) -> Dispatch {
    let [rows, columns] = tiles.kernel.map(|quads| quads as f64);
    (Shader::Gram, nodes * (knots / columns).ceil() / rows / 4.0, of_inputs(inputs, inputs == INPUTS))
}

/// The workgroups for the adjoint of u, which a collapsed node has none of, and those for the inputs.
fn moments(shader: Shader, nodes: f64, inputs: f64, knots: f64, is_collapsed: bool) -> [Dispatch; 2] {
    let spans = (knots / MOMENT_SPANS[usize::from(shader == Shader::LaterMoments)] as f64).ceil();
    let (invocations, columns) = (nodes * spans * 16.0 / CHUNK_QUADS as f64, (knots / 4.0).ceil() / spans);
    let (rounds, idle) = ([columns, columns * CHUNK_QUADS as f64 / 16.0], [0.0; 2]);
    // A later layer's span is a single round of knots.
    let outer = usize::from(shader == Shader::LaterMoments);
    [
        (shader, if is_collapsed { 0.0 } else { invocations }, [&rounds, &idle[outer..]].concat()),
        (shader, invocations * (inputs / 4.0).ceil(), [&idle, &rounds[outer..]].concat()),
    ]
}

fn accept_step(tiles: Tiles) -> Vec<Dispatch> {
    let misfit = (Shader::Misfit, 0.25, vec![]);
    vec![compose(tiles, WIDTH, INPUTS, HIDDEN_KNOTS), compose(tiles, 1.0, WIDTH, LAST_KNOTS), misfit]
}

/// A gradient's dispatches on a table of many slabs, whose features are worked out in both phases.
fn gradient(tiles: Tiles) -> Vec<Dispatch> {
    let Product { tile, inner, side } = tiles.product;
    let [tile, inner, side, chunk] = [tile, inner, side, CHUNK_QUADS].map(|count| count as f64);
    let across = LAST_KNOTS / tile;
    let triangle = across * (across + 1.0) / 2.0;
    let whitened = tile * triangle / across;
    let products = LAST_KNOTS / (4.0 * side * side);
    let features = [gram(tiles, 1.0, WIDTH, LAST_KNOTS), (Shader::Whiten, products, vec![whitened / inner, whitened])];
    let workgroup = tile * tile / (4.0 * chunk);
    let others = [
        compose(tiles, WIDTH, INPUTS, HIDDEN_KNOTS),
        (Shader::Cross, LAST_KNOTS / (4.0 * chunk), vec![chunk, 0.0, 0.0]),
        (Shader::Cross, triangle * workgroup, vec![0.0, across / 2.0, chunk / (inner * side)]),
        (Shader::GramAdjoint, products, vec![LAST_KNOTS / inner, LAST_KNOTS]),
        (Shader::Backward, WIDTH / 4.0, vec![1.0, LAST_KNOTS / 4.0, LAST_KNOTS]),
        gram(tiles, WIDTH, INPUTS, HIDDEN_KNOTS),
    ];
    let later = moments(Shader::LaterMoments, 1.0, WIDTH, LAST_KNOTS, true);
    let first = moments(Shader::FirstLayerMoments, WIDTH, INPUTS, HIDDEN_KNOTS, false);
    [&features[..], &features, &others, &later, &first].concat()
}

/// The instructions of one row in one shader.
fn of_row(shader: Shader, assembly: &Assembly, dispatches: &[Dispatch]) -> Result<f64> {
    let mut sum = 0.0;
    for (_, invocations, rounds) in dispatches.iter().filter(|(other, ..)| *other == shader) {
        sum += invocations * assembly.longest_path(rounds).map_err(|fault| format!("{shader:?} {fault}"))?;
    }
    Ok(sum)
}

fn main() -> Result<()> {
    if std::env::var_os("RADV_FORCE_FAMILY").is_none() {
        // SAFETY: no other thread runs yet.
        unsafe { std::env::set_var("RADV_FORCE_FAMILY", "navi21") };
    }
    let is_narrow = std::env::args().any(|argument| argument == "--narrow");
    let driver = Driver::open()?;
    println!("{}", driver.name);
    println!("Rows have {INPUTS} inputs, a width of {WIDTH}, and knots {},{}.\n", 4.0 * HIDDEN_KNOTS, 4.0 * LAST_KNOTS);
    println!("arithmetic shader            registers spills instructions  for a row of: gradient  accept step");
    let mut spills = 0;
    let mut totals = [[0.0; 2]; RealKind::ALL.len()];
    for (real, total) in RealKind::ALL.into_iter().zip(&mut totals) {
        let narrow = Tiles { kernel: [1, 1], product: Product { tile: 8, inner: 4, side: 1 }, ..Tiles::usual(real) };
        let tiles = if is_narrow { narrow } else { Tiles::usual(real) };
        for shader in Shader::ALL.into_iter().filter(|shader| shader.real(real) == real) {
            let compiled = driver.compile(&shader.source(real, tiles))?;
            let assembly = Assembly::new(&compiled.assembly);
            let row = [of_row(shader, &assembly, &gradient(tiles))?, of_row(shader, &assembly, &accept_step(tiles))?];
            let name = format!("{shader:?}");
            let all = assembly.length();
            println!(
                "{:10} {name:17} {:>9} {:>6} {all:>12} {:>23.0} {:>12.0}",
                real.name(),
                compiled.registers,
                compiled.spills,
                row[0],
                row[1]
            );
            spills += compiled.spills;
            *total = [total[0] + row[0], total[1] + row[1]];
        }
    }
    println!(
        "\nInstructions for a row, and their multiple of float32's.\narithmetic         gradient      accept step"
    );
    let ratio = |real: RealKind, pass: usize| totals[real as usize][pass] / totals[RealKind::Single as usize][pass];
    for real in RealKind::ALL {
        let cells = [0, 1].map(|pass| format!("{:>10.0} {:>5.2}", totals[real as usize][pass], ratio(real, pass)));
        println!("{:10} {}", real.name(), cells.join(" "));
    }
    // An instruction can do two operations, as a multiply-add does.
    let layers = [(WIDTH, INPUTS, HIDDEN_KNOTS), (1.0, WIDTH, LAST_KNOTS)];
    let layers = layers.map(|(nodes, inputs, knots)| (nodes as u64, inputs as u64, 4 * knots as u64));
    let nodes = (0..).zip(layers).flat_map(|(layer, (nodes, d, m))| (0..nodes).map(move |_| (layer, d, m)));
    let useful = of_nodes(Pass::CollapsedBackward, nodes) as f64 / 2.0 / totals[RealKind::Single as usize][0];
    println!("\n{:.1}% of a float32 gradient's instructions are useful.", 100.0 * useful);
    if spills > 0 || (!is_narrow && (useful < MIN_USEFUL || totals[RealKind::Split as usize][0] > MAX_SPLIT)) {
        return Err(format!(
            "no shader may spill, {MIN_USEFUL} of float32's instructions must be useful, and split floats may take {MAX_SPLIT}"
        )
        .into());
    }
    Ok(())
}
