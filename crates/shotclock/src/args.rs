//! The command line.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{ArgGroup, Args, Parser, Subcommand, ValueEnum};
use serde::de::DeserializeOwned;
use shotclock_core::batch::{DEFAULT_JOBS, Variation};
use shotclock_core::job::Kind;
use shotclock_core::outcome::Outcome;
use shotclock_core::time::Period;

const EXAMPLE: &str = "Example:\n  shotclock run --agent claude -p \"fix the failing test\" --check \"cargo test\" --timeout 20m";
const BATCH_EXAMPLE: &str = "Examples:\n  shotclock batch migrate.toml --each repos.csv -j 4 --budget 50\n  shotclock batch fix.toml --each tasks.jsonl --vary agent.kind=claude,codex --repeat 3 --name trial";

#[derive(Debug, Parser)]
#[command(name = "shotclock", version, about, after_help = EXAMPLE)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run an agent on a job, and exit with the outcome's code
    #[command(after_help = EXAMPLE)]
    Run(RunArgs),
    /// Run a job for each row of a file and each variation, under one budget
    #[command(after_help = BATCH_EXAMPLE)]
    Batch(BatchArgs),
    /// List runs, the newest first
    Ls(ListArgs),
    /// Say how a run ended and where its time went
    Show {
        #[command(flatten)]
        which: WhichOrLast,
        /// Show this batch
        #[arg(long, value_name = "ID", conflicts_with = "run")]
        batch: Option<String>,
        /// Print the run's record
        #[arg(long)]
        json: bool,
        /// Write the run's page, with its timeline, as one file
        #[arg(long, value_name = "FILE")]
        html: Option<PathBuf>,
    },
    /// Print what happened in a run
    Logs {
        #[command(flatten)]
        which: WhichOrLast,
        /// Begin with the last N lines so far
        #[arg(long, value_name = "N")]
        tail: Option<usize>,
        /// Keep printing until the run ends
        #[arg(long, short)]
        follow: bool,
        /// Print the journal's own lines
        #[arg(long)]
        json: bool,
    },
    /// Wait for runs to end, print their results, and exit with the first code that is not 0
    Wait {
        /// A run's id, a unique prefix of it, or `last`
        #[arg(value_name = "RUN", required_unless_present = "batch")]
        runs: Vec<String>,
        /// Wait for this batch
        #[arg(long, value_name = "ID", conflicts_with = "runs")]
        batch: Option<String>,
        /// Print each run's record on a line
        #[arg(long)]
        json: bool,
    },
    /// Print a run in another tool's format
    Export {
        #[command(flatten)]
        which: Which,
        /// As a trajectory in Harbor's Agent Trajectory Interchange Format
        #[arg(long, required = true)]
        atif: bool,
    },
    /// Print a run's change as a patch
    Diff {
        #[command(flatten)]
        which: WhichOrLast,
        /// Print only the lines added and removed in each file
        #[arg(long)]
        stat: bool,
        /// Print this part of a run that was followed up; the first is 1
        #[arg(long, value_name = "N")]
        part: Option<NonZeroUsize>,
    },
    /// Merge a run's change into your folder, all of it or nothing
    Apply {
        #[command(flatten)]
        which: Which,
        /// Apply this part of a run that was followed up; the first is 1
        #[arg(long, value_name = "N")]
        part: Option<NonZeroUsize>,
        /// Put the change on this branch as one commit, and leave your files as they are
        #[arg(long, value_name = "NAME", conflicts_with = "part")]
        branch: Option<String>,
    },
    /// Take an applied change back out, and keep your later edits
    Undo(Which),
    /// Give the agent a message, also in mid-turn
    Send {
        #[command(flatten)]
        which: Which,
        /// The message, or - to read it from stdin
        text: String,
        /// A key that makes sending it again harmless
        #[arg(long, value_name = "KEY")]
        id: Option<String>,
    },
    /// Let a pending call run
    Approve(Pending),
    /// Refuse a pending call
    Deny {
        #[command(flatten)]
        pending: Pending,
        /// What to tell the agent
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
    },
    /// Answer the agent's question
    #[command(allow_missing_positional = true)]
    Answer {
        #[command(flatten)]
        pending: Pending,
        /// The answer
        text: String,
    },
    /// Take up a run again in the same session, or follow up one that succeeded
    Resume(ResumeArgs),
    /// Open a shell, or run a command, in a resting run's copy and sandbox
    Shell {
        #[command(flatten)]
        which: Which,
        /// What to run in place of a shell
        #[arg(last = true)]
        command: Vec<String>,
    },
    /// End a run, and return once nothing of it is running
    Cancel {
        /// A run's id, a unique prefix of it, or `last`
        #[arg(required_unless_present = "batch")]
        run: Option<String>,
        /// End this batch's runs, and start no more
        #[arg(long, value_name = "ID", conflicts_with = "run")]
        batch: Option<String>,
    },
    /// Check that a run's journal, record and files are as the runner left them
    Verify {
        #[command(flatten)]
        which: Which,
        /// The record's chain_head, as you kept it somewhere else
        #[arg(long, value_name = "HASH", value_parser = hash)]
        head: Option<String>,
    },
    /// Sum up pass rates, cost and times, for each job name or as you choose
    Stats(StatsArgs),
    /// Delete a run that has ended
    Rm(Which),
    /// Delete old runs and spare copies, by age or to fit a size
    Prune(PruneArgs),
    /// Write a job file that fits the project here, and a script to rehearse it with
    Init,
    /// Check this machine, and show what each kind of agent can do; or try a job without its agent
    Doctor {
        /// Run this job's setup, services and checks in the sandbox, and say what is missing
        #[arg(value_name = "JOB.toml")]
        job: Option<PathBuf>,
        /// Set any key of the job, such as sandbox.mode=files
        #[arg(long, value_name = "KEY=VALUE", value_parser = assignment, requires = "job")]
        set: Vec<(String, String)>,
    },
    /// Serve the API and the pages, and start queued runs
    Serve(ServeArgs),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
    /// Inside a run: print the whole seconds left
    Left,
    /// Inside a run: check the report against the job's schema
    Check,
    /// Inside a run: say that the task cannot be done
    GiveUp {
        #[arg(required = true, allow_hyphen_values = true)]
        reason: Vec<String>,
    },
    #[command(name = shotclock_agents::script::SUBCOMMAND, hide = true)]
    PlayScript(ScriptArgs),
    #[command(name = shotclock_agents::acp::BRIDGE, hide = true)]
    Bridge { seconds: u64 },
    #[command(name = shotclock_runner::START_SERVICES, hide = true)]
    StartServices,
    #[command(name = shotclock_runner::HOST_SERVICES, hide = true)]
    HostServices,
    /// Write the man pages into a folder
    #[command(hide = true)]
    Manual { folder: PathBuf },
    #[command(name = shotclock_server::START_QUEUED, hide = true)]
    StartQueued { run: String },
    #[command(name = shotclock_runner::batch::START_ITEM, hide = true)]
    StartItem,
    #[command(name = shotclock_runner::offline::announce::SUBCOMMAND, hide = true)]
    Announce { run: String },
}

