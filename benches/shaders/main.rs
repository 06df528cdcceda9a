//! Instructions, registers and spills of every shader in every arithmetic, as compiled for an AMD card, with no card.
//! It fails if a shader spills, or if a precise gradient takes more than `MAX_RATIO` times float32's instructions.

mod driver;

#[allow(dead_code)]
#[path = "../../src/compute"]
mod compute {
    pub mod exponential;
    pub mod gpu {
        pub mod shaders;
    }
}

use compute::gpu::shaders::{CHUNK_QUADS, RealKind, Shader, Tiles};
use driver::{Driver, Result};

const MAX_RATIO: f64 = 4.0;

/// The model that is counted: one hidden layer, with every input active. Knots count in quads.
const INPUTS: f64 = 20.0;
const WIDTH: f64 = 4.0;
const HIDDEN_KNOTS: f64 = 12.0;
const LAST_KNOTS: f64 = 24.0;

/// The instructions outside all loops, and then each loop's own, in the order in which the loops begin.
fn instructions(assembly: &str) -> Vec<usize> {
    let mut labels = Vec::new();
    let mut loops = Vec::<(usize, usize)>::new();
    let mut count = 0;
    for line in assembly.lines() {
        if let Some(label) = line.strip_suffix(':') {
            labels.push((label, count));
        } else if line.starts_with('\t') {
            let target = line.split_whitespace().nth(1).filter(|_| line.contains("branch"));
            count += 1;
            if let Some(&(_, start)) = labels.iter().find(|(label, _)| Some(*label) == target) {
                loops.retain(|&(known, _)| known != start);
                loops.push((start, count));
            }
        }
    }
    loops.sort_unstable();
    let mut counts = vec![0; 1 + loops.len()];
    for at in 0..count {
        counts[loops.iter().rposition(|&(start, end)| (start..end).contains(&at)).map_or(0, |inner| inner + 1)] += 1;
    }
    counts
}

/// A dispatch: its invocations for each row, idle ones included, and the rounds that one makes of each loop in all.
type Dispatch = (Shader, f64, Vec<f64>);

fn compose(nodes: f64, inputs: f64, knots: f64) -> Dispatch {
    (Shader::Compose, nodes / 4.0, vec![knots / 2.0, knots / 2.0 * inputs])
}

fn gram(nodes: f64, inputs: f64, knots: f64) -> Dispatch {
    (Shader::Gram, nodes * knots / 4.0, vec![inputs])
}

fn accept_step() -> Vec<Dispatch> {
    vec![compose(WIDTH, INPUTS, HIDDEN_KNOTS), compose(1.0, WIDTH, LAST_KNOTS), (Shader::Misfit, 0.25, vec![])]
}

/// A gradient's dispatches on a table of many slabs, whose features are worked out in both phases.
fn gradient() -> Vec<Dispatch> {
    let [tile, inner, chunk] = [Tiles::USUAL.tile, Tiles::USUAL.inner, CHUNK_QUADS].map(|count| count as f64);
    let tiles = LAST_KNOTS / tile;
    let triangle = tiles * (tiles + 1.0) / 2.0;
    let whitened = tile * triangle / tiles;
    let features = [gram(1.0, WIDTH, LAST_KNOTS), (Shader::Whiten, LAST_KNOTS / 4.0, vec![whitened / inner, whitened])];
    let moments = |shader, pieces: f64| (shader, pieces * 16.0 / (4.0 * chunk), vec![chunk / 16.0]);
    let others = [
        compose(WIDTH, INPUTS, HIDDEN_KNOTS),
        (
            Shader::Cross,
            triangle * tile * tile / (4.0 * chunk),
            vec![tiles / 2.0, chunk / inner, chunk, chunk * tiles / triangle],
        ),
        (Shader::GramAdjoint, LAST_KNOTS / 4.0, vec![LAST_KNOTS / inner, LAST_KNOTS, LAST_KNOTS]),
        moments(Shader::LaterMoments, LAST_KNOTS * WIDTH / 4.0),
        (Shader::Backward, WIDTH / 4.0, vec![1.0, LAST_KNOTS / 4.0, LAST_KNOTS]),
        gram(WIDTH, INPUTS, HIDDEN_KNOTS),
        moments(Shader::FirstLayerMoments, WIDTH * HIDDEN_KNOTS * INPUTS / 4.0),
        (Shader::Misfit, 0.25, vec![]),
    ];
    [&features[..], &features, &others].concat()
}

/// The instructions of one row in one shader. Both sides of a branch count.
fn of_row(shader: Shader, counts: &[usize], dispatches: &[Dispatch]) -> Result<f64> {
    let mut sum = 0.0;
    for (_, invocations, rounds) in dispatches.iter().filter(|(other, ..)| *other == shader) {
        if counts.len() != 1 + rounds.len() {
            return Err(format!("{shader:?} has {} loops, and {} were expected", counts.len() - 1, rounds.len()).into());
        }
        let rounds = [1.0].iter().chain(rounds);
        sum += invocations * rounds.zip(counts).map(|(rounds, &count)| rounds * count as f64).sum::<f64>();
    }
    Ok(sum)
}

fn main() -> Result<()> {
    if std::env::var_os("RADV_FORCE_FAMILY").is_none() {
        // SAFETY: no other thread runs yet.
        unsafe { std::env::set_var("RADV_FORCE_FAMILY", "navi21") };
    }
    let driver = Driver::open()?;
    println!("{}", driver.name);
    println!("Rows have {INPUTS} inputs, a width of {WIDTH}, and knots {},{}.\n", 4.0 * HIDDEN_KNOTS, 4.0 * LAST_KNOTS);
    println!("arithmetic shader            registers spills instructions  for a row of: gradient  accept step");
    let mut spills = 0;
    let mut totals = [[0.0; 2]; RealKind::ALL.len()];
    for (real, total) in RealKind::ALL.into_iter().zip(&mut totals) {
        for shader in Shader::ALL.into_iter().filter(|shader| shader.real(real) == real) {
            let compiled = driver.compile(&shader.source(real, Tiles::USUAL))?;
            let counts = instructions(&compiled.assembly);
            let row = [of_row(shader, &counts, &gradient())?, of_row(shader, &counts, &accept_step())?];
            let name = format!("{shader:?}");
            let all: usize = counts.iter().sum();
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
    if spills > 0 || ratio(RealKind::Split, 0) > MAX_RATIO {
        return Err(format!("no shader may spill, and a split gradient may take {MAX_RATIO} times float32's").into());
    }
    Ok(())
}
