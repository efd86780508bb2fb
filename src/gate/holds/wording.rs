//! The one measure of whether a text carries another.
//!
//! Texts are compared by phrases: three words in a row, or a whole shorter sentence. Letter case,
//! punctuation, line ends and wrapping make no difference. A sentence counts once half of it is
//! there, so an edited copy is found, and two texts that share only turns of speech are not.

use std::collections::{BTreeSet, HashSet};
use std::hash::Hasher;

use serde::{Deserialize, Serialize};
use siphasher::sip::SipHasher13;
use unicode_normalization::UnicodeNormalization;

use crate::fact::Fact;
use crate::fact::owners_copy::OwnersCopy;
use crate::policy::Level;
use crate::policy::only_for::Tag;
use crate::policy::reading::ReadOptions;
use crate::text;

const PHRASE: usize = 3;
/// The tag of the passage that holds a fact's comments. No policy can give it to anyone.
const COMMENTS: &str = "%%";
/// Amounts of text, in bytes of its words: a code or a name, a short sentence, a sentence that is
/// seldom typed twice, and a short paragraph.
const DETAIL: usize = 6;
pub const SENTENCE: usize = 16;
const LONG_SENTENCE: usize = 32;
const PARAGRAPH: usize = 100;

/// The same in every process, so that an index of them can be kept.
pub type Phrases = HashSet<u64, foldhash::fast::FixedState>;

/// A text as hashes, which can be compared and not read.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Wording {
    sentences: Vec<Sentence>,
    /// Its headings once more, without their tags.
    #[serde(default)]
    titles: Vec<Sentence>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Sentence {
    /// Of each word, in bytes.
    lengths: Vec<usize>,
    /// Each starts at the word with its index.
    phrases: Vec<u64>,
    /// A heading, an embed or an item's number. Templates are made of these.
    is_layout: bool,
}

/// What one text has of another, beyond what is known anyway.
pub struct Carried {
    pub phrases: Phrases,
    bytes: usize,
    /// The most in any one sentence.
    longest: usize,
    of_origin: usize,
    of_copy: usize,
}

/// A stretch of a fact that its readers get or miss as a whole.
#[derive(Clone, Serialize, Deserialize)]
pub struct Passage {
    /// `Rough` for the rough value.
    pub level: Level,
    pub tags: BTreeSet<String>,
    pub wording: Wording,
}

/// One version of a fact, ready to be compared.
#[derive(Clone, Serialize, Deserialize)]
pub struct Passages {
    pub passages: Vec<Passage>,
    /// No grant serves it: it hides itself, is suggested, or has a fault.
    pub is_withheld: bool,
    pub hides_itself: bool,
}

impl Passages {
    /// A faulty version is read leniently, since it may be mended.
    pub fn of(bytes: &[u8], options: &ReadOptions) -> Self {
        let passage = |level, text: &str, tags| Passage { level, tags, wording: Wording::of(text) };
        let Ok(fact) = Fact::parse("", bytes, options) else {
            let OwnersCopy { text, rough, .. } = OwnersCopy::of(bytes);
            let texts = [(Level::Full, text), (Level::Rough, rough)].into_iter();
            let passages =
                texts.filter_map(|(level, text)| Some(passage(level, &text?, BTreeSet::new())));
            return Self { passages: passages.collect(), is_withheld: true, hides_itself: false };
        };
        let names =
            |tags: Vec<&Tag>| BTreeSet::from_iter(tags.iter().map(|tag| tag.as_str().into()));
        let body =
            fact.parts().into_iter().map(|(text, tags)| passage(Level::Full, text, names(tags)));
        let whole = || names(fact.summary.whole_tags().iter().collect());
        let passages =
            body.chain(fact.text(Level::Rough).map(|it| passage(Level::Rough, it, whole())));
        let mut passages = Vec::from_iter(passages);
        if fact.has_comments() && !options.shows_comments {
            let served = Phrases::from_iter(passages.iter().flat_map(|it| it.wording.phrases()));
            let mut wording = Wording::of_file(bytes);
            wording.sentences.retain(|it| !it.phrases.iter().all(|phrase| served.contains(phrase)));
            let tags = whole().into_iter().chain([COMMENTS.into()]).collect();
            passages.push(Passage { level: Level::Full, tags, wording });
        }
        let (is_withheld, hides_itself) = (fact.summary.is_suggested(), fact.hides_itself);
        Self { passages, is_withheld, hides_itself }
    }

