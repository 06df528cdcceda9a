//! Hidden nodes, `compare`, `--like` with one change, and the training rows in an export.

use serde_json::Value;

use crate::sandbox::{QUICK, SHALLOW, Sandbox, numbers, table};

fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

fn correlation(a: &[f64], b: &[f64]) -> f64 {
    let covariance =
        |a: &[f64], b: &[f64]| mean(&a.iter().zip(b).map(|(a, b)| a * b).collect::<Vec<_>>()) - mean(a) * mean(b);
    covariance(a, b) / (covariance(a, a) * covariance(b, b)).sqrt()
}

/// The columns of a CSV file whose names start like this, with those names.
fn columns(sandbox: &Sandbox, file: &str, start: &str) -> Vec<(String, Vec<f64>)> {
    let mut reader = csv::Reader::from_path(sandbox.path(file)).unwrap();
    let names: Vec<String> = reader.headers().unwrap().iter().map(String::from).collect();
    let rows: Vec<csv::StringRecord> = reader.records().map(Result::unwrap).collect();
    let own = names.into_iter().enumerate().filter(|(_, name)| name.starts_with(start));
    own.map(|(j, name)| (name, rows.iter().map(|row| row[j].parse().unwrap()).collect())).collect()
}

fn compared(sandbox: &Sandbox, runs: &str) -> Value {
    serde_json::from_str(&sandbox.ok(&format!("compare {runs} --json")).stdout).unwrap()
}

#[test]
fn a_hidden_node_is_its_inner_function_and_has_one_name_everywhere() {
    let sandbox = Sandbox::new();
    let inner = |x: &[f64]| [x[0] + x[1] * x[1], x[2] - 0.5 * x[3]];
    let (text, _) = table(400, 5, 0.05, 0, |x| (2.5 * inner(x)[0]).sin() * (2.5 * inner(x)[1]).cos());
    sandbox.write("train.csv", &text);
    sandbox.ok("fit train.csv --plain --depth 1 --knots 32,48 --warmup 120 --draws 24 --chains 2 --device cpu");
    sandbox.ok("predict run train.csv --nodes-out nodes.csv");
    sandbox.ok("export run --out draws.csv");
    let (summary, nodes) = (sandbox.summary("run"), columns(&sandbox, "nodes.csv", "h"));
    let page = sandbox.ok("report run").stdout;
    for (which, feeds) in [["x1", "x2"], ["x3", "x4"]].iter().enumerate() {
        let mut live = summary["structures"][0]["nodes"].as_array().unwrap().iter();
        let name = live.find(|node| node["inputs"] == serde_json::json!(feeds)).unwrap()["name"].as_str().unwrap();
        let values = &nodes.iter().find(|(own, _)| own == name).unwrap().1;
        let truth: Vec<f64> = numbers(text.as_bytes()).iter().map(|row| inner(row)[which]).collect();
        assert!(correlation(values, &truth) > 0.95 && mean(values).abs() < 0.1, "{name}");
        assert!((0.001..0.3).contains(&mean(&columns(&sandbox, "nodes.csv", &format!("sd[{name}]"))[0].1)));
        // In every draw of every chain the node of that name has the larger bandwidth on its own input.
        let [own, other] =
            [feeds[1], "x5"].map(|input| columns(&sandbox, "draws.csv", &format!("bandwidth[{name},{input}]")));
        assert!(own[0].1.iter().zip(&other[0].1).all(|(own, other)| own > other));
        assert_eq!(columns(&sandbox, "draws.csv", &format!("link_bandwidth[{name}_f]")).len(), 1);
        assert!(page.contains(&format!("{name} against {}", feeds[0])) && page.contains(&format!("y against {name}")));
    }
    sandbox.ok(&format!("fit train.csv {QUICK} --plain --depth 0 --out shallow"));
    sandbox.refuses("predict shallow train.csv --nodes-out none.csv", &["no hidden node", "--depth 1"]);
}

#[test]
fn two_hidden_layers_start_from_the_fit_of_one() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(200, 3, 0.05, 0, |x| (4.0 * (x[0] + x[1] * x[1])).sin()).0);
    sandbox.ok("fit train.csv --plain --depth 2 --knots 24,32 --warmup 60 --draws 8 --chains 2 --device cpu");
    let summary = sandbox.summary("run");
    assert!(summary["depth"]["2"] == 1.0 && summary["validation"]["rmse"].as_f64().unwrap() < 0.08, "{summary}");
}

