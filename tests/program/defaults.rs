//! What a fit settles by itself, and when it says not to trust it.

use serde_json::Value;

use crate::sandbox::{Sandbox, table};

/// Shortens a fit, and leaves the model to it.
const BRIEF: &str = "fit train.csv --warmup 125 --draws 60 --device cpu --overwrite";

fn fitted(text: &str, flags: &str) -> (Sandbox, Value) {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", text);
    sandbox.ok(&format!("{BRIEF} {flags}"));
    let summary = sandbox.summary("run");
    (sandbox, summary)
}

fn number(summary: &Value, pointer: &str) -> f64 {
    summary.pointer(pointer).and_then(Value::as_f64).unwrap()
}

fn flag<'a>(summary: &'a Value, name: &str) -> &'a str {
    summary["flags"].as_str().unwrap().split(' ').skip_while(|word| *word != name).nth(1).unwrap()
}

fn warning<'a>(summary: &'a Value, start: &str) -> Option<&'a str> {
    summary["warnings"].as_array().unwrap().iter().filter_map(Value::as_str).find(|text| text.starts_with(start))
}

fn active(summary: &Value) -> Vec<&Value> {
    let inputs = summary["inputs"].as_array().unwrap().iter();
    inputs.filter(|input| number(input, "/active") > 0.5).map(|input| &input["name"]).collect()
}

#[test]
fn a_polynomial_gets_no_hidden_layer_and_a_small_reach_and_an_error_that_new_rows_bear_out() {
    let f = |x: &[f64]| x[0] + x[1] * x[1];
    let (sandbox, summary) = fitted(&table(400, 4, 0.1, 0, f).0, "");
    assert!(flag(&summary, "--depth") == "0" && flag(&summary, "--reach").parse::<f64>().unwrap() < 0.5, "{summary}");
    assert_eq!(active(&summary), ["x1", "x2"]);
    // x1 holds a third of the variance 1/3 + 4/45 + 0.01, up to the sampling of 400 rows.
    let [low, high] = [0, 1].map(|end| number(&summary, &format!("/inputs/0/importance_interval/{end}")));
    assert!(low < 0.771 && 0.771 < high && high - low < 0.3, "{summary}");

    let (test, truth) = table(2000, 4, 0.0, 1, f);
    sandbox.write("test.csv", test);
    let squares: f64 = sandbox.predict("run test.csv").iter().zip(truth).map(|(row, f)| (row.mean - f).powi(2)).sum();
    // Four standard errors of 400 rows: 1/√800 of the RMSE, and 0.011 of the coverage.
    assert!((number(&summary, "/validation/rmse") / (0.01 + squares / 2000.0).sqrt() - 1.0).abs() < 0.14, "{summary}");
    assert!((number(&summary, "/validation/coverage") - 0.95).abs() < 0.044, "{summary}");
    let alarms = ["too few knots", "the fit predicts", "the errors", "the intervals"];
    assert_eq!(alarms.map(|start| warning(&summary, start)), [None; 4]);
}

#[test]
fn a_wave_along_a_curve_gets_one_live_node_fed_by_its_inputs() {
    let (sandbox, summary) = fitted(&table(400, 5, 0.05, 0, |x| (4.0 * (x[1] + x[3] * x[3] - x[4])).sin()).0, "");
    assert_eq!((flag(&summary, "--depth"), flag(&summary, "--width")), ("1", "1"), "{summary}");
    let nodes = &summary["structures"][0]["nodes"];
    assert_eq!(nodes[0]["inputs"], serde_json::json!(["x2", "x4", "x5"]));
    assert_eq!((&nodes[1]["name"], &nodes[1]["inputs"][0]), (&"f".into(), &nodes[0]["name"]));
    assert!(sandbox.details("run").contains("  x2, x4, x5\n"));
}

#[test]
fn a_straight_line_on_many_rows_loses_no_proposal_to_rounding() {
    let (_, summary) = fitted(&table(6000, 1, 0.1, 0, |x| x[0]).0, "--depth 0 --chains 2");
    assert!(summary["failed_proposals"] == 0 && number(&summary, "/acceptance") > 0.5, "{summary}");
}

#[test]
fn pure_noise_has_no_active_input_and_is_called_no_better_than_a_constant() {
    let (_, summary) = fitted(&table(300, 50, 1.0, 0, |_| 0.0).0, "");
    assert!(active(&summary).is_empty(), "{summary}");
    assert!(warning(&summary, "the fit predicts no better than a constant").is_some(), "{summary}");
}