impl Command {
    /// Whether it is a person's or a server's command about runs, and not one from inside a run.
    pub fn touches_runs(&self) -> bool {
        !matches!(
            self,
            Self::Init
                | Self::Completions { .. }
                | Self::Manual { .. }
                | Self::Left
                | Self::Check
                | Self::GiveUp { .. }
                | Self::PlayScript(_)
                | Self::Bridge { .. }
                | Self::StartServices
                | Self::HostServices
                | Self::StartItem
        )
    }
}

#[derive(Debug, Args)]
pub struct BatchArgs {
    /// The job, in which {{column}} stands for a row's value
    #[arg(value_name = "JOB.toml")]
    pub job: PathBuf,
    /// Run it for each row of this CSV or JSON Lines file, or with `-` of stdin
    #[arg(long, value_name = "FILE")]
    pub each: Option<PathBuf>,
    /// Run it with each of these values, such as agent.kind=claude,codex
    #[arg(long, value_name = "KEY=A,B")]
    pub vary: Vec<Variation>,
    /// Run each this many times
    #[arg(long, value_name = "N", default_value = "1")]
    pub repeat: NonZeroU32,
    /// The most runs at once
    #[arg(long, short, value_name = "N", default_value_t = DEFAULT_JOBS)]
    pub jobs: usize,
    /// A hard cap on the cost of all runs together
    #[arg(long, value_name = "USD", allow_negative_numbers = true)]
    pub budget: Option<f64>,
    /// Set any key of the job, such as limits.idle=5m
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// The batch's id; with that of an earlier batch, carry it on
    #[arg(long, value_name = "ID")]
    pub name: Option<String>,
    /// Print the id and leave the batch going in the background
    #[arg(long)]
    pub detach: bool,
    /// Print the batch's id, its runs' records and their usage
    #[arg(long)]
    pub json: bool,
    /// Check and list the runs, and start nothing
    #[arg(long)]
    pub dry_run: bool,
}

