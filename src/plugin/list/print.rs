//! The forms in which a list is printed.

use super::item::{Item, Lines};
use crate::{
    base::Length,
    hold::Cause,
    plugin::{
        clock::{self, brief},
        session::Session,
        terminal::{self, Format, Items, Output, clipped, print_to_stderr, row},
    },
};

pub struct Printer<'a> {
    pub session: &'a Session,
    pub output: &'a Output,
}

impl Printer<'_> {
    pub fn all(&self, lines: &Lines) -> anyhow::Result<()> {
        let Session { scope, terminal, .. } = self.session;
        match self.output.format {
            Some(format @ (Format::Json | Format::Yaml)) => {
                terminal.data(format, &Items { items: lines.values().collect() })
            }
            None | Some(Format::Wide) if lines.is_empty() => {
                print_to_stderr(&format!("No {}{} is held or asked about.", scope.carrier.name(), scope.place()));
                Ok(())
            }
            _ => self.each(lines),
        }
    }

    /// The one object that was named.
    pub fn single(&self, lines: &Lines) -> anyhow::Result<()> {
        match (self.output.format, lines.values().next()) {
            (Some(format @ (Format::Json | Format::Yaml)), Some(item)) => self.session.terminal.data(format, item),
            _ => self.each(lines),
        }
    }

    /// The start of a list that more can be added to.
    pub fn each(&self, lines: &Lines) -> anyhow::Result<()> {
        if matches!(self.output.format, None | Some(Format::Wide)) {
            self.session.terminal.listing(self.output, &self.rows(lines.values()));
            return Ok(());
        }
        lines.values().try_for_each(|item| self.one(item, lines))
    }

    /// One item. Its line is aligned with those of `others`.
    pub fn one(&self, item: &Item, others: &Lines) -> anyhow::Result<()> {
        let terminal = &self.session.terminal;
        match self.output.format {
            Some(Format::Name) => terminal.line(&format!("{}/{}", item.kind, item.name)),
            Some(format @ (Format::Json | Format::Yaml)) => {
                terminal.raw(if format == Format::Yaml { "---\n" } else { "" });
                terminal.data(format, item)?;
            }
            _ => {
                let rows = self.rows(others.values().chain([item]));
                let table = terminal::table(0, &rows[usize::from(self.output.no_headers)..]);
                terminal.line(table.lines().last().unwrap_or_default());
            }
        }
        Ok(())
    }

    fn rows<'a>(&self, items: impl Iterator<Item = &'a Item>) -> Vec<Vec<String>> {
        let scope = &self.session.scope;
        let mut header = Vec::from_iter(scope.spans_namespaces.then(|| "NAMESPACE".into()));
        header.extend(row([&scope.carrier.name().to_uppercase(), "POOL", "STATE", "TRIGGER", "LEFT", "OWNER"]));
        header.extend(row(["UNTIL", "DETACHED", "DRAIN", "MACHINE"]).into_iter().filter(|_| self.is_wide()));
        header.extend(row(["REASON", "CAUSE"]));
        [header].into_iter().chain(items.map(|item| self.cells(item))).collect()
    }

    fn is_wide(&self) -> bool {
        self.output.format == Some(Format::Wide)
    }

    fn cells(&self, item: &Item) -> Vec<String> {
        let (text, now) = (|text: &Option<String>| text.clone().unwrap_or_default(), clock::now());
        let fit = |cell: &Option<String>| if self.is_wide() { text(cell) } else { clipped(&text(cell)) };
        let is_usual = item.kind == self.session.scope.carrier.name();
        let name = if is_usual { item.name.clone() } else { format!("{}/{}", item.kind, item.name) };
        let left = item.deadline.map(|end| if end < now { "overdue".into() } else { brief(Length::between(now, end)) });
        let trigger = item.trigger.unwrap_or_default();
        let mut cells = Vec::from_iter(item.namespace.clone());
        cells.extend(row([&name, &text(&item.pool), &item.summary(), trigger, &text(&left), &fit(&item.owner)]));
        if self.is_wide() {
            let until = text(&item.deadline.map(|end| self.session.clock.show(end)));
            let detached = if item.detached { "yes" } else { "no" };
            cells.extend(row([&until, detached, item.drain.unwrap_or_default(), &text(&item.machine)]));
        }
        let cause = item.cause.as_ref().map(if self.is_wide() { Cause::to_string } else { Cause::brief });
        cells.extend(row([&fit(&item.reason), &fit(&cause)]));
        cells
    }
}
