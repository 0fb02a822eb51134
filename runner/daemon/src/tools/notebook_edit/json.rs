//! A JSON object or list as its text, so that what is not changed keeps its order, spacing, escapes and digits.

use std::collections::BTreeMap;
use std::fmt;

use serde::Serialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;
use serde_json::ser::{PrettyFormatter, Serializer};
use serde_json::value::RawValue;

pub struct Container {
    /// Through the opening bracket.
    start: String,
    pub items: Vec<Item>,
    /// From after the last item.
    end: String,
}

pub struct Item {
    /// Empty in a list.
    key: String,
    /// Between the value before and the comma.
    gap: String,
    /// Between the comma and the value: space, and any key.
    lead: String,
    pub json: String,
}

/// How a file is laid out: its one level of indentation, or `None` if it is on one line.
pub struct Style(Option<String>);

impl Container {
    pub fn object(json: &str) -> serde_json::Result<Self> {
        let members: BTreeMap<String, &RawValue> = serde_json::from_str(json)?;
        Ok(Self::new(json, '{', members.into_iter().collect()))
    }

    pub fn list(json: &str) -> serde_json::Result<Self> {
        let values: Vec<&RawValue> = serde_json::from_str(json)?;
        Ok(Self::new(json, '[', values.into_iter().map(|value| (String::new(), value)).collect()))
    }

    /// The values are slices of `json`, which tells where they are.
    fn new(json: &str, bracket: char, mut values: Vec<(String, &RawValue)>) -> Self {
        values.sort_by_key(|(_, value)| value.get().as_ptr());
        let (start, mut rest) = json.split_at(json.find(bracket).map_or(0, |index| index + 1));
        let mut items = Vec::new();
        for (key, value) in values {
            let (before, from_value) = rest.split_at(value.get().as_ptr().addr() - rest.as_ptr().addr());
            let (gap, lead) = before.split_once(',').filter(|_| !items.is_empty()).unwrap_or(("", before));
            items.push(Item {
                key,
                gap: gap.to_owned(),
                lead: lead.to_owned(),
                json: value.get().to_owned(),
            });
            rest = from_value.split_at(value.get().len()).1;
        }
        Self { start: start.to_owned(), items, end: rest.to_owned() }
    }

    /// Of the outermost object.
    pub fn style(&self) -> Style {
        Style(self.items.first().and_then(Item::indentation).map(str::to_owned))
    }

    pub fn member(&self, key: &str) -> Option<&Item> {
        self.items.iter().find(|item| item.key == key)
    }

    pub fn member_mut(&mut self, key: &str) -> Option<&mut Item> {
        self.items.iter_mut().find(|item| item.key == key)
    }

    /// `None` if it is missing, or is of another type.
    pub fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(&self.member(key)?.json).ok()
    }

    /// How many items a member has, if it is a list. Counting takes no memory.
    pub fn length_of(&self, key: &str) -> Option<usize> {
        self.get::<Vec<IgnoredAny>>(key).map(|items| items.len())
    }

    /// A member that has this value already keeps its text.
    pub fn set(&mut self, key: &str, value: &Value, style: &Style) {
        if self.get::<Value>(key).as_ref() != Some(value) {
            self.overwrite(key, value, style);
        }
    }

    /// Does not parse the old value. A new key goes where sorting would put it, since Jupyter sorts them.
    pub fn overwrite(&mut self, key: &str, value: &Value, style: &Style) {
        if self.member(key).is_none() {
            let space = self.items.last().map_or("", Item::space);
            let lead = format!("{space}{}:{}", Value::from(key), if space.is_empty() { "" } else { " " });
            let place =
                self.items.iter().position(|item| item.key.as_str() > key).unwrap_or(self.items.len());
            self.items
                .insert(place, Item { key: key.to_owned(), gap: String::new(), lead, json: String::new() });
        }
        if let Some(item) = self.member_mut(key) {
            item.json = style.render(value, item.indentation());
        }
    }

    /// Whether it was there.
    pub fn remove_member(&mut self, key: &str) -> bool {
        self.items.iter().position(|item| item.key == key).map(|index| self.remove(index)).is_some()
    }

    pub fn remove(&mut self, index: usize) {
        let removed = self.items.remove(index);
        match self.items.first_mut() {
            Some(first) if index == 0 => first.lead = removed.space().to_owned() + first.lead.trim_start(),
            Some(_) => {}
            None => self.end = self.end.trim_start().to_owned(),
        }
    }

    /// For a list that is a member of the outermost object.
    pub fn insert(&mut self, index: usize, value: &Value, style: &Style) {
        let lead = match (self.items.last(), &style.0) {
            (Some(last), _) => last.lead.clone(),
            (None, Some(level)) => {
                self.end = format!("\n{level}]");
                format!("\n{level}{level}")
            }
            (None, None) => String::new(),
        };
        let mut item = Item { key: String::new(), gap: String::new(), lead, json: String::new() };
        item.json = style.render(value, item.indentation());
        self.items.insert(index, item);
    }
}

impl fmt::Display for Container {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.start)?;
        for (index, Item { gap, lead, json, .. }) in self.items.iter().enumerate() {
            write!(formatter, "{gap}{}{lead}{json}", if index == 0 { "" } else { "," })?;
        }
        formatter.write_str(&self.end)
    }
}

impl Item {
    fn space(&self) -> &str {
        self.lead.strip_suffix(self.lead.trim_start()).unwrap_or_default()
    }

    /// `None` if it does not start a line.
    fn indentation(&self) -> Option<&str> {
        Some(self.space().rsplit_once('\n')?.1)
    }
}

impl Style {
    fn render(&self, value: &Value, indentation: Option<&str>) -> String {
        let (Some(level), Some(indentation)) = (&self.0, indentation) else { return value.to_string() };
        let mut json = Vec::new();
        // Writing a value to memory cannot fail.
        let _ = value.serialize(&mut Serializer::with_formatter(
            &mut json,
            PrettyFormatter::with_indent(level.as_bytes()),
        ));
        String::from_utf8_lossy(&json).replace('\n', &format!("\n{indentation}"))
    }
}