#[test]
fn too_few_knots_are_reported_and_automatic_ones_grow_to_be_enough() {
    let text = table(500, 2, 0.05, 0, |x| (6.0 * x[0]).sin() * (5.0 * x[1]).cos()).0;
    let (_, few) = fitted(&text, "--depth 0 --knots 30 --local no");
    assert!(warning(&few, "too few knots").is_some_and(|text| text.ends_with("--knots 60")), "{few}");
    let (_, enough) = fitted(&text, "--depth 0");
    assert!(number(&enough, "/validation/left_over_sd") < 0.5 * 0.05, "{enough}");
}

#[test]
fn an_outlier_is_named_by_its_row() {
    let mut lines: Vec<String> = table(200, 2, 0.1, 0, |x| x[0]).0.lines().map(str::to_owned).collect();
    lines[37] = "0.1,0.2,4".into();
    let (_, summary) = fitted(&lines.join("\n"), "--depth 0");
    assert!(warning(&summary, "the fit gives little weight").is_some_and(|text| text.contains("row 37 ")), "{summary}");
    let (_, summary) = fitted(&lines.join("\n"), "--depth 0 --likelihood gaussian");
    assert!(warning(&summary, "row 37 is").is_some(), "{summary}");
    let (_, summary) = fitted(&lines.join("\n"), "--depth 0 --likelihood gaussian --local no");
    assert!(warning(&summary, "the errors are far").is_some_and(|text| text.contains("row 37 ")), "{summary}");
}

#[test]
fn a_noise_that_is_given_too_small_is_reported_as_narrow_intervals() {
    let (_, summary) = fitted(&table(200, 1, 0.2, 0, |x| x[0]).0, "--depth 0 --knots 8 --noise 0.1");
    assert!(warning(&summary, "the intervals are too narrow").is_some(), "{summary}");
}

#[test]
fn output_without_noise_is_nearly_interpolated_and_covered() {
    let f = |x: &[f64]| (2.0 * x[0]).sin() * x[1].exp();
    let ((train, seen), (test, truth)) = (table(60, 2, 0.0, 0, f), table(300, 2, 0.0, 1, f));
    let (sandbox, summary) = fitted(&train, "");
    assert!(sandbox.predict("run train.csv").iter().zip(seen).all(|(row, f)| (row.mean - f).abs() < 1e-3), "{summary}");
    sandbox.write("test.csv", test);
    let rows = sandbox.predict("run test.csv");
    let covered = rows.iter().zip(truth).filter(|(row, f)| (row.lower..row.upper).contains(f)).count();
    assert!(covered > 240 && rows.iter().map(|row| row.sd).sum::<f64>() / 300.0 < 0.01, "{covered}");
}

#[test]
fn a_time_limit_gives_a_usable_run_that_says_so() {
    let sandbox = Sandbox::with_table();
    // No machine is this fast, so every stage is cut to its least.
    let output = sandbox.ok("fit train.csv --max-time 1ns --device cpu --out stacked");
    assert!(output.stderr.contains("--max-time cut the fit short") && sandbox.summary("stacked")["stopped"] == "time");
    let output = sandbox.ok("fit train.csv --max-time 1ns --depth 0..1 --device cpu");
    assert!(output.stderr.contains("--max-time cut warm-up and the draws short"), "{}", output.stderr);
    let summary = sandbox.summary("run");
    assert!(summary["stopped"] == "time" && summary["draws"] == 4 && summary["converged"] == false, "{summary}");
    assert!(sandbox.predict("run train.csv").iter().all(|row| row.lower < row.upper));

    // Folds would only choose its recipe, and so none is fitted.
    let folded = ["1ns", "10h"].map(|time| {
        sandbox.ok(&format!("fit train.csv --members 1 --effort quick --max-time {time} --device cpu --overwrite"));
        sandbox.path("run/stack.bin").exists()
    });
    assert_eq!(folded, [false, true]);

    let [free, ample] = ["", "--max-time 10h"].map(|flags| {
        let output = sandbox.ok(&format!("fit train.csv --warmup 20 --draws 9 --device cpu --overwrite {flags}"));
        assert!(!output.stderr.contains("--max-time"));
        sandbox.read("run/states.f64")
    });
    assert!(free == ample);
    for time in ["0", "-1", "soon", "nan"] {
        sandbox.refuses(&format!("fit train.csv --max-time {time}"), &["--max-time"]);
    }
}

#[test]
fn the_reach_is_the_responses_range_on_the_models_scale() {
    let (sandbox, _) = fitted("a,y\n0,10\n1,30\n2,20\n", "--reach 0.25 --depth 0");
    let manifest: Value = serde_json::from_slice(&sandbox.read("run/run.json")).unwrap();
    assert_eq!(
        ["centre", "unit"].map(|key| number(&manifest["scaling"]["response"], &format!("/{key}"))),
        [20.0, 40.0]
    );
    sandbox.refuses("fit train.csv --reach 2", &["--reach"]);
    sandbox.refuses("fit train.csv --reach 0.5 --scale none", &["--reach", "--scale none"]);
}
