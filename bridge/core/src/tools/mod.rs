//! The tools that agents have, and the checking of calls to them.

pub(crate) mod arguments;
pub(crate) mod ask_user;
mod brief;
mod config;
pub(crate) mod cron;
mod describe_image;
mod edit;
mod http_request;
mod mcp_resource;
mod memory;
mod notify_user;
mod plan;
pub(crate) mod preview;
mod ranking;
#[cfg(test)]
mod reference;
mod risks;
mod schema;
mod scope;
pub(crate) mod skill;
pub(crate) mod sleep;
pub(crate) mod structured_output;
pub(crate) mod subagent;
mod subagent_profile;
mod task;
mod tool_call;
mod tool_search;
mod toolbox;
mod web_fetch;
mod web_search;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use gangway_protocol::text;
use gangway_protocol::tools::http_request::HttpRequest;
use gangway_protocol::tools::web_fetch::WebFetch;
use gangway_protocol::tools::{Interruption, Limits, Offer, Risk, Subject, Tool};
use schemars::{Schema, SchemaGenerator};
use serde_json::{Map, Value};
use wildmatch::WildMatch;

pub(crate) use self::edit::Edit;
pub(crate) use self::scope::Scope;
pub(crate) use self::toolbox::Added;
pub use self::toolbox::{Reach, Toolbox};
use crate::integrations::Integrations;
use crate::mcp;
use crate::message::ToolResult;
use crate::model::ToolSchema;
use crate::pending::Question;
use crate::permissions::Effect;
use crate::settings::{Globs, Overrides, Settings};
use crate::web::Web;

/// Longer than the deadline of any call.
pub(crate) const MAX_DEADLINE: Duration = Duration::from_secs(660);

/// These serve the bridge's own loop: they reach its user, or keep its list of tools short.
const OF_THE_LOOP: [&str; 4] = [
    ask_user::AskUser::NAME,
    notify_user::NotifyUser::NAME,
    tool_search::ToolSearch::NAME,
    tool_call::ToolCall::NAME,
];

/// The built-in tools. A [`Toolbox`] adds those of one agent.
pub struct Tools(Vec<Registered>);

/// A tool, with its type erased.
pub struct Registered {
    pub name: &'static str,
    /// Adds the schema of the tool's `details` to a generator.
    pub details: fn(&mut SchemaGenerator) -> Schema,
    offer: Offer,
    is_in_bridge: bool,
    /// False if the operator has switched off the service behind it.
    is_available: bool,
    description: String,
    parameters: Schema,
    fit_schema: fn(&mut Schema, Limits),
    examine: fn(Value, Vec<String>) -> Result<Checked, String>,
    interrupted: fn(Interruption) -> Option<Value>,
    /// Found when first asked for.
    risks: OnceLock<Vec<Risk>>,
}

/// A tool as it is offered to a client that has a model and a user of its own.
pub struct Standalone {
    pub schema: ToolSchema,
    /// Those that its calls can have. Empty if they are not known.
    pub risks: Vec<Risk>,
}

/// A call whose arguments are in order.
#[derive(Clone, Debug)]
pub(crate) struct Checked {
    pub work: Work,
    pub risk: Risk,
    pub subjects: Vec<Subject>,
    pub has_diff: bool,
    /// With slips mended and defaults filled in.
    pub arguments: Value,
    pub parallel: bool,
    pub deadline: Duration,
    /// What the result must say about the arguments.
    pub notes: Vec<String>,
}

/// What running a call comes to.
#[derive(Clone, Debug)]
pub(crate) enum Work {
    /// Sending it to the runner.
    Sandbox,
    Ask(Question),
    Notify(String),
    /// Running another call in its place.
    Forward {
        tool: String,
        arguments: Map<String, Value>,
    },
    Task(Arc<dyn Task>),
    Edit(Arc<dyn Edit>),
    Sleep(Duration),
    Delegate(Arc<subagent::Subagent>),
}

