//! Bad tables and bad arguments are refused, with the cause and the place.

use crate::sandbox::{QUICK, Sandbox};

#[test]
fn a_bad_table_names_the_cause_and_the_place() {
    let sandbox = Sandbox::new();
    let cases: [(&[u8], &[&str]); 13] = [
        (b"", &["train.csv is empty"]),
        (b"a,y\n", &["train.csv", "at least 2 rows"]),
        (b"a,y\n1,2\n3,x\n", &["train.csv, line 3", "\"y\"", "\"x\""]),
        (b"a,y\r\n1,2\r\n\r\n3,x\r\n4,5", &["line 4"]),
        (b"a,y\n\n\n1,2\n3,x", &["line 5"]),
        (b"a,y\n1,2\n,4\n", &["line 3", "\"a\"", "missing"]),
        (b"a,y\n1,2\nNaN,4\n", &["line 3", "missing", "--missing drop"]),
        (b"a,y\n1,2\n1e999,4\n", &["line 3", "finite"]),
        (b"a,y\n1.5,2.5\n\"1,5\",4\n", &["line 3", "1,5"]),
        (b"a,y\n1,2\n3,4,5\n", &["line 3", "3 fields"]),
        (b"a,a,y\n1,2,3\n4,5,6\n", &["more than one", "\"a\""]),
        (b"y,a,y\n1,2,3\n4,5,6\n", &["more than one", "\"y\""]),
        (b"a,,y\n0,2,3\n1,5,6\n", &["column 2 has no name"]),
    ];
    for (text, words) in cases {
        sandbox.write("train.csv", text);
        sandbox.refuses("fit train.csv --missing error", words);
    }
    sandbox.refuses("fit absent.csv", &["absent.csv"]);
    assert!(!sandbox.path("run").exists());
}

#[test]
fn other_spellings_of_a_table_give_the_same_draws() {
    let sandbox = Sandbox::new();
    let draws = |text: &str, flags: &str| {
        sandbox.write("train.csv", text);
        sandbox.ok(&format!("fit train.csv {QUICK} --overwrite {flags}"));
        (sandbox.read("run/states.f64"), sandbox.summary("run")["inputs"].clone())
    };
    let clean = draws("a,b,y\n1,0.5,2\n2,-3,1\n4,10,7\n", "");
    assert!(draws("\u{feff}\"a\", b ,\"y\"\r\n1, .5,\"2\"\r\n\r\n+2,-3.0,1\r\n4,1E1,7", "") == clean);
    assert!(draws("a,y,b\n1,2,0.5\n2,1,-3\n4,7,10\n\n", "--target y") == clean);
}

#[test]
fn bad_arguments_are_refused_before_the_table_is_read() {
    let sandbox = Sandbox::new();
    for flags in [
        "--alpha 0",
        "--alpha 1.1",
        "--alpha NaN",
        "--tau -1",
        "--tau 1,inf",
        "--noise -1",
        "--depth 2..1",
        "--depth 0..17",
        "--depth 99",
        "--width 0..3",
        "--width 0",
        "--knots 0",
        "--knots 5,100000",
        "--knots some",
        "--prior flat",
        "--prior oracle",
        "--prior oracle --active a",
        "--prior oracle --active a --smoothness 1 --depth 0..1",
        "--smoothness 0 --prior oracle --active a",
        "--active a",
        "--chains 0",
        "--draws 3",
        "--threads 0",
        "--device tpu",
    ] {
        sandbox.refuses(&format!("fit absent.csv {flags}"), &[flags.split(' ').next().unwrap()]);
    }
}

#[test]
fn requests_that_do_not_suit_the_table_are_refused() {
    let sandbox = Sandbox::with_table();
    sandbox.refuses("fit train.csv --target z", &["\"z\"", "x1, x2, y"]);
    sandbox.refuses("fit train.csv --chains 4096 --draws 10000000", &["GiB", "--draws"]);
    sandbox.refuses("fit train.csv --noise 1e-200", &["--noise"]);
    sandbox.write("large.csv", crate::sandbox::table(200_000, 1, 0.1, 0, |x| x[0]).0);
    sandbox.refuses("fit large.csv --knots all", &["GiB", "--knots all"]);
    sandbox.refuses("fit train.csv --prior oracle --active x1,y --smoothness 1", &["--active", "\"y\"", "x1, x2"]);
}

#[test]
fn unscaled_data_far_outside_the_models_range_are_pointed_out() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", "a,y\n0,1\n1,30\n");
    assert!(sandbox.ok(&format!("fit train.csv {QUICK} --scale none")).stderr.contains("\"y\" reaches 30"));
    sandbox.write("train.csv", "a,y\n0,1\n1e9,0\n");
    sandbox.refuses("fit train.csv --scale none --overwrite", &["\"a\"", "--scale auto"]);
}

