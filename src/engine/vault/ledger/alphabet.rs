//! The ids and topics that a ledger line may hold, which are those of the Go tool.

use doss_gate::names;

pub fn is_requester(id: &str) -> bool {
    let (platform, id) = id.split_once(':').unwrap_or_default();
    platform.starts_with(|c: char| c.is_ascii_lowercase())
        && names::is_plain(platform)
        && id.starts_with(|c: char| c.is_ascii_alphanumeric())
        && id.chars().all(is_id_char)
}

fn is_id_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || matches!(c, '.' | '_' | '@' | '-')
}

pub fn is_topic(topic: &str) -> bool {
    !topic.starts_with("self/")
        && topic.split('/').all(|part| names::is_plain(part) && !matches!(part, "." | ".."))
}

/// The nearest id that the Go tool accepts in a ledger line.
pub fn fold_requester((platform, id): (&str, &str)) -> String {
    let id: String = id.chars().map(|c| if is_id_char(c) { c } else { '_' }).collect();
    let lead = if id.starts_with(|c: char| c.is_ascii_alphanumeric()) { "" } else { "x" };
    format!("{platform}:{lead}{id}")
}

/// The nearest topic that the Go tool accepts in a ledger line.
pub fn fold_topic(topic: &str) -> String {
    let fold = |part: &str| match part {
        "" | "." | ".." => "_".to_owned(),
        _ => part.chars().map(|c| if names::is_plain_char(c) { c } else { '_' }).collect(),
    };
    let folded = topic.split('/').map(fold).collect::<Vec<_>>().join("/");
    if folded.starts_with("self/") { format!("_{folded}") } else { folded }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn folding_reaches_the_go_alphabet_and_leaves_it_alone() {
        assert_eq!(fold_requester(("kordi", "pedro")), "kordi:pedro");
        assert_eq!(fold_requester(("matrix", "@p:example.org")), "matrix:x@p_example.org");
        assert_eq!(fold_topic("work/role"), "work/role");
        for topic in ["self/a", "地址", "home address", "a//b", "a/.."] {
            assert!(!is_topic(topic) && is_topic(&fold_topic(topic)), "{topic}");
        }
    }
}
