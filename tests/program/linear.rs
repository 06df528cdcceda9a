//! The linear part: lines that go on, random intercepts, and rows after the last time.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;

use crate::sandbox::{Row, Sandbox, numbers, rmse, table};

const FIT: &str = "fit train.csv --effort quick --device cpu --overwrite";

fn normals(seed: u64) -> impl FnMut() -> f64 {
    let mut rng = rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(seed);
    move || rng.sample(StandardNormal)
}

fn lines(header: &str, rows: impl Iterator<Item = String>) -> String {
    rows.fold(format!("{header}\n"), |text, row| text + &row + "\n")
}

fn covered(rows: &[Row], truth: &[f64]) -> f64 {
    rows.iter().zip(truth).filter(|(row, f)| (row.lower..=row.upper).contains(f)).count() as f64 / truth.len() as f64
}

#[test]
fn a_line_goes_on_in_an_ensemble_in_one_posterior_and_without_noise() {
    for (rows, noise) in [(80, 0.1), (20, 0.1), (12, 0.0)] {
        let sandbox = Sandbox::new();
        sandbox.write("train.csv", table(rows, 1, noise, 0, |x| 3.0 + 2.0 * x[0]).0);
        sandbox.write("new.csv", "x1\n3\n-3\n");
        sandbox.ok(FIT);
        let printed = sandbox.details("run");
        let far = sandbox.predict("run new.csv --gradients-out slopes.csv");
        assert!(rmse(&far, &[9.0, -3.0]) < 0.4 && covered(&far, &[9.0, -3.0]) == 1.0, "{rows} rows: {far:?}");
        assert!((numbers(&sandbox.read("slopes.csv"))[0][0] - 2.0).abs() < 0.15);
        let input = &sandbox.summary("run")["inputs"][0];
        assert!(
            (input["linear"]["trend"]["mean"].as_f64().unwrap() - 2.0).abs() < 0.15
                && input["importance"].as_f64() > Some(0.8),
            "{input}"
        );
        assert!(printed.contains("x1 has a trend of "), "{printed}");
    }
}

#[test]
fn a_plane_in_skewed_inputs_stays_a_plane() {
    for rows in [24, 60] {
        let (sandbox, mut normal) = (Sandbox::new(), normals(0));
        let x: Vec<[f64; 4]> = (0..rows + 50).map(|_| [(); 4].map(|()| normal().exp())).collect();
        let f: Vec<f64> = x.iter().map(|x| x.iter().sum()).collect();
        let mut row = |row: usize| format!("{},{}", x[row].map(|x| x.to_string()).join(","), f[row] + 0.1 * normal());
        sandbox.write("train.csv", lines("a,b,c,d,y", (0..rows).map(&mut row)));
        sandbox.write("new.csv", lines("a,b,c,d,y", (rows..rows + 50).map(row)));
        sandbox.ok(FIT);
        // Least squares has an error of about 0.1 √(5/19) on 24 rows, and more at the new rows' far values.
        assert!(rmse(&sandbox.predict("run new.csv"), &f[rows..]) < 0.15, "{rows} rows");
    }
}

#[test]
fn a_fit_that_levels_off_has_the_line_within_its_interval() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(80, 1, 0.1, 0, |x| 3.0 + 2.0 * x[0]).0);
    sandbox.write("new.csv", "x1\n3\n30\n");
    sandbox.ok(&format!("{FIT} --linear no"));
    let far = sandbox.predict("run new.csv");
    assert!(far[1].mean < 7.0 && covered(&far, &[9.0, 63.0]) == 1.0, "{far:?}");
}

#[test]
fn many_levels_get_honest_intercepts_and_a_new_one_the_spread_between_them() {
    let (sandbox, mut normal) = (Sandbox::new(), normals(0));
    let effects: Vec<f64> = (0..80).map(|_| normal()).collect();
    let f = |row: usize| effects[row % 80] + 3.0 * (row % 7) as f64 / 7.0;
    let row = |row: usize| format!("{},s{},{}", (row % 7) as f64 / 7.0, row % 80, f(row) + 0.3 * normal());
    sandbox.write("train.csv", lines("a,site,y", (0..400).map(row)));
    sandbox.write("new.csv", "a,site\n0.5,elsewhere\n");
    sandbox.ok(FIT);
    let (rows, truth) = (sandbox.predict("run train.csv"), Vec::from_iter((0..400).map(f)));
    // The mean of five rows has an error of 0.13.
    assert!(
        rmse(&rows, &truth) < 0.18 && covered(&rows, &truth) > 0.85,
        "{} {}",
        rmse(&rows, &truth),
        covered(&rows, &truth)
    );
    let (new, summary) = (&sandbox.predict("run new.csv")[0], sandbox.summary("run"));
    let spread = summary["inputs"][1]["linear"]["level_sd"].as_f64().unwrap();
    assert!((0.75..1.3).contains(&spread) && (new.sd / spread - 1.0).abs() < 0.3, "{new:?} {spread}");
    assert!((summary["noise_sd"].as_f64().unwrap() - 0.3).abs() < 0.05, "{summary}");
}

