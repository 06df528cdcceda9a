//! The library's modules import only those that docs/architecture.md lists after them, so they form no circle.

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

fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|own: char| !own.is_alphanumeric() && own != '_').filter(|word| !word.is_empty())
}

/// The modules that some `code` takes from the crate's root, by their names or through a re-export in `lib`.
fn imports<'a>(code: &'a str, lib: &'a str) -> Vec<&'a str> {
    let exports =
        Vec::from_iter(lib.split("pub use ").skip(1).filter_map(|own| own.split(';').next()?.split_once("::")));
    let home = |name| exports.iter().find(|own| words(own.1).any(|word| word == name)).map_or(name, |own| own.0);
    let names = |path: &'a str| match path.strip_prefix('{') {
        Some(group) => Vec::from_iter(group.split(';').next().unwrap().split(',').filter_map(|own| words(own).next())),
        None => Vec::from_iter(words(path).next()),
    };
    code.split("crate::").skip(1).flat_map(names).map(home).collect()
}

#[test]
fn an_import_is_seen_in_a_group_and_through_a_re_export() {
    let code = "use crate::data::Table; use crate::{Run, model::{self}}; fn f() { crate::adapters() }";
    let lib = "pub use compute::gpu::adapters; pub use store::{Run, Stop};";
    assert_eq!(imports(code, lib), ["data", "store", "model", "compute"]);
}

#[test]
fn imports_point_down_the_list() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/architecture.md")).unwrap();
    let rows = page.split("| In `src/` |").nth(1).unwrap().lines().skip(2).take_while(|line| line.starts_with('|'));
    let files = Vec::from_iter(rows.flat_map(|row| row.split('|').nth(1).unwrap().split('`').skip(1).step_by(2)));
    let place = |module: &str| files.iter().position(|file| file.trim_end_matches(".rs") == module);
    for entry in fs::read_dir(root.join("src")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        assert!(files.contains(&&*name) || ["lib.rs", "main.rs", "testing"].contains(&&*name), "{name} is not listed");
    }
    let lib = code(&root.join("src/lib.rs"));
    for (depth, file) in files.iter().enumerate() {
        for module in imports(&code(&root.join("src").join(file)), &lib) {
            assert!(module == "testing" || place(module) >= Some(depth), "{file} imports {module}");
        }
    }
}
