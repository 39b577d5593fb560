//! Connection settings as libpq finds them: the URL, then the service file, then `PG*` variables,
//! then the password file. A setting that Lockstep cannot honour is refused, never dropped.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use lockstep_plan::{Error, Result, ServerUrl};
use tokio_postgres::Config;

use super::tls::PostgresTls;

const VARIABLES: [(&str, &str); 17] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("sslmode", "PGSSLMODE"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
];

/// Keep-alives find a vanished server within about a minute.
const DEFAULTS: [(&str, &str); 6] = [
    ("port", "5432"),
    ("application_name", "lockstep"),
    ("connect_timeout", "15"),
    ("keepalives_idle", "30"),
    ("keepalives_interval", "10"),
    ("keepalives_retries", "3"),
];

type ConnectionSettings = BTreeMap<String, String>;

pub fn resolve(url: &ServerUrl) -> Result<(Config, PostgresTls)> {
    let mut settings = from_url(url);
    let service = settings.remove("service").or_else(|| variable("PGSERVICE"));
    let mut fill = |name: &str, value: String| _ = settings.entry(name.into()).or_insert(value);
    if let Some(service) = service {
        service_settings(&service)?.into_iter().for_each(|(name, value)| fill(&name, value));
    }
    for (name, value) in VARIABLES.iter().filter_map(|(name, set)| Some((name, variable(set)?))) {
        fill(name, value);
    }
    DEFAULTS.iter().for_each(|(name, value)| fill(name, (*value).to_owned()));
    if !settings.contains_key("host") {
        let host =
            settings.get("hostaddr").cloned().unwrap_or_else(|| local_host(&settings["port"]));
        settings.insert("host".into(), host);
    }
    let password_file = settings.remove("passfile").map(PathBuf::from).or(in_home(".pgpass"));
    if !settings.contains_key("password")
        && let Some(password) = password_file.and_then(|file| stored_password(&file, &settings))
    {
        settings.insert("password".into(), password);
    }
    let mut file = |name: &str, usual: &str| {
        let usual = in_home(".postgresql").map(|folder| folder.join(usual));
        settings.remove(name).map(PathBuf::from).or(usual.filter(|path| path.exists()))
    };
    let authority = file("sslrootcert", "root.crt");
    let identity = file("sslcert", "postgresql.crt").zip(file("sslkey", "postgresql.key"));
    let tls = PostgresTls::new(settings.remove("sslmode").as_deref(), authority, identity)?;
    let mut config = driver_config(settings)?;
    config.ssl_mode(tls.mode());
    Ok((config, tls))
}

fn from_url(url: &ServerUrl) -> ConnectionSettings {
    let hosts = url.hosts.iter().map(|(host, _)| host).join(",");
    let mut ports = url.hosts.iter().map(|(_, port)| port.iter().join(""));
    let has_ports = url.hosts.iter().any(|(_, port)| port.is_some());
    let parts = [
        ("user", url.user.clone()),
        ("password", url.password.clone().unwrap_or_default()),
        ("host", hosts),
        ("port", if has_ports { ports.join(",") } else { String::new() }),
        ("dbname", url.database.clone()),
    ];
    let parts = parts.map(|(name, value)| (name.to_owned(), value));
    parts.into_iter().chain(url.parameters.clone()).filter(|(_, value)| !value.is_empty()).collect()
}

fn driver_config(settings: ConnectionSettings) -> Result<Config> {
    let mut pairs = settings.iter().map(|(name, value)| {
        let name = if name == "keepalives_count" { "keepalives_retries" } else { name };
        format!("{name}='{}'", value.replace('\\', r"\\").replace('\'', r"\'"))
    });
    pairs.join(" ").parse().map_err(|error: tokio_postgres::Error| {
        Error::input(causes(&error)).hint("write postgres://USER@HOST:PORT/DATABASE?sslmode=MODE")
    })
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

fn in_home(name: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(name))
}

fn local_host(port: &str) -> String {
    let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
    ["/var/run/postgresql", "/tmp"].into_iter().find(has_socket).unwrap_or("localhost").to_owned()
}

fn service_settings(service: &str) -> Result<ConnectionSettings> {
    let file = variable("PGSERVICEFILE").map(PathBuf::from).or(in_home(".pg_service.conf"));
    let file = file.unwrap_or_default();
    let text = std::fs::read_to_string(&file).map_err(|error| Error::io(file.display(), &error))?;
    let mut lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
    lines.find(|line| *line == format!("[{service}]")).ok_or_else(|| {
        Error::input(format!("{} has no service `{service}`", file.display()))
            .hint("check `service` in the URL, or PGSERVICE")
    })?;
    let pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|l| l.split_once('='));
    Ok(pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect())
}

/// Like libpq, this passes over a file that other users can read.
fn stored_password(file: &Path, settings: &ConnectionSettings) -> Option<String> {
    if file.metadata().ok()?.permissions().mode() & 0o077 != 0 {
        return None;
    }
    let first = |name: &str| Some(settings.get(name)?.split(',').next()?.to_owned());
    let user = first("user").or_else(|| variable("USER"))?;
    let host = first("host").filter(|host| !host.starts_with('/')).unwrap_or("localhost".into());
    let wanted = [host, first("port")?, first("dbname").unwrap_or(user.clone()), user];
    std::fs::read_to_string(file).ok()?.lines().map(password_fields).find_map(|fields| {
        let fits = fields.iter().zip(&wanted).all(|(field, value)| field == "*" || field == value);
        fields.into_iter().nth(4).filter(|_| fits)
    })
}

fn password_fields(line: &str) -> Vec<String> {
    let (mut fields, mut field, mut characters) = (Vec::new(), String::new(), line.chars());
    while let Some(character) = characters.next() {
        match character {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.extend(characters.next()),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}

pub fn causes(error: &tokio_postgres::Error) -> String {
    let first: &dyn std::error::Error = error;
    std::iter::successors(Some(first), |error| error.source()).join(": ")
}
