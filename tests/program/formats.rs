//! Every released format opens whole. A fixture is never made again: it stands for the folders that users have.

use std::fs;
use std::path::Path;

use dhgp::{Predictor, Run, Summary};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::{Value, json};

use crate::sandbox::{Sandbox, rows};

/// Fits of one table that hold Gaussian sites, masks with absent nodes, joint moves and evidence.
const TUNED: [&str; 2] = ["format-1/tuned", "format-2"];

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.path().is_dir() {
            true => copy(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

fn with_fixtures(folder: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(folder), &sandbox.path(""));
    sandbox
}

/// Holds every field of `expected`; numbers to within what another processor's rounding could change.
fn assert_holds(got: &Value, expected: &Value) {
    match expected {
        // A later version may have more to warn of, and in other words.
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| *key != "warnings").for_each(|(key, value)| assert_holds(&got[key], value))
        }
        Value::Array(items) => items.iter().enumerate().for_each(|(index, item)| assert_holds(&got[index], item)),
        Value::Number(number) => assert!((got.as_f64().unwrap() - number.as_f64().unwrap()).abs() < 1e-9, "{got}"),
        other => assert_eq!(got, other),
    }
}

fn assert_gives_what_it_gave(sandbox: &Sandbox, run: &str, summary: &str, predictions: &str) {
    assert_holds(&sandbox.summary(run), &serde_json::from_slice(&sandbox.read(summary)).unwrap());
    sandbox.ok(&format!("report {run}"));
    sandbox.ok(&format!("export {run} --out {run}.zarr"));
    let got = sandbox.predict(&format!("{run} new.csv --all-draws"));
    let expected = rows(&sandbox.read(predictions));
    assert_eq!(got.len(), expected.len());
    for (got, expected) in got.iter().zip(expected) {
        let gaps = [
            got.mean - expected.mean,
            got.sd - expected.sd,
            got.lower - expected.lower,
            got.y_upper - expected.y_upper,
        ];
        assert!(gaps.iter().all(|gap| gap.abs() < 1e-6), "{run}: {got:?} against {expected:?}");
    }
}

#[test]
fn an_ensemble_gives_what_it_gave_and_a_stopped_one_goes_on() {
    let sandbox = with_fixtures("format-3");
    assert_gives_what_it_gave(&sandbox, "stacked", "stacked.json", "stacked.csv");
    assert_eq!(sandbox.predict("stopped new.csv").len(), 4);
    sandbox.refuses("update stopped train.csv --out more", &["dhgp resume"]);
    sandbox.ok("resume stopped");
    assert!(sandbox.summary("stopped")["stopped"] == "rounds" && !sandbox.path("stopped/checkpoint.bin").exists());
    let mut bytes = sandbox.read("stacked/stack.bin");
    bytes[100] ^= 1;
    sandbox.write("stacked/stack.bin", bytes);
    sandbox.refuses("summary stacked", &["stack.bin", "checksum"]);
}

#[test]
fn finished_runs_give_what_they_gave_also_after_a_way_through_bytes() {
    assert_gives_what_it_gave(&with_fixtures("format-1"), "run", "summary.json", "predictions.csv");
    for sandbox in TUNED.map(with_fixtures) {
        for run in ["ranges", "deep", "merged"] {
            let [summary, predictions] = ["json", "csv"].map(|kind| format!("{run}.{kind}"));
            assert_gives_what_it_gave(&sandbox, run, &summary, &predictions);
            let bytes = Run::open(sandbox.path(run)).unwrap().to_bytes().unwrap();
            let copy = format!("{run}-copy");
            Run::from_bytes(&bytes).unwrap().save(sandbox.path(&copy), false).unwrap();
            assert_gives_what_it_gave(&sandbox, &copy, &summary, &predictions);
            assert!(Run::from_bytes(&bytes[1..]).is_err());
        }
    }
}

