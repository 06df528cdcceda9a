//! A temporary folder to run the program in.

use std::path::PathBuf;
use std::process::Command;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use serde_json::Value;

/// Flags for a fit whose quality does not matter.
pub const QUICK: &str = "--warmup 10 --draws 8 --chains 2 --knots 8 --device cpu";

/// Flags for a short fit without hidden layers.
pub const SHALLOW: &str = "--depth 0 --warmup 40 --draws 40 --chains 2 --device cpu";

/// The working folder, and the one in which the program keeps its state.
pub struct Sandbox(tempfile::TempDir, tempfile::TempDir);

pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// One row of `predict`.
#[derive(Debug, PartialEq, serde::Deserialize)]
pub struct Row {
    pub mean: f64,
    pub sd: f64,
    pub lower: f64,
    pub upper: f64,
    pub y_sd: f64,
    pub y_lower: f64,
    pub y_upper: f64,
}

/// CSV text with inputs x1, x2, … uniform on [-1, 1] and y = f(x) + noise; and f at its rows.
pub fn table(n: usize, d: usize, noise: f64, seed: u64, f: impl Fn(&[f64]) -> f64) -> (String, Vec<f64>) {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    let mut text: String = (1..=d).map(|j| format!("x{j},")).chain(["y\n".to_owned()]).collect();
    let mut truth = Vec::new();
    for row in 0..n {
        let x: Vec<f64> = (0..d).map(|_| rng.random_range(-1.0..1.0)).collect();
        truth.push(f(&x));
        text.extend(x.iter().map(|x| format!("{x},")));
        text += &format!("{}\n", truth[row] + noise * rng.sample::<f64, _>(StandardNormal));
    }
    (text, truth)
}

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap())
    }

    /// With a small train.csv.
    pub fn with_table() -> Self {
        let sandbox = Self::new();
        sandbox.write("train.csv", table(30, 2, 0.1, 0, |x| (2.0 * x[0]).sin()).0);
        sandbox
    }

    /// With that table, and a quick fit of it in `run`.
    pub fn with_run() -> Self {
        let sandbox = Self::with_table();
        sandbox.ok(&format!("fit train.csv {QUICK} --depth 1"));
        sandbox
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_dhgp"));
        command.args(arguments.split_whitespace()).current_dir(self.0.path()).env("DHGP_STATE", self.1.path());
        // Lavapipe's threads cost more than they gain on tables this small. The library's tests keep them.
        command.env("LP_NUM_THREADS", "0");
        command
    }

    pub fn run(&self, arguments: &str) -> Output {
        finish(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn ok(&self, arguments: &str) -> Output {
        let output = self.run(arguments);
        assert_eq!(output.status, 0, "dhgp {arguments}: {}", output.stderr);
        output
    }

    /// Asserts exit status 2, with all of `words` in the message and no result.
    #[track_caller]
    pub fn refuses(&self, arguments: &str, words: &[&str]) {
        let Output { status, stdout, stderr } = self.run(arguments);
        assert_eq!((status, stdout.as_str()), (2, ""), "dhgp {arguments}: {stderr}");
        assert!(words.iter().all(|word| stderr.contains(word)), "dhgp {arguments}: {words:?} not in {stderr}");
    }

    pub fn predict(&self, arguments: &str) -> Vec<Row> {
        rows(self.ok(&format!("predict {arguments}")).stdout.as_bytes())
    }

    /// What `summary --details` prints of a run.
    pub fn details(&self, run: &str) -> String {
        self.ok(&format!("summary {run} --details")).stdout
    }

    pub fn summary(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(&format!("summary {arguments} --json")).stdout).unwrap()
    }
}

/// The rows of a table of numbers that has a header.
pub fn numbers(csv: &[u8]) -> Vec<Vec<f64>> {
    csv::Reader::from_reader(csv).deserialize().map(Result::unwrap).collect()
}

/// The root mean square error of the predicted means.
pub fn rmse(rows: &[Row], truth: &[f64]) -> f64 {
    (rows.iter().zip(truth).map(|(row, f)| (row.mean - f).powi(2)).sum::<f64>() / truth.len() as f64).sqrt()
}

pub fn rows(csv: &[u8]) -> Vec<Row> {
    csv::Reader::from_reader(csv).deserialize().map(Result::unwrap).collect()
}

pub fn finish(command: &mut Command) -> Output {
    let output = command.output().unwrap();
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    Output { status: output.status.code().unwrap(), stdout, stderr }
}
