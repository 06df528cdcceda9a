//! Tables that break other Gaussian process tools, and categories.

use serde_json::Value;

use crate::sandbox::{Row, Sandbox, table};

const FIT: &str = "fit train.csv --warmup 60 --draws 60 --chains 2 --device cpu --overwrite";

fn f(x: &[f64]) -> f64 {
    (2.0 * x[0]).sin()
}

/// The usual table, with each row's two inputs rewritten and the header given.
fn rewritten(header: &str, rows: usize, seed: u64, inputs: impl Fn(usize, f64, f64) -> String) -> (String, Vec<f64>) {
    let (text, truth) = table(rows, 2, 0.05, seed, f);
    let line = |(row, line): (usize, &str)| {
        let cells: Vec<f64> = line.split(',').map(|cell| cell.parse().unwrap()).collect();
        format!("{},{}\n", inputs(row, cells[0], cells[1]), cells[2])
    };
    (text.lines().skip(1).enumerate().map(line).fold(format!("{header},y\n"), |text, line| text + &line), truth)
}

fn fitted(train: &str, test: &str, flags: &str) -> (Sandbox, Vec<Row>, Value) {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", train);
    sandbox.write("test.csv", test);
    sandbox.ok(&format!("{FIT} {flags}"));
    let (rows, summary) = (sandbox.predict("run test.csv"), sandbox.summary("run"));
    (sandbox, rows, summary)
}

/// The error is below the noise of 0.05.
#[track_caller]
fn assert_close(rows: &[Row], truth: &[f64]) {
    let error =
        (rows.iter().zip(truth).map(|(row, f)| (row.mean - f).powi(2)).sum::<f64>() / truth.len() as f64).sqrt();
    assert!(rows.len() == truth.len() && error < 0.05, "{error}");
}

fn active(summary: &Value) -> Vec<&str> {
    let inputs = summary["inputs"].as_array().unwrap().iter();
    inputs
        .filter(|input| input["active"].as_f64().unwrap() > 0.5)
        .map(|input| input["name"].as_str().unwrap())
        .collect()
}

#[test]
fn the_place_and_the_scale_of_a_column_do_not_matter() {
    // Within [500, 501], within 1e-8, timestamps, and scales 1e12 apart.
    for [centre, unit, other] in [[500.5, 0.5, 1.0], [1.0, 5e-9, 1e-8], [1.7e9, 3600.0, 1.0], [0.0, 1e-6, 1e6]] {
        let [(train, _), (test, truth)] =
            [0, 1].map(|seed| rewritten("a,b", 80, seed, |_, a, b| format!("{},{}", centre + unit * a, other * b)));
        let (_, rows, summary) = fitted(&train, &test, "");
        assert_close(&rows, &truth);
        assert_eq!(active(&summary), ["a"]);
    }
}

#[test]
fn duplicate_rows_fit_and_are_predicted_alike() {
    let (once, truth) = table(40, 2, 0.05, 0, f);
    let thrice = once.clone() + &once.split_once('\n').unwrap().1.repeat(2);
    let (_, rows, _) = fitted(&thrice, &thrice, "--depth 0 --noise 0.05");
    assert_close(&rows[..40], &truth);
    assert!(rows[..40] == rows[40..80] && rows[..40] == rows[80..]);
    let (_, rows, _) = fitted(&thrice, &once, "");
    assert!(rows.iter().zip(&truth).all(|(row, f)| (row.mean - f).abs() < 4.0 * 0.05), "{rows:?}");
}

#[test]
fn identical_columns_share_the_work_and_a_constant_one_has_none() {
    let columns = |seed, constant: f64| rewritten("a,twin,c", 80, seed, move |_, a, _| format!("{a},{a},{constant}"));
    let (sandbox, rows, summary) = fitted(&columns(0, 7.0).0, &columns(1, 7.0).0, "");
    assert_close(&rows, &columns(1, 7.0).1);
    assert!(summary["inputs"][2]["importance"] == 0.0 && !active(&summary).is_empty(), "{summary}");
    sandbox.write("moved.csv", columns(1, 9.0).0);
    assert!(
        sandbox.predict("run moved.csv") == rows && sandbox.ok("predict run moved.csv").stderr.contains("column \"c\"")
    );
}

