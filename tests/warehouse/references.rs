//! The reference guard judges tables as they will be stored, whichever plan loads them.

use super::{Maker, Site};

pub fn references_are_judged_by_what_will_be_stored(maker: Maker) {
    let plan = |more: &str| {
        format!(
            "city: {{key: [id], history: all}}, shop: {{key: [id], references: {{city: city}}, {more}}}"
        )
    };
    let site = Site::new(maker, &plan(""));
    site.export("city", "id\n1\n2\n");
    site.export("shop", "id,city,n\n7,1,1\n");
    site.run(1, &[]).success();
    site.export("city", "id\n2\n");
    for (setting, shops) in
        [("ignore: [city]", "id,city,n\n7,2,1\n"), ("allow_missing_columns: true", "id,n\n7,2\n")]
    {
        site.plan(&plan(setting));
        site.export("shop", shops);
        for flags in [&[][..], &["--dry-run"]] {
            site.run(2, flags).refused(&["table shop", "city = 1", "no parent in city"]);
        }
    }
    site.plan(&plan("duplicates: latest by n"));
    site.export("shop", "id,city,n\n7,2,3\n7,1,2\n");
    site.run(2, &[]).success();
    assert_eq!(site.lines("select id, city from shop"), ["7|2"]);
    site.assert_tidy();
}

pub fn a_reference_holds_for_every_plan_of_the_warehouse(maker: Maker) {
    let both = "city: {key: [id]}, shop: {key: [id], references: {city: city}}";
    let site = Site::new(maker, both);
    let other = |tables: &str| {
        site.plan(tables);
        site.sandbox.write(
            "plan.yaml",
            site.sandbox.read("plan.yaml").replace("name: test", "name: other"),
        );
    };
    site.export("city", "id\n1\n2\n");
    site.export("shop", "id,city\n7,1\n");
    site.run(1, &[]).success();

    site.export("city", "id\n2\n");
    site.export("shop", "id,city\n7,3\n");
    for (tables, orphan) in
        [("city: {}", "city = 1"), ("shop: {}", "city = 3"), ("city: {}, shop: {}", "city = 3")]
    {
        other(tables);
        site.run(2, &[]).refused(&["table shop", orphan, "no parent in city", "check: false"]);
    }

    // Nor may an undo take away a parent that another plan's rows have come to need.
    other("city: {}");
    site.export("city", "id\n1\n2\n3\n");
    site.run(2, &[]).success();
    site.plan("shop: {}");
    site.run(2, &[]).success();
    other("city: {}");
    site.undo().refused(&["table city", "its child shop"]);

    other("city: {}, shop: {references: [{columns: [city], parent: city, check: false}]}");
    site.export("shop", "id,city\n7,4\n");
    site.run(3, &[]).success();
    site.plan("shop: {}");
    site.export("shop", "id,city\n7,5\n");
    site.run(4, &[]).success();
    assert_eq!(site.lines("select city from shop"), ["5"]);
}

pub fn a_surrogate_key_may_be_referred_to_in_any_version(maker: Maker) {
    let site = Site::new(
        maker,
        "buyer: {key: [id], history: all, surrogate_key: sk}, \
         sale: {key: [n], references: [{columns: [sk], parent: buyer, parent_columns: [sk]}]}",
    );
    site.export("buyer", "id,tier\n1,a\n");
    site.export("sale", "n,sk\n5,1\n");
    site.run(1, &[]).success();
    site.export("buyer", "id,tier\n1,b\n");
    site.export("sale", "n,sk\n5,1\n6,2\n7,3\n");
    site.run(2, &[]).refused(&["table sale", "sk = 3"]);
    site.export("sale", "n,sk\n5,1\n6,2\n");
    site.run(2, &[]).success();
    assert_eq!(site.lines("select n, tier from sale join buyer using (sk)"), ["5|a", "6|b"]);
}
