//! `emqx-agent`: MQTT Agent's core on an embedded broker. Wherever a client could tell the
//! difference, it behaves as EMQX does.

mod alarms;
mod broker;
mod error;
mod example;
mod host;
mod http;
mod listeners;
mod period;
mod providers;
mod serve;
mod store;
mod streams;

use std::io;
use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Args, Parser};

/// This node's name, where EMQX would give its own.
const NODE: &str = "standalone";

/// MQTT Agent on an embedded broker, to try it without EMQX.
#[derive(Parser)]
#[command(version)]
enum Command {
    /// Run the broker, the agent and the REST API until SIGINT or SIGTERM.
    #[command(after_help = "EMQX_API_CREDS=key:secret sets the API key; otherwise one is made.")]
    Serve(Options),
}

#[derive(Args)]
struct Options {
    /// The folder for everything that is stored.
    #[arg(long, value_name = "DIR", default_value = "data")]
    data: PathBuf,
    /// Where to accept MQTT over TCP.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:1883", value_parser = address)]
    mqtt: SocketAddr,
    /// Where to accept MQTT over WebSocket.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8083", value_parser = address)]
    ws: SocketAddr,
    /// Where to serve the REST API and the pages.
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:18083", value_parser = address)]
    http: SocketAddr,
    /// Set up an example pipeline, with a model step if OPENAI_API_KEY is set.
    #[arg(long)]
    example: bool,
}

/// `host:port`, or a port on 127.0.0.1. A name stands for its IPv4 address if it has one.
fn address(text: &str) -> io::Result<SocketAddr> {
    if let Ok(port) = text.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let address = text.to_socket_addrs()?.min_by_key(SocketAddr::is_ipv6);
    address.ok_or_else(|| io::Error::other("the name has no address"))
}

fn main() -> ExitCode {
    let Command::Serve(options) = Command::parse();
    env_logger::init_from_env(env_logger::Env::new().default_filter_or("warn,emqx_agent=info"));
    match serve::run(&options) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
