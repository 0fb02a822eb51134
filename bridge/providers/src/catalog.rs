//! What is known of models by their names.

use std::num::NonZeroU32;

use crate::config::ModelConfig;

/// A model's settings over what is known of it.
#[derive(Clone, Debug)]
pub struct Model {
    pub context_tokens: Option<u32>,
    /// The operator's limit. Without one the vendor's applies.
    pub max_output_tokens: Option<u32>,
    /// The limit for a protocol that demands one.
    pub output_ceiling: u32,
    pub vision: bool,
    pub reasons: bool,
    pub can_be_forced: bool,
    pub reasoning_effort: Option<String>,
    pub temperature: Option<f64>,
}

impl Model {
    pub fn new(name: &str, config: ModelConfig) -> Self {
        // Routers put the maker in front, and write versions with a dot.
        let name = name.rsplit('/').next().unwrap_or(name).replace('.', "-");
        let known = FAMILIES.iter().find(|(prefix, _)| name.starts_with(prefix));
        let family = known.map_or(UNKNOWN, |(_, family)| *family);
        Self {
            context_tokens: config.context_tokens.map(NonZeroU32::get).or(family.context_tokens),
            max_output_tokens: config.max_output_tokens.map(NonZeroU32::get),
            output_ceiling: family.output_ceiling,
            // A wrong guess costs one request, after which the loop drops the images.
            vision: config.vision.unwrap_or(true),
            reasons: family.reasons,
            can_be_forced: family.can_be_forced,
            reasoning_effort: config.reasoning_effort,
            temperature: config.temperature,
        }
    }
}

#[derive(Clone, Copy)]
struct Family {
    context_tokens: Option<u32>,
    output_ceiling: u32,
    reasons: bool,
    can_be_forced: bool,
}

const UNKNOWN: Family =
    Family { context_tokens: None, output_ceiling: 8_192, reasons: true, can_be_forced: true };

/// The first prefix that fits wins. Where a line's models differ, its row has the smaller limits.
const FAMILIES: &[(&str, Family)] = &[
    ("claude-3", limits(200_000, 4_096)),
    ("claude-haiku-4", limits(200_000, 64_000)),
    ("claude-haiku", limits(1_000_000, 128_000)),
    ("claude-sonnet-4-6", limits(1_000_000, 128_000)),
    ("claude-sonnet-4", limits(200_000, 64_000)),
    ("claude-opus-4-1", limits(200_000, 32_000)),
    ("claude-opus-4-2025", limits(200_000, 32_000)),
    ("claude-opus-4-5", limits(200_000, 64_000)),
    ("claude-opus-4", limits(1_000_000, 128_000)),
    ("claude", Family { can_be_forced: false, ..limits(1_000_000, 128_000) }),
    ("gpt-4", Family { reasons: false, ..limits(128_000, 16_384) }),
    ("gpt-5-6", limits(922_000, 128_000)),
    ("gpt-5", limits(272_000, 128_000)),
    ("gpt-6", limits(922_000, 128_000)),
    ("gemini", limits(1_048_576, 65_536)),
    ("grok-4-3", limits(1_000_000, 64_000)),
    ("grok-4-7", limits(500_000, 64_000)),
    ("grok", limits(256_000, 64_000)),
];

const fn limits(context_tokens: u32, output_ceiling: u32) -> Family {
    Family { context_tokens: Some(context_tokens), output_ceiling, ..UNKNOWN }
}
