//! The script agent's own process: it plays a file of steps as a real agent would act them out.

use std::fs::{self, File};
use std::io::{self, BufRead, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Receiver};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use shotclock_agents::script::{Background, Line, Message, Script, Step, Told};
use shotclock_core::agent::{
    AgentEvent, Call, CallResult, Failure, Json, Reply, Request, Subject, Task, Turn,
};

use crate::desk::quoted;
use crate::env;
use shotclock_store::text_file;

/// The line of a session file that marks a turn, so that a resumed session knows where it was.
const TURN_MARK: &str = r#"{"turn_started":{}}"#;
const OUTPUT_BYTES: u64 = 64 << 10;

#[derive(Debug)]
pub struct Stage {
    pub script: PathBuf,
    pub sessions: PathBuf,
    pub task_logs: PathBuf,
    pub shell_hook: PathBuf,
    pub resume: Option<String>,
}

pub fn play(stage: Stage) -> io::Result<ExitCode> {
    let script = Script::parse(&stage.script, &text_file::read(&stage.script, text_file::JOB_BYTES)?)
        .map_err(io::Error::other)?;
    let id = stage.resume.clone().unwrap_or_else(|| uuid::Uuid::new_v4().to_string());
    let path = stage.sessions.join(format!("{id}.jsonl"));
    let played = match fs::read_to_string(&path) {
        Ok(session) => session.lines().filter(|line| *line == TURN_MARK).count(),
        Err(_) if stage.resume.is_some() => {
            return print(&Line::Event(AgentEvent::SessionMissing)).map(|_| ExitCode::FAILURE);
        }
        Err(_) => 0,
    };
    let voice = Arc::new(Mutex::new(Voice {
        session: File::options().append(true).create(true).open(path)?,
        tasks: Vec::new(),
    }));
    let (messages, replies) = listen();
    let mut player = Player { stage, voice, messages, replies, calls: 0 };

    let mut turns = script.turns.iter().skip(played);
    while player.hear()? {
        writeln!(player.voice().session, "{TURN_MARK}")?;
        player.emit(AgentEvent::Session { id: id.clone() })?;
        player.emit(AgentEvent::TurnStarted)?;
        let mut turn = Turn::default();
        for step in turns.next().into_iter().flat_map(|turn| &turn.steps) {
            match step {
                Step::Exit(code) => return Ok(ExitCode::from(*code)),
                Step::Fail(fail) => {
                    let resets = fail.resets_in.map(|period| jiff::Timestamp::now() + period.0);
                    turn.failure = Some(Failure { resets, ..Failure::new(fail.reason(), &fail.message) });
                    break;
                }
                step => player.act(step)?,
            }
        }
        player.emit(AgentEvent::TurnEnded(turn))?;
    }
    Ok(ExitCode::SUCCESS)
}

fn listen() -> (Receiver<Message>, Receiver<Reply>) {
    let ((messages, message_receiver), (replies, reply_receiver)) = (mpsc::channel(), mpsc::channel());
    thread::spawn(move || {
        for told in io::stdin().lock().lines().map_while(|line| serde_json::from_str(&line.ok()?).ok()) {
            match told {
                Told::Message(message) => _ = messages.send(message),
                Told::Reply { reply } => _ = replies.send(reply),
            }
        }
    });
    (message_receiver, reply_receiver)
}

fn print(line: &Line) -> io::Result<String> {
    let text = serde_json::to_string(line)? + "\n";
    io::stdout().write_all(text.as_bytes()).map(|()| text)
}

/// What the turn and the threads that wait for tasks take turns at.
struct Voice {
    session: File,
    tasks: Vec<Task>,
}

impl Voice {
    fn emit(&mut self, event: AgentEvent) -> io::Result<()> {
        self.session.write_all(print(&Line::Event(event))?.as_bytes())
    }

    fn change_tasks(&mut self, change: impl FnOnce(&mut Vec<Task>)) -> io::Result<()> {
        change(&mut self.tasks);
        self.emit(AgentEvent::Tasks(self.tasks.clone()))
    }
}

fn lock(voice: &Mutex<Voice>) -> MutexGuard<'_, Voice> {
    voice.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Player {
    stage: Stage,
    voice: Arc<Mutex<Voice>>,
    messages: Receiver<Message>,
    replies: Receiver<Reply>,
    calls: u32,
}

