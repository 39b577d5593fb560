//! PostgreSQL as a warehouse, loaded by a role that is no superuser and read back with `psql`.

mod bulk;
mod certificates;
mod connecting;
mod constraints;
mod faults;
mod made;
mod record_index;
mod repair;
mod setups;
mod triggers;
mod types;

use crate::support::{Database, Postgres, Sandbox};
use crate::warehouse::Site;

fn empty_database(_: &mut Sandbox) -> String {
    Postgres::shared().database().url
}

crate::every_warehouse!(empty_database);

mod indexed {
    fn database(sandbox: &mut super::Sandbox) -> String {
        sandbox.plan_settings = "defaults: {algorithm: fingerprint}\n";
        super::empty_database(sandbox)
    }

    crate::every_warehouse!(database;
        erasure::an_erased_person_is_in_no_stored_byte_and_stays_out,
        nights::random_nights_match_a_model,
        rules::soft_deleted_rows_stay_and_come_back,
        types::a_declared_type_converts_a_column_and_changes_no_row,
    );
}

#[test]
fn facts_meet_the_version_of_their_time() {
    crate::flows::dimensions::facts_meet_the_version_of_their_time(empty_database);
}

/// A plan for `tables`, whose warehouse starts with `ddl`.
fn site(ddl: &str, tables: &str) -> (Site, Database) {
    let site = Site::new(empty_database, tables);
    let database = Database { url: site.warehouse.clone() };
    database.execute(ddl);
    (site, database)
}

/// Exports each table, and runs.
fn night(site: &Site, day: usize, exports: &[(&str, &str)]) -> crate::support::Finished {
    exports.iter().for_each(|(table, csv)| site.export(table, csv));
    site.run(day, &[])
}
