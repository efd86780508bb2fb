//! Stands in for the encoder in a build without the `model` feature. None can be made.

use anyhow::{Result, bail};

use super::{Role, Vector};

pub enum Encoder {}

impl Encoder {
    pub(super) fn new(_tokenizer: &[u8], _weights: Vec<u8>) -> Result<Self> {
        bail!(super::UNSUPPORTED)
    }

    pub fn query(&self, _words: &[(String, Role)]) -> Result<Vector> {
        match *self {}
    }

    pub fn passages(&self, _passages: &[String]) -> Result<Vec<Vector>> {
        match *self {}
    }
}