/// Work that the bridge does itself. It is dropped at a cancel, and after a crash it is done again only if it only reads.
#[async_trait]
pub(crate) trait Task: std::fmt::Debug + Send + Sync {
    async fn run(&self, scope: &Scope<'_>) -> ToolResult;
}

/// A tool that runs in the bridge.
trait BridgeTool: Tool {
    /// Fails with what is wrong with the arguments.
    fn work(self) -> Result<Work, String>;
}

impl Default for Tools {
    fn default() -> Self {
        macro_rules! in_sandbox {
            ($tool:ty) => {
                Registered::new::<$tool>(|arguments, notes| {
                    examine::<$tool>(arguments, notes, |_| Ok(Work::Sandbox))
                })
            };
        }
        fn in_bridge<T: BridgeTool>() -> Registered {
            Registered {
                is_in_bridge: true,
                ..Registered::new::<T>(|arguments, notes| examine(arguments, notes, T::work))
            }
        }
        let led = |tool: Registered| match tool.name {
            // The bridge leads a fetch, and the runner only does a part of it.
            WebFetch::NAME => in_bridge::<WebFetch>(),
            // It stays in the bridge if it names a secret.
            HttpRequest::NAME => Registered { is_in_bridge: false, ..in_bridge::<HttpRequest>() },
            _ => tool,
        };
        let own = [
            in_bridge::<web_search::WebSearch>(),
            in_bridge::<memory::Memory>(),
            in_bridge::<ask_user::AskUser>(),
            in_bridge::<notify_user::NotifyUser>(),
            in_bridge::<skill::Skill>(),
            in_bridge::<subagent::Subagent>(),
            in_bridge::<subagent_profile::SubagentProfile>(),
            in_bridge::<task::TaskTool>(),
            in_bridge::<plan::PlanTool>(),
            in_bridge::<cron::Cron>(),
            in_bridge::<sleep::Sleep>(),
            in_bridge::<brief::Brief>(),
            in_bridge::<describe_image::DescribeImage>(),
            in_bridge::<config::Config>(),
            in_bridge::<structured_output::StructuredOutput>(),
            in_bridge::<preview::Preview>(),
            in_bridge::<mcp_resource::McpResource>(),
            in_bridge::<tool_search::ToolSearch>(),
            in_bridge::<tool_call::ToolCall>(),
        ];
        Self(gangway_protocol::sandbox_tools!(in_sandbox).into_iter().map(led).chain(own).collect())
    }
}

fn examine<T: Tool>(
    arguments: Value,
    notes: Vec<String>,
    work: fn(T) -> Result<Work, String>,
) -> Result<Checked, String> {
    let call: T = serde_path_to_error::deserialize(&arguments)
        .map_err(|error| format!("`{}` is wrong: {}", error.path(), error.inner()))?;
    Ok(Checked {
        risk: call.risk(),
        subjects: call.subjects(),
        has_diff: T::HAS_DIFF,
        parallel: call.parallel(),
        deadline: call.deadline(),
        work: work(call)?,
        arguments,
        notes,
    })
}

impl Tools {
    pub(crate) fn with(web: &dyn Web) -> Self {
        let mut tools = Self::default();
        for tool in tools.0.iter_mut().filter(|tool| tool.name == web_search::WebSearch::NAME) {
            tool.is_available = web.can_search();
        }
        tools
    }

    pub fn all(&self) -> &[Registered] {
        &self.0
    }

    /// The tools in the list of an agent with these settings.
    pub fn schemas(&self, settings: &Settings) -> Vec<ToolSchema> {
        self.schemas_where(settings, |tool| !tool.is_on_demand(settings))
    }

    /// With those that are on demand.
    pub fn all_schemas(&self, settings: &Settings) -> Vec<ToolSchema> {
        self.schemas_where(settings, |_| true)
    }

    /// With those that are on demand, and without those that only the bridge's own loop needs.
    pub fn standalone(&self, settings: &Settings) -> Vec<Standalone> {
        let offer = |tool: &Registered| {
            let risks =
                tool.risks.get_or_init(|| risks::find(tool).into_iter().map(|(risk, _)| risk).collect());
            Standalone { schema: tool.schema(settings), risks: risks.clone() }
        };
        self.enabled(settings).filter(|tool| !is_of_the_loop(tool.name)).map(offer).collect()
    }

    pub(crate) fn core_schemas(&self, settings: &Settings) -> Vec<ToolSchema> {
        self.schemas_where(settings, |tool| tool.offer == Offer::Core || settings.tools.names(tool.name))
    }

    pub(crate) fn on_demand(&self, settings: &Settings) -> Vec<&'static str> {
        self.enabled(settings).filter(|tool| tool.is_on_demand(settings)).map(|tool| tool.name).collect()
    }

    pub(crate) fn is_in_bridge(&self, name: &str) -> bool {
        !self.is_built_in(name) || self.0.iter().any(|tool| tool.name == name && tool.is_in_bridge)
    }

    pub fn is_built_in(&self, name: &str) -> bool {
        self.0.iter().any(|tool| tool.name == name)
    }

    /// The tool of this name, or a sentence on which there are.
    pub fn find(&self, name: &str, settings: &Settings) -> Result<&Registered, String> {
        if let Some(tool) = self.0.iter().find(|tool| tool.name == name) {
            if !tool.is_available {
                return Err(format!("`{name}` is switched off by the operator."));
            }
            let removed = || format!("`{name}` is switched off by this agent's `tools` setting.");
            return settings.tools.matches(name).then_some(tool).ok_or_else(removed);
        }
        let names: Vec<_> = self.enabled(settings).map(|tool| tool.name).collect();
        Err(format!("There is no tool {:?}. The tools are: {}.", text::preview(name, 80), names.join(", ")))
    }

