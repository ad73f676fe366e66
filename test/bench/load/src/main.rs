//! The parts of the benchmark that share the broker's cores, and so must cost next to nothing.
//!
//! It reads one job as JSON from standard input, and prints one line of JSON.

mod drive;
mod mqtt;
mod serve;

use std::process::ExitCode;

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Job {
    /// Prints a [`drive::Report`] when the round is over.
    Drive(Box<drive::Round>),
    /// Prints its port, and serves until it is killed.
    Serve(Vec<serve::Route>),
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = work().await else { return ExitCode::SUCCESS };
    eprintln!("{error:#}");
    ExitCode::FAILURE
}

async fn work() -> anyhow::Result<()> {
    match serde_json::from_reader(std::io::stdin().lock())? {
        Job::Drive(round) => println!("{}", serde_json::to_string(&drive::run(&round).await?)?),
        Job::Serve(routes) => serve::run(routes).await?,
    }
    Ok(())
}
