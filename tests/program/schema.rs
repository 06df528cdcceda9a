//! A run reads new rows as it read its training table, and holds nothing of the columns that it left out.

use crate::sandbox::{QUICK, Sandbox, table};
use crate::spellings::{doses, fit, with_awkward_tables};

/// The run predicts the same for two files, of which the second says all that it means.
#[track_caller]
fn assert_alike(sandbox: &Sandbox, text: impl AsRef<[u8]>, clear: &str) {
    sandbox.write("new.csv", text);
    sandbox.write("clear.csv", clear);
    assert_eq!(sandbox.predict("run new.csv"), sandbox.predict("run clear.csv"), "{clear}");
}

#[track_caller]
fn assert_same_dose(sandbox: &Sandbox, dose: &str, clear: &str) {
    assert_alike(sandbox, format!("dose,x\n{dose},3\n"), &format!("dose,x\n{clear},3\n"));
}

/// Every command that reads rows refuses this dose.
#[track_caller]
fn assert_refused(sandbox: &Sandbox, dose: &str, words: &str) {
    sandbox.write("new.csv", format!("dose,x,y\n{dose},3,1\n"));
    for command in ["predict run", "score run", "update --out new run", "suggest run --goal max --candidates"] {
        sandbox.refuses(&format!("{command} new.csv"), &["line 2", "\"dose\"", words]);
    }
}

fn fit_doses(sandbox: &Sandbox, flags: &str, spelt: impl Fn(usize) -> String) {
    sandbox.write("train.csv", doses(spelt));
    fit(sandbox, &format!("train.csv {flags}"));
}

#[test]
fn a_time_without_a_zone_is_in_the_runs() {
    let sandbox = with_awkward_tables();
    fit_doses(&sandbox, "", |dose| format!("2024-03-01 0{dose}:00+09:00"));
    assert_same_dose(&sandbox, "2024-03-01 02:30", "2024-02-29 17:30Z");
    let suggested = sandbox.ok("suggest run --goal max --bounds dose=2024-03-01T02:30").stdout;
    assert!(suggested.contains("\n2024-03-01 02:30:00+09:00,"), "{suggested}");
    assert_refused(&sandbox, "02:30", "only a time of day");

    fit(&sandbox, "berlin.parquet");
    assert_same_dose(&sandbox, "2024-02-10 12:00", "2024-02-10 11:00Z");
    assert_same_dose(&sandbox, "2024-07-10 12:00", "2024-07-10 10:00Z");

    fit_doses(&sandbox, "", |dose| format!("2024-0{dose}-01 10:00+0{}:00", 1 + dose / 4));
    assert_refused(&sandbox, "2024-02-10 12:00", "several");
    fit_doses(&sandbox, "", |dose| format!("2024-03-01 0{dose}:00"));
    assert_refused(&sandbox, "2024-03-01 02:30+09:00", "time zone");
}

#[test]
fn a_duration_is_converted_from_its_own_unit() {
    let sandbox = with_awkward_tables();
    fit(&sandbox, "microseconds.parquet");
    sandbox.write("text.csv", doses(|dose| format!("0 days 00:0{dose}:00")));
    for file in ["seconds.parquet", "text.csv"] {
        assert_eq!(sandbox.predict(&format!("run {file}")), sandbox.predict("run microseconds.parquet"));
    }
    assert_refused(&sandbox, "2:30", "durations");
    fit_doses(&sandbox, "", |dose| dose.to_string());
    sandbox.refuses("predict run seconds.parquet", &["\"dose\"", "durations", "no unit"]);
}

#[test]
fn a_percentage_or_a_currency_must_agree_with_the_runs() {
    let sandbox = with_awkward_tables();
    fit_doses(&sandbox, "", |dose| dose.to_string());
    assert_refused(&sandbox, "3%", "unit %");
    sandbox.refuses("predict run percent.xlsx", &["\"dose\"", "unit %"]);
    assert_same_dose(&sandbox, "$3", "3");

    fit_doses(&sandbox, "", |dose| format!("0.0{dose}"));
    assert_same_dose(&sandbox, "3%", "0.03");
    fit(&sandbox, "percent.xlsx");
    assert_same_dose(&sandbox, "0.03", "3%");
    assert_refused(&sandbox, "3", "unit %");

    fit_doses(&sandbox, "", |dose| format!("${dose}"));
    assert_refused(&sandbox, "3 €", "unit $");
}