    /// Checks the settings that name tools, in which a misspelt name would silently do nothing.
    pub fn check_settings(&self, settings: &Overrides, services: &Integrations) -> Result<(), String> {
        services.check_settings(settings)?;
        let names: Vec<_> = self.0.iter().map(|tool| tool.name).collect();
        let rules = settings.rules.as_deref().unwrap_or_default();
        let in_tools = settings.tools.iter().flat_map(Globs::patterns).map(|glob| ("tools", glob));
        let mut globs = in_tools.chain(rules.iter().map(|rule| ("rules", rule.tool.as_str())));
        if let Some((setting, glob)) = globs.find(|(_, glob)| {
            !mcp::names::is_glob_for_tools(glob)
                && !services.has_tool_like(glob)
                && !names.iter().any(|name| WildMatch::new(glob).matches(name))
        }) {
            return Err(format!(
                "{setting}: {:?} matches none of {}, nor a service's tool",
                text::preview(glob, 80),
                names.join(", ")
            ));
        }
        if settings
            .language_servers
            .iter()
            .flatten()
            .any(|server| server.command.is_empty() || server.extensions.is_empty())
        {
            return Err("language_servers: each needs a `command` and `extensions`".to_owned());
        }
        if rules.iter().any(|rule| rule.admin && rule.decision != Effect::Ask) {
            return Err("rules: `admin` only goes with the decision `ask`".to_owned());
        }
        Ok(())
    }

    pub(crate) fn interrupted(&self, name: &str, how: Interruption) -> Map<String, Value> {
        match self.0.iter().find(|tool| tool.name == name).and_then(|tool| (tool.interrupted)(how)) {
            Some(Value::Object(details)) => details,
            _ => Map::new(),
        }
    }

    fn schemas_where(&self, settings: &Settings, is_wanted: impl Fn(&Registered) -> bool) -> Vec<ToolSchema> {
        self.enabled(settings).filter(|tool| is_wanted(tool)).map(|tool| tool.schema(settings)).collect()
    }

    fn enabled(&self, settings: &Settings) -> impl Iterator<Item = &Registered> {
        self.0.iter().filter(|tool| tool.is_available && settings.tools.matches(tool.name))
    }
}

fn is_reachable_on_demand(settings: &Settings) -> bool {
    [tool_search::ToolSearch::NAME, tool_call::ToolCall::NAME].iter().all(|name| settings.tools.matches(name))
}

/// Whether only the bridge's own loop needs the tool of this name.
pub fn is_of_the_loop(name: &str) -> bool {
    OF_THE_LOOP.contains(&name)
}

/// The result of a call in the bridge that failed so.
pub(crate) fn failure(error: &dyn std::error::Error) -> ToolResult {
    ToolResult::error(format!("Not done: {}.", error.to_string().trim_end_matches('.')))
}

/// The argument that best says what a call does, for a line that shows it to a person.
pub fn gist(arguments: &Map<String, Value>) -> Option<&str> {
    ["command", "url", "file_path", "directory_path", "pattern", "query", "code", "patch", "task", "action"]
        .iter()
        .find_map(|name| arguments.get(*name)?.as_str())
}

impl Registered {
    fn new<T: Tool>(examine: fn(Value, Vec<String>) -> Result<Checked, String>) -> Self {
        let (description, parameters) = schema::portable::<T>();
        Self {
            name: T::NAME,
            offer: T::OFFER,
            is_in_bridge: false,
            is_available: true,
            details: SchemaGenerator::subschema_for::<T::Details>,
            description,
            parameters,
            fit_schema: T::fit_schema,
            examine,
            interrupted: |how| serde_json::to_value(T::interrupted(how)?).ok(),
            risks: OnceLock::new(),
        }
    }

    pub(crate) fn check(
        &self,
        arguments: Map<String, Value>,
        settings: &Settings,
    ) -> Result<Checked, String> {
        let mut notes = Vec::new();
        arguments::conform(arguments, self.parameters(settings).as_value(), &mut notes)
            .and_then(|arguments| (self.examine)(arguments, notes))
            .map_err(|problem| format!("Not run: {problem}."))
    }

    /// Not if the agent's `tools` names it exactly, or leaves no other way to reach it.
    fn is_on_demand(&self, settings: &Settings) -> bool {
        self.offer == Offer::OnDemand && is_reachable_on_demand(settings) && !settings.tools.names(self.name)
    }

    fn schema(&self, settings: &Settings) -> ToolSchema {
        let mut parameters = self.parameters(settings).to_value();
        arguments::hide_marks(&mut parameters);
        ToolSchema { name: self.name.to_owned(), description: self.description.clone(), parameters }
    }