    /// Without the tags that restricted it when it was read, and no longer do.
    pub fn under(mut self, options: &ReadOptions) -> Self {
        let restricts = |tag: &String| {
            options.tags.contains(&**tag) || (tag == COMMENTS && !options.shows_comments)
        };
        self.passages.iter_mut().for_each(|passage| passage.tags.retain(restricts));
        self
    }

    pub fn phrases(&self) -> impl Iterator<Item = u64> {
        self.passages.iter().flat_map(|passage| passage.wording.phrases())
    }

    /// What it shows to everyone who would get `passage` of another version.
    pub fn shown_with(&self, passage: &Passage) -> Phrases {
        let is_shown =
            |it: &&Passage| it.level <= passage.level && it.tags.is_subset(&passage.tags);
        self.passages.iter().filter(is_shown).flat_map(|it| it.wording.phrases()).collect()
    }

    /// The headings that `passage` shows and that a tag hid in an `earlier` version, by the tags
    /// that hid them. Elsewhere a heading counts as layout, but this is the very one that was tagged.
    pub fn untagged_titles<'e>(
        &self,
        passage: &Passage,
        earlier: &'e Self,
    ) -> Vec<(&'e BTreeSet<String>, Phrases)> {
        let is_cut = |it: &&Passage| !it.tags.is_subset(&passage.tags);
        let titles =
            |it: &Passage| Wording { sentences: it.wording.titles.clone(), titles: vec![] };
        let (cut, shown): (Vec<_>, Vec<_>) = earlier.passages.iter().partition(is_cut);
        // A second heading with the same words is another one.
        let others = shown.into_iter().chain(self.passages.iter().filter(is_cut));
        let known = others.flat_map(|it| &it.wording.titles).flat_map(|it| &it.phrases).copied();
        let (known, now) = (known.collect(), titles(passage));
        let cut = cut.into_iter().filter(|it| !it.wording.titles.is_empty());
        let each = cut.map(|it| (&it.tags, now.carries(&titles(it), &known).phrases));
        each.filter(|(_, phrases)| !phrases.is_empty()).collect()
    }

    /// The phrases of the body that no tag or comment cuts.
    pub fn uncut(&self) -> impl Iterator<Item = u64> {
        let body = self.passages.iter().filter(|it| !self.is_withheld && it.level == Level::Full);
        body.filter(|it| it.tags.is_empty()).flat_map(|it| it.wording.phrases())
    }

    /// Whether `later` has all but a few words of it, and hides them no less.
    pub fn lives_on_in(&self, later: &Self) -> bool {
        self.passages.iter().all(|own| {
            let hides = |it: &&Passage| it.level >= own.level && it.tags.is_superset(&own.tags);
            let kept = later.passages.iter().filter(hides).flat_map(|it| it.wording.phrases());
            let (kept, none) = (Phrases::from_iter(kept), Phrases::default());
            let shares = own.wording.sentences.iter().map(|it| it.share_in(&kept, &none));
            let lost: usize = shares.map(|(shared, whole)| whole - shared).sum();
            lost < SENTENCE && 2 * lost <= own.wording.size()
        })
    }

    /// The tags that cover all of it.
    pub fn tags(&self) -> BTreeSet<String> {
        let each = self.passages.iter().map(|passage| passage.tags.clone());
        each.reduce(|common, tags| &common & &tags).unwrap_or_default()
    }

    pub fn at(&self, level: Level) -> impl Iterator<Item = &Wording> {
        self.passages.iter().filter(move |it| it.level == level).map(|it| &it.wording)
    }

    /// Whether some text of `earlier` now has a further tag, or is not served at all.
    pub fn hides_more_than(&self, earlier: &Self) -> bool {
        let was_open = |now: &Passage| {
            let phrases = Phrases::from_iter(now.wording.phrases());
            let mut open = earlier.passages.iter().filter(|it| !now.tags.is_subset(&it.tags));
            open.any(|it| {
                it.wording.content().flat_map(|it| &it.phrases).any(|it| phrases.contains(it))
            })
        };
        (self.hides_itself && !earlier.hides_itself) || self.passages.iter().any(was_open)
    }

    /// All but the comments, with the passages joined that have the same readers.
    pub fn joined(&self) -> Vec<Passage> {
        let mut joined = Vec::<Passage>::new();
        let served = self.passages.iter().filter(|it| !it.tags.contains(COMMENTS));
        for Passage { level, tags, wording } in served {
            match joined.iter_mut().find(|it| it.level == *level && it.tags == *tags) {
                Some(same) => {
                    same.wording.sentences.extend_from_slice(&wording.sentences);
                    same.wording.titles.extend_from_slice(&wording.titles);
                }
                None => joined.push(Passage {
                    level: *level,
                    tags: tags.clone(),
                    wording: wording.clone(),
                }),
            }
        }
        joined
    }
}

