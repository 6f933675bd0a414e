//! Timing requests to the model's API, as an agent makes them: one after another on one connection.

use std::time::Instant;
use std::{env, fs};

use anyhow::Result;

const REQUESTS: usize = 500;

/// Leaves the median in the file `seconds`.
pub fn time() -> Result<()> {
    let (url, key) = (env::var("ANTHROPIC_BASE_URL")? + "/v1/messages", env::var("ANTHROPIC_API_KEY")?);
    let client = ureq::Agent::from(ureq::Agent::config_builder().proxy(None).build());
    let request = |_| {
        let started = Instant::now();
        client.post(&url).header("x-api-key", &key).send(r#"{"stream": true}"#)?.body_mut().read_to_vec()?;
        Ok(started.elapsed())
    };
    let mut times = (0..REQUESTS).map(request).collect::<Result<Vec<_>>>()?;
    times.sort();
    Ok(fs::write("seconds", times[REQUESTS / 2].as_secs_f64().to_string())?)
}
