//! `dhgp bench`. These tests look at what it reports, never at how fast anything is.

use std::collections::HashMap;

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
        let share = |stage: &str| timing["device_share"][stage].as_f64().unwrap();
        // Without --gpu-search a card takes nothing of the search.
        assert!(
            share("reading") + share("search") == 0.0 && share("total") > 0.0 && share("draws") > share("total"),
            "{timing}"
        );
        let counts = timing["round_trips"].as_u64().zip(timing["dispatches"].as_u64());
        assert_eq!(
            counts.map(|(trips, dispatches)| trips > 16 && dispatches > 2 * trips),
            (timing["device"] == "gpu").then_some(true)
        );
    }
}

#[test]
fn a_list_of_sizes_gives_csv_with_the_same_sizes_on_both_devices_and_a_plot() {
    let sandbox = Sandbox::new();
    let output = sandbox.ok(&format!("{} --csv --plot times.svg", SMALL.replace("100", "60,200")));
    let lines: Vec<HashMap<String, String>> =
        csv::Reader::from_reader(output.stdout.as_bytes()).deserialize().map(Result::unwrap).collect();
    let gradients: Vec<_> = lines.iter().filter(|line| line["work"] == "gradient").collect();
    let cases: Vec<_> = gradients.iter().map(|line| [&line["n"], &line["device"]]).collect();
    assert_eq!(cases, [["60", "cpu"], ["60", "gpu"], ["200", "cpu"], ["200", "gpu"]]);
    for pair in gradients.chunks(2) {
        let [cpu, gpu, speedup] =
            [&pair[0]["seconds"], &pair[1]["seconds"], &pair[1]["speedup"]].map(|cell| cell.parse::<f64>().unwrap());
        assert!(
            (speedup * gpu / cpu - 1.0).abs() < 1e-9
                && pair[0]["speedup"].is_empty()
                && !pair[0]["processor"].is_empty()
        );
        assert_eq!(pair[0]["spread"].is_empty(), pair[0]["repeats"] == "1");
    }
    let plot = String::from_utf8(sandbox.read("times.svg")).unwrap();
    assert!(
        plot.starts_with("<svg width=\"720\"") && plot.contains("CPU, quiet") && plot.matches("<circle").count() == 8,
        "{plot}"
    );
}

#[test]
fn a_users_table_gets_the_default_fit_and_a_busy_machine_a_warning() {
    let sandbox = Sandbox::new();
    let rows: String =
        (0..40).map(|row| format!("{},{}\n", f64::from(row % 7) + 0.1 * f64::from(row * row % 5), row % 7)).collect();
    sandbox.write("=table.csv", format!("y,x\n{rows}"));
    let threads = 3 * std::thread::available_parallelism().unwrap().get();
    let output = sandbox
        .ok(&format!("bench --fit --table =table.csv --target y --knots 4,5 --device cpu --threads {threads} --csv"));
    let lines: Vec<HashMap<String, String>> =
        csv::Reader::from_reader(output.stdout.as_bytes()).deserialize().map(Result::unwrap).collect();
    let search = lines.iter().find(|line| line["stage"] == "search").unwrap();
    assert_eq!(["table", "n", "d", "busy"].map(|column| &search[column]), ["'=table.csv", "40", "1", "true"]);
    assert!(search["device_share"].parse::<f64>().unwrap() > 0.0 && search["rmse"].parse::<f64>().unwrap() < 0.5);
    assert!(lines.len() == 7 && output.stderr.contains("too busy"), "{}", output.stderr);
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
        ("--n 100,10", "not 10"),
        ("--fit --table t.csv --n 100", "--table"),
        ("--fit --table t.csv --plot t.csv", "t.csv"),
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
