//! `suggest` in a laboratory: noise, failed runs and constraints.

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_xoshiro::Xoshiro256PlusPlus;

use crate::sandbox::{Sandbox, numbers};

/// A quick fit of random rows of a, b and c in [0, 1]. `cells` gives a row's responses from those and a normal score.
fn fitted(rows: usize, responses: &str, cells: impl Fn([f64; 3], f64) -> String) -> Sandbox {
    let (sandbox, mut rng) = (Sandbox::new(), Xoshiro256PlusPlus::seed_from_u64(0));
    let row = |_| {
        let x @ [a, b, c]: [f64; 3] = rng.random();
        format!("{a},{b},{c},{}\n", cells(x, rng.sample(StandardNormal)))
    };
    sandbox.write("train.csv", format!("a,b,c,{responses}\n") + &String::from_iter((0..rows).map(row)));
    sandbox.ok(&format!("fit train.csv --target {responses} --effort quick --device cpu"));
    sandbox
}

fn suggested(sandbox: &Sandbox, arguments: &str) -> Vec<Vec<f64>> {
    numbers(sandbox.ok(&format!("suggest {arguments}")).stdout.as_bytes())
}

#[test]
fn a_batch_repeats_no_row_and_the_best_row_is_not_the_lucky_one() {
    let sandbox = Sandbox::new();
    let row = |row: u32| {
        let x = f64::from(row) / 24.0;
        format!(
            "{x},{}\n",
            if row == 20 { 0.45 } else { -4.0 * (x - 0.3).powi(2) + 0.3 * (7.0 * f64::from(row * row)).sin() }
        )
    };
    sandbox.write("train.csv", "x,y\n".to_owned() + &String::from_iter((0..25).map(row)));
    sandbox.ok("fit train.csv --effort quick --device cpu");
    let printed = sandbox.ok("suggest run --goal max --count 4");
    let best: f64 = printed.stderr.split_once(": x=").unwrap().1.trim().parse().unwrap();
    assert!((best - 0.3).abs() < 0.25, "{}", printed.stderr);
    let rows = numbers(printed.stdout.as_bytes());
    assert!((1..4).all(|row| rows[..row].iter().all(|other| other[0] != rows[row][0])), "{rows:?}");
    sandbox.ok("report run --out page.html");
    assert!(String::from_utf8(sandbox.read("page.html")).unwrap().contains("The best so far"));
}

#[test]
fn a_row_is_run_again_only_once_replicates_have_differed_or_no_other_is_left() {
    let sandbox = Sandbox::new();
    let row = |n: i32| format!("{n},{}\n", 0.02 * f64::from(n - 4).powi(2) + (7.0 * f64::from(n * n)).sin() / 3.0);
    let table = "n,y\n".to_owned() + &String::from_iter((0..20).map(row));
    let next = |table: &str, bounds: &str| {
        sandbox.write("train.csv", table);
        sandbox.ok("fit train.csv --effort quick --noise constant --device cpu --overwrite");
        suggested(&sandbox, &format!("run --goal min --bounds n={bounds}"))[0][0]
    };
    assert_eq!(next(&table, "0..20"), 20.0);
    assert!(next(&table, "0..19") < 20.0 && next(&(table + "3,0.5\n"), "0..20") < 10.0);
}

#[test]
fn the_search_stays_nearer_to_a_success_than_to_a_failure() {
    let sandbox = Sandbox::new();
    let worked =
        (0..=10).map(|row| format!("{},{}\n", f64::from(row) / 20.0, f64::from(20 - row) + 0.1 * f64::from(row % 2)));
    sandbox.write("train.csv", "x,y\n".to_owned() + &String::from_iter(worked) + "0.56,\n1,\n");
    sandbox.ok("fit train.csv --effort quick --device cpu");
    let x = suggested(&sandbox, "run --goal min --bounds x=0.0..1.0")[0][0];
    assert!((0.45..0.53).contains(&x), "{x}");
}

