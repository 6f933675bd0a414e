//! The script agent's own process: it plays a file of steps as a real agent would act them out.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use shotclock_agents::script::{Background, InputLine, Line, Message, Script, Step};
use shotclock_core::agent::{
    AgentEvent, Call, CallResult, Failure, Json, Reply, Request, Subject, Task, Turn,
};
use shotclock_runner::REPORT_VARIABLE;
use shotclock_store::text_file;

use crate::args::ScriptArgs;

/// The line of a session file that marks a turn, so that a resumed session knows where it was.
const TURN_MARK: &str = r#"{"turn_started":{}}"#;
const OUTPUT_BYTES: u64 = 64 << 10;
const THINKING_INTERVAL: Duration = Duration::from_millis(50);

pub fn play(args: ScriptArgs) -> io::Result<ExitCode> {
    let source = text_file::read(&args.script, text_file::MAX_JOB_BYTES)?;
    let script = Script::parse(&args.script, &source).map_err(io::Error::other)?;
    let id = args.resume.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let path = args.sessions.join(format!("{id}.jsonl"));
    let turns_played = match fs::read_to_string(&path) {
        Ok(session) => session.lines().filter(|line| *line == TURN_MARK).count(),
        Err(_) if args.resume.is_some() => {
            print(&Line::Event(AgentEvent::SessionMissing))?;
            return Ok(ExitCode::FAILURE);
        }
        Err(_) => 0,
    };
    let session = Session { file: File::options().append(true).create(true).open(path)?, tasks: Vec::new() };
    let (message_sender, messages) = mpsc::channel();
    let (reply_sender, replies) = mpsc::channel();
    thread::spawn(move || read_stdin(&message_sender, &reply_sender));
    let mut player = Player { args, session: Arc::new(Mutex::new(session)), messages, replies, calls: 0 };

    let mut turns = script.turns.iter().skip(turns_played);
    while player.wait_for_message()? {
        writeln!(player.session().file, "{TURN_MARK}")?;
        player.emit(AgentEvent::Session { id: id.clone(), model: None })?;
        player.emit(AgentEvent::TurnStarted)?;
        // Past the script's end, every turn is empty.
        let steps = turns.next().map_or(&[][..], |turn| &turn.steps);
        if let Some(code) = player.play_turn(steps)? {
            return Ok(code);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn read_stdin(messages: &Sender<Message>, replies: &Sender<Reply>) {
    for line in io::stdin().lock().lines().map_while(Result::ok) {
        match serde_json::from_str(&line) {
            Ok(InputLine::Message(message)) => _ = messages.send(message),
            Ok(InputLine::Reply { reply }) => _ = replies.send(reply),
            Err(_) => return,
        }
    }
}

/// Returns the text that was printed.
fn print(line: &Line) -> io::Result<String> {
    let text = serde_json::to_string(line)? + "\n";
    io::stdout().write_all(text.as_bytes())?;
    Ok(text)
}

/// What the turn shares with the threads that wait for background tasks.
struct Session {
    file: File,
    tasks: Vec<Task>,
}

impl Session {
    fn emit(&mut self, event: AgentEvent) -> io::Result<()> {
        self.file.write_all(print(&Line::Event(event))?.as_bytes())
    }

    fn change_tasks(&mut self, change: impl FnOnce(&mut Vec<Task>)) -> io::Result<()> {
        change(&mut self.tasks);
        self.emit(AgentEvent::Tasks(self.tasks.clone()))
    }
}

fn lock(session: &Mutex<Session>) -> MutexGuard<'_, Session> {
    session.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What a tool call gives back.
#[derive(Default)]
struct ToolOutput {
    failed: bool,
    text: String,
}

impl ToolOutput {
    fn success(text: impl Into<String>) -> Self {
        Self { failed: false, text: text.into() }
    }

    fn failure(text: impl Into<String>) -> Self {
        Self { failed: true, text: text.into() }
    }
}

struct Player {
    args: ScriptArgs,
    session: Arc<Mutex<Session>>,
    messages: Receiver<Message>,
    replies: Receiver<Reply>,
    calls: u32,
}

impl Player {
    fn session(&self) -> MutexGuard<'_, Session> {
        lock(&self.session)
    }

    fn emit(&self, event: AgentEvent) -> io::Result<()> {
        self.session().emit(event)
    }

    /// Returns false once the runner will send no more.
    fn wait_for_message(&self) -> io::Result<bool> {
        let Ok(message) = self.messages.recv() else { return Ok(false) };
        self.session().file.write_all(format!("{}\n", json!({ "message": message })).as_bytes())?;
        print(&Line::MessageTaken {})?;
        Ok(true)
    }

    /// Returns the code to exit with, if a step says to.
    fn play_turn(&mut self, steps: &[Step]) -> io::Result<Option<ExitCode>> {
        let mut turn = Turn::default();
        for step in steps {
            match step {
                Step::Exit(code) => return Ok(Some(ExitCode::from(*code))),
                Step::Fail(fail) => {
                    let resets = fail.resets_in.map(|period| jiff::Timestamp::now() + period.0);
                    turn.failure = Some(Failure { resets, ..Failure::new(fail.reason(), &fail.message) });
                    break;
                }
                step => self.play_step(step)?,
            }
        }
        self.emit(AgentEvent::TurnEnded(turn))?;
        Ok(None)
    }

    fn play_step(&mut self, step: &Step) -> io::Result<()> {
        match step {
            Step::Say(text) => {
                self.emit(AgentEvent::Text { text: format!("{}\n", text.trim_end()), parent: None })?
            }
            Step::Run(command) => self.call_shell("shell", command, |player, id| player.run(id, command))?,
            Step::Background(task) => {
                self.call_shell("background", &task.run, |player, id| player.start_task(id, task))?
            }
            Step::Report(text) => self.write_report(text)?,
            Step::Ask(question) => {
                self.call("ask", &json!({ "question": question }), Subject::Question, |_, _| {
                    Ok(ToolOutput::default())
                })?;
            }
            Step::Think(period) => think(period.0)?,
            Step::Sleep(period) => thread::sleep(period.0),
            Step::Hang(true) => loop {
                thread::park();
            },
            Step::Listen(true) => _ = self.wait_for_message()?,
            Step::Usage(usage) => self.emit(AgentEvent::Usage(*usage))?,
            Step::ProviderWait(notice) => self.emit(AgentEvent::ProviderWait { notice: notice.clone() })?,
            Step::Denied(tool) => self.emit(AgentEvent::Denied { tool: tool.clone() })?,
            Step::Hang(false) | Step::Listen(false) | Step::Fail(_) | Step::Exit(_) => {}
        }
        Ok(())
    }

    fn write_report(&mut self, text: &str) -> io::Result<()> {
        let path = PathBuf::from(std::env::var_os(REPORT_VARIABLE).unwrap_or_default());
        let input = json!({ "file_path": path, "content": text });
        self.call("write", &input, Subject::Edit(vec![path.display().to_string()]), |_, _| {
            if let Some(folder) = path.parent() {
                fs::create_dir_all(folder)?;
            }
            fs::write(&path, text)?;
            Ok(ToolOutput::default())
        })
    }

    fn call_shell(
        &mut self,
        tool: &str,
        command: &str,
        work: impl FnOnce(&Self, &str) -> io::Result<ToolOutput>,
    ) -> io::Result<()> {
        let subject = Subject::Shell { command: command.into(), dir: None };
        self.call(tool, &json!({ "command": command }), subject, work)
    }

    /// Reports `work` as a tool call, and does it if the runner allows. It is given the call's id.
    fn call(
        &mut self,
        tool: &str,
        input: &Value,
        subject: Subject,
        work: impl FnOnce(&Self, &str) -> io::Result<ToolOutput>,
    ) -> io::Result<()> {
        self.calls += 1;
        let id = format!("call-{}-{}", std::process::id(), self.calls);
        let input = Json::of(input);
        self.emit(AgentEvent::ToolStarted(Call {
            id: id.clone(),
            tool: tool.into(),
            input: input.clone(),
            parent: None,
        }))?;
        self.emit(AgentEvent::Asked(Request {
            id: id.clone(),
            call: Some(id.clone()),
            tool: tool.into(),
            input,
            subject,
        }))?;
        let output = match self.replies.recv().map_err(io::Error::other)? {
            Reply::Allow => work(self, &id).unwrap_or_else(|error| ToolOutput::failure(error.to_string())),
            Reply::Answer(answer) => ToolOutput::success(answer),
            Reply::Deny(reason) => ToolOutput::failure(reason),
            Reply::Defer => ToolOutput::failure(""),
        };
        self.emit(AgentEvent::ToolEnded(CallResult {
            id,
            failed: output.failed,
            output: output.text,
            digest: 0,
        }))
    }

    fn log_of(&self, id: &str) -> PathBuf {
        self.args.task_logs.join(format!("{id}.output"))
    }

    /// Output goes to a file, so that a daemon which the command leaves cannot hold the call open.
    fn spawn_shell(&self, command: &str, log: &Path) -> io::Result<Child> {
        let log = File::create(log)?;
        let hook = self.args.shell_hook.to_string_lossy();
        let text = format!(". {}\n{command}", shlex::try_quote(&hook).map_err(io::Error::other)?);
        Command::new("sh")
            .args(["-c", &text])
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
    }

    fn run(&self, id: &str, command: &str) -> io::Result<ToolOutput> {
        let log = self.log_of(id);
        let status = self.spawn_shell(command, &log)?.wait()?;
        let mut output = Vec::new();
        File::open(log)?.take(OUTPUT_BYTES).read_to_end(&mut output)?;
        Ok(ToolOutput { failed: !status.success(), text: String::from_utf8_lossy(&output).into_owned() })
    }

    fn start_task(&self, id: &str, Background { run, description }: &Background) -> io::Result<ToolOutput> {
        let mut child = self.spawn_shell(run, &self.log_of(id))?;
        let task = Task { id: id.into(), description: description.as_ref().unwrap_or(run).clone() };
        self.session().change_tasks(|tasks| tasks.push(task.clone()))?;
        let session = self.session.clone();
        thread::spawn(move || {
            _ = child.wait();
            _ = lock(&session).change_tasks(|tasks| tasks.retain(|other| *other != task));
        });
        Ok(ToolOutput::success("started"))
    }
}

fn think(duration: Duration) -> io::Result<()> {
    let until = Instant::now() + duration;
    while let Some(left) = until.checked_duration_since(Instant::now()) {
        print(&Line::Event(AgentEvent::Progress { parent: None }))?;
        thread::sleep(left.min(THINKING_INTERVAL));
    }
    Ok(())
}
