//! Which server a file gets, and which folder is its project.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::context::Context;
use crate::file::name;
use crate::tools::Failure;

struct Language {
    /// Each with the protocol's name for its language.
    extensions: &'static [(&'static str, &'static str)],
    /// The first that is installed is used.
    commands: &'static [&'static str],
    /// For the first command.
    install: &'static str,
    /// Files that stand at the top of a project.
    markers: &'static [&'static str],
}

const LANGUAGES: [Language; 9] = [
    Language {
        extensions: &[("py", "python"), ("pyi", "python")],
        commands: &["pylsp", "pyright-langserver --stdio", "basedpyright-langserver --stdio", "ty server"],
        install: "pip install python-lsp-server pyflakes",
        markers: &["pyproject.toml", "setup.py", "setup.cfg", "requirements.txt"],
    },
    Language {
        extensions: &[
            ("ts", "typescript"),
            ("mts", "typescript"),
            ("cts", "typescript"),
            ("tsx", "typescriptreact"),
            ("js", "javascript"),
            ("mjs", "javascript"),
            ("cjs", "javascript"),
            ("jsx", "javascriptreact"),
        ],
        commands: &["typescript-language-server --stdio"],
        install: "npm install -g typescript-language-server@4 typescript@5",
        markers: &["tsconfig.json", "jsconfig.json", "package.json"],
    },
    Language {
        extensions: &[("rs", "rust")],
        commands: &["rust-analyzer"],
        install: "rustup component add rust-analyzer rust-src && ln -s $(rustup which rust-analyzer) /usr/local/bin",
        markers: &["Cargo.toml"],
    },
    Language {
        extensions: &[("go", "go")],
        commands: &["gopls"],
        install: "GOBIN=/usr/local/bin go install golang.org/x/tools/gopls@latest",
        markers: &["go.work", "go.mod"],
    },
    Language {
        extensions: &[
            ("c", "c"),
            ("h", "c"),
            ("cc", "cpp"),
            ("cpp", "cpp"),
            ("cxx", "cpp"),
            ("hh", "cpp"),
            ("hpp", "cpp"),
        ],
        commands: &["clangd"],
        install: "apt-get update && apt-get install clangd",
        markers: &["compile_commands.json", "compile_flags.txt", "CMakeLists.txt"],
    },
    Language {
        extensions: &[("java", "java")],
        commands: &["jdtls"],
        install: "micromamba install -c conda-forge jdtls",
        markers: &["pom.xml", "settings.gradle", "settings.gradle.kts", "build.gradle"],
    },
    Language {
        extensions: &[("rb", "ruby")],
        commands: &["solargraph stdio", "ruby-lsp"],
        install: "gem install solargraph",
        markers: &["Gemfile"],
    },
    Language {
        extensions: &[("php", "php")],
        commands: &["intelephense --stdio"],
        install: "npm install -g intelephense",
        markers: &["composer.json"],
    },
    Language {
        extensions: &[("sh", "shellscript"), ("bash", "shellscript")],
        commands: &["bash-language-server start"],
        install: "npm install -g bash-language-server && apt-get update && apt-get install shellcheck",
        markers: &[],
    },
];

/// What tells one running server from another.
#[derive(Clone, PartialEq)]
pub struct Launch {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub root: PathBuf,
}

pub struct Choice {
    pub launch: Launch,
    pub language_id: String,
    pub install: Option<String>,
}

impl Launch {
    pub fn name(&self) -> String {
        name::show(self.program.file_name().unwrap_or_default())
    }
}

/// The operator's servers for an extension take the place of the built-in ones.
pub fn choose(file: &Path, context: &Context) -> Result<Choice, Failure> {
    let extension = file.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let known = LANGUAGES.iter().find_map(|language| {
        let (_, id) = language.extensions.iter().find(|(other, _)| *other == extension)?;
        Some((language, *id))
    });
    let usual_id = known.map_or(extension.as_str(), |(_, id)| id);
    let is_this = |other: &String| other.trim_start_matches('.').eq_ignore_ascii_case(&extension);
    let mut candidates: Vec<_> = (context.language_servers().iter())
        .filter(|server| server.extensions.iter().any(is_this))
        .map(|server| {
            (
                server.command.clone(),
                server.language_id.as_deref().unwrap_or(usual_id),
                server.install.as_deref(),
            )
        })
        .collect();
    if let Some((language, id)) = known.filter(|_| candidates.is_empty()) {
        candidates.extend(language.commands.iter().enumerate().map(|(rank, command)| {
            (command.split(' ').map(str::to_owned).collect(), id, (rank == 0).then_some(language.install))
        }));
    }
    let installed = candidates.iter().find_map(|(command, id, install)| {
        let (program, arguments) = command.split_first()?;
        let program = find_program(program, context)?;
        let root = root_of(file, known.map_or(&[], |(language, _)| language.markers));
        let launch = Launch { program, arguments: arguments.to_vec(), root };
        Some(Choice { launch, language_id: (*id).to_owned(), install: install.map(str::to_owned) })
    });
    installed.ok_or_else(|| {
        Failure(match candidates.first() {
            Some((command, _, install)) => format!(
                "The language server `{}` is not installed.{}",
                command.first().map_or("", String::as_str),
                install.map(|install| format!(" Run `{install}`, and try again.")).unwrap_or_default()
            ),
            None => format!(
                "No language server is known for {}. The operator can add one with the `language_servers` \
                 setting. Use `grep` instead.",
                name::show(file)
            ),
        })
    })
}

fn find_program(program: &str, context: &Context) -> Option<PathBuf> {
    let path = context.environment().get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"))?;
    // An absolute name replaces the folder that it is joined to.
    std::env::split_paths(&path).map(|folder| folder.join(program)).find(|file| {
        file.metadata().is_ok_and(|about| about.is_file() && about.permissions().mode() & 0o111 != 0)
    })
}

/// In a repository it is the outermost marked folder, so that a workspace's members share a server. Elsewhere it is
/// the nearest, since a stray marker far above would take in everything.
fn root_of(file: &Path, markers: &[&str]) -> PathBuf {
    let folders: Vec<_> = file.ancestors().skip(1).collect();
    let is_marked = |folder: &&&Path| markers.iter().any(|marker| folder.join(marker).exists());
    let root = match folders.iter().position(|folder| folder.join(".git").exists()) {
        Some(top) => folders[..=top].iter().rfind(is_marked).or(folders.get(top)),
        None => folders.iter().find(is_marked).or(folders.first()),
    };
    root.map_or(file, |root| root).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_project_is_found_by_its_markers_and_its_repository() {
        let top = tempfile::tempdir().unwrap();
        for file in ["marker", "repo/.git", "repo/a/marker", "repo/a/b/marker", "loose/marker"] {
            let file = top.path().join(file);
            std::fs::create_dir_all(file.parent().unwrap()).unwrap();
            std::fs::write(file, "").unwrap();
        }
        for (file, root) in [("repo/a/b/c/x", "repo/a"), ("repo/d/x", "repo"), ("loose/e/x", "loose")] {
            assert_eq!(root_of(&top.path().join(file), &["marker"]), top.path().join(root));
        }
        assert_eq!(root_of(&top.path().join("loose/e/x"), &[]), top.path().join("loose/e"));
    }
}
