//! Stacked ensembles through every command, and the tables on which one search or one likelihood goes wrong.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use dhgp::{Error, Event, Format, Knots, Options, Predictor, Resume, Run, RunFolder, Selection, Summary, Table};
use serde_json::Value;

use crate::sandbox::{Sandbox, numbers, rmse, table};

const SHORT: &str = "--effort quick --knots 12,16 --device cpu";

fn wave(x: &[f64]) -> f64 {
    (3.0 * x[0]).sin() + 0.5 * x[1]
}

/// With `train.csv` and `test.csv` of so many rows, made from three uniform numbers on [-1, 1] and a standard normal one.
fn with_rows(header: &str, [train, test]: [usize; 2], line: impl Fn(usize, &[f64]) -> String) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, rows, seed) in [("train.csv", train, 0), ("test.csv", test, 1)] {
        let random = numbers(table(rows, 3, 1.0, seed, |_| 0.0).0.as_bytes());
        let lines = random.iter().enumerate().map(|(row, x)| line(row, x) + "\n");
        sandbox.write(name, lines.fold(format!("{header}\n"), |text, line| text + &line));
    }
    sandbox
}

fn figure(value: &Value) -> f64 {
    value.as_f64().unwrap()
}

fn score(sandbox: &Sandbox, run: &str) -> Value {
    serde_json::from_str(&sandbox.ok(&format!("score {run} test.csv --json")).stdout).unwrap()
}

#[test]
fn an_ensemble_is_the_same_on_any_threads_and_every_result_is_that_of_its_mixture() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(120, 3, 0.2, 0, wave).0);
    let (test, truth) = table(400, 3, 0.2, 1, wave);
    sandbox.write("test.csv", test);
    sandbox.ok("fit train.csv --knots 12,16 --device cpu --threads 1");
    let printed = sandbox.details("run");
    assert!(printed.contains("stacked members") && printed.contains("held out   RMSE"), "{printed}");
    sandbox.ok("fit train.csv --knots 12,16 --device cpu --threads 3 --out again");
    let rows = sandbox.predict("run test.csv --draws 400 --draws-out draws.csv --gradients-out slopes.csv");
    assert!(rows == sandbox.predict("again test.csv") && rmse(&rows, &truth) < 0.1);

    let summary = sandbox.summary("run");
    let weights: Vec<f64> = summary["members"].as_array().unwrap().iter().map(|own| figure(&own["weight"])).collect();
    assert!(summary["stacked"] == true && weights.len() > 1 && (weights.iter().sum::<f64>() - 1.0).abs() < 1e-9);
    assert_eq!([0, 1, 2].map(|input| figure(&summary["inputs"][input]["active"]) > 0.5), [true, true, false]);
    let scored = score(&sandbox, "run");
    // The RMSE of 120 rows has a standard error of 6.5%, and a share of 400 one of 1.1%.
    assert!(
        (figure(&summary["validation"]["rmse"]) / figure(&scored["rmse"]) - 1.0).abs() < 0.26,
        "{summary} {scored}"
    );
    assert!((figure(&scored["coverage"]) - 0.95).abs() < 0.044, "{scored}");
    // A Gaussian's CRPS is its standard deviation over √π on average.
    assert!((figure(&scored["crps"]) / figure(&scored["rmse"]) - 0.564).abs() < 0.03, "{scored}");
    for (row, draws) in rows.iter().zip(numbers(&sandbox.read("draws.csv"))) {
        let mean = draws.iter().sum::<f64>() / draws.len() as f64;
        assert!((mean - row.mean).abs() < 0.3 * row.sd, "{mean} against {row:?}");
        assert!(row.y_lower < row.lower && row.lower < row.mean && row.mean < row.upper && row.upper < row.y_upper);
    }
    let run = Run::open(sandbox.path("run")).unwrap();
    let predictor = Predictor::new(&run, 0.95).unwrap();
    let around = predictor.predict(&[0.1001, 0.2, 0.3, 0.0999, 0.2, 0.3]).unwrap();
    let slope = predictor.gradients(&[0.1, 0.2, 0.3]).unwrap()[0][0].unwrap();
    assert!((slope.mean - (around[0].mean - around[1].mean) / 2e-4).abs() < 0.1 * slope.sd, "{slope:?} {around:?}");

    assert!(sandbox.ok("report run").stdout.contains("The members"));
    sandbox.ok("export run --out draws-of-leader.csv");
    let best = numbers(sandbox.ok("suggest run --goal max").stdout.as_bytes()).remove(0);
    assert!(wave(&best) > 1.3, "{best:?}");
}

