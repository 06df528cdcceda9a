//! `dhgp selftest`. The library's own tests plant faults in the shaders.

use serde_json::Value;

use crate::sandbox::{Sandbox, finish};

#[test]
fn it_checks_every_pass_in_every_arithmetic_and_a_fit() {
    let (test, adapter): (Value, _) =
        (serde_json::from_str(&Sandbox::new().ok("selftest --json").stdout).unwrap(), &dhgp::adapters()[0]);
    assert!(test["passed"] == true && test["adapter"].as_str().unwrap().contains(&adapter.name), "{test}");
    let checks = test["checks"].as_array().unwrap();
    let error = |pass: &str, arithmetic: &str| {
        let check = checks.iter().find(|check| check["pass"] == pass && check["arithmetic"] == arithmetic)?;
        check["error"].as_f64()
    };
    for pass in ["sums", "collapsed backward", "joint backward"] {
        let [single, split, paired] = ["float32", "split", "paired"].map(|name| error(pass, name).unwrap());
        assert!(single > split && split > paired && paired > 0.0, "{test}");
        assert_eq!(error(pass, "float64").is_some(), adapter.float64);
    }
    assert!(error("misfit", "paired").is_some() && error("fit", "f32").is_some(), "{test}");
}

#[test]
fn it_fails_without_an_adapter_and_refuses_an_unknown_one() {
    let sandbox = Sandbox::new();
    let output = finish(sandbox.command("selftest").env("WGPU_BACKEND", "gl"));
    assert!(output.status == 1 && output.stderr.contains("mesa-vulkan-drivers"), "{}", output.stderr);
    sandbox.refuses("selftest --adapter nonesuch", &["--adapter"]);
}
