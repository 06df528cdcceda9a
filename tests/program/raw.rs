//! Tables as people have them: gaps, dates, many levels, identifiers and workbooks. And inputs that go together.

use std::f64::consts::TAU;

use chrono::{Days, NaiveDate};
use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use serde_json::Value;

use crate::sandbox::{QUICK, SHALLOW, Sandbox, numbers, rmse};

/// Writes a table whose `line` gives a row's inputs and its f. Returns each row's inputs, f and response.
fn write(
    sandbox: &Sandbox,
    name: &str,
    rows: usize,
    header: &str,
    line: impl Fn(usize, &mut Rng) -> (String, f64),
) -> Vec<(String, f64, f64)> {
    let rng = &mut Rng::seed_from_u64(rows as u64);
    let row = |row: usize| {
        let (inputs, f) = line(row, rng);
        (inputs, f, f + 0.1 * rng.sample::<f64, _>(StandardNormal))
    };
    let all: Vec<_> = (0..rows).map(row).collect();
    sandbox.write(
        name,
        format!("{header},y\n{}", all.iter().map(|(inputs, _, y)| format!("{inputs},{y}\n")).collect::<String>()),
    );
    all
}

fn truth(rows: &[(String, f64, f64)]) -> Vec<f64> {
    rows.iter().map(|row| row.1).collect()
}

fn uniform(rng: &mut Rng) -> f64 {
    rng.random_range(-1.0..1.0)
}

fn input<'a>(summary: &'a Value, name: &str) -> &'a Value {
    summary["inputs"].as_array().unwrap().iter().find(|input| input["name"] == name).unwrap()
}

fn with_raw_tables() -> Sandbox {
    let sandbox = Sandbox::new();
    for name in ["raw.csv", "raw.parquet", "raw.xlsx", "raw.ods"] {
        std::fs::copy(format!("tests/fixtures/tables/{name}"), sandbox.path(name)).unwrap();
    }
    sandbox
}

#[test]
fn one_table_in_any_format_gives_the_same_predictions() {
    let sandbox = with_raw_tables();
    let mut all = Vec::new();
    for name in ["raw.csv", "raw.parquet", "raw.xlsx", "raw.ods"] {
        let notes = sandbox.ok(&format!("fit {name} {QUICK} --overwrite")).stderr;
        for words in [
            "\"ticket\" looks like an identifier",
            "\"blank\" is empty",
            "1 of 60 rows lack the response",
            "from 2024-01-01 to 2024-02-29",
            "\"size\" lacks",
        ] {
            assert!(notes.contains(words), "{name}: {notes}");
        }
        all.extend([name, "raw.csv"].map(|new| sandbox.ok(&format!("predict run {new} --keep ticket,day")).stdout));
    }
    assert!(
        all[0].starts_with("ticket,day,mean,") && all[0].contains("\nT-059,2024-02-29,") && !all[0].contains(",,"),
        "{}",
        all[0]
    );
    all.iter().for_each(|each| assert_eq!(each, &all[0]));
}

#[test]
fn a_workbook_is_read_by_its_sheets() {
    let sandbox = with_raw_tables();
    assert!(sandbox.ok(&format!("fit raw.xlsx {QUICK}")).stderr.contains("--sheet chooses among Sheet, Other"));
    for sheet in ["Other", "2"] {
        sandbox.refuses(&format!("fit raw.xlsx --overwrite --sheet {sheet}"), &["row 3", "\"y\"", "#DIV/0!"]);
    }
    sandbox.refuses("fit raw.xlsx --overwrite --sheet 3", &["no sheet \"3\"", "Sheet, Other"]);
    sandbox.refuses("fit raw.csv --overwrite --sheet 1", &["--sheet is for a workbook"]);
    sandbox.write("cut.xlsx", &sandbox.read("raw.xlsx")[..2000]);
    sandbox.refuses("fit cut.xlsx --overwrite", &["damaged"]);
}

