//! Each step gives the rows that Kettle's gives, where those differ from what SQL would suggest.

use itertools::Itertools;

use super::{grid, output, rows, step, transformation};
use crate::support::Sandbox;

/// Each as `name:type:function:a:b`.
fn calculator(name: &str, calculations: &str) -> String {
    let tags = ["field_name", "value_type", "calc_type", "field_a", "field_b", "conversion_mask"];
    let calculation = |it: &str| {
        let parts = tags.iter().zip(it.split(':')).map(|(tag, value)| format!("{tag}={value}"));
        let remove = if it.starts_with('_') { "Y" } else { "N" };
        format!("calculation{{ {} remove={remove} }}", parts.format(" "))
    };
    step(name, "Calculator", &calculations.split_whitespace().map(calculation).join(" "))
}

/// Each as `name:function:subject:value`.
fn aggregates(list: &str) -> String {
    let field = |it: &str| {
        let parts = ["aggregate", "type", "subject", "valuefield"].iter().zip(it.split(':'));
        format!("field{{ {} }}", parts.map(|(tag, value)| format!("{tag}={value}")).format(" "))
    };
    format!("fields{{ {} }}", list.split_whitespace().map(field).join(" "))
}

fn sort(name: &str, field: &str, options: &str) -> String {
    step(name, "SortRows", &format!("fields{{ field{{ name={field} {options} }} }}"))
}

#[test]
fn a_calculation_works_in_the_type_of_its_first_field() {
    let sums = "q:Number:DIVIDE:i:x p:Number:MULTIPLY:x:i r:Integer:COPY_FIELD:x \
        _one:Integer:CONSTANT:1 even:Number:ROUND_2:y:_one up:Number:ROUND_STD_2:y:_one \
        i:Integer:REMAINDER:i:r t:String:COPY_FIELD:y::00.0#";
    let steps = [
        grid("g", "i:Integer x:Number y:Number", "7,1.5,0.25 -7,-2.5,-0.35 ,1,"),
        calculator("out", sums),
    ];
    assert_eq!(
        output(&steps, "g>out"),
        "i,x,y,q,p,r,even,up,i_1,t 7,1.5,0.25,3.0,10.5,2,0.2,0.3,1,00.25 \
         -7,-2.5,-0.35,3.0,17.5,-2,-0.4,-0.4,-1,-00.35 ,1.0,,,,1,,,,"
    );
}

#[test]
fn a_calendar_is_generated() {
    let start = "fields{ field{ name=start type=Date format=yyyyMMdd nullif=20240228 } } limit=3";
    let days = "day:Date:ADD_DAYS:start:n dow:Integer:DAY_OF_WEEK:day \
        since:Integer:DATE_DIFF:day:start week:Integer:WEEK_OF_YEAR:day";
    let chosen = "fields{ field{ name=day } field{ name=dow } field{ name=since } field{ name=m } \
        meta{ name=day rename=id type=String conversion_mask=d.M.yy } }";
    let steps = [
        step("g", "RowGenerator", start),
        step("n", "Sequence", "valuename=n start_at=0 increment_by=1 max_value=99"),
        step("m", "Sequence", "valuename=m start_at=5 increment_by=2 max_value=8"),
        calculator("c", days),
        step("out", "SelectValues", chosen),
    ];
    assert_eq!(
        output(&steps, "g>n>m>c>out"),
        "id,dow,since,m 28.2.24,4,0,5 29.2.24,5,1,7 1.3.24,6,2,5"
    );
}

#[test]
fn conditions_have_two_values_and_no_precedence() {
    let number = |function: &str, to: u8| {
        format!("leftvalue=n function={function} value{{ type=Integer text={to} }}")
    };
    let text = |function: &str, to: &str| {
        format!("leftvalue=s function={function} value{{ type=String text={to} }}")
    };
    let (one, two, three) = (number("=", 1), number("=", 2), number("=", 3));
    let cases = [
        (number("<>", 1), "2,b ,c 3,"),
        (format!("negated=Y {}", number("<", 3)), ",c 3,"),
        (text("IN~LIST", "a;c"), "1,a ,c"),
        (text("LIKE", "?"), "1,a 2,b ,c"),
        (
            format!(
                "conditions{{ condition{{ {one} }} condition{{ operator=OR {two} }} condition{{ operator=AND {} }} }}",
                text("=", "b")
            ),
            "2,b",
        ),
        (
            format!(
                "conditions{{ condition{{ {three} }} condition{{ operator=XOR {} }} }}",
                text("<>", "a")
            ),
            "2,b ,c",
        ),
    ];
    for (test, wanted) in cases {
        let filter = step("out", "FilterRows", &format!("compare{{ condition{{ {test} }} }}"));
        let steps = [grid("g", "n:Integer s:String", "1,a 2,b ,c 3,"), filter];
        assert_eq!(output(&steps, "g>out"), format!("n,s {wanted}"), "{test}");
    }
}

