//! A plan's variables as Kettle's parameters, its paths from the job's folder, and its databases
//! as connections. A password becomes a variable, and is never written.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::Path;

use lockstep_plan::Endpoint;

use super::elements::{ElementExt, group};
use crate::kettle::{Outcome, unsupported};
use crate::locations::{Masked, relative};
use crate::variables::{UNEXPANDED, rewrite_unexpanded};
use crate::xml::Element;

/// The folder of the job or transformation.
pub const HERE: &str = "${Internal.Entry.Current.Directory}";

pub struct Parameters<'a> {
    folder: &'a Path,
    /// The default of each variable met so far.
    pub defaults: RefCell<BTreeMap<String, String>>,
}

impl<'a> Parameters<'a> {
    pub fn new(folder: &'a Path) -> Self {
        Self { folder, defaults: RefCell::default() }
    }

    /// Writes `text` with Kettle's variables. `first_default` rewrites the default of a leading one.
    fn spell(&self, text: &str, first_default: impl Fn(&str) -> String) -> String {
        let mut is_leading = text.starts_with(UNEXPANDED);
        rewrite_unexpanded(text, |inside| {
            let (name, default) = inside.split_once(":-").unwrap_or((inside, ""));
            let is_first = std::mem::take(&mut is_leading) && !default.is_empty();
            let default = if is_first { first_default(default) } else { default.to_owned() };
            self.defaults.borrow_mut().entry(name.to_owned()).or_insert(default);
            format!("${{{name}}}")
        })
    }

    pub fn text(&self, text: &str) -> String {
        self.spell(text, str::to_owned)
    }

    pub fn path(&self, location: &str) -> Outcome<String> {
        if location.contains("://") {
            unsupported!("it is written only for files on a disk");
        }
        let from_here = |path: &str| match relative(path, self.folder) {
            path if path.starts_with(['/', UNEXPANDED]) => path,
            path => format!("{HERE}/{path}"),
        };
        let location =
            if location.starts_with(UNEXPANDED) { location } else { &from_here(location) };
        Ok(self.spell(location, from_here))
    }

    /// Builds a connection called `name`. With no URL, variables give all its parts.
    pub fn connection(&self, name: &str, url: Option<&str>) -> Outcome<Element> {
        let variable = |part: &str, default: &str| {
            let name = name.to_uppercase().replace(' ', "_");
            self.text(&format!("{UNEXPANDED}{{{name}_{part}:-{default}}}"))
        };
        let (system, [user, host, port, database]) = match url {
            None => {
                let parts = [("USER", ""), ("HOST", ""), ("PORT", "5432"), ("DATABASE", "")];
                ("POSTGRESQL", parts.map(|(part, default)| variable(part, default)))
            }
            Some(url) => self.parts(url)?,
        };
        let password = format!("${{{}_PASSWORD}}", name.to_uppercase().replace(' ', "_"));
        let mut attributes =
            vec![("SUPPORTS_BOOLEAN_DATA_TYPE", "Y"), ("SUPPORTS_TIMESTAMP_DATA_TYPE", "Y")];
        attributes.extend((!port.is_empty()).then_some(("PORT_NUMBER", &*port)));
        let attribute = |(code, value)| group("attribute", &[("code", code), ("attribute", value)]);
        Ok(group("connection", &[("name", name), ("type", system), ("database", &database)])
            .option("server", host)
            .option("port", &port)
            .option("username", user)
            .option("password", if system == "SQLITE" { "" } else { &password })
            .fixed("access=Native servername= data_tablespace= index_tablespace=")
            .list("attributes", attributes.into_iter().map(attribute)))
    }

    /// Returns the system, and the user, host, port and database.
    fn parts(&self, url: &str) -> Outcome<(&'static str, [String; 4])> {
        let masked = Masked::new(url);
        let (system, usual_port, server) = match masked.endpoint()? {
            Endpoint::Postgres(server) => ("POSTGRESQL", 5432, server),
            Endpoint::MySql(server) => ("MYSQL", 3306, server),
            Endpoint::Path(file) | Endpoint::Sqlite(file) => {
                let file = self.path(&masked.restore(&file))?;
                return Ok(("SQLITE", ["", "", "", &file].map(str::to_owned)));
            }
            _ => unsupported!("it has no connection of this kind"),
        };
        let ([(host, port)], []) = (&server.hosts[..], &server.parameters[..]) else {
            unsupported!(
                "a connection has no place for the settings after its URL's `?`, or a second host"
            );
        };
        let parts = [&server.user, host, &port.unwrap_or(usual_port).to_string(), &server.database];
        Ok((system, parts.map(|part| self.text(&masked.restore(part)))))
    }
}
