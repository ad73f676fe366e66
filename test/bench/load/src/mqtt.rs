//! Just enough MQTT 5 to publish and subscribe with one system call for a batch of packets.

use std::net::Ipv4Addr;

use anyhow::{Result, bail, ensure};
use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const CONNECT: u8 = 0x10;
const CONNACK: u8 = 0x20;
pub const PUBLISH: u8 = 0x30;
pub const PUBACK: u8 = 0x40;
const SUBSCRIBE: u8 = 0x82;
const SUBACK: u8 = 0x90;
const RESPONSE_TOPIC: u8 = 0x08;
const USER_PROPERTY: u8 = 0x26;
const NO_PROPERTIES: &[u8] = &[0];
/// Reason codes from here on are failures.
pub const FAILURE: u8 = 0x80;

pub struct Client {
    socket: TcpStream,
    received: BytesMut,
    unsent: Vec<u8>,
    packet_id: u16,
}

impl Client {
    pub async fn connect(port: u16, id: &str) -> Result<Self> {
        let socket = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?;
        socket.set_nodelay(true)?;
        let mut client =
            Self { socket, received: BytesMut::new(), unsent: Vec::new(), packet_id: 0 };
        let clean_start_without_keep_alive = b"\0\x04MQTT\x05\x02\0\0";
        client.queue(
            CONNECT,
            &[clean_start_without_keep_alive, NO_PROPERTIES, &length_of(id), id.as_bytes()],
        );
        let answer = client.exchange(CONNACK).await?;
        ensure!(answer.get(1) == Some(&0), "the broker refused the connection: {answer:?}");
        Ok(client)
    }

    /// Subscribes at QoS 0.
    pub async fn subscribe(&mut self, filter: &str) -> Result<()> {
        let id = self.next_packet_id();
        self.queue(SUBSCRIBE, &[&id, NO_PROPERTIES, &length_of(filter), filter.as_bytes(), &[0]]);
        let answer = self.exchange(SUBACK).await?;
        ensure!(answer.last() == Some(&0), "the broker refused the subscription: {answer:?}");
        Ok(())
    }

    /// The message leaves at the next [`Client::flush`].
    pub fn publish(&mut self, topic: &str, qos: u8, payload: &[u8]) {
        let id = self.next_packet_id();
        let id = if qos == 0 { &[][..] } else { &id };
        let parts = [&length_of(topic), topic.as_bytes(), id, NO_PROPERTIES, payload];
        self.queue(PUBLISH | qos << 1, &parts);
    }

    pub async fn flush(&mut self) -> Result<()> {
        self.socket.write_all(&self.unsent).await?;
        self.unsent.clear();
        Ok(())
    }

    /// Waits for more bytes. It may be cancelled without losing any.
    pub async fn receive(&mut self) -> Result<()> {
        self.received.reserve(64 << 10);
        ensure!(self.socket.read_buf(&mut self.received).await? > 0, "the broker hung up");
        Ok(())
    }

    /// The body of the next packet that has arrived in full, which must be of this kind.
    pub fn take(&mut self, kind: u8) -> Result<Option<Bytes>> {
        let Some((header, body)) = sizes(&self.received) else { return Ok(None) };
        let first_byte = self.received[0];
        self.received.advance(header);
        let body = self.received.split_to(body).freeze();
        if first_byte != kind {
            bail!("the broker sent packet {first_byte:#x}: {body:?}");
        }
        Ok(Some(body))
    }

    async fn exchange(&mut self, answer: u8) -> Result<Bytes> {
        self.flush().await?;
        loop {
            self.receive().await?;
            if let Some(body) = self.take(answer)? {
                return Ok(body);
            }
        }
    }

    fn queue(&mut self, first_byte: u8, parts: &[&[u8]]) {
        self.unsent.put_u8(first_byte);
        let mut length: usize = parts.iter().map(|part| part.len()).sum();
        while length >= 0x80 {
            self.unsent.put_u8(length as u8 | 0x80);
            length >>= 7;
        }
        self.unsent.put_u8(length as u8);
        parts.iter().for_each(|part| self.unsent.put_slice(part));
    }

    fn next_packet_id(&mut self) -> [u8; 2] {
        self.packet_id = self.packet_id % u16::MAX + 1;
        self.packet_id.to_be_bytes()
    }
}

/// The Response Topic and the payload of a message at QoS 0, if it has that property.
pub fn request(message: &[u8]) -> Option<(&str, &[u8])> {
    let (_topic, rest) = field(message)?;
    let (start, length) = variable_length(rest)?;
    let (mut properties, payload) = rest[start..].split_at(length);
    loop {
        let (&name, rest) = properties.split_first()?;
        let (value, rest) = field(rest)?;
        properties = match name {
            RESPONSE_TOPIC => return Some((str::from_utf8(value).ok()?, payload)),
            USER_PROPERTY => field(rest)?.1,
            _ => rest,
        };
    }
}

fn field(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let (length, rest) = bytes.split_first_chunk()?;
    rest.split_at_checked(u16::from_be_bytes(*length).into())
}

fn length_of(text: &str) -> [u8; 2] {
    (text.len() as u16).to_be_bytes()
}

/// The sizes of the header and the body of the first packet, once all of it is there.
fn sizes(bytes: &[u8]) -> Option<(usize, usize)> {
    let (digits, body) = variable_length(bytes.get(1..)?)?;
    (bytes.len() > digits + body).then_some((1 + digits, body))
}

/// How many bytes the length takes, and its value.
fn variable_length(bytes: &[u8]) -> Option<(usize, usize)> {
    let digits = 1 + bytes.iter().position(|byte| byte & 0x80 == 0)?;
    let add = |sum: usize, byte: &u8| sum << 7 | usize::from(byte & 0x7f);
    Some((digits, bytes[..digits].iter().rev().fold(0, add)))
}
