//! The summary and the report say only what holds of their run.

use crate::sandbox::{QUICK, SHALLOW, Sandbox, numbers, table};

/// The summary with its warnings, and the report.
fn texts(sandbox: &Sandbox) -> [String; 2] {
    ["summary run --details", "report run"]
        .map(|command| sandbox.ok(command))
        .map(|output| output.stdout + &output.stderr)
}

/// Writes train.csv with these responses of a table's own.
fn write(sandbox: &Sandbox, csv: &str, response: impl Fn(usize, f64) -> String) {
    let rows = numbers(csv.as_bytes());
    let lines =
        rows.iter().enumerate().map(|(index, row)| format!("{},{},{}\n", row[0], row[1], response(index, row[2])));
    sandbox.write("train.csv", lines.fold("x1,x2,y\n".to_owned(), |text, line| text + &line));
}

#[test]
fn a_yes_or_no_has_its_own_word_for_the_event_and_no_noise() {
    let sandbox = Sandbox::new();
    write(&sandbox, &table(40, 2, 0.5, 0, |x| x[0]).0, |_, y| if y > 0.0 { "Yes" } else { "No" }.to_owned());
    for (flags, event) in [("", "Yes"), ("--event No", "No")] {
        sandbox.ok(&format!("fit train.csv {QUICK} --overwrite {flags}"));
        let summary = sandbox.summary("run");
        assert!(summary["event"] == event && summary["noise_sd"].is_f64() && summary["noise_mixing"].is_null());
        let [text, page] = texts(&sandbox);
        assert!(text.contains(&format!("the event \"{event}\"")) && page.contains(&format!("probability of {event}")));
        assert!([text, page].iter().all(|text| !text.replace("--noise auto", "").contains("noise")));
    }
}

#[test]
fn the_logarithm_is_advised_only_where_it_can_be_taken_and_is_not_taken_yet() {
    let sandbox = Sandbox::new();
    for (shift, transform, is_advised) in [(0.0, "none", true), (0.0, "log", false), (-1.0, "none", false)] {
        let response = |row, y: f64| (if row == 7 { 1e3 } else { y.exp() } + shift).to_string();
        write(&sandbox, &table(100, 2, 0.05, 0, |x| x[0]).0, response);
        sandbox
            .ok(&format!("fit train.csv {SHALLOW} --plain --likelihood gaussian --transform {transform} --overwrite"));
        for text in texts(&sandbox) {
            let warning = text.split_once("far from Gaussian").unwrap().1.split(['\n', '<']).next().unwrap().to_owned();
            assert_eq!(warning.contains("--transform log"), is_advised, "{warning}");
        }
    }
}

#[test]
fn a_fit_that_interpolates_claims_no_noise_and_no_coverage_that_it_was_scaled_to() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(20, 1, 0.0, 0, |x| (3.0 * x[0]).sin()).0);
    sandbox.ok(&format!("fit train.csv {SHALLOW} --noise 0"));
    for text in texts(&sandbox) {
        assert!(["noise sd", "The noise has", "within their 95%"].iter().all(|words| !text.contains(words)));
    }
}

#[test]
fn the_summary_is_one_screen_that_gives_the_errors_and_the_directions() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(200, 30, 0.1, 0, |x| 2.0 * x[0] - x[1] - 3.0 * x[2] * x[2]).0);
    let text = sandbox.ok("fit train.csv --effort quick --device cpu").stdout;
    let line = |start: &str| text.lines().find_map(|own| own.trim().strip_prefix(start)).expect(&text).trim();
    let error = |label: &str| line(label).split(' ').next().unwrap().parse::<f64>().unwrap();
    assert!(
        3.0 * error("this fit") < error("a linear model") && error("a linear model") < error("a constant"),
        "{text}"
    );
    let directions = [("x1 ", "rises from"), ("x2 ", "falls from"), ("x3 ", "then falls")];
    assert!(directions.iter().all(|(name, words)| line(name).contains(words)), "{text}");
    assert_eq!(line("Next:"), "`dhgp resume run --effort normal` gives a closer fit.");
    assert!(text.lines().count() <= 25 && !["nats", "R-hat", "knots", "reach"].iter().any(|word| text.contains(word)));
    assert!(sandbox.ok("summary run --details").stdout.starts_with(&text));
}

#[test]
fn the_short_help_has_a_dozen_flags_and_the_long_one_all() {
    let flags = |help: &str| Sandbox::new().ok(help).stdout.lines().filter(|own| own.starts_with("      --")).count();
    assert!(flags("fit -h") == 12 && flags("fit --help") > 50);
}

/// Four knots cannot follow these waves, so the local component carries them alone.
#[test]
fn importance_that_the_local_component_carries_has_an_interval_which_holds_the_truth() {
    let sandbox = Sandbox::new();
    let f = |x: &[f64]| (4.0 * std::f64::consts::PI * x[0]).sin() + 0.5 * (3.0 * std::f64::consts::PI * x[1]).sin();
    sandbox.write("train.csv", table(600, 2, 0.2, 0, f).0);
    sandbox.ok(&format!("fit train.csv {SHALLOW} --plain --knots 4 --local yes --group first=x1"));
    let summary = sandbox.summary("run");
    let total = 0.5 + 0.125 + 0.04;
    for (part, variance) in [("/inputs/0", 0.5), ("/inputs/1", 0.125), ("/groups/0", 0.5)] {
        let interval = &summary.pointer(part).unwrap()["importance_interval"];
        let [low, high] = [0, 1].map(|end| interval[end].as_f64().unwrap());
        // Four standard deviations, and an interval that says something.
        let truth = variance / total;
        assert!(((low + high) / 2.0 - truth).abs() < high - low && high - low < truth / 2.0, "{part}: {interval}");
    }
}