#[test]
fn a_run_with_maps_and_the_local_component_gives_what_it_gave_and_goes_on() {
    let sandbox = with_fixtures("format-2/extended");
    assert_gives_what_it_gave(&sandbox, "run", "run.json", "run.csv");
    sandbox.ok("resume run --draws 6 --train train.csv");
    let summary = sandbox.summary("run");
    assert!(
        summary["local"] == true
            && summary["inputs"][0]["periods"].is_array()
            && summary["inputs"][1]["asinh"].is_array()
    );
}

#[test]
fn runs_of_raw_tables_and_other_likelihoods_give_what_they_gave_and_go_on() {
    let sandbox = with_fixtures("format-2/raw");
    for run in ["counts", "events", "uneven"] {
        assert_gives_what_it_gave(&sandbox, run, &format!("{run}.json"), &format!("{run}.csv"));
        sandbox.ok(&format!("resume {run} --draws 6 --train train.csv"));
    }
}

#[test]
fn an_updated_run_without_noise_gives_what_it_gave_and_goes_on_with_the_rows_that_it_holds() {
    let sandbox = with_fixtures("format-2/simulator");
    assert_gives_what_it_gave(&sandbox, "run", "run.json", "run.csv");
    sandbox.ok("suggest run --goal min");
    sandbox.ok("update run new.csv --out more");
    sandbox.ok("resume run --draws 6");
    assert!(sandbox.summary("run")["rows"] == 10 && sandbox.summary("more")["rows"] == 12);
}

#[test]
fn a_quick_run_on_some_of_the_rows_gives_what_it_gave_and_goes_on_with_them() {
    let sandbox = with_fixtures("format-2/quick");
    assert_gives_what_it_gave(&sandbox, "run", "run.json", "run.csv");
    let before = sandbox.summary("run");
    sandbox.ok("resume run --draws 6 --train train.csv");
    let after = sandbox.summary("run");
    assert!(before["sampled_rows"] != before["rows"] && after["sampled_rows"] == before["sampled_rows"], "{after}");
    assert!(after["effort"] == "quick" && after["draws"] == 6, "{after}");
}

#[test]
fn a_compressed_run_gives_what_it_gave_and_goes_on_with_its_coreset() {
    let sandbox = with_fixtures("format-2/compressed");
    assert_gives_what_it_gave(&sandbox, "run", "run.json", "run.csv");
    let before = sandbox.summary("run");
    let [finished, stopped] = ["run", "in-warm-up"].map(|run| {
        sandbox.ok(&format!("resume {run} --draws 20 --train train.csv"));
        sandbox.summary(run)
    });
    // Only the finished run's draws follow the coreset that was stored. A misread one would get next to nothing accepted.
    assert!(finished["compression"]["acceptance"].as_f64().unwrap() > 0.3, "{finished}");
    assert_eq!(finished["compression"]["rows"], before["compression"]["rows"]);
    assert!(stopped["draws"] == 20 && stopped["compression"].is_object(), "{stopped}");
}

/// The values at these JSON pointers in the HMC parameters of each depth's chain, in each scheme.
fn tuning(sandbox: &Sandbox, file: &str, pointers: &[&str]) -> Vec<Value> {
    let checkpoint: Value = ciborium::from_reader(&sandbox.read(file)[8..]).unwrap();
    let depths = checkpoint["reached"]["Sampling"][0]["mixture"]["members"].as_array().unwrap();
    let schemes = depths.iter().flat_map(|chains| chains[0]["dynamics"].as_array().unwrap());
    schemes.flat_map(|scheme| pointers.iter().map(|pointer| scheme.pointer(pointer).unwrap().clone())).collect()
}

