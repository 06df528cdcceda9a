//! Fits over ranges of depths and widths, under the oracle prior, and with every row a knot.

use crate::sandbox::{QUICK, Sandbox, table};

fn step_table() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(120, 1, 0.05, 0, |x| if x[0] < 0.1 { -1.0 } else { 1.0 }).0);
    sandbox
}

#[test]
fn a_step_needs_a_hidden_layer_and_the_summary_says_how_surely() {
    let sandbox = step_table();
    sandbox.ok("fit train.csv --depth 0..1 --width 1..3 --knots 24 --warmup 150 --draws 100 --device cpu");
    let printed = sandbox.details("run");
    let summary = sandbox.summary("run");
    let number = |pointer: &str| summary.pointer(pointer).unwrap().as_f64().unwrap();
    assert!(number("/depth/1") > 0.99 && number("/depth_error/1") < 0.05, "{summary}");
    assert!((number("/depth/0") + number("/depth/1") - 1.0).abs() < 1e-9);
    assert!(number("/depth_evidence/0/bracket/1") < number("/depth_evidence/1/bracket/0"), "{summary}");
    let widths = summary["widths"]["1"][0].as_object().unwrap();
    assert!(widths.len() > 1 && (widths.values().map(|share| share.as_f64().unwrap()).sum::<f64>() - 1.0).abs() < 1e-9);
    assert!(
        ["depth 0 ", "(forward ", "(layer 1 of 1)", "--depth 0..1 --width 1..3"]
            .iter()
            .all(|part| printed.contains(part))
    );
}

#[test]
fn ranges_give_the_same_draws_on_any_number_of_threads() {
    let sandbox = Sandbox::with_table();
    let [one, three] = [1, 3].map(|threads| {
        sandbox.ok(&format!("fit train.csv {QUICK} --depth 0..2 --width 1..2 --threads {threads} --overwrite"));
        (sandbox.read("run/states.f64"), sandbox.summary("run")["depth"].clone())
    });
    assert!(one == three && one.1.as_object().unwrap().len() == 3);
}

#[test]
fn the_oracle_keeps_its_bandwidths() {
    let sandbox = Sandbox::with_table();
    sandbox.ok(&format!("fit train.csv {QUICK} --prior oracle --active x1 --smoothness 2"));
    let printed = sandbox.details("run");
    assert!(printed.contains("--depth 0 --knots 8 --prior oracle --active x1 --smoothness 2"), "{printed}");
    let values: Vec<f64> =
        sandbox.read("run/states.f64").as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)).collect();
    let states: Vec<&[f64]> = values.chunks(1 + 2 + 8).collect();
    let fixed = |state: &&[f64]| (state[1] - 30f64.ln() / 5.0).abs() + (state[2] + 30f64.ln() / 2.0).abs() < 1e-12;
    assert!(states.len() == 16 && states.iter().all(fixed) && states[0][0] != states[14][0]);
}

/// The devices differ only by rounding in float64 here, so a short chain takes the same path on both.
#[test]
fn with_every_row_a_knot_both_devices_give_the_same_fit() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(201, 2, 0.1, 0, |x| (3.0 * x[0]).sin() * x[1]).0);
    let [cpu, gpu] = ["cpu", "gpu"].map(|device| {
        sandbox.ok(&format!(
            "fit train.csv --depth 0 --knots all --chains 1 --warmup 0 --draws 4 --device {device} --out {device}"
        ));
        assert!(sandbox.summary(device)["acceptance"].as_f64() > Some(0.5));
        sandbox.predict(&format!("{device} train.csv"))
    });
    assert!(cpu != gpu && cpu.iter().zip(&gpu).all(|(cpu, gpu)| (cpu.mean - gpu.mean).abs() < 1e-3 * cpu.sd));
}
