//! The efforts, when a fit stops, and what its verdict is worth.

use crate::sandbox::{Sandbox, rmse, table};

fn wave(x: &[f64]) -> f64 {
    (2.0 * x[0]).sin() + x[1] * x[1]
}

fn sandbox(rows: usize) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(rows, 2, 0.1, 0, wave).0);
    sandbox
}

#[test]
fn a_quick_fit_says_which_rows_it_left_out_and_is_carried_on_to_the_normal_one() {
    let sandbox = sandbox(3000);
    let fit = "fit train.csv --depth 0 --knots 24 --warmup 20 --device cpu";
    let output = sandbox.ok(&format!("{fit} --effort quick"));
    let quick = sandbox.summary("run");
    let seen = quick["sampled_rows"].as_u64().unwrap();
    assert!(quick["effort"] == "quick" && quick["rows"] == 3000 && seen < 2500, "{quick}");
    assert!(
        output.stdout.contains("This is a quick fit") && output.stderr.contains(&format!("from {seen} of the 3000"))
    );
    // The last rows are checked, of which it has seen some. Four standard errors of 2,000 rows.
    let checked = |figure: &str| quick["validation"][figure].as_f64().unwrap();
    assert!((checked("rmse") - 0.1).abs() < 0.007 && (checked("coverage") - 0.95).abs() < 0.02, "{quick}");
    let (test, truth) = table(500, 2, 0.0, 1, wave);
    sandbox.write("test.csv", test);
    assert!(rmse(&sandbox.predict("run test.csv"), &truth) < 0.03);

    sandbox.ok("fit train.csv --like run --seed 2 --warmup 4 --draws 4 --device cpu --out whole");
    sandbox.refuses("merge run whole --out both", &["--effort"]);
    sandbox.ok("resume run --effort normal --draws 8");
    sandbox.ok(&format!("{fit} --draws 8 --out normal"));
    assert!(sandbox.read("run/states.f64") == sandbox.read("normal/states.f64"));
    assert_eq!(sandbox.summary("run")["sampled_rows"], 3000);
    sandbox.refuses("resume run --effort quick", &["--effort", "normal"]);
}

#[test]
fn a_fit_that_cannot_converge_stops_once_it_is_stable_and_more_effort_takes_it_on() {
    let sandbox = sandbox(200);
    // This work is enough for some 60 draws a chain.
    let scant = r#"--tuning {"length":{"work":0.0004,"unconverged_share":1}}"#;
    sandbox.ok(&format!("fit train.csv --depth 0 --knots 24 --warmup 40 --local no --device cpu {scant}"));
    let summary = sandbox.summary("run");
    assert!(summary["stopped"] == "stable" && summary["stable"] == true && summary["converged"] == false, "{summary}");
    assert!(sandbox.details("run").contains("Predictions and importance are stable"));
    let before = sandbox.read("run/states.f64");
    sandbox.ok("resume run --effort thorough");
    let after = sandbox.read("run/states.f64");
    assert!(after.len() > before.len() && after.starts_with(&before) && sandbox.summary("run")["effort"] == "thorough");
}

#[test]
fn chains_that_are_kept_from_moving_are_not_stable() {
    let sandbox = sandbox(200);
    // A huge step is never accepted. A tiny one always is, and redraws the last node, so the predictions look fine.
    for (step, accepts) in [(30.0, false), (1e-7, true)] {
        let steps = format!(r#"{{"adapt":{{"min_step":{step},"max_step":{step}}}}}"#);
        let fit = "fit train.csv --depth 0 --knots 24 --warmup 10 --draws 40 --device cpu --overwrite";
        let output = sandbox.ok(&format!("{fit} --tuning {steps}"));
        let summary = sandbox.summary("run");
        assert!(summary["stable"] == false && output.stdout.contains("has not settled"), "{summary}");
        assert_eq!(summary["acceptance"].as_f64().unwrap() > 0.5, accepts, "{summary}");
    }
}

#[test]
fn the_monte_carlo_error_is_the_spread_between_seeds() {
    const SEEDS: usize = 12;
    let sandbox = sandbox(100);
    let mut reported = 0.0;
    let fit = |seed: usize| {
        let flags = "--plain --depth 0 --knots 24 --warmup 30 --draws 10 --device cpu --overwrite";
        sandbox.ok(&format!("fit train.csv {flags} --seed {seed}"));
        reported += sandbox.summary("run")["predictions"]["mc_error"].as_f64().unwrap() / SEEDS as f64;
        sandbox.predict("run train.csv")
    };
    let runs: Vec<_> = (0..SEEDS).map(fit).collect();
    let spread = |row: usize| {
        let mean = runs.iter().map(|run| run[row].mean).sum::<f64>() / SEEDS as f64;
        runs.iter().map(|run| ((run[row].mean - mean) / run[row].sd).powi(2)).sum::<f64>() / (SEEDS - 1) as f64
    };
    let real = ((0..100).map(spread).sum::<f64>() / 100.0).sqrt();
    // The median of an sd of four chains is 0.89 of it, and some ten independent rows give the spread to 7%.
    assert!((reported / real - 0.89).abs() < 0.28, "{reported} against {real}");
}

#[test]
fn many_short_chains_end_by_nested_rhat() {
    let sandbox = sandbox(100);
    let output = sandbox.ok("fit train.csv --depth 0 --knots 24 --chains 64 --warmup 30 --local no --device cpu");
    let summary = sandbox.summary("run");
    assert!(summary["draws"].as_u64().unwrap() <= 20 && summary["stopped"] == "stable", "{summary}");
    assert!(summary["predictions"]["nested_rhat"].as_f64().unwrap() <= 1.01 && summary["stable"] == true, "{summary}");
    assert!(
        sandbox.details("run").contains("; nested 1.0") && !output.stderr.contains("disagree"),
        "{}",
        output.stderr
    );
    // Superchains that took chains from each run would hide how the runs differ.
    sandbox.ok("fit train.csv --like run --seed 1 --chains 1 --warmup 10 --draws 4 --device cpu --out one");
    sandbox.ok("merge run one --out both");
    assert!(sandbox.summary("both")["predictions"]["nested_rhat"].is_null());
    let manifest: serde_json::Value = serde_json::from_slice(&sandbox.read("both/run.json")).unwrap();
    assert_eq!(manifest["superchains"], serde_json::json!([[0, 1, 2, 3].repeat(16), vec![4]].concat()));
    // Each of these chains accepts too few trajectories to count as moving alone.
    sandbox.ok("fit train.csv --like run --seed 2 --chains 64 --warmup 30 --draws 4 --device cpu --out short");
    sandbox.ok("merge run short --out many");
    assert_eq!(sandbox.summary("many")["stable"], true);
}

#[test]
fn a_time_limit_that_is_too_short_for_all_the_rows_takes_some_and_says_so() {
    let sandbox = sandbox(5000);
    let output = sandbox.ok("fit train.csv --depth 0 --knots 24 --warmup 10 --max-time 1ns --device cpu");
    assert!(output.stderr.contains("was learnt from 1000 of the 5000 rows"), "{}", output.stderr);
    sandbox.ok("resume run --effort normal --draws 4");
    let summary = sandbox.summary("run");
    assert!(summary["sampled_rows"] == 5000 && summary["warmup_cut"] == false, "{summary}");
}
