//! `predict --explain-out`.

use crate::sandbox::{SHALLOW, Sandbox, numbers, table};

fn mean(values: impl Iterator<Item = f64>) -> f64 {
    let all = Vec::from_iter(values);
    all.iter().sum::<f64>() / all.len() as f64
}

fn sd(values: &[f64]) -> f64 {
    let centre = mean(values.iter().copied());
    mean(values.iter().map(|own| (own - centre).powi(2))).sqrt()
}

/// The means and the explanations of new.csv.
fn explained(sandbox: &Sandbox) -> (Vec<Vec<f64>>, Vec<Vec<f64>>) {
    let printed = sandbox.ok("predict run new.csv --explain-out why.csv");
    assert!(printed.stderr.contains("sampling error"), "{}", printed.stderr);
    (numbers(printed.stdout.as_bytes()), numbers(&sandbox.read("why.csv")))
}

#[test]
fn the_shares_of_an_additive_function_are_its_terms_and_add_up() {
    let terms: [fn(f64) -> f64; 4] = [|x| (3.0 * x).sin(), |x| 2.0 * x * x, |x| -x, |_| 0.0];
    let f = |x: &[f64]| terms.iter().zip(x).map(|(term, &x)| term(x)).sum();
    let (sandbox, (train, truth), new) = (Sandbox::new(), table(400, 4, 0.02, 0, f), table(10, 4, 0.0, 1, f).0);
    sandbox.write("train.csv", &train);
    sandbox.write("new.csv", &new);
    sandbox.ok(&format!("fit train.csv {SHALLOW}"));
    let ((means, shares), train) = (explained(&sandbox), numbers(train.as_bytes()));
    assert!(sandbox.read("why.csv").starts_with(b"base,x1,x2,x3,x4\n"));
    for ((row, predicted), shares) in numbers(new.as_bytes()).iter().zip(means).zip(&shares) {
        assert!((shares.iter().sum::<f64>() - predicted[0]).abs() < 1e-9);
        for (j, term) in terms.iter().enumerate() {
            let known = term(row[j]) - mean(train.iter().map(|own| term(own[j])));
            assert!((shares[1 + j] - known).abs() < 0.03 * sd(&truth), "x{j}: {shares:?} against {known}");
        }
    }
    sandbox.write("new.csv", format!("x1,x2,x3,x4,y\n{}\n", new.lines().last().unwrap()));
    assert!(explained(&sandbox).1[0].iter().zip(&shares[9]).all(|(alone, among)| (alone - among).abs() < 1e-9));
}

#[test]
fn with_interactions_they_are_the_shapley_values_over_all_subsets_and_rows() {
    const D: usize = 8;
    let f = |x: &[f64]| x[0] * x[1] + 1.5 * x[2] * x[3] * x[4] + x[5] * (x[6] + 0.5) + 0.5 * x[7];
    let (sandbox, train, new) = (Sandbox::new(), table(300, D, 0.02, 0, f).0, table(2, D, 0.0, 1, f).0);
    sandbox.write("train.csv", &train);
    sandbox.write("new.csv", &new);
    sandbox.ok("fit train.csv --depth 0 --tau 1 --warmup 20 --draws 12 --chains 2 --device cpu --plain");
    let (shares, train) = (explained(&sandbox).1, numbers(train.as_bytes()));
    let spread = sd(&Vec::from_iter(train.iter().map(|own| f(own))));
    for (row, shares) in numbers(new.as_bytes()).iter().zip(shares) {
        let mixed = |set: usize, other: &Vec<f64>| {
            String::from_iter((0..D).map(|j| format!("{},", if set >> j & 1 == 1 { row[j] } else { other[j] }))) + "0\n"
        };
        let all = (0..1 << D).flat_map(|set| train.iter().map(move |other| mixed(set, other)));
        sandbox.write("all.csv", new.lines().next().unwrap().to_owned() + "\n" + &String::from_iter(all));
        let means = numbers(sandbox.ok("predict run all.csv --mean-only").stdout.as_bytes()).concat();
        let values = Vec::from_iter(means.chunks(train.len()).map(|own| mean(own.iter().copied())));
        let factorial = |n: u32| f64::from((1..=n).product::<u32>());
        for j in 0..D {
            let weight = |size: u32| factorial(size) * factorial(D as u32 - 1 - size) / factorial(D as u32);
            let without = (0..1usize << D).filter(|set| set >> j & 1 == 0);
            let exact: f64 = without.map(|set| weight(set.count_ones()) * (values[set | 1 << j] - values[set])).sum();
            assert!((shares[1 + j] - exact).abs() < 0.03 * spread, "x{j}: {shares:?} against {exact}");
        }
    }
}

#[test]
fn classes_gaps_and_exposures_add_up_too() {
    let sandbox = Sandbox::new();
    let line = |row: usize| {
        let (x, site) = (row * 7 % 60, ["north", "=south", "east"][row % 3]);
        format!("{x},{site},{},{},{}\n", 1 + row % 4, (1 + row % 4) * (1 + x / 10) + row % 2, ["a", "b", "c"][x / 20])
    };
    sandbox.write("train.csv", "x,=site,years,claims,kind\n".to_owned() + &String::from_iter((0..60).map(line)));
    sandbox.write("new.csv", "x,=site,years\n5,east,3\n,north,1\n50,west,0\n");
    sandbox.ok(&format!("fit train.csv --target claims --offset years --ignore kind {SHALLOW}"));
    let (means, shares) = explained(&sandbox);
    assert!(means.iter().zip(&shares).all(|(own, shares)| (shares.iter().sum::<f64>() - own[0]).abs() < 1e-9));
    assert!(shares[0][1] < 0.0, "{shares:?}");

    sandbox.ok(&format!("fit train.csv --target kind --inputs x,=site {SHALLOW} --overwrite"));
    let printed = sandbox.ok("predict run new.csv --explain-out why.csv").stdout;
    assert!(sandbox.read("why.csv").starts_with(b"base[a],x[a],'=site[a],base[b],"));
    for (line, shares) in printed.lines().skip(1).zip(numbers(&sandbox.read("why.csv"))) {
        let probabilities = line.split(',').skip(1).map(|own| own.parse::<f64>().unwrap());
        assert!(
            probabilities.zip(shares.chunks(3)).all(|(own, shares)| (shares.iter().sum::<f64>() - own).abs() < 1e-9)
        );
    }
}