#[test]
fn an_empty_response_or_a_penalty_keeps_the_search_from_where_runs_fail() {
    for failure in ["", "1e9"] {
        let cells = |[a, b, _]: [f64; 3], z: f64| {
            if a > 0.6 { failure.to_owned() } else { (0.02 * z + (b - 0.5).powi(2) - a).to_string() }
        };
        let sandbox = fitted(40, "y", cells);
        sandbox.write("more.csv", format!("a,b,c,y\n0.99,0.5,0.5,{failure}\n"));
        sandbox.ok("update run more.csv --out longer");
        let count = |run: &str| {
            let notes = sandbox.ok(&format!("suggest {run} --goal min")).stderr;
            notes.split_once(" runs failed").unwrap().0.rsplit(' ').nth(2).unwrap().parse::<usize>().unwrap()
        };
        assert_eq!(count("longer"), count("run") + 1);
        let rows = suggested(&sandbox, "longer --goal min --count 2 --bounds a=0.0..1.0");
        assert!(rows.iter().all(|row| (0.45..0.75).contains(&row[0]) && row[4].abs() < 1.0), "{failure:?}: {rows:?}");
    }
}

#[test]
fn every_suggestion_satisfies_random_constraints() {
    let sandbox = fitted(16, "y", |[a, b, c], z| (a + b + c + 0.1 * z).to_string());
    let rng = &mut Xoshiro256PlusPlus::seed_from_u64(1);
    for goal in ["min", "max", "learn", "max", "contour=1.5", "min"] {
        let inside = [rng.random::<f64>(), rng.random(), 0.5];
        let sides: [[f64; 3]; 2] = std::array::from_fn(|_| std::array::from_fn(|_| rng.random_range(0.5..3.0)));
        let sum = |side: usize, row: &[f64]| sides[side].iter().zip(row).map(|(own, x)| own * x).sum::<f64>();
        let [first, second] = sides.map(|[a, b, c]| format!("{a}*a+{b}*b+{c}*c"));
        let [level, most] = [sum(0, &inside), sum(1, &inside) + 0.05];
        let bounds = "a=0.0..1.0,b=0.0..1.0,c=0.25|0.5|1";
        for row in suggested(
            &sandbox,
            &format!("run --goal {goal} --count 2 --bounds {bounds} --subject-to {first}={level} {second}<={most}"),
        ) {
            assert!((sum(0, &row) - level).abs() < 1e-9 && sum(1, &row) <= most + 1e-9, "{goal}: {row:?}");
            assert!([0.25, 0.5, 1.0].contains(&row[2]) && row[..2].iter().all(|x| (0.0..=1.0).contains(x)), "{row:?}");
        }
    }
    sandbox.refuses("suggest run --goal min --subject-to a+b>=1.5 a<=0.2", &["a+b>=1.5", "a<=0.2"]);
    sandbox.refuses("suggest run --goal min --candidates train.csv --subject-to a>=2", &["no candidate", "a>=2"]);
    sandbox.refuses("suggest run --goal min --subject-to a+y<=1", &["a+y<=1", "bound of its own"]);
}

#[test]
fn a_bound_on_another_response_holds_the_optimum_back() {
    let sandbox =
        fitted(24, "y,cost", |[a, b, _], z| format!("{},{}", a + 0.02 * z, 10.0 * a + b + 0.05 * (9.0 * z).sin()));
    let [free, bound] = ["", "--subject-to cost<=5"]
        .map(|flag| suggested(&sandbox, format!("run --goal max --target y {flag}").trim()).remove(0));
    assert!(free[0] > 0.8 && (4.0..5.5).contains(&(10.0 * bound[0] + bound[1])), "{free:?}, {bound:?}");
    let [easy, impossible] =
        [50, -3].map(|most| sandbox.ok(&format!("suggest run --goal max --target y --subject-to cost<={most}")).stderr);
    assert!(easy.contains("responses is 100%\n"), "{easy}");
    assert!(impossible.contains("responses is 0%; the bounds may be out of reach"), "{impossible}");
}

#[test]
fn an_update_of_few_rows_is_a_new_fit() {
    let sandbox = fitted(28, "y", |[a, b, _], z| (f64::from(a > 0.5) + b + 0.1 * z).to_string());
    let more = "0.1,0.2,0.3,0.25\n0.9,0.1,0.6,1.15\n0.45,0.5,0.1,0.4\n";
    sandbox.write("more.csv", format!("a,b,c,y\n{more}"));
    sandbox.write("all.csv", String::from_utf8(sandbox.read("train.csv")).unwrap() + more);
    sandbox.ok("update run more.csv --out longer");
    sandbox.ok("fit all.csv --effort quick --device cpu --out anew");
    assert_eq!(sandbox.ok("predict longer all.csv").stdout, sandbox.ok("predict anew all.csv").stdout);
}
