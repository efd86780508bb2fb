//! Finds the hidden texts that a fact carries. Paths are relative to `self/`.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use doss_gate::holds::audience::{Audience, Presence};
use doss_gate::holds::wording::{Passage, Passages, Phrases, SENTENCE, Wording};
use doss_gate::holds::{Cause, Hold};
use doss_gate::policy::{Level, Policy};
use doss_gate::topic::Topic;
use git2::Oid;

use super::history::{History, Trust};
use super::index::Version;
use super::lazy::{NotGathered, Pace};
use super::repository::OUTSIDE;
use super::seen::Sighting;
use super::tracer::Tracer;

/// How many versions are looked up, and how many of them are read: of one topic, and in all among
/// those that the rules hide and among the rest. One origin is enough for a hold.
const MOST_FOUND: usize = 2048;
const MOST_SEEN: usize = 64;
const MOST_OF_A_TOPIC: usize = 3;
const MOST_READ: usize = 12;

/// A passage of another version, which the fact may have taken.
#[derive(Clone)]
struct Origin {
    topic: Topic,
    level: Level,
    wording: Wording,
    audience: Audience,
    /// 0 if it was there at the accepted commit, or is a draft. Else the number of its commit.
    step: usize,
    /// The commit that brought it, if any did.
    commit: Option<Oid>,
    /// Whether its audience can already read it, so that a copy shows them nothing new.
    is_out: bool,
    /// The phrases that its readers were seen to have no later than this version did.
    quoted: Phrases,
}

