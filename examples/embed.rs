//! Prints what one requester may know about a situation, then follows their view.
//!
//! `cargo run --example embed -- ~/.doss kordi:pedro "booking a dinner"`

use std::time::Duration;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [vault, requester, situation] = &arguments[..] else {
        return Err("give a vault, a requester and a situation".into());
    };
    let engine = doss::Engine::open(vault)?;
    answer(&engine.session(requester)?, situation)?;
    Ok(engine.close()?)
}

/// The code that talks to a requester gets a session and nothing else.
fn answer(session: &doss::Session, situation: &str) -> Result<(), doss::Error> {
    let mut changes = session.subscribe();
    println!("{} fact(s) in the view", session.list().len());
    for fact in session.search(situation, 3)? {
        println!("{} ({:?}): {}", fact.topic, fact.level, fact.text.trim_end());
    }
    for topic in changes.wait(Duration::from_secs(5)).unwrap_or_default() {
        println!("changed: {topic}");
    }
    Ok(())
}
