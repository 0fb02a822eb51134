//! Running this crate's scripts in a page's frames, in a world of their own that the page cannot touch.

use std::collections::VecDeque;

use chromiumoxide::cdp::browser_protocol::dom::{GetFrameOwnerParams, ResolveNodeParams};
use chromiumoxide::cdp::browser_protocol::page::{CreateIsolatedWorldParams, GetFrameTreeParams};
use chromiumoxide::cdp::js_protocol::runtime::{
    CallArgument, CallFunctionOnParams, ExecutionContextId, ReleaseObjectGroupParams, RemoteObject,
    RemoteObjectId,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::devtools::Session;
use crate::error::{Error, Result};
use crate::events::FrameInfo;
use crate::tab::Tab;

/// The name of the isolated world, and of the group of all element handles.
const WORLD: &str = "gangway";

/// Pages with more than this are full of advertisements. The rest are listed as not read.
const MAX_FRAMES: usize = 50;

const SCRIPTS: &str = concat!(
    include_str!("scripts/dom.js"),
    include_str!("scripts/markdown.js"),
    include_str!("scripts/read.js"),
    include_str!("scripts/act.js"),
    include_str!("scripts/outline.js"),
);

/// One document of a page. It is of no use once its frame has navigated.
#[derive(Clone)]
pub struct Frame {
    pub session: Session,
    context: ExecutionContextId,
    /// The element that holds this frame, unless it is the main one.
    pub owner: Option<Box<Element>>,
}

#[derive(Clone)]
pub struct Element {
    pub frame: Frame,
    pub handle: RemoteObjectId,
}

/// Selectors and values reach scripts only in this way, never as source text.
pub enum Argument<'a> {
    Json(Value),
    Element(&'a Element),
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct FrameTree {
    frame: FrameInfo,
    #[serde(default)]
    child_frames: Vec<FrameTree>,
}

impl Tab {
    pub(crate) async fn main_frame(&self) -> Result<Frame> {
        self.await_document().await?;
        let (session, id) = self.with_page(|page| (page.session.clone(), page.id.clone()))?;
        Frame::enter(session, id, None).await
    }

    /// The main frame, then the visible ones within it, outer before inner. Earlier elements are let go.
    pub(crate) async fn frames(&self) -> Result<Vec<Frame>> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Reply {
            frame_tree: FrameTree,
        }
        let main = self.main_frame().await?;
        main.session.call(ReleaseObjectGroupParams::new(WORLD)).await?;
        let Reply { frame_tree } = main.session.call_for(GetFrameTreeParams::default()).await?;
        let mut frames = vec![main];
        let mut waiting: VecDeque<_> = frame_tree.child_frames.into_iter().map(|child| (0, child)).collect();
        while frames.len() < MAX_FRAMES
            && let Some((parent, tree)) = waiting.pop_front()
        {
            if let Some(frame) = unless_detached(frames[parent].child(tree.frame).await)?.flatten() {
                waiting.extend(tree.child_frames.into_iter().map(|child| (frames.len(), child)));
                frames.push(frame);
            }
        }
        Ok(frames)
    }
}

impl Frame {
    /// Calls one of the scripts' functions for its value.
    pub async fn run<T: DeserializeOwned>(
        &self,
        function: &'static str,
        arguments: &[Argument<'_>],
    ) -> Result<T> {
        let body = format!(
            "const wellFormed = (_, value) => (typeof value === 'string' ? value.toWellFormed() : value);
             return JSON.stringify(await {function}(...values), wellFormed);"
        );
        let json = self.call(&body, arguments).await?.value.unwrap_or_default();
        Ok(serde_json::from_str(json.as_str().unwrap_or("null"))?)
    }

    /// Calls one of the scripts' functions for the element that it finds.
    pub async fn find(&self, function: &'static str, arguments: &[Argument<'_>]) -> Result<Option<Element>> {
        let found = self.call(&format!("return {function}(...values);"), arguments).await?;
        Ok(found.object_id.map(|handle| Element { frame: self.clone(), handle }))
    }

    /// Those of a page's frames that lie directly in this one, and the elements that hold them.
    pub fn children<'a>(&self, frames: &'a [Self]) -> (Vec<&'a Self>, Vec<Argument<'a>>) {
        let owned = frames.iter().filter_map(|frame| Some((frame, frame.owner.as_deref()?)));
        owned
            .filter(|(_, owner)| owner.frame.context == self.context)
            .map(|(frame, owner)| (frame, Argument::Element(owner)))
            .unzip()
    }

    async fn enter(session: Session, id: String, owner: Option<Element>) -> Result<Self> {
        let world = CreateIsolatedWorldParams {
            world_name: Some(WORLD.to_owned()),
            ..CreateIsolatedWorldParams::new(id)
        };
        let context = session.call(world).await?.execution_context_id;
        Ok(Self { session, context, owner: owner.map(Box::new) })
    }

    /// `None` if it is hidden, or has not loaded.
    async fn child(&self, info: FrameInfo) -> Result<Option<Self>> {
        if info.url.is_empty() || info.unreachable_url.is_some() {
            return Ok(None);
        }
        let node = self.session.call(GetFrameOwnerParams::new(info.id.clone())).await?.backend_node_id;
        let resolve = ResolveNodeParams::builder().backend_node_id(node).execution_context_id(self.context);
        let handle = self.session.call(resolve.object_group(WORLD).build()).await?.object.object_id;
        let Some(owner) = handle.map(|handle| Element { frame: self.clone(), handle }) else {
            return Ok(None);
        };
        if !owner.run::<bool>("isVisible", []).await? {
            return Ok(None);
        }
        Self::enter(self.session.clone(), info.id, Some(owner)).await.map(Some)
    }

    async fn call(&self, body: &str, arguments: &[Argument<'_>]) -> Result<RemoteObject> {
        let arguments = arguments.iter().map(|argument| match argument {
            Argument::Json(value) => CallArgument::builder().value(value.clone()).build(),
            Argument::Element(element) => CallArgument::builder().object_id(element.handle.clone()).build(),
        });
        let call = CallFunctionOnParams {
            arguments: Some(arguments.collect()),
            execution_context_id: Some(self.context),
            await_promise: Some(true),
            object_group: Some(WORLD.to_owned()),
            ..CallFunctionOnParams::new(format!("async function (...values) {{ {SCRIPTS} {body} }}"))
        };
        let reply = self.session.call(call).await?;
        let Some(thrown) = reply.exception_details else { return Ok(reply.result) };
        let description = thrown.exception.and_then(|exception| exception.description).unwrap_or(thrown.text);
        Err(Error::Refused(description.lines().next().unwrap_or_default().to_owned()))
    }
}

impl Element {
    /// Calls one of the scripts' functions with this element and then these values.
    pub async fn run<T: DeserializeOwned>(
        &self,
        function: &'static str,
        values: impl IntoIterator<Item = Value>,
    ) -> Result<T> {
        let arguments: Vec<_> =
            [Argument::Element(self)].into_iter().chain(values.into_iter().map(Argument::Json)).collect();
        self.frame.run(function, &arguments).await
    }
}

/// Frames and documents come and go at any moment, and Chromium then refuses questions about them.
pub fn unless_detached<T>(outcome: Result<T>) -> Result<Option<T>> {
    match outcome {
        Err(Error::Refused(_)) => Ok(None),
        outcome => outcome.map(Some),
    }
}