/// Whether `c` is of a script that puts no space between words.
pub(super) fn is_a_word(c: char) -> bool {
    matches!(c, '\u{e00}'..='\u{eff}' | '\u{2e80}'..='\u{9fff}' | '\u{20000}'..)
}

impl Wording {
    pub fn of(text: &str) -> Self {
        let folded = match text.is_ascii() {
            true => text.to_ascii_lowercase(),
            false => text.to_lowercase().nfkc().collect(),
        };
        let lines = Vec::from_iter(text::lines(&folded).filter(|line| !line.trim().is_empty()));
        let (mut sentences, mut titles) = (Vec::new(), Vec::new());
        for line in &lines {
            let content = line.trim_start_matches([' ', '\t', '>', '-', '*']);
            let is_heading = text::is_heading(content);
            let is_layout = is_heading || content.starts_with("![") || content.starts_with("```");
            if is_heading {
                let words = content.split_whitespace().filter(|word| !word.starts_with('#'));
                titles.extend(Sentence::of(&Vec::from_iter(words).join(" "), false));
            }
            for sentence in sentences_of(content) {
                let is_number =
                    sentence.trim().strip_suffix('.').is_some_and(|it| it.parse::<u8>().is_ok());
                sentences
                    .extend(Sentence::of(sentence, (is_layout || is_number) && lines.len() > 1));
            }
        }
        Self { sentences, titles }
    }

    /// Of all that a file says, however a policy would read it.
    pub fn of_file(bytes: &[u8]) -> Self {
        let OwnersCopy { text, rough, .. } = OwnersCopy::of(bytes);
        let each = [text, rough].into_iter().flatten().flat_map(|text| Self::of(&text).sentences);
        Self { sentences: each.collect(), titles: Vec::new() }
    }

    pub fn joined<'w>(texts: impl Iterator<Item = &'w Self>) -> Self {
        let sentences = texts.flat_map(|text| text.sentences.iter().cloned()).collect();
        Self { sentences, titles: Vec::new() }
    }

    /// In bytes of its words.
    pub fn size(&self) -> usize {
        self.sentences.iter().flat_map(|sentence| &sentence.lengths).sum()
    }

    pub fn phrases(&self) -> impl Iterator<Item = u64> {
        self.sentences.iter().flat_map(|sentence| sentence.phrases.iter().copied())
    }

    /// The phrases to find it by: one of each eight and of each sentence, or all of a short text.
    pub fn sample(&self) -> BTreeSet<u64> {
        let stretch = (self.phrases().count() / 8).clamp(1, 8);
        let stretches = self.content().flat_map(|sentence| sentence.phrases.chunks(stretch));
        stretches.filter_map(|phrases| phrases.iter().min().copied()).collect()
    }

    /// What this text has of `origin`, leaving out the phrases that are `known`.
    pub fn carries(&self, origin: &Self, known: &Phrases) -> Carried {
        let (own, theirs): (Phrases, Phrases) =
            (self.phrases().collect(), origin.phrases().collect());
        // Chance matches are strewn through a text. A copy has whole sentences that are half taken.
        let (mut taken, mut of_copy) = (Phrases::default(), 0);
        for sentence in &self.sentences {
            let whole = sentence.share_in(&theirs, known).1;
            let is_taken = sentence.is_half_in(&theirs, known);
            of_copy += if sentence.is_layout { 0 } else { whole };
            taken.extend(sentence.phrases.iter().take_while(|_| is_taken));
        }
        let mut carried =
            Carried { phrases: Phrases::default(), bytes: 0, longest: 0, of_origin: 0, of_copy };
        for sentence in origin.content() {
            let (shared, whole) = sentence.share_in(&own, known);
            carried.of_origin += whole;
            let (quoted, all) = sentence.share_in(&own, &Phrases::default());
            if quoted == all || sentence.is_half_in(&taken, known) {
                carried.bytes += shared;
                carried.longest = carried.longest.max(shared);
                let phrases = sentence.phrases.iter();
                carried
                    .phrases
                    .extend(phrases.filter(|it| own.contains(it) && !known.contains(it)));
            }
        }
        carried
    }

    /// Whether it has at least half of each sentence of `origin`.
    pub fn has_all_of(&self, origin: &Self) -> bool {
        let (own, none) = (self.phrases().collect(), Phrases::default());
        origin.content().all(|sentence| sentence.is_half_in(&own, &none))
    }

    fn content(&self) -> impl Iterator<Item = &Sentence> {
        self.sentences.iter().filter(|sentence| !sentence.is_layout)
    }
}

