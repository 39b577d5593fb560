//! A run's scratch folder, which all workers share, and the handles that name files in it.
//!
//! The folder is named after the ledger entry that the run means to create. So a handle alone tells
//! which entry to read, and the folders of killed runs can be told from those of live ones.

use lockstep_plan::{Error, Handle, Result};
use lockstep_storage::Location;
use lockstep_warehouse::{RunName, Warehouse};
use serde::Serialize;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use crate::engine::state_folder;

pub struct Scratch {
    /// Holds the folders of one warehouse's runs.
    home: Location,
    /// The warehouse's own scratch, which always learns of a run so that it can clean up after it.
    inside: Option<Location>,
}

impl Scratch {
    pub fn new(warehouse: &dyn Warehouse) -> Result<Self> {
        let own = format!("lockstep-{:016x}", xxh3_64(warehouse.label().as_bytes()));
        let inside = warehouse.scratch();
        let home = match (std::env::var("LOCKSTEP_SCRATCH"), &inside) {
            (Ok(chosen), _) if !chosen.is_empty() => {
                Location::parse(&chosen).map_err(|it| it.within("LOCKSTEP_SCRATCH"))?.join(own)
            }
            (_, Some(inside)) => inside.clone(),
            _ => Location::from(state_folder()?).join("scratch").join(own),
        };
        Ok(Self { home, inside })
    }

    pub fn folder(&self, run: &RunName) -> Location {
        self.home.join(run)
    }

    /// A file of no one run.
    pub fn shared(&self, name: impl std::fmt::Display) -> Location {
        self.home.join(name)
    }

    /// An outbox must outlast its run, so it lies in the warehouse where that is a folder.
    pub fn outboxes(&self) -> Location {
        self.inside.as_ref().unwrap_or(&self.home).join("outbox")
    }

    /// Leaves word that the run may have staged something.
    pub fn announce(&self, run: &RunName) -> Result<()> {
        self.inside
            .iter()
            .try_for_each(|inside| inside.join(run).join("started").write(&[]).map(drop))
    }

    pub fn put(&self, run: &RunName, name: &str, value: &impl Serialize) -> Result<Handle> {
        let handle = format!("{run}/{name}.json");
        self.home.join(&handle).write(&serde_json::to_vec(value).map_err(Error::bug)?)?;
        Ok(Handle(handle))
    }

    pub fn get<T: DeserializeOwned>(&self, handle: &Handle) -> Result<T> {
        let file = self.home.join(&handle.0);
        let json = file.read()?.ok_or_else(|| {
            Error::conflict(format!("the scratch file {file} is missing"))
                .hint("all workers must share one scratch folder; LOCKSTEP_SCRATCH names it")
        })?;
        // Scratch files are not synced, so a power cut can damage them.
        serde_json::from_slice(&json).map_err(|error| Error::conflict(format!("{file}: {error}")))
    }

    /// Removes the folders of `run`, and of every run whose entry is no newer than `head`.
    pub fn clear(&self, run: &str, head: u64) -> Result<()> {
        for home in [&self.home].into_iter().chain(self.inside.iter().filter(|i| **i != self.home))
        {
            for folder in home.children()? {
                if RunName::parse(folder.name()).is_some_and(|it| it.id == run || it.entry <= head)
                {
                    folder.remove()?;
                }
            }
            // These fail, as they should, while anything is left in them.
            let depth = if Some(home) == self.inside.as_ref() { 2 } else { 1 };
            for folder in home.local().into_iter().flat_map(|home| home.ancestors().take(depth)) {
                let _ = std::fs::remove_dir(folder);
            }
        }
        Ok(())
    }
}

pub fn run_of(handle: &Handle) -> Result<RunName> {
    let name = handle.0.split_once('/').and_then(|(folder, _)| RunName::parse(folder));
    name.ok_or_else(|| Error::bug(format!("`{}` is no handle", handle.0)))
}