#[test]
fn an_ensemble_is_updated_extended_merged_and_lends_its_leading_model() {
    let sandbox = with_rows("a,b,y", [110, 20], |_, x| format!("{},{},{}", x[0], x[1], wave(x) + 0.2 * x[3]));
    sandbox.ok(&format!("fit train.csv {SHORT}"));
    let before = sandbox.summary("run");
    assert!(!sandbox.ok("update run test.csv --out more").stderr.contains("searched for again"));
    let after = sandbox.summary("more");
    assert_eq!(figure(&after["validation"]["rows"]), figure(&before["validation"]["rows"]) + 20.0);
    assert!(after["rows"] == 130 && after["stacked"] == true && figure(&score(&sandbox, "more")["rmse"]) < 0.3);

    sandbox.ok(&format!("fit train.csv {SHORT} --seed 1 --out other"));
    sandbox.ok("merge run other --out both");
    let members = |run: &str| sandbox.summary(run)["members"].as_array().unwrap().len();
    assert!(members("both") > members("run").min(members("other")) && figure(&score(&sandbox, "both")["rmse"]) < 0.35);
    sandbox.refuses("merge both other --out all", &["one --seed"]);
    sandbox.refuses("merge run more --out all", &["different tables"]);

    sandbox.ok("fit train.csv --like run --warmup 20 --draws 10 --out one");
    assert!(sandbox.summary("one")["stacked"] == false && sandbox.summary("one")["depth"] == before["depth"]);
    sandbox.refuses("merge run one --out all", &["--members"]);
    sandbox.refuses("fit train.csv --plain --members 3 --out all", &["--plain", "--members"]);

    sandbox.ok("resume run --draws 20");
    let longer = sandbox.summary("run");
    assert!(
        longer["draws"] == 20
            && longer["members"].as_array().unwrap().len() == before["members"].as_array().unwrap().len()
    );
    sandbox.ok("resume run --effort normal");
    assert!(sandbox.summary("run")["effort"] == "normal" && sandbox.summary("run")["stacked"] == true);
}

#[test]
fn a_fit_that_stops_after_its_first_round_leaves_a_usable_run_and_goes_on_to_the_unbroken_one() {
    let sandbox = with_rows("a,b,y", [80, 20], |_, x| format!("{},{},{}", x[0], x[1], wave(x) + 0.2 * x[3]));
    let table = Table::read(sandbox.path("train.csv"), &Format::default(), &Selection::default()).unwrap();
    let (stop, mut options) = (Arc::new(AtomicBool::new(false)), Options::default());
    (options.knots, options.device) = (Knots::Fixed(8, 12), dhgp::Device::Cpu);
    let whole = dhgp::fit(&table, &options, drop).unwrap();
    options.stop = Some(stop.clone());
    let stopped = RunFolder::create(sandbox.path("run"), false).unwrap().fit(&table, &options, |event| {
        stop.fetch_or(
            matches!(event, Event::Progress(progress) if progress.held_out_rmse.is_some()),
            Ordering::Relaxed,
        );
    });
    assert!(matches!(stopped, Err(Error::Stopped)));
    assert!(
        figure(&score(&sandbox, "run")["rmse"]) < 0.4 && sandbox.ok("summary run").stderr.contains("has not finished")
    );
    let resumed = RunFolder::open(sandbox.path("run")).unwrap().resume(Resume::default(), drop).unwrap();
    let [whole, resumed] = [whole, resumed].map(|run| {
        let validation = Summary::new(&run, 0.005).unwrap().validation.unwrap();
        (validation.rmse, Predictor::new(&run, 0.95).unwrap().predict(&[0.1, 0.2]).unwrap())
    });
    assert_eq!(whole, resumed);
}

#[test]
fn a_shortened_ensemble_runs_on_the_gpu() {
    let sandbox = with_rows("a,b,y", [60, 50], |_, x| format!("{},{},{}", x[0], x[1], x[0] + 0.1 * x[3]));
    sandbox.ok("fit train.csv --effort quick --members 2 --depth 0 --knots 8 --warmup 6 --draws 6 --device gpu");
    let summary = sandbox.summary("run");
    assert!(summary["stacked"] == true && summary["device"] != "cpu" && figure(&score(&sandbox, "run")["rmse"]) < 0.15);
}

