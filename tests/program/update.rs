//! `update`.

use crate::sandbox::{QUICK, SHALLOW, Sandbox, table};

const AGAIN: &str = "searched for again";

/// Writes the first rows of a table to train.csv, the others to more.csv, and the whole to all.csv.
fn split(sandbox: &Sandbox, text: &str, first: usize) {
    let lines: Vec<&str> = text.lines().collect();
    sandbox.write("all.csv", text);
    sandbox.write("train.csv", lines[..=first].join("\n"));
    sandbox.write("more.csv", [&lines[..1], &lines[first + 1..]].concat().join("\n"));
}

#[test]
fn an_update_is_the_posterior_of_all_the_rows_also_outside_the_old_ranges() {
    let sandbox = Sandbox::new();
    let row = |row: usize| {
        let x = row as f64 / 50.0;
        format!("{x},{},{}\n", (37.0 * x).sin(), (2.0 * x).sin() + x + 0.2 * (row as f64).powi(2).sin())
    };
    split(&sandbox, &(0..80).map(row).fold("a,b,y\n".to_owned(), |text, line| text + &line), 60);
    let flags = "--depth 0 --reach 0.5 --plain --alpha 0.7 --draws 400 --device cpu";
    sandbox.ok(&format!("fit all.csv {flags} --out fresh"));
    sandbox.ok(&format!("fit train.csv {flags}"));
    std::fs::remove_file(sandbox.path("train.csv")).unwrap();
    let before = ["run.json", "states.f64", "chains.bin"].map(|file| sandbox.read(&format!("run/{file}")));
    assert!(!sandbox.ok("update run more.csv --out new").stderr.contains(AGAIN));
    assert!(before == ["run.json", "states.f64", "chains.bin"].map(|file| sandbox.read(&format!("run/{file}"))));
    let [new, fresh] = ["new", "fresh"].map(|run| sandbox.summary(run));
    assert!(new["rows"] == 80 && new["flags"] == fresh["flags"], "{new}");
    // Each mean has an effective sample size of several hundred.
    for (new, fresh) in
        sandbox.predict("new all.csv --all-draws").iter().zip(sandbox.predict("fresh all.csv --all-draws"))
    {
        assert!(
            (new.mean - fresh.mean).abs() < 0.25 * fresh.sd && (new.sd / fresh.sd - 1.0).abs() < 0.2,
            "{new:?}, {fresh:?}"
        );
    }
    sandbox.ok("resume new --draws 404");
    sandbox.refuses("update run more.csv --out run --overwrite", &["the run to update"]);
}

#[test]
fn the_model_is_searched_for_again_when_the_rows_call_for_it() {
    let sandbox = Sandbox::new();
    let text = table(60, 1, 0.1, 0, |x| x[0]).0;
    split(&sandbox, &text, 30);
    sandbox.ok(&format!("fit train.csv {SHALLOW}"));
    assert!(sandbox.ok("update run more.csv --out grown").stderr.contains("have grown"));
    for (row, cause) in [("0,0.05", None), ("0,0.9", Some("poorly")), (",0.05", Some("gaps"))] {
        sandbox.write("more.csv", format!("x1,y\n{row}\n"));
        let said = sandbox.ok("update run more.csv --out new --overwrite").stderr;
        assert!(cause.map_or(!said.contains(AGAIN), |cause| said.contains(cause)), "{row}: {said}");
    }
    for (rows, words) in [("x1,y\n", "no rows"), ("x1\n1\n", "\"y\""), ("x1,y\n1,2\nb,3\n", "line 3")] {
        sandbox.write("more.csv", rows);
        sandbox.refuses("update run more.csv --out refused", &["more.csv", words]);
    }
}

#[test]
fn a_raw_table_in_two_parts_is_the_table_in_one() {
    let sandbox = Sandbox::new();
    let row = |row: usize| {
        let (kind, gap) = (
            ["b", "", "c", "a"][row % if row < 40 { 3 } else { 4 }],
            if row.is_multiple_of(7) { "-99" } else { "1,5" },
        );
        let (day, on, state) = (1 + row % 28, row.is_multiple_of(2), ["no", "yes"][row * row % 5 % 2]);
        format!("{row};s{};{day}/02/2024;{kind};{on};{gap};{};{state}\n", row / 4, 1 + row % 3)
    };
    split(&sandbox, &(0..44).map(row).fold("id;subject;day;kind;on;x;w;y\n".to_owned(), |text, line| text + &line), 40);
    let flags = format!("{QUICK} --depth 0 --na -99 --weights w --validate-by subject");
    sandbox.ok(&format!("fit train.csv {flags}"));
    assert!(sandbox.ok("update run more.csv --out new").stderr.contains("other levels"));
    sandbox.ok(&format!("fit all.csv {flags} --out fresh"));
    assert!(sandbox.read("new/states.f64") == sandbox.read("fresh/states.f64"));
    assert_eq!(sandbox.summary("new")["validation"], sandbox.summary("fresh")["validation"]);
}

