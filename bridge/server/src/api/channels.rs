//! The chat bots.

use aide::axum::routing::get_with;
use axum::{Json, middleware};
use gangway_channels::{Channels, Status};
use gangway_core::Bridge;
use gangway_core::ownership::Duty;

use super::auth::Admin;
use super::list::List;
use super::openapi::about;
use super::{Result, Routes, owner};

pub fn routes(bridge: &Bridge, channels: Channels) -> Routes {
    // Only the bridge that runs them knows.
    let (bridge, duty) = (bridge.clone(), (!channels.is_empty()).then_some(Duty::Bots));
    let at_owner = move |request, next| {
        let (bridge, duty) = (bridge.clone(), duty.clone());
        async move { owner::answer(&bridge, duty, request, next).await }
    };
    Routes::new()
        .api_route(
            "/v1/channels",
            get_with(move |_: Admin| list(channels), about("list_channels", "How each chat bot is doing")),
        )
        .route_layer(middleware::from_fn(at_owner))
}

async fn list(channels: Channels) -> Result<Json<List<Status>>> {
    Ok(Json(List::whole(channels.statuses().await.map_err(gangway_core::Error::from)?)))
}
