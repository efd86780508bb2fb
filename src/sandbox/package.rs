//! What an installed program needs besides its own file, going by how installers lay things out.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use doss_engine::vault::Vault;

use super::layout::entries_of;

/// All that `python -m venv`, virtualenv and uv create, and pip adds.
const VENV_ENTRIES: [&str; 11] = [
    "bin",
    "etc",
    "include",
    "lib",
    "lib64",
    "man",
    "share",
    "pyvenv.cfg",
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
];
const VENV_ESSENTIALS: [&str; 4] = ["bin", "lib", "lib64", "pyvenv.cfg"];
/// Interpreters that keep their standard library in `../lib`.
const RUNTIMES: [&str; 4] = ["python", "pypy", "ruby", "perl"];
const MAX_READ: u64 = 64 * 1024;
/// A folder with more is not searched, and so not shown unasked.
const MAX_PACKAGE_ENTRIES: usize = 20_000;

#[derive(Debug, PartialEq, Eq)]
pub enum Interpreter {
    Path(PathBuf),
    /// `#!/usr/bin/env NAME`
    OnPath(PathBuf),
}

/// The start of a file; empty if it cannot be read. Never waits, even on a FIFO.
pub fn head(file: &Path) -> Vec<u8> {
    let mut bytes = Vec::new();
    let opened = fs::File::options().read(true).custom_flags(libc::O_NONBLOCK).open(file);
    let _ = opened.and_then(|file| file.take(MAX_READ).read_to_end(&mut bytes));
    bytes
}

pub fn interpreter(script: &[u8]) -> Option<Interpreter> {
    let line = script.strip_prefix(b"#!")?.split(|&byte| byte == b'\n').next()?;
    let mut words = line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let mut program = path_of(words.next()?);
    if program.ends_with("env") {
        program = path_of(words.find(|word| !word.starts_with(b"-") && !word.contains(&b'='))?);
        if program.components().count() == 1 {
            return Some(Interpreter::OnPath(program.into()));
        }
    }
    program.is_absolute().then(|| Interpreter::Path(program.into()))
}

/// Why the kernel cannot start this file as a script, if it is text.
pub fn script_fault(script: &[u8]) -> Option<&'static str> {
    let line = script.split(|&byte| byte == b'\n').next()?;
    if encoding_rs::Encoding::for_bom(script).is_some() {
        Some("starts with a byte order mark — save it as UTF-8 without one, with #! first")
    } else if script.is_empty() || script.contains(&0) {
        None
    } else if !line.starts_with(b"#!") {
        Some("does not start with a #! line — add one, such as #!/bin/sh")
    } else if line.contains(&b'\r') {
        Some("has a carriage return (CRLF) in its #! line — save it with LF line endings")
    } else {
        let fault =
            "has a #! line with no whole path of an interpreter — write one, such as #!/bin/sh";
        interpreter(script).is_none().then_some(fault)
    }
}

/// The absolute paths in a script's text. A wrapper names the program that it runs among them.
pub fn paths_named_in(script: &[u8]) -> impl Iterator<Item = &Path> {
    let lines = script.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"#"));
    let words = lines.flat_map(|line| line.split(|byte| b" \t\r\"'=;()".contains(byte)));
    words.map(path_of).filter(|path| path.is_absolute())
}

/// The Python virtual environment in whose `bin` this entry lies.
pub fn venv_of(entry: &Path) -> Option<&Path> {
    prefix_of(entry).filter(|prefix| prefix.join("pyvenv.cfg").is_file())
}

/// The whole environment, unless it shares its folder with other files, as after `venv .`.
pub fn venv_parts(venv: &Path) -> Vec<PathBuf> {
    match entries_of(venv).all(|entry| VENV_ENTRIES.iter().any(|name| entry.ends_with(name))) {
        true => vec![venv.to_owned()],
        false => VENV_ESSENTIALS.iter().map(|name| venv.join(name)).collect(),
    }
}

/// The Python that an environment was made from. One made with `--copies` has no link to it.
pub fn base_python(venv: &Path) -> Option<PathBuf> {
    let settings = head(&venv.join("pyvenv.cfg"));
    let home = settings
        .split(|&byte| byte == b'\n')
        .find_map(|line| line.strip_prefix(b"home")?.trim_ascii_start().strip_prefix(b"="));
    Some(path_of(home?.trim_ascii()).join("python3")).filter(|python| python.is_absolute())
}

/// The source folders of the packages that were installed with `pip install -e`.
pub fn editable_sources(venv: &Path) -> Vec<PathBuf> {
    let installed = python_libraries(venv).flat_map(|lib| entries_of(lib.join("site-packages")));
    let pointers = installed.filter(|file| file.extension().is_some_and(|it| it == "pth"));
    let sources = |file: PathBuf| Vec::from_iter(paths_named_in(&head(&file)).map(Path::to_owned));
    pointers.flat_map(sources).collect()
}

/// The folders that were installed with `program`, which resolves to `real`, and hold its code.
pub fn folders_of(program: &Path, real: &Path, content: &[u8]) -> Vec<PathBuf> {
    if let Some(package) = npm_package(real).or_else(|| linked_npm_package(program, real)) {
        return vec![package];
    }
    let Some(prefix) = prefix_of(real) else { return Vec::new() };
    match interpreter(content) {
        // As `pip install --user` leaves it.
        Some(Interpreter::Path(it) | Interpreter::OnPath(it)) if is_named(&it, "python") => {
            python_libraries(prefix).collect()
        }
        _ if is_installation(real) => vec![prefix.join("lib")],
        _ => Vec::new(),
    }
}

