//! A world with a running controller.

use std::ops::Deref;

use jiff::{SignedDuration, Timestamp};
use sandbox::{Controller, Machine, Object, Options, Provider, Proxy, World};
use serde_json::Value;

use super::{EXPIRES_AT, GUARD_UNTIL, RECORD, Recorded, SHORT_NOTICE, UNTIL};
use crate::CONTROLLER;

pub struct Site {
    pub controller: Controller,
    pub world: World,
}

impl Deref for Site {
    type Target = World;

    fn deref(&self) -> &World {
        &self.world
    }
}

impl Site {
    /// Gardener, with the pool `web` of `N` machines.
    pub async fn gardener<const N: usize>() -> (Self, [Machine; N]) {
        let site = Self::start(Provider::Gardener).await;
        let machines = site.pool("web").await;
        (site, machines)
    }

    /// Without pools.
    pub async fn start(options: impl Into<Options>) -> Self {
        Self::on(options.into().start().await, &[]).await
    }

    /// Starts a controller, with more arguments, in a world that is already there.
    pub async fn on(world: World, arguments: &[&str]) -> Self {
        Self { controller: world.controller(CONTROLLER).args(arguments).start().await, world }
    }

    /// Starts a controller that reaches its cluster through a proxy.
    pub async fn behind_proxy(options: impl Into<Options>) -> (Self, Proxy) {
        Self::behind_proxy_on(options.into().start().await, &[]).await
    }

    /// [`Self::on`] through a proxy.
    pub async fn behind_proxy_on(world: World, arguments: &[&str]) -> (Self, Proxy) {
        let proxy = Proxy::start(world.control_plane());
        (Self { controller: world.controller(CONTROLLER).through(&proxy).args(arguments).start().await, world }, proxy)
    }

    /// Kills the controller, and rewrites these holds as if they had started so much earlier. All else about them
    /// stays, their cuts included.
    pub async fn backdate(&mut self, machines: &[&Machine], by: SignedDuration) {
        self.controller.kill();
        for machine in machines {
            let (object, node) = (self.machine(machine).await, self.node(machine).await);
            let mut record = object.record();
            assert_eq!(record["state"], "held", "{machine} has no hold to backdate");
            // Pods keep their age, and must not seem to have come after the failure.
            let condition = record["condition"].take();
            shift_times(&mut record, -by);
            record["condition"] = condition;

            let earlier =
                |object: &Value, key| Some((object.annotation(key)?.parse::<Timestamp>().ok()? - by).to_string());
            // The record has a copy of each object's `until`, and a difference would count as an edit.
            let annotations = |until| {
                let times = [EXPIRES_AT, GUARD_UNTIL].map(|key| (key, earlier(&object, key)));
                let all = times.into_iter().chain([(RECORD, Some(record.to_string())), (UNTIL, until)]);
                serde_json::json!({"metadata": {"annotations": all.collect::<Value>()}})
            };
            self.patch_machine(machine, annotations(earlier(&object, UNTIL))).await;
            self.patch_node(machine, annotations(earlier(&node, UNTIL))).await;
        }
    }

    /// Goes on as if these holds had run for so much longer.
    pub async fn age(&mut self, machines: &[&Machine], by: SignedDuration) {
        self.backdate(machines, by).await;
        self.controller.restart().await;
    }

    /// Waits for the notice of a displacement, and lets it run out.
    pub async fn until_displaced(&mut self, machine: &Machine) {
        self.until_left(machine, SHORT_NOTICE).await;
        self.until_warned(machine, "NoticeGiven").await;
        self.stays_on_notice(machine).await;
        self.age(&[machine], SHORT_NOTICE).await;
        self.until_ended(machine, "Displaced").await;
    }

    /// Waits until a gauge has exactly one series with these labels, whose value passes `test`.
    pub async fn until_gauge(&self, name: &str, labels: &[(&str, &str)], test: impl Fn(f64) -> bool) {
        let fits =
            async || matches!(self.controller.metrics().await.series(name, labels)[..], [one] if test(one.value));
        self.eventually(&format!("{name}{labels:?} has the right value"), fits).await;
    }
}

fn shift_times(value: &mut Value, by: SignedDuration) {
    match value {
        Value::Object(fields) => fields.values_mut().for_each(|field| shift_times(field, by)),
        Value::Array(items) => items.iter_mut().for_each(|item| shift_times(item, by)),
        Value::String(text) => {
            if let Ok(time) = text.parse::<Timestamp>() {
                *text = (time + by).to_string();
            }
        }
        _ => {}
    }
}
