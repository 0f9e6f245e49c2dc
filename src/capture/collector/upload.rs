//! Sends the whole archive to a signed address.

use std::{
    io::{self, BufWriter, Write},
    time::Duration,
};

use anyhow::{anyhow, bail};
use futures::{Stream, StreamExt};
use ring::digest::{Context, SHA256};
use tokio::{sync::watch, task::JoinHandle, time::timeout};
use tokio_util::{
    bytes::Bytes,
    io::{ReaderStream, SyncIoBridge},
};

use super::pack::Plan;
use crate::capture::{
    protocol::{Upload, Uploaded},
    store::set_up_tls,
};

const BUFFER: usize = 256 << 10;
/// An upload has failed when the store has neither taken a byte nor answered for this long.
const LONGEST_SILENCE: Duration = Duration::from_mins(1);

/// The bytes that a blocking function writes, as it writes them.
pub fn streamed<T: Send + 'static>(
    write: impl FnOnce(&mut dyn Write) -> io::Result<T> + Send + 'static,
) -> (impl Stream<Item = io::Result<Bytes>>, JoinHandle<io::Result<T>>) {
    let (reader, writer) = tokio::io::duplex(BUFFER);
    let mut writer = BufWriter::with_capacity(BUFFER, SyncIoBridge::new(writer));
    (ReaderStream::with_capacity(reader, BUFFER), tokio::task::spawn_blocking(move || write(&mut writer)))
}

struct Hashing<'a>(&'a mut dyn Write, Context);

impl Write for Hashing<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect(|count| self.1.update(&bytes[..*count]))
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush()
    }
}

pub async fn send(plan: Plan, upload: Upload) -> anyhow::Result<Uploaded> {
    let bytes = plan.length()?;
    let (tar, writing) = streamed(move |to| {
        let mut hashing = Hashing(to, Context::new(&SHA256));
        plan.write(&mut hashing, None).map(|()| hex::encode(hashing.1.finish()))
    });
    let (progress, mut has_moved) = watch::channel(());
    let moving = progress.clone();
    let body = reqwest::Body::wrap_stream(tar.inspect(move |_| moving.send_replace(())));
    set_up_tls();
    let client = reqwest::Client::builder().redirect(reqwest::redirect::Policy::none()).build()?;
    let request = client.put(&upload.url).header(http::header::CONTENT_LENGTH, bytes).body(body);
    let request = upload.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
    let exchange = async {
        // The address must not get into a message, since it lets anybody write this file.
        let mut answer = request.send().await.map_err(|error| anyhow!(error.without_url()))?;
        if !answer.status().is_success() {
            // Of a refusal only its code is repeated. The rest may quote the signature.
            let text = answer.chunk().await.ok().flatten().unwrap_or_default();
            let text = String::from_utf8_lossy(&text);
            let code = text.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<'));
            bail!(
                "the store answered {}{}",
                answer.status(),
                code.map(|(code, _)| format!(" ({code:.64})")).unwrap_or_default()
            );
        }
        Ok(Uploaded::Done { bytes, sha256: writing.await?? })
    };
    tokio::select! {
        outcome = exchange => outcome,
        () = async { while timeout(LONGEST_SILENCE, has_moved.changed()).await.is_ok() {} } => {
            bail!("the store was silent for {} s", LONGEST_SILENCE.as_secs())
        }
    }
}