#[test]
fn the_decimal_mark_the_order_of_dates_and_the_words_for_a_gap_carry_over() {
    let sandbox = Sandbox::new();
    sandbox
        .write("train.csv", doses(|dose| format!("{dose}_500")).replace(',', "\t").replace('.', ",").replace('_', "."));
    fit(&sandbox, "train.csv");
    assert_alike(&sandbox, "dose\tx\n2.500\t1\n", "dose,x\n2500,1\n");
    assert_alike(&sandbox, "dose,x\n2500,1.125\n", "dose,x\n2500,1.1250\n");
    sandbox.write("new.csv", "dose\tx\n2500\t1.125\n");
    sandbox.refuses("predict run new.csv", &["\"x\"", "--decimal"]);

    fit_doses(&sandbox, "--na -1", |dose| dose.to_string());
    assert_same_dose(&sandbox, "-1.0", "NA");

    let dates: String = (10..30).map(|day| format!("{day}/01/2023,{day}/{:02}/2023,{day}\n", day % 9 + 3)).collect();
    sandbox.write("train.csv", format!("start,end,y\n{dates}"));
    fit(&sandbox, "train.csv");
    assert_alike(&sandbox, "start,end\n01/25/2023,04/11/2023\n", "start,end\n2023-01-25,2023-04-11\n");
    assert_alike(&sandbox, "start,end\n01/01/2023,04/11/2023\n", "start,end\n2023-01-01,2023-11-04\n");
}

#[test]
fn a_short_file_has_the_encoding_of_the_training_file() {
    let sandbox = Sandbox::new();
    let text = doses(|dose| ["я", "длинный", "широкий", "тяжёлый"][dose - 1].to_owned());
    let [train, new] = [&text, "dose,x\nя,3\n"].map(|text| encoding_rs::WINDOWS_1251.encode(text).0);
    sandbox.write("train.csv", train);
    fit(&sandbox, "train.csv");
    assert_alike(&sandbox, &new, "dose,x\nя,3\n");
    sandbox.write("train.csv", &text);
    fit(&sandbox, "train.csv");
    sandbox.refuses("predict run new.csv", &["line 2", "--encoding"]);
}

#[test]
fn what_suggest_writes_can_be_predicted() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", doses(|dose| dose.to_string()).replace("dose,x", "-log p,mean"));
    fit(&sandbox, "train.csv");
    sandbox.ok("suggest run --goal learn --count 2 --out next.csv");
    let suggested = crate::sandbox::numbers(&sandbox.read("next.csv"));
    let predicted = sandbox.predict("run next.csv");
    assert!(predicted.len() == 2 && predicted.iter().zip(suggested).all(|(row, cells)| row.mean == cells[3]));
}

#[test]
fn a_run_holds_no_identifier_and_no_absolute_path_and_moves_with_its_table() {
    let sandbox = Sandbox::new();
    let id = |row: usize| 7_654_321 + 13 * row;
    for rows in [60, 2100] {
        let text = table(rows, 1, 0.1, 0, |x| x[0]).0;
        let line = |(row, line): (usize, &str)| match row {
            0 => format!("patient_id,name,ward,{line}\n"),
            _ => format!("{},Secret{row},Hidden{},{line}\n", id(row), row / 6),
        };
        std::fs::create_dir(sandbox.path("old")).unwrap();
        sandbox.write("old/train.csv", text.lines().enumerate().map(line).collect::<String>());
        sandbox.write("more.csv", format!("patient_id,name,ward,x1,y\n{},Secret0,Hidden1,0.5,0.5\n", id(0)));
        sandbox.ok(&format!("fit old/train.csv {QUICK} --depth 0 --validate-by ward --out old/run"));
        let moved = format!("moved{rows}");
        std::fs::rename(sandbox.path("old"), sandbox.path(&moved)).unwrap();
        sandbox.ok(&format!("resume {moved}/run --draws 10"));
        sandbox.ok(&format!("update {moved}/run more.csv --out {moved}/new"));

        let mut secrets =
            ["Secret", "Hidden", sandbox.path("").to_str().unwrap()].map(|text| text.as_bytes().to_vec()).to_vec();
        for id in [0, 1, rows].map(id) {
            let mut stored = Vec::new();
            ciborium::into_writer(&(id as f64), &mut stored).unwrap();
            secrets.extend([stored, (id as f64).to_le_bytes().into(), id.to_string().into()]);
        }
        for file in ["run", "new"].into_iter().flat_map(|run| sandbox.path(&moved).join(run).read_dir().unwrap()) {
            let path = file.unwrap().path();
            let bytes = std::fs::read(&path).unwrap();
            assert!(secrets.iter().all(|secret| memchr::memmem::find(&bytes, secret).is_none()), "{path:?}");
        }
    }
}
