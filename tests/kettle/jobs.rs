//! Jobs, and the steps that read and write tables.

use itertools::Itertools;

use super::{grid, rows, step, table, transformation, xml};
use crate::support::{Postgres, Sandbox};

const WAREHOUSE: &str = "connection{ name=dw type=POSTGRESQL access=Native server=db.invalid \
    port=5432 database=dw username=loader password=Encrypted~hunter2 }";

/// Runs each file in turn.
fn job(start: &str, files: &[&str]) -> String {
    let entry = |file: &&str| {
        let kind = if file.ends_with("kjb") { "JOB" } else { "TRANS" };
        format!(
            "entry{{ name={file} type={kind} filename=${{Internal.Entry.Current.Directory}}/{file} }}"
        )
    };
    let hops = ["start"].iter().chain(files).tuple_windows();
    let hops =
        hops.map(|(from, to)| format!("hop{{ from={from} to={to} enabled=Y evaluation=Y }}"));
    xml(&format!(
        "job{{ entries{{ entry{{ name=start type=SPECIAL start=Y {start} }} {} }} hops{{ {} }} }}",
        files.iter().map(entry).join(" "),
        hops.format(" ")
    ))
}

fn write_star(sandbox: &Sandbox, customers: &str, sales: &str) {
    let keys =
        "connection=dw table=customer fields{ key{ name=id lookup=id } return{ name=customer_sk }";
    let attributes = "field{ name=tier lookup=tier update=Insert } field{ name=mail lookup=email update=Update }";
    let steps = [
        WAREHOUSE.to_owned(),
        grid("customers", "id:Integer tier:String mail:String", customers),
        step("keep", "DimensionLookup", &format!("update=Y {keys} {attributes} }}")),
    ];
    sandbox.write("dimension.ktr", transformation(&steps, "customers>keep"));
    let steps = [
        WAREHOUSE.to_owned(),
        grid("sales", "no:Integer id:Integer channel:String", sales),
        step(
            "who",
            "DimensionLookup",
            &format!("update=N {keys} field{{ name=level lookup=tier update=String }} }}"),
        ),
        step(
            "how",
            "CombinationLookup",
            "connection=dw table=junk replace=Y fields{ key{ name=channel lookup=channel } return{ name=junk_sk } }",
        ),
        step("once", "UniqueRowsByHashSet", "fields{ field{ name=no } }"),
        step("store", "TableOutput", "connection=dw schema=public table=sale truncate=Y"),
    ];
    sandbox.write("facts.ktr", transformation(&steps, "sales>who>how>once>store"));
    sandbox.write("job.kjb", job("", &["dimension.ktr", "facts.ktr"]));
}

#[test]
fn a_star_is_loaded_over_two_nights() {
    let sandbox = Sandbox::new();
    write_star(&sandbox, "1,gold,a 2,tin,b", "1,1,web 2,9,shop");
    sandbox.run(&["run", "job.kjb", "--warehouse", "w", "--as-of", "2025-03-01"]).success();
    let sales =
        "select no, customer_sk, level, channel from sale join junk using (junk_sk) order by 1";
    assert_eq!(table(&sandbox, "w", sales), "no,customer_sk,level,channel 1,1,gold,web 2,0,,shop");

    write_star(&sandbox, "1,lead,c", "1,1,web 2,2,post 3,2,web");
    sandbox.run(&["run", "job.kjb", "--warehouse", "w", "--as-of", "2025-03-02"]).success();
    assert_eq!(
        table(&sandbox, "w", sales),
        "no,customer_sk,level,channel 1,3,lead,web 2,2,tin,post 3,2,tin,web"
    );
    let versions =
        "select tier, email, _valid_to is null as now from customer order by customer_sk";
    assert_eq!(
        table(&sandbox, "w", versions),
        "tier,email,now gold,a,false tin,b,true lead,c,true"
    );
    assert_eq!(table(&sandbox, "w", "select count(*) as n from junk"), "n 3");

    let dated = "connection=dw table=customer update=N \
        fields{ key{ name=id lookup=id } date{ name=day } return{ name=customer_sk } }";
    let days = grid("g", "id:Integer day:Date:yyyyMMdd", "1,20250301 1,20250302");
    let steps = [WAREHOUSE.to_owned(), days, step("then", "DimensionLookup", dated)];
    sandbox.write("facts.ktr", transformation(&steps, "g>then"));
    let node = ["run", "job.kjb", "--warehouse", "w", "--node", "then", "--out", "then.csv"];
    sandbox.run(&node).success();
    assert_eq!(sandbox.read("then.csv"), "id,day,customer_sk\n1,2025-03-01,1\n1,2025-03-02,3\n");
}

#[test]
fn a_plan_gets_the_connection_and_the_schedule_but_no_password() {
    let sandbox = Sandbox::new();
    write_star(&sandbox, "1,gold,a", "1,1,web");
    sandbox.write("nightly.kjb", job("repeat=Y schedulerType=2 hour=2 minutes=30", &["job.kjb"]));
    sandbox.run(&["convert", "nightly.kjb", "plan.yaml"]).success();
    let plan = sandbox.read("plan.yaml");
    assert!(
        plan.contains("postgres://loader@db.invalid:5432/dw") && plan.contains("30 2 * * *"),
        "{plan}"
    );
    assert!(!plan.contains("hunter2") && !plan.contains("placeholder"), "{plan}");
}