/// Whether the program belongs to a conda environment or a runtime with a library of its own.
pub fn is_installation(real: &Path) -> bool {
    prefix_of(real).is_some_and(|it| it.join("conda-meta").is_dir() || is_runtime(real, it))
}

/// Folders that may hold the rest of a program of no known layout, likeliest first.
pub fn guesses_for(real: &Path) -> impl Iterator<Item = &Path> {
    let is_store = |folder: &&Path| folder.ends_with("nix/store") || folder.ends_with(".linuxbrew");
    let project = real.ancestors().find(|folder| folder.join("package.json").is_file());
    [real.ancestors().find(is_store), project, prefix_of(real), real.parent()].into_iter().flatten()
}

fn npm_package(real: &Path) -> Option<PathBuf> {
    let modules = real.ancestors().filter(|folder| folder.ends_with("node_modules")).last()?;
    // A global package holds its dependencies. In a project they lie beside it.
    if !modules.ends_with("lib/node_modules") || modules.with_file_name("package.json").exists() {
        return Some(modules.to_owned());
    }
    let inside = real.strip_prefix(modules).ok()?;
    let is_scoped = inside.as_os_str().as_bytes().starts_with(b"@");
    Some(modules.iter().chain(inside.iter().take(1 + usize::from(is_scoped))).collect())
}

/// A folder whose `package.json` declares this program, installed by a symlink to the program. Any
/// other is taken for somebody's working copy.
fn linked_npm_package(program: &Path, real: &Path) -> Option<PathBuf> {
    let folder = real.ancestors().find(|folder| folder.join("package.json").is_file())?;
    let manifest: serde_json::Value =
        serde_json::from_slice(&head(&folder.join("package.json"))).ok()?;
    let bin = &manifest["bin"];
    let mut programs = bin.as_object().into_iter().flat_map(|named| named.values()).chain([bin]);
    let is_declared = programs.any(|path| path.as_str().is_some_and(|it| folder.join(it) == real));
    (is_declared && program.is_symlink() && !may_hold_secrets(folder)).then(|| folder.to_owned())
}

/// Whether there is a hidden entry, a `prod.env`, a bare repository or a vault at any depth, outside
/// the installed dependencies. So may a folder that cannot be searched to its end.
fn may_hold_secrets(package: &Path) -> bool {
    let (mut folders, mut seen) = (vec![package.to_owned()], 0);
    while let Some(folder) = folders.pop() {
        let Ok(entries) = fs::read_dir(&folder) else { return true };
        if Vault::exists_at(&folder) {
            return true;
        }
        for entry in entries {
            let Ok(path) = entry.map(|entry| entry.path()) else { return true };
            seen += 1;
            if seen > MAX_PACKAGE_ENTRIES
                || is_named(&path, ".")
                || path.extension().is_some_and(|it| it == "env" || it == "git")
            {
                return true;
            }
            if !path.is_symlink() && path.is_dir() && !path.ends_with("node_modules") {
                folders.push(path);
            }
        }
    }
    false
}

/// `PREFIX`, for `PREFIX/bin/program` or `PREFIX/libexec/program`.
fn prefix_of(program: &Path) -> Option<&Path> {
    program.parent().filter(|it| it.ends_with("bin") || it.ends_with("libexec"))?.parent()
}

/// Such as `bin/python3.13` beside `lib/python3.13`, or `bin/perl` beside `lib/site_perl`.
fn is_runtime(program: &Path, prefix: &Path) -> bool {
    let has_library = |name: &str| {
        let mut entries = entries_of(prefix.join("lib"));
        entries.any(|entry| entry.file_name().is_some_and(|it| it.to_string_lossy().contains(name)))
    };
    RUNTIMES.iter().any(|name| is_named(program, name) && has_library(name))
}

fn python_libraries(prefix: &Path) -> impl Iterator<Item = PathBuf> {
    entries_of(prefix.join("lib")).filter(|folder| is_named(folder, "python"))
}

fn is_named(path: &Path, start: &str) -> bool {
    path.file_name().is_some_and(|name| name.as_bytes().starts_with(start.as_bytes()))
}

fn path_of(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_shebang_names_its_interpreter_directly_or_through_env() {
        let (path, on_path) = (Interpreter::Path, Interpreter::OnPath);
        for (script, expected) in [
            ("#!/opt/py/bin/python -u\nx", Some(path("/opt/py/bin/python".into()))),
            ("#! /bin/sh", Some(path("/bin/sh".into()))),
            ("#!/usr/bin/env node\r\n", Some(on_path("node".into()))),
            ("#!/usr/bin/env -S A=b node --no-warnings\n", Some(on_path("node".into()))),
            ("#!/usr/bin/env /opt/node\n", Some(path("/opt/node".into()))),
            ("#!/usr/bin/env\nnode", None),
            ("#!python\n", None),
            ("\x7fELF", None),
        ] {
            assert_eq!(interpreter(script.as_bytes()), expected, "{script}");
        }
    }

    #[test]
    fn a_global_npm_package_stands_alone_and_a_local_one_needs_its_neighbours() {
        for (program, package) in [
            ("/n/lib/node_modules/a/node_modules/b/cli.js", "/n/lib/node_modules/a"),
            ("/n/lib/node_modules/@scope/a/bin/cli.js", "/n/lib/node_modules/@scope/a"),
            ("/bot/node_modules/.pnpm/a@1/node_modules/a/cli.js", "/bot/node_modules"),
        ] {
            assert_eq!(npm_package(program.as_ref()), Some(package.into()));
        }
    }
}
