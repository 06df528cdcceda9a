//! What a fit finds, and how it is reported.

use crate::sandbox::{QUICK, Sandbox, table};

#[test]
fn a_composition_is_recovered_with_its_inputs_its_noise_and_honest_intervals() {
    let f = |x: &[f64]| 50.0 + 10.0 * (3.0 * (x[1] + x[4] * x[4])).sin();
    let (sandbox, (test, truth)) = (Sandbox::new(), table(500, 8, 1.0, 2, f));
    sandbox.write("train.csv", table(300, 8, 1.0, 1, f).0);
    sandbox.write("test.csv", &test);
    let printed = sandbox.ok("fit train.csv --width 2 --knots 24,32 --warmup 200 --draws 150 --device cpu").stdout;
    assert_eq!(printed, sandbox.ok("summary run").stdout);

    let summary = sandbox.summary("run");
    let inputs = summary["inputs"].as_array().unwrap();
    let active: Vec<_> =
        inputs.iter().filter(|input| input["active"].as_f64().unwrap() > 0.5).map(|input| &input["name"]).collect();
    assert_eq!(active, ["x2", "x5"]);
    assert_eq!(sandbox.details("run").lines().filter(|line| line.contains("  active")).count(), 2);
    assert_eq!((&summary["rows"], &summary["depth"]["1"]), (&300.into(), &1.0.into()));
    // σ's standard error is 1/√(2n), or 0.04.
    assert!((summary["noise_sd"].as_f64().unwrap() - 1.0).abs() < 0.16, "{summary}");

    let rows = sandbox.predict("run test.csv");
    let error = (rows.iter().zip(&truth).map(|(row, f)| (row.mean - f).powi(2)).sum::<f64>() / 500.0).sqrt();
    // As good as a fit of 75 parameters to 300 rows.
    assert!(error < 0.5, "{error}: {printed}");
    let observed = test.lines().skip(1).map(|line| line.rsplit(',').next().unwrap().parse::<f64>().unwrap());
    let covered = rows.iter().zip(observed).filter(|(row, y)| (row.y_lower..row.y_upper).contains(y)).count();
    // Four standard errors: 0.01 from the test rows, and as much from σ.
    assert!((covered as f64 / 500.0 - 0.95).abs() < 0.056, "{covered}");
}

/// Warm-up begins on 16,000 of these rows.
#[test]
fn a_large_table_is_sampled_on_all_its_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(64_000, 1, 0.1, 3, |x| x[0].sin()).0);
    sandbox.write("new.csv", "x1\n0.2\n");
    sandbox.ok("fit train.csv --depth 0 --knots 8 --chains 2 --warmup 60 --draws 100 --alpha 1 --device cpu");
    // σ has the standard error σ/√(2n), which the subset would make twice as large.
    let summary = sandbox.summary("run");
    let [low, high] = [0, 1].map(|end| summary["noise_interval"][end].as_f64().unwrap());
    assert!((0.6..1.4).contains(&((high - low) / (3.92 * 0.1 / 128_000f64.sqrt()))), "{summary}");
    let row = &sandbox.predict("run new.csv")[0];
    assert!((row.mean - 0.2f64.sin()).abs() < 4.0 * row.sd, "{row:?}");
    assert!(sandbox.read("run/states.f64").len() < 64_000);
}

#[test]
fn a_longer_warm_up_than_usual_leaves_the_model_as_it_is() {
    let sandbox = Sandbox::with_table();
    let [usual, longer] = [250, 500].map(|warmup| {
        sandbox.ok(&format!(
            "fit train.csv --depth 0 --knots 8 --chains 1 --warmup {warmup} --draws 4 --device cpu --overwrite"
        ));
        serde_json::from_slice::<serde_json::Value>(&sandbox.read("run/run.json")).unwrap()["model"].take()
    });
    assert!(usual.is_object() && usual == longer);
}

#[test]
fn divergences_are_counted_and_warned_of_and_the_mixing_of_the_noise_is_given() {
    let sandbox = Sandbox::with_table();
    let fit = "fit train.csv --depth 0 --knots 8 --warmup 50 --draws 50 --device cpu --overwrite";
    sandbox.ok(fit);
    let summary = sandbox.summary("run");
    assert!(summary["divergences"] == 0 && summary["noise_mixing"]["ess"].as_f64().unwrap() > 20.0, "{summary}");
    let output = sandbox.ok(&format!(r#"{fit} --noise 0.1 --tuning {{"adapt":{{"min_step":30,"max_step":30}}}}"#));
    let summary = sandbox.summary("run");
    let divergences = summary["divergences"].as_u64().unwrap();
    assert!(divergences > 20 && summary["noise_mixing"].is_null(), "{summary}");
    assert!(output.stderr.contains(&format!("{divergences} of 200 trajectories diverged")), "{}", output.stderr);
}

#[test]
fn chains_keep_moving_on_data_without_noise() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(60, 2, 0.0, 7, |x| (2.0 * x[0]).sin() * x[1]).0);
    sandbox.ok("fit train.csv --depth 0 --warmup 150 --draws 100 --device cpu");
    let summary = sandbox.summary("run");
    assert!(
        summary["acceptance"].as_f64().unwrap() > 0.5 && summary["noise_sd"].as_f64().unwrap() < 0.002,
        "{summary}"
    );
}