#[test]
fn a_plain_deep_fit_holds_out_blocks_also_where_there_is_no_composition() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(150, 2, 0.3, 0, |x| x[0]).0);
    sandbox.ok(&format!("fit train.csv {QUICK} --plain --depth 1 --validate-by x2"));
    assert!(sandbox.summary("run")["held_out"] == true && sandbox.summary("run")["validated_by"] == "x2");
}

#[test]
fn a_fit_that_takes_signal_for_noise_does_not_say_that_it_converged() {
    let sandbox = Sandbox::new();
    for (size, misses) in [(1.0, true), (0.0, false)] {
        sandbox.write("train.csv", table(500, 2, 0.2, 0, |x| size * (9.0 * x[0]).sin() * (9.0 * x[1]).sin()).0);
        sandbox.ok("fit train.csv --plain --depth 0 --knots 4 --device cpu --overwrite");
        let summary = sandbox.summary("run");
        assert_eq!(summary["warnings"].to_string().contains("neighbouring rows explain"), misses, "{summary}");
        assert_eq!(summary["converged"] == true, !misses, "{summary}");
        assert_eq!(summary["verdict"].as_str().unwrap().contains("converged"), !misses);
    }
}

#[test]
fn like_changes_only_what_it_is_given_and_compare_sees_the_change() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(80, 6, 0.1, 0, |x| (3.0 * x[0]).sin()).0);
    sandbox.ok(&format!("fit train.csv {SHALLOW}"));
    let model = |run: &str| -> Value { serde_json::from_slice(&sandbox.read(&format!("{run}/run.json"))).unwrap() };
    for (flags, field, value) in [
        ("--alpha 0.05", "alpha", "0.05"),
        ("--tau 0.5", "tau", "[0.5,0.5]"),
        ("--prior exponential", "prior", "\"exponential\""),
    ] {
        sandbox.ok(&format!(
            "fit train.csv --like run {flags} --warmup 40 --draws 40 --chains 2 --device cpu --out {field}"
        ));
        let (mut old, new) = (model("run"), model(field));
        old["model"][field] = serde_json::from_str(value).unwrap();
        assert!(old["model"] == new["model"] && old["scaling"] == new["scaling"], "{flags}");
    }
    sandbox.refuses("fit train.csv --like run --prior oracle --out oracle", &["oracle"]);

    let [lighter, usual, looser] = ["prior", "run", "tau"].map(|run| sandbox.summary(run)["inputs"][5].clone());
    let prior = |input: &Value| input["active_prior"].as_f64().unwrap();
    assert!(prior(&lighter) < prior(&usual) && prior(&usual) < prior(&looser), "{lighter} {usual} {looser}");
    assert!((0.0..0.1).contains(&usual["active_error"].as_f64().unwrap()));

    let found = compared(&sandbox, "alpha run");
    let figure = |run: usize, field: &str| found["runs"][run][field].as_f64().unwrap();
    assert!(found["rows"] == 80 && found["runs"][0]["name"] == "run" && figure(0, "difference") == 0.0);
    assert!(figure(1, "difference") < -3.0 * figure(1, "difference_error") && figure(1, "difference_error") > 0.0);
    assert!(
        (figure(1, "log_density") - sandbox.summary("alpha")["validation"]["log_density"].as_f64().unwrap()).abs()
            < 1e-9
    );
}

#[test]
fn compare_takes_other_inputs_and_an_ensemble_but_no_other_responses() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(60, 2, 0.1, 0, |x| x[0] + x[1]).0);
    sandbox.write("other.csv", table(60, 2, 0.1, 1, |x| x[0] + x[1]).0);
    sandbox.ok(&format!("fit train.csv {QUICK} --depth 0 --members 2 --out both"));
    sandbox.ok(&format!("fit train.csv {QUICK} --depth 0 --plain --ignore x2 --out one"));
    sandbox.ok(&format!("fit other.csv {QUICK} --depth 0 --plain --out other"));
    let found = compared(&sandbox, "one both");
    assert!(
        found["runs"][0]["name"] == "both"
            && found["runs"][0]["held_out"] == true
            && found["runs"][1]["held_out"] == false
    );
    assert!(sandbox.ok("compare one both").stdout.contains("counts against an ensemble"));
    sandbox.refuses("compare one other", &["different responses"]);
    let lines = (0..40).map(|row| format!("{row},{}\n", row / 8 + row % 2));
    sandbox.write("counts.csv", lines.fold("x,y\n".to_owned(), |text, line| text + &line));
    for likelihood in ["gaussian", "poisson"] {
        sandbox.ok(&format!("fit counts.csv {QUICK} --depth 0 --plain --likelihood {likelihood} --out {likelihood}"));
    }
    sandbox.refuses("compare gaussian poisson", &["a probability", "a density"]);
    sandbox.refuses("compare one", &["two runs"]);
    sandbox.refuses("export both --member 9 --out draws.csv", &["--member"]);
}

