//! The host's repository, read and written by the documented format alone, as one who holds a
//! device's key could.

#![allow(deprecated)]

use std::io::Write;
use std::path::{Path, PathBuf};

use age::secrecy::ExposeSecret;
use age::x25519::Identity;
use aws_lc_rs::hkdf;
use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};
use git2::{Oid, Repository, Signature, TreeBuilder};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::support::Scratch;

const BRANCH: &str = "refs/heads/doss-encrypted";

pub struct Host(pub PathBuf);

pub fn key_of(device: &Scratch) -> String {
    device.read("local/keys/device.key").trim().into()
}

fn encrypt(keys: &[String], plain: &[u8]) -> Vec<u8> {
    let recipients =
        Vec::from_iter(keys.iter().map(|it| it.parse::<Identity>().unwrap().to_public()));
    let recipients = recipients.iter().map(|it| it as &dyn age::Recipient);
    let mut writer =
        age::Encryptor::with_recipients(recipients).unwrap().wrap_output(Vec::new()).unwrap();
    writer.write_all(plain).unwrap();
    writer.finish().unwrap()
}

fn sign(key: &str, state: &Value) -> String {
    let (mut seed, salt) = ([0; 32], hkdf::Salt::new(hkdf::HKDF_SHA256, b"doss"));
    let extracted = salt.extract(key.as_bytes());
    extracted.expand(&[b"signing key"], hkdf::HKDF_SHA256).unwrap().fill(&mut seed).unwrap();
    let pair = Ed25519KeyPair::from_seed_unchecked(&seed).unwrap();
    let recipient = key.parse::<Identity>().unwrap().to_public();
    let message = format!("doss-state-1 {recipient}.{}\n{state}\n", hex::encode(pair.public_key()));
    format!("{message}{}\n", hex::encode(pair.sign(message.as_bytes())))
}

pub fn new_key() -> String {
    Identity::generate().to_string().expose_secret().into()
}

impl Host {
    pub fn at(path: &Path) -> Self {
        Self(path.into())
    }

    fn git(&self) -> Repository {
        Repository::open_bare(&self.0).unwrap()
    }

    pub fn tip(&self) -> Oid {
        self.git().refname_to_id(BRANCH).unwrap()
    }

    pub fn set_tip(&self, tip: Oid) {
        self.git().reference(BRANCH, tip, true, "").unwrap();
    }

    /// Every object, reachable or not.
    pub fn objects(&self) -> Vec<Vec<u8>> {
        let (git, mut objects) = (self.git(), Vec::new());
        let odb = git.odb().unwrap();
        let keep = |id: &Oid| {
            objects.push(odb.read(*id).unwrap().data().to_owned());
            true
        };
        odb.foreach(keep).unwrap();
        objects
    }

    /// The plain text of every object that `key` opens, or that a key found that way does.
    pub fn readable_with(&self, key: &str) -> Vec<Vec<u8>> {
        let (mut keys, mut sealed, mut opened) = (vec![key.to_owned()], self.objects(), Vec::new());
        let mut tried = 0;
        while let Some(identity) = keys.get(tried).map(|key| key.parse::<Identity>().unwrap()) {
            tried += 1;
            sealed.retain(|object| {
                let Ok(plain) = age::decrypt(&identity, object) else { return true };
                for word in String::from_utf8_lossy(&plain).split('"') {
                    if word.starts_with("AGE-SECRET-KEY-") && !keys.iter().any(|it| it == word) {
                        keys.push(word.into());
                    }
                }
                opened.push(plain);
                false
            });
        }
        opened
    }

    /// The state at the tip and its hash, if `key` opens it.
    pub fn state(&self, key: &str) -> Option<(Value, String)> {
        let git = self.git();
        let file =
            git.revparse_single(&format!("{BRANCH}:state.age")).unwrap().peel_to_blob().unwrap();
        let plain = age::decrypt(&key.parse::<Identity>().unwrap(), file.content()).ok()?;
        let lines = Vec::from_iter(str::from_utf8(&plain).unwrap().split_inclusive('\n'));
        Some((
            serde_json::from_str(lines[1]).unwrap(),
            hex::encode(Sha256::digest(lines[..2].concat())),
        ))
    }

    /// Adds a commit with the files of `like`, as `edit` leaves them.
    pub fn append(&self, like: Oid, edit: impl FnOnce(&Repository, &mut TreeBuilder)) {
        let git = self.git();
        let mut tree =
            git.treebuilder(Some(&git.find_commit(like).unwrap().tree().unwrap())).unwrap();
        edit(&git, &mut tree);
        let tree = git.find_tree(tree.write().unwrap()).unwrap();
        let (by, parent) =
            (Signature::now("a", "a@b").unwrap(), git.find_commit(self.tip()).unwrap());
        git.commit(Some(BRANCH), &by, &by, "doss", &tree, &[&parent]).unwrap();
    }

    /// Pushes the commits of `device` with none of doss's own checks, signed by `signer`.
    pub fn force(
        &self,
        device: &Scratch,
        signer: &str,
        readers: &[String],
        edit: impl FnOnce(&mut Value),
    ) {
        let (mut state, hash) = self.state(&key_of(device)).unwrap();
        let (id, tip) = (super::id(device), super::git(device, &["rev-parse", "main"]));
        let number = state["number"].as_u64().unwrap() + 1;
        (state["number"], state["parent"]) = (number.into(), hash.into());
        state["last_pushes"][id] = json!({"number": number, "time": 0});
        self.append(self.tip(), |git, tree| {
            if state["tip"] != *tip {
                let (file, key) = (device.path("bundle"), new_key());
                let range = format!("{}..main", state["tip"].as_str().unwrap());
                super::git(device, &["bundle", "create", "-q", file.to_str().unwrap(), &range]);
                let sealed = encrypt(std::slice::from_ref(&key), &std::fs::read(file).unwrap());
                let (blob, mut folder) =
                    (git.blob(&sealed).unwrap(), git.treebuilder(None).unwrap());
                folder.insert("00001", blob, 0o100_644).unwrap();
                let part = json!({"key": key, "blobs": [blob.to_string()], "size": sealed.len()});
                let bundles = state["bundles"].as_array_mut().unwrap();
                bundles.push(json!({"part": part, "tip": tip, "is_trusted": false}));
                let name = format!("bundle-{:05}", bundles.len());
                tree.insert(name, folder.write().unwrap(), 0o040_000).unwrap();
                state["tip"] = tip.into();
            }
            edit(&mut state);
            let sealed = encrypt(readers, sign(signer, &state).as_bytes());
            tree.insert("state.age", git.blob(&sealed).unwrap(), 0o100_644).unwrap();
        });
    }
}
