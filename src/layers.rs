//! Checks that imports point one way. The architecture page gives each layer's job.

use std::{collections::BTreeSet, fs, path::Path, sync::LazyLock};

use regex::Regex;

/// From the top down. A module may use those in the rows below it, and not the others in its own.
const LAYERS: [&[&str]; 11] = [
    &["command_line"],
    &["plugin", "extension"],
    &["process"],
    &["cluster"],
    &["case", "telemetry", "install"],
    &["fleet"],
    &["provider"],
    &["guard", "policy"],
    &["api"],
    &["hold"],
    &["installation"],
];
/// The programs, and tests of the whole.
const OUTSIDE: [&str; 5] = ["bin", "main", "lib", "layers", "simulation"];

fn layer(module: &str) -> Option<usize> {
    LAYERS.iter().position(|row| row.contains(&module))
}

/// The top-level modules that a source file names, in a `use` or in a path.
fn used_by(source: &str) -> BTreeSet<String> {
    static IGNORED: LazyLock<Regex> = LazyLock::new(|| Regex::new("//.*").unwrap());
    static TOKEN: LazyLock<Regex> = LazyLock::new(|| Regex::new("[A-Za-z_]+|[{},]").unwrap());
    let code = IGNORED.replace_all(source, "");
    let mut used = BTreeSet::new();
    for path in code.split("crate::").skip(1) {
        let (mut depth, mut is_first_step) = (0, true);
        for token in TOKEN.find_iter(path) {
            match token.as_str() {
                "{" => depth += 1,
                "}" => depth -= 1,
                "," => is_first_step |= depth == 1,
                name if std::mem::take(&mut is_first_step) => drop(used.insert(name.to_owned())),
                _ => {}
            }
            if depth == 0 {
                break;
            }
        }
    }
    used
}

fn sources(path: &Path) -> Vec<(String, String)> {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().flat_map(|entry| sources(&entry.unwrap().path())).collect();
    }
    let is_rust = path.extension().is_some_and(|extension| extension == "rs");
    is_rust.then(|| (path.display().to_string(), fs::read_to_string(path).unwrap())).into_iter().collect()
}

#[test]
fn every_way_to_name_a_module_is_seen() {
    let source = "use crate::{api::{Api, Meta}, hold};\nfn f() { crate::case::g(); } // crate::plugin";
    assert_eq!(used_by(source), ["api", "case", "hold"].map(String::from).into());
}

#[test]
fn imports_point_down() {
    let (mut wrong, mut seen) = (Vec::new(), 0);
    for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src")).unwrap() {
        let path = entry.unwrap().path();
        let module = path.file_stem().unwrap().to_str().unwrap();
        if OUTSIDE.contains(&module) {
            continue;
        }
        let own = layer(module).unwrap_or_else(|| panic!("{module} has no layer"));
        seen += 1;
        for (file, source) in sources(&path) {
            let upward = used_by(&source).into_iter().filter(|used| used != module && layer(used) <= Some(own));
            wrong.extend(upward.map(|used| format!("{file} uses {used}")));
        }
    }
    assert_eq!((wrong, seen), (Vec::new(), LAYERS.concat().len()));
}
