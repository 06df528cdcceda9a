//! Responses without noise, and `suggest`.

use crate::sandbox::{SHALLOW, Sandbox, numbers, rmse, table};

const FIT: &str = "fit train.csv --overwrite --effort quick --device cpu";

fn smooth(x: &[f64]) -> f64 {
    (2.0 * x[0]).sin() * (x[1] / 2.0).exp() + 0.3 * x[2] * x[2]
}

fn suggested(sandbox: &Sandbox, flags: &str) -> Vec<Vec<f64>> {
    numbers(sandbox.ok(&format!("suggest run {flags}")).stdout.as_bytes())
}

/// A fit without noise to a function of one input at these values.
fn fitted(x: &[f64], f: impl Fn(f64) -> f64) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", x.iter().fold("x,y\n".to_owned(), |text, &x| text + &format!("{x},{}\n", f(x))));
    sandbox.ok(&format!("{FIT} --noise 0 --depth 0"));
    sandbox
}

/// One design's errors and coverage depend on its few outermost rows, so they are means over designs.
#[test]
fn a_fit_without_noise_interpolates_and_knows_its_error_at_each_depth() {
    const DESIGNS: u64 = 6;
    let sandbox = Sandbox::new();
    let (test, truth) = table(500, 4, 0.0, DESIGNS, smooth);
    sandbox.write("test.csv", test);
    for depth in [0, 1] {
        let (mut covered, mut error, mut log_ratio) = (0, 0.0, 0.0);
        for seed in 0..DESIGNS {
            let (train, y) = table(50, 4, 0.0, seed, smooth);
            sandbox.write("train.csv", train);
            sandbox.ok(&format!("{FIT} --noise 0 --depth {depth}"));
            let (new, summary) = (sandbox.predict("run test.csv"), sandbox.summary("run"));
            assert!(
                rmse(&sandbox.predict("run train.csv"), &y) < summary["noise_sd"].as_f64().unwrap().min(0.01),
                "{depth}"
            );
            assert!(summary["noise_free"] == true && summary["inputs"][3]["active"] == 0.0, "{summary}");
            covered += new.iter().zip(&truth).filter(|(row, f)| (row.lower..row.upper).contains(f)).count();
            error += rmse(&new, &truth) / DESIGNS as f64;
            log_ratio += (summary["validation"]["rmse"].as_f64().unwrap() / rmse(&new, &truth)).ln() / DESIGNS as f64;
        }
        assert!(
            error < 0.03 && covered as u64 > 450 * DESIGNS && log_ratio.abs() < 2f64.ln(),
            "{depth}: {error}, {covered}, {log_ratio}"
        );
        sandbox.ok("report run");
    }
}

#[test]
fn auto_notices_that_there_is_no_noise_but_not_where_there_is_some() {
    let sandbox = Sandbox::new();
    for (noise, flags, is_noticed) in
        [(0.0, "", true), (0.05, "", false), (0.0, "--plain", false), (0.0, "--noise constant", false)]
    {
        sandbox.write("train.csv", table(50, 3, noise, 0, smooth).0);
        sandbox.ok(&format!("{FIT} --depth 0 {flags}"));
        assert_eq!(sandbox.summary("run")["noise_free"], is_noticed, "{noise} {flags}");
    }
}

#[test]
fn a_dozen_noisy_rows_of_a_bowl_do_not_pass_for_a_simulator() {
    let sandbox = Sandbox::new();
    for seed in 0..12 {
        sandbox.write("train.csv", table(12, 2, 0.03, seed, |x| x.iter().map(|x| (x - 0.3).powi(2)).sum()).0);
        sandbox.ok("fit train.csv --depth 0 --warmup 0 --draws 4 --chains 1 --device cpu --overwrite");
        assert_eq!(sandbox.summary("run")["noise_free"], false, "{seed}");
    }
}

#[test]
fn a_noticed_fit_is_resumed_to_the_same_draws() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(40, 3, 0.0, 0, smooth).0);
    sandbox.ok(&format!("{FIT} --depth 0 --draws 12 --out whole"));
    sandbox.ok(&format!("{FIT} --depth 0 --draws 6"));
    sandbox.ok("resume run --draws 12");
    assert!(
        sandbox.summary("run")["noise_free"] == true
            && sandbox.read("run/states.f64") == sandbox.read("whole/states.f64")
    );
}

#[test]
fn what_rules_out_no_noise_is_named_and_too_few_knots_are_noted() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", "x,y\n1,2\n2,3\n3,1\n2,4\n");
    sandbox.refuses(&format!("{FIT} --noise 0"), &["rows 2 and 4", "--noise constant"]);
    sandbox.write("train.csv", "x,y\n1,2\n,3\n3,1\n");
    sandbox.refuses(&format!("{FIT} --noise 0"), &["row 2", "\"x\"", "--missing drop"]);
    for rows in ["1,2\n2,3\n", "1,2\n2,3\n1,2\n", "1,2\n2,2\n3,2\n"] {
        sandbox.write("train.csv", format!("x,y\n{rows}"));
        sandbox.ok(&format!("{FIT} --noise 0"));
        assert!((sandbox.predict("run train.csv")[0].mean - 2.0).abs() < 1e-3, "{rows}");
    }
    sandbox.write("train.csv", table(60, 3, 0.0, 0, smooth).0);
    assert!(sandbox.ok(&format!("{FIT} --noise 0 --knots 20 --depth 0")).stderr.contains("more rows than knots"));
}

