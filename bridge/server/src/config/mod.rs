//! Configuration: the environment wins over `.env`, and that over `gangway.toml`.

mod environment;
mod file;
pub mod library;
pub mod saved_text;

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, anyhow};
use gangway_channels::ChannelsConfig;
use gangway_core::addresses::PreviewUrl;
use gangway_core::model::ModelName;
use gangway_core::records::Defaults;
use gangway_core::settings::{Overrides, Settings, Within};
use gangway_core::shelf::Library;
use gangway_core::tools::Tools;
use gangway_providers::{ModelConfig, ProviderConfig, Providers};
use gangway_sandbox::docker::{self, RunnerBinary};
use gangway_sandbox::egress::{Egress, EgressConfig, Endpoint};
use gangway_sandbox::kubernetes::Cluster;
use gangway_sandbox::{BackendKind, SandboxConfig};
use gangway_store::DatabaseUrl;
use gangway_tools::integrations::{Catalog, Sources};
use gangway_tools::{FetchConfig, IsOutside, SearchConfig, Services};

pub use self::environment::Environment;
use self::file::ConfigFile;
use crate::api::{OpenaiConfig, Origin};
use crate::cluster::ClusterConfig;
use crate::data_folder::DataFolder;
use crate::engine::Engine;

const DEFAULT_FILE: &str = "gangway.toml";

const DEFAULT_LISTEN: &str = "127.0.0.1:7420";

const DEFAULT_AUDIT_DAYS: u32 = 30;

pub struct Config {
    pub listen: String,
    pub public_url: Option<String>,
    pub preview_url: Option<PreviewUrl>,
    pub cors_origins: Vec<Origin>,
    pub openai: OpenaiConfig,
    pub data_folder: DataFolder,
    pub cluster: ClusterConfig,
    pub sandbox: SandboxConfig,
    pub defaults: Defaults,
    pub environment: Environment,
    /// Where the configuration is.
    folder: PathBuf,
    /// The `[agent]` table, and the name of its file.
    agent: (Overrides, PathBuf),
    database: Option<String>,
    providers: BTreeMap<String, ProviderConfig>,
    models: HashMap<ModelName, ModelConfig>,
    egress: EgressConfig,
    channels: ChannelsConfig,
    search: SearchConfig,
    fetch: FetchConfig,
}

impl Config {
    pub fn load(given: Option<&Path>) -> anyhow::Result<Self> {
        let environment = Environment::load()?;
        let path = given.unwrap_or(Path::new(DEFAULT_FILE));
        let text =
            if given.is_some() { saved_text::read(path).map(Some) } else { saved_text::read_optional(path) };
        let text = text.with_context(|| format!("cannot read {}", path.display()))?.unwrap_or_default();
        let file = ConfigFile::parse(&text).map_err(|problem| anyhow!("{} {problem}", path.display()))?;
        let beside = |name: &Path| path.with_file_name("").join(name);

        let mut settings = Settings::default().with(&file.agent);
        if let Some(model) = environment.get("GANGWAY_MODEL") {
            settings.model = Some(model.try_into().context("GANGWAY_MODEL")?);
        }
        if settings.tools_md.as_str().is_empty() {
            let text =
                saved_text::read_optional(&beside(Path::new("TOOLS.md"))).context("cannot read TOOLS.md")?;
            settings.tools_md = text.unwrap_or_default().try_into().context("TOOLS.md")?;
        }
        let data_folder = (environment.get("GANGWAY_DATA_DIR").map(PathBuf::from))
            .or_else(|| {
                file.data_dir.as_deref().map(|folder| in_home(folder).unwrap_or_else(|| beside(folder)))
            })
            .or_else(|| Some(dirs::data_dir()?.join("gangway")))
            .context("this user has no home folder: choose a folder for data with GANGWAY_DATA_DIR")?;
        let mut cluster = file.cluster;
        cluster.listen = environment.get("GANGWAY_CLUSTER_LISTEN").or(cluster.listen);
        cluster.address = environment.get("GANGWAY_CLUSTER_ADDRESS").or(cluster.address);
        Ok(Self {
            cluster,
            database: file.database,
            listen: environment
                .get("GANGWAY_LISTEN")
                .or(file.listen)
                .unwrap_or_else(|| DEFAULT_LISTEN.to_owned()),
            data_folder: DataFolder(std::path::absolute(data_folder).context("cannot find the data folder")?),
            defaults: Defaults {
                settings,
                auto_create: file.auto_create.unwrap_or(true),
                total_daily_tokens: file.total_daily_tokens,
                library: Library::bundled()?,
                webhook_secret: environment
                    .secret("GANGWAY_WEBHOOK_SECRET")?
                    .map(|secret| secret.parse())
                    .transpose()
                    .context("GANGWAY_WEBHOOK_SECRET")?,
                mcp_servers: Default::default(),
                integrations: Default::default(),
                audit_retention: Duration::from_hours(24)
                    * file.audit_days.map_or(DEFAULT_AUDIT_DAYS, Within::get),
            },
            public_url: environment
                .get("GANGWAY_PUBLIC_URL")
                .or(file.public_url)
                .as_deref()
                .map(base_url)
                .transpose()?,
            preview_url: (environment.get("GANGWAY_PREVIEW_URL").or(file.preview_url))
                .map(|text| text.parse().context("preview_url"))
                .transpose()?,
            cors_origins: file.cors_origins,
            openai: file.openai,
            sandbox: file.sandbox,
            folder: beside(Path::new("")),
            agent: (file.agent, path.to_owned()),
            environment,
            providers: file.providers,
            models: file.models,
            egress: file.egress,
            channels: file.channels,
            search: file.search,
            fetch: file.fetch,
        })
    }

