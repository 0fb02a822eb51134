//! End-to-end tests: the real binary, real containers and real Chromium. They are one program, to link once.

// Functions that tests share fail as tests do.
#![allow(clippy::expect_used, clippy::panic, clippy::unwrap_used)]

mod browser;

mod cli;

mod files;

mod http_request;

mod providers;

mod api;
mod egress;
mod restart;
mod sandbox;
mod start;
mod terminal;
mod turns;
