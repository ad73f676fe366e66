//! An HTTP server that replays prepared answers, as both the model and the endpoint.

use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use bytes::{Buf, BytesMut};
use memchr::memmem;
use serde::Deserialize;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};
use tokio::sync::Barrier;

/// A request takes the first route all of whose `when` texts it holds, in its head or its body.
#[derive(Deserialize)]
pub struct Route {
    when: Vec<String>,
    /// The response as it goes on the wire, in base64, one write a part.
    parts: Vec<String>,
    /// The wait before each part but the first.
    pause_ms: u64,
    /// The second part waits until this many responses are under way at once.
    together: usize,
}

struct Answer {
    when: Vec<memmem::Finder<'static>>,
    parts: Vec<Vec<u8>>,
    pause: Duration,
    together: Barrier,
}

impl TryFrom<Route> for Answer {
    type Error = base64::DecodeError;

    fn try_from(route: Route) -> Result<Self, Self::Error> {
        let parts = route.parts.iter().map(|part| BASE64_STANDARD.decode(part));
        Ok(Self {
            when: route.when.iter().map(|text| memmem::Finder::new(text).into_owned()).collect(),
            parts: parts.collect::<Result<_, _>>()?,
            pause: Duration::from_millis(route.pause_ms),
            together: Barrier::new(route.together),
        })
    }
}

pub async fn run(routes: Vec<Route>) -> Result<()> {
    let answers: Arc<[Answer]> =
        routes.into_iter().map(Answer::try_from).collect::<Result<_, _>>()?;
    let socket = TcpSocket::new_v4()?;
    socket.bind((Ipv4Addr::LOCALHOST, 0).into())?;
    let listener = socket.listen(16_384)?;
    println!("{}", listener.local_addr()?.port());
    loop {
        let (connection, _) = listener.accept().await?;
        let answers = answers.clone();
        tokio::spawn(async move {
            // A client may hang up at any time; the run that suffers from it fails the round.
            if let Err(error) = converse(connection, &answers).await
                && !error.is::<std::io::Error>()
            {
                eprintln!("{error}");
            }
        });
    }
}

async fn converse(mut connection: TcpStream, answers: &[Answer]) -> Result<()> {
    connection.set_nodelay(true)?;
    let mut received = BytesMut::new();
    loop {
        let length = loop {
            match request_length(&received)? {
                Some(length) if length <= received.len() => break length,
                Some(length) => received.reserve(length - received.len()),
                None => received.reserve(4096),
            }
            if connection.read_buf(&mut received).await? == 0 {
                return Ok(());
            }
        };
        let request = &received[..length];
        let answer = answers
            .iter()
            .find(|answer| answer.when.iter().all(|text| text.find(request).is_some()))
            .with_context(|| format!("no route for {:.500}", String::from_utf8_lossy(request)))?;
        received.advance(length);
        for (index, part) in answer.parts.iter().enumerate() {
            if index == 1 {
                answer.together.wait().await;
            }
            if index > 0 {
                tokio::time::sleep(answer.pause).await;
            }
            connection.write_all(part).await?;
        }
    }
}

/// The size of the first request, once its head has arrived.
fn request_length(received: &[u8]) -> Result<Option<usize>> {
    let mut headers = [httparse::EMPTY_HEADER; 32];
    let mut request = httparse::Request::new(&mut headers);
    let httparse::Status::Complete(head) = request.parse(received)? else { return Ok(None) };
    let length = request.headers.iter().find(|h| h.name.eq_ignore_ascii_case("content-length"));
    let body: usize = length.map_or(Ok("0"), |header| str::from_utf8(header.value))?.parse()?;
    Ok(Some(head + body))
}
