//! The Helm chart, installed as the manual says. This cluster serves no Services, so its bridges are reached as pods.

use std::net::SocketAddr;

use gangway_tests::backend::{BRIDGE_IMAGE, SANDBOX_IMAGE, kubectl};
use gangway_tests::bridge::ADMIN_KEY;
use gangway_tests::client::Client;
use gangway_tests::provider::{Provider, Step};
use gangway_tests::{assert_has, eventually, postgres, printed_by};
use reqwest::Url;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpStream};

use super::{NODE, create, get, like};

const CHART: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../deploy/chart");

const CONFIG: &str = "[agent]\negress_allow = []\nmemory_mb = 512\ncpus = 0.5\n[sandbox]\npool = 0\n";

/// The URL of a server on loopback, as pods can reach it.
async fn for_pods(url: &str) -> String {
    let mut url = Url::parse(url).unwrap();
    let (listener, port) = (TcpListener::bind((NODE, 0)).await.unwrap(), url.port().unwrap());
    url.set_host(Some(&NODE.to_string())).unwrap();
    url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
    tokio::spawn(async move {
        while let Ok((mut pod, _)) = listener.accept().await {
            let mut server = TcpStream::connect(SocketAddr::from(([127, 0, 0, 1], port))).await.unwrap();
            pod.set_nodelay(true).and(server.set_nodelay(true)).unwrap();
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut pod, &mut server).await });
        }
    });
    url.into()
}

/// Returns whether it succeeded, and all that it printed.
async fn helm(arguments: &[&str], values: &Value) -> (bool, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, values.to_string()).unwrap();
    let output =
        tokio::process::Command::new("helm").args(arguments).arg("--values").arg(file.path()).output().await;
    let output = output.unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

fn least_values() -> Value {
    json!({"image": BRIDGE_IMAGE, "secret": "gangway", "sandboxes": {"image": SANDBOX_IMAGE, "nodesLimitPids": true}})
}

/// The pods that a selector of Kubernetes picks, without those that are going.
fn pods(namespace: &str, labels: &Value) -> Vec<Value> {
    let labels =
        labels.as_object().unwrap().iter().map(|(name, value)| format!("{name}={}", value.as_str().unwrap()));
    let listed = get(&["pods", "--namespace", namespace, "--selector", &Vec::from_iter(labels).join(",")]);
    listed["items"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|pod| pod["metadata"]["deletionTimestamp"].is_null())
        .cloned()
        .collect()
}

fn client_of(pod: &Value) -> Client {
    Client::new(&format!("http://{}:7420", pod["status"]["podIP"].as_str().unwrap()), ADMIN_KEY)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "it needs the cluster that tests/run starts"]
async fn two_bridges_run_a_turn_under_their_own_account_across_an_upgrade() {
    let (provider, namespace) = (Provider::start().await, &format!("chart-{:x}", rand::random::<u32>()));
    let sandboxes = &format!("{namespace}-sandboxes");
    kubectl(&["create", "namespace", namespace]);
    kubectl(&["label", "namespace", namespace, "pod-security.kubernetes.io/enforce=restricted"]);
    let variables = json!({
        "GANGWAY_DATABASE": for_pods(&postgres::new_store()).await,
        "GANGWAY_SECRET_KEY": hex::encode(rand::random::<[u8; 32]>()),
        "GANGWAY_API_KEY": ADMIN_KEY,
        "ANTHROPIC_API_KEY": gangway_tests::provider::CUSTOMER_KEY,
    });
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "gangway"}, "stringData": variables});
    create(&secret, &["--namespace", namespace]).unwrap();
    let mut values = least_values();
    values["config"] = CONFIG.into();
    values["resources"] = json!({"requests": {"cpu": "50m"}});
    values["env"] = json!({"ANTHROPIC_BASE_URL": for_pods(&provider.base_url("anthropic")).await});
    values["files"] =
        json!({"skills/tea/SKILL.md": "---\nname: tea\ndescription: Brews \"tea\" {{ hot }}\n---\nBoil.\n"});
    let install = async |values: &Value| {
        let arguments =
            ["upgrade", "--install", "gangway", CHART, "--namespace", namespace, "--wait", "--timeout", "2m"];
        let (is_done, said) = helm(&arguments, values).await;
        assert!(is_done, "{said}\n{}", kubectl(&["logs", "--namespace", namespace, "deployment/gangway"]));
        let selector = &get(&["service", "gangway", "--namespace", namespace])["spec"]["selector"];
        <[_; 2]>::try_from(pods(namespace, selector)).unwrap().each_ref().map(client_of)
    };

    let [first, second] = install(&values).await;
    let held = "echo ran >>runs; echo begun; until [ -e go ]; do sleep 0.05; done; cat runs";
    provider.script([Step::shell(held), Step::text("Done.")]);
    let turn = first.agent("a").conversation("c").queue("Go").await;
    second.agent("a").conversation("c").follow(0).await.through("call.output").await;
    assert_has!(second.get("/v1/agents/a/skills/tea").await["description"], "Brews \"tea\" {{ hot }}");
    second.agent("a").configure(json!({"memory_mb": 640})).await;

    values["files"]["TOOLS.md"] = "Prefer tea.".into();
    let [first, second] = install(&values).await;
    first.agent("a").upload("go", "").await;
    assert_eq!(second.agent("a").conversation("c").wait(&turn).await["text"], "Done.");
    assert_eq!(provider.seen().pop().unwrap().results[0].content, "begun\nran\n");

    let policy = get(&["networkpolicy", "gangway", "--namespace", sandboxes])["spec"].clone();
    let [sandbox] = pods(sandboxes, &policy["podSelector"]["matchLabels"]).try_into().unwrap();
    let container = &sandbox["spec"]["containers"][0];
    assert_eq!(pods(namespace, &policy["ingress"][0]["from"][0]["podSelector"]["matchLabels"]).len(), 2);
    assert_eq!(policy["ingress"][0]["ports"][0]["port"], container["ports"][0]["name"]);
    assert_eq!(container["resources"]["limits"]["memory"], "671088640");
    let budget = || get(&["poddisruptionbudget", "gangway", "--namespace", namespace]);
    eventually("one bridge may go", async || budget()["status"]["disruptionsAllowed"] == 1).await;
    check_rights(namespace, &sandbox);

    let report =
        kubectl(&["exec", "--namespace", namespace, "deployment/gangway", "--", "gangway", "doctor"]);
    assert_has!(report, format!("in the namespace {sandboxes}"));
    printed_by("helm", &["uninstall", "gangway", "--namespace", namespace]);
    assert_eq!(
        get(&["persistentvolumeclaims", "--namespace", sandboxes])["items"].as_array().unwrap().len(),
        1
    );
    kubectl(&["delete", "namespace", namespace, sandboxes, "--wait=false"]);
}