#[test]
fn a_constant_response_is_predicted_as_that_constant() {
    for level in [0.0, -3.5e7] {
        let text = table(30, 2, 0.0, 0, |_| level).0;
        let (sandbox, rows, summary) = fitted(&text, &table(30, 2, 0.0, 1, f).0, "");
        assert!(
            rows.iter()
                .flat_map(|row| [row.y_lower, row.y_upper])
                .all(|end| (end - level).abs() < 1e-8 * f64::max(-level, 1.0)),
            "{rows:?}"
        );
        assert!(active(&summary).is_empty() && sandbox.ok(FIT).stderr.contains("in every row"));
        sandbox.ok("resume run --draws 61");
    }
}

#[test]
fn three_rows_give_wide_intervals_that_hold_them() {
    let text = "a,y\n0,1\n1,3\n2,2\n";
    let (_, rows, _) = fitted(text, text, "");
    assert!(
        rows.iter().zip([1.0, 3.0, 2.0]).all(|(row, y)| row.y_lower < y && y < row.y_upper && row.y_sd > 0.3),
        "{rows:?}"
    );
}

#[test]
fn one_input_is_found_among_more_than_there_are_rows() {
    let (test, truth) = table(100, 120, 0.0, 1, f);
    let (_, rows, summary) = fitted(&table(50, 120, 0.05, 0, f).0, &test, "");
    assert_close(&rows, &truth);
    assert_eq!(active(&summary), ["x1"]);
}

#[test]
fn a_category_has_one_importance_and_an_unseen_level_gets_a_wide_interval() {
    const SOILS: [(&str, f64); 4] = [("loam", 0.5), ("clay", -1.0), ("sand", 0.0), ("clay", -1.0)];
    let (text, mut truth) = table(240, 1, 0.05, 0, |x| x[0]);
    let mut train = "plot,soil,x,site,wet,y\n".to_owned();
    for (row, line) in text.lines().skip(1).enumerate() {
        let ((x, y), (soil, effect), wet) = (line.split_once(',').unwrap(), SOILS[row % 4], row % 3 == 0);
        let added = effect + 0.5 * f64::from(u8::from(wet));
        train += &format!(
            "P{row},{soil},{x},{},{wet},{}\n",
            ["n", "e", "s", "w", "c"][row % 5],
            y.parse::<f64>().unwrap() + added
        );
        truth[row] += added;
    }
    let (sandbox, rows, summary) = fitted(&train, &train, "--ignore plot");
    assert_close(&rows, &truth);
    assert_eq!(
        (active(&summary), &summary["inputs"][0]["levels"]),
        (vec!["soil", "x", "wet"], &serde_json::json!(["clay", "loam", "sand"]))
    );
    // The soils' effects have a variance of 27/64, of a total that also holds 1/3, 1/18 and the noise. The sampling of
    // 240 rows moves that total by about 6%.
    let importance = summary["inputs"][0]["importance"].as_f64().unwrap();
    assert!((importance / 0.519 - 1.0).abs() < 0.2, "{importance}");

    sandbox.write("new.csv", "wet,site,x,soil\nTRUE,n,0,loam\nno,n,,loam\n0,n,0,peat\n1,n,0,loam\n");
    let output = sandbox.ok("predict run new.csv");
    let new = crate::sandbox::rows(output.stdout.as_bytes());
    assert!(new[0] == new[3] && new[1].sd > 10.0 * new[0].sd && new[2].sd > 10.0 * new[0].sd, "{new:?}");
    assert!(["line 3", "line 4"].iter().all(|place| output.stderr.contains(place)), "{}", output.stderr);
}
