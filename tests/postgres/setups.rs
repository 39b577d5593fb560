//! Warehouses with inheritance, shared sequences, policies, collations, publications and time limits.

use super::{night, site};

#[test]
fn a_table_that_inherits_is_left_alone() {
    let (site, database) = site(
        "create table item (id int primary key, slot int not null unique);
         create table archive () inherits (item); insert into archive values (1, 91), (3, 93), (9, 99)",
        "item: {}",
    );
    let archived = || assert_eq!(database.rows("select * from archive"), ["1|91", "3|93", "9|99"]);
    assert_eq!(site.load(1, "id,slot\n1,1\n2,2\n3,3\n"), [3, 0, 0]);
    assert_eq!(site.load(2, "id,slot\n1,2\n2,1\n9,9\n"), [1, 2, 1]);
    archived();
    assert_eq!(site.lines("select * from item"), ["1|2", "2|1", "9|9"]);
    assert_eq!(site.rows("item", &["--run", "1"]).len(), 3);
    site.undo().success();
    assert_eq!(database.rows("select * from only item"), ["1|1", "2|2", "3|3"]);
    archived();
}

#[test]
fn a_sequence_that_a_default_names_moves_on() {
    for column in [
        r#"int default nextval('"it''s".ids')"#,
        r#"numeric(10) default nextval('"it''s".ids'::text)"#,
        "numbered",
    ] {
        let ddl = format!(
            r#"create schema "it's"; create sequence "it's".ids;
               create domain numbered as bigint default nextval('"it''s".ids');
               create table item (id {column} primary key)"#
        );
        let (site, database) = site(&ddl, "item: {}");
        assert_eq!(site.load(1, "id\n1\n40\n"), [2, 0, 0]);
        assert_eq!(database.rows("insert into item default values returning id"), ["41"]);
    }
}

#[test]
fn a_sequence_that_the_role_may_not_move_is_refused() {
    let (site, database) = site("create table item (id int primary key)", "item: {}");
    database.as_admin().execute(
        "create sequence ids; grant usage on ids to loader; alter table item alter id set default nextval('ids')",
    );
    night(&site, 1, &[("item", "id\n7\n")]).refused(&["table item", "SELECT and UPDATE", "ids"]);
    database.as_admin().execute("grant select, update on ids to loader");
    assert_eq!(site.load(1, "id\n7\n"), [1, 0, 0]);
}

#[test]
fn a_policy_that_hides_stored_rows_is_refused() {
    let (site, database) = site(
        "create table item (id int primary key); insert into item values (1), (2), (3);
         alter table item enable row level security, force row level security;
         create policy few on item using (id < 3)",
        "item: {}",
    );
    night(&site, 1, &[("item", "id\n1\n2\n")]).refused(&["item", "security", "NO FORCE"]);
    database.execute("alter table item no force row level security");
    assert_eq!(site.load(1, "id\n1\n2\n"), [0, 0, 1]);
}

#[test]
fn a_key_with_a_nondeterministic_collation_takes_a_new_spelling() {
    for kind in ["text", "varchar(9)"] {
        let ddl = format!(
            "create collation nocase (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
             create table item (code {kind} collate nocase primary key, slot int not null unique)"
        );
        let (site, database) = site(&ddl, "item: {}");
        assert_eq!(site.load(1, "code,slot\nus,1\nde,2\nfr,3\n"), [3, 0, 0]);
        let respelled = "code,slot\nUS,2\nde,1\nFr,3\n";
        assert_eq!(site.load(2, respelled), [0, 3, 0]);
        assert_eq!(database.rows("select * from item"), ["Fr|3", "US|2", "de|1"]);
        assert_eq!(site.rows("item", &["--run", "1"]).len(), 3);
        for twice in ["us,8\n", "it,8\nIT,9\n"] {
            night(&site, 3, &[("item", &format!("{respelled}{twice}"))])
                .refused(&["duplicate key"]);
        }
        site.undo().success();
        assert_eq!(database.rows("select * from item"), ["de|2", "fr|3", "us|1"]);
        database.execute("drop table item; drop collation nocase");
    }
}

#[test]
fn every_table_may_be_published() {
    let (site, database) = site("select", "item: {key: [id]}");
    database.as_admin().execute("create publication everything for all tables");
    let identity = || database.rows("select relreplident from pg_class where relname = 'item'");
    assert_eq!(site.load(1, "id,v\n1,a\n2,b\n3,c\n"), [3, 0, 0]);
    // Each of these nights replaces the primary key, and so does its undo.
    site.plan("item: {key: [id], history: all}");
    assert_eq!(site.load(2, "id,v\n1,x\n2,b\n"), [0, 1, 1]);
    assert_eq!(identity(), ["d"]);
    site.undo().success();
    site.plan("item: {key: [id]}");
    assert_eq!(site.load(3, "id,v\n1,y\n2,b\n,n\n"), [1, 1, 1]);
    assert_eq!(site.load(4, "id,v\n1,y\n2,b\n,m\n"), [0, 1, 0]);
    assert_eq!(identity(), ["f"]);
    site.undo().success();
    site.undo().success();
    assert_eq!(database.rows("select id, v from item"), ["1|a", "2|b", "3|c"]);
}

#[test]
fn a_roles_time_limits_are_lifted_but_the_users_own_stay() {
    let limits = "concat_ws(' ', current_setting('statement_timeout'), current_setting('idle_session_timeout'))";
    let ddl = format!(
        "create table item (id int primary key, limits text default {limits});
         do $$ begin
            execute format('alter role loader in database %I set statement_timeout = 5000', current_database());
            execute format('alter role loader in database %I set idle_session_timeout = 6000', current_database());
         end $$"
    );
    let (mut site, database) = site(&ddl, "item: {}");
    assert_eq!(site.load(1, "id\n1\n"), [1, 0, 0]);
    site.sandbox.set("PGOPTIONS", "-c statement_timeout=1h");
    assert_eq!(site.load(2, "id\n1\n2\n"), [1, 0, 0]);
    assert_eq!(database.rows("select * from item"), ["1|0 0", "2|1h 0"]);
}
