//! The local component, in every command.

use crate::sandbox::{QUICK, SHALLOW, Sandbox, numbers, rmse, table};

/// A slope, and a texture in the other two inputs that eight knots cannot carry.
fn rough(x: &[f64]) -> f64 {
    2.0 * x[0] + (7.0 * x[1] + 2.0 * (5.0 * x[2]).sin()).sin()
}

fn number(value: &serde_json::Value) -> f64 {
    value.as_f64().unwrap()
}

#[test]
fn a_rough_table_gets_it_and_it_is_part_of_every_result() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(1500, 4, 0.05, 0, rough).0);
    let (test, truth) = table(300, 4, 0.05, 1, rough);
    sandbox.write("test.csv", &test);
    let printed = sandbox.ok(&format!("fit train.csv {SHALLOW} --knots 8"));
    std::fs::rename(sandbox.path("train.csv"), sandbox.path("moved.csv")).unwrap();
    assert!(sandbox.details("run").contains("local      carries") && !printed.stderr.contains("too few knots"));

    // The texture has a variance of 1/2, and the slope one of 4/3.
    let summary = sandbox.summary("run");
    assert!(summary["local"] == true && (number(&summary["local_share"]) - 0.27).abs() < 0.05, "{summary}");
    let importance = |input: usize| number(&summary["inputs"][input]["importance"]);
    assert!(importance(1) > 0.15 && importance(2) > 0.15 && importance(3) < 0.005, "{summary}");
    assert!(number(&summary["noise_sd"]) < 0.15 && number(&summary["validation"]["rmse"]) < 0.25, "{summary}");

    let rows = sandbox.predict("run test.csv --draws-out draws.csv --draws 80 --gradients-out slopes.csv");
    assert!(rmse(&rows, &truth) < 0.25, "{}", rmse(&rows, &truth));
    let covered =
        rows.iter().zip(numbers(test.as_bytes())).filter(|(row, cells)| (row.y_lower..row.y_upper).contains(&cells[4]));
    assert!(covered.count() >= 270);
    let draws = numbers(&sandbox.read("draws.csv"));
    let inside =
        draws.iter().zip(&rows).flat_map(|(draws, row)| draws.iter().filter(|f| (row.lower..row.upper).contains(f)));
    // The rows share each draw's scale, so there are only 80 independent values.
    assert!((0.88..0.995).contains(&(inside.count() as f64 / 24_000.0)));
    let slopes = numbers(&sandbox.read("slopes.csv"));
    let [misfit, size] = numbers(test.as_bytes()).iter().zip(&slopes).fold([0.0; 2], |[misfit, size], (x, slopes)| {
        let expected = 7.0 * (7.0 * x[1] + 2.0 * (5.0 * x[2]).sin()).cos();
        [misfit + (slopes[2] - expected).powi(2), size + expected * expected]
    });
    assert!(misfit < 0.2 * size, "{misfit} of {size}");

    sandbox.write("one.csv", format!("x1,x2,x3,x4,y\n{}\n", test.lines().nth(8).unwrap()));
    assert_eq!(sandbox.predict("run one.csv --draws-out one-draws.csv --draws 80")[0], rows[7]);
    assert_eq!(numbers(&sandbox.read("one-draws.csv"))[0], draws[7]);
    assert!(sandbox.ok("report run").stdout.contains("include the local component"));
    sandbox.ok("export run --out export.csv");
    assert!(String::from_utf8(sandbox.read("export.csv")).unwrap().contains("local_probe[1]"));

    sandbox.ok("fit moved.csv --like run --seed 1 --warmup 10 --draws 8 --chains 1 --device cpu --out more");
    sandbox.ok("resume more --draws 10");
    sandbox.ok("merge more run --out both");
    assert!(rmse(&sandbox.predict("both test.csv"), &truth) < 0.25);
}

