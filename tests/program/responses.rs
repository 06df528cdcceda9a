//! Yes or no, counts, outliers, positive amounts, uneven noise and weights.

use rand::{RngExt, SeedableRng};
use rand_distr::{Distribution, Gamma, Poisson, StandardNormal};
use rand_xoshiro::Xoshiro256PlusPlus as Rng;
use serde_json::Value;

use crate::sandbox::{QUICK, Row, SHALLOW, Sandbox, numbers, rmse};

/// Writes `name` with the inputs a and b, and then the columns that `cells` gives for a. Returns each row's a.
fn write(
    sandbox: &Sandbox,
    name: &str,
    rows: usize,
    header: &str,
    cells: impl Fn(f64, &mut Rng) -> String,
) -> Vec<f64> {
    let rng = &mut Rng::seed_from_u64(rows as u64);
    let a: Vec<f64> = (0..rows).map(|_| rng.random_range(-1.0..1.0)).collect();
    let lines: String = a.iter().map(|&a| format!("{a},{},{}\n", rng.random::<f64>(), cells(a, rng))).collect();
    sandbox.write(name, format!("a,b,{header}\n{lines}"));
    a
}

/// Writes train.csv and test.csv. Returns the latter's a.
fn tables(rows: usize, header: &str, cells: impl Fn(f64, &mut Rng) -> String) -> (Sandbox, Vec<f64>) {
    let sandbox = Sandbox::new();
    write(&sandbox, "train.csv", rows, header, &cells);
    let a = write(&sandbox, "test.csv", 1000, header, &cells);
    (sandbox, a)
}

fn normal(rng: &mut Rng) -> f64 {
    rng.sample(StandardNormal)
}

fn poisson(mean: f64, rng: &mut Rng) -> f64 {
    Poisson::new(mean).unwrap().sample(rng)
}

fn probability(a: f64) -> f64 {
    1.0 / (1.0 + (-3.0 * a).exp())
}

fn fitted(sandbox: &Sandbox, flags: &str) -> (Value, Vec<Row>) {
    sandbox.ok(&format!("fit train.csv --overwrite {SHALLOW} {flags}"));
    (sandbox.summary("run"), sandbox.predict("run test.csv"))
}

fn score(sandbox: &Sandbox, field: &str) -> f64 {
    serde_json::from_str::<Value>(&sandbox.ok("score run test.csv --json").stdout).unwrap()[field].as_f64().unwrap()
}

fn of(a: &[f64], function: impl Fn(f64) -> f64) -> Vec<f64> {
    a.iter().copied().map(function).collect()
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    1.0 / values.len() as f64 * values.sum::<f64>()
}

/// The joint draws and the slopes are those of the predicted mean.
fn assert_draws_and_slopes_follow(sandbox: &Sandbox) {
    sandbox.write("near.csv", "a,b\n0.19,0.5\n0.2,0.5\n0.21,0.5\n");
    let rows = sandbox.predict("run near.csv --all-draws --draws-out draws.csv --gradients-out slopes.csv");
    let draws = mean(numbers(&sandbox.read("draws.csv")).swap_remove(1).into_iter());
    assert!((draws - rows[1].mean).abs() < 0.2 * rows[1].sd, "{draws} against {:?}", rows[1]);
    let slope = numbers(&sandbox.read("slopes.csv"))[1][0];
    assert!((slope / ((rows[2].mean - rows[0].mean) / 0.02) - 1.0).abs() < 0.02, "{slope} against {rows:?}");
}

#[test]
fn two_texts_are_a_yes_or_no() {
    let (sandbox, a) =
        tables(600, "y", |a, rng| if rng.random_bool(probability(a)) { "sick" } else { "healthy" }.into());
    let (summary, rows) = fitted(&sandbox, "");
    assert_eq!([&summary["likelihood"], &summary["event"]], ["bernoulli", "sick"]);
    assert!(rmse(&rows, &of(&a, probability)) < 0.06);
    assert!(rows.iter().all(|row| 0.0 < row.lower
        && row.upper < 1.0
        && [row.y_lower, row.y_upper].iter().all(|end| end.fract() == 0.0)));
    // For a yes or no, the CRPS is the Brier score.
    assert!((score(&sandbox, "crps") - score(&sandbox, "rmse").powi(2)).abs() < 1e-9);
    // The true probabilities have an AUC of 0.86.
    assert!(
        [score(&sandbox, "auc"), summary["validation"]["auc"].as_f64().unwrap()]
            .iter()
            .all(|auc| (auc - 0.86).abs() < 0.05)
    );
    assert_draws_and_slopes_follow(&sandbox);
    sandbox.ok("report run --out page.html");
    let page = String::from_utf8(sandbox.read("page.html")).unwrap();
    assert!(page.contains("the calibration of the probabilities") && page.contains("AUC"));

    let (summary, rows) = fitted(&sandbox, "--event healthy");
    assert_eq!(summary["event"], "healthy");
    assert!(rmse(&rows, &of(&a, |a| probability(-a))) < 0.06 && score(&sandbox, "auc") > 0.8);
    assert_eq!(fitted(&sandbox, "--plain").0["likelihood"], "gaussian");
}

