//! Works out what there is to tell, for the log, the counters, the Events and the case files.

use super::{Index, News, Report, Subject, people::Witness};
use crate::{
    api::Node,
    hold::{self, Caution, Notice},
    provider::Machine,
};

impl Index {
    /// What has happened to a machine between two of its stored versions.
    pub(super) fn news_of_change(&self, old: Option<&Machine>, new: &Machine) -> Option<News> {
        let before = old.and_then(|old| old.record.shared());
        let notices = hold::notices(before.as_deref(), new.record.record());
        let told = old.map(|old| old.addendum().cautions).unwrap_or_default();
        let cautions: Vec<Caution> = new.addendum().cautions.difference(&told).cloned().collect();
        let orders =
            new.record.record().and_then(hold::Record::hold).map(|hold| {
                new.addendum().orders.news(&old.map(|old| old.addendum().orders).unwrap_or_default(), hold)
            });
        let orders = orders.unwrap_or_default();
        if notices.is_empty() && cautions.is_empty() && orders.is_empty() {
            return None;
        }
        let fate = |notice: &Notice| {
            let machine = if matches!(notice, Notice::Ended(_)) { old? } else { new };
            Some(machine.fate(self.fleet.node_of(new)))
        };
        let witness = Witness {
            node: self.fleet.node_of(new).map(|node| &node.meta),
            // The write that ends a hold also removes the Machine's signature.
            machine: self.provider.machines().and(old).map(|old| &old.meta),
            before: before.as_deref(),
            after: new.record.record(),
        };
        let people = notices.iter().map(|notice| witness.person_behind(notice)).collect();
        let mut news = News::new(Report { before, ..self.about(new, notices) }, fate, &cautions);
        news.messages.extend(orders);
        Some(News { people, ..news.with_cause(new.addendum().cause) })
    }

    /// Something about a machine that its record does not show.
    pub(super) fn news_of(&self, machine: &Machine, notice: Option<Notice>, caution: Option<Caution>) -> Option<News> {
        let (notices, cautions) = (Vec::from_iter(notice), Vec::from_iter(caution));
        (!notices.is_empty() || !cautions.is_empty())
            .then(|| News::new(self.about(machine, notices), |_| None, &cautions))
    }

    fn about(&self, machine: &Machine, notices: Vec<Notice>) -> Report {
        Report {
            at: self.time.now,
            notices,
            pool: self.pool_of(machine),
            machine: self.provider.machines().map(|resource| Subject::new(resource, &machine.meta)),
            node: self.fleet.node_of(machine).map(|node| Subject::node(&node.meta)),
            before: machine.record.shared(),
            after: machine.record.shared(),
        }
    }

    /// Something about a Node without a machine.
    pub(super) fn news_of_node(&self, node: &Node, notice: Notice) -> News {
        let copy = node.record.shared();
        News::from(Report {
            at: self.time.now,
            notices: vec![notice],
            pool: copy.as_ref().map_or("", |copy| &copy.pool).into(),
            machine: None,
            node: Some(Subject::node(&node.meta)),
            before: copy.clone(),
            after: copy,
        })
    }
}
