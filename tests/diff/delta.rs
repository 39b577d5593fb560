//! Delta tables as snapshots.

use std::sync::Arc;

use arrow::array::Int64Array;
use serde_json::{Value, json};

use super::{SAME, changes, diff, sandbox_with, write_parquet};
use crate::support::{Finished, Sandbox, python_script};

#[test]
fn versions_of_another_writers_partitioned_table_compare() {
    let sandbox = sandbox_with(&[("now.csv", "k,v,area,day\n1,b,a b/%,2029-01-02\n3,c,,\n")]);
    let script = "
import datetime, sys, deltalake, pyarrow
def rows(k, v):
    return pyarrow.table({'k': k, 'v': v, 'area': ['a b/%', None], 'day': [datetime.date(2029, 1, 2), None]})
deltalake.write_deltalake(sys.argv[1], rows([1, 2], ['a', 'b']), partition_by=['area', 'day'])
deltalake.write_deltalake(sys.argv[1], rows([1, 3], ['b', 'c']), mode='overwrite')
deltalake.DeltaTable(sys.argv[1]).create_checkpoint()";
    let written = python_script(script).arg(sandbox.path("table")).output().unwrap();
    Finished::from(written).success();
    assert_eq!(changes(&sandbox, "table now.csv -k k"), SAME);
    assert_eq!(changes(&sandbox, "table table -k k --delta-version old=0"), [1, 1, 1]);
    diff(&sandbox, "table table -k k --delta-version 9")
        .refused(&["version 9", "latest version is 1"]);
    diff(&sandbox, "table now.csv -k k --delta-version 0").refused(&["now.csv", "no Delta table"]);
}

/// A table whose one column `k` holds 0 to 3 in the file's column `stored_as`.
fn table(stored_as: &str, feature: &str, configuration: Value, add: Value) -> Sandbox {
    let sandbox = sandbox_with(&[("all.csv", "k\n0\n1\n2\n3\n")]);
    let keys = Arc::new(Int64Array::from_iter_values(0..4));
    let path = write_parquet(&sandbox, "table/0.parquet", vec![(stored_as, keys)]);
    let mapping =
        json!({"delta.columnMapping.id": 1, "delta.columnMapping.physicalName": stored_as});
    let metadata = if stored_as == "k" { json!({}) } else { mapping };
    let column = json!({"name": "k", "type": "long", "nullable": true, "metadata": metadata});
    let mut file = json!({"path": "0.parquet", "size": path.metadata().unwrap().len(),
        "partitionValues": {}, "modificationTime": 0, "dataChange": true});
    file.as_object_mut().unwrap().extend(add.as_object().unwrap().clone());
    let log = [
        json!({"protocol": {"minReaderVersion": 3, "minWriterVersion": 7,
            "readerFeatures": [feature], "writerFeatures": [feature]}}),
        json!({"metaData": {"id": "table", "format": {"provider": "parquet", "options": {}},
            "schemaString": json!({"type": "struct", "fields": [column]}).to_string(),
            "partitionColumns": [], "configuration": configuration}}),
        json!({"add": file}),
    ];
    sandbox
        .write(&format!("table/_delta_log/{:020}.json", 0), log.map(|a| a.to_string()).join("\n"));
    sandbox
}

#[test]
fn rows_in_a_deletion_vector_are_gone() {
    // Rows 1 and 2, as a portable Roaring bitmap in Z85.
    let vector = json!({"storageType": "i", "sizeInBytes": 36, "cardinality": 2,
        "pathOrInlineDv": "^Bg9^0rr910000000000iXQKl0rr91000315c8Xg0rrf3"});
    let sandbox = table("k", "deletionVectors", json!({}), json!({"deletionVector": vector}));
    assert_eq!(changes(&sandbox, "all.csv table -k k"), [0, 0, 2]);
}

#[test]
fn mapped_columns_have_their_logical_names() {
    let mode = json!({"delta.columnMapping.mode": "name", "delta.columnMapping.maxColumnId": "1"});
    assert_eq!(
        changes(&table("col-1", "columnMapping", mode, json!({})), "all.csv table -k k"),
        SAME
    );
}

#[test]
fn a_log_that_cannot_be_followed_is_refused() {
    let refused = |feature, add, word| {
        diff(&table("k", feature, json!({}), add), "all.csv table -k k").refused(&["table", word]);
    };
    refused("timeMachine", json!({}), "timeMachine");
    refused("deletionVectors", json!({"path": "../all.csv"}), "outside");
    refused("deletionVectors", json!({"path": "1.parquet"}), "VACUUM");
}
