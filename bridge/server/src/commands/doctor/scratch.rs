//! The checks that need a sandbox. It belongs to a temporary install, which no running bridge knows of.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Context;
use axum::response::Html;
use gangway_core::addresses::{Addresses, PreviewUrl};
use gangway_core::agent::Agent;
use gangway_core::ownership::Ownership;
use gangway_core::records::{Defaults, Records};
use gangway_core::secrets::Vault;
use gangway_core::settings::Settings;
use gangway_core::{Bridge, Caller};
use gangway_protocol::programs::Program;
use gangway_protocol::text::quoted;
use gangway_providers::Providers;
use gangway_sandbox::egress::Egress;
use gangway_sandbox::{Fleet, Network, SandboxConfig};
use gangway_store::SqlStore;
use gangway_tools::{Mcp, Services};
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::report::Report;
use crate::commands::stop_requested;
use crate::config::Config;
use crate::engine::{Engine, Launcher};

/// The name under which the sandbox reaches the doctor's own listener.
const SITE: &str = "doctor.gangway.test";

const PAGE: &str = "<title>Doctor</title><body><script>document.write(6 * 7, ' by script')</script>";

/// The programs that tools cannot do without. Chromium has a check of its own.
const NEEDED: [Program; 5] =
    [Program::Git, Program::Node, Program::Pdfinfo, Program::Pdftotext, Program::Python];

#[derive(PartialEq)]
pub enum Verdict {
    Reported,
    Interrupted,
}

pub async fn check(
    config: &Config,
    engine: Engine,
    launcher: Launcher,
    report: &mut Report,
) -> anyhow::Result<Verdict> {
    let stop = stop_requested()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
    let egress = only_to(listener.local_addr()?)?;
    let site = axum::serve(listener, axum::Router::new().fallback(async || Html(PAGE)));
    let _serving = AbortOnDropHandle::new(tokio::spawn(site.into_future()));

    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    let store = Arc::new(SqlStore::open_sqlite(&folder.path().join("scratch.db")).await?);
    let vault = Vault::new(&Vault::random_key()).context("cannot make a key")?;
    let records =
        Records::open(store.clone(), Ownership::sole(store.epoch()), vault, defaults(config)).await?;
    let backend = launcher.backend(store.install(), &config.sandbox, &records);
    let fleet = Fleet::start(config.sandbox.for_one_sandbox(), backend, egress, records.clone()).await?;
    let no_providers = Providers::new(&Default::default(), &Default::default(), &|_| None)?;
    // This bridge listens nowhere.
    let addresses = Addresses { public_url: String::new(), preview_url: PreviewUrl::on_localhost(0) };
    let bridge = Bridge::new(
        records,
        Arc::new(no_providers),
        fleet,
        Arc::new(Services::default()),
        Mcp::start(),
        addresses,
    );
    let scratch = Scratch { agent: bridge.ensure_agent(&"doctor".parse()?).await?, bridge };

    let mut verdict = Verdict::Reported;
    // Not to be interrupted, or the engine could make the container after the purge.
    if report.check("sandbox", scratch.start(store.install()).await) {
        tokio::select! {
            biased;
            () = stop => verdict = Verdict::Interrupted,
            () = scratch.check_tools(&config.sandbox, report) => {}
        }
    }
    // This keeps a call that is under way from making the sandbox again. The purge covers a failure.
    let _ = scratch.bridge.sandboxes.remove(&scratch.agent).await;
    engine.purge(store.install()).await.context("cannot remove the scratch sandbox")?;
    Ok(verdict)
}

fn only_to(listener: SocketAddr) -> anyhow::Result<Egress> {
    let config = json!({"routes": {format!("{SITE}:80"): listener}});
    Ok(Egress::new(serde_json::from_value(config)?, &|_| None)?)
}

/// The operator's image, limits and programs, with every tool and no way out but the route.
fn defaults(config: &Config) -> Defaults {
    let Settings { image, memory_mb, cpus, pids, programs, language_servers, .. } =
        config.defaults.settings.clone();
    let settings = Settings {
        image,
        memory_mb,
        cpus,
        pids,
        programs,
        language_servers,
        egress_allow: Vec::new(),
        ..Settings::default()
    };
    Defaults {
        settings,
        auto_create: false,
        webhook_secret: None,
        library: config.defaults.library.clone(),
        mcp_servers: Default::default(),
        integrations: Default::default(),
        ..config.defaults
    }
}

struct Scratch {
    bridge: Bridge,
    agent: Agent,
}

impl Scratch {
    async fn start(&self, install: &str) -> anyhow::Result<String> {
        self.bridge.sandboxes.wake(&self.agent).await?;
        Ok(format!("starts, in the temporary install {install}"))
    }