#[test]
fn stopped_and_finished_fits_go_on_with_their_draws_and_their_tuning() {
    let early = with_fixtures("format-1");
    for run in ["warming", "finished"] {
        early.ok(&format!("resume {run} --draws 12 --train train.csv"));
        let summary = early.summary(run);
        assert!(summary["draws"] == 12 && summary["inputs"][0]["active"] == 1.0, "{summary}");
    }
    // A birth or a death builds the mass matrix and the sites anew from the curvature.
    let ranges = ["/log_step", "/curvature/sum", "/curvature/felt", "/curvature/guided"];
    let kept = [
        ("deep", "chains.bin", &["/log_step", "/metric", "/guides"][..]),
        ("ranges", "chains.bin", &ranges),
        ("in-sampling", "checkpoint.bin", &ranges),
    ];
    for folder in TUNED {
        let sandbox = with_fixtures(folder);
        let before = ["ranges", "deep"].map(|run| (run, sandbox.read(&format!("{run}/states.f64"))));
        let tunings = kept.map(|(run, file, pointers)| tuning(&sandbox, &format!("{run}/{file}"), pointers));
        sandbox.ok("fit train.csv --like deep --seed 5 --chains 1 --warmup 10 --draws 8 --device cpu --out like");
        sandbox.ok("merge deep like --out both");
        let mut acceptances = Vec::new();
        for run in ["in-warm-up", "in-sampling", "ranges", "deep"] {
            sandbox.ok(&format!("resume {run} --draws 60 --train train.csv"));
            let summary = sandbox.summary(run);
            assert_eq!(summary["draws"], 60, "{run}");
            acceptances.push(summary["acceptance"].as_f64().unwrap());
            sandbox.ok(&format!("export {run} --out {run}.zarr"));
        }
        for ((run, _, pointers), expected) in kept.into_iter().zip(tunings) {
            assert_eq!(tuning(&sandbox, &format!("{run}/chains.bin"), pointers), expected, "{folder}/{run}");
        }
        // Chains that misread an older format's numbers would accept next to nothing. One run's rate has a standard
        // error of 0.06, so the runs are pooled.
        assert!(folder == "format-2" || acceptances.iter().sum::<f64>() / 4.0 > 0.25, "{acceptances:?}");
        assert!(before.iter().all(|(run, states)| sandbox.read(&format!("{run}/states.f64")).starts_with(states)));
        sandbox.ok("merge in-warm-up in-sampling ranges --out all");
        assert_eq!(sandbox.summary("all")["chains"], 3);
    }
}

#[test]
fn a_file_of_another_run_is_refused_and_nothing_is_lost() {
    for sandbox in TUNED.map(with_fixtures) {
        sandbox.ok("resume in-sampling --draws 8 --train train.csv");
        let manifest = sandbox.read("ranges/run.json");
        for other in ["deep", "in-sampling"] {
            for file in ["chains.bin", "states.f64", "probes.f64", "stats.f64", "importance.f16", "checks.f64"] {
                let own = sandbox.read(&format!("ranges/{file}"));
                sandbox.write(&format!("ranges/{file}"), sandbox.read(&format!("{other}/{file}")));
                sandbox.refuses("resume ranges --draws 12 --train train.csv", &[file, "another run's"]);
                sandbox.write(&format!("ranges/{file}"), own);
            }
        }
        assert!(sandbox.read("ranges/run.json") == manifest);
    }
    let sandbox = with_fixtures("format-2");
    sandbox.write("deep/checkpoint.bin", sandbox.read("in-sampling/checkpoint.bin"));
    sandbox.refuses("resume deep --train train.csv", &["checkpoint.bin", "another fit's"]);
}

