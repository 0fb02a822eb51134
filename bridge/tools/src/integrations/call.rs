//! A call to a manifest's tool: its requests in turn, and what a model is shown of the last reply.

use std::collections::BTreeMap;

use async_trait::async_trait;
use gangway_core::Bridge;
use gangway_core::agent::Agent;
use gangway_core::integrations::{Action, Examined, Order, Whose};
use gangway_core::reply::{Part, Reply};
use gangway_core::secrets::Redactor;
use serde_json::{Map, Value, json};

use super::SharedService;
use super::exchange::{Exchange, Received};
use super::filters::from_base64;
use super::listing::{Place, list};
use super::manifest::{Kind, Parameter, Tool};
use super::request::media_type_of;
use super::template::{Base, FILE_MARK, Scope, items_of, text_of};
use crate::service::one_line;

/// Of the reply to a write that was done before the call failed. It may name what was made.
const MAX_MADE_BYTES: usize = 600;

pub struct ManifestTool {
    pub service: SharedService,
    /// Its key among the manifest's tools.
    pub name: String,
    pub parameters: BTreeMap<String, Parameter>,
}

#[async_trait]
impl Action for ManifestTool {
    fn examine(&self, arguments: &Map<String, Value>) -> Result<Examined, String> {
        let tool = self.tool()?;
        if !tool.one_of.is_empty() && !tool.one_of.iter().any(|name| arguments.contains_key(name)) {
            return Err(format!("give at least one of `{}`", tool.one_of.join("`, `")));
        }
        if arguments.get("page").is_some_and(|page| Place::parse(&text_of(page)).is_none()) {
            return Err(
                "`page` is no page number: leave it out at first, and then copy it from the last result"
                    .to_owned(),
            );
        }
        let call = Value::from(arguments.clone());
        let subject = tool.subject.as_ref().or(self.service.manifest.subject.as_ref());
        let subjects = subject
            .map_or(Ok(Vec::new()), |subject| subject.texts(Scope { call: &call, ..Scope::of(&call) }))?;
        let paths = self.file_parameters().flat_map(|name| items_of(call[name].clone()));
        Ok(Examined { subjects, files: paths.map(|path| text_of(&path)).collect() })
    }

    fn advise(&self, bridge: &Bridge, agent: &Agent) -> String {
        let advice = self.service.how_to_get_credentials(bridge, agent);
        format!("this agent has no credentials for this tool of {}. {advice}", self.service.manifest.title)
    }

    async fn run(&self, order: Order<'_>) -> Result<Reply, String> {
        let tool = self.tool()?;
        let exchange = Exchange::new(&self.service, &order, (&self.name, tool)).await?;
        self.check_account(tool, &exchange)?;
        let outcome = perform(&exchange, tool, self.with_files(&order)).await;
        let (redactor, warnings) = (exchange.redactor(), exchange.warnings.lock().clone());
        let mut reply = outcome.map_err(|error| redactor.text(error))?;
        let title = &self.service.manifest.title;
        reply
            .parts
            .extend((!warnings.is_empty()).then(|| Part::Text(format!("[{title} also said: {warnings}]"))));
        Ok(redacted(reply, &redactor))
    }
}

impl ManifestTool {
    fn tool(&self) -> Result<&Tool, String> {
        self.service.manifest.tools.get(&self.name).ok_or_else(|| "its manifest lacks it".to_owned())
    }

    fn file_parameters(&self) -> impl Iterator<Item = &String> {
        self.parameters.iter().filter(|(_, parameter)| parameter.kind == Kind::File).map(|(name, _)| name)
    }

    /// The arguments, with what templates can know of each file in place of its path.
    fn with_files(&self, order: &Order) -> Value {
        let describe = |path: &mut Value| {
            let given = text_of(path);
            let (name, size) =
                (given.rsplit('/').next().unwrap_or_default(), order.files.get(&given).map(|it| it.len()));
            *path = json!({FILE_MARK: given, "name": name, "size": size, "type": media_type_of(name)});
        };
        let mut call = Value::from(order.arguments.clone());
        for name in self.file_parameters() {
            match call.get_mut(name) {
                Some(Value::Array(paths)) => paths.iter_mut().for_each(describe),
                path => path.into_iter().for_each(describe),
            }
        }
        call
    }

    fn check_account(&self, tool: &Tool, exchange: &Exchange) -> Result<(), String> {
        let (service, order) = (&self.service, exchange.order);
        if tool.takes_updates
            && service.is_also_a_bot
            && exchange.token().as_deref() == service.secret(None, &service.token_name)
        {
            return Err(format!(
                "Not run: Gangway's own {} bot runs on this token, and this would take its messages away. It needs \
                 another bot's token, as this agent's secret {}.",
                service.manifest.title, service.token_name
            ));
        }
        let owner = (order.whose == Whose::Own).then_some(order.agent);
        let used: Vec<_> =
            tool.steps().flat_map(Tool::request_templates).flat_map(|it| it.paths(Base::Root)).collect();
        let values = service
            .manifest
            .auth
            .values
            .iter()
            .filter(|(name, _)| used.iter().any(|path| *path == ["auth", name]));
        let webhook = service.manifest.webhook.iter().filter(|_| tool.inbox).map(|webhook| &webhook.secret);
        match values
            .map(|(_, secret)| secret)
            .chain(webhook)
            .find(|secret| service.secret(owner, secret).is_none())
        {
            Some(unset) => Err(format!("Not run: {unset} must be set beside {}.", service.token_name)),
            None => Ok(()),
        }
    }
}