/// Nothing is made here: the API server gives only its verdict.
fn check_rights(namespace: &str, sandbox: &Value) {
    let as_bridge = &format!("--as=system:serviceaccount:{namespace}:gangway");
    let rights = |namespace| {
        let table =
            kubectl(&["auth", "can-i", "--list", "--no-headers", "--namespace", namespace, as_bridge]);
        let resources =
            table.lines().filter_map(|line| line.split(' ').next()).filter(|name| !name.is_empty());
        let mut own =
            Vec::from_iter(resources.filter(|name| !name.starts_with("selfsubject")).map(str::to_owned));
        own.sort();
        own.join(" ")
    };
    assert_eq!(rights(namespace), "");
    assert_eq!(rights(&format!("{namespace}-sandboxes")), "persistentvolumeclaims pods pods/log pods/resize");

    let verdict = |pod: &Value| create(pod, &["--dry-run=server", as_bridge]);
    assert_eq!(verdict(&like(sandbox)), Ok(()));
    let secret = json!([{"secretRef": {"name": "any"}}]);
    for (place, name, value, expected) in [
        ("/spec", "hostPID", json!(true), "share no namespace"),
        ("/spec", "automountServiceAccountToken", json!(true), "no token"),
        ("/spec/containers/0", "envFrom", secret, "read no secret"),
        ("/spec/containers/0/securityContext/capabilities", "add", json!(["NET_ADMIN"]), "no capability"),
        ("/spec/initContainers/0/securityContext/capabilities", "add", json!(["SYS_TIME"]), "no capability"),
        ("/spec/securityContext/seccompProfile", "type", json!("Unconfined"), "confinement"),
    ] {
        let mut pod = like(sandbox);
        pod.pointer_mut(place).unwrap()[name] = value;
        assert_has!(verdict(&pod).unwrap_err(), expected);
    }
}

#[tokio::test]
#[ignore = "it needs the cluster that tests/run starts"]
async fn values_that_are_missing_or_mistaken_are_named() {
    let (is_clean, said) =
        helm(&["lint", "--strict", CHART, "--kube-version", "1.34"], &least_values()).await;
    assert!(is_clean, "{said}");
    for (change, expected) in [
        ("image=", "set `image`"),
        ("secret=", "set `secret`"),
        ("sandboxes.image=", "set `sandboxes.image`"),
        ("sandboxes.nodesLimitPids=false", "podPidsLimit"),
        ("sandboxes.namespace=default", "must not be the release's"),
        ("config=[agent", "`config` is not TOML"),
        ("replica=3", "'replica' not allowed"),
    ] {
        let (is_done, said) = helm(&["template", CHART, "--set", change], &least_values()).await;
        assert!(!is_done && said.contains(expected), "{change}: {said}");
    }
}