#[test]
fn a_manifest_that_was_edited_or_is_newer_is_refused_by_name() {
    for sandbox in TUNED.map(with_fixtures) {
        let whole: Value = serde_json::from_slice(&sandbox.read("deep/run.json")).unwrap();
        for (field, value, words) in [
            ("/format", json!(99), ["format 99", "upgrade"]),
            ("/model/likelihood", json!("no-such-law"), ["\"no-such-law\"", "upgrade"]),
            ("/model/alpha", json!(0.5), ["run.json", "edited"]),
            ("/model/knots/0", json!(0.123), ["run.json", "edited"]),
            ("/seed", json!(77), ["run.json", "edited"]),
            ("/chains", json!(0), ["run.json", "chains"]),
            ("/draws", json!(u64::MAX), ["damaged", "shapes.u32"]),
            ("/shapes/0/last_knots", json!(9999), ["run.json", "shapes"]),
            ("/shapes/0/widths/0", json!(0), ["run.json", "shapes"]),
            ("/scaling/inputs", json!([]), ["run.json", "scaling"]),
        ] {
            let mut manifest = whole.clone();
            manifest["model"]["likelihood"] = json!("gaussian");
            *manifest.pointer_mut(field).unwrap() = value;
            sandbox.write("deep/run.json", manifest.to_string());
            sandbox.refuses("summary deep", &words);
        }
        // Another layout is no edit.
        sandbox.write("deep/run.json", whole.to_string().replace(":1.0,", ":1,") + "\r\n");
        sandbox.ok("summary deep");
    }
}

/// The pointers to all the parts of a value, but to only two items of a list.
fn pointers(value: &Value, pointer: String) -> Vec<String> {
    let parts: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, value)| (key.clone(), value)).collect(),
        Value::Array(items) => (0..2).map(|index| index.to_string()).zip(items).collect(),
        _ => Vec::new(),
    };
    parts
        .into_iter()
        .flat_map(|(key, value)| pointers(value, format!("{pointer}/{key}")))
        .chain([pointer.clone()])
        .collect()
}

/// A merged run of format 1 has nothing to check its manifest against, so most edits get through.
#[test]
fn no_value_in_the_manifest_causes_a_panic() {
    let sandbox = with_fixtures("format-1/tuned");
    let whole: Value = serde_json::from_slice(&sandbox.read("merged/run.json")).unwrap();
    sandbox.ok("resume in-sampling --draws 8 --train train.csv");
    let other = Run::open(sandbox.path("in-sampling")).unwrap();
    let pointers = pointers(&whole, String::new());
    let values = json!([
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
    let mut rng = Xoshiro256PlusPlus::seed_from_u64(0);
    let mut opened = 0;
    for round in 0..6000 {
        let mut manifest = whole.clone();
        let mut edits = Vec::new();
        for _ in 0..rng.random_range(1..3) {
            let pointer = pointers.choose(&mut rng).unwrap();
            let value = values.as_array().unwrap().choose(&mut rng).unwrap();
            manifest.pointer_mut(pointer).into_iter().for_each(|old| *old = value.clone());
            edits.push((pointer, value));
        }
        sandbox.write("merged/run.json", manifest.to_string());
        let use_all = || {
            let run = Run::open(sandbox.path("merged")).ok()?;
            drop(Summary::new(&run, 0.005));
            drop(Predictor::new(&run, 0.9).and_then(|predictor| predictor.predict(&[0.5, 0.2, 1.0])));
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

#[test]
fn a_checkpoint_whose_parts_disagree_is_refused_despite_its_checksum() {
    for (part, list) in [("table", "variables"), ("table", "values"), ("scaling", "inputs"), ("choice", "starts")] {
        let sandbox = Sandbox::with_run();
        let whole = sandbox.read("run/chains.bin");
        let mut fields: ciborium::Value = ciborium::from_reader(&whole[8..]).unwrap();
        let inner = [part, list].iter().fold(&mut fields, |map, name| {
            &mut map.as_map_mut().unwrap().iter_mut().find(|(key, _)| key.as_text() == Some(name)).unwrap().1
        });
        inner.as_array_mut().unwrap().clear();
        let mut bytes = whole[..8].to_vec();
        ciborium::into_writer(&fields, &mut bytes).unwrap();
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        std::fs::create_dir(sandbox.path("edited")).unwrap();
        sandbox.write("edited/checkpoint.bin", bytes);
        sandbox.refuses("resume edited", &["damaged", part]);
    }
}
