//! Takes a database's URL apart, and shows it without its secrets.
//!
//! People paste passwords unescaped, so the credentials run to the last `@` before any parameter.
//! Showing and connecting split a URL the same way: what is used as a password is never shown.

use itertools::Itertools;
use lockstep_plan::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum System {
    Postgres,
    MySql,
    Sqlite,
}

impl System {
    fn of(location: &str) -> Option<Self> {
        let is_sqlite_file = |path: &str| {
            let path = path.to_lowercase();
            [".sqlite", ".sqlite3", ".db"].iter().any(|ending| path.ends_with(ending))
        };
        match location.split_once("://") {
            Some(("postgres" | "postgresql", _)) => Some(Self::Postgres),
            Some(("mysql" | "mariadb", _)) => Some(Self::MySql),
            _ if location.starts_with("sqlite:") => Some(Self::Sqlite),
            Some(_) => None,
            None => {
                let path = split_fragment(location).0;
                let is_folder = || std::path::Path::new(path).is_dir();
                (is_sqlite_file(path) && !is_folder()).then_some(Self::Sqlite)
            }
        }
    }

    pub(super) fn expect(location: &str) -> Result<Self> {
        Self::of(location).ok_or_else(|| {
            Error::input(format!("{} is not a database", redact(location)))
                .hint("give a postgres:// or mysql:// URL, or a SQLite file")
        })
    }
}

pub fn is_database(location: &str) -> bool {
    System::of(location).is_some()
}

pub fn is_postgres(location: &str) -> bool {
    System::of(location) == Some(System::Postgres)
}

/// The parts of `SCHEME://[USER[:PASSWORD]@]HOSTS[/PATH][?PARAMETERS][#FRAGMENT]`, still escaped.
pub(crate) struct Address<'a> {
    pub scheme: &'a str,
    pub user: &'a str,
    pub password: Option<&'a str>,
    pub hosts: &'a str,
    pub path: Option<&'a str>,
    pub parameters: Vec<(&'a str, &'a str)>,
    pub fragment: Option<&'a str>,
}

impl<'a> Address<'a> {
    pub fn parse(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://")?;
        let first_at = rest.split(['/', '?']).next().and_then(|front| front.find('@')).unwrap_or(0);
        let after = |start: char, end: fn(char) -> bool| {
            let from = first_at + rest[first_at..].find(start)?;
            Some(from + rest[from..].find(end)?)
        };
        let ends = [after('?', |c| c == '='), after('#', char::is_whitespace)];
        let limit = ends.into_iter().flatten().min().unwrap_or(rest.len());
        let (credentials, rest) = match rest[..limit].rfind('@') {
            Some(at) => (&rest[..at], &rest[at + 1..]),
            None => ("", rest),
        };
        let (user, password) = split(credentials, ':');
        let (rest, fragment) = split(rest, '#');
        let (rest, parameters) = split(rest, '?');
        let (hosts, path) = split(rest, '/');
        let parameters = parameters.unwrap_or_default().split('&').filter(|pair| !pair.is_empty());
        let parameters =
            parameters.map(|pair| pair.split_once('=').unwrap_or((pair, ""))).collect();
        Some(Self { scheme, user, password, hosts, path, parameters, fragment })
    }
}

fn split(text: &str, at: char) -> (&str, Option<&str>) {
    text.split_once(at).map_or((text, None), |(before, after)| (before, Some(after)))
}

pub(crate) fn unescape(text: &str) -> String {
    percent_encoding::percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub(super) fn split_fragment(location: &str) -> (&str, Option<&str>) {
    match Address::parse(location).map(|address| address.fragment) {
        Some(Some(fragment)) => (&location[..location.len() - fragment.len() - 1], Some(fragment)),
        Some(None) => (location, None),
        None => split(location, '#'),
    }
}

/// The URL without its password. Any other text comes back as it is.
pub fn redact(url: &str) -> String {
    let is_secret = |name: &str| unescape(name).to_lowercase().contains("password");
    let holds_secret = |address: &Address| {
        address.password.is_some() || address.parameters.iter().any(|(name, _)| is_secret(name))
    };
    let Some(address) = Address::parse(url).filter(holds_secret) else {
        return url.to_owned();
    };
    let shown = address.parameters.iter().filter(|(name, _)| !is_secret(name));
    let parameters = shown.map(|(name, value)| format!("{name}={value}")).join("&");
    let mut text = format!("{}://{}", address.scheme, address.user);
    let parts = [
        (if address.user.is_empty() { "" } else { "@" }, Some(address.hosts)),
        ("/", address.path),
        ("?", Some(parameters.as_str()).filter(|text| !text.is_empty())),
        ("#", address.fragment),
    ];
    for (mark, part) in parts {
        text.extend(part.into_iter().flat_map(|part| [mark, part]));
    }
    text
}
