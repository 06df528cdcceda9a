//! Choosing the device.

use crate::sandbox::{Output, Sandbox, finish};

const FIT: &str = "fit train.csv --warmup 5 --draws 4 --knots 8";

/// Asks wgpu for OpenGL alone, which dhgp is built without.
fn without_adapters(sandbox: &Sandbox, arguments: &str) -> Output {
    finish(sandbox.command(arguments).env("WGPU_BACKEND", "gl"))
}

#[test]
fn with_no_adapter_auto_runs_on_the_cpu_and_says_so_in_one_line() {
    let output = without_adapters(&Sandbox::with_table(), FIT);
    assert_eq!(output.status, 0);
    let about_devices: Vec<_> = output.stderr.lines().filter(|line| line.contains("PU")).collect();
    assert!(
        matches!(about_devices[..], [line] if line.starts_with("no GPU found: running on the CPU")),
        "{}",
        output.stderr
    );
}

#[test]
fn with_no_adapter_gpu_fails_and_says_what_to_install() {
    let sandbox = Sandbox::with_table();
    let output = without_adapters(&sandbox, &format!("{FIT} --device gpu"));
    assert_eq!(output.status, 1);
    assert!(output.stderr.contains("mesa-vulkan-drivers") && !sandbox.path("run").exists(), "{}", output.stderr);
    assert!(without_adapters(&sandbox, "devices").stdout.contains("gpu  none found"));
}

#[test]
fn gpu_names_its_adapter_and_a_software_one_as_such() {
    let (sandbox, adapter) = (Sandbox::with_table(), &dhgp::adapters()[0]);
    let output = finish(sandbox.command(&format!("{FIT} --device gpu")).env_remove("XDG_RUNTIME_DIR"));
    assert_eq!(output.status, 0, "{}", output.stderr);
    assert!(output.stderr.contains(&adapter.name) && !output.stderr.contains("XDG"), "{}", output.stderr);
    assert_eq!(output.stderr.contains("software adapter"), adapter.software);
    assert!(!output.stderr.contains("precision test"), "{}", output.stderr);
    assert!(sandbox.ok("devices").stdout.contains(&adapter.name));
}

#[test]
fn auto_never_picks_a_software_adapter() {
    // It is not even tried. One that had lost a race would be named.
    let output = Sandbox::with_table().ok(FIT);
    let hardware = dhgp::adapters().iter().any(|adapter| !adapter.software);
    assert_eq!(output.stderr.contains("no GPU found"), !hardware, "{}", output.stderr);
}

#[test]
fn an_adapter_is_picked_by_its_number_or_its_name() {
    let (sandbox, adapters) = (Sandbox::with_table(), dhgp::adapters());
    let (number, name) = (adapters.len() - 1, &adapters[adapters.len() - 1].name);
    assert!(sandbox.ok("devices").stdout.contains(&format!("gpu  {number}  {name}")));
    for wanted in [number.to_string(), name.to_uppercase()] {
        let output = finish(sandbox.command(&format!("{FIT} --overwrite --device gpu --adapter")).arg(wanted));
        assert!(output.status == 0 && output.stderr.contains(name), "{}", output.stderr);
    }
    for (flags, cause) in [("--adapter 99", name.as_str()), ("--adapter 0 --device cpu", "--device cpu")] {
        let output = finish(&mut sandbox.command(&format!("{FIT} --overwrite {flags}")));
        assert!(output.status == 2 && output.stderr.contains(cause), "{flags}: {}", output.stderr);
    }
}

#[test]
fn a_seed_gives_the_same_model_on_both_devices() {
    let sandbox = Sandbox::with_table();
    let [cpu, gpu] = ["cpu", "gpu"].map(|device| {
        sandbox.ok(&format!("{FIT} --device {device} --out {device}"));
        serde_json::from_slice::<serde_json::Value>(&sandbox.read(&format!("{device}/run.json"))).unwrap()["model"]
            .clone()
    });
    assert!(cpu.is_object() && cpu == gpu);
}

