//! Making services of manifests: the bundled ones, and the operator's.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use gangway_core::integrations::{Integration, Integrations, ServiceTool};
use gangway_core::model::ToolSchema;
use gangway_core::secrets::SecretName;
use gangway_core::tools::Tools;
use gangway_protocol::tools::Risk;
use reqwest::Client;
use reqwest::redirect::Policy;
use url::Url;

use super::call::ManifestTool;
use super::manifest::{Manifest, Tool};
use super::signature::{Signature, is_name};
use super::template::{Base, Shape};
use super::{Catalog, Service, SharedService};
use crate::Variables;
use crate::service::parse_base_url;

macro_rules! bundled {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("../../integrations/", $name, ".toml")))),*] };
}

pub const BUNDLED: [(&str, &str); 13] = bundled!(
    "discord",
    "github",
    "gmail",
    "google_calendar",
    "google_docs",
    "google_drive",
    "google_sheets",
    "google_tasks",
    "notion",
    "slack",
    "telegram",
    "whatsapp",
    "x"
);

/// Providers take no longer name for a tool.
const MAX_NAME_BYTES: usize = 64;
/// Each is in the prompt.
const MAX_SUMMARY_BYTES: usize = 200;
/// For connecting, and for each silence afterwards.
const PATIENCE: Duration = Duration::from_secs(60);
/// A call's own deadline comes first. This is for the renewal of a token, which outlives its call and holds up others.
const MAX_REQUEST_TIME: Duration = Duration::from_secs(300);

#[derive(Debug, thiserror::Error)]
pub enum LoadError {
    #[error("{name}.toml: {problem}")]
    Manifest { name: String, problem: String },
    #[error("cannot make an HTTP client: {0}")]
    Client(#[from] reqwest::Error),
}

/// What a catalog is made of beside the bundled manifests.
pub struct Sources<'a> {
    /// The operator's manifests, by their names. One replaces a bundled one of the same name.
    pub manifests: &'a [(String, String)],
    pub variables: Variables<'a>,
    /// The names of the chat bots that run on the operator's tokens.
    pub bots: &'a [&'a str],
}

impl Catalog {
    pub fn load(sources: &Sources) -> Result<(Self, Integrations), LoadError> {
        // Redirects are followed by hand, since a credential can be in any header.
        let client = Client::builder()
            .redirect(Policy::none())
            .connect_timeout(PATIENCE)
            .read_timeout(PATIENCE)
            .timeout(MAX_REQUEST_TIME)
            .user_agent(concat!("Gangway/", env!("CARGO_PKG_VERSION")))
            .build()?;
        let own = sources.manifests.iter().map(|(name, text)| (name.as_str(), text.as_str()));
        let (mut services, mut integrations) = (Vec::new(), Integrations::default());
        let mut taken: Vec<_> = Tools::default().all().iter().map(|tool| tool.name.to_owned()).collect();
        for (name, text) in BUNDLED.into_iter().chain(own).collect::<BTreeMap<_, _>>() {
            let wrong = |problem| LoadError::Manifest { name: name.to_owned(), problem };
            let service = Arc::new(Service::new(name, text, sources, client.clone()).map_err(wrong)?);
            let integration = describe(&service).map_err(wrong)?;
            for tool in integration.tools.iter().map(|tool| &tool.schema.name) {
                if taken.contains(tool) {
                    return Err(wrong(format!("there is a tool `{tool}` already")));
                }
                taken.push(tool.clone());
            }
            services.push(service);
            integrations.0.push(integration.into());
        }
        Ok((Self(services.into()), integrations))
    }
}

impl Service {
    fn new(
        name: &str,
        text: &str,
        Sources { variables, bots, .. }: &Sources,
        client: Client,
    ) -> Result<Self, String> {
        if !is_name(name) || name.starts_with("mcp_") || name == "mcp" {
            return Err(
                "name the file in a-z, 0-9 and _, and not mcp, since its tools' names start so".to_owned()
            );
        }
        let (mut manifest, start) = (parse(text)?, name.to_uppercase());
        let url = |variable: String, default: &str| -> Result<Url, String> {
            match variables(&variable) {
                Some(given) => parse_base_url(&given)
                    .ok_or(format!("{variable} must be a URL like https://host.example")),
                None => parse_base_url(default)
                    .ok_or(format!("{default:?} must be a URL like https://host.example")),
            }
        };
        if let Some(oauth) = &mut manifest.auth.oauth {
            oauth.authorize_url =
                url(format!("{}_AUTHORIZE_URL", oauth.client), &oauth.authorize_url)?.into();
            oauth.token_url = url(format!("{}_TOKEN_URL", oauth.client), &oauth.token_url)?.into();
        }
        let mut service = Self {
            name: name.to_owned(),
            base_url: url(format!("{start}_BASE_URL"), &manifest.base_url)?,
            token_name: manifest.auth.token.clone().unwrap_or(format!("{start}_TOKEN")),
            refresh_name: format!("{start}_REFRESH_TOKEN"),
            errors: manifest.errors.take().unwrap_or_default(),
            is_also_a_bot: bots.iter().any(|bot| bot.eq_ignore_ascii_case(name)),
            manifest,
            client,
            variables: BTreeMap::new(),
            limits: Default::default(),
            renewals: Default::default(),
        };
        let others =
            service.other_secrets().map(str::to_owned).chain(service.client_names().into_iter().flatten());
        for secret in service.token_names().into_iter().chain(others).collect::<Vec<_>>() {
            SecretName::try_from(secret.clone()).map_err(|error| format!("{secret:?}: {error}"))?;
            service.variables.extend(variables(&secret).map(|value| (secret, value)));
        }
        Ok(service)
    }

