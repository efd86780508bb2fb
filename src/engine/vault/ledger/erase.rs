//! What the ledger keeps of a forgotten fact: that it was read, but nothing of its text.

use doss_gate::topic::Topic;
use serde_json::Map;

use super::Entry;

/// These lines, with no hash, part or note on those about a topic that `is_forgotten` picks. A short
/// text can be guessed from its hash, and a note may quote it.
pub fn without_texts(lines: &[u8], is_forgotten: &dyn Fn(&Topic) -> bool) -> Vec<u8> {
    let mut kept = Vec::with_capacity(lines.len());
    for line in lines.split_inclusive(|&byte| byte == b'\n') {
        match Entry::parse("", line.trim_ascii()) {
            Ok(entry) if is_forgotten(&Topic::of_file(&entry.topic)) => {
                let mut keys: Map<_, _> = serde_json::from_slice(line).unwrap_or_default();
                keys.retain(|key, _| key != "sha256" && key != "part");
                keys.insert("note".into(), "".into());
                kept.extend(format!("{}\n", serde_json::Value::from(keys)).into_bytes());
            }
            _ => kept.extend(line),
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_of_the_forgotten_topic_change_and_a_second_pass_changes_nothing() {
        let line = |topic: &str, rest: &str| {
            format!(
                r#"{{"level":"full",{rest}"shared":"{topic}","to":"k:a","ts":"2026-01-31T09:00:00Z","with":"k:b"}}"#
            )
        };
        let (read, other) = (r#""note":"182,000","part":"0-4","sha256":"ab","#, "not a record\r\n");
        let ledger = format!("{}\r\n{other}{}\n", line("pay", read), line("payroll", read));
        let erased =
            format!("{}\n{other}{}\n", line("pay", r#""note":"","#), line("payroll", read));
        for before in [&ledger, &erased] {
            let after = without_texts(before.as_bytes(), &|topic| topic.as_str() == "pay");
            assert_eq!(String::from_utf8_lossy(&after), erased);
        }
    }
}