async fn perform(exchange: &Exchange<'_>, tool: &Tool, mut call: Value) -> Result<Reply, String> {
    let (no_paging, mut made) = (Map::new(), None);
    let after = |made: &Option<String>, error: String| match made {
        Some(made) => {
            format!("{error} An earlier request of this call had succeeded, with the reply: {made}")
        }
        None => error,
    };
    for step in &tool.before {
        if step.when.as_ref().map_or(Ok(true), |when| when.holds(exchange.scope(&call, &call)))? {
            let reply =
                exchange.send(step, &call, &no_paging).await.map_err(|error| after(&made, error))?.reply;
            if !step.is_get() && !tool.only_reads() {
                made = Some(one_line(&exchange.redactor().text(text_of(&reply)), MAX_MADE_BYTES));
            }
            if let Some(name) = &step.name {
                call[name] = reply;
            }
        }
    }
    if tool.items.is_some() {
        return list(exchange, tool, &call).await;
    }
    let received = exchange.send(tool, &call, &no_paging).await.map_err(|error| after(&made, error))?;
    show(exchange, tool, &call, received)
}

fn show(
    exchange: &Exchange,
    tool: &Tool,
    call: &Value,
    Received { answer, reply }: Received,
) -> Result<Reply, String> {
    let (scope, mut parts, mut structured) = (exchange.scope(call, &reply), Vec::new(), None);
    if !tool.fields.is_empty() || (exchange.service.errors.ok.is_some() && tool.text.is_none()) {
        let doubt =
            if tool.only_reads() { "" } else { "The outcome is unknown, so check before you repeat it. " };
        check_is_json(exchange, &reply).map_err(|error| format!("{doubt}{error}"))?;
    }
    if !tool.fields.is_empty() || (tool.only_reads() && tool.text.is_none() && tool.save.is_none()) {
        structured = Some(pick(tool, scope)?);
        parts.extend(structured.as_ref().map(|fields| Part::Text(text_of(fields))));
    }
    if let Some(text) = &tool.text {
        parts.extend(text.text(scope)?.map(Part::Text));
    }
    if let Some(name) = &tool.save {
        let no_file = || format!("{} sent no file.", exchange.service.manifest.title);
        let bytes = match &tool.content {
            Some(content) => {
                content.text(scope)?.and_then(|encoded| from_base64(&encoded)).ok_or_else(no_file)?.into()
            }
            None => answer.body,
        };
        let name = name.text(scope)?.unwrap_or_default();
        let name = exchange.redactor().text(name);
        let kept = exchange.redactor_for_files().bytes(bytes.clone());
        parts.extend(
            (kept != bytes).then(|| Part::Text("[The file held a token, which was replaced]".to_owned())),
        );
        parts.push(Part::File { media_type: media_type_of(&name), name, bytes: kept });
    }
    if parts.is_empty() {
        parts.push(Part::Text(if tool.only_reads() { "It is empty." } else { "Done." }.to_owned()));
    }
    Ok(Reply { parts, structured, is_error: false })
}

/// The fields that a model needs, without those that are empty. Without `fields` it is all of it.
pub fn pick(tool: &Tool, scope: Scope) -> Result<Value, String> {
    if tool.fields.is_empty() {
        return Ok(scope.root.clone());
    }
    let mut picked = Map::new();
    for field in &tool.fields {
        let is_filled = |value: &Value| ![json!(""), json!([]), json!({})].contains(value);
        picked.extend(field.value.fill(scope)?.filter(is_filled).map(|value| (field.name.clone(), value)));
    }
    Ok(picked.into())
}

/// Without this, a proxy's page would pass for an empty list.
pub fn check_is_json(exchange: &Exchange, reply: &Value) -> Result<(), String> {
    let (title, variable) = (&exchange.service.manifest.title, exchange.service.variable("BASE_URL"));
    (!reply.is_string())
        .then_some(())
        .ok_or_else(|| format!("{title} did not answer in JSON. The operator should check {variable}."))
}

fn redacted(mut reply: Reply, redactor: &Redactor) -> Reply {
    reply.structured.iter_mut().for_each(|value| redactor.json(value));
    for part in &mut reply.parts {
        if let Part::Text(text) = part {
            *text = redactor.text(std::mem::take(text));
        }
    }
    reply
}
