//! `dhgp merge`, and fits that share a model.

use crate::sandbox::{QUICK, Sandbox, table};

#[test]
fn four_fits_of_one_chain_agree_with_one_of_four() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(120, 3, 0.1, 0, |x| (2.0 * x[0]).sin() * x[1]).0);
    let fit = "fit train.csv --warmup 100 --draws 400 --device cpu";
    sandbox.ok(&format!("{fit} --chains 4 --seed 9 --out whole"));
    for (seed, model) in (1..).zip(["", "--like part1", "--like whole", "--like whole"]) {
        sandbox.ok(&format!("{fit} {model} --chains 1 --seed {seed} --out part{seed}"));
    }
    sandbox.ok("merge part1 part2 part3 part4 --out merged");

    let [whole, merged] = ["whole", "merged"].map(|run| sandbox.summary(run));
    assert!(merged["chains"] == 4 && merged["draws"] == 400 && merged["converged"] == true, "{merged}");
    let error =
        [&whole, &merged].map(|run| 1.0 / run["predictions"]["ess_min"].as_f64().unwrap()).iter().sum::<f64>().sqrt();
    // That error is of all the draws.
    let rows = |run: &str| sandbox.predict(&format!("{run} train.csv --all-draws"));
    for (whole, merged) in rows("whole").iter().zip(rows("merged")) {
        assert!((whole.mean - merged.mean).abs() < 4.5 * error * whole.sd, "{whole:?} against {merged:?}");
        assert!((whole.sd / merged.sd).ln().abs() < 4.5 * error, "{whole:?} against {merged:?}");
    }
    for input in 0..2 {
        let [ours, theirs] = [&whole, &merged].map(|run| run["inputs"][input]["importance"].as_f64().unwrap());
        let [low, high] = [0, 1].map(|end| whole["inputs"][input]["importance_interval"][end].as_f64().unwrap());
        // The interval is about four standard deviations wide, and the mean is over 400 draws.
        assert!(
            (ours - theirs).abs() < 4.5 * (high - low) / 4.0 * error.max((2.0f64 / 400.0).sqrt()),
            "{ours} against {theirs}"
        );
    }
}

#[test]
fn only_other_chains_of_the_same_model_and_table_are_merged() {
    let sandbox = Sandbox::with_run();
    sandbox.write("other.csv", table(30, 2, 0.1, 1, |x| x[0]).0);
    for (arguments, words) in [
        ("other.csv --depth 1 --seed 1", ["different tables", "run and next"]),
        ("train.csv --depth 1 --seed 1 --alpha 0.5", ["different models", "--like run"]),
        ("train.csv --depth 1 --seed 1 --model-seed 2", ["different models", "--like run"]),
        ("train.csv --depth 1", ["both hold the chains", "--seed 0"]),
    ] {
        sandbox.ok(&format!("fit {arguments} {QUICK} --out next --overwrite"));
        sandbox.refuses("merge run next --out merged", &words);
    }
    sandbox.refuses("merge run --out merged", &["two runs"]);
    sandbox.refuses("merge run next --out run --overwrite", &["would overwrite"]);
    assert!(!sandbox.path("merged").exists());
}

