//! Whole fits against exact posteriors of tiny tables.
//!
//! The answers in fixtures/exact.json come from benches/exact_answers.py, by importance sampling of millions of paths
//! from the prior, with no knots and no Markov chain; `ess` is that sample's effective size.

use serde_json::Value;

use crate::sandbox::Sandbox;

/// Against the clip a small sd comes from rare draws and is poorly estimated, so errors are relative to at least this.
const SD_FLOOR: f64 = 0.2;

fn cases() -> Vec<Value> {
    serde_json::from_str(include_str!("../fixtures/exact.json")).unwrap()
}

fn check(name: &str, setting: (&str, usize)) {
    check_longer(name, setting, 1);
}

/// The chains go on for so many `times` the draws that the tolerance is for.
fn check_longer(name: &str, (device, draws): (&str, usize), times: usize) {
    println!("{name} on the {device}");
    let case = cases().into_iter().find(|case| case["name"] == name).unwrap();
    let list = |key: &str| case[key].as_array().unwrap();
    let line = |row: &Value| row.as_array().unwrap().iter().map(Value::to_string).collect::<Vec<_>>().join(",");
    let header = ["a", "b"][..case["x"][0].as_array().unwrap().len()].join(",");
    let weight = |row: usize| case.get("weights").map_or(String::new(), |weights| format!("{},", weights[row]));
    let train: String = list("x")
        .iter()
        .zip(list("y"))
        .enumerate()
        .map(|(row, (x, y))| format!("{},{}{y}\n", line(x), weight(row)))
        .collect();
    let (column, weights) = if case.get("weights").is_some() { ("w,", "--weights w") } else { ("", "") };
    let new: String = list("x_new").iter().map(|x| line(x) + "\n").collect();
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", format!("{header},{column}y\n{train}"));
    sandbox.write("new.csv", format!("{header}\n{new}"));

    let keys = ["likelihood", "prior", "tau", "alpha", "noise", "depth", "width"]
        .into_iter()
        .filter(|key| case.get(key).is_some());
    let flags = keys.map(|key| format!("--{key}={}", case[key]).replace('"', "")).collect::<Vec<_>>().join(" ");
    // Work so small only loses by being shared.
    let length = format!("--warmup 150 --draws {} --threads 1", times * draws);
    sandbox.ok(&format!("fit train.csv {flags} {weights} --plain --scale none --knots all {length} --device {device}"));

    let (summary, ess) = (sandbox.summary("run"), case["ess"].as_f64().unwrap());
    for (depth, exact) in case["depths"].as_object().unwrap() {
        let [got, error] = ["depth", "depth_error"].map(|field| summary[field][depth].as_f64().unwrap());
        let allowed = 4.0 * (error * error + 0.25 / ess).sqrt();
        assert!(error < 0.05 && (got - exact.as_f64().unwrap()).abs() < allowed, "depth {depth}: {got} ± {error}");
    }

    // Four standard errors, for chains whose draws are a quarter as good as independent ones. Moments of f have
    // heavy tails here, so its sd gets the same allowance as its mean.
    let tolerance = 4.0 * (1.0 / draws as f64 + 1.0 / ess).sqrt();
    let rows = sandbox.predict("run new.csv --all-draws");
    // The usual prediction thins the draws, and takes small Nyström variances to first order.
    for (usual, all) in sandbox.predict("run new.csv").iter().zip(&rows) {
        let allowed = 0.05 * all.y_sd + tolerance * all.sd;
        assert!((usual.mean - all.mean).abs() < allowed && (usual.sd - all.sd).abs() < allowed, "{usual:?}, {all:?}");
    }
    assert_eq!(rows.len(), list("mean").len());
    for ((row, mean), sd) in rows.iter().zip(list("mean")).zip(list("sd")) {
        let (mean, sd) = (mean.as_f64().unwrap(), sd.as_f64().unwrap());
        let allowed = tolerance * sd.max(SD_FLOOR);
        assert!((row.mean - mean).abs() < allowed && (row.sd - sd).abs() < allowed, "{row:?} against {mean} ± {sd}");
    }
}

const CPU: (&str, usize) = ("cpu", 10_000);
const GPU: (&str, usize) = ("gpu", 1000);
const GPU_WITHOUT_FLOAT64: (&str, usize) = ("gpu --arithmetic f32", 1000);

#[test]
fn shallow() {
    check("shallow", CPU);
}

#[test]
fn exponential_prior_and_unknown_noise() {
    check("exponential-unknown-noise", CPU);
}

#[test]
fn the_clip_binds() {
    check("clip-binds", CPU);
    check("clip-binds", GPU_WITHOUT_FLOAT64);
}

#[test]
fn one_hidden_layer() {
    check("one-hidden-layer", GPU);
}

#[test]
fn every_likelihood_on_the_cpu() {
    for name in ["gaussian-with-weights", "student", "bernoulli", "poisson", "negative-binomial"] {
        check(name, CPU);
    }
    // These chains' draws are only about a twentieth as good as independent ones.
    check_longer("negative-binomial", ("cpu --compress yes", 10_000), 5);
}

#[test]
fn every_likelihood_on_the_gpu() {
    for (name, device) in
        [("student", GPU), ("bernoulli", GPU), ("poisson", GPU), ("negative-binomial", GPU_WITHOUT_FLOAT64)]
    {
        check(name, device);
    }
}

/// Half of so few rows are a poor stand-in. Under little noise it is so poor that the chains stick, and their draws are worth far
/// less than the tolerance assumes.
#[test]
fn under_a_compressed_likelihood() {
    // These chains' draws are only about a tenth as good as independent ones.
    check_longer("exponential-unknown-noise", ("cpu --compress yes", 10_000), 3);
    check("noisy-hidden-layer", ("cpu --compress yes", 10_000));
}

#[test]
fn depth_and_width() {
    check("depth-and-width", CPU);
}

#[test]
#[ignore = "takes many minutes on a software adapter; CONTRIBUTING.md has the command"]
fn every_table_on_every_device() {
    for case in cases() {
        for device in [CPU, GPU, GPU_WITHOUT_FLOAT64] {
            check(case["name"].as_str().unwrap(), device);
        }
    }
}
