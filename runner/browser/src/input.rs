//! The mouse and the keyboard. Pages cannot tell these events from a person's.

use chromiumoxide::cdp::browser_protocol::input::{
    DispatchKeyEventParams, DispatchKeyEventType, DispatchMouseEventParams, DispatchMouseEventType,
    InsertTextParams, MouseButton,
};
use chromiumoxide::keys::{self, KeyDefinition};
use serde::{Deserialize, Serialize};

use crate::devtools::Session;
use crate::error::{Error, Result};

/// Longer text goes in at once, as if pasted, since each key takes a few milliseconds.
const MAX_KEYED_BYTES: usize = 100;

// The bits by which DevTools knows the modifier keys.
const ALT: i64 = 1;
const CONTROL: i64 = 2;
const META: i64 = 4;
const SHIFT: i64 = 8;

/// A place in the window.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// A key, and the modifiers that are held with it.
#[derive(Debug)]
pub struct Chord {
    key: &'static KeyDefinition,
    modifiers: i64,
}

impl Chord {
    /// Reads `Enter`, `a` or `Control+Shift+k`.
    pub fn parse(given: &str) -> Result<Self> {
        let bad = || Error::BadKey(given.to_owned());
        let (mut name, mut modifiers) = (given, 0);
        while let Some((modifier, rest)) = name.split_once('+').filter(|(modifier, _)| !modifier.is_empty()) {
            modifiers |= match modifier.to_lowercase().as_str() {
                "alt" => ALT,
                "control" | "ctrl" => CONTROL,
                "meta" | "cmd" => META,
                "shift" => SHIFT,
                _ => return Err(bad()),
            };
            name = rest;
        }
        let name = match name.to_lowercase().as_str() {
            "space" => " ",
            "esc" => "Escape",
            "return" => "Enter",
            _ => name,
        };
        // The layout lists the number pad's arrows and digits too, under the same names.
        let key = keys::USKEYBOARD_LAYOUT
            .iter()
            .filter(|key| key.key.eq_ignore_ascii_case(name))
            .min_by_key(|key| (key.key != name, key.code.starts_with("Numpad")))
            .ok_or_else(bad)?;
        Ok(Self { key, modifiers })
    }

    pub(crate) async fn press(&self, page: &Session) -> Result<()> {
        let KeyDefinition { key, key_code, code, text } = *self.key;
        let text = text.or((key.len() == 1).then_some(key)).filter(|_| self.modifiers & !SHIFT == 0);
        let text =
            text.map(|text| if self.modifiers == SHIFT { text.to_uppercase() } else { text.to_owned() });
        let event = |kind, text| DispatchKeyEventParams {
            modifiers: Some(self.modifiers),
            key: Some(key.to_owned()),
            code: Some(code.to_owned()),
            windows_virtual_key_code: Some(key_code),
            text,
            ..DispatchKeyEventParams::new(kind)
        };
        page.call(event(DispatchKeyEventType::KeyDown, text)).await?;
        page.call(event(DispatchKeyEventType::KeyUp, None)).await.map(drop)
    }
}

/// Replaces what is selected in the focused field.
pub async fn type_text(page: &Session, text: &str) -> Result<()> {
    if text.is_empty() {
        return Chord::parse("Backspace")?.press(page).await;
    }
    if text.len() > MAX_KEYED_BYTES {
        return page.call(InsertTextParams::new(text)).await.map(drop);
    }
    for character in text.chars() {
        match Chord::parse(&character.to_string()) {
            Ok(key) if !character.is_control() => key.press(page).await?,
            _ => page.call(InsertTextParams::new(character)).await.map(drop)?,
        }
    }
    Ok(())
}

pub async fn move_mouse(page: &Session, Point { x, y }: Point) -> Result<()> {
    page.call(DispatchMouseEventParams::new(DispatchMouseEventType::MouseMoved, x, y)).await.map(drop)
}

pub async fn click(page: &Session, point: Point) -> Result<()> {
    move_mouse(page, point).await?;
    for (kind, held) in
        [(DispatchMouseEventType::MousePressed, 1), (DispatchMouseEventType::MouseReleased, 0)]
    {
        let event = DispatchMouseEventParams {
            button: Some(MouseButton::Left),
            buttons: Some(held),
            click_count: Some(1),
            ..DispatchMouseEventParams::new(kind, point.x, point.y)
        };
        page.call(event).await?;
    }
    Ok(())
}

pub async fn turn_wheel(page: &Session, Point { x, y }: Point, down: i32) -> Result<()> {
    let event = DispatchMouseEventParams {
        delta_x: Some(0.0),
        delta_y: Some(down.into()),
        ..DispatchMouseEventParams::new(DispatchMouseEventType::MouseWheel, x, y)
    };
    page.call(event).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_read_as_people_write_them() {
        for (given, key, modifiers) in [
            ("enter", "Enter", 0),
            ("A", "A", 0),
            ("Space", " ", 0),
            ("ArrowDown", "ArrowDown", 0),
            ("Ctrl+Shift+k", "k", CONTROL | SHIFT),
            ("Control++", "+", CONTROL),
        ] {
            let chord = Chord::parse(given).unwrap();
            assert_eq!((chord.key.key, chord.modifiers), (key, modifiers));
        }
        assert!(["", "Hyper+a", "hello"].iter().all(|given| Chord::parse(given).is_err()));
    }
}
