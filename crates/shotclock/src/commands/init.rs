//! `shotclock init`.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail};

/// Each file's name and content.
const FILES: [(&str, &str); 2] = [
    ("job.toml", include_str!("../../templates/job.toml")),
    ("agent.toml", include_str!("../../templates/agent.toml")),
];

const NEXT_STEPS: &str = "\
Wrote job.toml, and agent.toml to rehearse it with.

  shotclock run job.toml                  rehearse it, with no model
  shotclock run job.toml --agent claude   run it with Claude Code";

pub fn init() -> Result<()> {
    for (name, _) in FILES {
        if Path::new(name).symlink_metadata().is_ok() {
            bail!("{name} exists already; move it, or run this in another folder");
        }
    }
    for (name, content) in FILES {
        File::create_new(name)
            .and_then(|mut file| file.write_all(content.as_bytes()))
            .context(format!("could not write {name}"))?;
    }
    writeln!(io::stdout(), "{NEXT_STEPS}")?;
    Ok(())
}
