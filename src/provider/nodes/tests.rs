//! Plain Nodes go in, and facts come out.

use super::{Nodes, POOL_LABELS};
use crate::{
    hold::{Cordon, MarkKey, Request, Status, When, keys},
    installation::{Installation, Kind},
    provider::{
        autoscaler::{CHOSEN, SCALE_DOWN_DISABLED},
        fixture::{Object, Scene, installation},
    },
};

fn scene(node: &Object) -> Scene {
    let mut scene = Scene::new(Kind::Nodes);
    scene.machine(node).node(node);
    scene
}

#[test]
fn a_node_stands_for_itself_has_no_set_and_its_request_counts_once() {
    let (machine, node) = scene(&Object::ready_node("a").annotation(keys::PRESERVE, "now")).facts("a");
    assert_eq!((machine.status, machine.set, machine.request), (Status::Unwatched, None, Request::default()));
    assert_eq!(
        node.marks.clone().during(When::Held).clone(),
        [(MarkKey::annotation(SCALE_DOWN_DISABLED), Some("true".into()))].into()
    );
}

#[test]
fn the_pool_comes_from_a_clouds_label_which_is_kept_in_memory() {
    assert_eq!(scene(&Object::new("a")).pool("a"), "default");
    for label in POOL_LABELS {
        let scene = scene(&Object::new("a").label(label, "gpu"));
        assert_eq!((scene.pool("a").as_str(), scene.provider.uses(label)), ("gpu", true));
    }
}

#[test]
fn a_pool_label_replaces_those_of_the_clouds() {
    let mut scene = scene(&Object::new("a").label(POOL_LABELS[0], "gpu").label("team", "search"));
    scene.provider =
        Box::new(Nodes::new(&Installation { pool_label: Some("team".into()), ..installation(Kind::Nodes) }));
    assert_eq!(scene.pool("a"), "search");
    assert!(scene.provider.uses("team") && !scene.provider.uses(POOL_LABELS[0]));
}

#[test]
fn a_node_that_the_autoscaler_has_chosen_is_past_saving() {
    let cordoned = Object::ready_node("a").cordoned();
    let facts = [cordoned.clone(), cordoned.tainted(CHOSEN)].map(|node| scene(&node).facts("a").1);
    assert_eq!(facts.map(|node| (node.doomed, node.cordon)), [(false, Cordon::ByPerson), (true, Cordon::ByProgram)]);
}
