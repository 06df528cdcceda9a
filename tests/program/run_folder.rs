//! Run folders: every released format opens, nothing is overwritten unasked, and damage is reported.

use std::fs;
use std::path::Path;

use dhgp::{Predictor, Run, Summary};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::Value;

use crate::sandbox::{QUICK, Sandbox, rows};

/// Holds every field of `expected`; numbers to within what another processor's rounding could change.
fn assert_holds(got: &Value, expected: &Value) {
    match expected {
        Value::Object(fields) => fields.iter().for_each(|(key, value)| assert_holds(&got[key], value)),
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| assert_holds(&got[index], item)),
        Value::Number(number) => assert!((got.as_f64().unwrap() - number.as_f64().unwrap()).abs() < 1e-9, "{got}"),
        other => assert_eq!(got, other),
    }
}

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1");

fn copy(sandbox: &Sandbox, run: &str) {
    fs::create_dir(sandbox.path(run)).unwrap();
    for entry in fs::read_dir(Path::new(FORMAT_1).join(run)).unwrap().map(Result::unwrap) {
        fs::copy(entry.path(), sandbox.path(run).join(entry.file_name())).unwrap();
    }
}

/// A fixture is never made again: it stands for the folders that users have.
#[test]
fn format_1_opens_and_gives_what_it_gave() {
    let (sandbox, fixture) = (Sandbox::new(), Path::new(FORMAT_1));
    copy(&sandbox, "run");
    fs::copy(fixture.join("new.csv"), sandbox.path("new.csv")).unwrap();
    let summary = serde_json::from_slice(&fs::read(fixture.join("summary.json")).unwrap()).unwrap();
    assert_holds(&sandbox.summary("run"), &summary);
    sandbox.ok("report run");
    sandbox.ok("export run --out draws.zarr");
    let (got, expected) = (sandbox.predict("run new.csv"), rows(&fs::read(fixture.join("predictions.csv")).unwrap()));
    assert_eq!(got.len(), expected.len());
    for (got, expected) in got.iter().zip(expected) {
        let gaps = [
            got.mean - expected.mean,
            got.sd - expected.sd,
            got.lower - expected.lower,
            got.y_upper - expected.y_upper,
        ];
        assert!(gaps.iter().all(|gap| gap.abs() < 1e-6), "{got:?} against {expected:?}");
    }
}

#[test]
fn format_1_goes_on_from_warm_up_and_from_its_end() {
    let sandbox = Sandbox::new();
    fs::copy(Path::new(FORMAT_1).join("train.csv"), sandbox.path("train.csv")).unwrap();
    for run in ["warming", "finished"] {
        copy(&sandbox, run);
        sandbox.ok(&format!("resume {run} --draws 12 --train train.csv"));
        let summary = sandbox.summary(run);
        assert!(summary["draws"] == 12 && summary["inputs"][0]["active"] == 1.0, "{summary}");
    }
    let before = fs::read(Path::new(FORMAT_1).join("finished/states.f64")).unwrap();
    assert!(sandbox.read("finished/states.f64").starts_with(&before));
}

#[test]
fn a_run_is_replaced_only_on_request_and_other_files_never() {
    let sandbox = Sandbox::with_run();
    let first = sandbox.read("run/states.f64");
    sandbox.refuses("fit train.csv", &["run", "--overwrite"]);
    assert!(sandbox.read("run/states.f64") == first);
    sandbox.ok(&format!("fit train.csv {QUICK} --seed 1 --overwrite"));
    assert!(sandbox.read("run/states.f64") != first);
    sandbox.write("run/notes.txt", "mine");
    sandbox.refuses("fit train.csv --overwrite", &["notes.txt"]);
    sandbox.refuses("fit train.csv --overwrite --out train.csv", &["not a folder"]);
    assert_eq!(fs::read_dir(sandbox.path("")).unwrap().count(), 2);
}

#[test]
fn an_unwritable_destination_is_found_before_sampling() {
    let output = Sandbox::with_table().run("fit train.csv --out train.csv/run");
    assert!(output.status == 1 && output.stderr.starts_with("error: cannot write train.csv/run"), "{}", output.stderr);
}

