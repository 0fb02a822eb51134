//! The older HTTP transport: one stream of events, the first of which says where to post.

use std::future::ready;

use bytes::Bytes;
use futures::{FutureExt, StreamExt};
use gangway_core::mcp::Failure;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{HeaderMap, HeaderName, HeaderValue, Method};

use super::Result;
use super::http::{EVENTS, Http, JSON, failure, holds};
use super::plain::Plain;

pub async fn open(http: Http) -> Result<Plain> {
    let response = http.send(Method::GET, &http.remote.url, only(ACCEPT, EVENTS), Bytes::new()).await?;
    if !holds(&response, EVENTS) {
        return Err(failure(response).await);
    }
    let mut events =
        http.events(response).take_while(|event| ready(event.is_ok())).filter_map(|it| ready(it.ok()));
    let first =
        events.by_ref().filter(|event| ready(event.event.as_deref() == Some("endpoint"))).next().await;
    let endpoint = first.and_then(|event| http.remote.url.join(event.data?.trim()).ok());
    let endpoint =
        endpoint.ok_or_else(|| Failure::Unavailable("it named no endpoint: check its `type`".to_owned()))?;
    let incoming =
        events.filter_map(|event| ready(event.data.and_then(|data| serde_json::from_str(&data).ok())));
    let send = move |message: Vec<u8>| {
        let (http, endpoint) = (http.clone(), endpoint.clone());
        async move {
            let response =
                http.send(Method::POST, &endpoint, only(CONTENT_TYPE, JSON), message.into()).await?;
            if response.status().is_success() { Ok(()) } else { Err(failure(response).await) }
        }
        .boxed()
    };
    Ok(Plain { incoming: incoming.boxed(), send: Box::new(send) })
}

fn only(name: HeaderName, value: &'static str) -> HeaderMap {
    HeaderMap::from_iter([(name, HeaderValue::from_static(value))])
}
