//! Programs that the sandbox image lacks. Sandboxes have no network in tests, so `tests/run` installs these on the
//! host, and they are copied in.

use std::path::PathBuf;

use crate::backend;
use crate::client::Agent;

#[derive(Clone, Copy)]
pub enum Extra {
    PowerShell,
    /// python-lsp-server with pyflakes, which sends diagnostics when it likes.
    Pylsp,
    /// A language server for Python that is asked for its diagnostics.
    Ty,
    Matplotlib,
    /// MCP's official SDK.
    Mcp,
}

const PYTHON_PACKAGES: &str = "/usr/local/lib/python3.11/dist-packages";

impl Extra {
    /// Makes it usable as if the agent had installed it, until the sandbox is reset.
    pub async fn install(self, agent: &Agent) {
        let (source, target, finish) = match self {
            Self::PowerShell => ("powershell/powershell", "/opt/powershell", "ln -s /opt/powershell/pwsh ."),
            // pip's own launcher names the host's Python.
            Self::Pylsp => (
                "pylsp",
                PYTHON_PACKAGES,
                r#"printf '#!/bin/sh\nexec python3 -m pylsp "$@"' >pylsp; chmod +x pylsp"#,
            ),
            Self::Ty => ("ty/bin", "/usr/local/bin", "true"),
            Self::Mcp => ("mcp", PYTHON_PACKAGES, "true"),
            Self::Matplotlib => ("matplotlib", PYTHON_PACKAGES, "true"),
        };
        let source = cache().join("gangway/extras").join(source);
        assert!(source.is_dir(), "{} is missing: run the tests with tests/run", source.display());
        agent.shell(&format!("mkdir -p {target}")).await;
        backend::copy_in(
            &format!("{}/.", source.display()),
            &format!("{}:{target}", agent.container().await),
        );
        agent.shell(&format!("cd /usr/local/bin; {finish}")).await;
    }
}

pub fn cache() -> PathBuf {
    let chosen = std::env::var_os("XDG_CACHE_HOME").filter(|folder| !folder.is_empty());
    chosen.map_or_else(|| std::env::home_dir().unwrap().join(".cache"), PathBuf::from)
}
