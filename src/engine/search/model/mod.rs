//! The embedding model: which one it is, where it is kept, and what it makes of a text.

#[cfg_attr(not(feature = "model"), path = "no_encoder.rs")]
mod encoder;
mod store;

pub use encoder::Encoder;
pub use store::{Installation, install, remove, state};

pub const NAME: &str = "all-MiniLM-L6-v2";
pub const DIMENSIONS: usize = 384;
/// Whether this build can run the model.
pub const SUPPORTED: bool = cfg!(feature = "model");
pub const UNSUPPORTED: &str = "this doss was built without the `model` feature";

/// The ONNX export of sentence-transformers/all-MiniLM-L6-v2.
pub const REPOSITORY: &str = "Xenova/all-MiniLM-L6-v2";
pub const REVISION: &str = "751bff37182d3f1213fa05d7196b954e230abad9";

pub struct PinnedFile {
    /// In the repository.
    pub path: &'static str,
    pub bytes: usize,
    sha256: &'static str,
}

const TOKENIZER: PinnedFile = PinnedFile {
    path: "tokenizer.json",
    bytes: 711_661,
    sha256: "da0e79933b9ed51798a3ae27893d3c5fa4a201126cef75586296df9b4d2c62a0",
};

/// With 8-bit weights: a quarter of the size, and as good at finding facts.
const WEIGHTS: PinnedFile = PinnedFile {
    path: "onnx/model_quantized.onnx",
    bytes: 22_972_370,
    sha256: "afdb6f1a0e45b715d0bb9b11772f032c399babd23bfc31fed1c170afc848bdb1",
};

/// What a word of a query does for its meaning.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Telling,
    /// Tells whom or what a question is about, but not what it asks.
    Name,
    Common,
    /// "He" or "her", in a query that has telling words.
    Pronoun,
}

/// A text's meaning: a unit vector, times [`Self::SCALE`], in signed bytes.
#[derive(Clone)]
pub struct Vector(pub [u8; DIMENSIONS]);

impl Vector {
    /// Fills a byte, since the parts of this model's vectors stay within about ±0.3.
    const SCALE: f32 = 400.0;

    #[cfg(feature = "model")]
    fn rounded(parts: [f32; DIMENSIONS]) -> Self {
        Self(parts.map(|part| (part.round() as i8).cast_unsigned()))
    }

    fn parts(&self) -> impl Iterator<Item = i32> {
        self.0.iter().map(|part| part.cast_signed().into())
    }

    /// In whole numbers, so that it is quick and the same on every run.
    pub fn dot(&self, other: &Self) -> f32 {
        let sum: i32 = self.parts().zip(other.parts()).map(|(a, b)| a * b).sum();
        sum as f32 / (Self::SCALE * Self::SCALE)
    }
}

/// `text` with spaces for all but Latin letters, digits and punctuation. The model knows English,
/// and takes any two texts of another script to be alike.
pub fn readable(text: &str) -> String {
    let is_latin =
        |c: char| matches!(c, ' '..='\u{36f}' | '\u{1e00}'..='\u{1eff}' | '\u{2010}'..='\u{20cf}');
    text.chars().map(|c| if is_latin(c) { c } else { ' ' }).collect()
}

/// The installed model, ready to run. `None` if there is none, or it cannot be used.
pub fn load() -> Option<Encoder> {
    let loaded = store::read().transpose()?;
    let encoder = loaded.and_then(|[tokenizer, weights]| Encoder::new(&tokenizer, weights));
    encoder.inspect_err(|why| log::warn!("searching by words alone: {why:#}")).ok()
}

/// Changes when the model is installed, replaced or removed.
pub fn stamp() -> Option<crate::vault::folder::Stamp> {
    store::installed()?.1.stamp(".")
}