    fn token_names(&self) -> Vec<String> {
        let refresh = self.manifest.auth.oauth.as_ref().map(|_| self.refresh_name.clone());
        [self.token_name.clone()].into_iter().chain(refresh).collect()
    }
}

/// An error names the line, and does not quote it.
pub fn parse(text: &str) -> Result<Manifest, String> {
    let mut manifest: Manifest = toml::from_str(text).map_err(|error| {
        let before = text.bytes().take(error.span().map_or(0, |span| span.start));
        format!("line {}: {}", before.filter(|byte| *byte == b'\n').count() + 1, error.message())
    })?;
    if let Some(like) = &manifest.like {
        let found = BUNDLED.iter().find(|(name, _)| name == like);
        let model = parse(found.ok_or(format!("`like` names no bundled service: {like:?}"))?.1)?;
        manifest.auth.oauth = manifest.auth.oauth.or(model.auth.oauth);
        manifest.auth.help = manifest.auth.help.or(model.auth.help);
        manifest.errors = manifest.errors.or(model.errors);
        manifest.paging = manifest.paging.or(model.paging);
    }
    if manifest.summary.len() > MAX_SUMMARY_BYTES || manifest.summary.contains('\n') {
        return Err(format!("`summary` is one line of up to {MAX_SUMMARY_BYTES} bytes"));
    }
    if let Some(host) = manifest
        .hosts
        .iter()
        .find(|host| !url::Host::parse(host).is_ok_and(|it| it.to_string() == **host) || host.contains('*'))
    {
        return Err(format!("`hosts` takes names like files.example.com, not {host:?}"));
    }
    Ok(manifest)
}

fn describe(service: &SharedService) -> Result<Integration, String> {
    let tool = |(name, tool): (&String, &Tool)| {
        describe_tool(service, name, tool).map_err(|why| format!("[tools.{name}] {why}"))
    };
    let (tokens, manifest) = (service.token_names(), &service.manifest);
    // With a slip here, no rule would ever match.
    let named = manifest.subject.iter().flat_map(Shape::templates).flat_map(|it| it.paths(Base::Root));
    let defined =
        || manifest.tools.values().flat_map(|tool| tool.parameters.keys()).chain(manifest.parameters.keys());
    if let Some(name) = named.filter_map(<[_]>::first).find(|name| !defined().any(|known| known == *name)) {
        return Err(format!("`{name}` in `subject` is not among the `parameters`"));
    }
    Ok(Integration {
        name: service.name.clone(),
        summary: service.manifest.summary.clone(),
        tools: service.manifest.tools.iter().map(tool).collect::<Result<_, _>>()?,
        operator_has_credentials: tokens.iter().any(|name| service.variables.contains_key(name)),
        tokens,
    })
}

fn describe_tool(service: &SharedService, key: &str, tool: &Tool) -> Result<Arc<ServiceTool>, String> {
    let name = format!("{}_{key}", service.name);
    if !is_name(key) || name.len() > MAX_NAME_BYTES {
        return Err(format!(
            "name it in a-z, 0-9 and _, and so that `{name}` has up to {MAX_NAME_BYTES} characters"
        ));
    }
    let signature = Signature::of(tool, &service.manifest)?;
    Ok(Arc::new(ServiceTool {
        schema: ToolSchema {
            name,
            description: tool.about.trim().to_owned(),
            parameters: signature.schema(),
        },
        risk: if tool.only_reads() { Risk::Read } else { Risk::External },
        keywords: format!("{} {}", service.manifest.keywords, tool.keywords),
        action: Box::new(ManifestTool {
            service: service.clone(),
            name: key.to_owned(),
            parameters: signature.parameters,
        }),
    }))
}