#[test]
fn a_switch_and_a_filter_route_rows() {
    let cases = "fieldname=s default_target_step=f cases{ case{ value=a target_step=x } case{ value= target_step=x } }";
    let test = "send_true_to=y send_false_to=out compare{ condition{ leftvalue=s function== value{ type=String text=b } } }";
    let steps = [
        grid("g", "n:Integer s:String", "1,a 2,b 3,c 4,"),
        step("s", "SwitchCase", cases),
        step("f", "FilterRows", test),
        step("x", "Dummy", ""),
        step("y", "Dummy", ""),
        step("out", "Dummy", ""),
    ];
    assert_eq!(output(&steps, "g>s>f>y f>out s>x>out"), "n,s 3,c 1,a 4,");
}

#[test]
fn a_group_is_a_run_of_rows_unless_they_are_sorted() {
    let data = grid("g", "k:String n:Integer", "a,1 a,2 b, b,7 A,4 a,9");
    let sums = format!(
        "group{{ field{{ name=k }} }} {}",
        aggregates("mean:AVERAGE:n first:FIRST:n all:COUNT_ANY")
    );
    let by = |kind| step("out", kind, &sums);
    let header = "k,mean,first,all";
    assert_eq!(
        output(&[data.clone(), by("GroupBy")], "g>out"),
        format!("{header} a,1,1,2 b,7,7,2 A,4,4,1 a,9,9,1")
    );
    assert_eq!(
        output(&[data.clone(), by("MemoryGroupBy")], "g>out"),
        format!("{header} a,4,1,3 b,7,7,2 A,4,4,1")
    );
    // The sort's indifference to case stays with the field.
    let steps = [data, sort("s", "k", "ascending=N case_sensitive=N"), by("GroupBy")];
    assert_eq!(output(&steps, "g>s>out"), format!("{header} b,7,7,2 a,4,1,4"));
}

#[test]
fn percentiles_and_running_totals() {
    let data = grid("g", "n:Integer s:String", "10,b 40,a , 20,b 30,c");
    let sums = aggregates(
        "p:PERCENTILE:n:30 r:PERCENTILE_NEAREST_RANK:n:30 m:MEDIAN:n c:CONCAT_STRING:s:+",
    );
    assert_eq!(
        output(&[data.clone(), step("out", "GroupBy", &sums)], "g>out"),
        "p,r,m,c 15.0,20.0,25.0,b+a+b+c"
    );
    let sums = format!(
        "all_rows=Y add_linenr=Y linenr_fieldname=line {}",
        aggregates("so_far:CUM_SUM:n top:MAX:n")
    );
    assert_eq!(
        output(&[data, step("out", "GroupBy", &sums)], "g>out"),
        "n,s,so_far,top,line 10,b,10,40,1 40,a,50,40,2 ,,50,40,3 20,b,70,40,4 30,c,100,40,5"
    );
    let count = aggregates("c:COUNT_ANY");
    for (option, wanted) in [("N", "c"), ("Y", "c 0")] {
        let steps = [
            grid("g", "n:Integer", ""),
            step("out", "GroupBy", &format!("give_back_row={option} {count}")),
        ];
        assert_eq!(output(&steps, "g>out"), wanted);
    }
}

