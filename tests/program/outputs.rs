//! An output replaces only what is still as dhgp wrote it, keeps its mode, and leaves no temporary file.

use crate::sandbox::{QUICK, Sandbox, finish};

const COMMANDS: [&str; 9] = [
    "report run --out",
    "export run --overwrite --out",
    "predict run new.csv --out",
    "predict run new.csv --draws-out",
    "predict run new.csv --gradients-out",
    "suggest run --goal learn --candidates new.csv --out",
    "simulate --rows 5 --out",
    "simulate --rows 5 --truth",
    "bench --n 100 --d 3 --width 1 --knots 8,8 --write-problem",
];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with_run();
    sandbox.write("new.csv", "x1,x2\n0,0\n");
    sandbox
}

/// The sorted names in one of the sandbox's folders.
fn names(sandbox: &Sandbox, folder: &str) -> Vec<String> {
    let entries = std::fs::read_dir(sandbox.path(folder)).into_iter().flatten();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

#[test]
fn an_output_replaces_an_untouched_one_of_its_kind_and_no_other_file() {
    let sandbox = sandbox();
    let mut other = "train.csv".to_owned();
    for (index, command) in COMMANDS.iter().enumerate() {
        let file = format!("{index}.csv");
        sandbox.write(&file, "");
        sandbox.ok(&format!("{command} {file}"));
        let written = sandbox.read(&file);
        let mut one_digit = written.clone();
        one_digit[written.iter().rposition(u8::is_ascii_digit).unwrap()] ^= 1;
        let others =
            [one_digit, [&written[..], b"\n"].concat(), written[..written.len() - 2].into(), sandbox.read(&other)];
        for contents in others {
            sandbox.write(&file, &contents);
            sandbox.refuses(&format!("{command} {file}"), &[&file, "would overwrite"]);
            assert!(sandbox.read(&file) == contents, "{command}");
        }
        sandbox.write(&file, &written);
        sandbox.ok(&format!("{command} {file}"));
        other = file;
    }
    assert_eq!(names(&sandbox, "").len(), 3 + COMMANDS.len());
}

#[test]
fn another_result_replaces_an_output_also_after_a_move_and_without_a_state_folder() {
    let sandbox = sandbox();
    for state in ["state", "train.csv/state"] {
        let temporary = tempfile::tempdir().unwrap();
        let simulate = |flags: &str| {
            let mut command = sandbox.command(&format!("simulate {flags}"));
            let output = finish(command.env("DHGP_STATE", state).env("TMPDIR", temporary.path()));
            assert_eq!(output.status, 0, "{}", output.stderr);
            output.stdout
        };
        simulate("--rows 3 --out first.csv");
        std::fs::rename(sandbox.path("first.csv"), sandbox.path("moved.csv")).unwrap();
        simulate("--rows 4 --out moved.csv");
        assert!(sandbox.read("moved.csv") == simulate("--rows 4").as_bytes());
    }
    for _ in 0..2 {
        sandbox.ok("predict run train.csv --keep x1,x2,y --out kept.csv");
    }
}

#[test]
fn a_store_that_has_been_edited_stays_but_a_file_managers_files_are_no_edit() {
    let sandbox = sandbox();
    let export = "export run --out draws.zarr --overwrite";
    std::fs::create_dir(sandbox.path("draws.zarr")).unwrap();
    sandbox.write("draws.zarr/.DS_Store", "icons");
    sandbox.ok("export run --out draws.zarr");
    for name in [".DS_Store", "Thumbs.db", "desktop.ini", "._zarr.json", "posterior/noise_sd/.DS_Store"] {
        sandbox.write(&format!("draws.zarr/{name}"), "icons");
    }
    sandbox.ok(export);
    for name in ["notes.txt", "posterior/7", "posterior/noise_sd/c/1/0"].map(|name| format!("draws.zarr/{name}")) {
        let before = std::fs::read(sandbox.path(&name));
        sandbox.write(&name, [7; 64]);
        sandbox.refuses(export, &["draws.zarr", "has been edited"]);
        match before {
            Ok(bytes) => sandbox.write(&name, bytes),
            Err(_) => std::fs::remove_file(sandbox.path(&name)).unwrap(),
        }
    }
    sandbox.ok(export);
}

#[test]
fn a_training_table_that_was_an_output_is_kept() {
    let sandbox = Sandbox::with_run();
    sandbox.ok("predict run train.csv --out predicted.csv");
    sandbox.ok(&format!("fit predicted.csv --inputs mean --target sd {QUICK} --depth 0 --out second"));
    sandbox.write("new.csv", "mean\n0\n");
    sandbox.refuses("predict second new.csv --out predicted.csv", &["training table"]);
}

#[test]
fn an_output_that_holds_training_rows_says_so() {
    let sandbox = sandbox();
    assert!(sandbox.ok("export run --out draws.zarr").stderr.contains("30 training rows"));
    let report = sandbox.ok("report run");
    assert!([report.stdout, report.stderr].iter().all(|text| text.contains("values from up to 30 training rows")));
}

#[cfg(unix)]
mod unix {
    use std::fs::Permissions;
    use std::io::Write;
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::os::unix::process::ExitStatusExt;
    use std::process::{Child, Command, Stdio};
    use std::time::{Duration, Instant};

    use super::*;

    fn mode(sandbox: &Sandbox, name: &str) -> u32 {
        sandbox.path(name).metadata().unwrap().permissions().mode() & 0o777
    }

    fn set_mode(sandbox: &Sandbox, name: &str, mode: u32) {
        std::fs::set_permissions(sandbox.path(name), Permissions::from_mode(mode)).unwrap();
    }

    /// Starts a command that reads these `rows` from standard input, and then waits for more. It returns once
    /// a hidden name has appeared in `folder`.
    fn waiting(sandbox: &Sandbox, arguments: &str, rows: &str, folder: &str) -> (Child, String) {
        let mut command = sandbox.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(rows.as_bytes()).unwrap();
        let began = Instant::now();
        loop {
            if let Some(name) = names(sandbox, folder).into_iter().find(|name| name.starts_with('.')) {
                return (child, name);
            }
            assert!(began.elapsed() < Duration::from_secs(60) && child.try_wait().unwrap().is_none(), "{arguments}");
            std::thread::sleep(Duration::from_millis(5));
        }
    }

    /// More rows than a reader holds back.
    fn many_rows() -> String {
        format!("x1,x2\n{}", format!("0.{0},0.{0}\n", "1".repeat(99)).repeat(12_000))
    }

    #[test]
    fn a_mode_is_kept_and_what_is_write_protected_stays() {
        let sandbox = sandbox();
        let fit = format!("fit train.csv {QUICK} --depth 0 --overwrite");
        let files = COMMANDS
            .iter()
            .enumerate()
            .map(|(index, command)| (format!("{command} {index}.csv"), vec![(format!("{index}.csv"), 0o600)]));
        let folders = [
            ("export run --overwrite --out a.zarr", [("a.zarr", 0o700), ("a.zarr/posterior/zarr.json", 0o600)]),
            (&fit, [("run/states.f64", 0o640), ("run/run.json", 0o600)]),
        ];
        let folders = folders
            .map(|(command, modes)| (command.to_owned(), modes.map(|(name, mode)| (name.to_owned(), mode)).into()));
        for (command, modes) in files.chain(folders) {
            sandbox.ok(&command);
            for (name, mode) in &modes {
                set_mode(&sandbox, name, mode & 0o555);
                sandbox.refuses(&command, &[name, "write-protected"]);
                set_mode(&sandbox, name, *mode);
            }
            sandbox.ok(&command);
            assert!(modes.iter().all(|(name, kept)| mode(&sandbox, name) == *kept), "{command}");
        }
        sandbox.ok(&format!("{fit} --local yes"));
        assert_eq!(mode(&sandbox, "run/training.f64"), 0o600);
    }

    #[test]
    fn a_signal_leaves_the_old_output_and_nothing_hidden() {
        let sandbox = sandbox();
        sandbox.ok("predict run new.csv --out result.csv");
        set_mode(&sandbox, "result.csv", 0o600);
        let before = (names(&sandbox, ""), sandbox.read("result.csv"));
        for (signal, number) in [("INT", 2), ("TERM", 15)] {
            let predict = waiting(&sandbox, "predict run - --out result.csv", &many_rows(), "");
            assert_eq!(mode(&sandbox, &predict.1), 0o600);
            for (mut child, _) in [predict, waiting(&sandbox, "fit - --out other", "", "other")] {
                let kill = Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status();
                // This closes standard input, as the end of a pipeline's first program would.
                assert!(kill.unwrap().success() && child.wait().unwrap().signal() == Some(number));
            }
            assert!((names(&sandbox, ""), sandbox.read("result.csv")) == before);
        }
    }

    #[test]
    fn a_file_that_is_edited_while_the_command_runs_stays_and_no_other_is_written() {
        let sandbox = sandbox();
        let (child, _) = waiting(&sandbox, "predict run - --out a.csv --draws-out b.csv --draws 1", &many_rows(), "");
        sandbox.write("b.csv", "mine");
        assert_eq!(child.wait_with_output().unwrap().status.code(), Some(2));
        assert!(sandbox.read("b.csv") == b"mine" && names(&sandbox, "") == ["b.csv", "new.csv", "run", "train.csv"]);
    }

    #[test]
    fn no_path_to_an_input_is_an_output_but_a_link_a_device_or_a_pipe_is() {
        let sandbox = Sandbox::with_run();
        sandbox.ok("simulate --rows 5 --inputs 2 --paths 1 --out new.csv");
        symlink("new.csv", sandbox.path("soft.csv")).unwrap();
        symlink(".", sandbox.path("here")).unwrap();
        std::fs::hard_link(sandbox.path("new.csv"), sandbox.path("hard.csv")).unwrap();
        for path in ["soft.csv", "hard.csv", "run/../new.csv", "here/new.csv"] {
            sandbox.refuses(&format!("simulate --at new.csv --out {path}"), &["the rows of --at"]);
            sandbox.refuses(&format!("predict run new.csv --out {path}"), &["the rows to predict"]);
        }
        let rows = std::fs::File::open(sandbox.path("new.csv")).unwrap();
        let piped = finish(sandbox.command("simulate --at - --out new.csv").stdin(rows));
        assert!(piped.status == 2 && piped.stderr.contains("the rows of --at"), "{}", piped.stderr);
        sandbox.refuses("simulate --out fresh --truth here/fresh", &["overwrite --out"]);

        std::fs::hard_link(sandbox.path("run/states.f64"), sandbox.path("states.html")).unwrap();
        for path in ["states.html", "run/checkpoint.bin", "here/run/.lock"] {
            sandbox.refuses(&format!("report run --out {path}"), &["a file of the run"]);
        }
        sandbox.refuses("fit train.csv --like run --out here/run --overwrite", &["the run of --like"]);

        sandbox.ok("predict run new.csv --out /dev/null --draws-out /dev/null");
        assert!(sandbox.ok("report run --out /dev/stdout").stdout.starts_with("<!DOCTYPE html>"));
        symlink("later.csv", sandbox.path("link.csv")).unwrap();
        sandbox.ok("simulate --out link.csv");
        assert!(sandbox.path("link.csv").is_symlink() && sandbox.read("later.csv").starts_with(b"x1,y"));
    }
}
