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
use crate::bench::table::Unit;
use crate::bench::trial::{Scratch, Trial};

const MOST_MEMORY: u64 = 64 << 20;

fn open(api: &Api, path: &str) -> Result<BufReader<TcpStream>> {
    let mut client = TcpStream::connect(api.address())?;
    client.write_all(
        format!("GET {path}/events HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {TOKEN}\r\n\r\n").as_bytes(),
    )?;
    Ok(BufReader::new(client))
}

pub fn many(bench: &Bench) -> Result<Vec<Reading>> {
    let (scratch, count) = (Scratch::new()?, bench.scaled(1000));
    let (api, server) = bench.shotclock.serve(&scratch, &[])?;
    let path = api.submit(&Api::job(&["{ hang = true }"]));
    let mut streams = (0..count).map(|_| open(&api, &path)).collect::<Result<Vec<_>>>()?;
    let mut all_get = |kind: &str| {
        let has = |line: &String| line.contains(kind);
        streams.iter_mut().try_for_each(|stream| {
            stream.lines().map_while(Result::ok).find(has).map(drop).context("a stream broke off")
        })
    };
    all_get("session_id")?;
    let seconds = timed(9, || {
        api.post(&format!("{path}/messages"), json!({ "text": "hello" })).is(200);
        all_get("message_accepted")
    })?;
    Ok(vec![
        (format!("{count} open streams: from sending a message until all have it"), Unit::Time, seconds),
        (
            format!("{count} open streams: the server's peak memory (RSS)"),
            Unit::Memory,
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
    ensure!(peak < MOST_MEMORY, "the server grew to {peak} bytes");
    Ok(vec![(
        format!("A client that never reads a run of {megabytes} MB: the server's peak memory (RSS)"),
        Unit::Memory,
        peak as f64,
    )])
}
