//! A network between a pool and the server, which a test can break.

use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::servers::SERVERS;

pub struct Relay {
    pub address: String,
    task: JoinHandle<()>,
}

impl Relay {
    pub async fn start(address: &str) -> Relay {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let task = tokio::spawn(async move {
            let mut links = JoinSet::new();
            while let Ok((mut client, _)) = listener.accept().await {
                let mut server = TcpStream::connect(("127.0.0.1", SERVERS.port)).await.unwrap();
                links.spawn(async move {
                    tokio::io::copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        Relay { address, task }
    }

    /// Cuts every link and stops listening. Gives the address, to start again on.
    pub async fn stop(self) -> String {
        self.task.abort();
        self.task.await.unwrap_err();
        self.address
    }
}
