//! Values from 1e-300 to 1e300: every run opens, and its figures are right.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;
use serde_json::Value;

use crate::sandbox::{QUICK, Sandbox, numbers, rows, table};

/// The fields of a summary that may be null.
const OPTIONAL: [&str; 12] = [
    "ahead",
    "event",
    "main_effect",
    "local_share",
    "validated_by",
    "noise_mixing",
    "nested_rhat",
    "compression",
    "arithmetic",
    "effort",
    "stopped",
    "divergences",
];

fn has_no_gap(value: &Value) -> bool {
    match value {
        Value::Object(fields) => {
            fields.iter().all(|(key, value)| value.is_null() && OPTIONAL.contains(&key.as_str()) || has_no_gap(value))
        }
        Value::Array(items) => items.iter().all(has_no_gap),
        other => !other.is_null(),
    }
}

/// What the commands say of the run of train.csv.
struct Figures {
    summary: Value,
    score: Value,
    /// By row: the predictions, the joint draws and the slopes.
    tables: [Vec<Vec<f64>>; 3],
    export: Vec<Vec<f64>>,
}

/// Asserts that every figure is a finite number, and that none is written out in hundreds of digits.
fn figures(sandbox: &Sandbox) -> Figures {
    let predicted = sandbox.ok("predict run train.csv --draws-out draws.csv --draws 4 --gradients-out slopes.csv");
    sandbox.ok("export run --out export.csv --overwrite");
    let tables = [predicted.stdout.into(), sandbox.read("draws.csv"), sandbox.read("slopes.csv")];
    let figures = Figures {
        summary: sandbox.summary("run"),
        score: serde_json::from_str(&sandbox.ok("score run train.csv --json").stdout).unwrap(),
        tables: tables.map(|csv| numbers(&csv)),
        export: numbers(&sandbox.read("export.csv")),
    };
    assert!(has_no_gap(&figures.summary) && has_no_gap(&figures.score), "{}\n{}", figures.summary, figures.score);
    for (index, table) in figures.tables.iter().chain([&figures.export]).enumerate() {
        assert!(table.iter().flatten().all(|value| value.is_finite()), "table {index}: {table:?}");
    }
    for output in ["summary run --details", "report run --test train.csv"].map(|command| sandbox.ok(command)) {
        let text = output.stdout + &output.stderr;
        let mut words = text.split(|letter: char| !letter.is_alphanumeric());
        assert_eq!(words.find(|word| ["NaN", "inf"].contains(word) || word.len() > 30), None);
    }
    figures
}

/// Maps numbers of about 0 to 1 onto a random part of the range: by a factor, or over many powers of ten.
fn stretch(rng: &mut Xoshiro256PlusPlus) -> impl Fn(f64) -> f64 + use<> {
    let [from, to] = [(); 2].map(|()| [-300.0, 0.0, 300.0, rng.random_range(-300.0..300.0)][rng.random_range(0..4)]);
    let is_linear = rng.random_bool(0.4) || from == to;
    move |value| if is_linear { value * 10f64.powf(from) } else { 10f64.powf(from + (to - from) * value) }
}

#[test]
fn any_run_that_a_fit_writes_opens_and_has_finite_figures() {
    const MODELS: [&str; 8] = [
        "",
        "--likelihood gaussian --transform none",
        "--transform log",
        "--likelihood student",
        "--transform log --noise varying --local yes",
        "--noise 0",
        "--likelihood bernoulli",
        "--likelihood negative-binomial",
    ];
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(0);
    for (case, model) in MODELS.iter().cycle().take(24).enumerate() {
        let [of_a, of_b, of_y] = [(); 3].map(|()| stretch(rng));
        let weight = 10f64.powf(rng.random_range(-300.0..299.0));
        let is_weighted = rng.random_bool(0.3) && *model != "--noise 0";
        let mut text = "a,b,w,y\n".to_owned();
        for _ in 0..40 {
            let [a, b, w, noise] = [(); 4].map(|()| rng.random_range(0.01..1.0));
            let f = 0.9 * a + 0.1 * noise;
            let y = match *model {
                "--likelihood bernoulli" => of_y(if f > 0.5 { 1.0 } else { 0.1 }),
                "--likelihood negative-binomial" => 10f64.powf(15.0 * f).round(),
                _ => of_y(f),
            };
            text += &format!("{:e},{:e},{:e},{y:e}\n", of_a(a), of_b(b), weight * w);
        }
        let sandbox = Sandbox::new();
        sandbox.write("train.csv", &text);
        let weights = if is_weighted { "--weights w" } else { "--ignore w" };
        println!("case {case}: {model} {weights}\n{text}");
        sandbox.ok(&format!("fit train.csv {QUICK} --depth {} {model} {weights}", case % 3 / 2));
        figures(&sandbox);
    }
}

