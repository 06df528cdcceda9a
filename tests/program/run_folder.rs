//! Run folders: nothing is overwritten unasked, and damage is reported.

use std::fs;

use crate::sandbox::{QUICK, Sandbox};

#[test]
fn a_run_is_replaced_only_on_request_and_other_files_never() {
    let sandbox = Sandbox::with_run();
    let first = sandbox.read("run/states.f64");
    sandbox.refuses("fit train.csv", &["run", "--overwrite"]);
    assert!(sandbox.read("run/states.f64") == first);
    ["run/.DS_Store", "run/._run.json", "run/Thumbs.db"].iter().for_each(|litter| sandbox.write(litter, "x"));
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