    /// Adds the operator's skills and profiles, which only a bridge needs.
    pub fn load_library(&mut self) -> anyhow::Result<()> {
        library::load(&self.folder, &mut self.defaults.library)
    }

    /// Adds the MCP servers that all agents have, which only a bridge needs.
    pub fn load_mcp_servers(&mut self) -> anyhow::Result<()> {
        let path = self.folder.join("mcp.json");
        let text =
            saved_text::read_optional(&path).with_context(|| format!("cannot read {}", path.display()))?;
        if let Some(text) = text.filter(|text| !text.trim().is_empty()) {
            self.defaults.mcp_servers = gangway_core::mcp::parse_servers(&text)
                .map_err(|slip| anyhow!("{}: {slip}", path.display()))?;
        }
        Ok(())
    }

    /// Adds the services, which only a bridge needs, and checks the settings that name them or any tool.
    pub fn load_integrations(&mut self) -> anyhow::Result<Catalog> {
        let folder = self.folder.join("integrations");
        let manifests = &library::read_manifests(&folder)?;
        let bots: &Vec<_> = &self.channels()?.iter().map(|bot| bot.name).collect();
        let loaded =
            self.environment.lend(|variables| Catalog::load(&Sources { manifests, variables, bots }))?;
        let (catalog, integrations) = loaded.with_context(|| format!("cannot load {}", folder.display()))?;
        let (settings, file) = &self.agent;
        let checked = Tools::default().check_settings(settings, &integrations);
        checked.map_err(|slip| anyhow!("{} [agent] {slip}", file.display()))?;
        self.defaults.integrations = integrations;
        Ok(catalog)
    }

    pub fn providers(&self) -> anyhow::Result<Providers> {
        Ok(self.environment.lend(|variable| Providers::new(&self.providers, &self.models, variable))??)
    }

    pub fn egress(&self) -> anyhow::Result<Egress> {
        Ok(self.environment.lend(|variable| Egress::new(self.egress.clone(), variable))??)
    }

    /// The chat bots whose tokens are set.
    pub fn channels(&self) -> anyhow::Result<Vec<gangway_channels::Setup>> {
        Ok(self.environment.lend(|variable| self.channels.setups(variable))??)
    }

    /// What `web_search` and `web_fetch` use.
    pub fn services(&self) -> anyhow::Result<Services> {
        let egress = self.egress()?;
        let is_outside: IsOutside =
            Box::new(move |agent, host, port| egress.is_outside(agent, &Endpoint { host, port }));
        Ok(self
            .environment
            .lend(|variable| Services::new(&self.search, &self.fetch, variable, is_outside))??)
    }

    pub fn runner(&self) -> anyhow::Result<RunnerBinary> {
        Ok(RunnerBinary::find(self.environment.get("GANGWAY_RUNNER").map(PathBuf::from))?)
    }

    pub async fn docker(&self) -> anyhow::Result<docker::Engine> {
        Ok(docker::Engine::connect(self.environment.get("DOCKER_HOST").as_deref()).await?)
    }

    pub async fn engine(&self) -> anyhow::Result<Engine> {
        Ok(match self.sandbox.backend {
            BackendKind::Docker => Engine::Docker(self.docker().await?),
            BackendKind::Kubernetes => {
                Engine::Kubernetes(Cluster::connect(&self.sandbox.kubernetes).await?.into())
            }
        })
    }

    /// `None` for SQLite in the data folder.
    pub fn database(&self) -> anyhow::Result<Option<DatabaseUrl>> {
        let url = self.environment.secret("GANGWAY_DATABASE")?.or_else(|| self.database.clone());
        url.map(|url| url.parse()).transpose().context("the database is not one of PostgreSQL")
    }
}

fn base_url(text: &str) -> anyhow::Result<String> {
    let is_base =
        |url: &url::Url| matches!(url.scheme(), "http" | "https") && url.query().or(url.fragment()).is_none();
    let url = url::Url::parse(text)
        .ok()
        .filter(is_base)
        .context("public_url: write it like https://agents.example.com")?;
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// Expands a leading `~`, which no shell has seen.
fn in_home(path: &Path) -> Option<PathBuf> {
    Some(dirs::home_dir()?.join(path.strip_prefix("~").ok()?))
}