/// Powers of two leave a linearly scaled table the same to the last bit. The library's tests cover the logarithm.
#[test]
fn figures_follow_the_units_of_the_response_and_of_the_inputs() {
    let plain = numbers(table(40, 2, 0.1, 0, |x| 3.0 + (2.0 * x[0]).sin()).0.as_bytes());
    for model in ["--likelihood gaussian --transform none", "--likelihood student", "--transform none --local yes"] {
        let in_units = |x: f64, y: f64| {
            let sandbox = Sandbox::new();
            let lines = plain.iter().map(|row| format!("{:e},{:e},{:e}\n", x * row[0], row[1], y * row[2]));
            sandbox.write("train.csv", lines.fold("x1,x2,y\n".to_owned(), |text, line| text + &line));
            sandbox.ok(&format!("fit train.csv {QUICK} --depth 0 --noise constant {model}"));
            figures(&sandbox)
        };
        let usual = in_units(1.0, 1.0);
        for (x, y) in [(2f64.powi(990), 2f64.powi(990)), (2f64.powi(-990), 2f64.powi(-990))] {
            let scaled = in_units(x, y);
            let assert_same = |what: &str, got: f64, expected: f64| {
                assert!((got - expected).abs() < 1e-12 * (1.0 + expected.abs()), "{model}: {what} {got}, {expected}");
            };
            let fields = ["/noise_sd", "/noise_interval/1", "/validation/rmse", "/validation/response_sd"];
            let fields = fields.map(|field| (field, y)).into_iter();
            for (field, unit) in fields.chain([("/validation/r2", 1.0), ("/validation/r2_error", 1.0)]) {
                let [got, expected] =
                    [&scaled, &usual].map(|run| run.summary.pointer(field).unwrap().as_f64().unwrap());
                assert_same(field, got / unit, expected);
            }
            let score = |run: &Figures, field: &str| run.score[field].as_f64().unwrap();
            for field in ["rmse", "mae", "crps"] {
                assert_same(field, score(&scaled, field) / y, score(&usual, field));
            }
            assert_same("log density", score(&scaled, "log_density") + y.ln(), score(&usual, "log_density"));
            for (index, units) in [&[y; 7][..], &[y; 4], &[y / x, y / x, y, y]].into_iter().enumerate() {
                let both = scaled.tables[index].iter().flatten().zip(usual.tables[index].iter().flatten());
                both.zip(units.iter().cycle())
                    .for_each(|((got, expected), unit)| assert_same("a cell", got / unit, *expected));
            }
            assert_same("an exported noise_sd", scaled.export[0][3] / y, usual.export[0][3]);
        }
    }
}

/// Responses of 10^(`decades` x), give or take a factor of ten.
fn assert_takes_the_logarithm(decades: f64) {
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(0);
    let line = |_| {
        let [x, z]: [f64; 2] = rng.random();
        format!("{x},{z},{:e}\n", 10f64.powf(decades * x + rng.sample::<f64, _>(StandardNormal)))
    };
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", (0..80).map(line).fold("x,z,y\n".to_owned(), |text, line| text + &line));
    sandbox.write("new.csv", "x,z\n0.5,0.5\n");
    let warnings = sandbox.ok("fit train.csv --effort quick --device cpu").stderr;
    assert!(figures(&sandbox).summary["transform"] == "log" && !warnings.contains("Check --target"), "{warnings}");
    // The ends are 1.96 decades from the middle. Eighty rows give them to about a fifth of one.
    let row = &rows(sandbox.ok("predict run new.csv").stdout.as_bytes())[0];
    for (end, offset) in [(row.y_lower, -1.96), (row.y_upper, 1.96)] {
        assert!((end.log10() - decades / 2.0 - offset).abs() < 0.8, "{row:?}");
    }
}

#[test]
fn responses_that_fall_over_hundreds_of_decades_get_the_logarithm() {
    assert_takes_the_logarithm(-200.0);
}

#[test]
fn responses_that_rise_over_hundreds_of_decades_get_the_logarithm() {
    assert_takes_the_logarithm(250.0);
}

#[test]
fn an_input_of_many_decades_gets_its_logarithm_at_any_size() {
    let rows = numbers(table(80, 1, 0.05, 0, |x| x[0]).0.as_bytes());
    for (middle, decades) in [(-290.0, 5.0), (290.0, 5.0), (0.0, 300.0)] {
        let sandbox = Sandbox::new();
        let lines = rows.iter().map(|row| format!("{:e},{}\n", 10f64.powf(middle + decades * row[0]), row[1]));
        sandbox.write("train.csv", lines.fold("x,y\n".to_owned(), |text, line| text + &line));
        sandbox.ok(&format!("fit train.csv {QUICK} --depth 0"));
        // The noise, and four standard errors of its estimate.
        let summary = figures(&sandbox).summary;
        assert!(summary["validation"]["rmse"].as_f64().unwrap() < 0.066, "{summary}");
    }
}

#[test]
fn a_response_far_beyond_the_runs_scale_scores_its_whole_distance() {
    let sandbox = Sandbox::with_run();
    sandbox.write("test.csv", "x1,x2,y\n0,0,1e300\n");
    let score: Value = serde_json::from_str(&sandbox.ok("score run test.csv --json").stdout).unwrap();
    assert!(["rmse", "mae", "crps"].iter().all(|field| (score[field].as_f64().unwrap() / 1e300 - 1.0).abs() < 1e-12));
}
