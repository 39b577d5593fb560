//! What is sent as a password is never shown, however the address is spelled.

use lockstep_plan::{Endpoint, redact};

fn secrets(endpoint: &Endpoint) -> Vec<&str> {
    endpoint.server().unwrap().secrets().collect()
}

#[test]
fn a_pasted_password_is_taken_whole_and_never_shown() {
    let pieces = ["?", "#", "/", "@", ":", "=", "&", " ", ";", "Sw0rd", "12", "é"];
    for seed in 0..20_000 {
        let mut random = fastrand::Rng::with_seed(seed);
        let password: String =
            (0..random.usize(1..7)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        let ends = ["", "?sslmode=require", "?user=a@b", "#orders", "#select 'a@b?c=d' from t"];
        let end = ends[random.usize(..ends.len())];
        let endpoint = Endpoint::parse(&format!("postgres://me:{password}@db:5/erp{end}"));
        let endpoint = endpoint.unwrap_or_else(|error| panic!("{password} {end}: {error}"));
        assert_eq!(secrets(&endpoint), [&password]);
        assert_eq!(endpoint.to_string(), format!("postgres://me@db:5/erp{end}"));
        assert_eq!(format!("{endpoint:?}"), format!("Postgres({endpoint})"));
    }
}

#[test]
fn other_spellings_mean_the_same() {
    for (text, shown, password) in [
        ("Postgres://me:p%40w@db/erp", "postgres://me@db/erp", "p@w"),
        ("postgresql+psycopg://me:pw@db/erp", "postgresql://me@db/erp", "pw"),
        ("MYSQL+pymysql://me:pw@[::1]:3307/erp", "mysql://me@[::1]:3307/erp", "pw"),
        ("postgres://me@corp:pw@a:1,b:2/erp", "postgres://me@corp@a:1,b:2/erp", "pw"),
        ("postgres://db:5/erp?password=a@b/c?d#e", "postgres://db:5/erp", "a@b/c?d#e"),
        ("postgres://db/erp?password=a#b&sslmode=x", "postgres://db/erp?sslmode=x", "a#b"),
    ] {
        let endpoint = Endpoint::parse(text).unwrap();
        assert_eq!((&*endpoint.to_string(), secrets(&endpoint)), (shown, vec![password]));
        assert_eq!(secrets(&Endpoint::parse(&endpoint.reveal()).unwrap()), [password]);
    }
}

#[test]
fn a_table_follows_the_password() {
    for (text, password, table) in [
        ("postgres://me:a#b@db/erp#orders", "a#b", "orders"),
        ("postgres://db/erp?password=a#b#orders", "a#b", "orders"),
        ("postgres://db/erp?password=a#select '#'", "a", "select '#'"),
    ] {
        let (database, found) = Endpoint::parse(text).unwrap().split_table().unwrap();
        assert_eq!((secrets(&database), &*found), (vec![password], table));
    }
}

#[test]
fn what_is_no_address_of_ours_is_refused_without_its_password() {
    for text in [
        "hdfs://me:Sw0rd@node/lake",
        "https://Sw0rd@host/a.csv",
        "jdbc:postgresql://db/erp?password=Sw0rd",
        "jdbc:oracle:thin:me/Sw0rd@db",
        "host=db user=me password = 'Sw0rd'",
        "Driver={PostgreSQL};Server=db;Pwd=Sw0rd;",
        "/plans/host=db password=Sw0rd",
        "me:Sw0rd@tcp(db)/erp",
        " postgres://me:Sw0rd@db/erp",
        "URL=postgres://me:Sw0rd@db/erp",
        "postgres:/me:Sw0rd@db/erp",
        "postgres://me:Sw0rd/erp",
        "postgres://db/erp;password=Sw0rd",
        "postgres://db/erp?password=a&Sw0rd=b",
        "postgres://db/erp#t?password=Sw0rd",
        "s3://key:Sw0rd/x@bucket/lake",
        "s3://bucket/a.csv?X-Amz-Signature=Sw0rd",
        "sqlite:app.db?password=Sw0rd",
        "connection://me:Sw0rd@erp",
        "dbfs:/Sw0rd",
    ] {
        let error = Endpoint::parse(text).expect_err(text);
        assert!(error.hint.is_some() && !format!("{error:?}{}", redact(text)).contains("Sw0rd"));
    }
}

#[test]
fn odd_paths_stay_paths() {
    for text in [
        "export-2031-01-31T06:00.csv",
        "host=web1/day=2/*.csv",
        "./backup:/a",
        "/lake/token=a",
        "/home/me@corp/a:b",
        "shop.db#select 'http://a', 'b:c@d' from t where password = ''",
    ] {
        assert!(
            matches!(Endpoint::parse(text), Ok(Endpoint::Path(path)) if path == text),
            "{text}"
        );
    }
    assert_eq!(redact("S3://lake/day=1/part-?.csv"), "s3://lake/day=1/part-?.csv");
}