#[test]
fn two_numbers_keep_their_units_unless_a_probability_is_asked_for() {
    let (sandbox, a) = tables(400, "y", |a, rng| if rng.random_bool(probability(a)) { "7" } else { "3" }.into());
    let (summary, rows) = fitted(&sandbox, "");
    assert!(summary["likelihood"] == "bernoulli" && rmse(&rows, &of(&a, |a| 3.0 + 4.0 * probability(a))) < 0.3);
    assert!(rows.iter().all(|row| [row.y_lower, row.y_upper].iter().all(|end| [3.0, 7.0].contains(end))));
    assert!(rmse(&fitted(&sandbox, "--likelihood bernoulli").1, &of(&a, probability)) < 0.075);
}

#[test]
fn separated_classes_and_rare_events_get_sensible_probabilities() {
    let (sandbox, a) = tables(200, "y", |a, _| u8::from(a > 0.0).to_string());
    for (row, a) in fitted(&sandbox, "").1.iter().zip(a).filter(|(_, a)| a.abs() > 0.2) {
        assert!((row.mean - f64::from(u8::from(a > 0.0))).abs() < 0.05 && row.sd.is_finite(), "{row:?} at {a}");
    }
    let (sandbox, _) = tables(1500, "y", |_, rng| u8::from(rng.random_bool(0.01)).to_string());
    assert!(fitted(&sandbox, "").1.iter().all(|row| (0.002..0.04).contains(&row.mean) && row.y_lower == 0.0));
}

#[test]
fn counts_are_poisson_or_negative_binomial_as_they_vary() {
    let rate = |a: f64| (0.5 + 1.5 * a).exp();
    for (dispersion, likelihood) in [(1e-6, "poisson"), (0.7, "negative-binomial")] {
        let factors = Gamma::new(1.0 / dispersion, dispersion).unwrap();
        let (sandbox, a) = tables(500, "y", |a, rng| poisson(rate(a) * factors.sample(rng), rng).to_string());
        let (summary, rows) = fitted(&sandbox, "");
        assert_eq!(summary["likelihood"], likelihood, "{}", summary["response_model"]);
        assert!(rmse(&rows, &of(&a, rate)) < 0.6 && score(&sandbox, "coverage") > 0.95);
        assert!(rows.iter().all(|row| row.lower > 0.0 && row.y_lower >= 0.0 && row.y_upper.fract() == 0.0));
        assert_draws_and_slopes_follow(&sandbox);
        sandbox.ok("export run --out all.csv --overwrite");
        assert_eq!(String::from_utf8(sandbox.read("all.csv")).unwrap().contains("dispersion"), dispersion > 0.1);
        sandbox.write("odd.csv", "a,b,y\n0,0.5,2\n0,0.5,-1\n0,0.5,1.5\n");
        let odd: Value = serde_json::from_str(&sandbox.ok("score run odd.csv --json").stdout).unwrap();
        assert!(odd["ruled_out"] == 2 && (-2.2..-1.2).contains(&odd["log_density"].as_f64().unwrap()), "{odd}");
    }
}

#[test]
fn an_offset_is_an_exposure_and_its_logarithm_has_a_flag_of_its_own() {
    let (sandbox, _) = tables(400, "time,log,y", |a, rng| {
        let time: f64 = rng.random_range(0.5..20.0);
        format!("{time},{},{}", time.ln(), poisson(time * a.exp(), rng))
    });
    let test = numbers(&sandbox.read("test.csv"));
    let expected: Vec<f64> = test.iter().map(|row| row[2] * row[0].exp()).collect();
    sandbox.write("bare.csv", "a,b\n0.5,0.5\n");
    for (flags, words) in [
        ("--offset time --ignore log", "with exposures"),
        ("--log-offset log --ignore time", "logarithms of exposures"),
    ] {
        let (summary, rows) = fitted(&sandbox, flags);
        assert!(
            summary["response_model"].as_str().unwrap().contains(words)
                && summary["inputs"].as_array().unwrap().len() == 2
        );
        assert!(rmse(&rows, &expected) < 0.8);
        assert!((sandbox.predict("run bare.csv")[0].mean / 0.5f64.exp() - 1.0).abs() < 0.08);
        assert!(sandbox.ok("predict run bare.csv").stderr.contains("an exposure of 1"));
    }
    sandbox.refuses("fit train.csv --overwrite --offset log", &["\"log\"", "--log-offset"]);
    // These counts grow faster than their exposures, as they would under logarithms.
    let (sandbox, _) = tables(200, "years,y", |a, rng| {
        let years = 3.0 + 2.0 * a;
        format!("{years},{}", poisson(years * (1.0 + a).exp(), rng))
    });
    sandbox.ok(&format!("fit train.csv --overwrite {QUICK} --offset years"));
    sandbox.write("new.csv", "a,b,years\n0,0,1\n0,0,5\n");
    let rows = sandbox.predict("run new.csv");
    assert!((rows[1].mean / rows[0].mean - 5.0).abs() < 1e-9, "{rows:?}");
}

