//! Starts a cluster's processes, reads their logs, and compares a warehouse with a clean run's.

use std::fs::File;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Child, Command, Output};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::support::{Finished, Sandbox, free_port, output_of, tool};

pub const LOCKSTEP: &str = env!("CARGO_BIN_EXE_lockstep");

#[track_caller]
pub fn eventually(what: impl Fn() -> String, mut happened: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(90);
    while !happened() {
        assert!(Instant::now() < deadline, "never happened: {}", what());
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// A process that ends with its value, or with the test's thread.
pub struct Node {
    child: Child,
    stdout: PathBuf,
    stderr: PathBuf,
    /// Where it listens, if it does.
    pub url: String,
}

impl Node {
    pub fn start(sandbox: &Sandbox, words: &[&str]) -> Self {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let [stdout, stderr] =
            ["out", "log"].map(|kind| sandbox.write(&format!("logs/{number}.{kind}"), ""));
        let mut command = sandbox.program(tool("setpriv"));
        command.args(["--pdeathsig", "KILL"]).args(words);
        command.stdout(File::create(&stdout).unwrap()).stderr(File::create(&stderr).unwrap());
        Self { child: command.spawn().unwrap(), stdout, stderr, url: String::new() }
    }

    /// A coordinator or a worker, once it listens.
    pub fn server(sandbox: &Sandbox, role: &str, flags: &[&str]) -> Self {
        let listen = format!("127.0.0.1:{}", free_port());
        let mut node =
            Self::start(sandbox, &[&[LOCKSTEP, role, "--listen", &listen], flags].concat());
        node.wait_for("listening");
        node.url =
            format!("http{}://{listen}", if node.log().contains("https://") { "s" } else { "" });
        node
    }

    /// A worker of one core, once it is attached.
    pub fn worker(sandbox: &Sandbox, coordinators: &str, flags: &[&str]) -> Self {
        let flags = [&["--cores", "1", "--coordinator", coordinators], flags].concat();
        let worker = Self::server(sandbox, "worker", &flags);
        worker.wait_for("attached");
        worker
    }

    /// `lockstep run plan.yaml`, in the background.
    pub fn client(sandbox: &Sandbox, coordinators: &str, flags: &[&str]) -> Self {
        let run = [LOCKSTEP, "run", "plan.yaml", "--json", "--coordinator", coordinators];
        Self::start(sandbox, &[&run, flags].concat())
    }

    pub fn id(&self) -> String {
        self.child.id().to_string()
    }

    pub fn address(&self) -> &str {
        self.url.split_once("://").unwrap().1
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// The lines of its log that hold each of the `|`-separated pieces.
    pub fn lines(&self, pieces: &str) -> Vec<String> {
        let matches = |line: &&str| pieces.split('|').all(|piece| line.contains(piece));
        self.log().lines().filter(matches).map(str::to_owned).collect()
    }

    #[track_caller]
    pub fn wait_for(&self, pieces: &str) {
        eventually(|| format!("`{pieces}` in:\n{}", self.log()), || !self.lines(pieces).is_empty());
    }

    pub fn signal(&self, name: &str) {
        output_of(Command::new("sh").args(["-c", r#"kill -s "$0" "$1""#, name, &self.id()]));
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn finish(mut self) -> Finished {
        let log = self.stderr.clone();
        let what = || format!("an exit after:\n{}", std::fs::read_to_string(&log).unwrap());
        eventually(what, || !self.is_running());
        let [stdout, stderr] =
            [&self.stdout, &self.stderr].map(|path| std::fs::read(path).unwrap());
        Output { status: self.child.wait().unwrap(), stdout, stderr }.into()
    }

    /// The whole answer to a plain HTTP request.
    pub fn http(&self, method_and_path: &str) -> String {
        let mut stream = TcpStream::connect(self.address()).unwrap();
        write!(stream, "{method_and_path} HTTP/1.1\r\nHost: test\r\nConnection: close\r\n\r\n")
            .unwrap();
        let mut answer = String::new();
        stream.read_to_string(&mut answer).unwrap();
        answer
    }
}

impl Drop for Node {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- {} {}\n{}", self.stderr.display(), self.url, self.log());
        }
    }
}

const TABLES: usize = 12;
const AS_OF: [&str; 2] = ["--as-of", "2031-01-01"];

/// A plan with enough small stages for a fault to come between them.
pub fn many_tables() -> Sandbox {
    let sandbox = Sandbox::new();
    let mut plan = "name: many\nsource: in\nwarehouse: out\ntables:\n".to_owned();
    for table in 0..TABLES {
        let rows: String = (0..20).map(|id| format!("{id},{}\n", id * table % 20)).collect();
        sandbox.write(&format!("in/t{table}.csv"), format!("id,parent\n{rows}"));
        plan += &format!("  t{table}: {{key: id, history: all, references: {{parent: t0}}}}\n");
    }
    sandbox.write("plan.yaml", plan);
    sandbox
}

/// A run of [`many_tables`] that has finished some stages and not all.
pub struct Interrupted {
    pub client: Node,
    finished: Vec<String>,
}

impl Interrupted {
    pub const FLAGS: [&str; 2] = AS_OF;

    /// Leaves the workers paused, so that the fault surely comes before the run's end.
    pub fn midway(client: Node, leader: &Node, workers: &[&Node]) -> Self {
        leader.wait_for("stage done|load t");
        workers.iter().for_each(|worker| worker.signal("STOP"));
        assert!(leader.lines("stage started|commit").is_empty(), "the run was over too soon");
        let name = |line: &String| {
            line.split('"').find(|part| part.starts_with("load ")).unwrap().to_owned()
        };
        Self { finished: leader.lines("stage done|load t").iter().map(name).collect(), client }
    }

    /// The run resumes from its finished stages, commits once, and equals a clean run.
    #[track_caller]
    pub fn ends_as_if_nothing_happened(self, sandbox: &Sandbox) -> Value {
        static CLEAN: LazyLock<Value> = LazyLock::new(|| {
            let sandbox = many_tables();
            sandbox.json(&[&["run", "plan.yaml"][..], &AS_OF].concat());
            contents(&sandbox)
        });
        let report = self.client.finish().json();
        let stages = report["stages"].as_array().unwrap();
        for name in &self.finished {
            assert_eq!(stages.iter().find(|it| it["name"] == **name).unwrap()["attempts"], 1);
        }
        assert_eq!(report["entry"], 1);
        assert_eq!(contents(sandbox), *CLEAN);
        report
    }
}

fn contents(sandbox: &Sandbox) -> Value {
    let selects: Vec<_> = (0..TABLES).map(|it| format!("select {it} as t, * from t{it}")).collect();
    sandbox.json(&["query", "out", &format!("{} order by 1, 2", selects.join(" union all "))])
}
