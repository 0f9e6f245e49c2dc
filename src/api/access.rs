//! Which cluster to talk to, as whom, and with what timeout: a kubeconfig, and the kubectl flags that override it.

use std::{
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context as _, anyhow, bail, ensure};
use kube::config::{AuthInfo, Cluster, Context, ExecAuthCluster, Kubeconfig};
use rustls::pki_types::{CertificateDer, pem::PemObject};

use super::{Error, proxy};

/// Whatever is not set comes from the kubeconfig.
#[derive(Clone, Default, clap::Args)]
#[group(skip)]
pub struct Access {
    /// The kubeconfig file [default: as kubectl finds it]
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// The kubeconfig context
    #[arg(long, global = true, value_name = "NAME")]
    pub context: Option<String>,
    /// The kubeconfig cluster
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub cluster: Option<String>,
    /// The kubeconfig user
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub user: Option<String>,
    /// Act as this user
    #[arg(long = "as", global = true, value_name = "USER")]
    pub as_user: Option<String>,
    /// Act as a member of this group. It can be repeated
    #[arg(long, global = true, value_name = "GROUP")]
    pub as_group: Vec<String>,
    /// Act as the user with this UID
    #[arg(long, global = true, value_name = "UID", hide_short_help = true)]
    pub as_uid: Option<String>,
    /// How long to wait for each answer of the API server, such as 5s or 1m. 0 waits for ever [default: 10s]
    #[arg(long, global = true, value_name = "LENGTH", value_parser = time_limit)]
    pub request_timeout: Option<Duration>,
    /// The address of the API server
    #[arg(long, short, global = true, value_name = "URL", hide_short_help = true)]
    pub server: Option<String>,
    /// A bearer token
    #[arg(long, global = true, hide_short_help = true)]
    pub token: Option<String>,
    /// The certificate of the authority that vouches for the API server
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub certificate_authority: Option<String>,
    /// A client certificate
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub client_certificate: Option<String>,
    /// Its key
    #[arg(long, global = true, value_name = "FILE", hide_short_help = true)]
    pub client_key: Option<String>,
    /// The name that the API server's certificate must have
    #[arg(long, global = true, value_name = "NAME", hide_short_help = true)]
    pub tls_server_name: Option<String>,
    /// Do not check the API server's certificate
    #[arg(long, global = true, value_name = "BOOL", hide_short_help = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<bool>,
}

/// As kubectl reads it: a number alone counts seconds.
fn time_limit(text: &str) -> anyhow::Result<Duration> {
    const FOR_EVER: Duration = Duration::from_hours(24 * 365);
    let with_unit = || text.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    let length = text.parse().ok().map(Duration::from_secs).or_else(with_unit);
    let length = length.context("expected a length such as 5s, 1m30s or 500ms")?;
    Ok(if length.is_zero() { FOR_EVER } else { length.min(FOR_EVER) })
}

/// The cluster and the user that are meant.
struct Chosen {
    /// Of the context, unless a flag names another cluster.
    name: Option<String>,
    namespace: Option<String>,
    cluster: Cluster,
    user: AuthInfo,
}

impl Chosen {
    /// kube's own conversion would choose the proxy too.
    fn config(self) -> anyhow::Result<kube::Config> {
        let Self { namespace, cluster, mut user, .. } = self;
        let server = cluster.server.as_deref().context("its cluster has no server")?;
        let mut config = kube::Config::new(server.parse().context("its server is not a URL")?);
        let whole = ExecAuthCluster::try_from(&cluster).map_err(|error| anyhow!("{}", Error::unreachable(&error)))?;
        if let Some(pem) = &whole.certificate_authority_data {
            let all = CertificateDer::pem_slice_iter(pem).map(|certificate| certificate.map(|it| it.to_vec()));
            config.root_cert = Some(all.collect::<Result<_, _>>().context("its certificate authority is not PEM")?);
        }
        if let Some(exec) = user.exec.as_mut().filter(|exec| exec.provide_cluster_info) {
            exec.cluster = Some(whole);
        }
        let proxy_url =
            proxy::choose(&config.cluster_url, cluster.proxy_url.as_deref(), |name| std::env::var(name).ok())?;
        (config.proxy_url, config.auth_info, config.tls_server_name) = (proxy_url, user, cluster.tls_server_name);
        config.default_namespace = namespace.filter(|name| !name.is_empty()).unwrap_or("default".into());
        config.accept_invalid_certs = cluster.insecure_skip_tls_verify.unwrap_or(false);
        config.disable_compression = cluster.disable_compression.unwrap_or(false);
        Ok(config)
    }
}