#[test]
fn a_gross_error_is_named_and_spoils_nothing() {
    let (sandbox, a) = tables(200, "y", |a, rng| (2.0 + (3.0 * a).sin() + 0.05 * normal(rng)).to_string());
    assert_eq!(fitted(&sandbox, "").0["likelihood"], "gaussian");
    let clean = String::from_utf8(sandbox.read("train.csv")).unwrap();
    for (rows, factor) in [(&[37][..], "e3"), (&[37], "e300"), (&[37, 50, 51, 90, 120, 160, 199], "e1")] {
        let line = |(row, line): (usize, &str)| format!("{line}{}\n", if rows.contains(&row) { factor } else { "" });
        sandbox.write("train.csv", clean.lines().enumerate().map(line).collect::<String>());
        let (summary, predictions) = fitted(&sandbox, "");
        let mut named: Vec<_> =
            summary["outliers"].as_array().unwrap().iter().map(|each| each["row"].as_u64().unwrap() as usize).collect();
        named.sort_unstable();
        assert_eq!((&summary["likelihood"], &named[..]), (&Value::from("student"), rows));
        assert!(rmse(&predictions, &of(&a, |a| 2.0 + (3.0 * a).sin())) < 0.025);
        // The reported error holds the gross one too.
        assert!(summary["validation"]["rmse"].as_f64().unwrap() > 1.0, "{summary}");
        assert!(summary["warnings"].to_string().contains("little weight to outliers: row"));
    }
}

#[test]
fn amounts_come_back_in_their_own_units() {
    const SD: f64 = 0.6;
    let (sandbox, a) = tables(500, "y", |a, rng| (5.0 + 2.0 * a + SD * normal(rng)).exp().to_string());
    let (summary, rows) = fitted(&sandbox, "");
    assert_eq!(summary["transform"], "log");
    let ratio = |figure: fn(&Row) -> f64| {
        mean(rows.iter().zip(&a).map(|(row, a)| figure(row) / (5.0 + 2.0 * a + SD * SD / 2.0).exp()))
    };
    // The median would be lower by a sixth.
    assert!(
        (ratio(|row| row.mean) - 1.0).abs() < 0.08
            && (ratio(|row| row.y_sd) / (SD * SD).exp_m1().sqrt() - 1.0).abs() < 0.15
    );
    let entropy =
        5.0 + 2.0 * mean(a.iter().copied()) + (SD * (std::f64::consts::TAU * std::f64::consts::E).sqrt()).ln();
    for log_density in [score(&sandbox, "log_density"), summary["validation"]["log_density"].as_f64().unwrap()] {
        assert!((log_density + entropy).abs() < 0.2, "{log_density} against {entropy}");
    }
    assert!((score(&sandbox, "coverage") - 0.95).abs() < 0.03);
    assert_draws_and_slopes_follow(&sandbox);

    let (sandbox, _) = tables(500, "w,y", |a, rng| format!("1000,{}", (a + (0.7 + 0.5 * a) * normal(rng)).exp()));
    fitted(&sandbox, "--transform log --noise varying --weights w");
    assert_draws_and_slopes_follow(&sandbox);
    let mean = sandbox.predict("run near.csv")[1].mean;
    assert!((mean.ln() - 0.52).abs() < 0.2, "{mean}");
}

