//! A bucket for whole archives.
//!
//! The controller only signs addresses, which takes no call when it has keys. The collector uploads, and the plugin
//! fetches. Credentials must be named in the environment, since the library would otherwise ask the cloud's metadata
//! address.

use std::{fmt, str::FromStr, sync::Arc, time::Duration};

use anyhow::{Context, bail, ensure};
use http::Method;
use object_store::{
    ClientOptions, GetResult, ObjectStore, ObjectStoreExt, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey},
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
    gcp::GoogleCloudStorageBuilder,
    path::Path,
    signer::Signer,
};
use url::Url;

use super::protocol::Upload;

/// A store checks the signature when an upload begins.
const SIGNATURE_LIFE: Duration = Duration::from_mins(15);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Cloud {
    S3,
    Azure,
    Google,
}

impl Cloud {
    /// The settings that may follow a `?`.
    fn settings(self) -> &'static [&'static str] {
        match self {
            Self::S3 => &["region", "endpoint"],
            Self::Azure => &["account", "endpoint"],
            Self::Google => &[],
        }
    }

    /// Each set of variables that is enough to sign in.
    fn credentials(self) -> &'static [&'static [&'static str]] {
        match self {
            Self::S3 => {
                &[&["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"], &["AWS_ROLE_ARN", "AWS_WEB_IDENTITY_TOKEN_FILE"]]
            }
            Self::Azure => &[
                &["AZURE_STORAGE_ACCOUNT_KEY"],
                &["AZURE_STORAGE_TOKEN"],
                &["AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_CLIENT_SECRET"],
                &["AZURE_TENANT_ID", "AZURE_CLIENT_ID", "AZURE_FEDERATED_TOKEN_FILE"],
            ],
            Self::Google => &[&["GOOGLE_SERVICE_ACCOUNT_KEY"], &["GOOGLE_APPLICATION_CREDENTIALS"]],
        }
    }
}

/// A folder or a file in a bucket. It holds no secret.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Location {
    cloud: Cloud,
    url: Url,
}

impl FromStr for Location {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        const FORMS: &str = "expected s3://BUCKET/PREFIX, az://CONTAINER/PREFIX?account=NAME or gs://BUCKET/PREFIX";
        ensure!(text.len() <= 1024, "it is longer than 1024 bytes");
        let mut url = Url::parse(text.trim())
            .ok()
            .filter(|url| url.host_str().is_some_and(|it| !it.is_empty()))
            .context(FORMS)?;
        let cloud = match url.scheme() {
            "s3" => Cloud::S3,
            "az" | "azure" => Cloud::Azure,
            "gs" | "gcs" => Cloud::Google,
            _ => bail!(FORMS),
        };
        ensure!(
            url.username().is_empty() && url.password().is_none(),
            "keys go into the environment, not into the URL"
        );
        ensure!(url.port().is_none(), "the bucket's name comes first. A server of your own goes after ?endpoint=");
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "/-_.=".contains(c);
        ensure!(url.path().chars().all(is_plain), "a prefix may have only letters, digits and / - _ . =");
        for (key, value) in url.query_pairs() {
            let known = cloud.settings();
            ensure!(known.contains(&&*key), "{}:// takes no setting {key:?}, only these: {known:?}", url.scheme());
            let is_address =
                Url::parse(&value).is_ok_and(|it| matches!(it.scheme(), "http" | "https") && it.username().is_empty());
            ensure!(
                key != "endpoint" || is_address,
                "the endpoint must begin with https:// or http://, and have no user"
            );
            ensure!(
                key == "endpoint" || value.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'),
                "{key} is not a name"
            );
        }
        url.set_path(&url.path().split('/').filter(|step| !step.is_empty()).collect::<Vec<_>>().join("/"));
        Ok(Self { cloud, url })
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.url.fmt(f)
    }
}

impl Location {
    pub fn join(&self, steps: &[&str]) -> Self {
        let mut new = self.clone();
        new.url.set_path(&format!("{}/{}", self.url.path(), steps.join("/")));
        new
    }

    /// As the clouds' own tools take it.
    pub fn without_settings(&self) -> &str {
        &self.url[..url::Position::AfterPath]
    }

    /// The variables for credentials with which signing calls nobody.
    pub fn key_variables(&self) -> &'static [&'static str] {
        self.cloud.credentials()[0]
    }

    fn setting(&self, name: &str) -> Option<String> {
        self.url.query_pairs().find(|(key, _)| key == name).map(|(_, value)| value.into())
    }

    fn path(&self) -> Path {
        self.url.path().into()
    }
}

pub struct Store {
    objects: Arc<dyn ObjectStore>,
    signer: Arc<dyn Signer>,
}

/// The library takes TLS's algorithms from the process.
#[expect(deprecated, reason = "kube uses ring too, and the other provider is a C library")]
pub(super) fn set_up_tls() {
    let _ = rustls::crypto::ring::default_provider().install_default();
}