#[test]
fn intervals_cover_with_a_gap_and_without() {
    let sandbox = Sandbox::new();
    let line = |share: f64| {
        move |_, rng: &mut Rng| {
            let [a, b] = [uniform(rng), uniform(rng)];
            (if rng.random_bool(share) { format!(",{b}") } else { format!("{a},{b}") }, (3.0 * a).sin() + b)
        }
    };
    let test = write(&sandbox, "test.csv", 2000, "a,b", line(0.5));
    for share in [0.2, 0.0] {
        write(&sandbox, "train.csv", 800, "a,b", line(share));
        sandbox.ok(&format!("fit train.csv {SHALLOW} --overwrite"));
        let rows = sandbox.predict("run test.csv");
        for has_gap in [true, false] {
            let own: Vec<_> = rows.iter().zip(&test).filter(|(_, row)| row.0.starts_with(',') == has_gap).collect();
            let covered = own.iter().filter(|(got, row)| (got.y_lower..got.y_upper).contains(&row.2)).count() as f64
                / own.len() as f64;
            assert!((0.92..0.98).contains(&covered), "{share}, {has_gap}: {covered}");
        }
    }
    sandbox.write("gap.csv", "a,b\n,0.5\n");
    let row = &sandbox.predict("run gap.csv --draws-out draws.csv --gradients-out slopes.csv")[0];
    let draws = numbers(&sandbox.read("draws.csv")).remove(0);
    let sd = (draws.iter().map(|f| (f - row.mean).powi(2)).sum::<f64>() / draws.len() as f64).sqrt();
    assert!((row.mean - 0.5).abs() < 0.15 && (sd / row.sd - 1.0).abs() < 0.15, "{row:?}, {sd}");
    assert!((numbers(&sandbox.read("slopes.csv"))[0][2] - 1.0).abs() < 0.15);
}

#[test]
fn a_gap_that_says_something_is_heard() {
    let sandbox = Sandbox::new();
    let line = |_, rng: &mut Rng| match (uniform(rng), rng.random_range(0..4)) {
        (_, 0) => (",x".to_owned(), 3.0),
        (a, 1) => (format!("{a},"), a - 2.0),
        (a, level) => (format!("{a},{}", ["x", "z"][level - 2]), a),
    };
    write(&sandbox, "train.csv", 300, "a,c", line);
    let test = write(&sandbox, "test.csv", 100, "a,c", line);
    sandbox.ok(&format!("fit train.csv {SHALLOW}"));
    assert!(rmse(&sandbox.predict("run test.csv"), &truth(&test)) < 0.06);
    sandbox.refuses("fit train.csv --overwrite --missing error", &["line", "missing"]);
    sandbox.ok(&format!("fit train.csv {QUICK} --overwrite --missing drop"));
    assert!((120..180).contains(&sandbox.summary("run")["rows"].as_u64().unwrap()));
}

#[test]
fn dates_in_any_spelling_give_the_week_and_the_year() {
    let sandbox = Sandbox::new();
    let mut all = Vec::new();
    for format in ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "\"%b %d, %Y\""] {
        let line = |first: usize| {
            move |row: usize, _: &mut Rng| {
                let day = first + 2 * row;
                let date = NaiveDate::from_ymd_opt(2021, 1, 1).unwrap() + Days::new(day as u64);
                (date.format(format).to_string(), f64::from(u8::from(day % 7 == 2)) + (TAU * day as f64 / 365.0).sin())
            }
        };
        write(&sandbox, "train.csv", 400, "day", line(0));
        let test = write(&sandbox, "test.csv", 30, "day", line(801));
        sandbox.ok(&format!("fit train.csv {SHALLOW} --overwrite"));
        all.push(sandbox.predict("run test.csv"));
        assert!(rmse(&all[0], &truth(&test)) < 0.1 && all.last() == all.first(), "{format}");
    }
    assert_eq!(input(&sandbox.summary("run"), "day")["periods"], serde_json::json!([7.0, 365.2425]));
    assert!(sandbox.ok("report run").stdout.contains("2022-"));

    sandbox.write("doubt.csv", "day,y\n01/02/2022,1\n02/02/2022,2\n03/02/2022,4\n");
    sandbox.write("iso.csv", "day\n2022-01-02\n2022-02-02\n2022-03-02\n");
    sandbox.refuses("predict run doubt.csv", &["line 2", "2022-02-01 or 2022-01-02", "--dates"]);
    assert_eq!(sandbox.predict("run doubt.csv --dates month-first"), sandbox.predict("run iso.csv"));
    sandbox.refuses("fit doubt.csv --overwrite", &["line 2", "--dates"]);
    sandbox.write("both.csv", "day,y\n13/02/2022,1\n02/14/2022,2\n03/02/2022,4\n");
    sandbox.refuses("fit both.csv --overwrite", &["line 3", "day-first"]);
}

