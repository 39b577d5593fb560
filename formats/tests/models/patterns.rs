//! The patterns of a diagram, and the operators that they become.

use insta::assert_snapshot;
use itertools::Itertools;

use super::diagram::*;
use super::{logic, node};

fn read(name: &str) -> String {
    task(name, "op: read")
}

fn work(name: &str) -> String {
    task(name, &format!("op: function; set: {{{name}: 1}}"))
}

fn exclusive(name: &str) -> String {
    shape("exclusiveGateway", name, "")
}

fn parallel(name: &str) -> String {
    shape("parallelGateway", name, "")
}

fn end(name: &str) -> String {
    shape("endEvent", name, "")
}

fn translated(parts: &[String]) -> String {
    logic(&process(parts).unwrap())
}

#[test]
fn a_branch_that_ends_is_a_filter() {
    let filter = |flows: &[String]| {
        let shapes = [read("r"), exclusive("g"), work("a"), end("e"), end("f"), path("r g")];
        translated(&[&shapes, flows].concat()).lines().nth(1).unwrap().to_owned()
    };
    let kept = filter(&[flow("g", "e", "", ""), flow("g", "a", "", "= x > 1")]);
    assert_eq!(kept, "g(r) filter; where: x > 1");
    let rest = filter(&[flow("g", "a", "", ""), flow("g", "e", "", "x > 1")]);
    assert_eq!(rest, "g(r) filter; where: \"(x > 1) is not true\"");
    let second =
        filter(&[flow("g", "e", "", "x"), flow("g", "a", "", "y or z"), flow("g", "f", "", "w")]);
    assert_eq!(second, "g(r) filter; where: \"(x) is not true and (y or z)\"");
}