#[test]
fn the_arithmetic_is_recorded_and_a_resumed_run_keeps_it() {
    let sandbox = Sandbox::with_table();
    let flags = "--depth 1 --width 2 --chains 2 --device gpu --arithmetic f32";
    sandbox.ok(&format!("{FIT} {flags}"));
    assert!(sandbox.details("run").contains("--arithmetic f32"));
    assert!(sandbox.ok("resume run --draws 6").stderr.contains("--arithmetic f32"));
    sandbox.ok(&format!("{} {flags} --out whole", FIT.replace("--draws 4", "--draws 6")));
    assert!(sandbox.read("run/states.f64") == sandbox.read("whole/states.f64"));
    assert_eq!(sandbox.summary("run")["arithmetic"], "f32");
    sandbox.refuses(&format!("{FIT} --out bad --arithmetic f16"), &["--arithmetic", "f32"]);
}

#[test]
fn predictions_agree_between_the_devices() {
    let sandbox = Sandbox::new();
    let function = |x: &[f64]| (3.0 * x[0] * x[1]).sin();
    sandbox.write("train.csv", crate::sandbox::table(300, 3, 0.01, 0, function).0);
    // Some rows are far from every knot.
    sandbox.write("new.csv", crate::sandbox::table(130, 3, 0.01, 1, function).0 + "3,-2,0,0\n1e6,0,0,0\n");
    let model = "--depth 0..2 --width 2..3 --knots 10,21 --local no";
    sandbox.ok(&format!("fit train.csv {model} --warmup 20 --draws 8 --chains 2 --device cpu"));
    let cpu = sandbox.predict("run new.csv --device cpu");
    for arithmetic in ["auto", "f32"] {
        let gpu = sandbox.predict(&format!("run new.csv --device gpu --arithmetic {arithmetic}"));
        assert!(gpu.len() == 132 && gpu != cpu);
        for (gpu, cpu) in gpu.iter().zip(&cpu) {
            let gaps = [gpu.mean - cpu.mean, gpu.sd - cpu.sd, gpu.lower - cpu.lower, gpu.y_upper - cpu.y_upper];
            assert!(gaps.iter().all(|gap| gap.abs() < 0.02 * cpu.sd), "{gpu:?} against {cpu:?}");
        }
    }
    assert_eq!(without_adapters(&sandbox, "predict run new.csv --device gpu").status, 1);
}

#[test]
fn so_do_those_with_the_local_component() {
    let sandbox = Sandbox::with_table();
    sandbox.ok(&format!("{FIT} --depth 0 --local yes --device cpu"));
    let [cpu, gpu] = ["cpu", "gpu --arithmetic f32"].map(|on| sandbox.predict(&format!("run train.csv --device {on}")));
    assert!(gpu != cpu && gpu.iter().zip(&cpu).all(|(gpu, cpu)| (gpu.mean - cpu.mean).abs() < 1e-3 * cpu.y_sd));
}

#[test]
fn the_search_goes_to_the_gpu_only_when_asked() {
    let sandbox = Sandbox::with_table();
    let draws = |flags: &str| {
        sandbox.ok(&format!("{FIT} --depth 0 --chains 1 --overwrite --device gpu {flags}"));
        sandbox.read("run/states.f64")
    };
    let usual = draws("");
    assert!(draws("") == usual && draws("--gpu-search") != usual);
    sandbox.refuses(&format!("{FIT} --out bad --gpu-search"), &["--gpu-search", "--device gpu"]);
}

#[test]
fn a_budget_buys_chains_and_is_recorded() {
    let sandbox = Sandbox::with_table();
    sandbox.ok("fit train.csv --depth 0 --knots 8 --warmup 20 --device cpu --budget 4");
    let printed = sandbox.details("run");
    let summary = sandbox.summary("run");
    assert!(printed.contains("--budget 4") && summary["budget"] == 4 && summary["chains"] == 8, "{summary}");
    sandbox.refuses(&format!("{FIT} --out bad --budget 0"), &["--budget"]);
}

#[test]
fn an_ensemble_spends_its_budget_on_rows() {
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", crate::sandbox::table(6000, 2, 0.1, 0, |x| x[0]).0);
    let [usual, more] = [1, 2].map(|budget| {
        let model = "--effort quick --depth 0 --knots 8 --local no --device cpu";
        sandbox.ok(&format!("fit train.csv {model} --budget {budget} --overwrite"));
        ["sampled_rows", "chains", "budget"].map(|field| sandbox.summary("run")[field].as_u64().unwrap())
    });
    assert_eq!([usual, more], [[2449, 2, 1], [4898, 2, 2]]);
}
