//! What a visitor sees in place of a preview that cannot be shown.

use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, REFERRER_POLICY};
use axum::response::{Html, IntoResponse, Response};
use gangway_core::Error;
use gangway_core::sandbox::PortError;

/// Its texts are fixed, so that nothing from a sandbox or a request gets into the page.
pub struct Page {
    status: StatusCode,
    title: &'static str,
    advice: &'static str,
}

impl Page {
    pub const NOT_HTTP: Self = Self {
        status: StatusCode::BAD_GATEWAY,
        title: "The app's answer could not be read",
        advice: "It may have just stopped, or it does not speak plain HTTP. Reload, or tell your agent.",
    };

    pub const LATE: Self = Self {
        status: StatusCode::GATEWAY_TIMEOUT,
        title: "The app did not answer",
        advice: "Reload, or ask your agent to look at its server.",
    };

    pub const NO_PATH: Self = Self {
        status: StatusCode::BAD_REQUEST,
        title: "This request names no page",
        advice: "A preview serves pages and WebSockets, and is not a proxy.",
    };

    const EXPIRED: Self = Self {
        status: StatusCode::FORBIDDEN,
        title: "This link has expired or is not valid",
        advice: "Ask your agent for a new one.",
    };

    const NOT_RUNNING: Self = Self {
        status: StatusCode::BAD_GATEWAY,
        title: "Nothing is running here",
        advice: "Ask your agent to start its server, and then reload. This link will still work.",
    };

    const BUSY: Self = Self {
        status: StatusCode::SERVICE_UNAVAILABLE,
        title: "This preview is busy",
        advice: "Reload in a moment.",
    };
}

impl From<Error> for Page {
    fn from(error: Error) -> Self {
        if matches!(error, Error::BadLink | Error::Suspended) {
            return Self::EXPIRED;
        }
        tracing::error!(%error, "cannot open a preview");
        Self::BUSY
    }
}

impl From<PortError> for Page {
    fn from(error: PortError) -> Self {
        match error {
            PortError::Stopped | PortError::Closed | PortError::Reserved => Self::NOT_RUNNING,
            PortError::Busy | PortError::Broken => Self::BUSY,
        }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        let Self { status, title, advice } = self;
        let page = format!(
            "<!doctype html>\n<html lang=\"en\">\n<meta name=\"viewport\" content=\"width=device-width\">\n\
             <meta name=\"color-scheme\" content=\"light dark\">\n<title>{title}</title>\n\
             <body style=\"font: 1rem/1.5 system-ui; max-width: 30rem; margin: 20vh auto; padding: 1rem\">\n\
             <h1 style=\"font-size: 1.4rem\">{title}</h1>\n<p>{advice}</p>\n"
        );
        (status, [(CACHE_CONTROL, "no-store"), (REFERRER_POLICY, "no-referrer")], Html(page)).into_response()
    }
}