#[test]
fn intervals_follow_noise_that_varies_or_is_known() {
    let sd = |a: f64| 0.2 * (1.5 * a).exp();
    let (sandbox, a) =
        tables(500, "sd,w,y", |a, rng| format!("{},{},{}", sd(a), (0.5 / sd(a)).powi(2), a + sd(a) * normal(rng)));
    sandbox.write("bare.csv", "a,b,sd,w\n0,0.5,,\n");
    for (flags, off, usual) in [
        ("--ignore sd,w", 0.2, sd(0.0)),
        ("--ignore w --noise-column sd", 0.03, 0.2 * (3f64.sinh() / 3.0).sqrt()),
        ("--ignore sd --weights w", 0.1, 0.5),
        ("--ignore sd --weights w --noise 0.5", 0.03, 0.5),
        ("--ignore sd --weights w --local yes", 0.15, 0.5),
        ("--ignore sd --weights w --likelihood student", 0.25, 0.58),
    ] {
        let (summary, rows) = fitted(&sandbox, flags);
        assert_eq!(summary["varying_noise"], flags == "--ignore sd,w", "{flags}");
        let error = mean(rows.iter().zip(&a).map(|(row, &a)| (row.y_sd / sd(a)).ln().abs()));
        assert!(error < off && (score(&sandbox, "coverage") - 0.95).abs() < 0.035, "{flags}: {error}");
        assert!((sandbox.predict("run bare.csv")[0].y_sd / usual - 1.0).abs() < 0.2, "{flags}");
    }
}

#[test]
fn a_run_of_any_likelihood_is_extended_copied_and_merged() {
    let (sandbox, _) =
        tables(60, "w,y", |a, rng| format!("{},{}", rng.random_range(0..4), 1.0 + poisson(3.0 * a.exp(), rng)));
    for flags in ["--likelihood student --noise varying", "--likelihood negative-binomial", "--transform log"] {
        let fit = format!(
            "fit train.csv --overwrite --weights w {flags} --depth 1 --warmup 10 --chains 2 --knots 8 --device cpu"
        );
        sandbox.ok(&format!("{fit} --draws 12 --out whole"));
        sandbox.ok(&format!("{fit} --draws 6"));
        sandbox.ok("resume run --draws 12");
        assert!(sandbox.read("run/states.f64") == sandbox.read("whole/states.f64"), "{flags}");
        sandbox.ok(
            "fit train.csv --overwrite --like run --seed 1 --warmup 10 --draws 12 --chains 2 --device cpu --out other",
        );
        sandbox.ok("merge run other --out both --overwrite");
        assert_eq!(sandbox.summary("both")["response_model"], sandbox.summary("run")["response_model"]);
        assert!(sandbox.predict("both test.csv").iter().all(|row| row.mean.is_finite() && row.y_lower < row.y_upper));
    }
}

#[test]
fn a_response_that_does_not_suit_its_flags_is_refused_with_its_place() {
    let sandbox = Sandbox::new();
    for (cells, flags, words) in [
        (["1,2", "1,-1", "1,0"], "--ignore w --likelihood poisson", &["row 2", "\"y\"", "negative"][..]),
        (["1,2", "1,1", "1,0.5"], "--ignore w --likelihood negative-binomial", &["row 3", "0.5", "whole number"]),
        (["1,2", "-3,1", "1,0"], "--weights w", &["line 3", "\"w\"", "negative"]),
        (["1,2", ",1", "1,0"], "--weights w", &["line 3", "\"w\"", "missing"]),
        (["0,2", "0,1", "1,0"], "--weights w", &["2 of 3 rows have the weight 0"]),
        (["1,2", "0,1", "1,0"], "--noise-column w", &["line 3", "above 0"]),
        (["1,2", "0,1", "1,0"], "--offset w", &["row 2", "exposure"]),
        (["1,2", "1,1", "1,0"], "--offset w --likelihood gaussian", &["--offset is for counts"]),
        (["1,2", "1,1", "1,0"], "--target y --weights y", &["--weights", "the response"]),
        (["1,2", "1,1", "1,0"], "--ignore w --transform log", &["row 3", "not above 0"]),
        (["1,2", "1,1", "1,0"], "--ignore w --likelihood bernoulli", &["more than two levels"]),
        (["1,1", "1,1", "1,1"], "--ignore w --likelihood bernoulli", &["only one level"]),
        (["1,ill", "1,ill", "1,ill"], "--ignore w", &["only one level", "ill"]),
        (["1,ill", "1,well", "1,dead"], "--ignore w", &["no class", "identifier"]),
        (["1,ill", "1,well", "1,ill"], "--ignore w --event sick", &["no level \"sick\"", "\"ill\" and \"well\""]),
        (["1,ill", "1,well", "1,ill"], "--ignore w --likelihood poisson", &["two texts"]),
        (["1,2", "1,1", "1,3"], "--likelihood student --transform log", &["--transform log", "student"]),
        (["1,2", "1,1", "1,3"], "--likelihood poisson --noise 0.1", &["--noise", "poisson"]),
    ] {
        sandbox.write("train.csv", format!("x,w,y\n0,{}\n1,{}\n2,{}\n", cells[0], cells[1], cells[2]));
        sandbox.refuses(&format!("fit train.csv {QUICK} {flags}"), words);
    }
}
