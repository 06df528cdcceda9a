//! Fits that are killed, stopped and extended.

use std::process::{Child, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use dhgp::{Compress, Error, Event, Knots, Options, Resume, RunFolder, Size, Stage, Table};
use rand::{RngExt, SeedableRng};

use crate::sandbox::{QUICK, Sandbox, finish, table};

/// A fit that goes on until it is stopped.
const ENDLESS: &str = "fit train.csv --warmup 10 --draws 1000000 --chains 1 --knots 8 --depth 0 --device cpu";

/// With a table that tells enough for warm-up to go over to non-centred moves.
fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", table(150, 3, 0.05, 0, |x| (4.0 * (x[0] + x[1] * x[1])).sin()).0);
    sandbox
}

/// Starts a command, and waits for its first checkpoint or its end.
fn start(sandbox: &Sandbox, arguments: &str) -> Child {
    let mut child = sandbox.command(arguments).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    while !sandbox.path("run/checkpoint.bin").exists() && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_millis(1));
    }
    child
}

fn kill(mut child: Child) {
    child.kill().unwrap();
    child.wait().unwrap();
}

#[test]
fn a_fit_that_is_killed_at_any_moment_resumes_to_the_same_bytes() {
    let (sandbox, mut rng, mut unfinished) = (sandbox(), rand_xoshiro::Xoshiro256PlusPlus::seed_from_u64(0), 0);
    for model in ["--depth 1", "--depth 0..1 --width 1..2"] {
        let fit = format!(
            "fit train.csv {model} --knots 12 --chains 2 --warmup 30 --draws 30 --device cpu --checkpoint-every 0"
        );
        let began = Instant::now();
        sandbox.ok(&format!("{fit} --out whole --overwrite"));
        let (length, expected) = (began.elapsed(), sandbox.ok("predict whole train.csv").stdout);
        for _ in 0..2 {
            let mut moments = Vec::new();
            for arguments in [fit.as_str()].into_iter().chain(["resume run"; 5]) {
                let moment = length.mul_f64(rng.random_range(0.0..0.4));
                let child = start(&sandbox, arguments);
                std::thread::sleep(moment);
                kill(child);
                moments.push(moment);
                unfinished += usize::from(sandbox.path("run/checkpoint.bin").exists());
            }
            sandbox.ok("resume run --threads 1");
            let predicted = sandbox.ok("predict run train.csv").stdout;
            assert!(predicted == expected, "{model}, killed after {moments:?} of {length:?}");
            std::fs::remove_dir_all(sandbox.path("run")).unwrap();
        }
    }
    assert!(unfinished > 0);
}

/// Stops a fit again and again, at the given iterations of the stages.
fn assert_unbroken(rows: usize, mut options: Options, stops: &[(Stage, usize)]) {
    let sandbox = Sandbox::new();
    let x: Vec<f64> = (0..2 * rows).map(|at| (at as f64).powi(2).sin()).collect();
    let y: Vec<f64> = x.chunks(2).map(|x| (4.0 * x[0] + x[1]).sin() + 0.05 * (1e4 * x[0]).sin()).collect();
    let table = Table::new(&["a", "b"], &x, "y", &y).unwrap();
    dhgp::fit(&table, &options, |_| {}).unwrap().save(sandbox.path("whole"), false).unwrap();
    let folder = RunFolder::create(sandbox.path("run"), false).unwrap();
    for index in 0..=stops.len() {
        let (stop, mut resume) = (Arc::new(AtomicBool::new(false)), Resume::default());
        (options.stop, resume.stop, resume.table) = (Some(stop.clone()), Some(stop.clone()), Some(table.clone()));
        let observer = |event| {
            if matches!(event, Event::Progress(at) if stops.get(index) == Some(&(at.stage, at.iteration))) {
                stop.store(true, Ordering::Relaxed);
            }
        };
        let result = if index == 0 { folder.fit(&table, &options, observer) } else { folder.resume(resume, observer) };
        assert_eq!(result.is_ok(), index == stops.len());
        assert!(matches!(result, Ok(_) | Err(Error::Stopped)), "{:?}", result.err());
    }
    for file in ["states.f64", "importance.f16"] {
        assert!(sandbox.read(&format!("run/{file}")) == sandbox.read(&format!("whole/{file}")), "{file}");
    }
}

#[test]
fn a_fit_that_is_stopped_in_every_stage_ends_as_an_unbroken_one_on_subsets_and_in_shaders() {
    let mut options = Options::default();
    (options.depth, options.width, options.knots) = (Size::Fixed(1), Size::Fixed(2), Knots::Fixed(8, 10));
    (options.chains, options.warmup, options.draws, options.device) = (Some(2), Some(12), Some(6), dhgp::Device::Cpu);
    let stops = [
        (Stage::Start, 2),
        (Stage::Warmup, 1),
        (Stage::Warmup, 7),
        (Stage::Warmup, 12),
        (Stage::Sampling, 2),
        (Stage::Sampling, 6),
    ];
    for compress in [Compress::No, Compress::Yes] {
        options.compress = compress;
        assert_unbroken(33_000, options.clone(), &stops);
    }
    options.compress = Compress::Auto;
    let mut ranged = options.clone();
    ranged.depth = Size::Range(0, 1);
    assert_unbroken(60, ranged, &[(Stage::Depth, 3)]);
    (options.warmup, options.draws, options.device) = (Some(4), Some(4), dhgp::Device::Gpu);
    assert_unbroken(100, options, &[(Stage::Warmup, 2), (Stage::Sampling, 2)]);
}

