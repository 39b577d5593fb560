//! Paths in a plan are absolute, so that they mean the same to every process. URLs stay as they are.

use std::path::{Component, Path, PathBuf};

use lockstep_plan::{Error, Result};

use crate::yaml::variables::KEPT;

const SQLITE: [&str; 2] = ["sqlite://", "sqlite:"];

/// A URL as it is, or a path made absolute from `folder`.
pub fn locate(text: &str, folder: Option<&Path>) -> Result<String> {
    if let Some(path) = SQLITE.iter().find_map(|prefix| text.strip_prefix(prefix)) {
        return Ok(format!("sqlite:{}", absolute(path, folder)?));
    }
    if text.contains("://") { Ok(text.to_owned()) } else { absolute(text, folder) }
}

fn absolute(path: &str, folder: Option<&Path>) -> Result<String> {
    if path.is_empty() {
        return Err(Error::input("the location is empty").hint("give a path or a URL"));
    }
    if path.starts_with(KEPT) {
        return Ok(with_default(path, |default| locate(default, folder).ok()));
    }
    let joined = folder.unwrap_or(Path::new("")).join(path);
    if joined.is_relative() {
        return Err(Error::input(format!("the path `{path}` has no folder to start from"))
            .hint("give an absolute path, or connection://NAME/PATH"));
    }
    let mut tidy = PathBuf::new();
    for part in joined.components() {
        if part != Component::ParentDir {
            tidy.push(part);
            continue;
        }
        // `..` leads out of where a link points, not out of the link.
        if folder.is_some() && tidy.is_symlink() {
            tidy = tidy.canonicalize().map_err(|error| Error::io(tidy.display(), &error))?;
        }
        tidy.pop();
    }
    Ok(tidy.to_string_lossy().into_owned())
}

/// The inverse of [`locate`], for what lies in `folder`.
pub fn relative(location: &str, folder: &Path) -> String {
    if location.starts_with(KEPT) {
        return with_default(location, |default| Some(relative(default, folder)));
    }
    match Path::new(location).strip_prefix(folder) {
        Ok(_) if !location.starts_with('/') => location.to_owned(),
        Ok(inside) if inside.as_os_str().is_empty() => ".".to_owned(),
        Ok(inside) => inside.to_string_lossy().into_owned(),
        Err(_) => location.to_owned(),
    }
}

/// Changes the default of the variable that `location` starts with, which is a path like any other.
fn with_default(location: &str, change: impl Fn(&str) -> Option<String>) -> String {
    let changed = location.split_once('}').and_then(|(variable, rest)| {
        let (name, default) = variable.split_once(":-")?;
        Some(format!("{name}:-{}}}{rest}", change(default).filter(|it| !it.contains('}'))?))
    });
    changed.unwrap_or_else(|| location.to_owned())
}
