//! An error keeps its cause, and shows it to nobody.

use std::error::Error as _;
use std::io;
use std::num::ParseIntError;

use lockstep_plan::Error;

#[test]
fn an_error_made_from_another_keeps_it_as_its_source() {
    let cause = "x".parse::<u8>().unwrap_err();
    for error in [Error::bug(cause.clone()), Error::conflict(cause.clone())] {
        assert_eq!(error.message, cause.to_string());
        let passed_on = error.clone().within("table a").hint("try again");
        assert_eq!(passed_on.source().unwrap().downcast_ref::<ParseIntError>(), Some(&cause));
    }
    assert!(Error::input("plain text").source().is_none());

    let missing = io::Error::from_raw_os_error(2);
    let error = Error::io("a.csv", &missing);
    let source = error.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!((source.kind(), source.raw_os_error()), (missing.kind(), Some(2)));
}

#[test]
fn a_cause_is_neither_printed_nor_stored() {
    let plain = Error::retry("cannot connect");
    let error = plain.clone().caused_by(io::Error::other("postgres://me:hunter2@host"));
    assert!(error.source().unwrap().to_string().contains("hunter2"));
    assert!(!format!("{error} {error:?} {error:#?}").contains("hunter2"));
    let json = serde_json::to_string(&error).unwrap();
    assert_eq!(json, r#"{"kind":"retry","message":"cannot connect","hint":null}"#);
    assert_eq!(serde_json::from_str::<Error>(&json).unwrap(), plain);
}