#[test]
fn branches_that_merge_are_a_router_and_a_union() {
    let listed = "<outgoing>g-b</outgoing><outgoing>g-a</outgoing><outgoing>g-m</outgoing>";
    let shapes = [
        read("r"),
        shape("exclusiveGateway", "g", listed),
        work("a"),
        work("b"),
        exclusive("m"),
        work("z"),
    ];
    let flows = [
        path("r g m z"),
        flow("g", "a", "big", "x > 9"),
        flow("g", "b", "", "x > 99"),
        path("a m"),
        path("b z"),
    ];
    assert_snapshot!(translated(&[&shapes[..], &flows].concat()), @r#"
    r() read
    g(r) router; routes: {route 1: "x > 99", big: "x > 9"}
    a(g.big) function; set: {a: 1}
    b(g.route 1) function; set: {b: 1}
    m(g, a) union
    z(union) function; set: {z: 1}
    union(m, b) union
    "#);
}

#[test]
fn conditions_elsewhere_filter_each_branch() {
    let shapes = [read("r"), shape("inclusiveGateway", "g", ""), work("a"), work("b"), path("r g")];
    let flows = [flow("g", "a", "", "x"), flow("g", "b", "", "y")];
    assert_snapshot!(translated(&[&shapes[..], &flows].concat()), @r"
    r() read
    a(To a) function; set: {a: 1}
    b(To b) function; set: {b: 1}
    To a(r) filter; where: x
    To b(r) filter; where: y
    ");
}

#[test]
fn parallel_branches_that_add_columns_give_one_row() {
    let shapes =
        [read("r"), parallel("fork"), work("a"), work("b"), work("c"), parallel("join"), work("z")];
    let flows = [path("r fork a b join z"), path("fork c join")];
    assert_snapshot!(translated(&[&shapes[..], &flows].concat()), @r"
    r() read
    a(r) function; set: {a: 1}
    b(a) function; set: {b: 1}
    c(b) function; set: {c: 1}
    z(c) function; set: {z: 1}
    ");
}

#[test]
fn inputs_go_by_their_labels_and_are_never_guessed() {
    let joined = |op: &str, label| {
        let shapes = [read("a"), read("b"), parallel("g"), task("j", op)];
        let plan = translated(&[&shapes[..], &[flow("a", "g", label, ""), path("b g j")]].concat());
        plan.lines().nth(2).unwrap().to_owned()
    };
    assert_eq!(joined("op: join", "in2"), "j(b, a) join");
    assert_eq!(joined("op: union", ""), "j(a, b) union");
    assert!(joined("op: join", "").contains("placeholder; reason: \"its inputs have no order"));
    assert!(joined("op: sort", "").contains("placeholder; reason: \"several streams"));
}

#[test]
fn rejected_rows_take_a_label_or_an_error_event() {
    let error = "<errorEventDefinition/>";
    let border = format!("<boundaryEvent id='e' attachedToRef='v'>{error}</boundaryEvent>");
    let shapes =
        [read("r"), task("v", "op: validate"), border, work("a"), shape("endEvent", "stop", error)];
    let flows = [path("r v"), flow("v", "a", "Rejects", ""), path("e stop")];
    assert_snapshot!(translated(&[&shapes[..], &flows].concat()), @r"
    r() read
    v(r) validate
    a(v.rejected) function; set: {a: 1}
    stop(v.rejected) validate; rules: {stop: false}
    ");
}

#[test]
fn a_sub_process_is_a_flow_and_its_instances_are_parallelism() {
    let many = "<multiInstanceLoopCharacteristics><loopCardinality>4</loopCardinality>
        </multiInstanceLoopCharacteristics>";
    let inner = [
        shape("startEvent", "s", ""),
        exclusive("g"),
        work("a"),
        end("e"),
        path("s g e"),
        flow("g", "a", "", "x"),
        path("a e"),
    ];
    let inner = format!("{}{many}{}", documentation("mttr <= 1min"), inner.concat());
    let outer = shape("subProcess", "outer", &shape("subProcess", "each", &inner));
    let plan = process(&[read("r"), outer, work("z"), path("r outer z")]).unwrap();
    assert_snapshot!(logic(&plan), @r"
    r() read
    g(r) filter; where: x
    a(g) function; set: {a: 1}
    z(a) function; set: {z: 1}
    ");
    let flows = plan.flows.iter().map(|it| (&*it.name, it.parent.as_deref())).collect_vec();
    assert_eq!(flows, [("outer", None), ("each", Some("outer"))]);
    assert_eq!(plan.flows[1].about.objectives.iter().join(", "), "mttr <= 1min, parallelism = 4");
    assert_eq!(node(&plan, "a").flow.as_deref(), Some("each"));
    assert_eq!(plan.edges[0].partitioning.as_deref(), Some("round_robin"));
}

#[test]
fn a_timer_loop_is_the_schedule() {
    let looped = |time| {
        let shapes = [
            read("r"),
            task("t", "op: load; key: id"),
            timer("intermediateCatchEvent", "wait", time),
        ];
        process(&[&shapes[..], &[path("r t wait r")]].concat()).unwrap()
    };
    let plan = looped("R/P1DT2H30M");
    assert_eq!(plan.about.objectives.iter().join(", "), "cycle <= 1d 2h 30min");
    assert_eq!(plan.targets().unwrap().len(), 1);
    assert_eq!(looped("0 2 * * *").schedule.as_deref(), Some("0 2 * * *"));
    for unclear in ["", "P1M", "R3/PT1H", "2025-01-01T00:00:00Z"] {
        assert_eq!(node(&looped(unclear), "wait").operator.word(), "placeholder", "{unclear}");
    }
}

#[test]
fn the_scheduler_and_the_operational_process_give_no_nodes() {
    let shop = [task("Checkout", "cost > 5000"), task("Delivery", ""), path("Checkout Delivery")];
    let wait = timer("intermediateCatchEvent", "wait", "PT15M");
    let scheduler =
        [task("Begin", ""), wait, path("Begin wait Begin"), note("wait", "max(freshness) = 12h")];
    let extract = [
        shape("startEvent", "Sold", ""),
        task("orders", "op: extract"),
        work("a"),
        path("Sold orders a"),
    ];
    let messages = message("Delivery", "Sold") + &message("Begin", "Sold");
    let plan =
        model(&messages, &[("Shop", &shop), ("Scheduler", &scheduler), ("Extract", &extract)])
            .unwrap();
    assert_eq!(logic(&plan), "orders() read\na(orders) function; set: {a: 1}\n");
    assert_eq!(plan.about.objectives.iter().join(", "), "cycle <= 15min, max(freshness) = 12h");
    assert_eq!(node(&plan, "a").about.trace, ["task: a", "event: Sold, from Delivery in Shop"]);
    assert_eq!(plan.flows.len(), 1);
}

#[test]
fn freshness_decides_how_an_event_is_extracted() {
    let extracted = |freshness| {
        let extract = task("x", "op: extract; from: orders; stream: sales; out [id: integer]");
        let cube =
            task("cube", &format!("op: slice; columns: [id]; key: id; freshness <= {freshness}"));
        translated(&[extract, cube, work("a"), path("x cube a")])
    };
    assert_snapshot!(["5s", "15min", "1d"].map(extracted).join("\n"), @r"
    x() events; stream: sales; columns: {id: integer}
    cube(x) slice; columns: [id]
    a(cube) function; set: {a: 1}

    x() read; from: orders
    cube(x) slice; columns: [id]
    a(cube) function; set: {a: 1}

    x() read; from: orders
    cube(x) slice; columns: [id]
    staging_cube.diff(cube) compare; key: [id]
    staging_cube.apply(staging_cube.diff) apply; table: staging_cube; max_deletes: 100%
    cube staged() warehouse; table: staging_cube
    a(cube staged) function; set: {a: 1}
    ");
}

#[test]
fn what_has_no_certain_meaning_is_a_placeholder_and_a_loop_stays() {
    let shapes = [
        task("Write", "Use the template."),
        exclusive("Good?"),
        task("Print", ""),
        shape("complexGateway", "odd", ""),
    ];
    let plan =
        process(&[&shapes[..], &[path("Write Good? Print odd"), path("Good? Write")]].concat())
            .unwrap();
    assert_snapshot!(logic(&plan), @r#"
    Write(Good?) placeholder; reason: "it has no operator; add a line such as `op: filter` to its text"
    Good?(Write) placeholder; reason: "more than one branch has no condition; give each but the default one"
    Print(Good?) placeholder; reason: "it has no operator; add a line such as `op: filter` to its text"
    odd(Print) placeholder; reason: this kind of gateway has no meaning for rows
    "#);
    assert_eq!(node(&plan, "Write").about.notes, ["Use the template."]);
    assert_eq!(node(&plan, "Print").file_line.line, 4);
}

#[test]
fn a_union_keeps_the_order_that_its_shape_lists() {
    let union = documentation("op: union") + "<incoming>b-u</incoming><incoming>a-u</incoming>";
    let shapes = [read("a"), read("b"), shape("task", "u", &union), path("a u"), path("b u")];
    assert!(translated(&shapes).ends_with("u(b, a) union\n"));
}

#[test]
fn processes_that_call_each_other_still_open() {
    let call = |process| {
        [format!("<callActivity id='to-{process}' name='call' calledElement='{process}'/>")]
    };
    let plan = model("", &[("A", &call("B")), ("B", &call("A"))]).unwrap();
    assert_eq!(node(&plan, "call").operator.word(), "placeholder");
}

#[test]
fn link_events_and_calls_are_followed() {
    let link = |tag, name| shape(tag, name, "<linkEventDefinition name='on'/>");
    let links = [link("intermediateThrowEvent", "out"), link("intermediateCatchEvent", "back")];
    let call = "<callActivity id='call' calledElement='Part'/>".to_owned();
    let main = [read("r"), links.concat(), call, work("z"), path("r out"), path("back call z")];
    let plan = model("", &[("Main", &main), ("Part", &[work("a")])]).unwrap();
    assert_snapshot!(logic(&plan), @r"
    r() read
    z(a) function; set: {z: 1}
    a(r) function; set: {a: 1}
    ");
    assert_eq!(plan.flows[1].parent.as_deref(), Some("Main"));
}
