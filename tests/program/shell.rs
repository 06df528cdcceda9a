//! How the program behaves in a shell: help, completions, colours and pipes.

use crate::sandbox::{QUICK, Sandbox, finish};

#[test]
fn help_has_examples_and_completions_have_the_flags() {
    let sandbox = Sandbox::new();
    for command in ["fit", "predict", "summary", "report", "export", "resume", "merge", "simulate", "bench"] {
        assert!(sandbox.ok(&format!("{command} --help")).stdout.split_once("Examples:").unwrap().1.contains(command));
    }
    for shell in ["bash", "zsh", "fish", "powershell"] {
        assert!(sandbox.ok(&format!("completions {shell}")).stdout.contains("gradients-out"));
    }
}

#[test]
fn no_color_takes_the_colours_off_and_a_pipe_gets_no_bar() {
    let sandbox = Sandbox::with_table();
    let help = |off: &str| finish(sandbox.command("--help").env("CLICOLOR_FORCE", "1").env("NO_COLOR", off)).stdout;
    assert!(help("").contains('\x1b') && !help("1").contains('\x1b'));
    let output = sandbox.ok(&format!("fit train.csv {QUICK}"));
    assert!(!(output.stdout + &output.stderr).contains(['\x1b', '\r']));
}

#[test]
fn a_closed_pipe_is_no_failure_unless_it_costs_a_file() {
    let sandbox = Sandbox::with_run();
    let fit = format!("fit train.csv {QUICK} --out other");
    let status = |arguments: &str| {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        sandbox.command(arguments).stderr(writer.try_clone().unwrap()).stdout(writer).status().unwrap().code()
    };
    assert_eq!(status("predict run train.csv --draws-out draws.csv"), Some(1));
    for arguments in [
        "summary run",
        "summary run --json",
        "predict run train.csv",
        "report run",
        "completions bash",
        "simulate",
        "--help",
        &fit,
    ] {
        assert_eq!(status(arguments), Some(0), "{arguments}");
    }
}

#[test]
fn a_name_that_looks_like_a_formula_is_written_as_text() {
    let sandbox = Sandbox::new();
    sandbox.write("at.csv", "=1+1,b\n0.1,0.2\n0.3,0.4\n");
    assert!(sandbox.ok("simulate --at at.csv").stdout.starts_with("'=1+1,b,y\n"));
}
