//! What `${NAME}` and `%%NAME%%` stand for, and where a file's paths lead.

use std::collections::HashMap;
use std::path::Path;

use super::options::Options;
use crate::kettle::{Outcome, unsupported};
use crate::variables::{UNEXPANDED, expand, rewrite_unexpanded, unexpanded};
use crate::{Surroundings, locate};

/// A parameter's default may name other variables.
const MAX_NESTING: usize = 8;
const MAX_VALUE_BYTES: usize = 1 << 20;

#[derive(Clone)]
pub struct VariableScope<'a> {
    pub around: Surroundings<'a>,
    /// The folder of the nearest job that leads here.
    pub job_folder: Option<&'a Path>,
    /// Each parameter's default. The environment overrides it.
    pub defaults: HashMap<String, String>,
    /// What a job entry has passed. Nothing overrides it.
    pub passed: HashMap<String, String>,
    /// How many jobs lead here.
    pub depth: usize,
}

impl<'a> VariableScope<'a> {
    pub fn new(around: Surroundings<'a>) -> Self {
        let (defaults, passed) = Default::default();
        Self { around, job_folder: around.folder, defaults, passed, depth: 0 }
    }

    pub fn with_parameters(mut self, root: Options) -> Self {
        for it in root.all("info/parameters/parameter").chain(root.all("parameters/parameter")) {
            let default = it.text("default_value");
            if !default.is_empty() {
                self.defaults.entry(it.text("name")).or_insert(default);
            }
        }
        self
    }

    pub fn expand(&self, text: &str) -> Outcome<String> {
        self.expand_within(text, MAX_NESTING)
    }

    fn expand_within(&self, mut text: &str, levels: usize) -> Outcome<String> {
        let mut expanded = String::new();
        while let Some((before, name, after)) = next_variable(text) {
            if levels == 0 || expanded.len() > MAX_VALUE_BYTES {
                unsupported!("the variable `{name}` is nested too deeply, or is too long");
            }
            expanded.extend([before, &self.value(name, levels - 1)?]);
            text = after;
        }
        Ok(expanded + text)
    }

    fn value(&self, name: &str, levels: usize) -> Outcome<String> {
        let shown = |path: &Path| path.to_string_lossy().into_owned();
        let given = match name {
            "file.separator" => Some("/".to_owned()),
            "java.io.tmpdir" => self.around.folder.map(|_| shown(&std::env::temp_dir())),
            "Internal.Job.Filename.Directory" | "Internal.Workflow.Filename.Folder" => {
                self.job_folder.map(shown)
            }
            "Internal.Transformation.Filename.Directory"
            | "Internal.Pipeline.Filename.Directory"
            | "Internal.Entry.Current.Directory"
            | "Internal.Entry.Current.Folder" => self.around.folder.map(shown),
            _ => self.passed.get(name).cloned(),
        };
        if let Some(value) = given {
            return Ok(value);
        }
        let default = match self.defaults.get(name) {
            Some(default) => Some(self.expand_within(default, levels)?),
            None if name == "PROJECT_HOME" => self.project().map(shown),
            None => None,
        };
        let name = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        match default {
            // A plan's own default cannot hold a brace.
            Some(default) if default.contains('}') => {
                let value = expand(&format!("${{{name}}}"), self.around.variables).ok();
                Ok(value.filter(|it| !it.contains(UNEXPANDED)).unwrap_or(default))
            }
            Some(default) if self.around.variables.is_none() => Ok(default),
            Some(default) => Ok(expand(&format!("${{{name}:-{default}}}"), self.around.variables)?),
            None => Ok(expand(&format!("${{{name}}}"), self.around.variables)?),
        }
    }

    /// Returns the Hop project that holds this file.
    pub fn project(&self) -> Option<&'a Path> {
        let is_home = |it: &&Path| {
            ["project-config.json", "metadata"].iter().any(|name| it.join(name).exists())
        };
        self.around.folder?.ancestors().find(is_home)
    }

    /// Reads a numeric option. A variable in it takes its default, since the value is needed now.
    pub fn number(&self, options: Options, path: &str, default: i64) -> Outcome<i64> {
        match with_defaults(&self.expand(&options.text(path))?).trim() {
            "" => Ok(default),
            text => text.parse().or_else(|_| unsupported!("the option `{path}` is not a number")),
        }
    }

    /// Resolves a file name to an absolute path or an S3 URL. Kettle takes either slash.
    pub fn locate(&self, text: &str) -> Outcome<String> {
        let path = self.expand(&text.replace('\\', "/"))?;
        let path = path.strip_prefix("file://").unwrap_or(&path);
        let start = path.split('/').next().unwrap_or_default();
        let is_plain_bucket = path.starts_with("s3://") && !path.contains('@');
        if start.contains(':') && !start.starts_with(UNEXPANDED) && !is_plain_bucket {
            unsupported!("its file is on a drive or a server that Lockstep does not reach");
        }
        Ok(locate(path, self.around.folder)?)
    }
}

/// Replaces each unexpanded variable by its default, if it has one.
pub fn with_defaults(text: &str) -> String {
    rewrite_unexpanded(text, |inside| match inside.split_once(":-") {
        Some((_, default)) => default.to_owned(),
        None => unexpanded(inside),
    })
}

fn next_variable(text: &str) -> Option<(&str, &str, &str)> {
    let found = [("${", "}"), ("%%", "%%")].into_iter().filter_map(|(open, close)| {
        let (before, rest) = text.split_once(open)?;
        let (name, after) = rest.split_once(close)?;
        let is_name = name.chars().all(|c| c.is_alphanumeric() || "._-".contains(c));
        (is_name && !name.is_empty()).then_some((before, name, after))
    });
    found.min_by_key(|(before, ..)| before.len())
}
