//! Words that say nothing of what a question is about, and what they tell of its language.

use std::collections::HashMap;
use std::sync::LazyLock;

use super::runs::{Run, fold};

struct Language {
    /// Common in any text, and a sign of this language.
    signs: &'static str,
    /// Common only beside a sign, since they are also English words or usual names.
    others: &'static str,
    /// Whether it writes compounds as one word.
    compounds: bool,
}

/// English, German, Dutch, the Scandinavian languages, Finnish, the Romance languages, Polish and
/// Czech.
const LANGUAGES: [Language; 7] = [
    Language {
        signs: "about after and any are been but can could did does from have his how if it its not \
            or our she should that the their there they this were what when where which who why \
            with would you your",
        others: "",
        compounds: false,
    },
    Language {
        signs: "auch auf aus bei beim das dem der ein eine einem einen einer er gibt habe haben ich \
            ihr ihre ihren im ist kein keine mein meine mit nach nicht oder sich sie sind und vom \
            von wann warum welche welchen welcher welches wer wie wir wird wo zu zum zur",
        others: "den des die für hat kann man sein seine seinen um war",
        compounds: true,
    },
    Language {
        signs: "aan bij een geen haar heeft het hij hoe ik mijn naar niet voor waar wanneer wat welke \
            zij zijn",
        others: "dat de die door en er met op te van wie ze",
        compounds: true,
    },
    Language {
        signs: "det ett har hennes hun hva hvad hvilken hvor ikke inte jag jeg och og vad vilken",
        others: "att av den en er et för fra från han hans hon med min när om på som til till var är",
        compounds: true,
    },
    Language {
        signs: "ei hänen hänellä kuka milloin minun missä mitä onko ovat",
        others: "hän ja mikä se",
        compounds: true,
    },
    Language {
        signs: "aux avec ce cette dans de des du elle est et il je la le les leur ou qu quand que quel \
            quelle quelles quels qui ses sont un une como con cual cuales cuando del donde el en es \
            esta las los para por quien su sus tiene una y che della di gli quale sono sua suo ela \
            ele em nao onde qual quando quem seu tem um uma",
        others: "al au chi comment da dos dove e ella ha l lo mes mi mon na nel non o os pas per pour \
            sa se son sur",
        compounds: false,
    },
    Language {
        signs: "czy gdzie jaka jaki jakie jej jego jest kiedy kto nie oraz jsem jsou kde kdo kdy",
        others: "co jak je ma na o od ona po se się v w z za ze",
        compounds: false,
    },
];

/// Common in any text, but no sign of a language that uses Latin letters.
const EVERYWHERE: &str = "a again all also am an anyone anything aren as at be because before being \
    both by couldn d didn do doesn doing don each ever for had has hasn haven having he her here \
    hers herself him himself i in into is isn just ll m may me might more most much must my no nor \
    of off on other out over please re s shall shouldn so some someone something such t than them \
    then these those to too up us ve very was wasn we while whom whose will wouldn \
    а в где для до его её есть за и из к как какая какие какой когда кто ли мой моя на не о он она \
    от по с у что это я це що як \
    από για δεν είναι η και με ο που σε στη στην στο τα τη την της τι το τον του \
    أن أين إلى التي الذي على عن في كان كم كيف لا لديه لديها ما ماذا متى مع من هذا هذه هل هو هي \
    איזה איך איפה אין אני את האם היא הוא זה יש לא לה לו מה מי מתי על עם של שלה שלו שלי \
    です ます すか";

const CHINESE: &str = "的了是在我你他她它们們吗嗎呢吧有和不这這那什么麼哪个個谁誰";

const COURTESIES: &str = "bye cheers goodbye hello hey hi ok okay sorry thank thanks yeah yes";

const PRONOUNS: [&str; 6] = ["he", "her", "hers", "him", "his", "she"];

/// Each word that is common in any text, folded, and the language that it is a sign of.
static COMMON: LazyLock<HashMap<String, Option<usize>>> = LazyLock::new(|| {
    let signs = LANGUAGES.iter().enumerate().map(|(at, language)| (language.signs, Some(at)));
    let lists = signs.chain([(EVERYWHERE, None), (COURTESIES, None)]);
    lists.flat_map(|(list, at)| list.split(' ').map(move |word| (fold(word), at))).collect()
});

/// How many signs a text has of each language.
#[derive(Clone, Copy, Default)]
pub struct Signs([usize; LANGUAGES.len()]);

impl Signs {
    pub fn of(runs: &[Run]) -> Self {
        let mut signs = Self::default();
        runs.iter().filter_map(|run| *COMMON.get(&run.folded)?).for_each(|at| signs.0[at] += 1);
        signs
    }

    /// The languages besides English that have more signs than it has.
    fn others(self) -> impl Iterator<Item = &'static Language> {
        LANGUAGES.iter().zip(self.0).filter(move |(_, signs)| *signs > self.0[0]).map(|it| it.0)
    }

    pub fn is_english(self) -> bool {
        self.0[0] > 0 && !self.is_other()
    }

    pub fn is_other(self) -> bool {
        self.others().next().is_some()
    }

    pub fn has_compounds(self) -> bool {
        self.others().any(|language| language.compounds)
    }

    /// Whether a folded word is common in such a text.
    pub fn is_common(self, word: &str) -> bool {
        is_common(word)
            || self.others().flat_map(|it| it.others.split(' ')).any(|it| fold(it) == word)
    }
}

pub fn is_common(word: &str) -> bool {
    COMMON.contains_key(word) || word.chars().all(|letter| CHINESE.contains(letter))
}

pub fn is_courtesy(word: &str) -> bool {
    COURTESIES.split(' ').any(|courtesy| courtesy == word)
}

pub fn is_pronoun(word: &str) -> bool {
    PRONOUNS.contains(&word)
}
