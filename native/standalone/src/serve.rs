//! Starts the parts in order, and stops them at a signal.

use std::fs::DirBuilder;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::fs::DirBuilderExt;
use std::sync::Arc;

use anyhow::{Context, Error, Result};
use emqx_agent_core::settings::Settings;
use emqx_agent_core::{Agent, Start};
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use crate::broker::{self, Broker};
use crate::host::StandaloneHost;
use crate::http::{self, Api, ApiKey};
use crate::listeners::Listeners;
use crate::store::Store;
use crate::streams::Streams;
use crate::{NODE, Options, example};

pub fn run(options: &Options) -> Result<()> {
    let data = &options.data;
    let unusable = || format!("cannot use the data folder {} (--data)", data.display());
    let private = data.join("store");
    DirBuilder::new().recursive(true).mode(0o700).create(&private).with_context(unusable)?;
    let store = Store::open(&private).with_context(unusable)?;
    let key = ApiKey::load(data)?;
    let settings = Settings::from_json(&http::stored_settings(&store.view())?)
        .map_err(Error::msg)
        .context("the stored settings are not valid")?;
    tokio::runtime::Builder::new_multi_thread()
        // The agent's threads, and one for the broker.
        .worker_threads(settings.threads() + 1)
        .enable_all()
        .build()?
        .block_on(serve(options, store, key, settings))
}

async fn serve(options: &Options, store: Store, key: ApiKey, settings: Settings) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;

    let unbound = |flag, address| move || format!("cannot listen on {address} ({flag})");
    let tcp = broker::bind(options.mqtt).with_context(unbound("--mqtt", options.mqtt))?;
    let ws = broker::bind(options.ws).with_context(unbound("--ws", options.ws))?.ws()?;
    let web =
        TcpListener::bind(options.http).await.with_context(unbound("--http", options.http))?;
    let mqtt_address = reachable(tcp.local_addr()?);
    let ws_address = reachable(ws.local_addr()?);
    let origin = format!("http://{}", reachable(web.local_addr()?));

    let streams = Arc::new(Streams::open(store.clone()).await?);
    let (host, lanes) = StandaloneHost::new(store, streams.clone());
    host.websocket_port.get_or_init(|| ws_address.port());
    let start = Start {
        host: host.clone(),
        node: NODE.to_owned(),
        data_dir: options.data.join("agent"),
        settings,
        runtime: tokio::runtime::Handle::current(),
    };
    let agent = Arc::new(Agent::start(start).await.map_err(Error::msg)?);
    host.attach(&agent);

    let listeners = Arc::new(Listeners::new(agent.clone(), streams.clone()));
    let broker = Broker::start(agent.clone(), streams, listeners.clone(), lanes).await;
    host.broker.get_or_init(|| Arc::downgrade(&broker));
    agent.resume();
    let api = Arc::new(Api::new(agent.clone(), host, listeners, key));
    let instructions = match options.example {
        true => example::set_up(&api, mqtt_address, &origin).await.context("the example failed")?,
        false => String::new(),
    };
    broker.listen(tcp, ws);
    tokio::spawn(axum::serve(web, http::router(api.clone())).into_future());

    println!("MQTT       mqtt://{mqtt_address}");
    println!("WebSocket  ws://{ws_address}/mqtt");
    println!("REST       {origin}{}", http::PLUGIN_API);
    if let Some(file) = api.key.file() {
        println!("API key    {}", file.display());
        println!("Log in     {origin}{}", api.key.login_path());
    }
    print!("{instructions}");

    tokio::select! {
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    log::info!("stopping");
    agent.stop().await;
    broker.stop().await;
    Ok(())
}

/// Where a client on this machine finds a listener.
fn reachable(mut address: SocketAddr) -> SocketAddr {
    match address {
        _ if !address.ip().is_unspecified() => {}
        SocketAddr::V4(_) => address.set_ip(Ipv4Addr::LOCALHOST.into()),
        SocketAddr::V6(_) => address.set_ip(Ipv6Addr::LOCALHOST.into()),
    }
    address
}