impl Player {
    fn voice(&self) -> MutexGuard<'_, Voice> {
        lock(&self.voice)
    }

    fn emit(&self, event: AgentEvent) -> io::Result<()> {
        self.voice().emit(event)
    }

    /// Waits for the runner's next message. Returns false once there will be none.
    fn hear(&self) -> io::Result<bool> {
        let Ok(message) = self.messages.recv() else { return Ok(false) };
        self.voice().session.write_all(format!("{}\n", json!({ "message": message })).as_bytes())?;
        print(&Line::Heard {}).map(|_| true)
    }

    fn act(&mut self, step: &Step) -> io::Result<()> {
        match step {
            Step::Say(text) => {
                self.emit(AgentEvent::Text { text: format!("{}\n", text.trim_end()), parent: None })?
            }
            Step::Run(command) => {
                self.call("shell", json!({ "command": command }), |player, id| player.run(id, command))?
            }
            Step::Report(text) => {
                let path = PathBuf::from(std::env::var_os(env::REPORT).unwrap_or_default());
                self.call("write", json!({ "file_path": path, "content": text }), |_, _| {
                    path.parent().map_or(Ok(()), fs::create_dir_all)?;
                    fs::write(&path, text).map(|()| (true, String::new()))
                })?;
            }
            Step::Background(task) => {
                self.call("background", json!({ "command": task.run }), |player, id| player.start(id, task))?
            }
            Step::Ask(question) => {
                self.call("ask", json!({ "question": question }), |_, _| Ok((true, String::new())))?
            }
            Step::Think(period) => {
                let until = Instant::now() + period.0;
                while let Some(left) = until.checked_duration_since(Instant::now()) {
                    print(&Line::Event(AgentEvent::Progress { parent: None }))?;
                    thread::sleep(left.min(Duration::from_millis(50)));
                }
            }
            Step::Sleep(period) => thread::sleep(period.0),
            Step::Hang(true) => loop {
                thread::park();
            },
            Step::Listen(true) => _ = self.hear()?,
            Step::Usage(usage) => self.emit(AgentEvent::Usage(*usage))?,
            Step::ProviderWait(notice) => self.emit(AgentEvent::ProviderWait { notice: notice.clone() })?,
            Step::Denied(tool) => self.emit(AgentEvent::Denied { tool: tool.clone() })?,
            Step::Hang(false) | Step::Listen(false) | Step::Fail(_) | Step::Exit(_) => {}
        }
        Ok(())
    }

    /// Reports `work` as a tool call. It returns whether it succeeded, and its output.
    fn call(
        &mut self,
        tool: &str,
        input: serde_json::Value,
        work: impl FnOnce(&Self, &str) -> io::Result<(bool, String)>,
    ) -> io::Result<()> {
        self.calls += 1;
        let id = format!("call-{}-{}", std::process::id(), self.calls);
        self.emit(AgentEvent::ToolStarted(Call {
            id: id.clone(),
            tool: tool.into(),
            input: Json::of(&input),
            parent: None,
        }))?;
        let text = |key: &str| input[key].as_str().map(String::from);
        let subject = match (text("command"), text("file_path")) {
            (Some(command), _) => Subject::Shell { command, dir: None },
            (_, Some(path)) => Subject::Edit(vec![path]),
            _ => Subject::Question,
        };
        self.emit(AgentEvent::Asked(Request {
            id: id.clone(),
            call: Some(id.clone()),
            tool: tool.into(),
            input: Json::of(&input),
            subject,
        }))?;
        let (succeeded, output) = match self.replies.recv().map_err(io::Error::other)? {
            Reply::Allow => work(self, &id).unwrap_or_else(|error| (false, error.to_string())),
            Reply::Answer(answer) => (true, answer),
            Reply::Deny(words) => (false, words),
            Reply::Defer => (false, String::new()),
        };
        self.emit(AgentEvent::ToolEnded(CallResult { id, failed: !succeeded, output, digest: 0 }))
    }

    fn log(&self, id: &str) -> PathBuf {
        self.stage.task_logs.join(format!("{id}.output"))
    }

    /// Output goes to a file, so that a daemon which the command leaves cannot hold the call open.
    fn shell(&self, command: &str, log: &Path) -> io::Result<Child> {
        let (log, text) = (
            File::create(log)?,
            format!(". {}\n{command}", quoted(&self.stage.shell_hook.to_string_lossy())),
        );
        Command::new("sh")
            .args(["-c", &text])
            .stdin(Stdio::null())
            .stdout(log.try_clone()?)
            .stderr(log)
            .spawn()
    }

    fn run(&self, id: &str, command: &str) -> io::Result<(bool, String)> {
        let status = self.shell(command, &self.log(id))?.wait()?;
        let mut output = Vec::new();
        File::open(self.log(id))?.take(OUTPUT_BYTES).read_to_end(&mut output)?;
        Ok((status.success(), String::from_utf8_lossy(&output).into_owned()))
    }

    fn start(&self, id: &str, Background { run, description }: &Background) -> io::Result<(bool, String)> {
        let mut child = self.shell(run, &self.log(id))?;
        let task = Task { id: id.into(), description: description.as_ref().unwrap_or(run).clone() };
        self.voice().change_tasks(|tasks| tasks.push(task.clone()))?;
        let voice = self.voice.clone();
        thread::spawn(move || {
            _ = child.wait();
            _ = lock(&voice).change_tasks(|tasks| tasks.retain(|other| *other != task));
        });
        Ok((true, "started".into()))
    }
}