#[test]
fn every_kind_of_fit_goes_on_from_its_chains() {
    let sandbox = Sandbox::new();
    let rows = crate::sandbox::numbers(table(124, 2, 0.1, 0, |x| x[0]).0.as_bytes());
    split(
        &sandbox,
        &rows.iter().fold("a,b,y\n".to_owned(), |text, row| {
            text + &format!("{},{},{}\n", row[0], row[1], (20.0 * row[2].exp()).round())
        }),
        120,
    );
    for flags in [
        "--depth 1 --width 2",
        "--transform log",
        "--likelihood negative-binomial",
        "--likelihood student",
        "--noise varying",
        "--local yes",
        "--noise 3",
    ] {
        let depth = if flags.contains("depth") { "" } else { "--depth 0" };
        let updated = |members: &str| {
            let fit = "fit train.csv --effort quick --knots 16 --device cpu --overwrite";
            sandbox.ok(&format!("{fit} --members {members} {depth} {flags}"));
            assert!(!sandbox.ok("update run more.csv --out new --overwrite").stderr.contains(AGAIN), "{flags}");
            ["run", "new"].map(|run| sandbox.summary(run))
        };
        let [old, new] = updated("1");
        let keys = ["likelihood", "transform", "varying_noise", "local", "depth"];
        assert!(keys.iter().all(|key| old[key] == new[key]), "{flags}");
        // The new rows weigh an ensemble's members again, so another may lead.
        let [old, new] = updated("auto");
        let is_old = |own: &serde_json::Value| {
            old["members"].as_array().unwrap().iter().any(|old| old["recipe"] == own["recipe"])
        };
        assert!(new["members"].as_array().unwrap().iter().all(is_old), "{flags}");
        let [old, new] = [old, new].map(|summary| summary["validation"]["rmse"].as_f64().unwrap());
        assert!((new / old - 1.0).abs() < 0.15, "{flags}: {old}, {new}");
    }
}

#[test]
fn a_large_run_reads_its_rows_again_and_its_update_holds_them() {
    let sandbox = Sandbox::new();
    split(&sandbox, &table(2102, 1, 0.1, 0, |x| x[0]).0, 2100);
    sandbox.ok(&format!("fit train.csv {QUICK} --depth 0 --plain"));
    std::fs::rename(sandbox.path("train.csv"), sandbox.path("moved.csv")).unwrap();
    sandbox.refuses("update run more.csv --out new", &["is gone", "--train"]);
    sandbox.write("other.csv", table(2100, 1, 0.1, 1, |x| x[0]).0);
    sandbox.refuses("update run more.csv --out new --train other.csv", &["another table"]);
    sandbox.ok("update run more.csv --out new --train moved.csv");
    std::fs::remove_file(sandbox.path("moved.csv")).unwrap();
    sandbox.write("more.csv", "x1,y\n0.5,0.5\n");
    sandbox.ok("update new more.csv --out newer");
    assert_eq!(sandbox.summary("newer")["rows"], 2103);
}

fn fingerprint(sandbox: &Sandbox, run: &str) -> u64 {
    let manifest: serde_json::Value = serde_json::from_slice(&sandbox.read(&format!("{run}/run.json"))).unwrap();
    manifest["fingerprint"].as_u64().unwrap()
}

#[test]
fn a_file_that_has_grown_adds_only_its_new_rows() {
    for old in [80, 2100] {
        let sandbox = Sandbox::new();
        let text = table(old + 10, 1, 0.1, 0, |x| x[0]).0;
        split(&sandbox, &text, old);
        sandbox.ok(&format!("fit all.csv {QUICK} --depth 0 --out fresh"));
        sandbox.ok(&format!("fit train.csv {QUICK} --depth 0"));
        sandbox.refuses("update run train.csv --out new", &["no rows that the run does not have"]);
        sandbox.write("train.csv", &text);
        assert!(sandbox.ok("update run train.csv --out new").stderr.contains("only the other 10 are added"));
        assert_eq!(fingerprint(&sandbox, "new"), fingerprint(&sandbox, "fresh"));

        let mut lines: Vec<&str> = text.lines().chain(["0.5,0.5"]).collect();
        lines[7] = "0.25,0.25";
        sandbox.write("train.csv", lines.join("\n"));
        sandbox.refuses("update new train.csv --out newer", &["row 7", "changed or gone"]);
    }
}

#[test]
fn totals_stay_out_and_columns_that_wanted_rows_come_back() {
    let sandbox = Sandbox::new();
    let row = |row: usize| {
        let late = if row < 8 { String::new() } else { format!("{}.5", row % 5) };
        format!("k{},{late},{row},{}\n", row % 7, 1 + row % 4)
    };
    let rows = |range: std::ops::Range<usize>| format!("kind,late,x,y\n{}", range.map(row).collect::<String>());
    for (name, range) in [("train.csv", 0..8), ("few.csv", 8..10), ("all.csv", 0..40)] {
        sandbox.write(name, rows(range));
    }
    sandbox.write("more.csv", rows(10..40) + &format!("Total,,,{}\n", (10..40).map(|row| 1 + row % 4).sum::<usize>()));
    sandbox.ok(&format!("fit all.csv {QUICK} --depth 0 --out fresh"));
    let said = sandbox.ok(&format!("fit train.csv {QUICK} --depth 0")).stderr;
    assert!(said.contains("\"kind\" looks like an identifier") && said.contains("\"late\" is empty"), "{said}");
    assert!(sandbox.ok("update run few.csv --out second").stderr.contains("\"late\" now has enough rows"));
    assert!(sandbox.ok("update second more.csv --out third").stderr.contains("\"kind\" now has enough rows"));
    assert_eq!(fingerprint(&sandbox, "third"), fingerprint(&sandbox, "fresh"));

    std::fs::rename(sandbox.path("train.csv"), sandbox.path("moved.csv")).unwrap();
    sandbox.refuses("update run more.csv --out refused", &["\"kind\"", "--train"]);
    sandbox.ok("update run all.csv --out grown");
    assert_eq!(fingerprint(&sandbox, "grown"), fingerprint(&sandbox, "fresh"));

    // The old rows get their values too, if the file now has them.
    sandbox.write("all.csv", rows(0..40).replace(",,", ",7.5,"));
    sandbox.ok(&format!("fit all.csv {QUICK} --depth 0 --out fresh --overwrite"));
    sandbox.ok("update run all.csv --out filled");
    assert_eq!(fingerprint(&sandbox, "filled"), fingerprint(&sandbox, "fresh"));
}
