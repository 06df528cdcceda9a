//! Several responses, and three or more classes.

use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::sandbox::{Sandbox, numbers};

const QUICK: &str = "--effort quick --device cpu";

/// Lines of a, b, an idle input, and what `cells` makes of a, b and a little noise.
fn rows(count: usize, seed: u64, cells: impl Fn(usize, [f64; 3]) -> String) -> String {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    let row = |row: usize| {
        let [a, b, idle, noise] = [(); 4].map(|()| rng.random_range(-1.0..1.0));
        format!("{a},{b},{idle},{}\n", cells(row, [a, b, 0.05 * noise]))
    };
    (0..count).map(row).collect()
}

fn class(_: usize, [a, b, _]: [f64; 3]) -> String {
    (if a > 0.3 {
        "=east"
    } else if b > 0.0 {
        "north, far"
    } else {
        "south"
    })
    .replace("north, far", "\"north, far\"")
}

fn json(sandbox: &Sandbox, arguments: &str) -> Value {
    serde_json::from_str(&sandbox.ok(arguments).stdout).unwrap()
}

#[test]
fn classes_get_probabilities_and_their_own_inputs_through_every_command() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", format!("a,b,idle,y\n{}0,0,0,odd\n", rows(150, 0, class)));
    sandbox.write("test.csv", format!("a,b,idle,y\n{}", rows(100, 1, class)));
    let fit = sandbox.ok(&format!("fit train.csv {QUICK}"));
    assert!(
        fit.stderr.contains("same probability in every row: odd") && fit.stdout.contains("right  log loss"),
        "{}",
        fit.stderr
    );

    let predicted = sandbox.ok("predict run test.csv --draws-out draws.csv --draws 2").stdout;
    let mut reader = csv::Reader::from_reader(predicted.as_bytes());
    assert_eq!(reader.headers().unwrap(), vec!["class", "p[=east]", "p[north, far]", "p[odd]", "p[south]"]);
    for row in reader.records().map(Result::unwrap) {
        let all: Vec<f64> = row.iter().skip(1).map(|cell| cell.parse().unwrap()).collect();
        let named = ["'=east", "north, far", "odd", "south"].iter().position(|&own| own == &row[0]).unwrap();
        assert!((all.iter().sum::<f64>() - 1.0).abs() < 1e-12 && all.iter().all(|&own| 0.0 < own && own <= all[named]));
    }
    assert_eq!(numbers(&sandbox.read("draws.csv"))[0].len(), 6);
    // A constant has an accuracy of about 0.35, and a log probability of -1.1.
    let is_good = |run: &str| {
        let score = json(&sandbox, &format!("score {run} test.csv --json"));
        assert!(score["accuracy"].as_f64() > Some(0.85) && score["log_density"].as_f64() > Some(-0.4), "{score}");
    };
    is_good("run");
    let east = &sandbox.summary("run")["outputs"][0];
    let importance = |input: usize| east["inputs"][input]["importance"].as_f64().unwrap();
    assert!(east["target"] == "y = =east" && importance(0) > 5.0 * importance(1).max(importance(2)), "{east}");

    assert!(sandbox.ok("report run").stdout.contains("y = south"));
    sandbox.ok("export run --target south --with-rows --out south.csv");
    sandbox.refuses("suggest run --goal max", &["--target", "y = south"]);
    sandbox.refuses("predict run test.csv --quantiles 0.5", &["classes"]);
    sandbox.refuses("fit train.csv --out other --likelihood poisson", &["4 classes", "--likelihood"]);
    sandbox.ok(&format!("fit train.csv {QUICK} --seed 1 --out second"));
    sandbox.ok("merge run second --out merged");
    assert!(json(&sandbox, "compare run second --json")["rows"].as_u64() > Some(30));
    sandbox.write("more.csv", format!("a,b,idle,y\n{}", rows(20, 2, class)));
    sandbox.ok("update run more.csv --out later");
    assert_eq!(sandbox.summary("later")["rows"], 171);
    sandbox.ok("resume run --draws 12");
    assert_eq!(sandbox.summary("run")["outputs"][2]["draws"], 12);
    ["merged", "later", "run"].into_iter().for_each(is_good);
}

