//! Any plan survives being written and read.

use std::path::Path;

use lockstep_formats::{write_plan, write_yaml};

use crate::random_plan::random_plan;
use crate::{FOLDER, parse, parse_file, sorted};

#[test]
fn any_plan_survives_yaml_to_xlm_to_yaml() {
    for seed in 0..400 {
        let original = random_plan(seed);
        let mut plan = original.clone();
        for file in ["plan.yaml", "plan.xlm", "plan.yaml"] {
            let (_, text) = write_plan(&plan, &Path::new(FOLDER).join(file)).unwrap().remove(0);
            plan = parse_file(file, &text).unwrap_or_else(|error| panic!("{error}\n{text}"));
            assert_eq!(sorted(plan.clone()), sorted(original.clone()), "seed {seed}:\n{text}");
        }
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
