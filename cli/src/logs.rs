//! Logs, on standard error. Servers log by default; other commands only under `LOCKSTEP_LOG`.

use tracing_subscriber::EnvFilter;

pub fn start(server: bool, json: bool) {
    let filter = match std::env::var("LOCKSTEP_LOG") {
        Ok(filter) => filter,
        Err(_) if server => "error,lockstep=info".to_owned(),
        Err(_) => return,
    };
    let logs = tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::new(filter))
        .with_writer(std::io::stderr)
        .with_target(false)
        .log_internal_errors(false);
    if json {
        logs.json().flatten_event(true).with_span_list(false).init();
    } else {
        logs.with_ansi(console::colors_enabled_stderr()).init();
    }
}
