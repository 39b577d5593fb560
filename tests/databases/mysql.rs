//! MariaDB as a source.

use serde_json::json;

use crate::support::{MariaDb, Postgres, Sandbox, counts};

#[test]
fn tables_arrive_with_their_keys_and_every_value() {
    let (sandbox, source, warehouse) =
        (Sandbox::new(), MariaDb::start(), Postgres::shared().database());
    source.execute(
        "create table shelf (code varchar(5) not null, unique (code)); insert into shelf values ('é😀');
         create table `odd ``item` (id int primary key, shelf varchar(5), big bigint unsigned, f float,
            price decimal(10, 3), wide decimal(50, 1), bits bit(9), day date, zero date, at datetime(6),
            stamp timestamp null, clock time(3), long_time time, raw blob, size enum('s', 'm'), y year,
            foreign key (shelf) references shelf (code));
         set sql_mode = '', time_zone = '+02:00';
         insert into `odd ``item` values (1, 'é😀', 18446744073709551615, 1.2345678, -0.005, 1e40, 257,
            '2020-02-29', '0000-00-00', '2020-01-01 10:00:00.000001', '2020-01-01 12:00', '10:00:00.5',
            '-838:00:00', x'00ff', 'm', 2020); insert into `odd ``item` (id) values (2)",
    );
    assert_eq!(sandbox.json(&["levels", &source.url])["levels"], json!([["shelf"], ["odd `item"]]));
    let sync =
        || counts(&sandbox.json(&["sync", &source.url, &warehouse.url])["tables"]["odd `item"]);
    assert_eq!(sync(), [2, 0, 0]);
    let values = [
        "1|é😀|18446744073709551615|1.2345678|-0.005|10000000000000000000000000000000000000000.0|257",
        "2020-02-29|0000-00-00|2020-01-01 10:00:00.000001|2020-01-01 10:00:00+00|10:00:00.5",
        r"-838:00:00|\x00ff|m|2020",
    ];
    assert_eq!(warehouse.rows(r#"select * from "odd `item" where id = 1"#), [values.join("|")]);
    source.execute("update `odd ``item` set y = 2021 where id = 2");
    assert_eq!(sync(), [0, 1, 0]);

    let at = |fragment: &str| format!("{}#{fragment}", source.url);
    assert_eq!(
        counts(&sandbox.json(&["diff", &at("shelf"), &at("select 'new' as code")])),
        [1, 0, 1]
    );
    let finished = sandbox.run(&["init", &source.url]);
    assert!(finished.stderr.contains("MYSQL_PWD") && !format!("{finished:?}").contains("sesame"));
    sandbox.write("plan.yaml", finished.success());
    sandbox.run(&["run", "plan.yaml"]).refused(&["Access denied", "MYSQL_PWD"]);
    assert!(
        sandbox
            .command(&["run", "plan.yaml"])
            .env("MYSQL_PWD", "open-sesame")
            .output()
            .unwrap()
            .status
            .success()
    );
    // The server has no certificate, so asking for TLS must fail rather than go without.
    sandbox
        .run(&["levels", &format!("{}?ssl-mode=required", source.url)])
        .refused(&["cannot connect"]);
}

#[test]
fn a_value_outside_its_type_does_not_turn_its_column_into_text() {
    let (sandbox, source) = (Sandbox::new(), MariaDb::start());
    for (kind, values) in [
        ("date", ["'2031-01-15'", "'0000-00-00'", "0000-00-00"]),
        ("timestamp(3) null", ["'2031-01-15 08:00:00.5'", "0", "0000-00-00 00:00:00"]),
    ] {
        let usual = values[0];
        source.execute(&format!(
            "drop table if exists item; create table item (id int primary key, v {kind});
             insert into item values (1, {usual}), (2, null)"
        ));
        let set =
            |value: &str| source.execute(&format!("update item set v = {value} where id = 2"));
        super::an_odd_value_is_refused_until_it_stands_for_null(&sandbox, &source.url, set, values);
    }
}
