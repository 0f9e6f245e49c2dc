//! A TCP relay on loopback whose connections can go silent, as when a NAT forgets them. TLS passes through it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::ControlPlane;
use crate::background::Task;

/// Give it to [`crate::ControllerSetup::through_relay`].
///
/// A silent connection stays open, and the kernel goes on acknowledging what it is sent, keep-alives included.
pub struct Relay {
    port: u16,
    silenced: watch::Sender<()>,
    is_hanging: Arc<AtomicBool>,
    _server: Task,
}

impl Relay {
    pub async fn start(plane: &ControlPlane) -> Result<Self> {
        let upstream = plane.url().trim_start_matches("https://").to_owned();
        let listener = Task::spawn(TcpListener::bind("127.0.0.1:0")).join().await?;
        let port = listener.local_addr()?.port();
        let (silenced, is_hanging) = (watch::Sender::new(()), Arc::<AtomicBool>::default());
        let server = Task::spawn(serve(listener, upstream, silenced.clone(), is_hanging.clone()));
        Ok(Self { port, silenced, is_hanging, _server: server })
    }

    pub fn url(&self) -> String {
        format!("https://127.0.0.1:{}", self.port)
    }

    /// The connections that are open carry nothing from now on. New ones work.
    pub fn silence_open_connections(&self) {
        self.silenced.send_replace(());
    }

    /// No connection carries anything from now on.
    pub fn hang(&self) {
        self.is_hanging.store(true, Ordering::SeqCst);
        self.silence_open_connections();
    }
}

async fn serve(listener: TcpListener, upstream: String, silenced: watch::Sender<()>, is_hanging: Arc<AtomicBool>) {
    let mut connections = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        let mut silenced = silenced.subscribe();
        if is_hanging.load(Ordering::SeqCst) {
            silenced.mark_changed();
        }
        connections.spawn(pass_on(client, upstream.clone(), silenced));
    }
}

async fn pass_on(mut client: TcpStream, upstream: String, mut silenced: watch::Receiver<()>) -> std::io::Result<()> {
    let copy = async {
        let mut server = TcpStream::connect(upstream).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await.map(drop)
    };
    tokio::select! {
        biased;
        _ = silenced.changed() => {}
        ended = copy => return ended,
    }
    tokio::io::copy(&mut client, &mut tokio::io::sink()).await.map(drop)
}
