//! MariaDB with invisible columns, time limits and TLS.

use serde_json::json;

use super::stored;
use crate::support::{AUTHORITY, Certificates, MariaDb, Sandbox, counts};

#[test]
fn invisible_columns_arrive() {
    let (sandbox, source) = (Sandbox::new(), MariaDb::start());
    source.execute(
        "create table item (id int invisible auto_increment primary key, name text, `the cost` int invisible);
         insert into item (name, `the cost`) values ('nut', 7)",
    );
    sandbox.json(&["sync", &source.url, "warehouse"]);
    assert_eq!(
        stored(&sandbox, "select * from item"),
        json!({"id": 1, "name": "nut", "the cost": 7})
    );
}

#[test]
fn a_users_time_limit_is_lifted() {
    let (sandbox, source) = (Sandbox::new(), MariaDb::start());
    source.execute("alter user reader@'127.0.0.1' with max_statement_time 5");
    sandbox.write("none.csv", "id,seconds\n1,0\n");
    let limit =
        format!("{}#select 1 as id, cast(@@max_statement_time as int) as seconds", source.url);
    assert_eq!(counts(&sandbox.json(&["diff", "none.csv", &limit, "-k", "id"])), [0, 0, 0]);
}

#[test]
fn tls_is_preferred_and_takes_the_manuals_certificates() {
    let (sandbox, made) = (Sandbox::new(), Certificates::new());
    made.make("root", "root.example", "root", AUTHORITY);
    made.make("impostor", "root.example", "impostor", AUTHORITY);
    made.make("old", "db.example", "root", "");
    made.make("named", "db.example", "root", "subjectAltName = IP:127.0.0.1");
    let path = |file: &str| made.path(file).display().to_string();
    for (name, identity) in [("old", Some("not valid for name")), ("named", None)] {
        let file = path(name);
        let source = MariaDb::start_with(&format!("--ssl-cert={file}.crt --ssl-key={file}.key"));
        source.execute(
            "alter user reader@'127.0.0.1' require ssl;
             create table item (id int primary key) select seq as id, repeat('x', 999) pad from seq_1_to_3000",
        );
        for (settings, refusal) in [
            (String::new(), None),
            ("?ssl-mode=REQUIRED".to_owned(), None),
            ("?ssl-mode=disabled".to_owned(), Some("Access denied")),
            (format!("?ssl-mode=verify_ca&ssl-ca={}", path("root.crt")), None),
            (format!("?ssl-ca={}", path("impostor.crt")), Some("UnknownIssuer")),
            (format!("?ssl-mode=verify_identity&ssl-ca={}", path("root.crt")), identity),
        ] {
            let finished = sandbox.run(&["sync", &format!("{}{settings}", source.url), name]);
            match refusal {
                Some(words) => finished.refused(&[words]),
                None => finished.success(),
            };
        }
        let loaded = sandbox.json(&["query", name, "select sum(length(pad)) n from item"]);
        assert_eq!(loaded["rows"][0]["n"], 999 * 3000);
    }
}
