//! Words that say nothing of what a question is about. All are folded, as `terms::words` gives them.

const ENGLISH: &str = "a about after again all also am an and any anyone anything are aren as at be \
    because been before being both but by can could couldn d did didn do does doesn doing don each \
    ever for from had has hasn have haven having he her here hers herself him himself his how i if \
    in into is isn it its just ll m may me might more most much must my no nor not of off on or \
    other our out over please re s shall she should shouldn so some someone something such t than \
    that the their them then there these they this those to too up us ve very was wasn we were \
    what when where which while who whom whose why will with would wouldn you your";

/// Only those that are not also an English noun or a usual name: `die`, `son` and `ella` are not here.
const OTHERS: &str = "aux avec ce dans de des du elle est et il je la le les ou qu que quel quelle \
    qui un une das dem der ein eine er ich ihr ist mit nicht sie und wie wo zu como cual del donde \
    el en es las los para por su una y che di ela ele em nao onde qual um uma \
    в где и как на не он она с у что это です ます すか";

const CHINESE: &str = "的了是在我你他她它们們吗嗎呢吧有和不这這那什么麼哪个個谁誰";

const COURTESIES: &str = "bye cheers goodbye hello hey hi ok okay sorry thank thanks yeah yes";

const PRONOUNS: [&str; 6] = ["he", "her", "hers", "him", "his", "she"];

pub fn is_common(word: &str) -> bool {
    [ENGLISH, OTHERS, COURTESIES]
        .iter()
        .flat_map(|list| list.split(' '))
        .any(|common| common == word)
        || word.chars().all(|letter| CHINESE.contains(letter))
}

pub fn is_courtesy(word: &str) -> bool {
    COURTESIES.split(' ').any(|courtesy| courtesy == word)
}

pub fn is_pronoun(word: &str) -> bool {
    PRONOUNS.contains(&word)
}
