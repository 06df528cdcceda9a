//! Fits under the compressed likelihood.

use serde_json::Value;

use crate::sandbox::{QUICK, Sandbox, rmse, table};

const MODEL: &str = "--depth 1 --width 2 --knots 10,14 --local no --device cpu";

fn f(x: &[f64]) -> f64 {
    (2.5 * (x[0] + x[1] * x[1])).sin()
}

/// With a table of so many rows, and new rows. Returns f at those.
fn sandbox(rows: usize) -> (Sandbox, Vec<f64>) {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(rows, 2, 0.2, 0, f).0);
    let (new, truth) = table(200, 2, 0.2, 1, f);
    sandbox.write("new.csv", new);
    (sandbox, truth)
}

#[test]
fn a_large_table_is_compressed_and_has_the_same_posterior() {
    let (sandbox, truth) = sandbox(8000);
    sandbox.ok(&format!("fit train.csv {MODEL} --draws 300 --out auto"));
    sandbox.ok("fit train.csv --like auto --device cpu --draws 150 --compress no --seed 1 --out plain");
    let [with, without] = ["auto", "plain"].map(|run| sandbox.summary(run));
    let compression = &with["compression"];
    assert!(compression["rows"].as_u64().unwrap() < 500 && without["compression"].is_null(), "{compression}");
    assert!(compression["acceptance"].as_f64().unwrap() > 0.4, "{compression}");
    assert!(sandbox.details("auto").contains("compressed to"));

    let [a, b] = ["auto", "plain"].map(|run| sandbox.predict(&format!("{run} new.csv --all-draws")));
    let errors = [with, without].map(|summary| summary["predictions"]["mc_error"].as_f64().unwrap());
    let rms = |of: &dyn Fn(usize) -> f64| ((0..200).map(|row| of(row).powi(2)).sum::<f64>() / 200.0).sqrt();
    let gap = rms(&|row| (a[row].mean - b[row].mean) / b[row].sd);
    assert!(gap < 3.0 * errors[0].hypot(errors[1]) && gap < 0.5, "{gap} against {errors:?}");
    assert!((rms(&|row| a[row].sd / b[row].sd) - 1.0).abs() < 0.15);
    assert!(rmse(&a, &truth) < 0.05);
}

#[test]
fn auto_goes_without_a_coreset_that_is_too_poor_and_says_so_but_yes_keeps_it() {
    let (sandbox, _) = sandbox(3000);
    let fit =
        format!(r#"fit train.csv {MODEL} --warmup 30 --draws 8 --overwrite --tuning {{"compress":{{"max_rows":8}}}}"#);
    assert!(sandbox.ok(&fit).stderr.contains("warm-up starts again without it"));
    sandbox.ok(&format!("{fit} --compress no --out plain"));
    assert!(sandbox.summary("run")["compression"].is_null());
    assert!(sandbox.read("run/states.f64") == sandbox.read("plain/states.f64"));
    let overflowing = fit.replace(r#""max_rows":8"#, r#""kernel_sds":[1e200,0],"max_rows":99"#);
    assert!(sandbox.ok(&overflowing).stderr.contains("cannot be fitted here"));
    assert!(sandbox.read("run/states.f64") == sandbox.read("plain/states.f64"));
    let short = sandbox.ok(&fit.replace("--warmup 30", "--effort quick"));
    assert!(!(short.stdout + &short.stderr).contains("compressed"));
    sandbox.ok(&format!("{fit} --compress yes"));
    assert!(sandbox.summary("run")["compression"]["rows"].as_u64().unwrap() < 20);
}

#[test]
fn it_runs_in_the_shaders_with_the_local_component_and_is_extended_and_merged() {
    let (sandbox, _) = sandbox(600);
    let flags = "--compress yes --warmup 20 --draws 10 --chains 2";
    sandbox.ok(&format!("fit train.csv --depth 0 --knots 12 --local yes --device gpu {flags}"));
    sandbox.ok("resume run --draws 20 --device cpu");
    sandbox.ok("fit train.csv --like run --device cpu --warmup 20 --draws 20 --chains 2 --seed 1 --out other");
    sandbox.ok("merge other run --out both");
    let [run, other, both] = ["run", "other", "both"].map(|run| sandbox.summary(run));
    assert!(run["local"] == true && run["compression"]["acceptance"].as_f64().unwrap() > 0.5, "{run}");
    assert_eq!([&other["compression"], &both["compression"]], [&Value::Null, &run["compression"]]);
}

#[test]
fn the_smallest_tables_can_be_compressed_but_not_a_range_of_depths() {
    let (sandbox, _) = sandbox(2);
    for flags in [QUICK, "--warmup 0 --draws 4 --depth 1 --width 1..2 --device cpu"] {
        sandbox.ok(&format!("fit train.csv {flags} --compress yes --overwrite"));
        assert!(sandbox.predict("run new.csv").iter().all(|row| row.mean.is_finite() && row.sd > 0.0));
    }
    sandbox.ok(&format!("fit train.csv {QUICK} --depth 0..1 --out range"));
    for model in ["--depth 0..1", "--like range"] {
        sandbox.refuses(
            &format!("fit train.csv {model} --compress yes --out other"),
            &["--compress yes", "single --depth"],
        );
    }
}
