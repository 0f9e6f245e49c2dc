//! The manual's table of flags agrees with `--help`.

use std::collections::BTreeSet;
use std::process::Command;

use crate::CONTROLLER;

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Flag {
    name: String,
    command: String,
    /// Only a value that could be typed. A default that is described in words is not compared.
    default: Option<String>,
}

fn help(arguments: &[&str]) -> String {
    let output = Command::new(CONTROLLER).args(arguments).arg("--help").output().unwrap();
    assert!(output.status.success(), "{arguments:?} has no help");
    String::from_utf8(output.stdout).unwrap()
}

fn commands() -> Vec<String> {
    let help = help(&[]);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
    // A line that is indented further continues a description.
    let names = listed.filter(|line| !line.starts_with("   ")).filter_map(|line| line.split_whitespace().next());
    names.filter(|name| *name != "help").map(Into::into).collect()
}

fn flags_in_help(command: &str) -> Vec<Flag> {
    let help = help(&[command]);
    let starts: Vec<_> = regex::Regex::new(r"(?m)^  (?:-\w, |    )(--[\w-]+)").unwrap().captures_iter(&help).collect();
    let ends = starts.iter().skip(1).map(|next| next.get_match().start()).chain([help.len()]);
    let default = regex::Regex::new(r"\[default:\s+([^\s\]]+)\]").unwrap();
    let flags = starts.iter().zip(ends).map(|(start, end)| Flag {
        name: start[1].into(),
        command: command.into(),
        default: default.captures(&help[start.get_match().end()..end]).map(|found| found[1].into()),
    });
    flags.filter(|flag| flag.name != "--help").collect()
}

fn flags_in_row(row: &str, all: &[String]) -> Vec<Flag> {
    let cells: Vec<_> = row.split('|').map(str::trim).collect();
    let ["", name, commands, default, _meaning, ""] = cells[..] else { panic!("not four cells: {row}") };
    let code = |cell: &str| cell.strip_prefix('`')?.strip_suffix('`').map(str::to_owned);
    let commands = if commands == "all" { all.to_vec() } else { commands.split(", ").map(Into::into).collect() };
    commands.into_iter().map(|command| Flag { name: code(name).unwrap(), command, default: code(default) }).collect()
}

#[test]
fn the_table_of_flags_has_every_flag_of_every_command_with_its_default_and_no_other() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/reference.md")).unwrap();
    let commands = commands();
    assert!(commands.iter().any(|command| command == "run"), "the commands were not understood: {commands:?}");

    let real: BTreeSet<_> = commands.iter().flat_map(|command| flags_in_help(command)).collect();
    let rows = page.lines().filter(|line| line.starts_with("| `--"));
    let documented: BTreeSet<_> = rows.flat_map(|row| flags_in_row(row, &commands)).collect();

    assert!(real.iter().any(|flag| flag.default.is_some()), "the help was not understood: {real:?}");
    let (missing, stale): (Vec<_>, Vec<_>) =
        (real.difference(&documented).collect(), documented.difference(&real).collect());
    assert!(missing.is_empty() && stale.is_empty(), "docs/reference.md lacks {missing:#?}\nand wrongly has {stale:#?}");
}