impl Carried {
    /// The less text there is, the more of both it must make up.
    pub fn is_much(&self) -> bool {
        let [of_origin, of_copy] = [self.of_origin, self.of_copy].map(|all| 2 * self.bytes >= all);
        match self.bytes {
            0 => false,
            PARAGRAPH.. => true,
            _ if self.longest >= LONG_SENTENCE => true,
            SENTENCE.. => of_origin || of_copy,
            DETAIL.. if self.bytes == self.of_origin => true,
            _ => of_origin && of_copy,
        }
    }

    pub fn is_half_of_origin(&self) -> bool {
        self.bytes > 0 && 2 * self.bytes >= self.of_origin
    }

    /// Whether the two are nearly one text, as notes from one template are not.
    pub fn is_nearly_all(&self) -> bool {
        let all = self.of_origin.max(self.of_copy);
        match self.bytes {
            SENTENCE.. => 5 * self.bytes >= 4 * all,
            DETAIL.. => self.bytes >= all,
            _ => false,
        }
    }
}

impl Sentence {
    fn of(text: &str, is_layout: bool) -> Option<Self> {
        let runs = text.split(|c: char| !c.is_alphanumeric());
        let words = runs.flat_map(|run| run.split_inclusive(is_a_word));
        let words = Vec::from_iter(words);
        let hash = |phrase: &[&str]| {
            let mut hasher = SipHasher13::new();
            for word in phrase {
                hasher.write(word.as_bytes());
                hasher.write(b" ");
            }
            hasher.finish()
        };
        words.first()?;
        let phrases = words.windows(PHRASE.min(words.len())).map(hash).collect();
        Some(Self { lengths: words.iter().map(|word| word.len()).collect(), phrases, is_layout })
    }

    /// Whether `phrases` have half of it, and also half of what is not `known`.
    fn is_half_in(&self, phrases: &Phrases, known: &Phrases) -> bool {
        let shares = [&Phrases::default(), known].map(|known| self.share_in(phrases, known));
        shares.into_iter().all(|(shared, whole)| 2 * shared >= whole)
    }

    /// How many bytes of it are in one of `phrases`, and out of how many. `known` ones count as
    /// neither.
    fn share_in(&self, phrases: &Phrases, known: &Phrases) -> (usize, usize) {
        let (mut shared, mut whole) = (0, 0);
        // How many more words the last shared phrase covers, and the last known one.
        let (mut in_shared, mut in_known) = (0, 0);
        for (index, length) in self.lengths.iter().enumerate() {
            match self.phrases.get(index) {
                Some(phrase) if known.contains(phrase) => in_known = PHRASE,
                Some(phrase) if phrases.contains(phrase) => in_shared = PHRASE,
                _ => {}
            }
            shared += if in_shared > 0 { *length } else { 0 };
            whole += if in_shared > 0 || in_known == 0 { *length } else { 0 };
            (in_shared, in_known) = (in_shared.saturating_sub(1), in_known.saturating_sub(1));
        }
        (shared, whole)
    }
}

fn sentences_of(line: &str) -> impl Iterator<Item = &str> {
    let mut previous = ' ';
    line.split_inclusive(move |c: char| {
        let follows_a_stop = matches!(std::mem::replace(&mut previous, c), '.' | '!' | '?');
        c == '。' || (follows_a_stop && !c.is_alphanumeric())
    })
}
