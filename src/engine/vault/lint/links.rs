//! Finds the facts that a link names, as note apps do.

use std::collections::HashMap;

use doss_gate::names;
use doss_gate::topic::Topic;

/// Every fact's topic and path, by the last part of its topic.
pub struct Targets<'c>(HashMap<String, Vec<(Topic, &'c str)>>);

impl<'c> Targets<'c> {
    /// `paths` are relative to `self/`.
    pub fn new(paths: impl Iterator<Item = &'c str>) -> Self {
        let mut by_name = HashMap::<_, Vec<_>>::new();
        for path in paths.filter(|path| names::strip_markdown_extension(path).is_some()) {
            // Logseq keeps the page `a/b` in `a___b.md`.
            let topic = Topic::of_file(&path.replace("___", "/"));
            by_name.entry(last_part(topic.as_str()).to_owned()).or_default().push((topic, path));
        }
        Self(by_name)
    }

    /// The path of the fact that a link to `target` in the fact at `from` leads to: by its path
    /// from that folder, or else the nearest whose topic ends so.
    pub fn resolve(&self, from: &str, target: &str) -> Option<&'c str> {
        // basic-memory links by `memory://`. In a table, a wikilink's `|` has a backslash before it.
        let target = target.strip_prefix("memory://").unwrap_or(target);
        let target = target.split(['#', '^', '\\']).next().filter(|it| !it.contains("://"))?;
        let (target, from) = (Topic::of_file(target.trim()), Topic::of_file(from));
        let candidates = self.0.get(last_part(target.as_str()))?;
        let mut relative = Vec::from_iter(from.as_str().split('/'));
        relative.pop();
        for part in target.as_str().split('/') {
            match part {
                "" | "." => {}
                ".." => drop(relative.pop()),
                name => relative.push(name),
            }
        }
        let relative = relative.join("/");
        let end = target.as_str().trim_start_matches(['.', '/']);
        let end = end.strip_prefix("self/").unwrap_or(end);
        let nearness = |topic: &str| {
            let shared = topic.split('/').zip(from.as_str().split('/')).take_while(|(a, b)| a == b);
            (topic == relative, shared.count(), usize::MAX - topic.len())
        };
        let is_named = |topic: &str| {
            topic == relative
                || topic
                    .strip_suffix(end)
                    .is_some_and(|above| above.is_empty() || above.ends_with('/'))
        };
        let named = candidates.iter().filter(|(topic, _)| is_named(topic.as_str()));
        named.max_by_key(|(topic, _)| nearness(topic.as_str())).map(|(_, path)| *path)
    }
}

fn last_part(topic: &str) -> &str {
    topic.rsplit('/').next().unwrap_or(topic)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_link_leads_to_the_nearest_fact_of_that_name() {
        let paths = ["Job Search.md", "a/pay.md", "b/c/pay.md", "b/health___sleep.md", "b/x.png"];
        let targets = Targets::new(paths.into_iter());
        for (target, path) in [
            ("job search#Offers", Some("Job Search.md")),
            ("../../Job Search.MD", Some("Job Search.md")),
            ("pay", Some("b/c/pay.md")),
            ("/self/a/pay.md", Some("a/pay.md")),
            ("memory://a/pay", Some("a/pay.md")),
            ("health/sleep", Some("b/health___sleep.md")),
            ("https://example.org/a/pay", None),
            ("x.png", None),
            ("z/pay", None),
            ("#pay", None),
        ] {
            assert_eq!(targets.resolve("b/d/note.md", target), path, "{target}");
        }
    }
}
