//! S3 clients, their listings, and the runtime that drives them.
//!
//! The S3 console makes a folder as an empty object whose key ends in a slash. The library drops
//! that slash, so a listing shows such a marker as an empty file with the folder's name.

use std::collections::{HashMap, HashSet};
use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use futures::TryStreamExt;
use lockstep_plan::{Error, Result};
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt};
use parking_lot::Mutex;
use tokio::runtime::Runtime;

static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    tokio::runtime::Builder::new_multi_thread().thread_name("storage").enable_all().build()
});

/// Waits for network work from any thread, inside another runtime or not.
pub fn block_on<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let runtime = RUNTIME.as_ref().map_err(|error| Error::io("starting threads", error))?;
    let (send, receive) = std::sync::mpsc::sync_channel(1);
    runtime.spawn(async move { send.send(work.await) });
    receive.recv().map_err(|_| Error::bug("a storage request ended without an answer"))?
}

pub(super) fn client(bucket: &str) -> Result<Arc<dyn ObjectStore>> {
    static CLIENTS: LazyLock<Mutex<HashMap<String, Arc<dyn ObjectStore>>>> =
        LazyLock::new(Mutex::default);
    let mut clients = CLIENTS.lock();
    if let Some(client) = clients.get(bucket) {
        return Ok(client.clone());
    }
    // Left alone, the library would ask the cloud's metadata address for credentials.
    let chosen = ["AWS_ACCESS_KEY_ID", "AWS_SKIP_SIGNATURE", "LOCKSTEP_AMBIENT_CREDENTIALS"];
    if !chosen.iter().any(
        |name| matches!(std::env::var(name).as_deref(), Ok(v) if !["", "false", "0"].contains(&v)),
    ) {
        return Err(Error::input(format!("s3://{bucket}: no credentials")).hint(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or LOCKSTEP_AMBIENT_CREDENTIALS=true \
             to use the machine's or the pod's role",
        ));
    }
    let client = AmazonS3Builder::from_env().with_bucket_name(bucket).build().map_err(|error| {
        Error::input(format!("s3://{bucket}: {error}")).hint("check the AWS_* variables")
    })?;
    Ok(clients.entry(bucket.to_owned()).or_insert(Arc::new(client)).clone())
}

/// The files and folders directly in `folder`, without its own marker.
pub(super) async fn children(
    store: Arc<dyn ObjectStore>,
    folder: Path,
) -> object_store::Result<Vec<Path>> {
    let listed = store.list_with_delimiter(Some(&folder)).await?;
    let files = listed.objects.into_iter().map(|meta| meta.location);
    Ok(files.chain(listed.common_prefixes).filter(|path| *path != folder).collect())
}

/// Every file below `folder`, without the markers of folders. A file that is just empty stays.
pub(super) async fn files_below(
    store: Arc<dyn ObjectStore>,
    folder: Path,
) -> object_store::Result<Vec<ObjectMeta>> {
    let listed: Vec<ObjectMeta> = store.list(Some(&folder)).try_collect().await?;
    let mut folders = HashSet::from([folder.as_ref()]);
    for key in listed.iter().map(|meta| meta.location.as_ref()) {
        folders.extend(key.match_indices('/').map(|(slash, _)| &key[..slash]));
    }
    let mut files = Vec::new();
    for meta in &listed {
        // The marker of a folder with nothing in it is not found under the name that was listed.
        let is_marker = meta.size == 0
            && (folders.contains(meta.location.as_ref())
                || found(store.head(&meta.location).await)?.is_none());
        files.extend((!is_marker).then(|| meta.clone()));
    }
    Ok(files)
}

pub(super) fn found<T>(answer: object_store::Result<T>) -> object_store::Result<Option<T>> {
    match answer {
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        other => other.map(Some),
    }
}

pub fn object_error(place: impl Display, error: &object_store::Error) -> Error {
    use object_store::Error::*;
    let denied = || Error::input(format!("{place}: access denied")).hint("check the credentials");
    // The library gives a failed listing no kind, so only its text tells.
    let says = |word| error.to_string().contains(word);
    match error {
        NotFound { .. } => Error::input(format!("{place}: not found")).hint("check the path"),
        Precondition { .. } => Error::conflict(format!("{place} changed while it was being read")),
        PermissionDenied { .. } | Unauthenticated { .. } => denied(),
        Generic { .. } if says("403 Forbidden") => denied(),
        Generic { .. } if says("NoSuchBucket") => {
            Error::input(format!("{place}: no such bucket")).hint("check its name and region")
        }
        _ => Error::retry(format!("{place}: {error}")),
    }
}
