//! What makes a note trustworthy. It must bear the name of the user who adds it, and the plugin's users, whom RBAC can
//! only allow to patch every `ConfigMap` of the namespace, may do nothing else with that right.

use serde_json::Value;

use super::admission::{in_namespace, refusing, rule, with_binding};
use crate::{
    api::{CONFIG_MAPS, Permission},
    installation::Installation,
};

/// What the key of each note in a case file starts with. Its value is the user's name, a line break, and the text.
pub const PREFIX: &str = "note.";
/// With these two, notes cannot take the room that the controller needs in a `ConfigMap`.
pub const MOST: usize = 100;
pub const MAX_BYTES: usize = 5 * 1024;
/// What the policy says to a note under another name.
pub const NOT_YOURS: &str = "a note must begin with the name of the user who adds it";

/// A made-up RBAC verb. The policy recognises a role's holders by checking for it.
const MARK: &str = "add-only-notes";

/// What puts the holders of a role under the whole policy.
pub fn mark(namespace: &str) -> Permission {
    Permission::new(CONFIG_MAPS.within(namespace), &[MARK])
}

pub fn objects(installation: &Installation, namespace: &str) -> [Value; 2] {
    let field = |object: &str, path: &str| format!("dyn({object}).{path}.orValue({{}})");
    let (old, new) = (field("oldObject", "?data"), field("object", "?data"));
    let is_case_file = format!(
        "({labels}[?'app.kubernetes.io/name'].orValue('') == 'machine-preserver' \
         && {labels}[?'app.kubernetes.io/component'].orValue('') == 'case-file')",
        labels = field("oldObject", "metadata.?labels")
    );
    // A user who may also update has that right from another role, and is not limited. CEL's cost budget allows no
    // third check.
    let may = |verb: &str| format!("authorizer.requestResource.check('{verb}').allowed()");
    let only_adds_notes = format!("({} && !{})", may(MARK), may("update"));

    let is_signed = format!(
        "{new}.all(k, !k.startsWith('{PREFIX}') || (k in {old} && {old}[k] == {new}[k]) \
         || string({new}[k]).startsWith(request.userInfo.username + '\\n'))"
    );
    let fixed = ["?binaryData", "?immutable"]
        .into_iter()
        .map(str::to_owned)
        .chain(["labels", "annotations", "ownerReferences", "finalizers"].map(|name| format!("metadata.?{name}")));
    let mut is_addition: Vec<_> = fixed.map(|path| format!("dyn(object).{path} == dyn(oldObject).{path}")).collect();
    is_addition.extend([
        is_case_file.clone(),
        format!("{old}.all(k, k in {new} && {new}[k] == {old}[k])"),
        format!(
            "{new}.all(k, k in {old} || (k.startsWith('{PREFIX}') && size(bytes(string({new}[k]))) <= {MAX_BYTES}))"
        ),
        format!("size({new}.filter(k, k.startsWith('{PREFIX}'))) <= {MOST}"),
    ]);

    let checks = [
        (format!("!{is_case_file} || {is_signed}"), NOT_YOURS.into()),
        (
            format!("!{only_adds_notes} || ({})", is_addition.join(" && ")),
            format!("your role may only add notes to a case file, {MOST} at most"),
        ),
    ];
    let updates = in_namespace(namespace, vec![rule(CONFIG_MAPS.group, &[CONFIG_MAPS.plural], &["UPDATE"])]);
    let spec = refusing(updates, format!("{is_case_file} || {only_adds_notes}"), checks);
    with_binding(&installation.cluster_wide_name("notes"), "rbac", spec)
}