#[test]
fn fit_and_predict_name_an_encoding_that_is_not_utf_8() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", encoding_rs::WINDOWS_1251.encode("длина,ширина,масса\n1,5,2\n2,3,1\n4,4,7\n").0);
    assert!(sandbox.ok(&format!("fit train.csv {QUICK} --depth 0")).stderr.contains("read as windows-1251"));
    assert_eq!(sandbox.summary("run")["target"], "масса");
    assert!(sandbox.ok("predict run train.csv").stderr.contains("read as windows-1251"));
}

/// Other systems do not enforce `ulimit -v`.
#[cfg(target_os = "linux")]
mod under_a_memory_limit {
    use std::io::Write;
    use std::process::Command;

    use crate::sandbox::{Output, QUICK, Sandbox, finish};

    const LIMIT_KIB: usize = 300 << 10;

    fn run(sandbox: &Sandbox, arguments: &str) -> Output {
        run_within(LIMIT_KIB, sandbox, arguments)
    }

    fn run_within(kib: usize, sandbox: &Sandbox, arguments: &str) -> Output {
        let script = format!("ulimit -v {kib} && exec \"$0\" {arguments}");
        finish(Command::new("sh").args(["-c", &script, env!("CARGO_BIN_EXE_dhgp")]).current_dir(sandbox.path("")))
    }

    #[track_caller]
    fn assert_refused(sandbox: &Sandbox, arguments: &str, file: &str) {
        let Output { status, stderr, .. } = run(sandbox, arguments);
        assert!(status == 2 && stderr.contains("memory") && stderr.contains(file), "{arguments}: {status}, {stderr}");
    }

    /// A gzipped file of a header and `count` times a body.
    fn packed(header: &str, body: &str, count: usize) -> Vec<u8> {
        let [header, body] = [header, body].map(|text| {
            let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
            packer.write_all(text.as_bytes()).unwrap();
            packer.finish().unwrap()
        });
        [header, body.repeat(count)].concat()
    }

    #[test]
    fn too_many_rows_are_refused_and_few_are_fitted() {
        let sandbox = Sandbox::with_table();
        let fitted = run(&sandbox, &format!("fit train.csv {QUICK} --depth 0 --threads 1 --out small"));
        assert_eq!(fitted.status, 0, "{}", fitted.stderr);
        sandbox.write("long.gz", packed("a,b,c,z\n", &"1,2,3,4\n".repeat(100_000), 600));
        assert_refused(&sandbox, "fit long.gz", "long.gz");
        assert_refused(&sandbox, "simulate --at long.gz", "long.gz");
        sandbox.write("long.parquet", include_bytes!("../fixtures/tables/long.parquet"));
        assert_refused(&sandbox, "fit long.parquet", "long.parquet");
    }

    #[test]
    fn a_far_cell_takes_no_memory_and_a_wide_table_is_fitted_or_refused() {
        let sandbox = crate::spellings::with_awkward_tables();
        sandbox.write("wide.csv", crate::sandbox::table(20, 9_000, 0.1, 0, |x| x[0]).0);
        for (file, mib) in [("merged.xlsx", 300), ("merged.ods", 300), ("wide.csv", 700)] {
            let arguments = format!("fit {file} --effort quick --max-time 1s --threads 1 --device cpu --overwrite");
            let Output { status, stderr, .. } = run_within(mib << 10, &sandbox, &arguments);
            assert_eq!(status, 0, "{file}: {stderr}");
        }
        let Output { status, stderr, .. } =
            run_within(700 << 10, &sandbox, "fit wide.csv --depth 1 --width 64 --overwrite");
        assert!(status == 2 && stderr.contains("fewer columns"), "{stderr}");
    }

    #[test]
    fn a_table_that_could_be_held_only_once_is_refused() {
        let sandbox = Sandbox::new();
        let levels: String = (0..1000).map(|level| format!("{level},1\n")).collect();
        sandbox.write("levels.gz", packed("a,y\n", &levels, 15));
        assert_refused(&sandbox, "fit levels.gz --categorical a --plain", "categories of most levels");
    }

    #[test]
    fn long_lines_and_long_levels_are_refused() {
        let sandbox = Sandbox::with_run();
        let commas = ",".repeat(1 << 20);
        sandbox.write("first.gz", packed("x1", &commas, 1000));
        sandbox.write("late.gz", packed(&format!("x1,x2\n{}", "1,2\n".repeat(100_000)), &commas, 1000));
        sandbox.write("wide.gz", packed("x1,x2\n", &format!("1{commas}\n"), 1000));
        for file in ["first.gz", "late.gz", "wide.gz"] {
            assert_refused(&sandbox, &format!("fit {file} --out other"), file);
        }
        assert_refused(&sandbox, "predict run wide.gz --threads 1 --device cpu", "wide.gz");

        let start = packed(&format!("a,y\n{}", "a,1\n".repeat(100_000)), "", 0);
        let level = packed("", &"a".repeat(1 << 20), 1);
        let rows = (0..1000).flat_map(|row| [&level[..], &packed(&format!("{row},1\n"), "", 0)].concat());
        sandbox.write("levels.gz", start.into_iter().chain(rows).collect::<Vec<_>>());
        assert_refused(&sandbox, "fit levels.gz --categorical a --out other", "levels.gz");
    }
}
