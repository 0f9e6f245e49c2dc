//! What kubectl takes, the plugin takes, and reads as the real kubectl does.

use sandbox::{Fault, Identity, Object, Provider, Proxy};
use serde_json::Value;

use crate::support::{Site, User, finish};

#[tokio::test]
async fn names_flags_and_forms_of_output_are_those_of_kubectl() {
    let site = &Site::start(Provider::Gardener).await;
    let [held, free] = &site.pool("habits").await;
    let (ann, node, machine) = (User::admin(site, "ann"), &held.node, &held.name);
    ann.run(&format!("hold no/{node} --until 'tomorrow 9am'")).await.says(&["held until", "09:00 XYZ"]);

    let row = format!("{node} habits held now");
    for line in ["get", "get nodes", "list -A", "ls --pool habits", "list --request-timeout 5s", "list -o WIDE"] {
        ann.run(line).await.says(&["NODE POOL", &row]);
    }
    let bare = ann.run("list --pool habits --no-headers").await.says(&[&row]);
    assert_eq!((bare.out.lines().count(), bare.err.as_str()), (1, ""));
    ann.run(&format!("get node {node} {}", free.node)).await.says(&[&row, &format!("{} habits none", free.node)]);
    ann.run(&format!("get {node}x")).await.fails_with(&[&format!("Did you mean {node}?")]);
    let mistyped = ann.run("list --pool habist").await;
    mistyped.check(0, &mistyped.err, &["There is no pool habist. Did you mean habits?"]);

    let one = ann.run(&format!("get nodes/{node} -o json")).await.json();
    let as_yaml: Value = serde_saphyr::from_str(&ann.run(&format!("get {node} -oyaml")).await.out).unwrap();
    assert_eq!((one.text("/state"), &one), ("held", &as_yaml));
    assert_eq!(ann.run("get --pool habits -o json").await.json()["items"][0], one);
    for format in ["json", "yaml"] {
        let report: Value = serde_saphyr::from_str(&ann.run(&format!("doctor -o {format}")).await.out).unwrap();
        assert_eq!(
            (report.text("/items/0/result"), report.text("/items/0/message")),
            ("ok", "ann may hold and release nodes")
        );
    }

    let named = finish(ann.kubectl().args(["get", "machines.machine.sapcloud.io", machine, "-o", "name"])).await.out;
    ann.run(&format!("get {named}")).await.says(&["MACHINE POOL", &format!("{machine} habits held")]);
    let everywhere = format!("{} {machine} habits held", site.namespace());
    ann.run("list --machine -A -n default").await.says(&["NAMESPACE MACHINE", &everywhere]);
    ann.run(&format!("release --machine -A {machine}")).await.fails_with(&["use -n"]);
    ann.run(&format!("hold node/{node} mc/{}", free.name))
        .await
        .says(&[&format!("node/{node} held"), &format!("machine/{} held", free.name)]);
    ann.run(&format!("describe nodes -l {}", site.node_selector())).await.says(&[node, &free.node]);
    for (line, complaint) in [("hold pod/a", "node/NAME"), ("release a --pool habits", "cannot be used with")] {
        let said = ann.run(line).await;
        said.check(2, &said.err, &[complaint]);
    }
}

#[tokio::test]
async fn the_cluster_and_the_user_are_those_that_kubectl_would_take() {
    let (site, [machine]) = &Site::gardener().await;
    let ann = User::admin(site, "ann");
    let both = async |kubeconfig: &str, flags: &str| {
        let run = async |words: &[&str]| {
            finish(ann.kubectl().env("KUBECONFIG", kubeconfig).args(words).args(flags.split_whitespace())).await
        };
        let (kubectl, plugin) =
            (run(&["get", "node", &machine.node]).await, run(&["preserve", "get", &machine.node]).await);
        assert_eq!(kubectl.code, plugin.code, "{kubeconfig} {flags}: {kubectl:?} {plugin:?}");
        plugin
    };
    let file = &ann.kubeconfig.display().to_string();
    let [gone, broken] = ["gone", "broken"].map(|name| ann.home.join(name).display().to_string());
    std::fs::write(&broken, "clusters: {").unwrap();

    both(&format!("{gone}::{file}"), "").await.says(&[&machine.node]);
    both(&format!("{file}:{broken}"), "").await.fails_with(&[&broken]);
    both(file, &format!("--kubeconfig {gone}")).await.fails_with(&[&gone]);
    both(file, "--cluster sandbox --user sandbox --request-timeout 0").await.says(&[&machine.node]);
    both(file, "--cluster other").await.fails_with(&["no cluster other"]);
    both(file, "--user other").await.fails_with(&["no user other"]);
    both(file, "--token wrong").await.fails_with(&["rejects your credentials"]);
    both(file, "--as ben --as-group nobody").await.fails_with(&["\"ben\" cannot list"]);
    both(&site.kubeconfig().display().to_string(), "--as-group system:masters").await.fails_with(&["add --as"]);

    let account = Identity::service_account(site.namespace(), "machine-preserver");
    let token = site.target_plane().token(site.namespace(), "machine-preserver").await.unwrap();
    let bare = format!("-s {} --insecure-skip-tls-verify --token {token}", site.target_plane().url());
    both(&gone, &bare).await.says(&[&machine.node]);
    both(&gone, &format!("{bare} --as ben")).await.fails_with(&[&account.user, "cannot impersonate"]);

    let as_ben = format!("hold {} --as ben --as-group on-call --as-group sandbox:all-rights", machine.node);
    ann.run(&as_ben).await.says(&["owner ben"]);

    let proxy = Proxy::start(site.target_plane());
    proxy.inject(Fault::Hang, |_| true);
    ann.run(&format!("list -s {} --request-timeout 300ms", proxy.url())).await.fails_with(&["no answer within 0.3 s"]);
}