    fn parameters(&self, settings: &Settings) -> Schema {
        let mut parameters = self.parameters.clone();
        (self.fit_schema)(&mut parameters, Limits { max_timeout_seconds: settings.max_timeout.get() });
        parameters
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(tool: &str, arguments: Value, settings: &Settings) -> Result<Checked, String> {
        Tools::default().find(tool, settings)?.check(serde_json::from_value(arguments).unwrap(), settings)
    }

    #[test]
    fn harmless_slips_are_mended() {
        for (tool, given, parameter, expected) in [
            ("terminal", json!({"command": "x", "timeout": " 45"}), "timeout", json!(45)),
            ("terminal", json!({"command": "x", "timeout": 45.0}), "timeout", json!(45)),
            ("terminal", json!({"command": "x", "timeout": null}), "timeout", json!(30)),
            ("file_list", json!({"directory_path": ".", "recursive": "True"}), "recursive", json!(true)),
            ("file_read", json!({"file_path": "a", "pages": 3}), "pages", json!("3")),
            ("http_request", json!({"url": "u", "method": "post"}), "method", json!("POST")),
            ("http_request", json!({"url": "u", "body": {"a": 1}}), "body", json!(r#"{"a":1}"#)),
            ("http_request", json!({"url": "u", "headers": r#"{"X-N": 1}"#}), "headers", json!({"X-N": "1"})),
            (
                "web_click_extract",
                json!({"actions": r#"[{"type": "wait", "ms": "5"}]"#}),
                "actions",
                json!([{"type": "wait", "ms": 5}]),
            ),
        ] {
            assert_eq!(check(tool, given, &Settings::default()).unwrap().arguments[parameter], expected);
        }
    }

    #[test]
    fn an_error_names_the_parameter_and_what_it_takes() {
        for (tool, given, expected) in [
            ("terminal", json!({}), "`command` is missing, and takes a string"),
            ("terminal", json!({"command": ["ls"]}), "`command` takes a string, not [\"ls\"]"),
            ("terminal", json!({"cmd": "ls"}), "there is no parameter `cmd`; there are: command, timeout"),
            (
                "terminal",
                json!({"command": "x", "timeout": "soon"}),
                "`timeout` takes a whole number from 1 to 120",
            ),
            (
                "terminal",
                json!({"command": "x", "timeout": 0}),
                "`timeout` takes a whole number from 1 to 120",
            ),
            ("file_write", json!({"file_path": "a", "content": null}), "`content` is missing"),
            (
                "web_click_extract",
                json!({"actions": [{"type": "tap"}]}),
                "`actions[0].type` takes one of click, type",
            ),
            ("ask_user", json!({"question": format!("{:4001}", "?")}), "`question` takes 1 to 4000 bytes"),
            ("notify_user", json!({"text": format!("{:8001}", "!")}), "`text` takes 1 to 8000 bytes"),
            ("subagent", json!({"task": "x", "tools": ["a ".repeat(8_001)]}), "`tools` takes at most 16000"),
            ("terminl", json!({}), "There is no tool \"terminl\". The tools are: terminal, "),
        ] {
            let problem = check(tool, given, &Settings::default()).unwrap_err();
            assert!(problem.contains(expected), "{problem}");
        }
    }

    #[test]
    fn a_number_over_the_agents_maximum_is_lowered_with_a_note() {
        let settings = Settings { max_timeout: 10.try_into().unwrap(), ..Settings::default() };
        let lowered = check("terminal", json!({"command": "x", "timeout": 1e30}), &settings).unwrap();
        assert_eq!(lowered.arguments["timeout"], 10);
        assert_eq!(lowered.notes, ["`timeout` was lowered to its maximum of 10."]);
        let default = check("terminal", json!({"command": "x"}), &settings).unwrap();
        assert_eq!((&default.arguments["timeout"], default.notes.len()), (&json!(10), 0));
    }

    #[test]
    fn schemas_keep_to_what_every_provider_takes() {
        fn check(schema: &Value) {
            let portable = "type description properties required additionalProperties items enum default minimum \
                            maximum minItems maxItems";
            for keyword in schema.as_object().unwrap().keys() {
                assert!(portable.split(' ').any(|known| known == keyword), "{keyword} in {schema}");
            }
            assert!(schema["type"].is_string() && (schema["type"] != "array" || schema["items"].is_object()));
            let properties = schema["properties"].as_object().into_iter().flat_map(Map::values);
            properties
                .chain([&schema["items"], &schema["additionalProperties"]])
                .filter(|inner| inner.is_object())
                .for_each(check);
        }
        for tool in Tools::default().all_schemas(&Settings::default()) {
            assert!(!tool.description.is_empty() && !tool.description.contains('\n'));
            check(&tool.parameters);
        }
    }
}
