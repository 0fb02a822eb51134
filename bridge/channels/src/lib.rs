//! Bots for Discord, Slack and Telegram.