#[test]
fn hundreds_of_levels_rare_ones_and_new_ones() {
    let sandbox = Sandbox::new();
    let line = |row: usize, rng: &mut Rng| {
        let [town, kind] = [rng.random_range(0..200), if row.is_multiple_of(200) { row } else { row % 3 }];
        (format!("t{town},k{kind},{row},1"), (town as f64).sin() + 0.2 * (kind % 3) as f64)
    };
    write(&sandbox, "train.csv", 2000, "town,kind,id,version", line);
    let test = write(&sandbox, "test.csv", 150, "town,kind,id,version", line);
    let notes = sandbox.ok(&format!("fit train.csv {SHALLOW}")).stderr;
    for words in [
        "pooled in: \"kind\"",
        "random intercepts in: \"town\"",
        "unless --inputs names it: \"id\"",
        "constant: \"version\"",
    ] {
        assert!(notes.contains(words), "{notes}");
    }
    assert!(rmse(&sandbox.predict("run test.csv"), &truth(&test)) < 0.08);
    // The encoding must not give a row's own response away.
    let summary = sandbox.summary("run");
    assert!(
        summary["validation"]["rmse"].as_f64().unwrap() > 0.1 && input(&summary, "id")["importance"] == 0.0,
        "{summary}"
    );

    sandbox.write("new.csv", "town,kind,note\nt5,k1,=1+1\nelsewhere,k1,\"a, b\"\nt5,new,\nt5,k200,\n");
    let output = sandbox.ok("predict run new.csv --keep note");
    assert!(
        output.stderr.contains("2 of 4 rows have a level that no training row had") && !output.stderr.contains("lack"),
        "{}",
        output.stderr
    );
    assert!(output.stdout.contains("\n'=1+1,") && output.stdout.contains("\n\"a, b\","));
    let rows = sandbox.predict("run new.csv --keep note");
    assert!(rows[0].y_sd < 0.15 && (0.6..0.85).contains(&rows[1].y_sd) && rows[2] == rows[3], "{rows:?}");
}

#[test]
fn near_copies_are_named_together_and_measured_as_a_group() {
    let sandbox = Sandbox::new();
    write(&sandbox, "train.csv", 400, "a,copy,b,c,idle", |_, rng| {
        let [a, b, c, idle, error] = [(); 5].map(|()| uniform(rng));
        (format!("{a},{},{b},{c},{idle}", a + 0.05 * error), a + b + 3f64.sqrt() * b * c)
    });
    let text = sandbox.ok(&format!("fit train.csv {SHALLOW} --group twins=a,copy")).stdout;
    assert!(text.contains("can stand in for") && text.contains("b and c act together"), "{text}");
    let summary = sandbox.summary("run");
    for (name, other) in [("a", "copy"), ("copy", "a")] {
        assert_eq!(input(&summary, name)["stand_ins"][0]["name"], other);
    }
    assert!(input(&summary, "idle")["stand_ins"].is_null() && input(&summary, "b")["stand_ins"].is_null());
    // Each of the three terms has a third of the variance.
    let [group, pair] = ["groups", "interactions"].map(|field| &summary[field][0]["importance"]);
    for third in [group, pair, &input(&summary, "b")["main_effect"]] {
        assert!((third.as_f64().unwrap() - 0.33).abs() < 0.07, "{summary}");
    }
    assert!(
        input(&summary, "c")["main_effect"].as_f64().unwrap() < 0.03
            && summary["interactions"].as_array().unwrap().len() == 1
    );

    let page = sandbox.ok("report run --test train.csv").stdout;
    for words in [
        "<h1>y in train.csv",
        "can stand in for",
        "the joint effect of b and c",
        "400 rows of train.csv",
        "the errors against b",
        "twins (a, copy)",
    ] {
        assert!(page.contains(words), "{words}");
    }
    sandbox.refuses("fit train.csv --overwrite --group twins=a,y", &["--group twins", "\"y\" is no input"]);
}