#[test]
fn mostly_zero_amounts_get_their_mean_and_a_rare_level_its_own() {
    let amount = |x: &[f64]| if x[1] < -0.7 { 1000.0 * (0.7 * x[3]).exp() } else { 0.0 };
    let sandbox = with_rows("x,y", [160, 100], |_, x| format!("{},{}", x[0], amount(x)));
    sandbox.ok(&format!("fit train.csv {SHORT}"));
    let observed = numbers(&sandbox.read("train.csv")).iter().map(|row| row[1]).sum::<f64>() / 160.0;
    let predicted = sandbox.predict("run test.csv").iter().map(|row| row.mean).sum::<f64>() / 100.0;
    assert!((predicted / observed - 1.0).abs() < 0.25, "{predicted} against {observed}");

    let price = |row: usize, x: &[f64]| 100.0 + 25.0 * x[0] + 5.0 * x[3] + if row < 3 { 900.0 } else { 0.0 };
    let sandbox = with_rows("x,kind,y", [150, 4], |row, x| {
        format!("{},{},{}", x[0], ["house", "castle"][usize::from(row < 3)], price(row, x))
    });
    sandbox.ok("fit train.csv --knots 12,16 --device cpu");
    let rows = sandbox.predict("run test.csv");
    assert!(rows[..3].iter().all(|row| row.mean > 850.0) && rows[3].mean < 150.0, "{rows:?}");
}

#[test]
fn the_reported_error_caps_no_outlier_and_counts_the_rows_weights() {
    let sandbox = with_rows("x,y", [200, 0], |row, x| {
        format!("{},{}", x[0], x[0] + 0.1 * x[3] + if row % 20 == 0 { 3.0 * x[1].signum() } else { 0.0 })
    });
    for flags in ["", "--plain --likelihood student"] {
        sandbox.ok(&format!("fit train.csv --depth 0 --knots 12 --device cpu --overwrite {flags}"));
        // The root of 0.1² + 3²/20. The fit's own error adds a little.
        let reported = figure(&sandbox.summary("run")["validation"]["rmse"]);
        assert!((0.62..0.8).contains(&reported), "{flags}: {reported}");
    }
    let line = |row: usize, x: &[f64]| {
        format!("{},{},{}", x[0], if row < 20 { 1e-6 } else { 1.0 }, x[0] + 0.2 * x[3] + 10.0 * f64::from(row < 20))
    };
    let sandbox = with_rows("x,w,y", [120, 0], line);
    for flags in ["", "--plain"] {
        sandbox.ok(&format!("fit train.csv {SHORT} --weights w --overwrite {flags}"));
        assert!(figure(&sandbox.summary("run")["validation"]["rmse"]) < 0.3, "{flags}");
    }
}

#[test]
fn copies_and_far_groups_do_not_pass_for_a_lack_of_noise() {
    let sandbox = with_rows("a,b,y", [80, 0], |_, x| format!("{},{},{}", x[0], x[1], wave(x) + 0.3 * x[3]));
    let text = String::from_utf8(sandbox.read("train.csv")).unwrap();
    sandbox.write("train.csv", text.lines().chain(text.lines().skip(1)).collect::<Vec<_>>().join("\n"));
    sandbox.ok("fit train.csv --effort quick --device cpu");
    let summary = sandbox.summary("run");
    assert!(summary["noise_free"] == false && figure(&summary["validation"]["rmse"]) > 0.22, "{summary}");

    let line = |_, x: &[f64]| {
        format!("{},{},{}", u8::from(x[1] > 0.0), x[0], (3.0 * x[0]).sin() + 1e6 * f64::from(x[1] > 0.0) + 0.2 * x[3])
    };
    let sandbox = with_rows("g,x,y", [150, 200], line);
    for seed in 1..=4 {
        sandbox.ok(&format!("fit train.csv --effort quick --device cpu --overwrite --seed {seed}"));
        let score = score(&sandbox, "run");
        assert!(sandbox.summary("run")["noise_free"] == false && figure(&score["rmse"]) < 0.5);
        // The true law has 0.19, and one of three times its sd -0.46.
        assert!(figure(&score["log_density"]) > -0.46, "{score}");
    }
}

