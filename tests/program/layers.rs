//! The library's modules import only those that docs/architecture.md lists after them, or beside them.

use std::fs;
use std::path::Path;

/// The code of a module's files, without their comments and their tests.
fn code(path: &Path) -> String {
    if path.file_stem().is_some_and(|stem| stem == "tests" || stem == "testing") {
        return String::new();
    }
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| code(&entry.unwrap().path())).collect();
    }
    let text = fs::read_to_string(path).unwrap();
    let lines = text.split("#[cfg(test)]\nmod tests {").next().unwrap().lines();
    lines.filter(|line| !line.trim_start().starts_with("//")).collect()
}

#[test]
fn imports_point_down_the_list() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows = page.split("| In `src/` |").nth(1).unwrap().lines().skip(2).take_while(|line| line.starts_with('|'));
    let layers: Vec<Vec<&str>> =
        rows.map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2).collect()).collect();
    assert!(layers.len() > 10, "{layers:?}");
    for (depth, layer) in layers.iter().enumerate() {
        for name in layer {
            let code = code(&root.join("src").join(name));
            for above in layers[..depth].concat() {
                let path = format!("crate::{}::", above.trim_end_matches(".rs"));
                assert!(!code.contains(&path), "{name} imports {path}");
            }
        }
    }
}
