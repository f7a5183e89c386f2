//! A TCP relay that fails as a network does.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{ReadHalf, WriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::port::Port;
use super::server::listen;

/// Runs on the runtime that started it, until it is dropped.
pub struct TcpRelay {
    address: SocketAddr,
    state: Arc<State>,
    acceptor: Mutex<Option<JoinHandle<()>>>,
    _port: Port,
}

struct State {
    target: Mutex<SocketAddr>,
    /// In bytes a second.
    download_rate: watch::Sender<Option<u32>>,
    silent: watch::Sender<bool>,
    links: Mutex<Vec<Link>>,
}

struct Link {
    task: JoinHandle<io::Result<()>>,
    uploaded: Arc<AtomicUsize>,
    silent: watch::Sender<bool>,
}

impl TcpRelay {
    pub fn start(target: SocketAddr) -> Self {
        Self::start_on("127.0.0.1", target)
    }

    /// Listens on another loopback address, such as `::1`.
    pub fn start_on(ip: &str, target: SocketAddr) -> Self {
        let port = Port::reserve();
        let relay = Self {
            address: SocketAddr::new(ip.parse().unwrap(), port.number),
            state: Arc::new(State {
                target: Mutex::new(target),
                download_rate: watch::Sender::new(None),
                silent: watch::Sender::new(false),
                links: Mutex::default(),
            }),
            acceptor: Mutex::default(),
            _port: port,
        };
        relay.resume();
        relay
    }

    pub fn address(&self) -> SocketAddr {
        self.address
    }

    pub fn url(&self) -> String {
        format!("https://{}", self.address)
    }

    /// Connections, new ones too, stay open but carry nothing, not even a close.
    pub fn go_silent(&self) {
        self.state.silent.send_replace(true);
        self.silence_open_connections();
    }

    /// As [`TcpRelay::go_silent`], but new connections work, as after a NAT lost its table.
    pub fn silence_open_connections(&self) {
        for link in self.state.links.lock().iter() {
            link.silent.send_replace(true);
        }
    }

    /// New connections are accepted and carry nothing, as by a balancer for a dead backend.
    pub fn silence_new_connections(&self) {
        self.state.silent.send_replace(true);
    }

    /// New connections work again, and those that are silent stay so.
    pub fn admit_new_connections(&self) {
        self.state.silent.send_replace(false);
    }

    /// Closes every open connection.
    pub fn cut(&self) {
        for link in self.state.links.lock().iter() {
            link.task.abort();
        }
    }

    /// Closes only the open connection on which the client has sent the most.
    pub fn cut_busiest(&self) {
        let links = self.state.links.lock();
        let open = links.iter().filter(|link| !link.task.is_finished());
        let busiest = open.max_by_key(|link| link.uploaded.load(Ordering::Relaxed));
        busiest.expect("an open connection").task.abort();
    }

    /// New connections go to `target`, as behind a balancer. Open ones stay where they are.
    pub fn retarget(&self, target: SocketAddr) {
        *self.state.target.lock() = target;
    }

    /// Limits what each connection, open or new, carries towards its client.
    pub fn throttle(&self, bytes_per_second: u32) {
        self.state
            .download_rate
            .send_replace(Some(bytes_per_second));
    }

    /// Closes the listener, so that new connections are refused. Open ones carry on.
    pub async fn refuse(&self) {
        let acceptor = self.acceptor.lock().take();
        if let Some(acceptor) = acceptor {
            acceptor.abort();
            let _ = acceptor.await;
        }
    }

    /// Ends silence and refusal. What was held back is delivered.
    pub fn resume(&self) {
        self.state.silent.send_replace(false);
        for link in self.state.links.lock().iter() {
            link.silent.send_replace(false);
        }
        let start = || tokio::spawn(accept(listen(self.address), self.state.clone()));
        self.acceptor.lock().get_or_insert_with(start);
    }

    /// How many connections it has ever accepted.
    pub fn accepted(&self) -> usize {
        self.state.links.lock().len()
    }

    pub fn open(&self) -> usize {
        self.state
            .links
            .lock()
            .iter()
            .filter(|link| !link.task.is_finished())
            .count()
    }
}

impl Drop for TcpRelay {
    fn drop(&mut self) {
        if let Some(acceptor) = self.acceptor.get_mut() {
            acceptor.abort();
        }
        self.cut();
    }
}

async fn accept(listener: TcpListener, state: Arc<State>) {
    while let Ok((inbound, _)) = listener.accept().await {
        let (silent, gate) = watch::channel(*state.silent.borrow());
        let uploaded = Arc::<AtomicUsize>::default();
        let target = *state.target.lock();
        let rate = state.download_rate.subscribe();
        let task = tokio::spawn(link(inbound, target, gate, rate, uploaded.clone()));
        state.links.lock().push(Link {
            task,
            uploaded,
            silent,
        });
    }
}

async fn link(
    mut inbound: TcpStream,
    target: SocketAddr,
    gate: watch::Receiver<bool>,
    download_rate: watch::Receiver<Option<u32>>,
    uploaded: Arc<AtomicUsize>,
) -> io::Result<()> {
    let mut outbound = TcpStream::connect(target).await?;
    inbound.set_nodelay(true)?;
    outbound.set_nodelay(true)?;
    let (from_client, to_client) = inbound.split();
    let (from_server, to_server) = outbound.split();
    let upload = |length| {
        uploaded.fetch_add(length, Ordering::Relaxed);
        None
    };
    let download = |length| {
        let rate = (*download_rate.borrow())?;
        Some(Duration::from_secs_f64(length as f64 / f64::from(rate)))
    };
    tokio::try_join!(
        pump(from_client, to_server, gate.clone(), upload),
        pump(from_server, to_client, gate, download)
    )?;
    Ok(())
}

/// `on_read` is told the length of each read, and may give a time to hold it back.
async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut gate: watch::Receiver<bool>,
    on_read: impl Fn(usize) -> Option<Duration>,
) -> io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let read = from.read(&mut buffer).await;
        gate.wait_for(|silent| !silent)
            .await
            .map_err(io::Error::other)?;
        match read? {
            0 => return to.shutdown().await,
            length => {
                if let Some(delay) = on_read(length) {
                    tokio::time::sleep(delay).await;
                }
                to.write_all(&buffer[..length]).await?;
            }
        }
    }
}
