//! `dhgp simulate`.

use serde_json::Value;

use crate::sandbox::{QUICK, Sandbox};

fn parse(csv: &str) -> (Vec<&str>, Vec<Vec<f64>>) {
    let mut lines = csv.lines();
    let header = lines.next().unwrap().split(',').collect();
    (header, lines.map(|line| line.split(',').map(|value| value.parse().unwrap()).collect()).collect())
}

fn truth(sandbox: &Sandbox) -> Vec<Value> {
    serde_json::from_slice(&sandbox.read("truth.json")).unwrap()
}

/// Within four standard errors of a share.
#[track_caller]
fn assert_share(hits: impl Iterator<Item = bool>, expected: f64) {
    let hits: Vec<bool> = hits.collect();
    let (count, found) = (hits.len() as f64, hits.iter().filter(|&&hit| hit).count() as f64);
    assert!(
        (found / count - expected).abs() < 4.0 * (expected * (1.0 - expected) / count).sqrt(),
        "{found} of {count}"
    );
}

#[test]
fn a_data_set_is_its_function_plus_noise_and_can_be_fitted() {
    let sandbox = Sandbox::new();
    let simulate = "simulate --rows 3000 --inputs 2 --tau 1 --noise 0.2 --knots 50 --truth truth.json";
    let text = sandbox.ok(simulate).stdout;
    let (header, rows) = parse(&text);
    assert!(header == ["x1", "x2", "y"] && rows.len() == 3000 && rows.is_sorted_by_key(|row| row[0]));
    let f = truth(&sandbox)[0]["f"].clone();
    assert_share(rows.iter().enumerate().map(|(i, row)| (row[2] - f[i].as_f64().unwrap()).abs() < 0.2), 0.6827);
    assert_share(rows.iter().map(|row| row[1] < 0.5), 0.75);
    let other = sandbox.ok(&format!("{simulate} --seed 1"));
    assert!(other.stdout != text && other.stderr.contains("--knots all") && sandbox.ok("simulate").stderr.is_empty());
    sandbox.ok(&format!("{simulate} --out train.csv"));
    assert!(sandbox.read("train.csv") == text.as_bytes());
    sandbox.ok(&format!("fit train.csv {QUICK} --scale none"));
}

#[test]
fn paths_have_the_priors_architectures_bandwidths_noise_and_clip() {
    let sandbox = Sandbox::new();
    let text =
        sandbox.ok("simulate --rows 3 --paths 7000 --depth 0..2 --width 2..3 --tau 0.1,2 --truth truth.json").stdout;
    let (draws, (header, rows)) = (truth(&sandbox), parse(&text));
    assert_eq!((header[1], header[7000], draws.len()), ("f1", "f7000", 7000));
    let depth = |draw: &Value| draw["widths"].as_array().unwrap().len();
    assert_share(draws.iter().map(|draw| depth(draw) == 0), 4.0 / 7.0);
    assert_share(draws.iter().map(|draw| depth(draw) == 2), 1.0 / 7.0);
    let deep = || draws.iter().filter(|draw| depth(draw) > 0);
    assert_share(deep().map(|draw| draw["widths"][0] == 2), 2.0 / 3.0);
    // The horseshoe has this mass below τ, and a standard normal the next beyond ±1.
    assert_share(draws.iter().map(|draw| draw["bandwidths"][0][0][0].as_f64() < Some(0.1)), 0.6275);
    assert_share(deep().map(|draw| draw["bandwidths"][1][0][1].as_f64() < Some(2.0)), 0.6275);
    assert_share(rows[1][1..].iter().map(|f| f.abs() == 1.0), 0.3173);
    assert_share(draws.iter().map(|draw| draw["noise_sd"].as_f64() < Some(1.0)), 0.5);
}

#[test]
fn oracle_paths_have_the_kernels_correlation_at_given_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("at.csv", "\"a,1\",b\n0,0\n0,0.5\n0.9,0\n0,0\n");
    let text = sandbox.ok("simulate --at at.csv --paths 20000 --prior oracle --active b --smoothness 0.5").stdout;
    let rows = parse(&text).1;
    assert!(text.starts_with("\"a,1\",b,f1,") && rows[2][..2] == [0.9, 0.0] && rows[0] == rows[3]);
    // With 4 rows the bandwidths are 1/2 and 2. Two normals with correlation ρ differ in sign with the odds acos(ρ)/π.
    for (row, distance) in [(1, 2.0 * 0.5), (2, 0.5 * 0.9f64)] {
        let differ = rows[0][2..].iter().zip(&rows[row][2..]).map(|(a, b)| a * b < 0.0);
        assert_share(differ, (-distance * distance).exp().acos() / std::f64::consts::PI);
    }
}

#[test]
fn a_simulation_at_other_rows_is_replaced_and_a_measured_table_is_not() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "a\n0.5\n0.1\n");
    sandbox.write("b.csv", "b,c\n0.2,0.3\n");
    for flags in ["--at a.csv", "--at b.csv", "--at a.csv --paths 2", "--rows 3", "--rows 4 --inputs 2"] {
        sandbox.ok(&format!("simulate {flags} --out out.csv"));
        assert!(sandbox.read("out.csv") == sandbox.ok(&format!("simulate {flags}")).stdout.as_bytes());
    }
    sandbox.write("measured.csv", "x1,y\n0.1,2.25\n0.5,3.75\n");
    sandbox.refuses("simulate --at a.csv --out measured.csv", &["not known as a simulation"]);
}

#[test]
fn what_cannot_be_simulated_is_refused() {
    let sandbox = Sandbox::with_table();
    sandbox.write("at.csv", "a\n1\n");
    sandbox.write("empty.csv", "a\n");
    for (flags, word) in [
        ("--rows 0", "--rows"),
        ("--paths 0", "--paths"),
        ("--rows 99999999999", "GiB"),
        ("--rows 1000000 --knots all", "--knots"),
        ("--rows 1000000 --knots 2 --paths 1000000", "--paths"),
        ("--at train.csv", "\"y\""),
        ("--at empty.csv", "no rows"),
        ("--at at.csv --rows 5", "--rows"),
        ("--at at.csv --out at.csv", "overwrite"),
        ("--out same --truth same", "overwrite"),
        ("--prior oracle --active x2 --smoothness 1", "\"x2\""),
    ] {
        sandbox.refuses(&format!("simulate {flags}"), &[word]);
    }
}
