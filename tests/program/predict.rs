//! `dhgp predict`.

use std::io::Read;
use std::process::Stdio;

use crate::sandbox::{QUICK, Sandbox, rows, table};

#[test]
fn needs_only_the_run_folder_and_matches_columns_by_name() {
    let sandbox = Sandbox::with_run();
    std::fs::remove_file(sandbox.path("train.csv")).unwrap();
    sandbox.write("plain.csv", "x1,x2\n0.1,0.2\n-0.5,0.9\n");
    sandbox.write("mixed.csv", "note,x2,y,x1\n\"a, b\",0.2,,0.1\nc,0.9,?,-0.5\n");
    let output = sandbox.ok("predict run plain.csv").stdout;
    assert!(output.starts_with("mean,sd,lower,upper,y_sd,y_lower,y_upper\n") && output.lines().count() == 3);
    assert_eq!(sandbox.ok("predict run mixed.csv").stdout, output);
    assert_eq!(sandbox.ok("predict run plain.csv --out result.csv").stdout, "");
    assert_eq!(sandbox.read("result.csv"), output.as_bytes());
}

#[test]
fn a_row_is_predicted_alike_alone_and_among_thousands() {
    let (sandbox, many) = (Sandbox::with_run(), table(9001, 2, 0.0, 5, |_| 0.0).0);
    sandbox.write("many.csv", &many);
    let all = sandbox.predict("run many.csv");
    assert_eq!(all.len(), 9001);
    for row in [0, 4097, 9000] {
        sandbox.write("one.csv", format!("x1,x2,y\n{}\n", many.lines().nth(row + 1).unwrap()));
        assert_eq!(sandbox.predict("run one.csv")[0], all[row]);
    }
}

#[test]
fn a_new_observation_has_the_noise_untempered_and_intervals_widen_away_from_the_data() {
    let sandbox = Sandbox::with_table();
    sandbox.ok("fit train.csv --depth 0 --noise 0.1 --alpha 0.5 --warmup 100 --draws 500 --device cpu");
    sandbox.write("new.csv", "x1,x2\n0,0\n8,0\n1e300,0\n");
    let (wide, narrow) = (sandbox.predict("run new.csv"), sandbox.predict("run new.csv --level 0.5"));
    assert!(wide[..2].iter().all(|row| (row.y_sd.powi(2) - row.sd.powi(2) - 0.01).abs() < 1e-12));
    assert!(wide[1].sd > 5.0 * wide[0].sd && wide[2].sd > wide[1].sd && wide[2].y_upper.is_finite(), "{wide:?}");
    // Near the data the posterior is close to normal.
    for (row, score) in [(&wide[0], 1.96), (&narrow[0], 0.674)] {
        assert!(((row.y_upper - row.y_lower) / (2.0 * score * row.y_sd) - 1.0).abs() < 0.02, "{row:?}");
        assert!(((row.upper - row.lower) / (2.0 * score * row.sd) - 1.0).abs() < 0.15, "{row:?}");
    }
}

#[test]
fn results_are_in_the_users_units() {
    let sandbox = Sandbox::new();
    // Powers of two and whole shifts leave the scaled table the same to the last bit.
    let [plain, changed] = [(1.0, 0.0), (1024.0, 65536.0)].map(|(unit, shift)| {
        let lines =
            (0..=16).map(|i| format!("{},{}\n", shift + unit * f64::from(i), shift + unit * f64::from(i * i % 9)));
        sandbox.write("train.csv", lines.fold("a,y\n".to_owned(), |text, line| text + &line));
        sandbox.ok(&format!("fit train.csv {QUICK} --overwrite --noise {unit}"));
        sandbox.predict("run train.csv")
    });
    for (plain, changed) in plain.iter().zip(changed) {
        assert!((65536.0 + 1024.0 * plain.y_upper - changed.y_upper).abs() < 1e-9 && 1024.0 * plain.sd == changed.sd);
    }
}

#[test]
fn bad_requests_are_refused_and_spoil_no_file() {
    let sandbox = Sandbox::with_run();
    sandbox.ok("predict run train.csv --out result.csv");
    let earlier = sandbox.read("result.csv");
    sandbox.write("late.csv", format!("x1,x2\n{}0,oops\n", "0,0\n".repeat(5000)));
    sandbox.refuses("predict run late.csv --out result.csv", &["late.csv, line 5002", "\"x2\""]);
    assert_eq!(sandbox.read("result.csv"), earlier);
    sandbox.write("short.csv", "x1,z\n0,0\n");
    sandbox.refuses("predict run short.csv", &["short.csv", "\"x2\""]);
    sandbox.refuses("predict run train.csv --level 95", &["--level"]);
    sandbox.refuses("predict run train.csv --out train.csv", &["overwrite"]);
    assert_eq!(rows(sandbox.ok("predict run train.csv").stdout.as_bytes()).len(), 30);
}