#[test]
fn a_series_is_forecast_with_seasons_that_grow_and_its_draws_and_report_follow() {
    let (sandbox, mut normal) = (Sandbox::new(), normals(1));
    let f = |month: usize| 100.0 * (0.02 * month as f64 + if month % 12 == 11 { 0.3 } else { 0.0 }).exp();
    let mut row =
        |month: usize| format!("{}-{:02}-01,{}", 2015 + month / 12, 1 + month % 12, f(month) * (0.02 * normal()).exp());
    sandbox.write("train.csv", lines("date,y", (0..72).map(&mut row)));
    sandbox.write("new.csv", lines("date,y", (72..84).map(row)));
    assert!(sandbox.ok(FIT).stdout.contains("this fit, ahead"));
    let (rows, truth) =
        (sandbox.predict("run new.csv --draws-out draws.csv --draws 400"), Vec::from_iter((72..84).map(f)));
    // The last year again would be off by 100.
    assert!(rmse(&rows, &truth) < 20.0 && covered(&rows, &truth) > 0.8, "{rows:?}");
    for (row, draws) in rows.iter().zip(numbers(&sandbox.read("draws.csv"))) {
        let sd = (draws.iter().map(|draw| (draw - row.mean).powi(2)).sum::<f64>() / draws.len() as f64).sqrt();
        assert!((sd / row.sd - 1.0).abs() < 0.25, "{sd} {row:?}");
    }
    let summary = sandbox.summary("run");
    assert_eq!(summary["validation"]["ahead"]["rows"], 21);
    let ahead = summary["members"].as_array().unwrap().iter().map(|own| own["weight_ahead"].as_f64().unwrap());
    assert!((ahead.sum::<f64>() - 1.0).abs() < 1e-9);
    sandbox.ok("report run --out page.html");
    assert!(String::from_utf8(sandbox.read("page.html")).unwrap().contains("The forecast"));
}

#[test]
fn a_named_time_keeps_the_level_that_it_has_jumped_to() {
    let (sandbox, mut normal) = (Sandbox::new(), normals(2));
    let row = |id: usize| format!("{id},{},{}", ["a", "b"][id % 2], if id < 60 { 0.0 } else { 40.0 } + normal());
    sandbox.write("train.csv", lines("id,kind,y", (1..=100).map(row)));
    sandbox.write("new.csv", "id,kind\n101,a\n120,b\n");
    sandbox.ok(&format!("{FIT} --time id"));
    let rows = sandbox.predict("run new.csv");
    assert!(rmse(&rows, &[40.0; 2]) < 3.0 && rows[1].sd > rows[0].sd, "{rows:?}");
    sandbox.refuses(&format!("{FIT} --time kind"), &["--time", "\"kind\"", "neither numbers nor dates"]);
    sandbox.refuses(&format!("{FIT} --time y"), &["--time", "not among the inputs"]);
    sandbox.refuses(&format!("{FIT} --linear yes --scale none"), &["--linear yes", "--scale none"]);
}

/// No checkpoint holds the linear part, so it has to come out the same each time.
#[test]
fn one_posterior_with_a_linear_part_is_extended_and_merged_under_that_same_part() {
    let (sandbox, mut normal) = (Sandbox::new(), normals(3));
    let row = |row: usize| format!("{},s{},{}", normal(), row % 60, (row % 60 / 10 + row % 3) as f64);
    sandbox.write("train.csv", lines("a,site,y", (0..240).map(row)));
    let lengths = "--warmup 10 --chains 2 --device cpu";
    let fit = format!("fit train.csv {lengths} --linear yes --likelihood poisson --depth 0 --knots 8");
    sandbox.ok(&format!("{fit} --draws 12 --out whole"));
    sandbox.ok(&format!("{fit} --draws 6 --out part"));
    sandbox.ok("resume part --draws 12");
    assert_eq!(sandbox.predict("part train.csv"), sandbox.predict("whole train.csv"));
    sandbox.ok(&format!("fit train.csv {lengths} --draws 12 --like whole --seed 1 --out other"));
    sandbox.ok("merge whole other --out both");
    assert!(sandbox.summary("both")["flags"].as_str().unwrap().contains("--linear yes"));
}

#[test]
fn a_mistyped_year_does_not_flatten_a_forecast_and_later_rows_move_its_start() {
    let (sandbox, mut normal) = (Sandbox::new(), normals(4));
    let f = |month: usize| month as f64 + if month < 124 { 0.0 } else { 30.0 };
    let mut row = |month: usize| {
        format!(
            "{}-{:02}-01,{}",
            if month == 50 { 2091 } else { 2015 + month / 12 },
            1 + month % 12,
            f(month) + normal()
        )
    };
    sandbox.write("train.csv", lines("date,y", (0..120).map(&mut row)));
    sandbox.write("more.csv", lines("date,y", (120..132).map(&mut row)));
    sandbox.write("new.csv", lines("date,y", [138].into_iter().map(row)));
    sandbox.ok(FIT);
    assert!(rmse(&sandbox.predict("run new.csv"), &[138.0]) < 5.0, "{:?}", sandbox.predict("run new.csv"));
    sandbox.ok("update run more.csv --out later");
    assert!(rmse(&sandbox.predict("later new.csv"), &[168.0]) < 8.0, "{:?}", sandbox.predict("later new.csv"));
    let [before, after] = ["run", "later"].map(|run| sandbox.summary(run)["validation"].clone());
    assert_eq!(
        (&after["rows"], after["ahead"]["rows"].as_u64()),
        (&before["rows"], before["ahead"]["rows"].as_u64().map(|rows| rows + 12))
    );
}