#[test]
fn too_many_classes_are_taken_for_an_identifier() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", format!("a,b,idle,y\n{}", rows(400, 0, |row, _| format!("k{}", row % 101))));
    sandbox.refuses("fit train.csv", &["more than 100 classes", "identifier"]);
}

/// A number that every third row lacks, a yes or no that every fifth lacks, and classes that are written as numbers.
fn responses(row: usize, [a, b, noise]: [f64; 3]) -> String {
    let size = if row.is_multiple_of(3) { String::new() } else { (2.0 * a + noise).to_string() };
    let is_up = if row.is_multiple_of(5) { "" } else { ["no", "yes"][usize::from(b > 0.0)] };
    format!("{size},{is_up},{}", (1.5 * a + 1.5).floor())
}

#[test]
fn each_of_several_responses_is_fitted_as_it_would_be_alone() {
    let sandbox = Sandbox::new();
    let header = "a,b,idle,size,up,grade";
    sandbox.write("train.csv", format!("{header}\n{}", rows(90, 0, responses)));
    sandbox.write("test.csv", format!("{header}\n{}", rows(30, 1, responses)));
    sandbox.ok(&format!("fit train.csv {QUICK} --target size,up,grade --categorical grade"));
    sandbox.ok(&format!("fit train.csv {QUICK} --target size --ignore up,grade --out alone"));
    let all = sandbox.ok("predict run test.csv --mean-only").stdout;
    assert!(all.starts_with("mean[size],mean[up],class[grade],p[0][grade],"), "{all}");
    let means = |csv: &str| Vec::from_iter(csv.lines().skip(1).map(|line| line.split(',').next().unwrap().to_owned()));
    assert_eq!(means(&all), means(&sandbox.ok("predict alone test.csv --mean-only").stdout));

    let scores = &json(&sandbox, "score run test.csv --json")["responses"];
    assert!(scores["size"]["rows"] == 20 && scores["size"]["rmse"].as_f64() < Some(0.06), "{scores}");
    assert!(scores["up"]["rows"] == 24 && scores["up"]["auc"].as_f64() > Some(0.9), "{scores}");
    assert!(scores["grade"]["accuracy"].as_f64() > Some(0.8), "{scores}");
    sandbox.ok("suggest run --goal max --target size");
    assert!(sandbox.ok("report run").stdout.contains("grade = 2"));
    sandbox.ok("update run test.csv --out later");
    let later = sandbox.summary("later");
    assert!(later["rows"] == 120 && later["outputs"][0]["rows"] == 80 && later["target"] == "size,up,grade");
    sandbox.refuses("fit train.csv --out other --target size,size", &["twice"]);
}

#[test]
fn a_fit_that_is_stopped_in_its_second_output_resumes_to_the_same_run() {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicBool, Ordering};

    let sandbox = Sandbox::new();
    sandbox.write("train.csv", format!("a,b,idle,y\n{}", rows(60, 0, class)));
    let table = dhgp::Table::read(sandbox.path("train.csv"), &Default::default(), &Default::default()).unwrap();
    let (stop, mut options) = (Arc::new(AtomicBool::new(false)), dhgp::Options::default());
    (options.effort, options.device, options.stop) = (dhgp::Effort::Quick, dhgp::Device::Cpu, Some(stop.clone()));
    let observer = |event| {
        if matches!(event, dhgp::Event::Progress(own) if own.fraction > 0.4) {
            stop.store(true, Ordering::Relaxed);
        }
    };
    let stopped = dhgp::RunFolder::create(sandbox.path("run"), false).unwrap().fit(&table, &options, observer);
    assert!(matches!(stopped, Err(dhgp::Error::Stopped)));
    sandbox.refuses("predict run train.csv", &["resume"]);
    sandbox.ok("resume run");
    sandbox.ok(&format!("fit train.csv {QUICK} --out whole"));
    assert_eq!(sandbox.ok("predict run train.csv").stdout, sandbox.ok("predict whole train.csv").stdout);
}
