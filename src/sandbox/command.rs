//! Finds the command's program on the host, and works out what must be shown for it to start.
//!
//! A file or symlink that a requester could have written is not trusted: a planted `#!` line would
//! otherwise choose what the next run can read. What such a file needs, and whatever is only a
//! guess, is suggested to the owner instead of shown.

mod arguments;

use std::collections::BTreeSet;
use std::env;
use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};

use super::Log;
use super::advice::{self, Advice, Suspect, words};
use super::environment::Variables;
use super::folders::{Folders, Host, RESERVED};
use super::layout::Layout;
use super::mounts::Mounts;
use super::package::{self, Interpreter};
use super::realpath::RealPath;

/// Bounds a chain of interpreters and wrappers, which may be a loop.
const MAX_PROGRAMS: usize = 32;

/// The sandbox as it would be without the program.
pub struct Search<'a> {
    pub host: &'a Host,
    pub folders: &'a Folders,
    pub layout: &'a Layout,
    pub mounts: &'a Mounts,
}

#[derive(Default)]
struct Needs {
    /// The sandbox's `PATH`.
    path: Vec<PathBuf>,
    visited: BTreeSet<(PathBuf, bool)>,
    /// As named, so that their symlinks are made inside too.
    shown: BTreeSet<PathBuf>,
    /// For the owner to decide on.
    suggested: BTreeSet<PathBuf>,
    /// An interpreter that is hidden or not installed.
    unavailable: Option<PathBuf>,
    is_script: bool,
    /// An argument names a file of the host that the command will not find.
    lacks_argument: bool,
    /// It is relative, too, to a folder that cannot be shown.
    lacks_whole_path: bool,
    notes: Vec<String>,
}

