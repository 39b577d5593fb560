//! TLS, passwords and libpq's settings, against a server that demands the first two.

use std::os::unix::fs::PermissionsExt;

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use crate::support::{Postgres, Sandbox, free_port};
use crate::warehouse::files_below;

const PASSWORD: &str = "p@ss:w/rd#1";
const ACCESS: &str =
    "host all postgres 127.0.0.1/32 trust\nhostssl all loader 127.0.0.1/32 scram-sha-256\n";

fn authority() -> CertifiedIssuer<'static, KeyPair> {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap()
}

#[test]
fn tls_and_passwords_work_as_in_libpq() {
    let (issuer, key) = (authority(), KeyPair::generate().unwrap());
    let params = CertificateParams::new(["localhost".to_owned()]).unwrap();
    let (certificate, key) = (params.signed_by(&key, &issuer).unwrap().pem(), key.serialize_pem());
    let files = [("server.crt", &*certificate), ("server.key", &key), ("pg_hba.conf", ACCESS)];
    let server = Postgres::start_with(&files, "-c ssl=on");
    server.admin().execute(&format!("alter role loader password '{PASSWORD}'"));
    server.admin().execute("create database shop owner loader");

    let (sandbox, port) = (Sandbox::new(), server.port.to_string());
    sandbox.write("exports/item.csv", "id\n1\n");
    sandbox.write("right.crt", issuer.pem());
    sandbox.write("wrong.crt", authority().pem());
    let sync = |url: &str, variables: &[(&str, &str)]| -> crate::support::Finished {
        let mut command = sandbox.command(&["sync", "exports", url]);
        command.envs(variables.iter().copied()).output().unwrap().into()
    };
    let url = |host: &str, settings: &str| {
        format!("postgres://loader:{PASSWORD}@{host}:{port}/shop?{settings}")
    };
    for (host, settings, refusal) in [
        ("127.0.0.1", "", None),
        ("127.0.0.1", "sslmode=require", None),
        ("127.0.0.1", "sslmode=verify-ca&sslrootcert=right.crt", None),
        ("localhost", "sslmode=verify-full&sslrootcert=right.crt&hostaddr=127.0.0.1", None),
        ("127.0.0.1", "sslmode=verify-full&sslrootcert=right.crt", Some("not valid for name")),
        ("127.0.0.1", "sslmode=require&sslrootcert=wrong.crt", Some("certificate")),
        ("127.0.0.1", "sslmode=disable", Some("no encryption")),
        ("127.0.0.1", "sslmode=always", Some("verify-full")),
        ("127.0.0.1", "sslcrl=revoked.pem", Some("sslcrl")),
    ] {
        let finished = sync(&url(host, settings), &[]);
        assert!(!format!("{finished:?}").contains("ss:w"), "{finished:?}");
        match refusal {
            Some(words) => finished.refused(&[words]),
            None => finished.success(),
        };
    }

    let place =
        [("PGHOST", "127.0.0.1"), ("PGPORT", &port), ("PGUSER", "loader"), ("PGDATABASE", "shop")];
    sync("postgres://", &place).refused(&["PGPASSWORD"]);
    sync("postgres://", &[&place[..], &[("PGPASSWORD", PASSWORD)]].concat()).success();
    let file =
        sandbox.write(".pgpass", format!("*:1:*:*:wrong\n*:{port}:shop:loader:p@ss\\:w/rd#1\n"));
    std::fs::set_permissions(file, PermissionsExt::from_mode(0o600)).unwrap();
    sandbox.write(
        ".pg_service.conf",
        format!("[shop]\nhost=127.0.0.1\nport={port}\nuser=loader\ndbname=shop"),
    );
    sync("postgres://?service=shop", &[]).success();

    for file in files_below(&sandbox.path("state")) {
        let content = std::fs::read(&file).unwrap();
        assert!(!String::from_utf8_lossy(&content).contains(PASSWORD), "{file} holds the password");
    }
}

#[test]
fn an_absent_server_is_named_without_the_password() {
    let (sandbox, port) = (Sandbox::new(), free_port());
    for scheme in ["postgres", "mysql"] {
        for url in [
            format!("u:hunter2@127.0.0.1:{port}/shop"),
            format!("u@127.0.0.1:{port}/shop?password=hunter2"),
        ] {
            let shown = format!("cannot connect to {scheme}://u@127.0.0.1:{port}/shop");
            let error = sandbox.run(&["init", &format!("{scheme}://{url}")]).refused(&[&shown]);
            assert!(!error.contains("hunter2"), "{error}");
        }
    }
}
