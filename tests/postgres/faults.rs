//! A lost connection, a held lock, and a writer who gets in between the diff and the commit.

use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use super::site;
use crate::support::{Database, Finished, counts};
use crate::warehouse::Site;

const TABLES: &str =
    "create table item (id int primary key, name text); create table shelf (id int primary key)";

/// After a first night, with the second's exports in place.
fn loaded() -> (Site, Database) {
    let (site, database) = site(TABLES, "item: {}, shelf: {}");
    site.export("shelf", "id\n1\n");
    site.load(1, "id,name\n1,cog\n2,cam\n");
    site.export("shelf", "id\n1\n2\n");
    site.export("item", "id,name\n1,cap\n2,cam\n");
    (site, database)
}

/// Runs `sql` in a transaction that commits when the child's input closes.
fn hold(database: &Database, sql: &str) -> Child {
    let mut psql = database.psql("begin");
    psql.args(["-c", sql, "-f", "-", "-c", "commit"]).stdin(Stdio::piped()).stdout(Stdio::null());
    let session = psql.spawn().unwrap();
    wait_for(
        database,
        "application_name = 'psql' and state = 'idle in transaction' and query <> 'begin'",
    );
    session
}

/// The process id of a session of this database, once there is one like that.
fn wait_for(database: &Database, condition: &str) -> String {
    let sql = format!(
        "select pid from pg_stat_activity where datname = current_database() and {condition}"
    );
    let deadline = Instant::now() + Duration::from_secs(60);
    loop {
        if let Some(pid) = database.rows(&sql).pop() {
            return pid;
        }
        assert!(Instant::now() < deadline, "no session with {condition}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

fn start(site: &Site) -> Child {
    site.command(2, &[]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// A trigger ends the run's own session part-way through its statement, as often as told.
fn lose_connection(database: &Database, times: u32) {
    database.execute(&format!(
        "create sequence attempts;
         create function hang_up() returns trigger language plpgsql as $$ begin
            if nextval('attempts') <= {times} then perform pg_terminate_backend(pg_backend_pid()); end if;
            return null; end $$;
         create trigger hang_up after insert on shelf execute function hang_up()"
    ));
}

#[test]
fn a_connection_lost_once_is_tried_again() {
    let (site, database) = loaded();
    lose_connection(&database, 1);
    assert_eq!(counts(&site.run(2, &[]).json()["tables"]["item"]), [0, 1, 0]);
    assert_eq!(
        database.rows("select last_value, (select count(*) from shelf) from attempts"),
        ["2|2"]
    );
}

#[test]
fn a_connection_that_keeps_failing_changes_nothing() {
    let (site, database) = loaded();
    lose_connection(&database, 1000);
    site.run(2, &[]).refused(&["lost the connection"]);
    assert_eq!(
        database.rows("select name, (select count(*) from shelf) from item"),
        ["cam|1", "cog|1"]
    );
    database.execute("drop trigger hang_up on shelf");
    assert_eq!(counts(&site.run(2, &[]).json()["tables"]["item"]), [0, 1, 0]);
    assert_eq!(
        database.rows("select count(*) from pg_tables where tablename like 'staged%'"),
        ["0"]
    );
}

#[test]
fn a_row_deleted_between_the_diff_and_the_commit_restarts_the_run() {
    let (site, database) = loaded();
    let mut writer = hold(&database, "delete from item where id = 1");
    let run = start(&site);
    wait_for(&database, "application_name = 'lockstep' and wait_event_type = 'Lock'");
    writer.wait().unwrap();
    let report = Finished::from(run.wait_with_output().unwrap()).json();
    assert_eq!(counts(&report["tables"]["item"]), [1, 0, 0]);
    assert_eq!(database.rows("select * from item"), ["1|cap", "2|cam"]);
}

#[test]
fn a_lock_that_is_never_released_ends_the_run() {
    let (mut site, database) = loaded();
    site.sandbox.set("PGOPTIONS", "-c lock_timeout=100ms");
    let mut writer = hold(&database, "update item set name = name");
    site.run(2, &[]).refused(&["item", "lock"]);
    writer.wait().unwrap();
    assert_eq!(database.rows("select count(*) from shelf"), ["1"]);
}
