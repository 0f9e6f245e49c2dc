//! A signature stands for one request on one object, and goes when that does.

use super::fixture::{Case, On};
use crate::hold::{keys, request::signature};

fn signed(case: Case) -> Case {
    let text = signature::sign("uid-1", |key| case.get(On::Node, key), "ann");
    case.annotate(On::Node, keys::SIGNED, &text)
}

fn signer<'a>(case: &'a Case, object: &str) -> Option<&'a str> {
    signature::signer(object, |key| case.get(On::Node, key))
}

#[test]
fn a_signature_lasts_from_arming_through_the_hold_and_is_void_on_another_object() {
    let case = signed(Case::new().ask("when-failed")).settle().fail().settle();
    assert!(case.is_held());
    assert_eq!((signer(&case, "uid-1"), signer(&case, "uid-2")), (Some("ann"), None));
}

#[test]
fn a_request_that_somebody_else_changes_and_changes_back_is_not_the_signers() {
    let changed = signed(Case::new().ask("now")).settle().lasting("5h");
    assert_eq!(signer(&changed, "uid-1"), None);
    assert_eq!(signer(&changed.settle().remove(On::Node, keys::FOR), "uid-1"), None);
}

#[test]
fn no_signature_outlasts_a_release_or_an_expiry_and_none_costs_a_write() {
    for case in [signed(Case::held().release()).settle(), signed(Case::new().ask("now")).settle().after("72h")] {
        assert_eq!((case.is_held(), case.get(On::Node, keys::SIGNED)), (false, None));
    }
    assert_eq!(Case::held().afresh().annotate(On::Node, keys::SIGNED, "from a template").settle().writes, []);
}
