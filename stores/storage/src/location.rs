//! A path on a local disk or in a bucket.

use std::fmt;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use lockstep_plan::{Endpoint, Error, Result};
use object_store::path::Path as ObjectPath;
use object_store::{ObjectStore, ObjectStoreExt};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::bucket::{self, block_on, found, object_error};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Location(String);

impl Location {
    /// Parses text that a user gave. Any other kind of address is refused, and never taken for a path.
    pub fn parse(text: &str) -> Result<Self> {
        match Endpoint::parse(text)? {
            files @ (Endpoint::Path(_) | Endpoint::Bucket(_)) => Ok(Self(files.to_string())),
            named @ Endpoint::Connection(_) => {
                Err(Error::input(format!("{named} is known only to a cluster's workers"))
                    .hint("give its path or URL here, or name it in a plan that the cluster runs"))
            }
            database => {
                Err(Error::input(format!("{database} is a database, not a file or folder"))
                    .hint("give a path or an s3:// address"))
            }
        }
    }

    /// Wraps a path that Lockstep made, or has parsed before.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    #[must_use]
    pub fn join(&self, name: impl fmt::Display) -> Self {
        Self(format!("{}/{name}", self.0.trim_end_matches('/')))
    }

    /// The last part of the path.
    pub fn name(&self) -> &str {
        self.0.trim_end_matches('/').rsplit('/').next().unwrap_or_default()
    }

    /// The path on this machine, or `None` for a location in a bucket.
    pub fn local(&self) -> Option<&Path> {
        (!self.0.starts_with("s3://")).then(|| Path::new(&self.0))
    }

    pub(super) fn bucket_and_key(&self) -> (&str, &str) {
        let path = self.0.trim_start_matches("s3://");
        path.split_once('/').unwrap_or((path, ""))
    }

    /// The store that holds this location, rooted at the bucket or at `/`, and the path in it.
    pub fn store(&self) -> Result<(Arc<dyn ObjectStore>, ObjectPath)> {
        let unusable = |error: &dyn fmt::Display| Error::input(format!("{self}: {error}"));
        if let Some(path) = self.local() {
            let path = std::path::absolute(path).map_err(|error| Error::io(self, &error))?;
            let path = ObjectPath::from_absolute_path(path).map_err(|error| unusable(&error))?;
            return Ok((Arc::new(object_store::local::LocalFileSystem::new()), path));
        }
        let (bucket, key) = self.bucket_and_key();
        Ok((bucket::client(bucket)?, ObjectPath::parse(key).map_err(|error| unusable(&error))?))
    }

    /// The location as a `file://` or `s3://` URL. A local path must exist.
    pub fn url(&self) -> Result<Url> {
        let url = if let Some(path) = self.local() {
            Url::from_file_path(path.canonicalize().map_err(|error| Error::io(self, &error))?).ok()
        } else {
            let (bucket, key) = self.bucket_and_key();
            Url::parse(&format!("s3://{bucket}/")).ok().and_then(|mut url| {
                url.path_segments_mut().ok()?.clear().extend(key.split_terminator('/'));
                Some(url)
            })
        };
        url.ok_or_else(|| Error::input(format!("{self} is no valid address")))
    }

    pub(super) fn request<T, F>(
        &self,
        request: impl FnOnce(Arc<dyn ObjectStore>, ObjectPath) -> F,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = object_store::Result<T>> + Send + 'static,
    {
        let (store, path) = self.store()?;
        let (place, answer) = (self.clone(), request(store, path));
        block_on(async move { answer.await.map_err(|error| object_error(place, &error)) })
    }

    /// The files and folders directly in this folder, in order of name.
    pub fn children(&self) -> Result<Vec<Self>> {
        let mut children: Vec<_> = match self.local().map(Path::read_dir) {
            Some(Err(e)) if matches!(e.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                Vec::new()
            }
            Some(entries) => entries
                .and_then(|entries| entries.map(|entry| Ok(entry?.path().into())).collect())
                .map_err(|error| Error::io(self, &error))?,
            None => {
                self.request(bucket::children)?.iter().map(|path| self.in_bucket(path)).collect()
            }
        };
        children.sort();
        Ok(children)
    }

    pub(super) fn in_bucket(&self, path: &ObjectPath) -> Self {
        Self(format!("s3://{}/{path}", self.bucket_and_key().0))
    }

    /// The whole file, or `None` if there is none.
    pub fn read(&self) -> Result<Option<Bytes>> {
        match self.local().map(std::fs::read) {
            Some(Ok(bytes)) => Ok(Some(bytes.into())),
            Some(Err(error)) if error.kind() == ErrorKind::NotFound => Ok(None),
            Some(Err(error)) => Err(Error::io(self, &error)),
            None => self.request(|store, path| async move {
                found(async { store.get(&path).await?.bytes().await }.await)
            }),
        }
    }

    /// Removes a file, or a folder with everything in it. It is no error if neither exists.
    pub fn remove(&self) -> Result<()> {
        let Some(path) = self.local() else {
            return self.request(|store, path| async move {
                let below = store.list(Some(&path)).map_ok(|meta| meta.location).boxed();
                store.delete_stream(below).try_collect::<Vec<_>>().await?;
                found(store.delete(&path).await).map(drop)
            });
        };
        let removed =
            if path.is_dir() { std::fs::remove_dir_all(path) } else { std::fs::remove_file(path) };
        match removed {
            Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::io(self, &error)),
            _ => Ok(()),
        }
    }
}

impl From<&Path> for Location {
    fn from(path: &Path) -> Self {
        Self(path.to_string_lossy().into_owned())
    }
}

impl From<PathBuf> for Location {
    fn from(path: PathBuf) -> Self {
        path.as_path().into()
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
