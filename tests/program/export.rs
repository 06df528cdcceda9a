//! `dhgp export`, and what else `predict` can write. benches/arviz_check.py opens an export in ArviZ.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::sandbox::{QUICK, Sandbox, table};

/// A CSV file's names, and its rows with NaN for no number.
fn read(sandbox: &Sandbox, name: &str) -> (Vec<String>, Vec<Vec<f64>>) {
    let mut reader = csv::Reader::from_path(sandbox.path(name)).unwrap();
    let names = reader.headers().unwrap().iter().map(String::from).collect();
    let row = |row: csv::Result<csv::StringRecord>| {
        row.unwrap().iter().map(|cell| cell.parse().unwrap_or(f64::NAN)).collect()
    };
    (names, reader.records().map(row).collect())
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.sum::<f64>() / count
}

#[test]
fn both_exports_hold_the_draws_of_the_summary_chain_after_chain() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(30, 2, 0.1, 0, |x| 40.0 * x[0]).0.replacen("x1", "\"=a,b\"", 1));
    sandbox.ok(&format!("fit train.csv {QUICK} --depth 0..1 --width 1..2"));
    sandbox.ok("export run --out draws.csv");
    sandbox.ok("export run --out draws.zarr");
    let ((names, rows), summary) = (read(&sandbox, "draws.csv"), sandbox.summary("run"));
    assert_eq!(
        names[..7],
        [".chain", ".iteration", ".draw", "noise_sd", "depth", "importance[=a,b]", "importance[x2]"]
    );
    assert!(rows.len() == 16 && rows[9][..3] == [2.0, 2.0, 10.0]);
    assert!((mean(rows.iter().map(|row| row[3])) / summary["noise_sd"].as_f64().unwrap() - 1.0).abs() < 1e-12);
    // The fit's estimates are from the same rows in another order, and each has an error of about 7%.
    assert!(
        (mean(rows.iter().map(|row| row[5])) / summary["inputs"][0]["importance"].as_f64().unwrap() - 1.0).abs() < 0.1
    );
    let chunk = sandbox.read("draws.zarr/posterior/noise_sd/c/1/0");
    assert!(chunk.as_chunks().0.iter().map(|&bytes| f64::from_le_bytes(bytes)).eq(rows[8..].iter().map(|row| row[3])));
}

#[test]
fn an_export_replaces_only_an_export_and_only_on_request() {
    let sandbox = Sandbox::with_run();
    for out in ["draws.zarr", "draws.csv"] {
        sandbox.ok(&format!("export run --out {out}"));
        sandbox.refuses(&format!("export run --out {out}"), &["--overwrite"]);
        sandbox.ok(&format!("export run --out {out} --overwrite"));
    }
    std::fs::create_dir(sandbox.path("mine.zarr")).unwrap();
    sandbox.write("mine.zarr/zarr.json", "{}");
    sandbox.refuses("export run --out mine.zarr --overwrite", &["not known as an export"]);
    sandbox.refuses("export run --out draws.nc", &[".zarr", ".csv"]);
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 5);
}

#[test]
fn a_store_has_the_same_bytes_every_time_and_its_root_repeats_the_metadata_in_order() {
    fn files(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
        let below = |path: PathBuf| match std::fs::read(&path) {
            Ok(bytes) => BTreeMap::from([(path, bytes)]),
            Err(_) => files(&path),
        };
        std::fs::read_dir(folder).unwrap().flat_map(|entry| below(entry.unwrap().path())).collect()
    }
    let sandbox = Sandbox::with_run();
    let [first, second] = [(); 2].map(|()| {
        sandbox.ok("export run --out draws.zarr --overwrite");
        files(&sandbox.path("draws.zarr"))
    });
    assert!(first == second);

    let metadata = |node: &str| -> Value {
        serde_json::from_slice(&sandbox.read(&format!("draws.zarr/{node}/zarr.json"))).unwrap()
    };
    let root = metadata(".");
    let nodes = root["consolidated_metadata"]["metadata"].as_object().unwrap();
    assert!(nodes.keys().is_sorted() && nodes.iter().all(|(node, copy)| *copy == metadata(node)));
    assert_eq!(nodes.len() + 1, first.keys().filter(|path| path.ends_with("zarr.json")).count());
    assert_eq!(nodes["posterior/input"]["codecs"][0]["name"], "vlen-utf8");
}