#[test]
fn damage_to_any_file_is_reported() {
    let sandbox = Sandbox::with_run();
    for name in [
        "run.json",
        "states.f64",
        "shapes.u32",
        "probes.f64",
        "importance.f16",
        "stats.f64",
        "rows.f64",
        "checks.f64",
        "chains.bin",
    ] {
        let path = format!("run/{name}");
        let whole = sandbox.read(&path);
        for damaged in [&whole[..whole.len() / 2], &[&[!whole[0]], &whole[1..]].concat()] {
            sandbox.write(&path, damaged);
            sandbox.refuses("predict run train.csv", &["damaged", name]);
        }
        fs::remove_file(sandbox.path(&path)).unwrap();
        sandbox.refuses("summary run", &[name]);
        sandbox.write(&path, whole);
    }
}

#[test]
fn a_manifest_that_does_not_fit_together_or_is_newer_is_reported() {
    let sandbox = Sandbox::with_run();
    let whole: Value = serde_json::from_slice(&sandbox.read("run/run.json")).unwrap();
    for (field, value, word) in [
        ("/format", Value::from(2), "upgrade"),
        ("/chains", 0.into(), "chains"),
        ("/draws", u64::MAX.into(), "shapes.u32"),
        ("/shapes/0/last_knots", 9999.into(), "shapes"),
        ("/shapes/0/widths/0", 0.into(), "shapes"),
        ("/scaling/inputs", Value::Array(Vec::new()), "scaling"),
    ] {
        let mut manifest = whole.clone();
        *manifest.pointer_mut(field).unwrap() = value;
        sandbox.write("run/run.json", manifest.to_string());
        sandbox.refuses("summary run", &[word]);
    }
}

fn leaves(value: &Value, pointer: &str) -> Vec<String> {
    match value {
        Value::Object(fields) => fields
            .iter()
            .flat_map(|(key, value)| leaves(value, &format!("{pointer}/{key}")))
            .chain([pointer.into()])
            .collect(),
        Value::Array(items) => items
            .iter()
            .take(2)
            .enumerate()
            .flat_map(|(index, value)| leaves(value, &format!("{pointer}/{index}")))
            .chain([pointer.into()])
            .collect(),
        _ => vec![pointer.into()],
    }
}

#[test]
fn no_value_in_the_manifest_causes_a_panic() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", "a,c,y\n1,u,1\n2,v,3\n3,w,2\n4,u,5\n5,v,4\n6,w,4\n");
    for (seed, out) in [(0, "run"), (1, "other")] {
        sandbox.ok(&format!("fit train.csv {QUICK} --depth 0..1 --width 1..2 --seed {seed} --out {out}"));
    }
    let (whole, other): (Value, _) =
        (serde_json::from_slice(&sandbox.read("run/run.json")).unwrap(), Run::open(sandbox.path("other")).unwrap());
    let (pointers, mut rng, mut opened) = (leaves(&whole, ""), Xoshiro256PlusPlus::seed_from_u64(0), 0);
    let values = serde_json::json!([
        0,
        1,
        2,
        3,
        -1,
        65535,
        u64::MAX,
        1e308,
        -1e308,
        1e-320,
        0.5,
        null,
        true,
        "",
        "oracle",
        [],
        [0],
        [1, 1],
        {}
    ]);
    for round in 0..6000 {
        let (mut manifest, mut edits) = (whole.clone(), Vec::new());
        for _ in 0..rng.random_range(1..3) {
            let (pointer, value) =
                (pointers.choose(&mut rng).unwrap(), values.as_array().unwrap().choose(&mut rng).unwrap());
            manifest.pointer_mut(pointer).into_iter().for_each(|old| *old = value.clone());
            edits.push((pointer, value));
        }
        sandbox.write("run/run.json", manifest.to_string());
        let use_all = || {
            let run = Run::open(sandbox.path("run")).ok()?;
            drop(Summary::new(&run, 0.005));
            drop(Predictor::new(&run, 0.9).and_then(|predictor| predictor.predict(&[2.0, 1.0])));
            drop(Run::merge(&[("run", &run), ("other", &other)]).and_then(|merged| Summary::new(&merged, 0.005)));
            if round % 10 == 0 {
                drop(run.report(0.005));
                drop(run.export_csv(std::io::sink()));
            }
            Some(())
        };
        opened += std::panic::catch_unwind(use_all).unwrap_or_else(|_| panic!("{edits:?}")).iter().count();
    }
    assert!(opened > 500, "{opened}");
}
