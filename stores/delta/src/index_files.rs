//! Keeps the files of record indexes in `_lockstep/index`.

use lockstep_plan::Result;
use lockstep_storage::Location;
use lockstep_warehouse::record_index::{IndexStore, unused_index_files};

use crate::DeltaWarehouse;

impl IndexStore for DeltaWarehouse {
    fn open_index(&self, _: &[&str], _: &Location) -> Result<Location> {
        Ok(self.index_folder())
    }

    /// Workers have written the files where they stay.
    fn keep_index_files(&self, _: &Location, _: &[&str]) -> Result<()> {
        Ok(())
    }
}

impl DeltaWarehouse {
    pub(crate) fn index_folder(&self) -> Location {
        self.root.join("_lockstep/index")
    }

    /// `run` has ended.
    pub(crate) fn remove_unused_index_files(&self, run: &str) -> Result<()> {
        let folder = self.index_folder();
        let names: Vec<_> = folder.children()?.iter().map(|file| file.name().to_owned()).collect();
        if !names.is_empty() {
            let unused = unused_index_files(names, self.ledger.head()?.as_ref(), run);
            unused.iter().try_for_each(|name| folder.join(name).remove())?;
            // This fails, as it should, while the folder holds a file.
            let _ = folder.local().map(std::fs::remove_dir);
        }
        Ok(())
    }
}