#[test]
fn unique_rows_counts_and_rejects_neighbours() {
    let options = "count_rows=Y count_field=times reject_duplicate_row=Y fields{ field{ name=k case_insensitive=Y } }";
    let steps = [
        grid("g", "k:String n:Integer", "a,1 A,2 b,3 a,4"),
        step("u", "Unique", options),
        step("bad", "Dummy", ""),
        "step_error_handling{ error{ source_step=u target_step=bad is_enabled=Y } }".to_owned(),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("t.ktr", transformation(&steps, "g>u>bad"));
    assert_eq!(rows(&sandbox, "t.ktr", "u"), "k,n,times a,1,2 b,3,1 a,4,1");
    assert_eq!(rows(&sandbox, "t.ktr", "bad"), "k,n A,2");
}

#[test]
fn null_keys_match_in_joins_and_lookups() {
    let sides = [
        grid("a", "k:Integer v:String", ",n 1,a 3,c"),
        grid("b", "k:Integer v:String", ",N 2,B 3,C 3,D"),
    ];
    let with = |kind, options| {
        output(&[&sides[..], &[step("out", kind, options)]].concat(), "a>out b>out")
    };
    assert_eq!(
        with("MergeJoin", "join_type=FULL~OUTER step1=a step2=b keys_1{ key=k } keys_2{ key=k }"),
        "k,v,k_1,v_1 ,n,,N 1,a,, ,,2,B 3,c,3,C 3,c,3,D"
    );
    assert_eq!(
        with(
            "StreamLookup",
            "from=b lookup{ key{ name=k field=k } value{ name=v rename=w default=? type=String } }"
        ),
        "k,v,w ,n,N 1,a,? 3,c,D"
    );
    assert_eq!(
        with("MergeRows", "reference=a compare=b flag_field=flag keys{ key=k } values{ }"),
        "k,v,flag ,N,identical 1,a,deleted 2,B,new 3,C,identical 3,D,new"
    );
}

#[test]
fn rows_are_normalised_and_denormalised() {
    let cells = "typefield=side fields{ field{ name=a value=L norm=n } field{ name=s value=L norm=t } \
        field{ name=b value=R norm=n } field{ name=u value=R norm=t } }";
    let targets = "key_field=side group{ field{ name=id } } fields{ \
        field{ field_name=n key_value=L target_name=left target_type=Number target_aggregation_type=SUM } \
        field{ field_name=t key_value=R target_name=right target_type=String target_aggregation_type=- } }";
    let steps = [
        grid(
            "g",
            "id:Integer a:Integer b:Integer s:String u:String",
            "1,1,,p,q 1,3,4,r,s 2,5,6,t,u",
        ),
        step("n", "Normaliser", cells),
        step("d", "Denormaliser", targets),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("t.ktr", transformation(&steps, "g>n>d"));
    assert_eq!(
        rows(&sandbox, "t.ktr", "n"),
        "id,side,n,t 1,L,1,p 1,R,,q 1,L,3,r 1,R,4,s 2,L,5,t 2,R,6,u"
    );
    assert_eq!(rows(&sandbox, "t.ktr", "d"), "id,left,right 1,4.0,s 2,5.0,u");
}

#[test]
fn text_files_are_read_and_written_by_their_masks() {
    let input = r#"separator=; enclosure=" header=Y encoding=ISO-8859-1
        file{ name=${Internal.Transformation.Filename.Directory}\in.txt type=CSV } fields{
        field{ name=who type=String trim_type=both nullif=- }
        field{ name=sum type=Number format=#,##0.00 decimal=, group=. ifnull=0 }
        field{ name=day type=Date format=dd.MM.yyyy } field{ name=ok type=Boolean } }"#;
    let out = r#"separator=| enclosure=" header=Y file{ name=%%OUT%% extention=txt } fields{
        field{ name=who type=String nullif=? } field{ name=sum type=Number format=#.0 }
        field{ name=day type=Date format=yyyy/MM } field{ name=ok type=Boolean } }"#;
    let mut sandbox = Sandbox::new();
    sandbox.set("OUT", "result");
    sandbox.write("in.txt", b"who;sum;day;ok;more\n Zo\xeb ;1.234,25;31.01.2025;yes;x\n-;;;no;y\n");
    sandbox.write(
        "t.ktr",
        transformation(
            &[step("i", "TextFileInput", input), step("o", "TextFileOutput", out)],
            "i>o",
        ),
    );
    for _ in 0..2 {
        sandbox.run(&["run", "t.ktr", "--warehouse", "w"]).success();
        assert_eq!(sandbox.read("result.txt"), "who|sum|day|ok\nZoë|1234.2|2025/01|Y\n?|.0||N\n");
    }
}

#[test]
fn a_pipeline_of_hop_is_read_alike() {
    let steps = [
        grid("a", "k:Integer", "1 2"),
        grid("b", "j:Integer", "2"),
        step(
            "out",
            "MergeJoin",
            "join_type=INNER transform1=a transform2=b keys_1{ key=k } keys_2{ key=j }",
        ),
    ];
    let text = transformation(&steps, "b>out a>out").replace("transformation>", "pipeline>");
    let sandbox = Sandbox::new();
    sandbox.write("p.hpl", text.replace("step>", "transform>"));
    assert_eq!(rows(&sandbox, "p.hpl", "out"), "k,j 2,2");
    sandbox.run(&["convert", "p.hpl", "p.yaml"]).success();
    assert_eq!(rows(&sandbox, "p.yaml", "out"), "k,j 2,2");
}