#[test]
fn an_export_with_rows_has_each_draws_likelihood_and_new_responses() {
    let sandbox = Sandbox::new();
    let rows = numbers(table(50, 1, 0.2, 0, |x| 2.0 + x[0]).0.as_bytes());
    for flags in ["--likelihood gaussian", "--likelihood poisson", "--likelihood student", "--transform log"] {
        let y: Vec<f64> = rows.iter().map(|row| row[1].exp().round()).collect();
        let lines = rows.iter().zip(&y).map(|(row, y)| format!("{},{y}\n", row[0]));
        sandbox.write("train.csv", lines.fold("x,y\n".to_owned(), |text, line| text + &line));
        sandbox.ok(&format!("fit train.csv {SHALLOW} --plain {flags} --overwrite"));
        sandbox.ok("export run --with-rows --out draws.csv --overwrite");
        let [logs, replicates] = ["log_lik[", "y_rep["].map(|start| columns(&sandbox, "draws.csv", start));
        assert!(logs.len() == 50 && replicates[49].0 == "y_rep[50]");
        // The mean likelihood over the draws is the predictive density, but for the Nyström variance.
        let densities: Vec<f64> =
            logs.iter().map(|(_, own)| mean(&own.iter().map(|log| log.exp()).collect::<Vec<_>>()).ln()).collect();
        let score: Value = serde_json::from_str(&sandbox.ok("score run train.csv --json").stdout).unwrap();
        assert!((mean(&densities) - score["log_density"].as_f64().unwrap()).abs() < 0.02, "{flags}");
        let scores = replicates
            .iter()
            .zip(sandbox.predict("run train.csv"))
            .flat_map(|((_, own), row)| own.iter().map(move |y| (y - row.mean) / row.y_sd));
        let (scores, squares): (Vec<f64>, Vec<f64>) = scores.map(|score| (score, score * score)).unzip();
        // Four standard errors of 4,000 values, with Student-t's tails.
        assert!(mean(&scores).abs() < 0.07 && (mean(&squares) - 1.0).abs() < 0.25, "{flags}");
    }
    sandbox.ok("export run --with-rows --out draws.zarr");
    assert_eq!(sandbox.read("draws.zarr/observed_data/y/c/0")[..8], rows[0][1].exp().round().to_le_bytes());
}

#[test]
fn a_runs_prior_is_simulated_in_its_tables_units() {
    let sandbox = Sandbox::new();
    let line = |row: usize| format!("{},{},{}\n", 1000 + 10 * row, ["red", "blue"][row % 2], 500 + row + row % 3);
    sandbox.write("train.csv", (0..40).map(line).fold("year,colour,cost\n".to_owned(), |text, line| text + &line));
    sandbox.ok(&format!("fit train.csv {SHALLOW} --plain --reach 0.5"));
    let text = sandbox.ok("simulate --like run").stdout;
    assert!(text.starts_with("year,colour,cost\n") && text.lines().count() == 41 && text.contains(",blue,"), "{text}");
    sandbox.write("at.csv", "colour,year\nred,1000\nred,1390\n");
    let spread = |flags: &str| {
        sandbox.ok(&format!("simulate --like run --at at.csv --paths 200 {flags} --out paths.csv"));
        let paths = columns(&sandbox, "paths.csv", "f");
        // The responses span 500 to 540, and the clip twice that.
        assert!(paths.len() == 200 && paths.iter().flat_map(|(_, f)| f).all(|f| (479.9..560.1).contains(f)));
        mean(&paths.iter().map(|(_, f)| (f[0] - f[1]).abs()).collect::<Vec<_>>())
    };
    assert!(spread("--tau 5") > 2.0 * spread(""));
    sandbox.refuses("simulate --like run --depth 1", &["--like", "--depth"]);
}
