//! The page on promises names only tests that exist.

use std::fs;
use std::path::Path;

fn sources(directory: &Path) -> String {
    let read = |path: &Path| match path.extension() {
        _ if path.is_dir() => sources(path),
        Some(extension) if extension == "rs" => fs::read_to_string(path).unwrap(),
        _ => String::new(),
    };
    fs::read_dir(directory).unwrap().map(|entry| read(&entry.unwrap().path())).collect()
}

#[test]
fn every_test_that_the_page_on_promises_names_exists() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let page = fs::read_to_string(root.join("docs/promises.md")).unwrap();
    let code = sources(&root.join("tests/e2e")) + &sources(&root.join("src"));

    let names: Vec<_> = page.split('`').skip(1).step_by(2).filter(|span| span.matches('_').count() >= 3).collect();
    let missing: Vec<_> = names.iter().filter(|name| !code.contains(&format!("fn {name}("))).collect();

    assert!(names.len() >= 6 && missing.is_empty(), "no such tests: {missing:?}");
}
