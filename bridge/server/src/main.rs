//! `gangway`: the bridge, and its command line.

mod api;
mod client;
mod cluster;
mod commands;
mod config;
mod connections;
mod data_folder;
mod engine;
mod logging;
mod preview;
mod prometheus;
mod screen;
mod splice;
mod traces;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::commands::admin;
use crate::commands::admin::shelf::{documents, memories, schedules, tasks};
use crate::config::Config;

/// Gives each user's AI agent a Linux computer of its own.
#[derive(Parser)]
#[command(version)]
struct CommandLine {
    /// The configuration file [default: gangway.toml, if there is one]
    #[arg(long, global = true, env = "GANGWAY_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the bridge
    Serve(commands::serve::Options),
    /// Talk to an agent
    Chat(commands::chat::Options),
    /// Run a command in an agent's sandbox
    Exec(commands::exec::Options),
    /// Open an interactive terminal in an agent's sandbox
    Shell(commands::shell::Options),
    /// Copy a file into or out of an agent's sandbox
    Cp(commands::cp::Options),
    /// Serve an agent's tools to an MCP client on standard input and output
    Mcp(commands::mcp::Options),
    /// List, create, change and delete agents, and see what they used and did
    Agents(admin::Options<admin::agents::Action>),
    /// Make and revoke keys that reach only one agent
    Keys(admin::Options<admin::keys::Action>),
    /// Set and delete an agent's secrets
    Secrets(admin::Options<admin::secrets::Action>),
    /// See which services agents can use, and connect accounts
    Integrations(admin::Options<admin::integrations::Action>),
    /// Read and change what an agent remembers
    Memories(admin::Options<memories::Action>),
    /// Add and delete skills: instructions that an agent or its user calls up by name
    Skills(admin::Options<documents::Action>),
    /// Add and delete the profiles of an agent's sub-agents
    Profiles(admin::Options<documents::Action>),
    /// Read and change an agent's to-do list
    Tasks(admin::Options<tasks::Action>),
    /// Schedule prompts, and pause or delete them
    Schedules(admin::Options<schedules::Action>),
    /// List, add, remove and sign in to the MCP servers that an agent uses
    McpServers(admin::Options<admin::mcp_servers::Action>),
    /// Write the store, its keys and every agent's /root to one file
    Backup(commands::backup::Options),
    /// Fill an empty install from a backup
    Restore(commands::backup::restore::Options),
    /// Move this install's store from SQLite to the PostgreSQL database that is configured
    Migrate,
    /// Check that this host can run the bridge, and say how to mend what cannot work
    Doctor,
    /// Build the sandbox image, if it is missing
    BuildImage,
    /// Remove this install's containers, volumes and data
    Purge(commands::purge::Options),
}

#[tokio::main]
async fn main() -> ExitCode {
    // This only fails if a provider is installed already.
    #[expect(deprecated, reason = "the other provider needs a long C build")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    run(CommandLine::parse()).await.unwrap_or_else(|error| {
        if error.is::<screen::ReaderLeft>() {
            return ExitCode::from(screen::ReaderLeft::EXIT_CODE);
        }
        eprintln!("gangway: {}", screen::plain(&format!("{error:#}")));
        ExitCode::FAILURE
    })
}

async fn run(command_line: CommandLine) -> anyhow::Result<ExitCode> {
    let config = Config::load(command_line.config.as_deref())?;
    match command_line.command {
        Command::Serve(options) => commands::serve::run(config, options).await,
        Command::Chat(options) => commands::chat::run(config, options).await,
        Command::Exec(options) => commands::exec::run(config, options).await,
        Command::Shell(options) => commands::shell::run(config, options).await,
        Command::Cp(options) => commands::cp::run(config, options).await,
        Command::Mcp(options) => commands::mcp::run(config, options).await,
        Command::Agents(options) => admin::agents::run(config, options).await,
        Command::Keys(options) => admin::keys::run(config, options).await,
        Command::Secrets(options) => admin::secrets::run(config, options).await,
        Command::Integrations(options) => admin::integrations::run(config, options).await,
        Command::Memories(options) => memories::run(config, options).await,
        Command::Skills(options) => documents::run(config, documents::Kind::Skill, options).await,
        Command::Profiles(options) => documents::run(config, documents::Kind::Profile, options).await,
        Command::Tasks(options) => tasks::run(config, options).await,
        Command::Schedules(options) => schedules::run(config, options).await,
        Command::McpServers(options) => admin::mcp_servers::run(config, options).await,
        Command::Backup(options) => commands::backup::run(config, options).await,
        Command::Restore(options) => commands::backup::restore::run(config, options).await,
        Command::Migrate => commands::migrate::run(config).await,
        Command::Doctor => commands::doctor::run(config).await,
        Command::BuildImage => commands::build_image::run(config).await,
        Command::Purge(options) => commands::purge::run(config, options).await,
    }
}