#[test]
fn no_row_is_dropped_in_silence() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", "400,y\n0,1\n1,2\n2,4\n");
    sandbox.ok(&format!("fit train.csv {QUICK}"));
    for text in ["400\n1\n\n2\n", "400\r\n1\r\n\"\"\r\n2\r\n", "400,note\n1,a\nNA,b\n2,c\n"] {
        sandbox.write("new.csv", text);
        let output = sandbox.ok("predict run new.csv");
        assert_eq!(rows(output.stdout.as_bytes()).len(), 3);
        assert!(output.stderr.contains("1 of 3 rows") && output.stderr.contains("line 3"), "{}", output.stderr);
    }
    sandbox.write("new.csv", "400,note\n0,fine\n1,\"open\n2,lost\n");
    sandbox.refuses("predict run new.csv", &["line 3", "quote"]);
    sandbox.write("new.csv", "400\n1\n2\n\n");
    assert_eq!(sandbox.predict("run new.csv").len(), 2);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let sandbox = Sandbox::with_run();
    sandbox.write("many.csv", table(20_000, 2, 0.0, 6, |_| 0.0).0);
    let mut child =
        sandbox.command("predict run many.csv").stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
    let output = child.wait_with_output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty());
}

#[test]
fn rows_far_outside_the_training_range_get_one_warning() {
    let sandbox = Sandbox::with_run();
    sandbox.write("new.csv", "x1,x2\n0,1.1\n0,-3\n2,0\n");
    let output = sandbox.ok("predict run new.csv");
    assert!(
        output.stderr.contains("2 of 3 rows") && output.stderr.contains("row 2 in column \"x2\""),
        "{}",
        output.stderr
    );
    assert_eq!((output.stdout.lines().count(), sandbox.ok("predict run train.csv").stderr), (4, String::new()));
}

#[test]
fn thinned_draws_predict_as_all_of_them_do_near_the_rows_and_away_from_them() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(200, 2, 0.1, 0, |x| (3.0 * (x[0] + x[1])).sin()).0);
    sandbox.ok("fit train.csv --plain --depth 1 --width 2 --knots 12 --warmup 40 --draws 500 --device cpu");
    sandbox.write("new.csv", table(200, 2, 0.0, 1, |_| 0.0).0 + "3,0,0\n-2,4,0\n");
    for (usual, all) in sandbox.predict("run new.csv").iter().zip(sandbox.predict("run new.csv --all-draws")) {
        // Three standard errors of the sd of 48 independent draws.
        assert!(
            (usual.mean - all.mean).abs() < 0.1 * all.y_sd && (usual.sd / all.sd - 1.0).abs() < 0.3,
            "{usual:?}, {all:?}"
        );
    }
}

#[test]
fn what_the_jitter_blurs_does_not_widen_the_intervals_on_either_device() {
    let f = |x: &[f64]| (2.0 * x[0]).sin();
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(4000, 1, 0.05, 0, f).0);
    sandbox.write("new.csv", table(100, 1, 0.05, 1, f).0);
    sandbox.ok("fit train.csv --depth 0 --knots 24 --jitter 1e-3 --local no --warmup 30 --draws 50 --device cpu");
    let blurred = sandbox.summary("run")["validation"]["jitter_sd"].as_f64().unwrap();
    // About six parameters are pinned down by the rows, and the jitter may add as much variance again.
    let expected = 0.05 * (2.0 * 6.0 / 4000.0f64).sqrt();
    assert!(blurred > 3.0 * expected, "{blurred}");
    for flags in ["--device cpu", "--all-draws --device cpu", "--all-draws --device gpu"] {
        let mut sds: Vec<f64> = sandbox.predict(&format!("run new.csv {flags}")).iter().map(|row| row.sd).collect();
        sds.sort_by(f64::total_cmp);
        assert!((0.6..1.4).contains(&(sds[50] / expected)), "{flags}: {} against {expected}", sds[50]);
    }
}

#[test]
fn the_means_alone_are_those_of_the_whole_prediction() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(150, 2, 0.1, 0, |x| 3.0 + (3.0 * x[0]).sin() + x[1]).0);
    sandbox.write("new.csv", "id,x1,x2\na,0.1,0.2\nb,,0.9\nc,-0.7,\nd,30,0.5\n");
    for flags in ["--local no", "--local yes", "--local yes --transform log"] {
        sandbox.ok(&format!("fit train.csv --effort quick --depth 0 --device cpu --overwrite {flags}"));
        let alone = sandbox.ok("predict run new.csv --mean-only --keep id");
        assert!(alone.stdout.starts_with("id,mean\na,") && alone.stderr.contains("1 of 4 rows lie far"), "{flags}");
        let means = crate::sandbox::numbers(sandbox.ok("predict run new.csv --mean-only").stdout.as_bytes()).concat();
        let rows = sandbox.predict("run new.csv");
        assert!(
            means.len() == 4 && means.iter().zip(rows).all(|(mean, row)| (mean - row.mean).abs() < 1e-12),
            "{flags}"
        );
    }
}
