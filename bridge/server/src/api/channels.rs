//! The chat bots.

use aide::axum::routing::get_with;
use axum::Json;
use gangway_channels::{Channels, Status};

use super::auth::Admin;
use super::list::List;
use super::openapi::about;
use super::{Result, Routes};

pub fn routes(channels: Channels) -> Routes {
    Routes::new().api_route(
        "/v1/channels",
        get_with(move |_: Admin| list(channels), about("list_channels", "How each chat bot is doing")),
    )
}

async fn list(channels: Channels) -> Result<Json<List<Status>>> {
    Ok(Json(List::whole(channels.statuses().await.map_err(gangway_core::Error::from)?)))
}
