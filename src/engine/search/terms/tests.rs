use std::collections::HashSet;

use super::*;

/// Whether `text` holds anything that `query` names.
fn finds(query: &str, text: &str) -> bool {
    let held = HashSet::<_>::from_iter(of_text(text).into_iter().map(|(term, _)| term));
    let is_held = |form: &Form| form.terms.iter().all(|term| held.contains(term));
    let asked = of_query(&normalize(query));
    asked.iter().filter(|asked| !asked.is_common).any(|asked| asked.forms.iter().any(is_held))
}

/// Each pair is `query > text`, or `a = b` for both ways.
#[track_caller]
fn check(expected: bool, pairs: &str) {
    let mut wrong = Vec::new();
    for pair in pairs.split(';').map(str::trim) {
        let (a, b) = pair.split_once(" > ").or_else(|| pair.split_once(" = ")).expect("a pair");
        let ways = [(a, b)].into_iter().chain(pair.contains(" = ").then_some((b, a)));
        wrong.extend(ways.filter(|(query, text)| finds(query, text) != expected));
    }
    assert_eq!(wrong, [], "should match: {expected}");
}

#[test]
fn a_word_matches_whatever_its_case_accents_or_script() {
    check(
        true,
        "CAFE > at the cafe\u{301}; école > à l’Ecole; STRASSE > Große Straße; lodz > Łódź;
        istanbul > İSTANBUL; οδος > ΟΔΌΣ; елка > Ёлка; قهوة > قَهْوَة; שלום > שָׁלוֹם;
        किताब > मेरी किताब; allergies > a nut allergy; 花生 > 我对花生过敏; 想养猫吗 > 家里有猫;
        ｺｰﾋｰ > 毎朝コーヒーを飲む; iphone > 私のiPhoneです; กาแฟ > ฉันชอบกาแฟดำ; 커피 > 커피를 좋아해요;
        water > wa\u{ad}ter",
    );
}

#[test]
fn a_different_word_does_not_match() {
    check(
        false,
        "cat = catalogue; कम = काम; パン = バンド; กาแฟ = กิน; ? = ?; art = party; pets = Peter;
        rent = different; car = care; ring = engineering; plans > the plane; port > a passport;
        Autoversicherung = Krankenversicherung; Москва = мост; كتاب = كلب; ספר = סוס",
    );
}

#[test]
fn codes_numbers_and_hyphenated_words_match_however_they_are_punctuated() {
    check(
        true,
        "obrien = O'Brien; wifi = Wi-Fi; wi fi = wi\u{2011}fi; wi fi > WiFi; emails = e-mail; covid = COVID-19;
        well-known = well known; gluten-free = no gluten; 4471 > AF4471; AF4471 = AF 4471;
        af-4471 = AF4471; sw1a1aa = SW1A 1AA; 182000 = 182,000; 182 000 > 182,000; 9am = 9 am;
        5550104477 = +1 (555) 010-4477; 555.010.4477 = 15550104477; 010-4477 > 5550104477;
        07700 900123 = +44 7700 900123; +49 30 1234567 = 030/1234567; 0102030405 = 01.02.03.04.05;
        GB29NWBK60161331926819 = GB29 NWBK 6016 1331 9268 19; 121044 = 12-10-44; ٤٤٧١ = 4471;
        4477 > (555) 010-4477; 2019 2021 > since 2021; jo@post.example > Mail jo@post.example.",
    );
    check(
        false,
        "1234 > 06.12.34.56.78; 555-010-9999 = +1 (555) 010-4477; (555) 010 9999 = 555 010 4477; AF4471 = BA4471;
        416 555 0100 = 647 555 0100; INV-2231 = INV-2232; 35 = 3.5; A1 > a table for 1; 447 > AF4471",
    );
}

#[test]
fn a_date_matches_that_date_in_any_form_and_no_other() {
    let forms = "2026-04-03|2026/4/3|2026_04_03|20260403|2026.04.03|03.04.2026|3. 4. 2026|03.04.26|\
        3 April 2026|April 3rd, 2026|3rd of apr 2026|3-Apr-2026|3. April 2026|3 de abril de 2026|\
        3 апреля 2026|2026年4月3日";
    let others = "2026-03-04|04.03.2026|4 March 2026|2026-04-13|2025-04-03|April 30, 2026|2026-04|\
        3 pears and 4 figs in 2026";
    for a in forms.split('|') {
        for b in forms.split('|').chain(["2026-04-03T10:30", "daily/2026/04/03", "4/3/2026"]) {
            check(true, &format!("{a} > On {b}, we met."));
        }
        others.split('|').for_each(|other| check(false, &format!("{a} > {other}")));
    }
    check(
        true,
        "2026-06-03 = 3-7 June 2026; 2026-06-12 = June 10–14, 2026; 03/04/2026 = 03.04.26;
        April 2026 > 2026-04-03; 2026-04 > 3 April 2026; 2026 > 2026-04-03; 3 April = 2026-04-03;
        april > 3 April; 4/3/2026 = 04-03-2026; 4/13/2026 = 13.4.2026; 1.2.10 > v1.2.10",
    );
    check(
        false,
        "2026-03 > 2026-04-03; 3/4/2026 > 2026-04-03 and 2026-03-04; 2026-06-08 > 3-7 June 2026; 04 > 2026-04-03",
    );
}

#[test]
fn inflected_words_match() {
    check(
        true,
        "Hund = Hunde; Haus = Häusern; Kind = Kindern; Ärzte = Arzt; fiets = fietsen;
        hund = hunden; bil > Hon har bilen; talo = talossa; cheval = chevaux; parler = parlons;
        gato = gatos; ciudad = ciudades; comer > Ella está comiendo; gatto = gatti; livro = livros;
        Warszawa = Warszawie; lekarz = lekarza; Kraków = Krakowie; Москва = Москве; врач = врачами;
        Иван = Ивана; новый = новая; лікар = лікарів; γιατρός = γιατρού; كتاب = الكتاب; مدرسة = بالمدرسة;
        سيارة = سيارتي; طبيب = للطبيب; سيارات = السيارة; ספר = הספר; בית = בבית; ילד = ילדים; רופא = לרופא;
        מכונית = והמכונית; ירושלים = בירושלים",
    );
}

#[test]
fn a_compound_matches_the_words_in_it() {
    check(
        true,
        "Versicherung = Krankenversicherung; Versicherungen > Krankenversicherungsnummer: 12;
        Arzt = Zahnarzt; Zahn > Zahnarzttermin; Pass > Der Reisepass ist neu; Nummer > Kontonummer;
        verzekering = zorgverzekering; försäkring = hemförsäkring; vakuutus = kotivakuutus;
        Versicherung > She has her Krankenversicherung with TK",
    );
}

#[test]
fn any_text_has_terms_in_proportion_to_its_length() {
    let mut random = fastrand::Rng::with_seed(1);
    let pieces = Vec::from_iter(
        "a e n s é ß İ ı я ь ς ة ا ה ם 年 ก \u{301} \u{ad} \u{640} ½ 0 1 12 2026 ٤ may - . / : ,"
            .split(' '),
    );
    for _ in 0..500 {
        let piece = |_| *random.choice(&pieces).filter(|_| random.u8(..8) > 0).unwrap_or(&" ");
        let text = String::from_iter((0..20).map(piece));
        assert!(of_text(&text).len() <= 12 * text.len(), "{text}");
        let forms = of_query(&normalize(&text)).into_iter().flat_map(|asked| asked.forms);
        assert!(forms.into_iter().all(|form| !form.terms.is_empty()), "{text}");
    }
}