#[test]
fn an_input_that_gives_the_response_away_is_named() {
    let sandbox = Sandbox::new();
    write(&sandbox, "train.csv", 100, "a,total", |_, rng| {
        let a = uniform(rng);
        (format!("{},{}", uniform(rng), (3.0 * a).exp()), 30.0 * a)
    });
    assert!(sandbox.ok(&format!("fit train.csv {SHALLOW}")).stderr.contains("\"total\" all but equals the response"));
}

#[test]
fn odd_files_are_read_or_told_their_own_fault() {
    let sandbox = Sandbox::new();
    let table = |cells: &[&str]| {
        format!("x,y\n{}", (0..30).map(|row| format!("{},{row}\n", cells[row % cells.len()])).collect::<String>())
    };
    for cells in [&["2 mg", "3 d", "4 wk"][..], &["0", "1", "2", "3+"], &["1.2.3", "2.0.1", "10.4.7"]] {
        sandbox.write("train.csv", table(cells));
        assert!(
            sandbox.ok(&format!("fit train.csv {QUICK} --overwrite")).stderr.contains("is a category"),
            "{cells:?}"
        );
    }
    let weights: Vec<String> = (0..30).map(|kilograms| format!("{kilograms}.5 kg")).collect();
    for (text, words) in [
        (table(&weights.iter().map(String::as_str).collect::<Vec<_>>()), "numbers with a unit"),
        ("[\n {\"x\": 1, \"y\": 2},\n {\"x\": 2, \"y\": 3}\n]".to_owned(), "is JSON"),
        ("{\"x\":1,\"y\":2}\n{\"x\":2,\"y\":3}\n".to_owned(), "is JSON"),
        ("<!DOCTYPE html>\n<p>Not found, sorry</p>".to_owned(), "is HTML"),
        ("x,y\n,1\n,2\n".to_owned(), "no input left: column \"x\" is empty"),
    ] {
        sandbox.write("train.csv", text);
        sandbox.refuses("fit train.csv --overwrite", &[words]);
    }
}

#[test]
fn a_last_row_of_totals_is_neither_fitted_nor_scored_but_a_doubling_response_is() {
    let sandbox = Sandbox::new();
    let table = "kind,x,y\na,1,2.5\nb,2,3\na,4,7\nb,5,8\na,6,9.5\n";
    sandbox.write("clean.csv", table);
    sandbox.ok(&format!("fit clean.csv {QUICK} --depth 0 --out clean"));
    for totals in ["Total,18,30", "Summe,,30"] {
        sandbox.write("train.csv", format!("{table}{totals}\n"));
        assert!(sandbox.ok(&format!("fit train.csv {QUICK} --depth 0 --overwrite")).stderr.contains("holds totals"));
        assert!(sandbox.read("run/states.f64") == sandbox.read("clean/states.f64"));
        assert_eq!(sandbox.ok("score run train.csv").stdout, sandbox.ok("score run clean.csv").stdout);
    }
    sandbox.write("train.csv", (0..14).fold("x,y\n".to_owned(), |text, x| text + &format!("{x},{}\n", 1 << x)));
    sandbox.ok(&format!("fit train.csv {QUICK} --depth 0 --overwrite"));
    assert_eq!(sandbox.summary("run")["rows"], 14);
}
