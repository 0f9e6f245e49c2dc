//! A person at a shell, with real kubectl and the plugin on their PATH.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use sandbox::{Collected, Identity, Machine, Object, Program, Proxy, World};
use serde_json::Value;
use tokio::process::Command;

pub const PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-preserve");

pub struct User {
    pub kubeconfig: PathBuf,
    /// A directory on their PATH.
    pub home: PathBuf,
}

#[derive(Debug)]
pub struct Printed {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Printed {
    #[track_caller]
    pub fn says(self, parts: &[&str]) -> Self {
        self.check(0, &self.out, parts);
        self
    }

    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) -> Self {
        self.check(1, &self.err, parts);
        self
    }

    #[track_caller]
    pub fn check(&self, code: i32, text: &str, parts: &[&str]) {
        let words = text.split_whitespace().collect::<Vec<_>>().join(" ");
        let missing: Vec<_> = parts.iter().filter(|part| !words.contains(**part)).collect();
        let Self { out, err, .. } = self;
        assert!(
            self.code == Some(code) && missing.is_empty(),
            "exit {:?}, without {missing:?}:\n{out}{err}",
            self.code
        );
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl User {
    pub fn with(world: &World, name: &str, identity: &Identity) -> Self {
        let home = world.scratch_path(name);
        std::fs::create_dir_all(&home).unwrap();
        Self { kubeconfig: world.target_plane().kubeconfig_as(identity, world.namespace()), home }
    }

    /// Somebody who may do anything.
    pub fn admin(world: &World, name: &str) -> Self {
        Self::with(world, name, &Identity::user(name).with_all_rights())
    }

    /// Somebody whom the chart names in `plugin.users`, and who has no other rights.
    pub async fn named_in_chart(world: &World, name: &str) -> Self {
        let values = ["plugin.users[0].kind=Group", "plugin.users[0].name=on-call"];
        let mut objects = crate::chart::tools::render(world.namespace(), &values);
        objects.retain(|object| object.label("app.kubernetes.io/component") == Some("plugin"));
        for object in objects {
            world.target().apply_yaml(&object.to_string()).await.unwrap();
        }
        let user = Self::with(world, name, &Identity::user(name).in_group("on-call"));
        world.eventually("the roles are in force", async || !user.run("doctor").await.out.contains("may not")).await;
        user
    }

    /// The same person, whose calls pass through a proxy.
    pub fn through(self, proxy: &Proxy) -> Self {
        let mut config: Value = serde_json::from_slice(&std::fs::read(&self.kubeconfig).unwrap()).unwrap();
        config["clusters"][0]["cluster"]["server"] = proxy.url().into();
        std::fs::write(&self.kubeconfig, config.to_string()).unwrap();
        self
    }

    pub fn kubectl(&self) -> Command {
        let mut command = Command::new(Program::Kubectl.path());
        let path = std::env::join_paths([Path::new(PLUGIN).parent().unwrap(), &self.home]).unwrap();
        command.env_clear().env("PATH", path).env("HOME", &self.home).env("KUBECONFIG", &self.kubeconfig);
        command.env("TZ", "XYZ-2").env("TERM", "xterm").stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    /// Runs `collect` with these arguments and variables, and reads its archive.
    pub async fn collect(&self, arguments: &str, variables: &[(&str, &str)]) -> Collected {
        let (file, mut command) = (self.home.join("ticket.tar.gz"), self.kubectl());
        command
            .args(["preserve", "collect"])
            .args(arguments.split(' '))
            .arg("-o")
            .arg(&file)
            .envs(variables.iter().copied());
        finish(&mut command).await.says(&["wrote", "ticket.tar.gz"]);
        Collected::read(&file)
    }

    /// Runs `kubectl preserve`. What stands in single quotes is one word.
    pub async fn run(&self, line: &str) -> Printed {
        let pieces = line.split('\'').enumerate();
        let words = pieces
            .flat_map(|(place, piece)| if place % 2 == 1 { vec![piece] } else { piece.split_whitespace().collect() });
        finish(self.kubectl().arg("preserve").args(words)).await
    }
}

pub async fn finish(command: &mut Command) -> Printed {
    let output = command.output().await.unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Printed { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

/// The annotations of requests and holds that a machine's node has.
pub async fn traces(world: &World, machine: &Machine) -> Vec<String> {
    let node = world.node(machine).await;
    let keys = node["metadata"]["annotations"].as_object().into_iter().flatten().map(|(key, _)| key);
    keys.filter(|key| key.contains("preserve") || key.contains("scale-down")).cloned().collect()
}
