//! A YAML document as it should be after an edit, and how new parts of it are written.

use doss_gate::yaml::Node;

#[derive(Clone, Debug, Default)]
pub enum Value {
    #[default]
    Absent,
    Text(String),
    List(Vec<Child>),
    Map(Vec<Child>),
}

#[derive(Clone, Debug)]
pub struct Child {
    /// Empty in a list.
    pub key: String,
    pub value: Value,
    /// Its position in the document as it was read. `None` if it is new.
    pub origin: Option<usize>,
}

impl From<&Node<'_>> for Value {
    fn from(node: &Node) -> Self {
        let child = |(origin, (key, node)): (usize, (&str, &Node))| Child {
            key: key.into(),
            value: node.into(),
            origin: Some(origin),
        };
        match node {
            Node::Absent => Self::Absent,
            Node::Text(text) => Self::Text(text.to_string()),
            Node::List(items) => {
                Self::List(items.iter().map(|item| ("", item)).enumerate().map(child).collect())
            }
            Node::Map(entries) => {
                let entries = entries.iter().map(|entry| (&*entry.key, &entry.value));
                Self::Map(entries.enumerate().map(child).collect())
            }
        }
    }
}

impl Value {
    pub fn children(&self) -> &[Child] {
        match self {
            Self::List(children) | Self::Map(children) => children,
            Self::Absent | Self::Text(_) => &[],
        }
    }

    /// The value at `path` in nested maps, if there is one.
    pub fn get(&self, path: &[&str]) -> Option<&Self> {
        path.iter().try_fold(self, |map, key| {
            map.children().iter().find(|entry| entry.key == *key).map(|entry| &entry.value)
        })
    }

    /// The value at `path` in nested maps, whose keys may be in any letter case. What is missing is added.
    pub fn at(&mut self, path: &[&str]) -> &mut Self {
        path.iter().fold(self, |map, &key| {
            let entries = map.entries();
            let is_it = |entry: &Child| entry.key.eq_ignore_ascii_case(key);
            let position = entries.iter().position(is_it).unwrap_or_else(|| {
                entries.push(Child { key: key.into(), value: Self::Absent, origin: None });
                entries.len() - 1
            });
            &mut entries[position].value
        })
    }

    /// Makes this a map, if it is not one.
    pub fn entries(&mut self) -> &mut Vec<Child> {
        match self {
            Self::Map(entries) => entries,
            _ => {
                *self = Self::Map(Vec::new());
                self.entries()
            }
        }
    }

    /// Makes this a list, if it is not one. A lone item stays in it.
    pub fn items(&mut self) -> &mut Vec<Child> {
        match self {
            Self::List(items) => items,
            _ => {
                let lone = Some(std::mem::take(self)).filter(|it| matches!(it, Self::Text(_)));
                *self = Self::List(lone.map(Child::item).into_iter().collect());
                self.items()
            }
        }
    }

    /// Whether `node` says the same, whatever the order of its keys.
    pub fn equals(&self, node: &Node) -> bool {
        match (self, node) {
            (Self::Absent, Node::Absent) => true,
            (Self::Text(text), _) => node.scalar() == Some(text),
            (Self::List(ours), Node::List(theirs)) => {
                ours.len() == theirs.len()
                    && ours.iter().zip(theirs).all(|(ours, theirs)| ours.value.equals(theirs))
            }
            (Self::Map(ours), Node::Map(theirs)) if ours.len() == theirs.len() => {
                let (mut ours, mut theirs) = (Vec::from_iter(ours), Vec::from_iter(theirs));
                ours.sort_by_key(|entry| &entry.key);
                theirs.sort_by_key(|entry| &*entry.key);
                ours.iter().zip(theirs).all(|(a, b)| a.key == *b.key && a.value.equals(&b.value))
            }
            _ => false,
        }
    }
}

impl Child {
    pub fn item(value: Value) -> Self {
        Self { key: String::new(), value, origin: None }
    }
}

/// The habits of a file, which new text follows.
#[derive(Clone, Copy)]
pub struct Style {
    pub newline: &'static str,
    /// Spaces for each level.
    pub indent: usize,
    /// The file is JSON, and should stay so.
    pub always_quote: bool,
}

impl Style {
    pub fn scalar(self, text: &str) -> String {
        let is_plain = text.starts_with(char::is_alphabetic)
            && text.chars().all(|c| c.is_alphanumeric() || "._/-:@+* ".contains(c))
            && !text.ends_with([':', ' '])
            && !text.contains(": ")
            && !["null", "true", "false"].contains(&&*text.to_ascii_lowercase());
        if is_plain && !self.always_quote {
            text.into()
        } else {
            serde_json::json!(text).to_string()
        }
    }

    /// On one line.
    pub fn flow(self, value: &Value) -> String {
        let inside = || Vec::from_iter(value.children().iter().map(|it| self.flow_child(it)));
        match value {
            Value::Absent => "null".into(),
            Value::Text(text) => self.scalar(text),
            Value::List(_) => format!("[{}]", inside().join(", ")),
            Value::Map(_) => format!("{{{}}}", inside().join(", ")),
        }
    }

    pub fn flow_child(self, Child { key, value, .. }: &Child) -> String {
        match key.is_empty() {
            true => self.flow(value),
            false => format!("{}: {}", self.scalar(key), self.flow(value)),
        }
    }

    /// A line for each child, each after a line break. Lists inside them go in brackets.
    pub fn block<'c>(self, children: impl IntoIterator<Item = &'c Child>, column: usize) -> String {
        let line = |child: &Child| {
            let content = match &child.value {
                value if child.key.is_empty() => format!("- {}", self.flow(value)),
                Value::Map(entries) if !entries.is_empty() => {
                    self.scalar(&child.key) + ":" + &self.block(entries, column + self.indent)
                }
                _ => self.flow_child(child),
            };
            format!("{}{}{content}", self.newline, " ".repeat(column))
        };
        children.into_iter().map(line).collect()
    }
}