impl Tracer<'_> {
    /// With no history to say which came first, only a near duplicate of a narrowed fact is held.
    pub fn by_duplicates(&self, fact: &Passages) -> Result<Vec<Hold>> {
        let drafts = self.drafts()?;
        let mut holds = Vec::new();
        let passages = fact.joined();
        let phrases = Phrases::from_iter(passages.iter().flat_map(|it| it.wording.phrases()));
        let paths = drafts.find_in(phrases.into_iter(), 50).into_iter();
        for path in paths.filter(|path| self.is_narrower(path)).take(MOST_READ) {
            let Some(bytes) = self.on_disk(path)? else { continue };
            let (topic, original) =
                (Topic::of_file(path), Passages::of(&bytes, &self.policy.reading));
            let body = |fact: &Passages| Wording::joined(fact.at(Level::Full));
            if !body(fact).carries(&body(&original), &Phrases::default()).is_nearly_all() {
                continue;
            }
            for level in [Level::Full, Level::Rough] {
                let allowed = vec![self.audience(&topic, level).with_tags(&original.tags())];
                let evidence = digest(&body(fact).phrases().collect());
                let hold = Hold::new(&self.topic, level, Cause::Text, topic.as_str(), &evidence);
                holds.push(Hold { allowed, ..hold });
            }
        }
        Ok(holds)
    }

    /// Whether some reader of this fact gets less of the one at `path`, by the rules alone.
    fn is_narrower(&self, path: &str) -> bool {
        let other = Topic::of_file(path);
        let covers =
            |level| self.audience(&other, level).covers(&self.audience(&self.topic, level));
        !(covers(Level::Full) && covers(Level::Rough))
    }

    /// Without `history`, only what was seen is an origin.
    pub fn by_text(&self, history: Option<&History>, fact: &Passages) -> Result<Vec<Hold>> {
        let (mut before, mut edits) = (None, Vec::new());
        if let Some(history) = history {
            before =
                history.accepted_blob(self.path)?.map(|it| self.read(history, it)).transpose()?;
            edits = self.changes_since(history, &self.topic, before.as_ref())?;
        }
        let mut own = Vec::new();
        for (_, later) in edits.iter().filter(|(earlier, later)| later.hides_more_than(earlier)) {
            let audience = |level| Ok(self.audience(&self.topic, level));
            own.extend(self.passages(fact, (&self.topic, later.clone()), audience)?);
        }
        let mut earlier =
            Vec::from_iter(before.iter().chain(edits.iter().map(|it| &it.1)).cloned());
        {
            let seen = self.evidence.seen(self.policy, self.pace)?;
            let unjudged = seen.of(&self.topic).filter(|it| !it.is_judged && before.is_none());
            earlier.extend(unjudged.map(|it| it.as_meant().clone().under(&self.policy.reading)));
        }
        earlier.extend(edits.iter().map(|it| it.0.clone()).filter(|_| before.is_none()));
        let mut holds = Vec::new();
        for passage in fact.joined() {
            let readers = self.audience(&self.topic, passage.level).with_tags(&passage.tags);
            if !readers.is_nobody() {
                holds.extend(self.by_titles(history, (fact, &passage), &earlier)?);
            }
            // What the fact said when it was accepted was judged then, for those who got that part.
            // That lasts until the text is hidden or taken out: its return is then like any arrival.
            let withdrawn = Phrases::from_iter(edits.iter().flat_map(|(earlier, later)| {
                &earlier.shown_with(&passage) - &later.shown_with(&passage)
            }));
            let shown = before.as_ref().map(|it| it.shown_with(&passage)).unwrap_or_default();
            let mut known = &shown - &withdrawn;
            if readers.is_nobody() || passage.wording.phrases().all(|it| known.contains(&it)) {
                continue;
            }
            let find = |known: &Phrases| {
                let committed =
                    history.map(|it| self.origins(it, fact, known, false)).transpose()?;
                let mut origins = committed.unwrap_or_default();
                origins.extend(
                    self.seen_origins(fact, &readers, known)?.into_iter().chain(own.clone()),
                );
                self.on_passage(history, (&passage, &readers), &origins, [known, &withdrawn])
            };
            if find(&known)?.is_empty() {
                continue;
            }
            // These readers may have the text anyway, as with a template. The closest facts crowd
            // out those that share only a line, so what they leave is looked up once more.
            for history in [history; 2].into_iter().flatten() {
                let origins = self.origins(history, fact, &known, true)?;
                for open in origins.iter().filter(|it| it.is_out && it.audience.covers(&readers)) {
                    if self.is_template(&open.topic) {
                        let others = self.origins(history, fact, &known, false)?;
                        known.extend(self.own_text_of(history, open, (&others, &readers))?);
                    } else {
                        known.extend(open.wording.phrases());
                    }
                }
            }
            holds.extend(find(&known)?);
        }
        Ok(holds)
    }

    /// For a heading that has lost its tag since one of this fact's `earlier` versions.
    fn by_titles(
        &self,
        history: Option<&History>,
        (fact, passage): (&Passages, &Passage),
        earlier: &[Passages],
    ) -> Result<Vec<Hold>> {
        let (topic, level, mut holds) = (&self.topic, passage.level, Vec::new());
        for (tags, phrases) in earlier.iter().flat_map(|it| fact.untagged_titles(passage, it)) {
            holds.push(Hold {
                allowed: vec![self.audience(topic, level).with_tags(tags)],
                rules: self.older_rules(history)?,
                tags: passage.tags.clone(),
                ..Hold::new(topic, level, Cause::Text, topic.as_str(), &digest(&phrases))
            });
        }
        Ok(holds)
    }

    /// The phrases of an open `template`, less those that a hidden text among `others` had before any
    /// template did. Saving a note as a template is no decision to show it.
    fn own_text_of(
        &self,
        history: &History,
        template: &Origin,
        (others, readers): (&[Origin], &Audience),
    ) -> Result<Phrases> {
        let mut phrases = Phrases::from_iter(template.wording.phrases());
        let (templates, others): (Vec<_>, Vec<_>) =
            others.iter().chain([template]).partition(|it| self.is_template(&it.topic));
        for hidden in others.into_iter().filter(|it| !it.audience.covers(readers)) {
            let Some(commit) = hidden.commit else { continue };
            let mut taken = &phrases & &hidden.wording.phrases().collect();
            for version in &templates {
                let came_first = match version.commit.filter(|_| !taken.is_empty()) {
                    None => false,
                    // Within one commit, only a narrowing rule marks the original.
                    Some(same) if same == commit => {
                        let carried = version.wording.carries(&hidden.wording, &Phrases::default());
                        !(self.evidence.narrowings.apply_to(&hidden.topic)
                            && carried.is_nearly_all())
                    }
                    Some(other) => {
                        anyhow::ensure!(self.pace == Pace::Patient, NotGathered);
                        history.repository.with(|git| git.graph_descendant_of(commit, other))?
                    }
                };
                if came_first {
                    taken = &taken - &version.wording.phrases().collect();
                }
            }
            phrases = &phrases - &taken;
        }
        Ok(phrases)
    }

    fn read(&self, history: &History, blob: Oid) -> Result<Passages> {
        Ok(Passages::of(&self.spend_on(history.repository.blob(blob)?)?, &self.policy.reading))
    }

    /// Each version of a fact that was committed or seen since the `accepted` one, with one before it.
    fn changes_since(
        &self,
        history: &History,
        topic: &Topic,
        accepted: Option<&Passages>,
    ) -> Result<Vec<(Passages, Passages)>> {
        let mut changes = Vec::new();
        for (old, new) in self.edits(history, topic)? {
            let nothing = || Ok(Passages::of(&[], &self.policy.reading));
            changes.push((
                self.read(history, old)?,
                new.map_or_else(nothing, |it| self.read(history, it))?,
            ));
        }
        let seen = self.evidence.seen(self.policy, self.pace)?;
        let later = seen.of(topic).filter(|it| !it.is_judged);
        let later = later.map(|it| it.as_meant().clone().under(&self.policy.reading));
        changes.extend(accepted.into_iter().cycle().cloned().zip(later));
        Ok(changes)
    }

    /// The passages of the versions that were only seen, and that are hidden from some of `readers`.
    fn seen_origins(
        &self,
        fact: &Passages,
        readers: &Audience,
        known: &Phrases,
    ) -> Result<Vec<Origin>> {
        let seen = self.evidence.seen(self.policy, self.pace)?;
        let phrases = Phrases::from_iter(fact.phrases().filter(|it| !known.contains(it)));
        // Since when these readers have had each phrase, in this fact or in another that is still there.
        let own = seen.of(&self.topic).next_back().into_iter().flat_map(Sighting::since);
        let mut first = HashMap::<_, _>::from_iter(own);
        let mut hidden = Vec::new();
        for sighting in seen.find(&phrases).take(MOST_SEEN) {
            let topic = Topic::of_file(&sighting.path);
            let is_there = topic != self.topic && self.facts.stamp(&sighting.path).is_some();
            // The next look will read it under the present policy, and must not change the answer.
            let is_stale = is_there && !sighting.is_judged && !sighting.stood_under(self.policy);
            let bytes = if is_stale { self.on_disk(&sighting.path)? } else { None };
            let reading = &self.policy.reading;
            let (then, version) = match bytes
                .filter(|it| super::blob_of(it).to_string() == sighting.blob)
            {
                Some(bytes) => (self.policy, Passages::of(&bytes, reading)),
                None => {
                    (seen.policy_of(sighting, self.policy), sighting.fact.clone().under(reading))
                }
            };
            let audience = |level| Ok(self.audience_of_seen((sighting, then), is_there, level));
            let passages = self.passages(fact, (&topic, version), audience)?.into_iter();
            let (open, closed): (Vec<_>, Vec<_>) =
                passages.partition(|it| it.audience.covers(readers));
            let open = Phrases::from_iter(open.iter().flat_map(|it| it.wording.phrases()));
            if is_there && seen.of(&topic).next_back().is_some_and(|it| std::ptr::eq(it, sighting))
            {
                for (phrase, since) in sighting.since().filter(|it| open.contains(&it.0)) {
                    first.entry(phrase).and_modify(|it| *it = since.min(*it)).or_insert(since);
                }
            }
            hidden.extend((!closed.is_empty()).then_some((sighting, closed, open)));
        }
        let mut origins = Vec::new();
        for (sighting, closed, mut quoted) in hidden {
            let was_here =
                |(phrase, since): &(u64, u32)| first.get(phrase).is_some_and(|it| it <= since);
            let others = sighting.since().filter(|_| closed[0].topic != self.topic);
            quoted.extend(others.filter(was_here).map(|(phrase, _)| phrase));
            quoted.extend(sighting.spared().filter(|_| closed[0].topic == self.topic));
            if sighting.fact.phrases().any(|it| phrases.contains(&it) && !quoted.contains(&it)) {
                origins.push(
                    closed.into_iter().map(move |it| Origin { quoted: quoted.clone(), ..it }),
                );
            }
        }
        Ok(origins.into_iter().take(MOST_READ).flatten().collect())
    }

    fn audience_of_seen(
        &self,
        (sighting, then): (&Sighting, &Policy),
        is_there: bool,
        level: Level,
    ) -> Audience {
        let topic = Topic::of_file(&sighting.path);
        let presence = match sighting.is_judged {
            _ if self.is_template(&topic) => return self.audience(&self.topic, Level::Rough),
            // A rule on this very fact was the owner's word on all that it has said lately.
            false if topic == self.topic => return self.audience(&topic, level),
            _ if is_there => Presence::Present,
            true => Presence::LongGone,
            false => Presence::JustGone,
        };
        self.audience_through(&[then, self.policy], presence, (&topic, level))
    }

    fn on_passage(
        &self,
        history: Option<&History>,
        (passage, readers): (&Passage, &Audience),
        origins: &[Origin],
        [known, withdrawn]: [&Phrases; 2],
    ) -> Result<Vec<Hold>> {
        let mut found = BTreeMap::<_, Phrases>::new();
        let mut inherited = BTreeMap::new();
        for origin in origins {
            let is_own = origin.topic == self.topic;
            let recorded = if is_own { &[] } else { self.evidence.recorded.on(&origin.topic) };
            if recorded.is_empty() && origin.audience.covers(readers) {
                continue;
            }
            // Text that was here first is quoted there.
            let own = origins.iter().filter(|it| it.topic == self.topic && !is_own);
            let first = own.filter(|own| (1..=origin.step).contains(&own.step));
            let first =
                first.flat_map(|it| it.wording.phrases()).chain(origin.quoted.iter().copied());
            let known = known.iter().copied().chain(first.filter(|it| !withdrawn.contains(it)));
            let carried = passage.wording.carries(&origin.wording, &known.collect());
            if !carried.is_much() {
                continue;
            }
            let recorded = recorded.iter().filter(|hold| hold.level == origin.level);
            inherited.extend(recorded.map(|hold| (&hold.id, hold)));
            let has_it = |other: &&Origin| {
                other.is_out
                    && !self.is_template(&other.topic)
                    && carried.phrases.is_subset(&other.wording.phrases().collect())
            };
            let others = origins.iter().filter(has_it).chain([origin]);
            let mut allowed = Vec::from_iter(others.map(|it| it.audience.clone()));
            allowed.sort();
            allowed.dedup();
            if !allowed.iter().any(|allowed| allowed.covers(readers)) {
                found.entry((&origin.topic, allowed)).or_default().extend(carried.phrases);
            }
        }
        if found.is_empty() && inherited.is_empty() {
            return Ok(Vec::new());
        }
        let (level, rules) = (passage.level, self.older_rules(history)?);
        let new = found.into_iter().map(|((from, allowed), phrases)| {
            let hold = Hold::new(
                &self.topic,
                level,
                Cause::Text,
                from.as_str().trim_start_matches(OUTSIDE),
                &digest(&phrases),
            );
            Hold { allowed, rules: rules.clone(), ..hold }
        });
        let inherited =
            inherited.values().map(|it| it.carried_to(&self.topic, level, rules.clone()));
        Ok(new.chain(inherited).map(|hold| Hold { tags: passage.tags.clone(), ..hold }).collect())
    }

    /// The passages of the versions that share the most with `fact` beyond what is `known`: only
    /// accepted ones that the rules do not hide, or else any.
    fn origins(
        &self,
        history: &History,
        fact: &Passages,
        known: &Phrases,
        only_open: bool,
    ) -> Result<Vec<Origin>> {
        let past = self.past(history)?;
        let phrases = Phrases::from_iter(fact.phrases().filter(|phrase| !known.contains(phrase)));
        // Facts under one rule fare alike, and a policy may have thousands of groups.
        let mut by_rule = HashMap::new();
        let mut is_narrower = |path: &str, topic: &Topic| {
            let ruled = topic.lineage().find(|scope| self.policy.has_rule_on(scope));
            path.starts_with(OUTSIDE)
                || !self.is_template(topic)
                    && *by_rule
                        .entry(ruled.map(str::to_owned))
                        .or_insert_with(|| self.is_narrower(path))
        };
        let (mut origins, mut of_topic, mut in_all) = (Vec::new(), HashMap::new(), [0; 2]);
        let whole = Wording::joined(fact.passages.iter().map(|passage| &passage.wording));
        let strays = past.strays.find(phrases.iter().copied())?.take(MOST_OF_A_TOPIC);
        let strays = strays.map(|found| found.map(|version| Version { is_stray: true, ..version }));
        for version in strays.chain(past.index.find(phrases.iter().copied())?.take(MOST_FOUND)) {
            if in_all[0] == MOST_READ && (only_open || in_all[1] == MOST_READ) {
                break;
            }
            let version = version?;
            let topic = Topic::of_file(&version.path);
            let step = past.recent.get(&version.added_by).copied().unwrap_or(0);
            let (is_own, is_hidden) = (topic == self.topic, is_narrower(&version.path, &topic));
            if (!is_own && in_all[usize::from(is_hidden)] == MOST_READ) || (only_open && is_hidden)
            {
                continue;
            }
            let is_accepted = !version.path.starts_with(OUTSIDE)
                && history.accepted_blob(&version.path)? == Some(version.blob);
            let count = of_topic.entry((topic, is_accepted, step == 0)).or_insert(0);
            if *count < MOST_OF_A_TOPIC && (is_accepted || !only_open) {
                *count += 1;
                in_all[usize::from(is_hidden)] += usize::from(!is_own);
                let step = if is_accepted { 0 } else { step };
                let bytes = self.spend_on(history.repository.blob(version.blob)?)?;
                let read = (&*bytes, Passages::of(&bytes, &self.policy.reading));
                let theirs =
                    Wording::joined(read.1.passages.iter().map(|passage| &passage.wording));
                if only_open || !whole.carries(&theirs, known).phrases.is_empty() {
                    origins.extend(self.of_version(
                        history,
                        fact,
                        &version,
                        read,
                        (step, is_accepted),
                    )?);
                }
            }
        }
        if !only_open && history.trust != Trust::Unordered {
            let drafts = self.drafts()?.find_in(phrases.into_iter(), 0).into_iter();
            let hidden = drafts.filter(|path| is_narrower(path, &Topic::of_file(path)));
            for path in hidden.take(MOST_READ) {
                let (topic, bytes) =
                    (Topic::of_file(path), self.on_disk(path)?.unwrap_or_default());
                let draft = Passages::of(&bytes, &self.policy.reading);
                let audience = |level| Ok(self.audience(&topic, level));
                origins.extend(self.passages(fact, (&topic, draft), audience)?);
            }
        }
        Ok(origins)
    }

    fn of_version(
        &self,
        history: &History,
        fact: &Passages,
        version: &Version,
        (bytes, committed): (&[u8], Passages),
        (step, is_accepted): (usize, bool),
    ) -> Result<Vec<Origin>> {
        let topic = Topic::of_file(&version.path);
        // A rule on this very fact was the owner's word on all that it has said since it was accepted.
        let is_own_and_recent =
            topic == self.topic && (is_accepted || step > 0 || version.is_stray);
        let audience = |level| match version.path.strip_prefix(OUTSIDE) {
            Some(_) => Ok(Audience::default()),
            None if is_own_and_recent => Ok(self.audience(&self.topic, level)),
            None if self.is_template(&topic) => Ok(self.audience(&self.topic, Level::Rough)),
            None => self.audience_of(history, version, level),
        };
        // It may have been tagged or hidden since it was committed.
        let is_current = topic != self.topic
            && !version.path.starts_with(OUTSIDE)
            && (is_accepted || version.ended_by.is_none());
        let now = if is_current { self.on_disk(&version.path)? } else { None };
        let now =
            now.filter(|now| now != bytes).map(|now| Passages::of(&now, &self.policy.reading));
        let hidden_since = now.filter(|now| now.hides_more_than(&committed));
        let is_kept = |(earlier, later): &(Passages, Passages)| {
            topic != self.topic && !later.hides_more_than(earlier)
        };
        let is_out = is_accepted
            && hidden_since.is_none()
            && self.evidence.recorded.on(&topic).is_empty()
            && self.changes_since(history, &topic, Some(&committed))?.iter().all(is_kept);
        let mut origins = Vec::new();
        for passages in [committed].into_iter().chain(hidden_since) {
            origins.extend(self.passages(fact, (&topic, passages), audience)?);
        }
        for origin in &mut origins {
            (origin.step, origin.is_out, origin.commit) = (step, is_out, Some(version.added_by));
        }
        Ok(origins)
    }

    fn passages(
        &self,
        fact: &Passages,
        (topic, other): (&Topic, Passages),
        audience: impl Fn(Level) -> Result<Audience>,
    ) -> Result<Vec<Origin>> {
        // Confirming a suggestion is the owner's word, and a copy that hides itself shows nothing.
        let is_hidden = other.is_withheld && !fact.is_withheld && *topic != self.topic;
        let audience = |level| if is_hidden { Ok(Audience::default()) } else { audience(level) };
        let audiences = [audience(Level::Full)?, audience(Level::Rough)?];
        // Short rough values are vague by design, so many facts have the same one.
        let own = Phrases::from_iter(fact.at(Level::Full).flat_map(Wording::phrases));
        let shares_body =
            other.at(Level::Full).flat_map(Wording::phrases).any(|it| own.contains(&it));
        let counts =
            |it: &Passage| it.level == Level::Full || shares_body || it.wording.size() >= SENTENCE;
        let origin = |Passage { level, tags, wording }| {
            let audience = audiences[usize::from(level == Level::Rough)].clone().with_tags(&tags);
            let (topic, quoted) = (topic.clone(), Phrases::default());
            Origin { topic, level, wording, audience, step: 0, commit: None, is_out: false, quoted }
        };
        Ok(other.passages.into_iter().filter(counts).map(origin).collect())
    }

    /// What lies in the folder `templates` is there to be copied, unless a rule denies it.
    fn is_template(&self, topic: &Topic) -> bool {
        topic.as_str().starts_with("templates/")
            && !topic.lineage().any(|scope| self.evidence.narrowings.denied.contains(scope))
    }
}

fn digest(phrases: &Phrases) -> String {
    phrases.iter().fold(0, |sum: u64, phrase| sum.wrapping_add(*phrase)).to_string()
}
