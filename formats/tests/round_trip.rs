//! Any plan survives being written and read.

use std::path::Path;

use lockstep_formats::write_yaml;

use crate::{FOLDER, parse, random_plan};

#[test]
fn a_written_plan_reads_back_the_same() {
    for seed in 0..300 {
        let plan = random_plan::random_plan(seed);
        let text = write_yaml(&plan, Path::new(FOLDER)).unwrap();
        assert_eq!(parse(&text), Ok(plan), "seed {seed}:\n{text}");
    }
}

#[test]
fn a_plain_plan_is_written_plainly() {
    let text = "name: sales
source: exports
warehouse: \"postgres://loader@db/sales\"
tables:
  city: {}
  customer:
    key: [id]
    references: {city_id: city}
";
    assert_eq!(write_yaml(&parse(text).unwrap(), Path::new(FOLDER)).unwrap(), text);
}
