//! The whole predictive law: quantiles, draws of new observations, and the range that amounts and shares keep to.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::sandbox::{Sandbox, numbers};

const DRAWS: usize = 2000;

/// Fits `y` of an input and a normal score. Returns the predictions at three inputs, with two quantiles and `p_above`, and the draws of y.
fn fitted(y: impl Fn(f64, f64) -> f64, above: f64) -> (Sandbox, [Vec<Vec<f64>>; 2]) {
    let (sandbox, mut rng) = (Sandbox::new(), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0));
    let row =
        |row: u32| format!("{},{}\n", f64::from(row) / 200.0, y(f64::from(row) / 200.0, rng.sample(StandardNormal)));
    sandbox.write("train.csv", "x,y\n".to_owned() + &String::from_iter((0..200).map(row)));
    sandbox.write("new.csv", "x\n0.02\n0.5\n0.98\n");
    sandbox.ok("fit train.csv --effort quick --device cpu");
    let flags = format!("--quantiles 0.1,0.9 --above {above} --draws-out y.csv --draws-of y --draws {DRAWS}");
    let printed = sandbox.ok(&format!("predict run new.csv {flags}")).stdout;
    assert!(printed.starts_with("mean,sd,lower,upper,y_sd,y_lower,y_upper,q0.1,q0.9,p_above\n"));
    let tables = [numbers(printed.as_bytes()), numbers(&sandbox.read("y.csv"))];
    // Four standard errors of a share of the draws, at the most.
    let tolerance = 4.0 * 0.5 / (DRAWS as f64).sqrt();
    for (row, draws) in tables[0].iter().zip(&tables[1]) {
        let share = |holds: &dyn Fn(f64) -> bool| draws.iter().filter(|&&y| holds(y)).count() as f64 / DRAWS as f64;
        for (end, level) in [(row[7], 0.1), (row[8], 0.9)] {
            assert!(share(&|y| y < end) < level + tolerance && share(&|y| y <= end) > level - tolerance, "{row:?}");
        }
        assert!((share(&|y| y > above) - row[9]).abs() < tolerance, "{row:?}");
    }
    (sandbox, tables)
}

#[test]
fn amounts_with_zeros_get_no_negative_figure() {
    let (_, tables) = fitted(|x, z| (4.0 * x - 1.0 + 0.5 * z).max(0.0), 0.0);
    assert!(tables.iter().flatten().flatten().all(|&figure| figure >= 0.0));
    assert!(tables[0][0][7] == 0.0 && tables[0][2][9] > 0.99, "{:?}", tables[0]);
}

#[test]
fn shares_take_their_log_odds_and_stay_between_their_ends() {
    let (sandbox, tables) = fitted(|x, z| 1.0 / (1.0 + (5.0 - 10.0 * x - 0.5 * z).exp()), 0.5);
    assert!(sandbox.details("run").contains(", log odds"));
    assert!(tables.iter().flatten().flatten().all(|figure| (0.0..=1.0).contains(figure)));
    // At the middle the quantiles' log odds are ±1.28 × 0.5, to about a tenth of that sd for each of the mean and the sd.
    assert!((tables[0][1][7] - 0.345).abs() < 0.05 && (tables[0][1][8] - 0.655).abs() < 0.05, "{:?}", tables[0]);
    sandbox.refuses("predict run new.csv --quantiles 90", &["--quantiles", "90"]);
}

#[test]
fn draws_of_counts_are_whole() {
    let (_, [_, draws]) = fitted(|x, z| (2.0 * x + 0.6 * z).exp().floor(), 2.0);
    assert!(draws.iter().flatten().all(|&y| y >= 0.0 && y.fract() == 0.0));
}

#[test]
fn a_hurdle_gives_zeros_their_probability_and_the_others_their_logarithm() {
    // The score's third decimal is as good as another random number. A row is 0 with the probability 0.8 − 0.6 x.
    let amount =
        |x: f64, z: f64| if (1e3 * z).rem_euclid(1.0) < 0.8 - 0.6 * x { 0.0 } else { (3.0 + 2.0 * x + 0.2 * z).exp() };
    let (sandbox, [predicted, draws]) = fitted(amount, 0.0);
    let summary = sandbox.summary("run");
    let hurdle = summary["members"].as_array().unwrap().last().unwrap();
    assert!(hurdle["weight"].as_f64().unwrap() > 0.5 && hurdle["recipe"] == "a hurdle: y = 0, y > 0", "{hurdle}");
    // Of 200 rows, the probability at the middle has a standard error of 0.035, and the mean 7%.
    let middle = &predicted[1];
    assert!((middle[9] - 0.5).abs() < 0.12 && (middle[0] / (0.5 * 4.02f64.exp()) - 1.0).abs() < 0.25, "{middle:?}");
    assert!(middle[2] < middle[0] && middle[0] < middle[3] && middle[5] == 0.0);
    let small = draws[1].iter().filter(|&&y| 0.0 < y && y < 20.0).count();
    assert!(small < DRAWS / 10 && draws.iter().flatten().all(|&y| y >= 0.0), "{small}");

    sandbox.write("near.csv", "x\n0.499\n0.5\n0.501\n");
    let near = numbers(
        sandbox.ok("predict run near.csv --gradients-out slopes.csv --draws-out f.csv --draws 400").stdout.as_bytes(),
    );
    let slope = numbers(&sandbox.read("slopes.csv"))[1][0];
    assert!((slope / ((near[2][0] - near[0][0]) / 0.002) - 1.0).abs() < 0.05, "{slope}, {near:?}");
    let mean = numbers(&sandbox.read("f.csv"))[1].iter().sum::<f64>() / 400.0;
    assert!((mean - near[1][0]).abs() < 0.5 * near[1][1], "{mean}, {near:?}");

    sandbox.write("more.csv", "x,y\n0.3,0\n0.7,80.5\n");
    sandbox.ok("fit train.csv --effort quick --device cpu --seed 1 --out other");
    for command in ["update run more.csv --out longer", "merge run other --out both", "resume other --draws 12"] {
        sandbox.ok(command);
    }
    for run in ["longer", "both", "other"] {
        assert_eq!(sandbox.summary(run)["hurdle"].as_array().map(Vec::len), Some(2), "{run}");
    }
    for command in [
        "score run train.csv",
        "report run",
        "export run --out draws.csv",
        "compare run both",
        "suggest run --goal max",
    ] {
        sandbox.ok(command);
    }
}

#[test]
fn shares_may_lie_at_both_ends() {
    let (_, tables) = fitted(|x, z| (1.6 * x - 0.3 + 0.1 * z).clamp(0.0, 1.0), 0.5);
    assert!(tables.iter().flatten().flatten().all(|figure| (0.0..=1.0).contains(figure)));
    assert!(tables[0][0][7] == 0.0 && tables[0][2][8] == 1.0, "{:?}", tables[0]);
}
