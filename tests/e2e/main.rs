//! End-to-end tests: the real binary, real containers and real Chromium. They are one program, to link once.

// Functions that tests share fail as tests do.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod bots;
mod browser;

mod cli;

mod editing;
mod fairness;
mod files;

mod http_request;

mod permissions;
mod providers;

mod admin;
mod api;
mod console;
mod crash;
mod egress;
mod git;
mod idempotency;
mod integrations;
mod isolation;
mod lifecycle;
mod long;
mod lsp;
mod mcp;
mod mcp_client;
mod network;
mod on_demand;
mod openai;
mod operations;
mod own_keys;
mod own_tools;
mod previews;
mod processes;
mod repl;
mod research;
mod restart;
mod sandbox;
mod schemathesis;
mod sdks;
mod search;
mod self_hosting;
mod shell;
mod start;
mod tenancy;
mod terminal;
mod turns;
mod webhooks;
mod workbench;
