//! The TCP connection under the driver.

use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio_postgres::CancelToken;

use super::tls::Tls;

const KEEPALIVE: Duration = Duration::from_secs(30);
/// Room for what is not a result: descriptions, notices and errors.
const SPARE_BYTES: usize = 16 << 20;
/// A value can be this many times longer on the wire than in JSON.
const WIRE_FACTOR: usize = 8;

/// How many more bytes the socket may read. The driver buffers a row whole, and a row can be a
/// gigabyte long, so a limit on results has to reach below the driver.
#[derive(Clone)]
pub struct Allowance(Arc<AtomicUsize>);

impl Allowance {
    pub fn new() -> Self {
        Self(Arc::new(SPARE_BYTES.into()))
    }

    pub fn renew(&self, result_bytes: usize) {
        self.0.store(result_bytes.saturating_mul(WIRE_FACTOR).saturating_add(SPARE_BYTES), Relaxed);
    }

    pub fn is_spent(&self) -> bool {
        self.0.load(Relaxed) == 0
    }

    fn spend(&self, bytes: usize) {
        self.0.update(Relaxed, Relaxed, |left| left.saturating_sub(bytes));
    }
}

/// The way to the very server that holds a session, whatever its name resolves to later.
pub struct Route {
    address: SocketAddr,
    pub tls: Tls,
}

impl Route {
    pub async fn open(
        host: &str,
        port: u16,
        tls: Tls,
        allowance: Allowance,
    ) -> io::Result<(Route, Socket)> {
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        Ok((Route { address: stream.peer_addr()?, tls }, Socket { stream, allowance }))
    }

    pub async fn cancel(&self, session: CancelToken) -> io::Result<()> {
        let stream = TcpStream::connect(self.address).await?;
        let socket = Socket { stream, allowance: Allowance::new() };
        session.cancel_query_raw(socket, self.tls.connector()).await.map_err(io::Error::other)
    }
}

pub struct Socket {
    stream: TcpStream,
    allowance: Allowance,
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.allowance.is_spent() {
            return Poll::Ready(Err(io::Error::other("the server sent too much")));
        }
        let before = buffer.filled().len();
        ready!(Pin::new(&mut self.stream).poll_read(context, buffer))?;
        self.allowance.spend(buffer.filled().len() - before);
        Poll::Ready(Ok(()))
    }
}

impl AsyncWrite for Socket {
    fn poll_write(
        mut self: Pin<&mut Self>,
        context: &mut Context,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(context)
    }

    /// Waits for the server to hang up: PgBouncer drops a request to cancel if its sender goes first.
    fn poll_shutdown(self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        let mut socket = self;
        loop {
            let mut ignored = [0; 256];
            let mut ignored = ReadBuf::new(&mut ignored);
            ready!(socket.as_mut().poll_read(context, &mut ignored))?;
            if ignored.filled().is_empty() {
                return Poll::Ready(Ok(()));
            }
        }
    }
}