#[test]
fn without_draws_a_fit_stops_once_it_has_converged() {
    let sandbox = Sandbox::with_table();
    let output = sandbox.ok("fit train.csv --depth 0 --members 1 --device cpu");
    let summary = sandbox.summary("run");
    assert!(summary["converged"] == true && summary["draws"].as_u64().unwrap() < 2000, "{summary}");
    assert!(!output.stderr.contains("warning"), "{}", output.stderr);
}

#[test]
fn chains_that_disagree_give_a_warning_and_exit_0() {
    let sandbox = Sandbox::with_table();
    let output = sandbox.ok("fit train.csv --warmup 0 --draws 6 --device cpu");
    assert!(
        output.stderr.contains("warning: the chains disagree") && output.stderr.contains("--warmup"),
        "{}",
        output.stderr
    );
    assert!(sandbox.details("run").contains("converged  no") && sandbox.summary("run")["converged"] == false);
}

#[test]
fn the_draws_depend_on_the_seed_and_not_on_the_threads() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(1500, 2, 0.1, 4, |x| x[0]).0);
    let [one, three, other] = ["--threads 1", "--threads 3", "--seed 1"].map(|flags| {
        sandbox.ok(&format!("fit train.csv {QUICK} {flags} --overwrite"));
        sandbox.read("run/states.f64")
    });
    assert!(one == three && one != other);
}

#[test]
fn the_summary_gives_the_flags_that_repeat_the_model() {
    let sandbox = Sandbox::with_table();
    sandbox.ok("fit train.csv --warmup 5 --draws 4 --noise 0.25 --device cpu");
    let summary = sandbox.summary("run");
    let flags = summary["flags"].as_str().unwrap();
    sandbox.ok(&format!("fit train.csv --warmup 5 --draws 4 --device cpu --out again {flags}"));
    let [first, again] = ["run", "again"].map(|run| {
        let mut manifest: serde_json::Value =
            serde_json::from_slice(&sandbox.read(&format!("{run}/run.json"))).unwrap();
        // Which rows are the knots follows the search, which the flags shorten.
        manifest["model"]["knots"].take();
        ["flags", "shapes", "model"].map(|field| manifest[field].take())
    });
    assert_eq!(first, again);
    assert!((summary["noise_sd"].as_f64().unwrap() - 0.25).abs() < 1e-12);
}

#[test]
fn the_threshold_decides_which_inputs_are_active() {
    let sandbox = Sandbox::with_table();
    sandbox.ok("fit train.csv --depth 0..0 --width 1..4 --warmup 50 --draws 50 --device cpu");
    let active = |flags: &str| sandbox.summary(&format!("run {flags}"))["inputs"][1]["active"].as_f64().unwrap();
    assert_eq!((active("--active-threshold 0"), active("--active-threshold 0.9")), (1.0, 0.0));
    sandbox.refuses("summary run --active-threshold 2", &["--active-threshold"]);
}

#[test]
fn degenerate_tables_are_fitted() {
    let sandbox = Sandbox::new();
    for text in [
        "a,y\n0,1\n1,2\n",
        "a,y\n5,1\n5,2\n5,4\n",
        "a,b,y\n1,7,1\n1,7,2\n2,7,3\n2,7,3\n",
        "a,b,c,d,e,y\n1,1,2,3,4,1\n2,2,0,1,1,5\n3,3,9,9,2,2\n",
        "a,y\n-1e308,1e-300\n0,2e-300\n1e308,4e-300\n",
    ] {
        sandbox.write("train.csv", text);
        for depth in [0, 2] {
            sandbox.ok(&format!("fit train.csv --depth {depth} --warmup 30 --draws 20 --overwrite --device cpu"));
            let rows = sandbox.predict("run train.csv");
            assert_eq!(rows.len(), text.lines().count() - 1);
            assert!(
                rows.iter().all(|row| row.sd.is_finite() && row.y_lower < row.mean && row.mean < row.y_upper),
                "{text}"
            );
        }
    }
}
