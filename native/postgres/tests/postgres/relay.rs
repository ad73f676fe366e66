//! A network between a pool and the server, which a test can break.

use std::sync::Arc;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};

use crate::servers::SERVERS;

pub struct Relay {
    pub address: String,
    forget: Arc<Notify>,
    task: JoinHandle<()>,
}

impl Relay {
    pub async fn start(address: &str) -> Relay {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let forget = Arc::new(Notify::new());
        let forgotten = Arc::clone(&forget);
        let task = tokio::spawn(async move {
            let mut links = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                links.spawn(link(client, Arc::clone(&forgotten)));
            }
        });
        Relay { address, forget, task }
    }

    /// Leaves the present links open but silent, as a firewall does when it forgets them.
    pub fn forget_links(&self) {
        self.forget.notify_waiters();
    }

    /// Cuts every link and stops listening. Gives the address, to start again on.
    pub async fn stop(self) -> String {
        self.task.abort();
        self.task.await.unwrap_err();
        self.address
    }
}

async fn link(mut client: TcpStream, forgotten: Arc<Notify>) {
    let mut server = TcpStream::connect(("127.0.0.1", SERVERS.port)).await.unwrap();
    tokio::select! {
        _ = copy_bidirectional(&mut client, &mut server) => {}
        () = forgotten.notified() => std::future::pending().await,
    }
}
