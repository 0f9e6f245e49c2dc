//! Checks that imports point one way: down the layers, and never in a circle of files.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::Path,
};

use regex::Regex;

/// From the top down. A module may use those in the rows below it, and not the others in its own.
const LAYERS: [&[&str]; 14] = [
    &["command_line"],
    &["plugin", "extension"],
    &["process"],
    &["controller"],
    &["install"],
    &["capture"],
    &["case", "heartbeat", "telemetry"],
    &["index"],
    &["provider"],
    &["guard", "policy"],
    &["model"],
    &["api", "hold"],
    &["installation"],
    &["base"],
];
/// The programs, and what only tests use.
const OUTSIDE: [&str; 8] = ["bin", "main", "lib", "layers", "simulation", "tests", "fixture", "scripted"];

/// A path from the crate's root.
type Steps = Vec<String>;

/// The code of each module, without its comments and tests.
fn modules(path: &Path, steps: &[String], all: &mut BTreeMap<Steps, String>) {
    let comment = Regex::new(r"(?m)^\s*//.*").unwrap();
    for path in fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        if OUTSIDE.contains(&name.as_str()) {
            continue;
        }
        let steps = [steps, &Vec::from_iter((name != "mod").then_some(name))].concat();
        if path.is_dir() {
            modules(&path, &steps, all);
        } else {
            let text = fs::read_to_string(&path).unwrap();
            let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
            all.insert(steps, comment.replace_all(code, "").into_owned());
        }
    }
}

/// The paths that the code of a module names, in a `use` or inline, if they start at one of `roots`.
fn paths(code: &str, module: &[String], roots: &str) -> Vec<Steps> {
    let (token, mut all) = (Regex::new(r"^\s*(\w+|::|[{},])").unwrap(), Vec::new());
    for start in Regex::new(&format!(r"\b({roots})::")).unwrap().find_iter(code) {
        let (mut rest, mut path, mut groups) = (&code[start.start()..], module.to_vec(), Vec::new());
        let mut expects_name = true;
        while let Some(found) = token.captures(rest) {
            rest = &rest[found[0].len()..];
            match &found[1] {
                "::" => expects_name = true,
                "{" if expects_name => groups.push(path.clone()),
                mark @ ("," | "}") if !groups.is_empty() => {
                    let group = groups.last().unwrap().clone();
                    all.extend((!expects_name).then(|| path.clone()));
                    (path, expects_name) = (group, true);
                    groups.truncate(groups.len() - usize::from(mark == "}"));
                    if groups.is_empty() {
                        break;
                    }
                }
                name if expects_name => {
                    match name {
                        "crate" => path.clear(),
                        "super" => drop(path.pop()),
                        "self" => {}
                        name => path.push(name.to_owned()),
                    }
                    expects_name = false;
                }
                _ => break,
            }
        }
        all.extend((!expects_name).then_some(path));
    }
    all
}

/// For each module, the modules that define what it uses. A re-export counts as the module that it comes from.
fn imports() -> BTreeMap<Steps, BTreeSet<Steps>> {
    let mut all = BTreeMap::new();
    modules(Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/src")), &[], &mut all);
    let re_export = Regex::new("pub use self::[^;]*;").unwrap();
    let mut re_exported = BTreeMap::new();
    for (module, code) in &all {
        for path in re_export.find_iter(code).flat_map(|found| paths(found.as_str(), module, "self")) {
            re_exported.insert([module, &path[path.len() - 1..]].concat(), path);
        }
    }
    let home = |mut path: Steps| loop {
        let length = (1..=path.len()).rfind(|&length| all.contains_key(&path[..length]))?;
        match path.get(..=length).and_then(|name| re_exported.get(name)) {
            Some(origin) => path = origin.clone(),
            None => return Some(path[..length].to_vec()),
        }
    };
    let of_module = |(module, code): (&Steps, &String)| {
        let code = re_export.replace_all(code, "");
        // A `mod.rs` names its own files without a prefix, and uses what it re-exports.
        let is_named = |name: &String| Regex::new(&format!(r"[^:\w]{name}(::|[^;\w:])")).unwrap().is_match(&code);
        let is_own = |path: &&Steps| path[..path.len() - 1] == module[..] && is_named(&path[path.len() - 1]);
        let own = all.keys().chain(re_exported.keys()).filter(is_own).cloned();
        let used = paths(&code, module, "crate|super|self").into_iter().chain(own).filter_map(home);
        (module.clone(), used.filter(|used| used != module).collect())
    };
    all.iter().map(of_module).collect()
}

#[test]
fn every_way_to_name_a_path_is_seen() {
    let code = "use crate::{api::{self, Api}, hold};\nuse super::near::Thing;\nfn f() { crate::case::g(1, 2); }";
    let seen = paths(code, &["a".into(), "b".into()], "crate|super");
    let seen: Vec<_> = seen.iter().map(|path| path.join("::")).collect();
    assert_eq!(seen, ["api", "api::Api", "hold", "a::near::Thing", "case::g"]);
}

#[test]
fn imports_point_down_and_never_in_a_circle() {
    let mut left = imports();
    let layer = |module: &Steps| LAYERS.iter().position(|row| row.contains(&module[0].as_str())).expect("a layer");
    let pairs = left.iter().flat_map(|(module, used)| used.iter().map(move |used| (module, used)));
    let upward: Vec<_> = pairs.filter(|(module, used)| module[0] != used[0] && layer(used) <= layer(module)).collect();
    assert_eq!(upward, []);
    assert!(
        left[&["index".to_owned()][..]].contains(&["hold", "step"].map(String::from)[..]),
        "re-exports are followed"
    );

    // What imports nothing that is left, or is imported by nothing, is in no circle.
    let is_outside = |left: &BTreeMap<Steps, BTreeSet<Steps>>, module: &Steps| {
        left[module].iter().all(|used| !left.contains_key(used)) || left.values().all(|used| !used.contains(module))
    };
    while let Some(module) = left.keys().find(|module| is_outside(&left, module)).cloned() {
        left.remove(&module);
        for used in left.values_mut() {
            used.remove(&module);
        }
    }
    assert!(left.is_empty(), "these import each other in a circle: {left:?}");
}