impl Access {
    /// The kubeconfig's files. One that was not named by the flag need not exist.
    pub(super) fn paths(&self) -> Vec<PathBuf> {
        match (&self.kubeconfig, std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty())) {
            (Some(path), _) => vec![path.clone()],
            (None, Some(list)) => std::env::split_paths(&list).collect(),
            (None, None) => std::env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
        }
    }

    /// Also gives the name of the context, if one has chosen the cluster.
    pub(super) fn config(&self) -> anyhow::Result<(kube::Config, Option<String>)> {
        let (mut config, name) = match (self.configured(), &self.kubeconfig) {
            (Ok(config), _) => config,
            (Err(error), Some(path)) => bail!("cannot use the kubeconfig {}: {error:#}", path.display()),
            (Err(error), None) => self.in_pod().map(|config| (config, None)).with_context(|| {
                format!("found no cluster to talk to ({error:#}). Pass --kubeconfig, set KUBECONFIG, or run in a pod")
            })?,
        };
        self.impersonate(&mut config.auth_info)?;
        Ok((config, name))
    }

    /// A flag that names another cluster or other credentials must not end up with the pod's.
    fn in_pod(&self) -> Option<kube::Config> {
        let chosen = [&self.context, &self.cluster, &self.user, &self.server, &self.token, &self.client_certificate];
        kube::Config::incluster().ok().filter(|_| chosen.iter().all(|flag| flag.is_none()))
    }

    fn configured(&self) -> anyhow::Result<(kube::Config, Option<String>)> {
        let mut paths = self.paths();
        paths.retain(|path| self.kubeconfig.is_some() || !matches!(path.try_exists(), Ok(false)));
        ensure!(!paths.is_empty() || self.server.is_some(), "there is no kubeconfig");
        let merged = paths.iter().try_fold(Kubeconfig::default(), |all, path| self.merge(all, path))?;
        let mut chosen = self.chosen(merged)?;
        let name = chosen.name.take();
        Ok((chosen.config()?, name))
    }

    fn merge(&self, all: Kubeconfig, path: &Path) -> anyhow::Result<Kubeconfig> {
        let place = if self.kubeconfig.is_some() { String::new() } else { format!("{}: ", path.display()) };
        let merged = Kubeconfig::read_from(path).and_then(|next| all.merge(next));
        merged.map_err(|error| anyhow!("{place}{}", Error::unreachable(&error)))
    }

    fn chosen(&self, all: Kubeconfig) -> anyhow::Result<Chosen> {
        let Kubeconfig { contexts, clusters, auth_infos, current_context, .. } = all;
        let context_name = self.context.clone().or(current_context).filter(|name| !name.is_empty());
        let context = match context_name.clone() {
            Some(name) => {
                let found = contexts.into_iter().find(|it| it.name == name);
                found.with_context(|| format!("there is no context {name}"))?.context.unwrap_or_default()
            }
            None if self.cluster.is_some() || self.server.is_some() => Context::default(),
            None => bail!("no context is current. Choose one with --context"),
        };
        let name = self.cluster.as_ref().unwrap_or(&context.cluster);
        let cluster = clusters.into_iter().find(|it| it.name == *name).and_then(|it| it.cluster);
        let cluster = cluster.or_else(|| (self.server.is_some() && self.cluster.is_none()).then(Cluster::default));
        let cluster = self.with_server(cluster.with_context(|| format!("there is no cluster {name}"))?);

        let name = self.user.as_ref().or(context.user.as_ref());
        let user = auth_infos.into_iter().find(|it| Some(&it.name) == name);
        if let (Some(name), None) = (&self.user, &user) {
            bail!("there is no user {name}");
        }
        let user = self.with_credentials(user.and_then(|it| it.auth_info).unwrap_or_default());

        let name = context_name.filter(|_| self.cluster.is_none() && self.server.is_none());
        Ok(Chosen { name, namespace: context.namespace, cluster, user })
    }

    fn with_server(&self, mut cluster: Cluster) -> Cluster {
        if let Some(server) = &self.server {
            cluster.server = Some(if server.contains("://") { server.clone() } else { format!("https://{server}") });
            cluster.tls_server_name = None;
        }
        if let Some(file) = &self.certificate_authority {
            (cluster.certificate_authority, cluster.certificate_authority_data) = (Some(file.clone()), None);
            cluster.insecure_skip_tls_verify = None;
        }
        cluster.tls_server_name = self.tls_server_name.clone().or(cluster.tls_server_name);
        cluster.insecure_skip_tls_verify = self.insecure_skip_tls_verify.or(cluster.insecure_skip_tls_verify);
        cluster
    }

    fn with_credentials(&self, mut user: AuthInfo) -> AuthInfo {
        if let Some(token) = &self.token {
            user.token = Some(token.clone().into());
            (user.token_file, user.exec, user.auth_provider, user.username) = (None, None, None, None);
        }
        if let Some(file) = &self.client_certificate {
            (user.client_certificate, user.client_certificate_data) = (Some(file.clone()), None);
        }
        if let Some(file) = &self.client_key {
            (user.client_key, user.client_key_data) = (Some(file.clone()), None);
        }
        user
    }

    fn impersonate(&self, user: &mut AuthInfo) -> anyhow::Result<()> {
        user.impersonate = self.as_user.clone().filter(|name| !name.is_empty()).or(user.impersonate.take());
        user.impersonate_uid = self.as_uid.clone().or(user.impersonate_uid.take());
        if !self.as_group.is_empty() {
            user.impersonate_groups = Some(self.as_group.clone());
        }
        let needs_user = self.as_uid.is_some() || !self.as_group.is_empty();
        ensure!(!needs_user || user.impersonate.is_some(), "--as-group and --as-uid need a user: add --as");
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FILE: &str = "
current-context: dev
contexts: [{name: dev, context: {cluster: one, user: ann, namespace: shop}}]
clusters:
- {name: one, cluster: {server: 'https://one.test', certificate-authority-data: AAAA}}
- {name: two, cluster: {server: 'https://two.test'}}
users: [{name: ann, user: {tokenFile: /ann}}, {name: ben, user: {tokenFile: /ben}}]
";

    fn chosen(file: &str, access: &Access) -> Result<(Cluster, AuthInfo), String> {
        let one = access.chosen(Kubeconfig::from_yaml(file).unwrap()).map_err(|error| error.to_string())?;
        Ok((one.cluster, one.user))
    }

    #[test]
    fn a_flag_replaces_only_its_own_part_of_the_context() {
        let (cluster, user) = chosen(FILE, &Access { cluster: Some("two".into()), ..Access::default() }).unwrap();
        assert_eq!((cluster.server.unwrap(), user.token_file.unwrap()), ("https://two.test".into(), "/ann".into()));

        let access = Access { user: Some("ben".into()), server: Some("three.test:443".into()), ..Access::default() };
        let (cluster, user) = chosen(FILE, &access).unwrap();
        assert_eq!(cluster.server.as_deref(), Some("https://three.test:443"));
        assert_eq!(
            (cluster.certificate_authority_data.unwrap(), user.token_file.unwrap()),
            ("AAAA".into(), "/ben".into())
        );
    }

    #[test]
    fn a_server_and_a_token_need_no_kubeconfig() {
        let access = Access { server: Some("https://one.test".into()), token: Some("t".into()), ..Access::default() };
        assert!(chosen("", &access).unwrap().1.token.is_some());
        assert_eq!(chosen(FILE, &access).unwrap().1.token_file, None);
    }

    #[test]
    fn a_name_that_the_kubeconfig_lacks_is_an_error_and_not_the_default() {
        let name = || Some("eve".to_owned());
        for (access, error) in [
            (Access { context: name(), ..Access::default() }, "there is no context eve"),
            (Access { cluster: name(), ..Access::default() }, "there is no cluster eve"),
            (Access { user: name(), ..Access::default() }, "there is no user eve"),
        ] {
            assert_eq!(chosen(FILE, &access).err().as_deref(), Some(error));
        }
    }

    #[test]
    fn a_request_timeout_is_read_as_kubectl_reads_it() {
        let millis = |text| time_limit(text).ok().map(|length| length.as_millis());
        assert_eq!(["5", "5s", "1m30s", "500ms", "1.5h"].map(millis), [5000, 5000, 90_000, 500, 5_400_000].map(Some));
        assert_eq!(["-1s", "soon", ""].map(millis), [None; 3]);
        assert!(millis("0") > millis("1000h"));
    }
}