impl Search<'_> {
    /// Returns the paths to bind read-only, and makes `command` and `PATH` lead to the program.
    pub fn locate(
        &self,
        command: &mut [OsString],
        environment: &mut Variables,
        log: Log,
    ) -> (Vec<PathBuf>, Advice) {
        let Some((word, arguments)) = command.split_first_mut() else { return Default::default() };
        let path = environment.entry("PATH".into()).or_default();
        let mut needs = Needs { path: env::split_paths(path).collect(), ..Needs::default() };
        if RESERVED.iter().any(|own| Path::new(word).starts_with(own)) {
            return Default::default();
        }
        let program = match word.as_bytes().contains(&b'/') {
            true => self.find_by_path(word),
            false => self.find_by_name(word, &mut needs),
        };
        let Some(program) = program else { return (Vec::new(), Advice::not_found(word)) };
        self.visit(&program, true, &mut needs);
        self.suggest_arguments(arguments, &mut needs);
        needs.notes.iter().for_each(|note| (log.note)(note));
        if let Ok(joined) = env::join_paths(&needs.path) {
            *path = joined;
        }

        let real = needs.shown.iter().map(|path| RealPath::of(path).real);
        let shown = outermost(real.filter(|real| !self.layout.shows(real)).collect());
        if !shown.is_empty() {
            (log.note)(&format!("showing read-only, for the command: {}", words("", &shown)));
        }
        needs.suggested.retain(|path| !shown.iter().any(|folder| path.starts_with(folder)));
        let suspect = match (needs.lacks_argument, needs.is_script) {
            (true, _) => Suspect::Argument,
            (false, true) => Suspect::Script,
            (false, false) => Suspect::Program,
        };
        let advice = match (package::script_fault(&package::head(&program)), needs.unavailable) {
            (Some(fault), _) => Advice::bad_script(&program, fault),
            (None, Some(interpreter)) => Advice::no_interpreter(&interpreter),
            (None, None) => {
                Advice::to_bind(&outermost(needs.suggested), suspect, needs.lacks_whole_path)
            }
        };
        (needs.shown.into_iter().collect(), advice)
    }

    /// Makes `word` absolute where it might not resolve inside as typed.
    fn find_by_path(&self, word: &mut OsString) -> Option<PathBuf> {
        let mut program = std::path::absolute(&word).ok()?;
        if program.components().any(|part| part == Component::ParentDir) {
            let folder = RealPath::of(program.parent()?);
            // Resolving must not hide a symlink that a requester made.
            if !self.requesters_control(&folder) {
                program = folder.real.join(program.file_name()?);
            }
        }
        let program = Some(program).filter(|program| self.is_program(program))?;
        let starts_here = env::current_dir().is_ok_and(|current| self.layout.shows(&current));
        if !starts_here || !self.layout.reaches(&RealPath::of(&program)) {
            *word = program.clone().into();
        }
        Some(program)
    }

    fn find_by_name(&self, name: &OsStr, needs: &mut Needs) -> Option<PathBuf> {
        let found =
            self.on_sandbox_path(name, needs).or_else(|| self.on_owners_path(name).next())?;
        needs.path.extend(new_folder(&found, &needs.path));
        self.note_passed_over(name, &found, needs);
        Some(found)
    }

    /// The owner's shell would run another program of this name, which has packages of its own.
    fn note_passed_over(&self, name: &OsStr, found: &Path, needs: &mut Needs) {
        let Some(owners) = self.on_owners_path(name).next() else { return };
        let real = RealPath::of(&owners).real;
        let has_packages = package::venv_of(&owners).is_some()
            || real != RealPath::of(found).real && package::is_installation(&real);
        if has_packages && owners != found {
            needs.notes.push(advice::passed_over(found, &owners));
        }
    }

    /// Adds `program` and all that it needs. Unless it `is_trusted`, they are only suggested.
    fn visit(&self, program: &Path, is_trusted: bool, needs: &mut Needs) {
        if needs.visited.len() >= MAX_PROGRAMS
            || !needs.visited.insert((program.into(), is_trusted))
        {
            return;
        }
        let resolved = RealPath::of(program);
        let is_trusted = is_trusted && !self.requesters_control(&resolved);
        let (real, content) = (&*resolved.real, package::head(&resolved.real));
        let was_shown = self.layout.shows(real);
        self.add(program, is_trusted, needs);

        let entries = resolved.links.iter().map(|(link, _)| &**link).chain([real]);
        let venv = entries.filter_map(package::venv_of).next();
        let folders = package::folders_of(program, real, &content);
        folders.iter().for_each(|folder| self.add(folder, is_trusted, needs));
        let is_command = needs.visited.len() == 1;
        let interpreter = package::interpreter(&content);
        if let Some(venv) = venv {
            self.visit_venv(venv, is_trusted, needs);
        } else if folders.is_empty() && !was_shown {
            let is_wrapper = interpreter.is_some() && self.suggest_wrapped(&content, needs);
            if !is_wrapper
                && (is_command || !is_trusted)
                && let Some(guess) = package::guesses_for(real).find(|it| self.may_show(it))
            {
                self.add(guess, false, needs);
            }
        }
        if let Some(interpreter) = interpreter {
            needs.is_script = true;
            self.visit_interpreter(interpreter, was_shown, is_trusted, needs);
        }
    }

    fn visit_venv(&self, venv: &Path, is_trusted: bool, needs: &mut Needs) {
        let settings = RealPath::of(&venv.join("pyvenv.cfg"));
        let is_trusted = is_trusted && !self.requesters_control(&settings);
        package::venv_parts(venv).iter().for_each(|part| self.add(part, is_trusted, needs));
        let pythons = package::base_python(venv).into_iter().chain([venv.join("bin/python")]);
        for python in pythons.filter(|python| self.is_program(python)) {
            self.visit(&python, is_trusted, needs);
        }
        package::editable_sources(venv).iter().for_each(|source| self.add(source, false, needs));
        needs.is_script = true;
    }

    /// Suggests the programs outside the sandbox that a script names. Returns whether there are any.
    fn suggest_wrapped(&self, script: &[u8], needs: &mut Needs) -> bool {
        let is_outside =
            |path: &&Path| self.is_program(path) && !self.layout.shows(&RealPath::of(path).real);
        let wrapped = Vec::from_iter(package::paths_named_in(script).filter(is_outside));
        wrapped.iter().for_each(|program| self.visit(program, false, needs));
        !wrapped.is_empty()
    }

    fn visit_interpreter(
        &self,
        interpreter: Interpreter,
        script_was_shown: bool,
        is_trusted: bool,
        needs: &mut Needs,
    ) {
        let found = match interpreter {
            Interpreter::Path(path) if self.is_program(&path) => Ok(path),
            Interpreter::Path(path) => Err(path),
            Interpreter::OnPath(name) => {
                let inside = self.on_sandbox_path(name.as_os_str(), needs);
                // A version manager's shim does not work without the manager.
                let (shims, owners): (Vec<_>, Vec<_>) = self
                    .on_owners_path(name.as_os_str())
                    .partition(|path| path.parent().is_some_and(|it| it.ends_with("shims")));
                // A script from outside was installed for the owner's version, not the system's.
                let first = inside.clone().filter(|_| script_was_shown);
                let found = first.into_iter().chain(owners).chain(inside).chain(shims).next();
                let folder = found.as_ref().and_then(|found| new_folder(found, &needs.path));
                needs.path.splice(..0, folder);
                found
                    .iter()
                    .for_each(|found| self.note_passed_over(name.as_os_str(), found, needs));
                found.ok_or(name)
            }
        };
        match found {
            Ok(path) => self.visit(&path, is_trusted, needs),
            Err(name) => needs.unavailable = Some(name),
        }
    }

    fn add(&self, path: &Path, is_trusted: bool, needs: &mut Needs) {
        let resolved = RealPath::of(path);
        if self.layout.reaches(&resolved) || !self.may_show(&resolved.real) {
            return;
        }
        if is_trusted
            && !self.requesters_control(&resolved)
            && !self.layout.is_writable(&resolved.real)
        {
            needs.shown.insert(path.to_owned());
        } else if self.host.why_not_shown(&resolved).is_none() {
            needs.suggested.insert(path.to_owned());
        } else if !self.layout.shows(&resolved.real) {
            // `--ro-bind` refuses a symlink that a requester could have made.
            needs.suggested.insert(resolved.real);
        }
    }

    /// Never something hidden, nor a folder that holds the home or a wide part of it.
    fn may_show(&self, real: &Path) -> bool {
        let home = self.host.home.as_deref().map(|home| RealPath::of(home).real);
        let wide = home
            .iter()
            .flat_map(|home| [".local/share", ".config", ".cache"].map(|it| home.join(it)));
        let mut wide = wide.chain(["/tmp", "/var/tmp", "/etc", "/run"].map(PathBuf::from));
        !wide.any(|folder| folder.starts_with(real))
            && !self.is_hidden(real)
            && self.host.can_show(real)
    }

    fn is_hidden(&self, real: &Path) -> bool {
        let aliases = self.mounts.aliases(real);
        let mut names = aliases.iter().map(PathBuf::as_path).chain([real]);
        !self.layout.shows(real) && names.any(|name| self.folders.hides(name, self.host))
    }

    fn requesters_control(&self, path: &RealPath) -> bool {
        let mut entries = path.entries.iter();
        entries.any(|entry| self.host.writable.iter().any(|folder| entry.starts_with(folder)))
    }

    /// An executable file that the sandbox shows, or could.
    fn is_program(&self, path: &Path) -> bool {
        let real = RealPath::of(path).real;
        let is_executable =
            |file: std::fs::Metadata| file.is_file() && file.permissions().mode() & 0o111 != 0;
        (self.layout.shows(&real) || self.may_show(&real))
            && real.metadata().is_ok_and(is_executable)
    }

    fn on_sandbox_path(&self, name: &OsStr, needs: &Needs) -> Option<PathBuf> {
        let folders = needs.path.iter().filter(|folder| folder.is_absolute());
        let is_listed_inside = |path: &PathBuf| {
            self.layout.reaches(&RealPath::of(path))
                || path.parent().is_some_and(|folder| self.layout.reaches(&RealPath::of(folder)))
        };
        folders
            .map(|folder| folder.join(name))
            .filter(is_listed_inside)
            .find(|path| self.is_program(path))
    }

    fn on_owners_path(&self, name: &OsStr) -> impl Iterator<Item = PathBuf> {
        let folders = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
        let folders = folders.into_iter().filter(|folder| folder.is_absolute());
        folders.map(move |folder| folder.join(name)).filter(|path| self.is_program(path))
    }
}

/// The program's folder, unless `path` has it already.
fn new_folder(program: &Path, path: &[PathBuf]) -> Option<PathBuf> {
    program.parent().map(Path::to_owned).filter(|folder| !path.contains(folder))
}

/// Without the paths that lie inside another.
fn outermost(paths: BTreeSet<PathBuf>) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(paths);
    paths.dedup_by(|later, earlier| later.starts_with(earlier));
    paths
}