    async fn check_tools(&self, config: &SandboxConfig, report: &mut Report) {
        if report.check("shell", self.check_shell().await) {
            report.check("programs", self.check_programs().await);
        } else {
            report.skip("programs", "it needs the shell");
        }
        if config.network == Network::Direct {
            report.skip("egress", "a direct network does not go through the bridge");
            report.check("browser", self.check_browser(format!("data:text/html,{PAGE}")).await);
        } else if report.check("egress", self.check_egress().await) {
            self.check_redirect(config, report).await;
            report.check("browser", self.check_browser(format!("http://{SITE}/")).await);
        } else {
            report.skip("browser", "it needs egress");
        }
        if config.runtime.is_some() && self.bridge.sandboxes.keeps_packages() {
            report.check("runtime", self.check_runtime().await);
        }
    }

    async fn check_shell(&self) -> anyhow::Result<String> {
        let command = json!({"command": "cd && echo $((6 * 7)) > answer && cat answer"});
        self.expect("terminal", command, "42").await.context("use an image with bash, or Gangway's own")?;
        Ok("runs a command, and writes to /root".to_owned())
    }

    async fn check_programs(&self) -> anyhow::Result<String> {
        let Settings { programs, language_servers, .. } = &self.agent.settings;
        let path = |program: Program| programs.get(&program).map_or(program.usual_name(), String::as_str);
        let needed = NEEDED.map(|program| {
            let remedy =
                if programs.contains_key(&program) { "correct `programs`" } else { program.remedy() };
            (path(program), remedy)
        });
        let (mut found, mut missing, mut absent) = (Vec::new(), Vec::new(), Vec::new());
        for (program, remedy) in [("bash", "install Debian's bash")].into_iter().chain(needed) {
            match self.has(program).await {
                true => found.push(program),
                false => missing.push(format!("{program} ({remedy})")),
            }
        }
        anyhow::ensure!(missing.is_empty(), "the image lacks {}", missing.join(", "));
        let servers = language_servers.iter().filter_map(|server| server.command.first()).map(String::as_str);
        for program in [path(Program::Pwsh)].into_iter().chain(servers) {
            if self.has(program).await { &mut found } else { &mut absent }.push(program);
        }
        let absent =
            (!absent.is_empty()).then(|| format!("; optional, and not installed: {}", absent.join(", ")));
        Ok(found.join(", ") + &absent.unwrap_or_default())
    }

    async fn has(&self, program: &str) -> bool {
        let command = format!("test -x \"$(command -v -- {})\" && echo found", quoted(program));
        self.expect("terminal", json!({"command": command}), "found").await.is_ok()
    }

    async fn check_egress(&self) -> anyhow::Result<String> {
        let request = self.expect("http_request", json!({"url": format!("http://{SITE}/")}), "Doctor").await;
        request.context("the sandbox cannot connect through the bridge")?;
        Ok("the sandbox connects through the bridge".to_owned())
    }

    async fn check_redirect(&self, config: &SandboxConfig, report: &mut Report) {
        if self.expect("terminal", json!({"command": "echo $http_proxy"}), "//127.0.0.1:").await.is_err() {
            return;
        }
        let advice = match &config.runtime {
            Some(runtime) => {
                format!("That is to be expected if {runtime} is gVisor")
            }
            None => "Unless the image asks for that, the host's kernel lacks nftables with NAT: try \
                     `sudo modprobe -a bridge nft_chain_nat nft_nat`"
                .to_owned(),
        };
        report.warn("egress", &format!("only programs that heed proxy variables can connect. {advice}"));
    }

    async fn check_browser(&self, url: String) -> anyhow::Result<String> {
        self.expect("web_browse", json!({"url": url}), "42 by script").await.context(
            "the image needs chromium-headless-shell, and Chromium needs enough `memory_mb` and `pids`",
        )?;
        Ok("Chromium loads a page, and runs its script".to_owned())
    }

    /// The two ways in which gVisor can seem to work, and not.
    async fn check_runtime(&self) -> anyhow::Result<String> {
        let list = || json!({"command": "ls /kept && echo $((6 * 7))"});
        self.expect("terminal", json!({"command": "touch /kept && echo made"}), "made").await?;
        self.expect("terminal", list(), "42").await.context("it cannot run `ls`: install a newer release")?;
        self.bridge.sandboxes.stop(&self.agent).await?;
        let kept = self.expect("terminal", list(), "42").await;
        kept.context("a stop loses installed packages: for gVisor, add --overlay2=none to its runtimeArgs")?;
        Ok("keeps files across a stop".to_owned())
    }

    /// Fails with the result's own words unless they hold `wanted`.
    async fn expect(&self, tool: &str, arguments: Value, wanted: &str) -> anyhow::Result<()> {
        let arguments = serde_json::from_value(arguments)?;
        let caller = Caller { agent: self.agent.id.clone(), conversation: None, seed: None };
        let result = self.bridge.call_tool(caller, tool.to_owned(), arguments).await?;
        anyhow::ensure!(!result.is_error && result.content.contains(wanted), result.content);
        Ok(())
    }
}
