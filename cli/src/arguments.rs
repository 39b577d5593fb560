//! Keeps the command line's passwords out of the errors that repeat an argument.
//!
//! An address can land anywhere by a slip: in place of a plan, or after a misspelled flag.

use std::io::Write;

use clap::{ArgMatches, Command};
use lockstep_plan::redact;

/// As `Command::get_matches`, which ends the process for a mistake or for `--help`.
pub fn matches(command: Command) -> ArgMatches {
    command.try_get_matches().unwrap_or_else(|error| {
        let message = error.to_string();
        let shown = without_secrets(&message);
        if shown == message || !error.use_stderr() {
            error.exit();
        }
        let _ = std::io::stderr().write_all(shown.as_bytes());
        std::process::exit(error.exit_code())
    })
}

pub fn without_secrets(message: &str) -> String {
    std::env::args_os().skip(1).fold(message.to_owned(), |message, argument| {
        let argument = argument.to_string_lossy();
        let flag = argument.split_once('=').filter(|_| argument.starts_with("--"));
        let value = flag.map_or(&*argument, |(_, value)| value);
        // An address without these has no secret, and errors may need to name it, as a coordinator's.
        if value.contains(['@', '=']) { message.replace(value, &redact(value)) } else { message }
    })
}
