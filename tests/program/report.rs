//! `dhgp report`.

use crate::sandbox::{QUICK, Sandbox, table};

fn page(sandbox: &Sandbox, train: &str, flags: &str) -> String {
    sandbox.write("train.csv", train);
    sandbox.ok(&format!("fit train.csv {flags}"));
    sandbox.ok("report run --out report.html");
    let page = String::from_utf8(sandbox.read("report.html")).unwrap();
    assert!(!["<script", "http:", "https:", "NaN", " src="].iter().any(|word| page.contains(word)));
    page
}

#[test]
fn it_opens_with_the_summary_and_has_every_plot() {
    let (sandbox, train) = (Sandbox::new(), table(80, 3, 0.05, 0, |x| 2.0 * x[0] + x[1]).0);
    let page = page(&sandbox, &train, &format!("{QUICK} --depth 0..1"));
    let verdict = format!("<p>{}</p>", sandbox.summary("run")["verdict"].as_str().unwrap());
    assert!(verdict.contains("has not converged") || verdict.contains("not stable"), "{verdict}");
    let parts = [
        "<td>a constant</td>",
        "<td>x1</td>",
        "What to doubt",
        "predicted against observed",
        "the calibration of",
        "the importance of the inputs",
        "the effect of x1",
        "the effect of x2",
        "the joint effect of x1 and x2",
        "shares of a prediction",
        &verdict,
        "the links from the inputs",
        "the probability of each depth",
        "the trace of noise sd",
        "the ranks of f at the worst row",
    ];
    let places = parts.map(|part| page.find(part).unwrap_or_else(|| panic!("no {part}")));
    assert!(places.is_sorted() && !page.contains("the effect of x3"));
    assert_eq!(sandbox.ok("report run").stdout, page);
    sandbox.refuses("report run --out run/run.json", &["a file of the run"]);
}

#[test]
fn one_input_gets_the_fit_over_the_data_in_a_page_that_does_not_grow_with_it() {
    let pages = [8000, 16_000]
        .map(|rows| page(&Sandbox::new(), &table(rows, 1, 0.3, 0, |x| x[0]).0, &format!("{QUICK} --depth 0")));
    assert!(pages[0].contains("the fit over the data") && pages[1].len() < pages[0].len() * 21 / 20);
}

#[test]
fn a_series_gets_its_forecast() {
    let line =
        |month: u32| format!("{}-{:02}-01,{}\n", 2020 + month / 12, 1 + month % 12, 3 * month + month * month % 7);
    let train = "month,sales\n".to_owned() + &String::from_iter((0..48).map(line));
    let page = page(&Sandbox::new(), &train, "--effort quick --device cpu");
    assert!(page.contains("the series and its forecast") && page.contains("this fit, ahead") && page.contains("2024-"));
}

#[test]
fn names_and_levels_stay_text() {
    let line = |row: usize| format!("{},{},{}\n", row % 7, ["<i>", "<u>", "a&b"][row % 3], row % 7 + 4 * (row % 3));
    let train = (0..63)
        .map(line)
        .fold("<script>alert(1)</script>,\"c\"\" x=\"\"\",</title><em>\n".to_owned(), |text, line| text + &line);
    let page = page(&Sandbox::new(), &train, "--depth 0 --noise 0.1 --warmup 20 --draws 8 --chains 2 --device cpu");
    assert!(
        page.contains("<td>&lt;script&gt;alert(1)") && page.contains("&lt;u&gt;") && page.contains("the joint effect")
    );
    assert!(!["<i>", "<u>", "<em>", "c\" x="].iter().any(|word| page.contains(word)));
}

#[test]
fn tables_without_spread_are_drawn() {
    for train in
        ["a,b,y\n1,7,5\n2,7,5\n3,7,5\n", "a,y\n7,1\n7,2\n7,4\n", "a,y\n1e-30,1e200\n2e-30,3e200\n4e-30,2e200\n"]
    {
        assert!(page(&Sandbox::new(), train, QUICK).contains("predicted against observed"));
    }
}