#[test]
fn draws_and_slopes_keep_the_rows_and_the_units() {
    let sandbox = Sandbox::new();
    let line = |row: usize| {
        format!("{},{},{}\n", 100 * row, row.is_multiple_of(2), 3.0 * row as f64 + (row as f64).powi(2).sin())
    };
    sandbox.write("train.csv", (0..40).map(line).fold("a,on,y\n".to_owned(), |text, line| text + &line));
    sandbox.write("new.csv", "a,on\n2000,true\n,true\n2001,true\n");
    sandbox.write("last.csv", "a,on\n2001,true\n");
    sandbox.ok("fit train.csv --depth 0 --warmup 40 --draws 100 --chains 2 --device cpu");
    let predicted = sandbox.predict("run last.csv --draws-out alone.csv").remove(0);
    sandbox.ok("predict run new.csv --draws-out draws.csv --gradients-out slopes.csv");

    let (names, draws) = read(&sandbox, "draws.csv");
    assert!(names.len() == 200 && draws[1].iter().any(|f| *f < 30.0) && draws[1].iter().any(|f| *f > 90.0));
    assert!(draws[2].iter().zip(&read(&sandbox, "alone.csv").1[0]).all(|(a, b)| (a - b).abs() < 1e-6 * predicted.sd));
    assert!((mean(draws[2].iter().copied()) - predicted.mean).abs() < 4.0 * predicted.sd / 200f64.sqrt());
    // Neighbours move together.
    assert!(draws[0].iter().zip(&draws[2]).all(|(a, b)| (b - a - 0.03).abs() < 0.2 * predicted.sd));
    let (names, slopes) = read(&sandbox, "slopes.csv");
    assert!(names == ["slope[a]", "slope_sd[a]"] && slopes.len() == 3);
    assert!((slopes[0][0] - 0.03).abs() < 4.0 * slopes[0][1] && slopes[0][1] < 0.003, "{slopes:?}");

    sandbox.refuses("predict run new.csv --draws-out draws.csv --draws 100001", &["--draws", "100000"]);
    sandbox.refuses("predict run new.csv --draws-out same.csv --gradients-out same.csv", &["overwrite"]);
}

#[test]
fn more_draws_than_the_run_has_use_each_of_those_alike_and_draw_anew_what_is_open() {
    let sandbox = Sandbox::with_table();
    sandbox.write("new.csv", "x1,x2\n0.3,0\n1.3,1.3\n");
    for local in ["no", "yes"] {
        sandbox.ok(&format!("fit train.csv {QUICK} --depth 1 --local {local} --overwrite"));
        let [few, many] = [16, 200].map(|count| {
            let notes = sandbox.ok(&format!("predict run new.csv --draws-out draws.csv --draws {count}")).stderr;
            assert_eq!(notes.contains("the run has 16 draws"), count > 16);
            read(&sandbox, "draws.csv").1
        });
        for ((few, many), row) in few.iter().zip(&many).zip(sandbox.predict("run new.csv --all-draws")) {
            assert!(many.len() == 200 && few.iter().zip(many).all(|(a, b)| (a - b).abs() < 0.5 * row.sd));
            // Four standard errors of the mean of the run's 16 draws.
            assert!((mean(many.iter().copied()) - row.mean).abs() < row.sd, "{row:?}");
        }
        // Away from the rows something is left open, and only the clip's two ends make two alike. A held input takes some past those.
        let far = &many[1];
        let repeated = (1..200).filter(|&draw| far[..draw].iter().filter(|&&other| other == far[draw]).count() == 1);
        assert!(repeated.count() <= 2, "{far:?}");
    }
}
