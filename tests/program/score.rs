//! `dhgp score`.

use serde_json::Value;

use crate::sandbox::{QUICK, SHALLOW, Sandbox, numbers, rmse, table};

fn score(sandbox: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&sandbox.ok(&format!("score {arguments} --json")).stdout).unwrap()
}

#[test]
fn its_figures_are_those_of_the_predictions() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(100, 1, 30.0, 0, |x| 100.0 * x[0]).0);
    sandbox.write("test.csv", table(200, 1, 30.0, 1, |x| 100.0 * x[0]).0);
    let y: Vec<f64> = numbers(&sandbox.read("test.csv")).iter().map(|row| row[1]).collect();
    for local in ["no", "yes"] {
        sandbox.ok(&format!("fit train.csv {SHALLOW} --noise 30 --local {local} --overwrite"));
        let rows = sandbox.predict("run test.csv --level 0.5");
        let got = score(&sandbox, "run test.csv --level 0.5");
        let figure = |name: &str| got[name].as_f64().unwrap();
        let mean = |of: &dyn Fn(usize) -> f64| (0..200).map(of).sum::<f64>() / 200.0;
        assert!(got["rows"] == 200 && (figure("rmse") - rmse(&rows, &y)).abs() < 1e-9, "{got}");
        assert_eq!(
            figure("coverage"),
            mean(&|i| f64::from(u8::from((rows[i].y_lower..rows[i].y_upper).contains(&y[i]))))
        );
        // f's variance is a few hundredths of the noise's, so the predictive law is all but Gaussian.
        let density = |i: usize, at: f64| {
            (-0.5 * ((at - rows[i].mean) / rows[i].y_sd).powi(2)).exp() / (rows[i].y_sd * 2.506_628)
        };
        assert!((figure("log_density") - mean(&|i| density(i, y[i]).ln())).abs() < 0.005, "{got}");
        let crps = |i: usize| {
            let mut below = 0.0;
            let steps = (-4000..4000).map(|step| f64::from(step) / 10.0).map(|at| {
                below += 0.1 * density(i, at);
                0.1 * (below - f64::from(u8::from(at >= y[i]))).powi(2)
            });
            steps.sum::<f64>()
        };
        assert!((figure("crps") / mean(&crps) - 1.0).abs() < 0.01, "{got}");
    }
}

#[test]
fn it_reads_the_response_as_the_fit_did_and_says_what_it_leaves_out() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", "x,sold\n0,no\n1,no\n2,yes\n3,yes\n");
    sandbox.ok(&format!("fit train.csv {QUICK}"));
    sandbox.write("numbers.csv", "sold;x\n0;0\n0;1\n;7\n1;2\n1;3\n");
    assert_eq!(score(&sandbox, "run numbers.csv"), score(&sandbox, "run train.csv"));
    let output = sandbox.ok("score run numbers.csv");
    assert!(output.stdout.contains("RMSE") && output.stderr.contains("1 of 5 rows"), "{}", output.stderr);
    sandbox.write("inputs.csv", "x,z\n1,2\n");
    sandbox.refuses("score run inputs.csv", &["inputs.csv", "\"sold\""]);
    sandbox.write("empty.csv", "x,sold\n1,\n");
    sandbox.refuses("score run empty.csv", &["empty.csv", "no row"]);
}
