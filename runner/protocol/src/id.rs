//! Ids that Gangway makes up.

/// Defines an id that is a prefix and 96 random bits in hex, and so is safe in a path, a name or a URL.
#[macro_export]
macro_rules! random_id {
    ($(#[$documentation:meta])* $name:ident, $prefix:literal) => {
        $(#[$documentation])*
        #[derive(
            Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize, schemars::JsonSchema,
        )]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn random() -> Self {
                Self::from_bits($crate::id::random_bits())
            }

            pub fn from_bits(bits: $crate::id::Bits) -> Self {
                Self($crate::id::spell($prefix, bits))
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = $crate::id::MalformedId;

            fn try_from(id: String) -> Result<Self, Self::Error> {
                $crate::id::check(&id, $prefix).map(|()| Self(id))
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.write_str(&self.0)
            }
        }
    };
}

random_id!(
    /// The bridge's own id for a call. Providers' ids repeat, so they cannot serve.
    CallId,
    "call_"
);

random_id!(
    /// One run of a runner. A call that was sent to one boot is never sent to another.
    BootId,
    "boot_"
);

const DIGITS: usize = 24;

pub type Bits = [u8; DIGITS / 2];

#[derive(Debug, thiserror::Error)]
#[error("this id should be `{0}` and {DIGITS} hex digits")]
pub struct MalformedId(&'static str);

#[doc(hidden)]
pub fn random_bits() -> Bits {
    rand::random()
}

#[doc(hidden)]
pub fn spell(prefix: &str, bits: Bits) -> String {
    format!("{prefix}{}", hex::encode(bits))
}

#[doc(hidden)]
pub fn check(id: &str, prefix: &'static str) -> Result<(), MalformedId> {
    match id.strip_prefix(prefix) {
        Some(digits) if digits.len() == DIGITS && digits.bytes().all(|byte| byte.is_ascii_hexdigit()) => {
            Ok(())
        }
        _ => Err(MalformedId(prefix)),
    }
}
