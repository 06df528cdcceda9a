//! Inputs that nearly repeat each other share the probability of being active, as quadrature and symmetry say they must.

use std::fmt::Write;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::sandbox::Sandbox;

const NOISE: f64 = 0.15;
/// The draws that a summary's probabilities come from.
const MEASURED: f64 = 200.0;

/// Four copies of one input, and the response. Each copy has a factor, and the sd of an error of its own.
struct Copies {
    columns: [Vec<f64>; 4],
    y: Vec<f64>,
}

impl Copies {
    fn new(rows: usize, copies: [(f64, f64); 4]) -> Self {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
        let x: Vec<f64> = (0..rows).map(|_| rng.random_range(-0.9..0.9)).collect();
        let mut noisy = |value: f64, sd: f64| value + sd * rng.sample::<f64, _>(StandardNormal);
        let columns = copies.map(|(factor, sd)| x.iter().map(|&x| factor * noisy(x, sd)).collect());
        Self { columns, y: x.iter().map(|x| noisy(0.5 * (3.0 * x).sin(), NOISE)).collect() }
    }

    fn sandbox(&self) -> Sandbox {
        let mut text = String::from("a,b,c,d,y\n");
        for (row, y) in self.y.iter().enumerate() {
            let [a, b, c, d] = self.columns.each_ref().map(|column| column[row]);
            writeln!(text, "{a},{b},{c},{d},{y}").unwrap();
        }
        let sandbox = Sandbox::new();
        sandbox.write("train.csv", text);
        sandbox
    }
}

/// log N(y; 0, K + σ²I) up to a constant, for the kernel of one input.
fn log_marginal(x: &[f64], y: &[f64], bandwidth: f64) -> f64 {
    let dot = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut factor, mut scores, mut total) = (Vec::<Vec<f64>>::new(), Vec::new(), 0.0);
    for (&point, response) in x.iter().zip(y) {
        let mut row = Vec::new();
        for (k, earlier) in factor.iter().enumerate() {
            row.push(((-(bandwidth * (point - x[k])).powi(2)).exp() - dot(&row, earlier)) / earlier[k]);
        }
        let pivot = (1.0 + NOISE * NOISE - dot(&row, &row)).sqrt();
        let score = (response - dot(&row, &scores)) / pivot;
        total -= pivot.ln() + 0.5 * score * score;
        scores.push(score);
        row.push(pivot);
        factor.push(row);
    }
    total
}

fn active(sandbox: &Sandbox) -> [f64; 4] {
    let summary = sandbox.summary("run");
    [0, 1, 2, 3].map(|input| summary["inputs"][input]["active"].as_f64().unwrap())
}

/// Four standard errors of a share of so many independent draws.
fn assert_shares(got: [f64; 4], exact: [f64; 4], draws: f64) {
    let is_close = |(got, p): (f64, f64)| (got - p).abs() < 4.0 * (p * (1.0 - p) / draws).sqrt();
    assert!(got.into_iter().zip(exact).all(is_close), "{got:?} against {exact:?}");
}

/// Under so small a τ one input alone is active, in all but a few draws of 10,000, and the horseshoe's tail gives log A a
/// density of 1/A. f stays clear of its clip.
#[test]
fn near_copies_are_active_as_often_as_quadrature_says() {
    let copies = Copies::new(40, [(1.0, 0.01), (-1.0, 0.02), (0.5, 0.01), (0.7, 0.02)]);
    let evidence = copies.columns.each_ref().map(|x| {
        let log_bandwidths = (-60..60).map(|step| f64::from(step) / 20.0);
        log_bandwidths.map(|t| (log_marginal(x, &copies.y, t.exp()) - t).exp()).sum::<f64>()
    });
    let exact = evidence.map(|own| own / evidence.iter().sum::<f64>());

    let sandbox = copies.sandbox();
    let model = format!("--plain --scale none --depth 0 --knots all --alpha 1 --tau 1e-5 --noise {NOISE}");
    sandbox.ok(&format!("fit train.csv {model} --warmup 100 --draws 1000 --device cpu --threads 1"));
    assert_shares(active(&sandbox), exact, MEASURED);

    // All the draws tell more, if they are a quarter as good as independent ones.
    let values: Vec<f64> =
        sandbox.read("run/states.f64").as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)).collect();
    let share =
        |input: usize| values.chunks(1 + 4 + 40).filter(|state| state[1 + input] > -2.0).count() as f64 / 4000.0;
    assert_shares([0, 1, 2, 3].map(share), exact, 1000.0);
}

const EXACT_COPIES: [(f64, f64); 4] = [(1.0, 0.0), (1.0, 0.0), (-1.0, 0.0), (1000.0, 0.0)];

#[test]
fn exact_copies_are_active_equally_often_in_every_kind_of_fit() {
    for flags in ["--depth 1 --width 1", "--depth 0 --compress yes", "--depth 0 --likelihood student"] {
        let sandbox = Copies::new(200, EXACT_COPIES).sandbox();
        sandbox.ok(&format!(
            "fit train.csv {flags} --tau 1e-4,1 --knots 12 --warmup 60 --draws 200 --device cpu --threads 1"
        ));
        assert_shares(active(&sandbox), [0.25; 4], MEASURED);
    }
}

#[test]
fn a_run_that_goes_on_after_exchanges_equals_an_unbroken_one() {
    let sandbox = Copies::new(60, EXACT_COPIES).sandbox();
    for flags in ["--depth 0 --likelihood student", "--depth 1 --width 1..3", "--depth 1 --width 2 --compress yes"] {
        let fit = format!("fit train.csv {flags} --knots 8 --chains 2 --warmup 20 --device cpu --overwrite");
        sandbox.ok(&format!("{fit} --draws 16 --out whole"));
        sandbox.ok(&format!("{fit} --draws 8"));
        sandbox.ok("resume run --draws 16");
        assert!(sandbox.read("run/states.f64") == sandbox.read("whole/states.f64"), "{flags}");
    }
}

#[test]
fn chains_that_disagree_on_the_copies_are_warned_of() {
    // Eight draws cannot settle four probabilities.
    let sandbox = Copies::new(100, EXACT_COPIES).sandbox();
    let warns = |draws: usize| {
        let length = format!("--chains 2 --warmup 40 --draws {draws}");
        sandbox.ok(&format!("fit train.csv --depth 0 --knots 12 {length} --device cpu --overwrite"));
        sandbox.summary("run")["warnings"].to_string().contains("or an input much like it")
    };
    assert_eq!([4, 400].map(warns), [true, false]);
}

#[test]
fn the_summary_says_why_an_input_passes_all_of_the_variance() {
    let said = |sign: f64| {
        let mut copies = Copies::new(60, [(1.0, 0.15); 4]);
        let [a, b, ..] = &copies.columns;
        copies.y = a.iter().zip(b).zip(&copies.y).map(|((a, b), y)| a + sign * b + 0.02 * y).collect();
        let printed = copies.sandbox().ok("fit train.csv --effort quick --device cpu").stdout;
        printed.contains("One input passes 100%")
    };
    assert!(said(-1.0) && !said(1.0));
}
