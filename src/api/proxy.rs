//! Chooses the proxy as kubectl does. kube's own choice has no setting, and differs: it sends loopback through the
//! proxy, applies `NO_PROXY` to a kubeconfig's `proxy-url`, and fails on an entry that is empty or odd.

use std::net::IpAddr;

use anyhow::Context;
use http::Uri;
use ipnet::IpNet;

/// The proxy for a server. `named` is the kubeconfig's, and `variable` looks up the environment.
pub fn choose(
    server: &Uri,
    named: Option<&str>,
    variable: impl Fn(&str) -> Option<String>,
) -> anyhow::Result<Option<Uri>> {
    let either = |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|it| !it.is_empty());
    let from_environment = || {
        let proxy = either(if server.scheme_str() == Some("http") { "HTTP_PROXY" } else { "HTTPS_PROXY" });
        proxy.filter(|_| !is_exempt(server, &either("NO_PROXY").unwrap_or_default().to_lowercase()))
    };
    let Some(proxy) = named.filter(|it| !it.is_empty()).map(str::to_owned).or_else(from_environment) else {
        return Ok(None);
    };
    let proxy = if proxy.contains("://") { proxy } else { format!("http://{proxy}") };
    // It is not quoted, since it may have a password.
    proxy.parse().map(Some).context("the proxy in proxy-url, HTTPS_PROXY or HTTP_PROXY is not a URL")
}

fn is_exempt(server: &Uri, list: &str) -> bool {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let port = format!(":{}", server.port_u16().unwrap_or(if server.scheme_str() == Some("http") { 80 } else { 443 }));
    let address: Option<IpAddr> = host.parse().ok();
    let matches = |entry: &str| {
        let name = entry.strip_suffix(&port).unwrap_or(entry).trim_matches(['[', ']']);
        match (address, name.trim_start_matches('*')) {
            _ if entry == "*" => true,
            (Some(address), _) => {
                name.parse() == Ok(address) || name.parse().is_ok_and(|net: IpNet| net.contains(&address))
            }
            (None, "") => false,
            (None, below) if below.starts_with('.') => host.ends_with(below),
            (None, _) => host == name || host.ends_with(&format!(".{name}")),
        }
    };
    host == "localhost" || address.is_some_and(|it| it.is_loopback()) || list.split(',').map(str::trim).any(matches)
}

#[test]
fn the_proxy_is_the_one_that_kubectl_would_take() {
    let chosen = |server: &str, named, exempt: &str| {
        let variable = |name: &str| match name {
            "https_proxy" => Some("proxy.test:3128".into()),
            "NO_PROXY" => Some(exempt.into()),
            _ => None,
        };
        choose(&server.parse().unwrap(), named, variable).unwrap().map(|proxy| proxy.to_string())
    };
    for (server, exempt) in [
        ("https://127.0.0.1:6443", ""),
        ("https://[::1]:6443", ""),
        ("https://localhost", ""),
        ("http://api.test", ""),
        ("https://api.corp.test", "other.test, CORP.test,"),
        ("https://api.corp.test", "<local>,,*.corp.test"),
        ("https://api.corp.test:6443", "api.corp.test:6443"),
        ("https://10.1.2.3", "10.0.0.0/8"),
        ("https://10.1.2.3", "a.test,*"),
    ] {
        assert_eq!(chosen(server, None, exempt), None, "{server} with {exempt}");
    }
    for exempt in ["", ",", ".corp.test", "orp.test", "corp.test:6443"] {
        assert_eq!(chosen("https://corp.test", None, exempt).unwrap(), "http://proxy.test:3128/", "{exempt}");
    }
    assert_eq!(chosen("https://127.0.0.1", Some("socks5://own.test:1080"), "*").unwrap(), "socks5://own.test:1080/");
}