#[test]
fn each_goal_leads_where_it_should() {
    let sandbox = fitted(&[0.01, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 1.0], |x| (7.0 * x).sin());
    let first = |flags: &str| suggested(&sandbox, flags)[0][0];
    assert!((first("--goal max --bounds x=0..0.6") - 0.2244).abs() < 0.005);
    assert!((first("--goal min") - 0.6732).abs() < 0.03);
    assert!((0.75..0.95).contains(&first("--goal learn")));
    assert!((first("--goal contour=0") - 0.8976).abs() < 0.05);
    sandbox.refuses("suggest run --goal contour=1e9", &["--goal", "far from every response"]);
}

#[test]
fn f_may_pass_every_response_by_far() {
    let sandbox = fitted(&[0.5, 0.6, 0.7, 0.8, 0.9, 1.0], |x| x - 0.7);
    sandbox.ok(&format!("{FIT} --noise 0 --depth 0 --reach 0.8"));
    let [x, acquisition, mean, _] = suggested(&sandbox, "--goal max --bounds x=0.5..1.3")[0][..] else { panic!() };
    // A clip would hold f below 0.3625.
    assert!(
        x > 1.25 && (mean - 0.6).abs() < 0.1 && (acquisition / (mean - 0.3) - 1.0).abs() < 0.1,
        "{x}, {acquisition}, {mean}"
    );
}

#[test]
fn a_batch_is_its_rows_one_by_one_with_the_earlier_ones_pending() {
    let sandbox = fitted(&[0.02, 0.2, 0.45, 0.7, 0.97], |x| (9.0 * x).sin());
    sandbox
        .write("grid.csv", (0..=100).fold("x\n".to_owned(), |text, x| text + &format!("{}\n", f64::from(x) / 100.0)));
    for goal in ["min", "learn", "contour=0.2"] {
        let flags = format!("--goal {goal} --candidates grid.csv");
        let batch = suggested(&sandbox, &format!("{flags} --count 3"));
        assert!((0..3).all(|a| (0..a).all(|b| (batch[a][0] - batch[b][0]).abs() > 0.015)), "{goal}: {batch:?}");
        sandbox.write("pending.csv", format!("x\n{}\n{}\n", batch[0][0], batch[1][0]));
        assert_eq!(suggested(&sandbox, &format!("{flags} --pending pending.csv"))[0], batch[2], "{goal}");
    }
}

#[test]
fn levels_and_whole_numbers_are_respected_and_no_row_is_repeated() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", "id,n,sign,y\n1,1,+,0.5\n2,2,-,1.7\n3,3,+,2.1\n4,1,-,0.9\n");
    sandbox.ok(&format!("{FIT} --noise 0 --categorical sign"));
    let output = sandbox.ok("suggest run --goal min --count 5 --out next.csv");
    assert!(output.stderr.contains("only 2 rows") && output.stderr.contains("whole numbers"), "{}", output.stderr);
    let text = String::from_utf8(sandbox.read("next.csv")).unwrap();
    assert!(
        ["id,n,sign,acquisition,mean,sd\n", "\n,2,'+,", "\n,3,'-,"].iter().all(|part| text.contains(part)),
        "{text}"
    );
    sandbox.refuses("suggest run --goal max --pending next.csv", &["nothing to suggest"]);
    sandbox.refuses("suggest run --goal max --candidates train.csv", &["nothing to suggest"]);
    assert!(sandbox.ok("suggest run --goal learn --bounds n=2.2..2.4,sign=+").stdout.contains("\n,2."));
    for (bounds, words) in [
        ("m=1..2", "no input"),
        ("n=3..1", "smaller value first"),
        ("n=a..b", "as in"),
        ("sign=0", "no level"),
        ("n=1,n=2", "twice"),
        ("n=1,5..2", "decimal point"),
    ] {
        sandbox.refuses(&format!("suggest run --goal min --bounds {bounds}"), &["--bounds", words]);
    }
    sandbox.refuses("suggest run --goal min --count 0", &["--count"]);
}

#[test]
fn with_noise_the_optimum_is_that_of_f_whatever_the_likelihood() {
    let sandbox = Sandbox::new();
    let rows = numbers(table(200, 1, 0.1, 0, |x| 1.0 - 2.0 * (x[0] - 0.3).powi(2)).0.as_bytes());
    type Response = fn(f64) -> f64;
    let cases: [(Response, &str); 4] = [
        (|y| y, "--local no"),
        (|y| y, "--local yes"),
        (f64::exp, "--transform log"),
        (|y| (40.0 * y.exp()).round(), "--likelihood poisson"),
    ];
    for (response, flags) in cases {
        sandbox.write(
            "train.csv",
            rows.iter().fold("x,y\n".to_owned(), |text, row| text + &format!("{},{}\n", row[0], response(row[1]))),
        );
        sandbox.ok(&format!("fit train.csv --overwrite {SHALLOW} {flags}"));
        let best = &suggested(&sandbox, "--goal max")[0];
        assert!((best[0] - 0.3).abs() < 0.2 && best[1] > 0.0, "{flags}: {best:?}");
        let on_contour = &suggested(&sandbox, &format!("--goal contour={}", response(0.0)))[0];
        assert!(((on_contour[0] - 0.3).abs() - 0.5f64.sqrt()).abs() < 0.1, "{flags}: {on_contour:?}");
    }
}
