//! What sets one vendor apart from another that speaks the same protocol.

use crate::wire::Protocol;

#[derive(Clone, Copy, Debug)]
pub struct Vendor {
    pub protocol: Protocol,
    pub access: Access,
    pub default_model: Option<&'static str>,
    /// A request that costs nothing and fails on a bad key.
    pub check_path: &'static str,
    pub caching: Caching,
    pub forcing: Forcing,
    /// Chat Completions has two names for it, and servers that know only one ignore the other.
    pub max_tokens_field: &'static str,
    /// It ignores `tool_choice: none`, or lets call markup through as text under it.
    pub bars_tools_by_omission: bool,
    /// It refuses a round whose first call has no thought signature.
    pub wants_signed_calls: bool,
    /// Its chat template may refuse two user messages in a row.
    pub wants_alternating_roles: bool,
    /// The default window in tokens, of a server that drops what does not fit without saying so.
    pub silent_window: Option<u32>,
}

/// What sets a provider up.
#[derive(Clone, Copy, Debug)]
pub enum Access {
    /// `NAME_API_KEY`.
    Key { base_url: &'static str },
    /// `NAME_BASE_URL`.
    Address,
    /// Its table in the configuration.
    Configuration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Caching {
    Automatic,
    /// Claude caches only when `cache_control` asks it to.
    OnRequest,
    /// Automatic, and better when `prompt_cache_key` sends a conversation to one machine.
    RoutedByField,
    /// The same, but on Chat Completions by this header.
    RoutedByHeader(&'static str),
}

/// How a model is made to call a tool.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Forcing {
    Choice,
    /// The server honours `required` but not a name, so it is offered that tool alone.
    Offer,
    /// The choice is refused or ignored, so the model is asked.
    Words,
}

/// In the order in which a default model is looked for.
pub const BUILT_IN: [(&str, Vendor); 6] = [
    (
        "anthropic",
        Vendor {
            protocol: Protocol::Anthropic,
            access: Access::Key { base_url: "https://api.anthropic.com" },
            default_model: Some("claude-sonnet-5-6"),
            caching: Caching::OnRequest,
            ..PLAIN
        },
    ),
    (
        "openai",
        Vendor {
            protocol: Protocol::OpenaiResponses,
            access: Access::Key { base_url: "https://api.openai.com/v1" },
            default_model: Some("gpt-6.2-sol"),
            caching: Caching::RoutedByField,
            max_tokens_field: "max_completion_tokens",
            ..PLAIN
        },
    ),
    (
        "gemini",
        Vendor {
            access: Access::Key { base_url: "https://generativelanguage.googleapis.com/v1beta/openai" },
            default_model: Some("gemini-3.8-flash"),
            max_tokens_field: "max_completion_tokens",
            wants_signed_calls: true,
            ..PLAIN
        },
    ),
    (
        "xai",
        Vendor {
            access: Access::Key { base_url: "https://api.x.ai/v1" },
            default_model: Some("grok-4.7"),
            caching: Caching::RoutedByHeader("x-grok-conv-id"),
            ..PLAIN
        },
    ),
    (
        "openrouter",
        Vendor {
            access: Access::Key { base_url: "https://openrouter.ai/api/v1" },
            default_model: Some("openrouter/auto"),
            // Its list of models is public.
            check_path: "key",
            caching: Caching::OnRequest,
            ..PLAIN
        },
    ),
    (
        "ollama",
        Vendor { access: Access::Address, forcing: Forcing::Words, silent_window: Some(4_096), ..LOCAL },
    ),
];

/// A server that does what its protocol says.
const PLAIN: Vendor = Vendor {
    protocol: Protocol::OpenaiChat,
    access: Access::Configuration,
    default_model: None,
    check_path: "models",
    caching: Caching::Automatic,
    forcing: Forcing::Choice,
    max_tokens_field: "max_tokens",
    bars_tools_by_omission: false,
    wants_signed_calls: false,
    wants_alternating_roles: false,
    silent_window: None,
};

/// What works on llama.cpp, vLLM and the like.
const LOCAL: Vendor =
    Vendor { forcing: Forcing::Offer, bars_tools_by_omission: true, wants_alternating_roles: true, ..PLAIN };

impl Vendor {
    pub fn named(name: &str) -> Option<Self> {
        BUILT_IN.iter().find(|(built_in, _)| *built_in == name).map(|(_, vendor)| *vendor)
    }

    pub fn configured(name: &str, protocol: Option<Protocol>) -> Self {
        let vendor = Self::named(name).unwrap_or(match protocol {
            // Claude may be behind it, and its reasoning is bound to the list of tools.
            Some(Protocol::Anthropic) => PLAIN,
            _ => LOCAL,
        });
        Self { protocol: protocol.unwrap_or(vendor.protocol), ..vendor }
    }
}
