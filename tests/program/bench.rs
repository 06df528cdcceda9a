//! `dhgp bench`. These tests look at what it reports, never at how fast anything is.

use serde_json::Value;

use crate::sandbox::{Sandbox, finish};

const SMALL: &str = "bench --n 100 --d 3 --width 2 --knots 5,6 --chains 2";

#[test]
fn it_times_both_devices_and_labels_a_software_adapter() {
    let timings: Vec<Value> = serde_json::from_str(&Sandbox::new().ok(&format!("{SMALL} --json")).stdout).unwrap();
    assert_eq!(timings.iter().map(|timing| timing["device"].as_str().unwrap()).collect::<Vec<_>>(), ["cpu", "gpu"]);
    for (timing, software) in timings.iter().zip([false, dhgp::adapters()[0].software]) {
        let number = |value: &Value| value.as_f64().unwrap();
        assert!(timing["n"] == 100 && timing["software"] == software, "{timing}");
        assert_eq!(timing["name"].as_str().unwrap().contains("software adapter"), software);
        assert!((number(&timing["gradients_per_second"]) * number(&timing["gradient"]["seconds"]) - 2.0).abs() < 1e-9);
        for part in ["gram", "composition", "gradient", "wide_gradient", "iteration", "wide_iteration"] {
            let part = &timing[part];
            let gflops = number(&part["share"]) * number(&timing["ceiling_gflops"]);
            assert!(gflops > 0.0 && (gflops / number(&part["gflops"]) - 1.0).abs() < 1e-9, "{timing}");
        }
        assert!(
            (1e-9..1e-2).contains(&number(&timing["gradient_error"])) && number(&timing["energy_error"]) < 1e-6,
            "{timing}"
        );
        assert!(number(&timing["wide_gradient_error"]) < 1e-4, "{timing}");
    }
}

#[test]
fn whole_fits_are_timed_by_stage_with_the_quiet_table_first() {
    let flags = "--n 60 --d 6 --width 2 --knots 5,6 --chains 2 --warmup 4 --draws 4 --arithmetic f32";
    let timings: Vec<Value> =
        serde_json::from_str(&Sandbox::new().ok(&format!("bench --fit {flags} --json")).stdout).unwrap();
    let cases: Vec<_> =
        timings.iter().map(|timing| ["table", "device"].map(|key| timing[key].as_str().unwrap())).collect();
    assert_eq!(cases, [["quiet", "cpu"], ["quiet", "gpu"], ["noisy", "cpu"], ["noisy", "gpu"]]);
    for timing in &timings {
        let stages = ["reading", "search", "warmup", "draws", "post_processing", "prediction"];
        let seconds = stages.map(|stage| timing["seconds"][stage].as_f64().unwrap());
        let total = timing["total_seconds"].as_f64().unwrap();
        assert!(seconds.iter().all(|&stage| stage > 0.0) && (seconds.iter().sum::<f64>() - total).abs() < 1e-9);
        assert_eq!(timing["arithmetic"] == "f32", timing["device"] == "gpu", "{timing}");
    }
}

#[test]
fn without_an_adapter_the_table_has_the_cpu_alone() {
    let output = finish(Sandbox::new().command(SMALL).env("WGPU_BACKEND", "gl"));
    let rows = |device: &str| output.stdout.lines().filter(|line| line.starts_with(device)).count();
    assert_eq!((output.status, rows("cpu "), rows("gpu "), rows("software ")), (0, 1, 0, 0), "{}", output.stdout);
    assert!(output.stdout.contains("ceiling of"));
}

#[test]
fn the_written_problem_is_whole() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!("{SMALL} --write-problem problem.json"));
    let problem: Value = serde_json::from_slice(&sandbox.read("problem.json")).unwrap();
    assert_eq!(["x", "y", "state", "gradient"].map(|list| problem[list].as_array().unwrap().len()), [300, 100, 25, 25]);
}

#[test]
fn sizes_that_make_no_sense_are_refused() {
    let sandbox = Sandbox::new();
    for (flags, cause) in [
        ("--n 10", "--n"),
        ("--d 0", "--d"),
        ("--knots all", "--knots"),
        ("--chains 0", "--chains"),
        ("--n 1000000000000", "memory"),
        ("--n 4000 --knots 4000 --width 64", "memory"),
        ("--adapter nonesuch", "--adapter"),
        ("--fit --d 3", "--d"),
        ("--fit --n 1000000000000", "memory"),
        ("--draws 10", "--fit"),
    ] {
        let output = finish(&mut sandbox.command(&format!("bench {flags}")));
        assert!(output.status == 2 && output.stderr.contains(cause), "{flags}: {}", output.stderr);
    }
}
