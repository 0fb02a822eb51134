//! End-to-end tests: the real binary, real containers and real Chromium. They are one program, to link once.

// Functions that tests share fail as tests do.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod admin;
mod api;
mod bots;
mod bridges;
mod browser;
mod cli;
mod console;
mod crash;
mod docker;
mod editing;
mod egress;
mod fairness;
mod files;
mod git;
mod http_request;
mod idempotency;
mod integrations;
mod isolation;
mod kubernetes;
mod lifecycle;
mod load;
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
mod permissions;
mod postgres;
mod previews;
mod processes;
mod providers;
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
mod stored;
mod tenancy;
mod terminal;
mod turns;
mod webhooks;
mod workbench;
