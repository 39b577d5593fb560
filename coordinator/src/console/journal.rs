//! The runs of every embedded coordinator of one user, as files that `lockstep ui` reads.
//!
//! | In `runs/v1/ID/` | Holds                                                               |
//! |------------------|---------------------------------------------------------------------|
//! | `request`        | The stored `RunRequest`. It is locked while the run's process lives |
//! | `full`, `brief`  | The API's `Run`, with and without its tables and stages             |
//! | `cancel`         | Nothing. It asks the run's process to cancel it                     |
//!
//! Everything here blocks.

use std::fs::{self, DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use lockstep_plan::{Error, REDACTED, may_quote_a_row};
use lockstep_proto::{instant, timestamp, v1};
use prost::Message;

use crate::scheduler::{KnownRun, Refusal, RunRequest};

const KEEP_RUNS: usize = 200;
const REQUEST: &str = "request";
const FULL: &str = "full";
const BRIEF: &str = "brief";
const CANCEL: &str = "cancel";

#[derive(Clone)]
pub struct Journal {
    folder: PathBuf,
}

impl Journal {
    pub fn new(state_folder: &Path) -> Self {
        Self { folder: state_folder.join("runs/v1") }
    }

    /// Records a new run, and returns the lock to hold until the run has ended.
    pub(super) fn begin(&self, id: &str, request: &RunRequest) -> io::Result<File> {
        let path = self.file(id, REQUEST)?;
        DirBuilder::new().recursive(true).mode(0o700).create(self.folder.join(id))?;
        let mut file = create_private(&path)?;
        file.lock()?;
        file.write_all(&request.encode())?;
        for old in self.ids().iter().skip(KEEP_RUNS).filter(|old| !self.is_live(old)) {
            // Another process may be removing it too.
            let _ = fs::remove_dir_all(self.folder.join(old));
        }
        Ok(file)
    }

    pub(super) fn write(&self, full: &v1::Run, brief: &v1::Run) -> io::Result<()> {
        let unfinished = self.file(&full.id, "new")?;
        for (name, run) in [(FULL, full), (BRIEF, brief)] {
            create_private(&unfinished)?.write_all(&run.encode_to_vec())?;
            fs::rename(&unfinished, self.file(&run.id, name)?)?;
        }
        Ok(())
    }

    /// Takes what may quote a row out of the ended runs on `warehouse`, as an erasure must.
    pub fn redact(&self, warehouse: &str) -> lockstep_plan::Result<()> {
        for id in self.ids().iter().filter(|id| !self.is_live(id)) {
            let stored =
                |name| v1::Run::decode(&fs::read(self.file(id, name).ok()?).ok()?[..]).ok();
            let Some(full) = stored(FULL).filter(|run| run.warehouse == warehouse) else {
                continue;
            };
            let runs = [full.clone(), stored(BRIEF).unwrap_or(full)];
            let redacted = runs.clone().map(redact);
            if redacted != runs {
                let written = self.write(&redacted[0], &redacted[1]);
                written.map_err(|error| Error::io(self.folder.join(id).display(), &error))?;
            }
        }
        Ok(())
    }

    pub(super) fn ask_to_cancel(&self, id: &str) -> io::Result<()> {
        create_private(&self.file(id, CANCEL)?).map(drop)
    }

    pub(super) fn should_cancel(&self, id: &str) -> bool {
        self.file(id, CANCEL).is_ok_and(|path| path.exists())
    }

    /// Lists the runs newest first, without their tables and stages.
    pub(super) fn runs(&self) -> Vec<v1::Run> {
        let mut runs: Vec<_> = self.ids().iter().flat_map(|id| self.read(id, BRIEF)).collect();
        runs.sort_by_key(|run| std::cmp::Reverse(run.submit_time.map(|it| (it.seconds, it.nanos))));
        runs
    }

    pub(super) fn run(&self, id: &str) -> io::Result<v1::Run> {
        self.read(id, FULL)
    }

    pub(super) fn request(&self, id: &str) -> io::Result<RunRequest> {
        RunRequest::decode(&fs::read(self.file(id, REQUEST)?)?).map_err(io::Error::other)
    }

    /// The request that repeats a run, if the runs after it allow that.
    pub(super) fn retry(&self, id: &str, request_id: String) -> Result<RunRequest, Refusal> {
        let (runs, missing) = (self.runs(), || Refusal::NoSuchRun(id.to_owned()));
        let index = runs.iter().position(|run| run.id == id).ok_or_else(missing)?;
        let (earlier, request) = (&runs[index], self.request(id).map_err(|_| missing())?);
        let later = runs[..index].iter().filter(|run| run.plan == earlier.plan);
        let later: Vec<_> =
            later.filter_map(|run| Some((run, self.request(&run.id).ok()?))).collect();
        known(earlier, &request).retry(request_id, later.iter().map(|(run, it)| known(run, it)))
    }

    fn read(&self, id: &str, name: &str) -> io::Result<v1::Run> {
        // This is asked first, since a process writes its run's end before it releases the lock.
        let is_live = self.is_live(id);
        let path = self.file(id, name)?;
        let mut run = v1::Run::decode(&fs::read(&path)?[..])?;
        if !is_live && !run.state().is_final() {
            mark_killed(&mut run);
            run.end_time = Some(timestamp(path.metadata()?.modified()?.into()));
        }
        Ok(run)
    }

    fn is_live(&self, id: &str) -> bool {
        self.file(id, REQUEST).and_then(File::open).is_ok_and(|it| it.try_lock_shared().is_err())
    }

    /// Lists the ids newest first, to the second.
    fn ids(&self) -> Vec<String> {
        let entries = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let mut ids: Vec<_> = entries.flat_map(|entry| entry.file_name().into_string()).collect();
        ids.sort_unstable_by(|a, b| b.cmp(a));
        ids
    }

    /// The id is checked, since it may come from a URL.
    fn file(&self, id: &str, name: &str) -> io::Result<PathBuf> {
        let is_id = !id.is_empty() && id.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        is_id.then(|| self.folder.join(id).join(name)).ok_or(io::ErrorKind::NotFound.into())
    }
}

fn known<'a>(run: &'a v1::Run, request: &'a RunRequest) -> KnownRun<'a> {
    let started = run.start_time.or(run.submit_time).and_then(instant).unwrap_or_default();
    KnownRun { id: &run.id, request, state: run.state(), started }
}

fn redact(mut run: v1::Run) -> v1::Run {
    let of_stages = run.stages.iter_mut().filter_map(|stage| stage.last_error.as_mut());
    for stored in of_stages.chain(&mut run.error) {
        let mut error = Error::from(stored.clone());
        error.redact();
        *stored = (&error).into();
    }
    let notes = run.tables.iter_mut().flat_map(|table| &mut table.notes);
    notes.filter(|note| may_quote_a_row(note)).for_each(|note| REDACTED.clone_into(note));
    run
}

fn create_private(path: &Path) -> io::Result<File> {
    File::options().create(true).write(true).truncate(true).mode(0o600).open(path)
}

fn mark_killed(run: &mut v1::Run) {
    let error = Error::retry("the process that ran it ended; whether it committed is unknown")
        .hint("`lockstep ledger WAREHOUSE` lists it if it did");
    run.error = Some((&error).into());
    run.set_state(v1::RunState::Failed);
    run.waiting_for.clear();
    for stage in run.stages.iter_mut().filter(|it| it.state() == v1::StageState::Running) {
        stage.set_state(v1::StageState::Waiting);
    }
}
