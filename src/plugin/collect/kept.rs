//! The evidence from its three homes: the essence in the cluster, the node's disk, and the store.

use anyhow::{Context, anyhow};
use http_body_util::BodyExt;
use tokio::time::timeout_at;

use super::{
    source::{Source, TIME_IS_UP},
    spool::Spool,
};
use crate::{
    api::Resource,
    capture::{
        Archive, Collector, CollectorPod, Location, Store, essence,
        tickets::{Key, Scope},
    },
    case::kept_logs,
    guard::collectors::COLLECTOR_NAME,
    hold::StoredArchive,
};

const DISK: &str = "node-disk";

impl Source<'_> {
    /// `node` is the name of the Node, if that is still there.
    pub(super) async fn kept(&self, node: Option<&str>) -> (Archive, Vec<Spool>) {
        let on_disk = async {
            let mut lacking = Archive::default();
            let spool = self.on_disk(node, &mut lacking).await;
            (spool.inspect_err(|why| lacking.lacks(&[DISK], why)).ok(), lacking)
        };
        let in_store = async {
            let (mut spools, mut lacking) = (Vec::new(), Archive::default());
            for stored in self.case().into_iter().flat_map(|case| &case.archives) {
                let spool = self.in_store(stored, &mut lacking).await;
                spools.extend(spool.inspect_err(|why| lacking.lacks(&["store"], format!("{}: {why:#}", stored.url))));
            }
            (spools, lacking)
        };
        let (mut archive, (from_node, on_disk), (mut spools, in_store)) =
            tokio::join!(self.in_cluster(), on_disk, in_store);
        spools.extend(from_node);
        let has_host = spools.iter().flat_map(|spool| &spool.paths).any(|path| path.contains("/host/"));
        if !has_host && !archive.has_below(&["host"]) {
            let why = self.last_told("Nothing is kept on the node");
            archive.lacks(&["host"], why.unwrap_or("no capture of the host was found, so there is no kernel log"));
        }
        if let Some(why) =
            self.last_told("Not yet in the store").filter(|_| self.case().is_some_and(|it| it.archives.is_empty()))
        {
            archive.lacks(&["store"], why);
        }
        archive.absorb(on_disk);
        archive.absorb(in_store);
        (archive, spools)
    }

    /// The latest step of the timeline that begins with these words.
    fn last_told(&self, start: &str) -> Option<&str> {
        self.case()?.timeline.iter().map(|entry| entry.message.as_str()).rfind(|message| message.starts_with(start))
    }

    async fn in_cluster(&self) -> Archive {
        let Some(file) = &self.file else { return Archive::default() };
        let (mut archive, namespace) = (Archive::default(), &file.namespace);
        match self.in_time(essence::of(self.api(), namespace, &file.meta.name)).await {
            Ok(objects) if objects.is_empty() => {
                let usual =
                    "none is in the cluster. It is captured when a held machine fails, and goes 7 days after the hold";
                archive.lacks(&["evidence"], self.last_told("Not yet kept in the cluster").unwrap_or(usual));
            }
            Ok(objects) => {
                for (name, part) in objects {
                    archive.absorb(part.unwrap_or_else(|why| Archive::lacking(&["evidence", &name], why)));
                }
            }
            Err(why) => archive.lacks(&["evidence"], why),
        }
        let drains = self.in_time(kept_logs::of(self.api(), namespace, &file.meta)).await;
        for logs in drains.unwrap_or_else(|why| vec![Err(why)]) {
            match logs {
                Ok(logs) => archive.add_logs(logs, "kept.log"),
                Err(why) => archive.lacks(&["kept-logs"], why),
            }
        }
        archive
    }

    async fn on_disk(&self, node: Option<&str>, lacking: &mut Archive) -> anyhow::Result<Spool> {
        let (node, namespace, mut pods) = (node.context("there is no Node")?, &self.session.case_namespace, Vec::new());
        let collectors =
            Resource::pods_on(node).within(namespace).with_labels(&format!("app.kubernetes.io/name={COLLECTOR_NAME}"));
        let failed = |why: String| anyhow!(why);
        self.in_time(self.api().list(&collectors, |text| pods.extend(CollectorPod::read(text))))
            .await
            .map_err(failed)?;
        let pod = pods.into_iter().min_by_key(|pod| pod.obstacle.is_some()).context("the node has no collector")?;
        pod.obstacle.clone().map_or(Ok(()), Err).map_err(failed)?;

        let key = async |scope| {
            let key = self.in_time(Key::get(self.api(), namespace, &pod.keys, scope)).await?;
            key.map(|key| (scope, key)).ok_or_else(|| "the controller has not made the collector's keys".to_owned())
        };
        let for_volumes = if self.with_volumes { Some(key(Scope::Volumes).await) } else { None };
        let for_volumes =
            for_volumes.and_then(|key| key.inspect_err(|why| lacking.lacks(&[DISK, "volumes"], why)).ok());
        let (scope, key) = match for_volumes {
            Some(allowed) => allowed,
            None => key(Scope::Logs).await.map_err(failed)?,
        };
        let collector = Collector::new(self.api(), namespace, &pod, &key);
        let tar = self.in_time(collector.download(scope.name())).await.map_err(failed)?;
        Ok(Spool::fill(DISK, tar.into_data_stream(), None, self.deadline, lacking).await?)
    }

    /// Fetches with the user's own credentials.
    async fn in_store(&self, stored: &StoredArchive, lacking: &mut Archive) -> anyhow::Result<Spool> {
        let file: Location = stored.url.parse()?;
        let name = file.without_settings().rsplit('/').next().unwrap_or_default().trim_end_matches(".tar");
        let tar =
            timeout_at(self.deadline, Store::open(&file)?.fetch(&file)).await.map_err(|_| anyhow!(TIME_IS_UP))??;
        Ok(Spool::fill(&format!("store/{name}"), tar.into_stream(), Some(&stored.sha256), self.deadline, lacking)
            .await?)
    }
}
