//! What event streams cost the server.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;

use anyhow::{Context, Result, ensure};
use serde_json::json;
use shotclock_testkit::{Api, TOKEN};
use xtask::{Load, Style};

use super::{Reading, timed};
use crate::bench::Bench;
use crate::bench::processes::Runner;
use crate::bench::trial::{Scratch, Trial};

const MAX_MEMORY: u64 = 64 << 20;

fn open(api: &Api, path: &str) -> Result<BufReader<TcpStream>> {
    let mut client = TcpStream::connect(api.address())?;
    client.write_all(
        format!("GET {path}/events HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {TOKEN}\r\n\r\n").as_bytes(),
    )?;
    Ok(BufReader::new(client))
}

/// Reads each stream up to a line that contains `text`.
fn read_until(streams: &mut [BufReader<TcpStream>], text: &str) -> Result<()> {
    for stream in streams {
        stream
            .lines()
            .map_while(Result::ok)
            .find(|line| line.contains(text))
            .context("a stream broke off")?;
    }
    Ok(())
}

pub fn many(bench: &Bench) -> Result<Vec<Reading>> {
    let scratch = Scratch::new()?;
    let count = bench.scaled(1000);
    let (api, server) = bench.shotclock.serve(&scratch, &[])?;
    let path = api.submit(&Api::job(&["{ hang = true }"]));
    let mut streams = (0..count).map(|_| open(&api, &path)).collect::<Result<Vec<_>>>()?;
    read_until(&mut streams, "session_id")?;
    let seconds = timed(9, || {
        api.post(&format!("{path}/messages"), json!({ "text": "hello" })).is(200);
        read_until(&mut streams, "message_accepted")
    })?;
    Ok(vec![
        Reading::seconds(format!("{count} open streams: from sending a message until all have it"), seconds),
        Reading::bytes(
            format!("{count} open streams: the server's peak memory (RSS)"),
            Runner::only(server)?.peak_rss() as f64,
        ),
    ])
}

/// With a lease that outlasts the run, so that the client is never cut off.
pub fn unread(bench: &Bench) -> Result<Vec<Reading>> {
    let megabytes = bench.scaled(500);
    let trial = Trial::new(
        &bench.fake_agent,
        Load::Text { deltas: 10 * megabytes, bytes: 100_000, style: Style::Plain },
    )?;
    let (api, server) = bench.shotclock.serve(&trial.scratch, &["--heartbeat=10m"])?;
    let path = api.submit(&bench.shotclock.job_for(&trial)?);
    let _unread = open(&api, &path)?;
    api.ended(&path, "succeeded");
    let peak = Runner::only(server)?.peak_rss();
    ensure!(api.get("/metrics").text.contains("shotclock_streams 1\n"), "the stream was not held open");
    ensure!(peak < MAX_MEMORY, "the server grew to {peak} bytes");
    Ok(vec![Reading::bytes(
        format!("A client that never reads a run of {megabytes} MB: the server's peak memory (RSS)"),
        peak as f64,
    )])
}