#[test]
fn a_smooth_table_goes_without_unless_it_is_asked_for() {
    let sandbox = Sandbox::new();
    let smooth = |x: &[f64]| (2.0 * x[0]).sin() * x[1];
    sandbox.write("train.csv", table(200, 2, 0.1, 2, smooth).0);
    sandbox.write("far.csv", "x1,x2\n0,0\n1e300,0\n");
    for (flags, local) in [("--plain --local yes --noise 0.1", true), ("", false), ("--local no", false)] {
        sandbox.ok(&format!("fit train.csv {SHALLOW} --overwrite {flags}"));
        let summary = sandbox.summary("run");
        assert!(summary["local"] == local && sandbox.path("run/training.f64").exists() == local, "{summary}");
        let rows = sandbox.predict("run far.csv");
        assert!(rows[1].sd > 5.0 * rows[0].sd, "{rows:?}");
        if local {
            assert!((number(&summary["noise_sd"]) - 0.1).abs() < 1e-12);
            assert!(rows.iter().all(|row| (row.y_sd.powi(2) - row.sd.powi(2) - 0.01).abs() < 1e-12));
        }
    }
}

#[test]
fn tiny_and_repeated_tables_can_have_it() {
    let sandbox = Sandbox::new();
    let repeated: String = (0..120).map(|row| format!("{},{}\n", ["a", "b", "c"][row % 3], row % 3)).collect();
    for text in ["x,y\n0,1\n1,2\n".to_owned(), "x,y\n0,1\n0,2\n1,2\n".to_owned(), format!("kind,y\n{repeated}")] {
        sandbox.write("train.csv", text);
        sandbox.ok("fit train.csv --depth 0 --warmup 10 --draws 8 --chains 2 --device cpu --local yes --overwrite");
        assert_eq!(sandbox.summary("run")["local"], true);
        assert!(
            sandbox
                .predict("run train.csv")
                .iter()
                .all(|row| row.y_lower <= row.mean && row.mean < row.y_upper && row.y_upper.is_finite())
        );
        sandbox.ok("report run");
    }
}

#[test]
fn neither_copied_rows_nor_heavy_tails_pass_for_signal() {
    let sandbox = Sandbox::new();
    let text = table(200, 2, 0.3, 4, |x| x[0] + x[1]).0;
    let copies: String = text.lines().skip(1).step_by(5).map(|line| format!("{line}\n")).collect();
    // A tenth of the rows have four times the noise, which makes its sd 0.47.
    let rows = numbers(text.as_bytes()).into_iter().enumerate();
    let heavy = rows.map(|(row, x)| {
        format!("{},{},{}\n", x[0], x[1], x[2] + if row % 10 == 0 { 3.0 * (x[2] - x[0] - x[1]) } else { 0.0 })
    });
    sandbox.write("new.csv", "x1,x2\n0.3,0.1\n");
    for (text, noise) in
        [(text.clone() + &copies, 0.3), (heavy.fold("x1,x2,y\n".to_owned(), |text, line| text + &line), 0.47)]
    {
        sandbox.write("train.csv", text);
        sandbox.ok(&format!("fit train.csv {SHALLOW} --knots 16 --local yes --overwrite"));
        let summary = sandbox.summary("run");
        assert!((number(&summary["noise_sd"]) / noise - 1.0).abs() < 0.3, "{summary}");
        assert!(sandbox.predict("run new.csv")[0].sd < 0.25 * noise);
    }
}

#[test]
fn on_a_table_past_its_limit_it_knows_only_some_of_the_rows() {
    let sandbox = Sandbox::new();
    let rough = |x: &[f64]| x[0] + 0.5 * (25.0 * x[0]).sin() * (2.0 * x[1]).cos();
    sandbox.write("train.csv", table(5000, 2, 0.02, 0, rough).0);
    let (new, truth) = table(300, 2, 0.02, 1, rough);
    sandbox.write("new.csv", new);
    let limit = r#"--tuning {"local":{"max_known_rows":3000}}"#;
    sandbox.ok(&format!("fit train.csv --plain --local yes --depth 0 {QUICK} {limit}"));
    assert_eq!(sandbox.read("run/training.f64").len(), 3000 * 3 * 8);
    let error = rmse(&sandbox.predict("run new.csv"), &truth);
    let left_out = sandbox.summary("run")["validation"]["rmse"].as_f64().unwrap();
    assert!(error < 0.03 && left_out < 0.04, "{error} on new rows, and {left_out} on left-out ones");
}
