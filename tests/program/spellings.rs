//! No row and no input vanishes, and no number changes its meaning, through the way that a file spells it.

use crate::sandbox::{QUICK, Sandbox};

/// With the files that tests/fixtures/tables/make_awkward.py writes.
pub fn with_awkward_tables() -> Sandbox {
    let sandbox = Sandbox::new();
    for entry in std::fs::read_dir("tests/fixtures/tables/awkward").unwrap().map(Result::unwrap) {
        std::fs::copy(entry.path(), sandbox.path(entry.file_name().to_str().unwrap())).unwrap();
    }
    sandbox
}

/// Their table, with each dose spelt in this way.
pub fn doses(spelt: impl Fn(usize) -> String) -> String {
    let line = |x: usize| format!("{},{x},{}\n", spelt(1 + x / 6), x as f64 / 8.0 + (1 + x / 6) as f64);
    (0..24).map(line).fold("dose,x,y\n".to_owned(), |text, line| text + &line)
}

pub fn fit(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.ok(&format!("fit {arguments} {QUICK} --depth 0 --overwrite")).stderr
}

#[track_caller]
fn assert_same_table(sandbox: &Sandbox, file: &str, clean: &str) {
    sandbox.write("clean.csv", clean);
    let [own, clean] = [file, "clean.csv"].map(|file| {
        fit(sandbox, file);
        serde_json::from_slice::<serde_json::Value>(&sandbox.read("run/run.json")).unwrap()["fingerprint"].clone()
    });
    assert!(own == clean && own.is_u64(), "{file}");
}

#[test]
fn merged_cells_hold_in_every_row_and_far_ones_cost_nothing() {
    let sandbox = with_awkward_tables();
    for file in ["merged.xlsx", "merged.ods"] {
        assert_same_table(&sandbox, file, &doses(|dose| dose.to_string()));
    }
    assert!(fit(&sandbox, "merged.xlsx").contains("left out: XFA5000"));
    assert_same_table(&sandbox, "hours.xlsx", &doses(|dose| format!("{}:00", 6 * dose)));
}

#[test]
fn formulas_without_results_are_refused_where_they_are_used() {
    let sandbox = with_awkward_tables();
    for file in ["uncalculated.xlsx", "placeholders.xlsx", "uncalculated.ods"] {
        sandbox.refuses(&format!("fit {file} --overwrite"), &["row ", "\"dose\"", "formulas"]);
        fit(&sandbox, &format!("{file} --ignore dose"));
    }
}

#[test]
fn quotes_may_hold_lines_but_not_rows() {
    let sandbox = Sandbox::new();
    let write = |note: &dyn Fn(usize) -> &'static str| {
        let lines: String = (0..30).map(|row| format!("{row},{},{}\n", note(row), row % 7)).collect();
        sandbox.write("train.csv", format!("x,note,y\n{lines}"));
    };
    for (second, closing) in [(20, "\""), (4, "\""), (20, "5\" pipe")] {
        write(&|row| {
            if row == 3 {
                "\""
            } else if row == second {
                closing
            } else {
                "ok"
            }
        });
        sandbox.refuses("fit train.csv --ignore note", &["line 5", "quote", &format!("line {}", second + 2)]);
    }
    write(&|_| "\"wet, cold\nlate, dark\"");
    fit(&sandbox, "train.csv --ignore note");
    assert_eq!(sandbox.summary("run")["rows"], 30);
}

#[test]
fn a_row_of_nothing_but_gaps_keeps_its_place_among_the_predictions() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", doses(|dose| dose.to_string()));
    let gaps = [
        ("--inputs x", "x\n\"\"\n1\n\n5\n\"\"\n\"\"\n\n", "x\nNA\n1\nNA\n5\nNA\nNA\n"),
        ("", "dose,x\n,\n1,1\n,\n2,5\n,\n", "dose,x\nNA,NA\n1,1\nNA,NA\n2,5\nNA,NA\n"),
        ("", "dose,x\n1,1\n\n2,5\n,\n,\n,\n", "dose,x\n1,1\n2,5\n"),
    ];
    for (flags, text, clean) in gaps {
        fit(&sandbox, &format!("train.csv {flags}"));
        sandbox.write("new.csv", text);
        sandbox.write("clean.csv", clean);
        let rows = sandbox.predict("run new.csv");
        assert!(rows.len() == clean.lines().count() - 1 && rows == sandbox.predict("run clean.csv"), "{text:?}");
    }
}

#[test]
fn durations_and_indices_are_inputs() {
    let sandbox = Sandbox::new();
    let table = |lap: &dyn Fn(usize) -> String| {
        let line = |row: usize| format!("{},{},{}\n", lap(1500 + 37 * row), 100 + row * 7 % 900, row % 11);
        (0..120).map(line).fold("lap,price_index,y\n".to_owned(), |text, line| text + &line)
    };
    let minutes = |seconds: usize| format!("{}:{:02}", seconds / 60, seconds % 60);
    let hours = |seconds: usize| format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    for text in [table(&minutes), table(&|seconds| if seconds < 3600 { minutes(seconds) } else { hours(seconds) })] {
        sandbox.write("train.csv", text);
        assert!(!fit(&sandbox, "train.csv").contains("left out"));
        assert_same_table(&sandbox, "train.csv", &table(&|seconds| seconds.to_string()));
    }
    sandbox.write("train.csv", table(&|seconds| format!("{}m {}s", seconds / 60, seconds % 60)));
    sandbox.refuses("fit train.csv --overwrite", &["\"lap\"", "unit", "--ignore"]);
}

#[test]
fn years_of_two_digits_stay_in_one_run() {
    let sandbox = Sandbox::new();
    let table = |date: &dyn Fn(usize) -> String| {
        (0..55).fold("born,y\n".to_owned(), |text, row| text + &format!("{},{}\n", date(row), row % 9))
    };
    sandbox.write("train.csv", table(&|row| format!("03/25/{}", 45 + row)));
    assert_same_table(&sandbox, "train.csv", &table(&|row| format!("{}-03-25", 1945 + row)));
    sandbox.write("short.csv", "born\n03/25/50\n03/25/03\n");
    sandbox.write("long.csv", "born\n1950-03-25\n2003-03-25\n");
    assert_eq!(sandbox.predict("run short.csv"), sandbox.predict("run long.csv"));

    sandbox.write("train.csv", table(&|row| format!("24-{:02}-{:02}", [3, 5][row / 31], 1 + row % 31)));
    sandbox.refuses("fit train.csv --overwrite", &["\"born\"", "days or years"]);
}

#[test]
fn what_one_column_mixes_is_refused() {
    let sandbox = Sandbox::new();
    for (cells, words) in [
        (["2024-03-01 10:00+02:00", "2024-03-02 10:00"], "time zone"),
        (["2024-03-01 10:00", "11:00"], "only a time of day"),
        (["7.500", "950"], "--decimal"),
    ] {
        sandbox.write("train.csv", format!("a\ty\n{}\t1\n{}\t2\n", cells[0], cells[1]));
        sandbox.refuses("fit train.csv", &["line", "\"a\"", words]);
    }
}
