//! `--validate-by`, and the checks on the left-out rows' errors.

use crate::sandbox::{QUICK, SHALLOW, Sandbox, numbers, table};

/// Forty subjects with five rows each. A subject has its own level, of sd 1, which its two traits do not explain.
fn subjects() -> String {
    let traits = numbers(table(40, 2, 1.0, 0, |_| 0.0).0.as_bytes());
    let visits = numbers(table(200, 1, 0.05, 1, |x| x[0]).0.as_bytes());
    let line = |(row, visit): (usize, &Vec<f64>)| {
        let own = &traits[row % 40];
        format!("{},{},{},{},s{}\n", own[0], own[1], visit[0], own[2] + visit[1], row % 40)
    };
    visits.iter().enumerate().map(line).fold("age,weight,dose,y,subject\n".to_owned(), |text, line| text + &line)
}

#[test]
fn leaving_out_whole_subjects_shows_the_error_on_new_ones() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", subjects());
    let fit = |flags: &str| {
        sandbox.ok(&format!(
            "fit train.csv --warmup 30 --draws 20 --chains 2 --knots 12 --device cpu --overwrite {flags}"
        ));
        sandbox.summary("run")
    };
    let singly = fit("--depth 0 --ignore subject");
    assert!(singly["local"] == true && singly["validation"]["rmse"].as_f64().unwrap() < 0.3, "{singly}");
    let whole = fit("--validate-by subject");
    assert!(whole["local"] == false && whole["validation"]["rmse"].as_f64().unwrap() > 0.7, "{whole}");
    assert!(whole["validated_by"] == "subject" && whole["target"] == "y" && whole["inputs"][3].is_null(), "{whole}");
    sandbox.ok("resume run --draws 24");
    assert_eq!(sandbox.summary("run")["validated_by"], "subject");
    let forced = fit("--depth 0 --validate-by subject --local yes");
    assert!(forced["local"] == true && forced["validation"]["rmse"].as_f64().unwrap() > 0.7, "{forced}");
}

#[test]
fn the_column_may_be_a_time_or_a_date_and_must_tell_rows_apart() {
    let sandbox = Sandbox::new();
    let lines = (0..60).map(|row| format!("2024-{:02}-{:02},{row},7,{}\n", 1 + row / 28, 1 + row % 28, row % 7));
    sandbox.write("train.csv", lines.fold("date,day,site,y\n".to_owned(), |text, line| text + &line));
    let fit = format!("fit train.csv {QUICK} --depth 0 --overwrite");
    assert!(sandbox.ok(&format!("{fit} --ignore date --validate-by day")).stderr.contains("\"day\" is also an input"));
    let by_day = sandbox.summary("run");
    sandbox.ok(&format!("{fit} --ignore date --validate-by date"));
    assert_eq!(sandbox.summary("run")["validation"], by_day["validation"]);
    sandbox.write("typed.parquet", include_bytes!("../fixtures/tables/typed.parquet"));
    sandbox.ok(&format!("fit typed.parquet {QUICK} --overwrite --target y --inputs single --validate-by day"));
    sandbox.refuses(&format!("{fit} --ignore date --validate-by site"), &["--validate-by", "\"site\"", "same value"]);
    sandbox.refuses(&format!("{fit} --target y --validate-by y"), &["--validate-by", "response"]);
    sandbox.refuses(&format!("{fit} --validate-by week"), &["--validate-by", "\"week\""]);
}

#[test]
fn what_the_errors_still_show_is_named_by_its_input() {
    let sandbox = Sandbox::new();
    let noise = numbers(table(200, 2, 1.0, 3, |_| 0.0).0.as_bytes());
    type Response = fn(&[f64]) -> f64;
    let cases: [(Response, &str); 2] = [
        (|x| x[0] + x[2] * if x[1] > 0.0 { 0.3 } else { 0.05 }, "size of the errors changes along \"b\""),
        (|x| x[1] + 0.3 * (200.0 * x[0]).sin() + 0.1 * x[2], "a cycle of period 0.0314"),
    ];
    for (response, words) in cases {
        let lines = noise.iter().map(|x| format!("{},{},{}\n", x[0], x[1], response(x)));
        sandbox.write("train.csv", lines.fold("a,b,y\n".to_owned(), |text, line| text + &line));
        let warnings = sandbox.ok(&format!("fit train.csv {SHALLOW} --plain --overwrite")).stderr;
        assert!(warnings.contains(words), "{warnings}");
    }
}
