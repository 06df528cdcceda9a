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
    let sandbox = Sandbox::new();
    sandbox.write("train.csv", crate::sandbox::table(6000, 1, 0.1, 0, |x| x[0]).0);
    sandbox.ok(FIT);
    let (summary, hardware) = (sandbox.summary("run"), dhgp::adapters().iter().any(|adapter| !adapter.software));
    let device = summary["device"].as_str().unwrap();
    assert!(device == "cpu" || (hardware && device.starts_with("GPU ")), "{device}");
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
