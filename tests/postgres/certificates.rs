//! Certificates as PostgreSQL's manual makes them. `psql` must agree with every verdict.

use crate::support::{AUTHORITY, Certificates, Database, Postgres, Sandbox};

/// Serves `chain`, whose first certificate is the server's own.
fn serve(made: &Certificates, chain: &[&str], options: &str) -> Postgres {
    let certificates: String = chain.iter().map(|name| made.read(&format!("{name}.crt"))).collect();
    let (key, root) = (made.read(&format!("{}.key", chain[0])), made.read("root.crt"));
    let access = "host all postgres 127.0.0.1/32 trust\nhostssl postgres loader 127.0.0.1/32 trust
        hostssl template1 loader 127.0.0.1/32 cert";
    let files = [
        ("server.crt", &*certificates),
        ("server.key", &key),
        ("root.crt", &root),
        ("pg_hba.conf", access),
    ];
    Postgres::start_with(&files, &format!("-c ssl=on {options}"))
}

/// Connects to `host`, which stands for the server whatever its name.
#[track_caller]
fn connect(server: &Postgres, host: &str, settings: &str, refusal: Option<&str>) {
    let url =
        format!("postgres://loader@{host}:{}/postgres?hostaddr=127.0.0.1&{settings}", server.port);
    let one = format!("{url}#select 1 as id");
    let finished = Sandbox::new().run(&["diff", &one, &one, "-k", "id"]);
    let by_libpq = Database { url }.psql("select").output().unwrap();
    assert_eq!(by_libpq.status.success(), refusal.is_none(), "{host} {settings}: {by_libpq:?}");
    match refusal {
        Some(words) => finished.refused(&[words]),
        None => finished.success(),
    };
}

fn trusting(made: &Certificates, root: &str, mode: &str) -> String {
    format!("sslmode={mode}&sslrootcert={}", made.path(&format!("{root}.crt")).display())
}

fn authorities() -> Certificates {
    let made = Certificates::new();
    made.make("root", "root.example", "root", AUTHORITY);
    made.make("middle", "middle.example", "root", AUTHORITY);
    made.make("impostor", "root.example", "impostor", AUTHORITY);
    made
}

#[test]
fn the_manuals_certificates_work_in_every_mode() {
    let made = authorities();
    made.make("own", "db.example", "own", AUTHORITY);
    made.make("old", "db.example", "old", "");
    made.make("direct", "db.example", "root", "");
    made.make("chained", "db.example", "middle", "");
    made.make("wild", "*.example", "old", "basicConstraints = CA:false");
    for (chain, root, options) in [
        (&["own"][..], "own", ""),
        (&["old"], "old", ""),
        (&["direct"], "root", "-c ssl_max_protocol_version=TLSv1.2"),
        (&["chained", "middle"], "root", ""),
        (&["wild"], "old", ""),
    ] {
        let server = serve(&made, chain, options);
        connect(&server, "127.0.0.1", "sslmode=prefer", None);
        connect(&server, "127.0.0.1", "sslmode=require", None);
        connect(&server, "127.0.0.1", &trusting(&made, root, "verify-ca"), None);
        let full = trusting(&made, root, "verify-full");
        connect(&server, "DB.example", &full, None);
        connect(&server, "a.db.example", &full, Some("not valid for name"));
        connect(
            &server,
            "db.example",
            &trusting(&made, "impostor", "verify-ca"),
            Some("UnknownIssuer"),
        );
    }
}

#[test]
fn a_chain_that_libpq_refuses_is_refused() {
    let made = authorities();
    made.make_until(2001, "expired", "db.example", "root", "");
    made.make_until(2001, "lapsed", "lapsed.example", "root", AUTHORITY);
    made.make("plain", "other.example", "root", "");
    made.make("last", "last.example", "root", &format!("{AUTHORITY}, pathlen:0"));
    made.make("beyond", "beyond.example", "last", AUTHORITY);
    let elsewhere = format!("{AUTHORITY}\nnameConstraints = permitted;DNS:elsewhere.example");
    made.make("limited", "limited.example", "root", &elsewhere);
    for issuer in ["lapsed", "plain", "beyond", "limited"] {
        made.make(&format!("by_{issuer}"), "db.example", issuer, "");
    }
    made.make("client", "db.example", "root", "extendedKeyUsage = clientAuth");
    made.make("renamed", "db.example", "root", "subjectAltName = DNS:other.example");
    for (chain, words) in [
        (&["expired"][..], "Expired"),
        (&["by_lapsed", "lapsed"], "Expired"),
        (&["by_plain", "plain"], "UnknownIssuer"),
        (&["by_beyond", "beyond", "last"], "UnknownIssuer"),
        (&["by_limited", "limited"], "Extension"),
        (&["client"], "Purpose"),
        (&["renamed"], "not valid for name"),
    ] {
        connect(
            &serve(&made, chain, ""),
            "db.example",
            &trusting(&made, "root", "verify-full"),
            Some(words),
        );
    }
}

#[test]
fn a_client_certificate_may_be_of_version_one() {
    let made = authorities();
    made.make("server", "127.0.0.1", "root", "");
    made.make("loader", "loader", "root", "");
    let server = serve(&made, &["server"], "-c ssl_ca_file=root.crt");
    let anonymous = format!("dbname=template1&{}", trusting(&made, "root", "verify-full"));
    connect(&server, "127.0.0.1", &anonymous, Some("client certificate"));
    let [certificate, key] =
        ["loader.crt", "loader.key"].map(|it| made.path(it).display().to_string());
    connect(&server, "127.0.0.1", &format!("{anonymous}&sslcert={certificate}&sslkey={key}"), None);
}
