//! Other programs' Parquet files, in each way in which Lockstep reads one.

use super::{folder, script};
use crate::support::counts;
use crate::warehouse::Site;

/// Defines `foreign`, which makes the table `item` of one file that is written with these options.
const FOREIGN: &str = "import datetime as dt, glob, json, os, pyarrow.parquet as pq
def foreign(rows, **options):
    write_deltalake(path, rows)
    [file] = glob.glob(path + '/*.parquet')
    os.remove(file)
    pq.write_table(rows, path + '/theirs.parquet', **options)
    log = path + '/_delta_log/00000000000000000000.json'
    actions = [json.loads(line) for line in open(log)]
    for add in (action['add'] for action in actions if 'add' in action):
        add.update(path='theirs.parquet', size=os.path.getsize(path + '/theirs.parquet'))
    with open(log, 'w') as out:
        out.writelines(json.dumps(action) + '\\n' for action in actions)
";

#[test]
fn a_page_that_fails_its_checksum_is_refused_by_name() {
    for (codec, version) in [("none", "1.0"), ("snappy", "1.0"), ("snappy", "2.0")] {
        let site = Site::new(folder, "item: {key: [id]}");
        let rows = "pa.table({'id': [1, 2], 'v': ['owes-100', 'paid']})";
        let options = format!(
            "compression='{codec}', data_page_version='{version}', write_page_checksum=True, \
             use_dictionary=False, write_statistics=False"
        );
        script(&site, &format!("{FOREIGN}foreign({rows}, {options})"));
        site.load(1, "id,v\n1,owes-100\n2,paid\n");
        let file = site.sandbox.path("ware house/item/theirs.parquet");
        let mut bytes = std::fs::read(&file).unwrap();
        let at = bytes.windows(8).position(|text| text == b"owes-100").unwrap();
        bytes[at + 5] = b'9';
        std::fs::write(&file, bytes).unwrap();

        let (words, table) = (["theirs.parquet", "checksum"], site.warehouse.clone() + "/item");
        for source in [file.to_str().unwrap(), &table] {
            site.sandbox.run(&["diff", source, "exports/item.csv", "--key", "id"]).refused(&words);
        }
        site.sandbox.run(&["query", &site.warehouse, "select * from item"]).refused(&words);
        site.run(2, &[]).refused(&words);
        std::fs::remove_file(&file).unwrap();
        site.sandbox.run(&["query", &site.warehouse, "select * from item"]).refused(&words[..1]);
    }
}

#[test]
fn int96_instants_of_any_year_survive_a_load_a_query_and_a_rewrite() {
    let rows = "far, old = dt.datetime(9999, 12, 31, 1, 2, 3, 4), dt.datetime(1000, 1, 1)\n\
        rows = pa.table({'id': [1, 2], 'at': [far, old], 'all': [[old, far]] * 2,\n\
                         'span': [{'n': 1, 'to': far}] * 2})\n\
        spark = dict(use_deprecated_int96_timestamps=True, store_schema=False)\n";
    let stored = "DeltaTable(path).to_pyarrow_table().sort_by('id').to_pylist()";
    let plan = "item: {from: ./item.parquet, key: [id]}";

    let site = Site::new(folder, plan);
    script(&site, &format!("{FOREIGN}{rows}pq.write_table(rows, 'item.parquet', **spark)"));
    site.run(1, &[]).success();
    assert_eq!(
        script(&site, &format!("{FOREIGN}{rows}print({stored} == rows.to_pylist())")),
        "True"
    );

    let site = Site::new(folder, plan);
    let export = |rows: &str| format!("pq.write_table({rows}, 'item.parquet')");
    script(&site, &format!("{FOREIGN}{rows}foreign(rows, **spark)\n{}", export("rows")));
    assert_eq!(counts(&site.run(1, &[]).json()["tables"]["item"]), [0, 0, 0]);
    let years = "select date_part('year', at), date_part('year', get_field(span, 'to')) from item";
    assert_eq!(site.lines(years), ["1000|9999", "9999|9999"]);
    script(&site, &format!("{FOREIGN}{rows}{}", export("rows.slice(0, 1)")));
    site.run(2, &["--allow-deletes"]).success();
    let is_kept = format!("{FOREIGN}{rows}print({stored} == rows.to_pylist()[:1])");
    assert_eq!(script(&site, &is_kept), "True");
}
