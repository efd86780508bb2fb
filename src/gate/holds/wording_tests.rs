//! The measure of carried text at each of its bounds, and a fact's passages.

use super::wording::{Carried, Passage, Passages, Phrases, Wording};
use crate::policy::reading::ReadOptions;
use crate::policy::{Level, Policy};

/// So many words of four bytes, which only a text with the same `letter` has too.
fn words(letter: char, count: usize) -> String {
    String::from_iter((0..count).map(|number| format!("{letter}{number:03} ")))
}

fn phrases(text: &str) -> Phrases {
    Wording::of(text).phrases().collect()
}

fn carried(copy: &str, origin: &str, known: &str) -> Carried {
    Wording::of(copy).carries(&Wording::of(origin), &phrases(known))
}

/// The copy and the origin share sentences of these lengths, and each has so many words besides.
fn sharing(sentences: &[usize], of_copy: usize, of_origin: usize) -> Carried {
    let shared = String::from_iter(('a'..).zip(sentences).map(|(it, n)| words(it, *n) + "\n"));
    carried(&(shared.clone() + &words('y', of_copy)), &(shared + &words('z', of_origin)), "")
}

#[test]
fn the_less_text_is_shared_the_more_of_both_it_must_be() {
    for (shared, of_copy, of_origin, is_much) in [
        (&[4; 7][..], 80, 80, true),
        (&[4; 6], 80, 80, false),
        (&[8], 80, 80, true),
        (&[7], 80, 80, false),
        (&[4], 80, 4, true),
        (&[4], 4, 80, true),
        (&[4], 5, 5, false),
        (&[2], 80, 0, true),
        (&[2], 2, 2, true),
        (&[2], 80, 2, false),
        (&[1], 80, 0, false),
        (&[], 0, 0, false),
    ] {
        let found = sharing(shared, of_copy, of_origin).is_much();
        assert_eq!(found, is_much, "{shared:?} {of_copy} {of_origin}");
    }
}

#[test]
fn a_move_keeps_half_of_its_origin_and_a_duplicate_four_fifths_of_both() {
    let is_half = |shared, of_origin| sharing(&[shared], 80, of_origin).is_half_of_origin();
    assert_eq!([is_half(4, 4), is_half(4, 5), is_half(0, 0)], [true, false, false]);
    for (shared, of_copy, of_origin, is_nearly_all) in [
        (8, 2, 2, true),
        (8, 3, 0, false),
        (8, 0, 3, false),
        (2, 0, 0, true),
        (2, 1, 0, false),
        (1, 0, 0, false),
    ] {
        let found = sharing(&[shared], of_copy, of_origin).is_nearly_all();
        assert_eq!(found, is_nearly_all, "{shared} {of_copy} {of_origin}");
    }
}

#[test]
fn a_sentence_is_carried_if_it_is_quoted_whole_or_is_half_of_one_that_stands_for_it() {
    let (start, long) = (words('a', 8), words('y', 20));
    let within = start.clone() + &long;
    assert_eq!(carried(&within, &start, "").phrases, phrases(&start));
    assert!(carried(&within, &words('a', 20), "").phrases.is_empty());
    let (edited, known) = (start.clone() + "y000 y001", words('a', 3));
    let found = carried(&edited, &words('a', 10), &known).phrases;
    assert_eq!(found, &phrases(&start) - &phrases(&known));
    assert!(carried(&format!("{}\n{long}", words('a', 4)), &words('a', 4), &known).is_much());
    assert!(carried(&format!("# {start}"), &format!("# {start}"), "").is_much());
}

#[test]
fn a_text_has_all_of_another_through_an_edit_in_a_sentence_but_not_without_one() {
    let has_all = |text: &str| Wording::of(text).has_all_of(&Wording::of("a b c d e f\ng h i"));
    assert_eq!(["a b c d e 1\ng h i\nj", "a b c d e f\nj k l"].map(has_all), [true, false]);
}

#[test]
fn a_sentence_ends_at_a_stop_that_no_letter_or_digit_follows() {
    assert_eq!(phrases("a b c. d e f"), phrases("a b c\nd e f"));
    assert_eq!(phrases("一二三。四五六"), phrases("一二三\n四五六"));
    assert_eq!(phrases("v1.2 b c"), phrases("v1 2 b c"));
}

#[test]
fn the_sample_has_every_phrase_of_a_short_text_and_an_eighth_of_a_long_one() {
    for (count, sampled) in [(9, 7), (82, 10)] {
        let (text, file) = (words('a', count), format!("---\nrough: {}\n---\n", words('a', count)));
        let wording = Wording::joined([Wording::of_file(file.as_bytes())].iter());
        let sample = Phrases::from_iter(wording.sample());
        assert!(sample.is_subset(&phrases(&text)));
        assert_eq!((sample.len(), wording.size()), (sampled, 4 * count));
    }
}

/// Each text is named by its first letter: rough, open, comment, secret and later.
const NOTE: &str = "---\nrough: r1 r2 r3\n---\no1 o2 o3\n\n%% c1 c2 c3 %%\n\n\
                    ## Wage #pay\ns1 s2 s3\n\n## Other\nl1 l2 l3\n";