#[test]
fn a_job_that_runs_itself_ends() {
    let sandbox = Sandbox::new();
    sandbox.write("job.kjb", job("", &["job.kjb", "missing.ktr"]));
    let report = sandbox.run(&["convert", "job.kjb", "plan.yaml"]).success();
    assert!(report.contains("nest 10 deep") && report.contains("there is no file"), "{report}");
}

#[test]
fn a_later_transformation_sees_what_an_earlier_one_wrote() {
    let upsert = "connection=dw lookup{ table=item key{ name=id field=id condition== } \
        value{ name=id rename=id update=N } value{ name=label rename=s update=Y } }";
    let steps = [
        WAREHOUSE.to_owned(),
        grid("g", "id:Integer s:String", "1,old 2,b 1,new"),
        step("u", "InsertUpdate", upsert),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("a.ktr", transformation(&steps, "g>u"));
    let steps = [
        WAREHOUSE.to_owned(),
        step("plain", "TableInput", "connection=dw sql=SELECT~id,~label~FROM~item"),
        step("sorted", "SortRows", "fields{ field{ name=id ascending=Y case_sensitive=N } }"),
        step(
            "b",
            "TextFileOutput",
            "separator=, header=Y file{ name=b.csv } fields{ field{ name=label type=String } }",
        ),
    ];
    sandbox.write("b.ktr", transformation(&steps, "plain>sorted>b"));
    sandbox.write("job.kjb", job("", &["a.ktr", "b.ktr"]));
    sandbox.run(&["run", "job.kjb", "--warehouse", "w"]).success();
    assert_eq!(sandbox.read("b.csv"), "label\nnew\nb\n");

    sandbox.write("b.ktr", sandbox.read("b.ktr").replace("FROM item", "FROM item WHERE id > 1"));
    sandbox
        .run(&["run", "job.kjb", "--warehouse", "w"])
        .refused(&["`plain`", "the same job writes"]);
}

#[test]
fn a_database_s_own_types_decide_calculations() {
    let sandbox = Sandbox::new();
    let tables = "create table t (i integer, x real, k text); insert into t values (7, 2.4, 'b'), (10, 2.6, 'A');
        create table d (sk integer, k text, since datetime, till datetime);
        insert into d values (4, 'b', '1900-01-01 00:00:00', '2001-01-01 00:00:00'), (5, 'b', '2001-01-01 00:00:00', '2199-01-01 00:00:00');";
    crate::databases::sqlite::execute(&sandbox, tables);
    let sums = "calculation{ field_name=whole calc_type=DIVIDE field_a=i field_b=x value_type=Integer } \
        calculation{ field_name=part calc_type=MULTIPLY field_a=x field_b=i value_type=Integer }";
    let steps = [
        "connection{ name=shop type=SQLITE database=shop.db }".to_owned(),
        step("t", "TableInput", "connection=shop sql=select~*~from~t~where~i~>~0;"),
        step("s", "SortRows", "fields{ field{ name=k ascending=Y case_sensitive=N } }"),
        step("c", "Calculator", sums),
        step(
            "d",
            "DimensionLookup",
            "connection=shop table=d update=N fields{ key{ name=k lookup=k } date{ from=since to=till } return{ name=sk } }",
        ),
        step("text", "SelectValues", "fields{ meta{ name=x type=String } }"),
    ];
    sandbox.write("t.ktr", transformation(&steps, "t>s>c>d>text"));
    assert_eq!(rows(&sandbox, "t.ktr", "d"), "i,x,k,whole,part,sk 10,2.6,A,3,26,0 7,2.4,b,3,17,5");
    // Kettle would write a number by a mask that only the database's column decides.
    sandbox.run(&["run", "t.ktr", "--node", "text", "--out", "x.csv"]).refused(&["`text`"]);
}

#[test]
fn a_transformation_appends_within_its_own_database() {
    let (mut sandbox, database) = (Sandbox::new(), Postgres::shared().database());
    database.execute(
        "create table inbox (id int, price numeric(6, 2)); insert into inbox values (2, 1.25);
         create table sale (id int primary key, total numeric); insert into sale values (1, 9)",
    );
    let parts = database.url.strip_prefix("postgres://").unwrap().split(['@', '/']).collect_vec();
    let (user, (host, port)) = (parts[0], parts[1].split_once(':').unwrap());
    sandbox.set("DB_NAME", parts[2]);
    let steps = [
        format!(
            "connection{{ name=db type=POSTGRESQL server={host} port={port} \
             database=${{DB.NAME}} username={user} }}"
        ),
        step("i", "TableInput", "connection=db sql=select~*~from~inbox"),
        step(
            "c",
            "Calculator",
            "calculation{ field_name=sum calc_type=MULTIPLY field_a=price field_b=id value_type=BigNumber }",
        ),
        step(
            "o",
            "TableOutput",
            "connection=db table=sale truncate=N specify_fields=Y \
            fields{ field{ column_name=id stream_name=id } field{ column_name=total stream_name=sum } }",
        ),
    ];
    sandbox.write("t.ktr", transformation(&steps, "i>c>o"));
    sandbox.run(&["run", "t.ktr"]).success();
    assert_eq!(database.rows("select * from sale order by id"), ["1|9", "2|2.50"]);
}