#[derive(Debug, Args)]
pub struct ListArgs {
    /// List every run, not only the newest 20
    #[arg(long, short)]
    pub all: bool,
    /// Only the runs of this batch, and all of them
    #[arg(long, value_name = "ID")]
    pub batch: Option<String>,
    /// Only the runs of the job that has this name
    #[arg(long, value_name = "NAME")]
    pub job: Option<String>,
    /// Only the runs of this kind of agent
    #[arg(long, value_name = "KIND", value_parser = word::<Kind>)]
    pub agent: Option<Kind>,
    /// Only the runs with this outcome
    #[arg(long, value_name = "OUTCOME", value_parser = word::<Outcome>)]
    pub outcome: Option<Outcome>,
    /// Only the runs that started no longer ago than this, such as 24h
    #[arg(long, value_name = "DUR")]
    pub since: Option<Period>,
    /// Print an array of every such run's record
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct StatsArgs {
    /// Only the runs of this batch
    #[arg(long, value_name = "ID")]
    pub batch: Option<String>,
    /// Group by name, agent, model, batch, a varied key or a column [default: what the batch varies, or name]
    #[arg(long, value_name = "FIELDS", value_delimiter = ',')]
    pub by: Vec<String>,
    /// Print a row of CSV for each group
    #[arg(long, conflicts_with = "json")]
    pub csv: bool,
    /// Print an array with one object for each group
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
#[command(group(ArgGroup::new("limit").required(true).multiple(true)))]
pub struct PruneArgs {
    /// Delete what ended at least this long ago, such as 30d
    #[arg(long, value_name = "DUR", group = "limit")]
    pub older_than: Option<Period>,
    /// Delete spare copies, and then the oldest runs, until the state folder fits in this, such as 20GiB
    #[arg(long, value_name = "SIZE", group = "limit", value_parser = size_with_unit)]
    pub max_size: Option<ByteSize>,
    /// Keep the records, and delete only the private folders
    #[arg(long)]
    pub private_only: bool,
    /// Also delete work that passed its checks and was never delivered
    #[arg(long)]
    pub force: bool,
    /// List what would go, and delete nothing
    #[arg(long)]
    pub dry_run: bool,
}

/// Taken for bytes, `--max-size 20` would delete every run.
fn size_with_unit(text: &str) -> Result<ByteSize, &'static str> {
    let has_unit = text == "0" || text.ends_with(char::is_alphabetic);
    text.parse().ok().filter(|_| has_unit).ok_or("write a size with its unit, such as 500MiB or 20GiB")
}

#[derive(Debug, Args)]
pub struct Which {
    /// A run's id, a unique prefix of it, or `last`
    pub run: String,
}

/// A command that only looks can do no harm with the wrong run.
#[derive(Debug, Args)]
pub struct WhichOrLast {
    /// A run's id, a unique prefix of it, or `last`
    #[arg(default_value = "last")]
    pub run: String,
}

impl From<WhichOrLast> for Which {
    fn from(WhichOrLast { run }: WhichOrLast) -> Self {
        Self { run }
    }
}

#[derive(Debug, Args)]
pub struct Pending {
    #[command(flatten)]
    pub which: Which,
    /// The request, unless only one is pending
    pub id: Option<String>,
}

#[derive(Debug, Args)]
pub struct ResumeArgs {
    #[command(flatten)]
    pub which: Which,
    /// Add this to the time that the run has left
    #[arg(long, value_name = "DUR")]
    pub extend: Option<Period>,
    /// Tell the agent this too; for a run that succeeded, what more to do
    #[arg(short, long, value_name = "TEXT")]
    pub prompt: Option<String>,
    /// Start a new session, with the prompt and a handover
    #[arg(long)]
    pub fresh: bool,
    /// Change a key of the job, such as limits.cost_usd=10
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// Print the run's id, and leave it running
    #[arg(long)]
    pub detach: bool,
    /// Print the run's record
    #[arg(long)]
    pub json: bool,
}

#[derive(Debug, Args)]
pub struct RunArgs {
    /// The job file; flags override it
    #[arg(value_name = "JOB.toml")]
    pub job: Option<PathBuf>,
    /// claude, codex, pi, opencode, gemini, copilot, qwen, claude-acp, acp, command or script
    #[arg(long, value_name = "KIND")]
    pub agent: Option<String>,
    /// The agent's model
    #[arg(long, value_name = "NAME")]
    pub model: Option<String>,
    /// How hard the model thinks: low, medium, high, or another level that the agent takes
    #[arg(long, value_name = "LEVEL")]
    pub effort: Option<String>,
    /// What the agent is to do
    #[arg(long, short, value_name = "TEXT", allow_hyphen_values = true)]
    pub prompt: Option<String>,
    /// Read the prompt from a file, or with `-` from stdin
    #[arg(long, value_name = "FILE", conflicts_with = "prompt")]
    pub prompt_file: Option<String>,
    /// The workspace [default: the current directory]
    #[arg(short = 'C', value_name = "DIR", value_hint = clap::ValueHint::DirPath)]
    pub workspace: Option<String>,
    /// The limit for the whole run, such as 90s or 1h30m [default: 45m]
    #[arg(long, value_name = "DUR", allow_hyphen_values = true)]
    pub timeout: Option<String>,
    /// A shell command that must pass; its output is the feedback for a retry
    #[arg(long, value_name = "CMD")]
    pub check: Option<String>,
    /// Put the change on this new branch, and leave your files as they are
    #[arg(long, value_name = "NAME")]
    pub branch: Option<String>,
    /// Let the agent reach a host from inside the sandbox
    #[arg(long, value_name = "HOST")]
    pub allow_host: Vec<String>,
    /// Set any key of the job, such as limits.idle=5m
    #[arg(long, value_name = "KEY=VALUE", value_parser = assignment)]
    pub set: Vec<(String, String)>,
    /// The run's id
    #[arg(long, value_name = "ID")]
    pub name: Option<String>,
    /// Print the id and leave the run going in the background
    #[arg(long)]
    pub detach: bool,
    /// Print the run's record in place of the agent's final text
    #[arg(long)]
    pub json: bool,
    /// Print the resolved job and the longest that it can take, and start nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Send the run to this server as it goes, and take commands from there
    #[arg(long, value_name = "URL")]
    pub report_to: Option<String>,
    /// Take this run from that server's queue, as its pods do
    #[arg(long, value_name = "ID", hide = true, requires = "report_to")]
    pub queued: Option<String>,
}

#[derive(Debug, Args)]
pub struct ServeArgs {
    /// The address to listen on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7410")]
    pub listen: String,
    /// The most runs at once; more wait in the queue
    #[arg(long, value_name = "N", default_value_t = 8)]
    pub max_runs: usize,
    /// The most event streams at once
    #[arg(long, value_name = "N", default_value_t = 1024)]
    pub max_tails: usize,
    /// How long a stream stays silent before it sends a comment
    #[arg(long, value_name = "DUR", default_value = "10s")]
    pub heartbeat: Period,
    /// The address at which people reach the server, for single-use approval links
    #[arg(long, value_name = "URL")]
    pub public_url: Option<String>,
    /// Where runs from the API go
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    pub executor: Executor,
    #[command(flatten)]
    pub kubernetes: KubernetesArgs,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Executor {
    #[default]
    Local,
    Kubernetes,
}

#[derive(Debug, Args)]
#[command(next_help_heading = "Kubernetes")]
pub struct KubernetesArgs {
    /// The pod for each run, as YAML or JSON
    #[arg(long, value_name = "FILE", required_if_eq("executor", "kubernetes"))]
    pub pod_template: Option<PathBuf>,
    /// The address at which pods reach the server [default: the public one]
    #[arg(long, value_name = "URL", requires = "pod_template")]
    pub link_url: Option<String>,
    /// The namespace for Jobs [default: the server's own]
    #[arg(long, value_name = "NAME", requires = "pod_template")]
    pub namespace: Option<String>,
    /// The address of `kubectl proxy`, for a server outside the cluster
    #[arg(long, value_name = "URL", requires = "pod_template")]
    pub kube_api: Option<String>,
    /// How long a pod may take to be scheduled and start
    #[arg(long, value_name = "DUR", default_value = "10m")]
    pub pod_start_timeout: Period,
}

/// What the runner tells the script agent.
#[derive(Debug, Args)]
pub struct ScriptArgs {
    pub script: PathBuf,
    #[arg(long)]
    pub sessions: PathBuf,
    #[arg(long)]
    pub task_logs: PathBuf,
    #[arg(long)]
    pub shell_hook: PathBuf,
    #[arg(long)]
    pub resume: Option<String>,
}

fn hash(text: &str) -> Result<String, &'static str> {
    let hash = text.trim().to_ascii_lowercase();
    let is_whole = hash.len() == 64 && hash.bytes().all(|digit| digit.is_ascii_hexdigit());
    if is_whole { Ok(hash) } else { Err("give all 64 digits of the record's chain_head") }
}

/// One of the words that a record has for a `T`.
fn word<T: DeserializeOwned>(text: &str) -> serde_json::Result<T> {
    serde_json::from_value(text.to_lowercase().into())
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE, such as limits.idle=5m")?;
    Ok((key.into(), value.into()))
}
