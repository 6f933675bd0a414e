//! Timing requests to the model's API, as an agent makes them: one after another on one connection.

use std::time::Instant;
use std::{env, fs};

use anyhow::Result;

const REQUESTS: usize = 500;

/// Leaves the median in the file `seconds`.
pub fn time() -> Result<()> {
    let url = env::var("ANTHROPIC_BASE_URL")? + "/v1/messages";
    let key = env::var("ANTHROPIC_API_KEY")?;
    let client = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let mut times = Vec::with_capacity(REQUESTS);
    for _ in 0..REQUESTS {
        let started = Instant::now();
        client.post(&url).header("x-api-key", &key).send(r#"{"stream": true}"#)?.body_mut().read_to_vec()?;
        times.push(started.elapsed());
    }
    times.sort();
    Ok(fs::write("seconds", times[REQUESTS / 2].as_secs_f64().to_string())?)
}