#[test]
fn subjects_get_a_note_and_held_out_ones_leak_through_no_encoding() {
    let effects = numbers(table(60, 1, 1.0, 7, |_| 0.0).0.as_bytes());
    let line = |row: usize, x: &[f64]| {
        format!("{},h{},{},{},{}", row / 5, row / 5, x[0], x[1], effects[row / 5][1] + 0.3 * x[3])
    };
    let sandbox = with_rows("subject,household,east,north,y", [300, 0], line);
    assert!(sandbox.ok(&format!("fit train.csv {SHORT}")).stderr.contains("\"subject\" looks like a subject"));
    assert!(figure(&sandbox.summary("run")["validation"]["r2"]) > 0.5);
    sandbox.ok(&format!("fit train.csv {SHORT} --validate-by subject --ignore subject --overwrite"));
    assert!(figure(&sandbox.summary("run")["validation"]["r2"]) < 0.15);
    sandbox.ok(&format!("fit train.csv {SHORT} --validate-by east,north --depth 0 --overwrite"));
    assert_eq!(sandbox.summary("run")["validated_by"], "east,north");
    sandbox.refuses("fit train.csv --validate-by east,household --out other", &["blocks of space", "\"household\""]);
}

#[test]
fn mixtures_for_events_and_counts_keep_to_their_values() {
    let sandbox = with_rows("a,b,y", [150, 100], |_, x| {
        format!("{},{},{}", x[0], x[1], ["no", "yes"][usize::from(x[0] * x[1] + 0.1 * x[3] > 0.0)])
    });
    sandbox.ok(&format!("fit train.csv {SHORT}"));
    let is_probability = |value: f64| (0.0..=1.0).contains(&value);
    assert!(
        sandbox
            .predict("run test.csv")
            .iter()
            .all(|row| [row.lower, row.mean, row.upper, row.y_upper].into_iter().all(is_probability))
    );
    assert!(
        figure(&score(&sandbox, "run")["auc"]) > 0.85 && figure(&sandbox.summary("run")["validation"]["auc"]) > 0.8
    );

    sandbox.ok(&format!("fit train.csv {SHORT} --likelihood gaussian --seed 1 --out densities"));
    sandbox.refuses("merge run densities --out both", &["took the response differently"]);

    let sandbox =
        with_rows("a,y", [60, 0], |row, x| format!("{},{}", x[0], if row == 7 { 99 } else { u8::from(x[0] > x[3]) }));
    sandbox.ok(&format!("fit train.csv {SHORT}"));
    let summary = sandbox.summary("run");
    assert!(
        !summary["members"].to_string().contains("bernoulli") && figure(&summary["validation"]["log_density"]) > -1e4
    );

    let sandbox = with_rows("a,y", [150, 100], |_, x| format!("{},{}", x[0], (x[0] + 0.8 * x[3]).exp().floor()));
    sandbox.ok(&format!("fit train.csv {SHORT}"));
    assert!(sandbox.predict("run test.csv").iter().all(|row| row.y_lower >= 0.0 && row.y_upper.fract() == 0.0));
}

/// So few knots cannot draw the squares of a chessboard, and only a regression on 0 and 1 has the local component.
#[test]
fn a_regression_on_0_and_1_stays_one_through_like_and_update() {
    let sandbox = with_rows("a,b,y", [500, 20], |_, x| {
        let square = (2.0 * x[0]).floor() + (2.0 * x[1]).floor();
        format!("{},{},{}", x[0], x[1], if square % 2.0 == 0.0 { "dark" } else { "light" })
    });
    sandbox.ok("fit train.csv --effort quick --knots 3,4 --device cpu --event dark");
    sandbox.ok("fit train.csv --effort quick --device cpu --like run --out alike");
    sandbox.ok("update alike test.csv --out updated");
    for run in ["run", "alike", "updated"] {
        let summary = sandbox.summary(run);
        let line = summary["response_model"].as_str().unwrap();
        assert!(line.contains("on 0 and 1, with the event \"dark\"") && summary["local"] == true, "{run}: {line}");
        assert!(sandbox.predict(&format!("{run} test.csv")).iter().all(|row| (0.0..=1.0).contains(&row.mean)));
    }
    sandbox.refuses("fit train.csv --event dark --local yes --out other", &["does not go with --event"]);
}

#[test]
fn a_group_has_its_share_of_the_rows_variance_and_joint_draws_are_as_many_as_ever() {
    let sandbox =
        with_rows("a,b,c,y", [400, 3], |_, x| format!("{},{},{},{}", x[0], x[1], x[2], x[0] + x[1] + 0.01 * x[3]));
    sandbox.ok(&format!("fit train.csv {SHORT} --depth 0 --local no --group both=a,b"));
    let share = figure(&sandbox.summary("run")["groups"][0]["importance"]);
    // Swapping all that matters changes f by its whole variance.
    assert!((share - 1.0).abs() < 0.02, "{share}");
    assert!(!sandbox.ok("predict run test.csv --draws-out draws.csv").stderr.contains("the run has"));
    assert_eq!(numbers(&sandbox.read("draws.csv"))[0].len(), 200);
}
