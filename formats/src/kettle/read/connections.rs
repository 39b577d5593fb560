//! A step's database as a URL. No password is ever read, and so none can reach a plan.

use std::path::Path;

use serde_json::Value;

use super::scope::with_defaults;
use super::step::StepReader;
use crate::kettle::{Outcome, unsupported};
use crate::text::read_text;
use crate::variables::UNEXPANDED;
use crate::{MAX_PLAN_BYTES, locate};

/// Kettle's tag and Hop's key for the system, the host, the port, the database, the user and a
/// URL that overrides them.
const PARTS: [(&str, &str); 6] = [
    ("type", "pluginId"),
    ("server", "hostname"),
    ("port", "port"),
    ("database", "databaseName"),
    ("username", "username"),
    ("url", "manualUrl"),
];

pub fn url(step: &StepReader) -> Outcome<String> {
    let name = step.scope().expand(&step.options.text("connection"))?;
    let own = step.document.root.all("connection").find(|it| it.text("name") == name);
    let [system, host, port, database, user, manual] = match own {
        Some(own) => {
            own.require("access", &["Native"])?;
            PARTS.map(|(tag, _)| own.text(tag))
        }
        None => in_project(step, &name)?,
    };
    let scheme = match system.as_str() {
        _ if !manual.is_empty() => unsupported!("the connection `{name}` has a URL of its own"),
        "POSTGRESQL" => "postgres",
        "MYSQL" | "MARIADB" => "mysql",
        "SQLITE" => {
            return Ok(locate(&format!("sqlite:{}", step.scope().locate(&database)?), None)?);
        }
        other => unsupported!("Lockstep does not connect to {other}"),
    };
    let part = |text: &str| {
        let text = step.scope().expand(text.trim())?;
        // People put `?password=` and the like after a name.
        match with_defaults(&text).contains(['?', ';', '/', '#', ':', '=']) {
            true => unsupported!("a name in the connection `{name}` has more than a name in it"),
            false => Ok(text.replace('@', "%40")),
        }
    };
    let (host, port, database, user) = (part(&host)?, part(&port)?, part(&database)?, part(&user)?);
    let user = if user.is_empty() { user } else { user + "@" };
    let port = if port.is_empty() || port == "-1" { String::new() } else { format!(":{port}") };
    Ok(format!("{scheme}://{user}{host}{port}/{database}"))
}

/// Hop keeps each connection in a file of its project.
fn in_project(step: &StepReader, name: &str) -> Outcome<[String; 6]> {
    let home = step.scope().expand("${PROJECT_HOME}").map(|home| with_defaults(&home));
    let file = home.ok().filter(|home| !home.contains(UNEXPANDED) && !name.contains('/'));
    let file = file.map(|home| Path::new(&home).join(format!("metadata/rdbms/{name}.json")));
    let Some(file) = file.filter(|it| step.scope().around.folder.is_some() && it.is_file()) else {
        unsupported!("the connection `{name}` is not defined in the file or its project");
    };
    let json =
        serde_json::from_str::<Value>(&read_text(&file, MAX_PLAN_BYTES)?).unwrap_or_default();
    match json["rdbms"].as_object().and_then(|systems| systems.values().next()) {
        Some(own) => Ok(PARTS.map(|(_, key)| own[key].as_str().unwrap_or_default().to_owned())),
        None => unsupported!("{} holds no connection", file.display()),
    }
}