const TAGS: &str = "only-for: {pay: [], health: []}\nreading: {other-keys: [private]}";
const COMMENTS_SHOWN: &str = "only-for: {pay: []}\nreading: {comments: show}";

fn options(policy: &str) -> ReadOptions {
    Policy::parse(policy.as_bytes()).unwrap().reading
}

fn read(text: &str) -> Passages {
    Passages::of(text.as_bytes(), &options(TAGS))
}

fn letters(found: impl IntoIterator<Item = u64>) -> String {
    let found = Phrases::from_iter(found);
    "rocsl".chars().filter(|it| phrases(&format!("{it}1 {it}2 {it}3")).is_subset(&found)).collect()
}

#[test]
fn each_text_of_a_fact_is_in_a_passage_with_its_own_readers() {
    let fact = read(NOTE);
    let at = |level| letters(fact.at(level).flat_map(Wording::phrases));
    assert_eq!(
        [letters(fact.phrases()), at(Level::Full), at(Level::Rough)],
        ["rocsl", "ocsl", "r"]
    );
    assert_eq!(letters(fact.passages.last().unwrap().wording.phrases()), "c");
    let joined = fact.joined();
    let each = |of: &dyn Fn(&Passage) -> String| Vec::from_iter(joined.iter().map(of));
    assert_eq!(each(&|it| letters(it.wording.phrases())), ["ol", "s", "r"]);
    assert_eq!(each(&|it| letters(fact.shown_with(it))), ["rol", "rosl", "r"]);

    assert!(fact.tags().is_empty());
    assert_eq!(read(&NOTE.replace("o3", "o3 #health")).tags(), ["health".to_owned()].into());
}

#[test]
fn text_is_uncut_only_while_no_tag_comment_or_key_keeps_it_back() {
    let uncut = |policy| letters(read(NOTE).under(&options(policy)).uncut());
    assert_eq!([TAGS, "{}", COMMENTS_SHOWN].map(uncut), ["ol", "osl", "ocl"]);
    let shown = Passages::of(NOTE.as_bytes(), &options(COMMENTS_SHOWN));
    assert_eq!((letters(shown.uncut()), shown.passages.len()), ("ocl".into(), 4));
    for (keys, hides_itself) in [
        ("private: true", true),
        ("status: suggested", false),
        ("private: true\nstatus: suggested", false),
        ("rough: twice", false),
    ] {
        let fact = read(&NOTE.replace("rough:", &format!("{keys}\nrough:")));
        assert_eq!((letters(fact.uncut()), fact.hides_itself), (String::new(), hides_itself));
        assert!(letters(fact.phrases()).contains('s'), "{keys}");
    }
}

#[test]
fn a_version_hides_more_once_a_tag_or_a_key_has_come_to_its_text() {
    let (open, hidden) =
        (NOTE.replace(" #pay", ""), NOTE.replace("rough:", "private: true\nrough:"));
    for (earlier, later, hides_more) in [
        (&*open, NOTE, true),
        (NOTE, &open, false),
        (NOTE, NOTE, false),
        (NOTE, &hidden, true),
        (&hidden, &hidden, false),
    ] {
        assert_eq!(read(later).hides_more_than(&read(earlier)), hides_more, "{earlier}{later}");
    }
}

#[test]
fn a_version_lives_on_in_one_that_has_nearly_all_of_it_and_hides_that_no_less() {
    let with = |kept, lost| format!("{}\n{}", words('a', kept), words('b', lost));
    let (text, tagged) = (with(9, 0), with(9, 0) + "\n#pay");
    for (earlier, later, lives_on) in [
        (with(9, 3), text.clone(), true),
        (with(9, 4), text.clone(), false),
        (with(9, 9), text.clone(), false),
        (with(2, 2), with(2, 0), true),
        (with(2, 3), with(2, 0), false),
        (text.clone(), tagged.clone(), true),
        (tagged, text.clone(), false),
        (text.clone(), format!("---\nrough: {text}---\nOther"), false),
    ] {
        assert_eq!(read(&earlier).lives_on_in(&read(&later)), lives_on, "{earlier} in {later}");
    }
}

#[test]
fn a_heading_that_has_lost_its_tag_is_found_unless_another_had_its_words() {
    let untagged = |earlier: &str, later: &str| {
        let (earlier, later) = (read(earlier), read(later));
        let found = later.untagged_titles(&later.joined()[0], &earlier).into_iter();
        Vec::from_iter(found.map(|(tags, phrases)| (Vec::from_iter(tags.clone()), phrases)))
    };
    let open = NOTE.replace(" #pay", "");
    assert_eq!(untagged(NOTE, &open), [(vec!["pay".to_owned()], phrases("Wage"))]);
    assert_eq!(untagged(NOTE, NOTE), []);
    assert_eq!(untagged(&NOTE.replace("Other", "Wage"), &open), []);
}