#[test]
fn an_extended_run_is_the_longer_fit_and_a_finished_one_stays() {
    let sandbox = sandbox();
    let fit = "fit train.csv --knots 12 --chains 2 --warmup 25 --device cpu";
    sandbox.ok(&format!("{fit} --draws 20 --out whole"));
    sandbox.ok(&format!("{fit} --draws 8"));
    assert!(sandbox.ok("resume run").stderr.contains("finished, with 8 draws"));
    sandbox.refuses("resume run --draws 5", &["--draws", "already has 8"]);
    sandbox.ok("resume run --draws 20");
    assert!(sandbox.read("run/states.f64") == sandbox.read("whole/states.f64"));
    assert_eq!(sandbox.summary("run")["inputs"], sandbox.summary("whole")["inputs"]);
}

#[test]
fn a_table_that_has_changed_or_gone_is_noticed_and_one_that_has_moved_is_taken() {
    let sandbox = Sandbox::with_run();
    let text = String::from_utf8(sandbox.read("train.csv")).unwrap();
    sandbox.write("train.csv", text.replacen("0.", "1.", 1));
    sandbox.refuses("resume run --draws 9", &["train.csv has changed", "--train"]);
    std::fs::remove_file(sandbox.path("train.csv")).unwrap();
    // The run holds so small a table.
    sandbox.ok("resume run --draws 9");
    sandbox.write("moved.tsv", text.replace(',', "\t"));
    sandbox.ok("resume run --draws 10 --train moved.tsv");
    sandbox.write("moved.tsv", text.replacen("0.", "1.", 1));
    sandbox.refuses("resume run --draws 11", &["moved.tsv has changed"]);
    sandbox.write("moved.tsv", text.replace(',', "\t"));
    sandbox.ok("resume run --draws 11");

    let piped = |arguments: &str| {
        finish(sandbox.command(arguments).stdin(std::fs::File::open(sandbox.path("moved.tsv")).unwrap()))
    };
    assert_eq!(piped(&format!("fit - {QUICK} --depth 1 --out piped")).status, 0);
    sandbox.ok("resume piped --draws 9");
    assert_eq!(piped("resume piped --draws 10 --train -").status, 0);
    sandbox.ok("resume piped --draws 11");
    assert_eq!(piped("predict piped -").stdout, sandbox.ok("predict run moved.tsv").stdout);
}

#[test]
fn a_running_fit_keeps_others_out_and_leaves_the_run_before_it_usable() {
    let sandbox = Sandbox::with_run();
    let (before, child) =
        (sandbox.ok("predict run train.csv").stdout, start(&sandbox, &format!("{ENDLESS} --overwrite")));
    let [resumed, fitted] = ["resume run", "fit train.csv --overwrite"].map(|arguments| sandbox.run(arguments));
    kill(child);
    assert!([resumed, fitted].iter().all(|output| output.status == 2 && output.stderr.contains("in use")));
    let after = sandbox.ok("predict run train.csv");
    assert!(after.stdout == before && after.stderr.contains("has not finished"), "{}", after.stderr);
    sandbox.refuses("fit train.csv", &["dhgp resume run", "--overwrite"]);

    let whole = sandbox.read("run/checkpoint.bin");
    sandbox.write("run/checkpoint.bin", &whole[..whole.len() - 1]);
    sandbox.refuses("resume run", &["damaged"]);
    let mut newer = [b"dhgp\x63".as_slice(), &whole[5..whole.len() - 4]].concat();
    newer.extend(crc32fast::hash(&newer).to_le_bytes());
    sandbox.write("run/checkpoint.bin", newer);
    sandbox.refuses("resume run", &["format 99", "upgrade"]);
    sandbox.refuses("resume absent", &["absent holds no run"]);
}

#[cfg(unix)]
#[test]
fn an_interrupt_stops_the_fit_with_a_word_on_how_to_go_on() {
    let sandbox = Sandbox::with_table();
    let child = start(&sandbox, ENDLESS);
    assert!(
        std::process::Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success()
    );
    let output = child.wait_with_output().unwrap();
    assert!(
        output.status.code() == Some(1) && String::from_utf8_lossy(&output.stderr).contains("`dhgp resume run`"),
        "{output:?}"
    );
    sandbox.refuses("summary run", &["dhgp resume run"]);
    sandbox.ok("resume run --max-time 1ns");
    assert_eq!(sandbox.summary("run")["stopped"], "time");
}

/// A limit on the size of files makes writes fail as a full disk does.
#[cfg(unix)]
#[test]
fn a_write_that_fails_leaves_the_last_good_state() {
    let sandbox = Sandbox::with_run();
    let script = format!("trap '' XFSZ; ulimit -f 2; exec '{}' resume run --draws 20", env!("CARGO_BIN_EXE_dhgp"));
    let output = finish(std::process::Command::new("sh").args(["-c", &script]).current_dir(sandbox.path("")));
    assert!(output.status == 1 && output.stderr.contains("cannot write run"), "{}", output.stderr);
    assert_eq!(sandbox.summary("run")["draws"], 8);
    sandbox.ok("resume run --draws 20");
}
