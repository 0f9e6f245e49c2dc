//! The client that a kubeconfig gives. It is built anew when the file changes, or when the server rejects it.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use anyhow::{Context, anyhow};
use http::header;
use jiff::Timestamp;

use super::{Access, login::log_in};
use crate::base::lock;

const TIMEOUT: Duration = Duration::from_secs(10);
/// How long the server keeps a watch open. Ending it is the only sign of life that a quiet watch gives.
pub const WATCH_SECONDS: u32 = 20;
/// Every connection is closed when it has brought nothing for this long. That ends a watch whose connection has died,
/// and by then the idle connections that died with it are gone too, so that none costs a call its time limit.
///
/// TCP keep-alives would not do, since a proxy answers them itself, and HTTP/1.1 has no ping.
const LONGEST_SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 5);
/// The file is looked at no more often than this.
const LOOK: Duration = Duration::from_secs(1);

pub(super) struct Credentials {
    pub address: String,
    /// The cluster as its user knows it.
    pub name: String,
    pub namespace: String,
    source: Access,
    current: Mutex<Current>,
}

struct Current {
    client: kube::Client,
    /// The content that it was built from.
    files: Vec<u8>,
    looked_at: Instant,
    is_rejected: bool,
    expires: Option<Timestamp>,
}

struct Built {
    client: kube::Client,
    /// When what a login program has granted runs out.
    expires: Option<Timestamp>,
    address: String,
    context: Option<String>,
}

impl Credentials {
    pub async fn load(source: Access) -> anyhow::Result<Self> {
        let files = source.files();
        let Built { client, expires, address, context } = source.client().await?;
        let name = context
            .map_or(format!("the cluster at {address}"), |context| format!("the cluster {context} at {address}"));
        let namespace = client.default_namespace().into();
        let current = Mutex::new(Current { client, files, looked_at: Instant::now(), is_rejected: false, expires });
        Ok(Self { address, name, namespace, source, current })
    }

    /// Around a client that no file describes.
    #[cfg(test)]
    pub fn fixed(client: kube::Client) -> Self {
        let source = Access { kubeconfig: Some("".into()), ..Access::default() };
        let current =
            Mutex::new(Current { client, files: vec![], looked_at: Instant::now(), is_rejected: false, expires: None });
        Self { address: "in-process".into(), name: "in-process".into(), namespace: "default".into(), source, current }
    }

    /// How long a call may take to be answered.
    pub fn time_limit(&self) -> Duration {
        self.source.request_timeout.unwrap_or(TIMEOUT)
    }

    /// The kubeconfig may name files that have changed, such as a certificate's.
    pub fn were_rejected(&self) {
        lock(&self.current).is_rejected = true;
    }

    /// A kubeconfig that cannot be used, perhaps because it is half written, leaves the last client in use.
    pub async fn client(&self) -> kube::Client {
        if self.is_outdated() {
            match Box::pin(self.source.client()).await {
                Ok(Built { client, expires, .. }) => {
                    let mut current = lock(&self.current);
                    (current.client, current.expires) = (client, expires);
                }
                Err(error) => tracing::warn!("{error:#}. The last credentials stay in use"),
            }
        }
        lock(&self.current).client.clone()
    }

    /// Whether the client must be built anew. It is true only once for each change.
    fn is_outdated(&self) -> bool {
        let mut current = lock(&self.current);
        if current.looked_at.elapsed() < LOOK {
            return false;
        }
        let files = self.source.files();
        let is_expiring = current.expires.take_if(|end| Timestamp::now().duration_until(*end).as_secs() < 10).is_some();
        let is_outdated = std::mem::take(&mut current.is_rejected) || is_expiring || files != current.files;
        (current.files, current.looked_at) = (files, Instant::now());
        is_outdated
    }
}

impl Access {
    fn files(&self) -> Vec<u8> {
        // A pipe, as from a shell's process substitution, can be read only once.
        self.paths().iter().filter(|path| path.is_file()).flat_map(std::fs::read).flatten().collect()
    }

    async fn client(&self) -> anyhow::Result<Built> {
        let (mut config, context) = self.config()?;
        let expires = log_in(&mut config.auth_info).await?;
        // The callers know which calls are worth repeating, and when.
        config.default_retry = false;
        let time_limit = self.request_timeout.unwrap_or(TIMEOUT);
        config.connect_timeout = Some(time_limit);
        (config.read_timeout, config.reset_reader_on_write) = (Some(LONGEST_SILENCE.max(time_limit)), true);
        let agent = concat!(env!("CARGO_PKG_NAME"), "/", env!("CARGO_PKG_VERSION"));
        config.headers.push((header::USER_AGENT, header::HeaderValue::from_static(agent)));
        let address = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = kube::Client::try_from(config).map_err(|error| {
            // The library calls it an invalid private key, and has no error of its own for it.
            if format!("{error:?}").contains("UnsupportedCertVersion") {
                anyhow!("the client certificate is of X.509 version 1, which kubectl accepts and we do not. Issue it again with an extension, such as extendedKeyUsage=clientAuth, or use a token")
            } else {
                error.into()
            }
        });
        let client = client.with_context(|| format!("cannot set up a client for {address}"))?;
        Ok(Built { client, expires, address, context })
    }
}