#[test]
fn a_fit_like_another_has_its_model_whatever_its_length() {
    let sandbox = Sandbox::with_table();
    sandbox.ok(&format!("fit train.csv {QUICK} --depth 0..1 --width 1..2 --alpha 0.7"));
    sandbox.ok("fit train.csv --like run --seed 1 --chains 1 --warmup 30 --draws 12 --device cpu --out next");
    assert!(sandbox.ok("merge run next --out merged").stderr.contains("only 8 of the 12 draws of next"));
    let [run, next, merged] = ["run", "next", "merged"].map(|run| sandbox.summary(run));
    let shallow = |summary: &serde_json::Value| summary["depth"]["0"].as_f64().unwrap();
    assert!(
        merged["chains"] == 3 && (3.0 * shallow(&merged) - 2.0 * shallow(&run) - shallow(&next)).abs() < 1e-12,
        "{merged}"
    );
    // The chains are innermost.
    let row = |run: &str, draw: usize| sandbox.read(&format!("{run}/probes.f64"))[draw * 512..][..512].to_vec();
    assert!(row("merged", 4) == row("run", 3) && row("merged", 5) == row("next", 1));

    sandbox.refuses("merge merged next --out again", &["--seed 1"]);
    sandbox.refuses("resume merged --draws 20", &["merged run"]);
    sandbox.refuses("fit train.csv --like run --depth 1 --out again", &["--like", "--depth"]);
    sandbox.refuses("fit train.csv --like run --ignore x1 --out again", &["--like run", "another table"]);
}

/// Stands in for Slurm's `sbatch`: it runs a job's tasks at once, one after another.
#[cfg(unix)]
const SBATCH: &str = r#"#!/usr/bin/env bash
set -eu
tasks=1
while [[ $1 == --* ]]; do
  case $1 in
    --parsable) shift; continue ;;
    --cpus-per-task) export SLURM_CPUS_PER_TASK=$2 ;;
    --gpus-per-node) export SLURM_GPUS_ON_NODE=$2 ;;
    --array) tasks=${2#1-} ;;
    --export) export "${2#ALL,}" ;;
  esac
  shift 2
done
for task in $(seq "$tasks"); do SLURM_ARRAY_TASK_ID=$task "$@" >&2; done
echo "7;cluster"
"#;

/// Runs the example on train.csv, with these variables.
#[cfg(unix)]
fn slurm(sandbox: &Sandbox, draws: &str, variables: &[(&str, &str)]) -> String {
    script(sandbox, "sbatch", SBATCH);
    let mut command = std::process::Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/slurm.sh"));
    command.args(["train.csv", "my fit", "3", draws, "--depth", "0"]).current_dir(sandbox.path(""));
    command.env("PATH", format!("{}:{}", sandbox.path("").display(), std::env::var("PATH").unwrap()));
    let output = crate::sandbox::finish(command.envs(variables.iter().copied()));
    assert_eq!((output.status, output.stdout.as_str()), (0, "7\n"), "{}", output.stderr);
    output.stderr
}

#[cfg(unix)]
fn script(sandbox: &Sandbox, name: &str, text: &str) {
    sandbox.write(name, text);
    std::fs::set_permissions(sandbox.path(name), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
}

#[cfg(unix)]
#[test]
fn the_slurm_examples_jobs_take_only_the_cores_and_cards_that_they_were_given() {
    let sandbox = Sandbox::new();
    script(
        &sandbox,
        "two-cards",
        "#!/bin/sh\nif [ $1 = devices ]; then echo 'gpu 0'; echo 'gpu 1'; else echo \"$*\"; fi\n",
    );
    for (cards, on_cards) in [("", 0), ("1", 0), ("2", 3)] {
        let calls = slurm(&sandbox, "6", &[("DHGP", "two-cards"), ("CPUS", "5"), ("GPUS", cards)]);
        let count = |device: &str| calls.matches(&format!("--threads 5 --device {device}")).count();
        assert_eq!([count("auto"), count("cpu")], [on_cards, 4 - on_cards], "{calls}");
    }
}

#[cfg(unix)]
#[test]
fn the_slurm_example_merges_its_jobs_and_can_be_run_again() {
    let sandbox = Sandbox::with_table();
    for draws in ["6", "10"] {
        slurm(&sandbox, draws, &[("DHGP", env!("CARGO_BIN_EXE_dhgp")), ("FLAGS", "--target x2")]);
    }
    std::fs::rename(sandbox.path("my fit/run"), sandbox.path("run")).unwrap();
    let summary = sandbox.summary("run");
    assert!(summary["chains"] == 6 && summary["draws"] == 10 && summary["target"] == "x2", "{summary}");
}
