//! Inputs that would mislead a linear map: decades, codes, cycles, and new values that no training row comes near.

use std::f64::consts::TAU;

use crate::sandbox::{SHALLOW, Sandbox, numbers, rmse, table};

/// A table of `f` on two uniform inputs, with the first shown through `shown`; and f at its rows.
fn disguised(n: usize, seed: u64, f: impl Fn(&[f64]) -> f64, shown: impl Fn(usize, f64) -> f64) -> (String, Vec<f64>) {
    let (text, truth) = table(n, 2, 0.05, seed, f);
    let line = |(row, cells): (usize, &Vec<f64>)| format!("{},{},{}\n", shown(row, cells[0]), cells[1], cells[2]);
    (numbers(text.as_bytes()).iter().enumerate().map(line).fold("a,b,y\n".to_owned(), |text, line| text + &line), truth)
}

/// Fits with the first input shown in that way, and checks the error and the slopes against those of `f`.
fn fits(f: impl Fn(&[f64]) -> f64 + Copy, shown: impl Fn(f64) -> f64 + Copy) -> serde_json::Value {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", disguised(200, 0, f, |_, x| shown(x)).0);
    let (test, truth) = disguised(200, 1, f, |_, x| shown(x));
    sandbox.write("test.csv", test);
    sandbox.ok(&format!("fit train.csv {SHALLOW} --local no"));
    let error = rmse(&sandbox.predict("run test.csv --gradients-out slopes.csv"), &truth);
    assert!(error < 0.05, "{error}");
    let both = numbers(table(200, 2, 0.05, 1, f).0.as_bytes()).into_iter().zip(numbers(&sandbox.read("slopes.csv")));
    let [misfit, size] = both.fold([0.0; 2], |[misfit, size], (x, slopes)| {
        let [up, down] = [x[0] + 1e-6, x[0] - 1e-6];
        let change = f(&[up, x[1]]) - f(&[down, x[1]]);
        [misfit + (slopes[0] * (shown(up) - shown(down)) - change).powi(2), size + change * change]
    });
    assert!(misfit < 0.1 * size, "{misfit} of {size}");
    sandbox.ok("report run");
    sandbox.summary("run")
}

#[test]
fn an_input_over_decades_is_fitted_on_their_scale() {
    for shown in [|x: f64| 10f64.powf(3.0 * x), |x: f64| -(9.0 * x + 20.0).exp(), |x: f64| (8.0 * x).sinh()] {
        let summary = fits(|x| (3.0 * x[0]).sin() + 0.3 * x[1], shown);
        assert!(summary["inputs"][0]["asinh"].is_array() && summary["inputs"][1]["asinh"].is_null(), "{summary}");
    }
}

#[test]
fn a_short_cycle_is_found_and_fitted() {
    for (period, half_span) in [(7.0, 200.0), (365.25, 4000.0)] {
        let f = |x: &[f64]| (TAU * half_span * x[0] / period).cos().exp() / 2.0 + 0.5 * x[1];
        let summary = fits(f, |x| 1e5 + half_span * x);
        let input = &summary["inputs"][0];
        assert!((input["periods"][0].as_f64().unwrap() / period - 1.0).abs() < 0.002, "{summary}");
        // The wave has a variance of 0.169, and the slope one of 0.083.
        assert!((input["importance"].as_f64().unwrap() - 0.66).abs() < 0.1, "{summary}");
    }
}

#[test]
fn a_code_is_named_by_its_row_and_spoils_no_other() {
    let sandbox = Sandbox::new();
    let f = |x: &[f64]| (3.0 * x[0]).sin() + 0.3 * x[1];
    let (test, truth) = disguised(200, 1, f, |_, x| x);
    sandbox.write("test.csv", test);
    for (code, shown, rows) in [(999.0, "999", &[40][..]), (-1e30, "-1e30", &[6, 90])] {
        sandbox.write("train.csv", disguised(150, 0, f, |row, x| if rows.contains(&row) { code } else { x }).0);
        let warnings = sandbox.ok(&format!("fit train.csv {SHALLOW} --overwrite")).stderr;
        assert!(warnings.contains(&format!("warning: row {} has {shown} in column \"a\"", rows[0] + 1)), "{warnings}");
        let error = rmse(&sandbox.predict("run test.csv"), &truth);
        assert!(error < 0.04, "{code}: {error}");
    }
}

#[test]
fn a_far_row_gets_a_tame_mean_and_a_wide_interval_unless_the_fit_is_plain() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(100, 1, 0.01, 0, |x| x[0] + 0.3 * x[0].powi(3)).0);
    sandbox.write("new.csv", "x1\n1\n4\n");
    for (flags, tame) in [("--local no", true), ("--local yes", true), ("--plain", false)] {
        sandbox.ok(&format!("fit train.csv {SHALLOW} --reach 0.1 --overwrite {flags}"));
        let rows = sandbox.predict("run new.csv");
        // f is 2.22 at the limit of 1.4, and the response's range with its margin ends at 1.82.
        assert!((rows[1].mean < 1.83) == tame && rows[1].sd > 50.0 * rows[0].sd, "{flags}: {rows:?}");
    }
}

#[test]
fn a_row_between_an_inputs_only_two_values_gets_a_warning() {
    let sandbox = Sandbox::new();
    let lines = (0..24).map(|row| format!("{},{},{}\n", row % 2 * 10, row % 3, row % 2 + row % 5));
    sandbox.write("train.csv", lines.fold("a,b,y\n".to_owned(), |text, line| text + &line));
    sandbox.ok(&format!("fit train.csv {SHALLOW}"));
    sandbox.write("new.csv", "a,b\n0,0.5\n5,1\n10,1.5\n2,0\n");
    let warning = sandbox.ok("predict run new.csv").stderr;
    assert!(warning.contains("2 of 4 rows lie between") && warning.contains("row 2 in column \"a\""), "{warning}");
    assert_eq!(sandbox.ok("predict run train.csv").stderr, "");
}