impl Store {
    pub fn check_credentials(location: &Location) -> anyhow::Result<()> {
        let (sets, is_set) =
            (location.cloud.credentials(), |name: &&str| std::env::var(name).is_ok_and(|it| !it.is_empty()));
        if !sets.iter().any(|set| set.iter().all(is_set)) {
            bail!(
                "there are no credentials. Set {}",
                sets.iter().map(|set| set.join(" and ")).collect::<Vec<_>>().join(", or ")
            );
        }
        Ok(())
    }

    /// An endpoint in the environment wins over one in the URL, since a store can have another outside a cluster.
    pub fn open(location: &Location) -> anyhow::Result<Self> {
        Self::check_credentials(location)?;
        set_up_tls();
        let bucket = location.url.host_str().unwrap_or_default();
        // Only an endpoint that somebody wrote is without TLS. The caller bounds the time.
        let client = ClientOptions::new().with_allow_http(true).with_timeout_disabled();
        let retry = RetryConfig { max_retries: 2, ..RetryConfig::default() };
        Ok(match location.cloud {
            Cloud::S3 => {
                let mut s3 = AmazonS3Builder::from_env().with_bucket_name(bucket);
                // A bucket is in one region, whichever the user's environment prefers.
                s3 = location.setting("region").into_iter().fold(s3, AmazonS3Builder::with_region);
                let endpoint = s3.get_config_value(&AmazonS3ConfigKey::Endpoint).or(location.setting("endpoint"));
                s3 = endpoint.into_iter().fold(s3, AmazonS3Builder::with_endpoint);
                Self::around(s3.with_client_options(client).with_retry(retry).build()?)
            }
            Cloud::Azure => {
                let mut azure = MicrosoftAzureBuilder::from_env().with_container_name(bucket);
                azure = location.setting("account").into_iter().fold(azure, MicrosoftAzureBuilder::with_account);
                let endpoint = azure.get_config_value(&AzureConfigKey::Endpoint).or(location.setting("endpoint"));
                azure = endpoint.into_iter().fold(azure, MicrosoftAzureBuilder::with_endpoint);
                Self::around(azure.with_client_options(client).with_retry(retry).build()?)
            }
            Cloud::Google => {
                let google = GoogleCloudStorageBuilder::from_env().with_bucket_name(bucket);
                Self::around(google.with_client_options(client).with_retry(retry).build()?)
            }
        })
    }

    fn around(store: impl ObjectStore + Signer) -> Self {
        let store = Arc::new(store);
        Self { objects: store.clone(), signer: store }
    }

    /// The address and the headers with which a collector can write this one file.
    pub async fn sign_upload(&self, file: &Location) -> anyhow::Result<Upload> {
        let url = self.signer.signed_url(Method::PUT, &file.path(), SIGNATURE_LIFE).await?;
        let blob = (file.cloud == Cloud::Azure).then(|| ("x-ms-blob-type".into(), "BlockBlob".into()));
        Ok(Upload { url: url.into(), headers: blob.into_iter().collect(), ..Upload::default() })
    }

    pub async fn fetch(&self, file: &Location) -> anyhow::Result<GetResult> {
        Ok(self.objects.get(&file.path()).await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn file_in(text: &str) -> Result<String, String> {
        text.parse::<Location>().map(|it| it.join(&["case", "a.tar"]).to_string()).map_err(|error| error.to_string())
    }

    #[test]
    fn a_url_is_read_as_people_type_it() {
        for text in ["s3://logs/prod", "s3://logs/prod/", " S3://logs//prod/\n"] {
            assert_eq!(file_in(text).as_deref(), Ok("s3://logs/prod/case/a.tar"), "{text}");
        }
        for text in ["gs://logs", "gs://logs/"] {
            assert_eq!(file_in(text).as_deref(), Ok("gs://logs/case/a.tar"), "{text}");
        }
        assert_eq!(file_in("az://logs/p?account=acme").as_deref(), Ok("az://logs/p/case/a.tar?account=acme"));
    }

    #[test]
    fn each_mistake_names_its_cause() {
        for (text, cause) in [
            ("logs/prod", "expected s3://"),
            ("https://logs.test/prod", "expected s3://"),
            ("s3:///prod", "expected s3://"),
            ("s3://key:secret@logs", "keys go into the environment"),
            ("s3://minio:9000/logs", "?endpoint="),
            ("s3://logs/a b", "a prefix may have only"),
            ("s3://logs?metadata_endpoint=x", "takes no setting"),
            ("s3://logs?endpoint=minio:9000", "must begin with https://"),
            ("s3://logs?region=a.test/", "region is not a name"),
        ] {
            assert!(file_in(text).is_err_and(|error| error.contains(cause)), "{text}: {:?}", file_in(text));
        }
    }
}
