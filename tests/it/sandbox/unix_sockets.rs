//! The command's own Unix sockets work wherever the host's stay out of reach.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram, UnixListener};

use landlock::{AccessFs, CompatLevel, Compatible, Ruleset, RulesetAttr};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use super::walls::attempt;
use super::{PYTHON, owner};
use crate::machine::{Shell, as_each_owner, as_user};
use crate::support::say_skipped;

const OWN_SOCKET: &str =
    r#"s = socket(AF_UNIX); s.bind("/tmp/s"); s.listen(); socket(AF_UNIX).connect("/tmp/s")"#;

/// Makes the kernel look, to this thread and its children, like one without Landlock.
fn disable_landlock() {
    let call = [(libc::SYS_landlock_create_ruleset, Vec::new())].into();
    let (absent, machine) = (SeccompAction::Errno(libc::ENOSYS as u32), std::env::consts::ARCH);
    let filter =
        SeccompFilter::new(call, SeccompAction::Allow, absent, machine.try_into().unwrap());
    seccompiler::apply_filter(&BpfProgram::try_from(filter.unwrap()).unwrap()).unwrap();
}

fn assert_hosts_sockets_are_out_of_reach() {
    let scratch = owner(&["~/work: read"]);
    let work = scratch.put("work/x", "").with_file_name("");
    let mut outside = Shell::start(scratch.program("sh").current_dir(&work));
    let mut inside = Shell::start(scratch.sandboxed(&["--network"], &["sh"]).current_dir(&work));
    let name = scratch.home.to_str().unwrap();
    let _stream = UnixListener::bind(work.join("stream")).unwrap();
    let _datagram = UnixDatagram::bind(work.join("datagram")).unwrap();
    let _abstract =
        UnixListener::bind_addr(&SocketAddr::from_abstract_name(name).unwrap()).unwrap();
    for way in [
        r#"socket(AF_UNIX).connect("stream")"#,
        &format!(r#"socket(AF_UNIX).connect("\0{name}")"#),
        r#"socketpair(AF_UNIX, SOCK_DGRAM)[0].sendto(b"x", "datagram")"#,
        r#"socketpair(AF_UNIX, SOCK_RAW)[0].sendto(b"x", "datagram")"#,
    ] {
        assert_eq!(outside.says(&attempt(way)), "ok", "{way}");
        let answer = inside.says(&attempt(way));
        assert!(["EPERM", "EACCES"].contains(&&*answer), "{way}: {answer}");
    }
    let reused = r#"a, b = socketpair(); b.close(); a.connect("stream")"#;
    assert!(["EISCONN", "EACCES"].contains(&&*inside.says(&attempt(reused))));
    let ordinary = "import asyncio; asyncio.run(asyncio.to_thread(socketpair))";
    assert_eq!(inside.says(&attempt(ordinary)), "ok");
}

#[test]
fn the_hosts_sockets_are_out_of_reach_with_and_without_landlock() {
    as_each_owner(|| {
        require_clients!();
        assert_hosts_sockets_are_out_of_reach();
        disable_landlock();
        assert_hosts_sockets_are_out_of_reach();
    });
}

#[test]
fn with_landlock_own_sockets_work_beside_a_granted_folder() {
    as_user(|| {
        require_clients!();
        let strict = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        if strict.handle_access(AccessFs::ResolveUnix).is_err() {
            return say_skipped("Landlock ABI 9");
        }
        let scratch = owner(&["~/work: full"]);
        scratch.put("work/a/x", "");
        let mut shell = scratch.sandbox(&["--network"]);
        assert_eq!(shell.says(&attempt(OWN_SOCKET)), "ok");
        let rename = r#"os.chdir(os.environ["HOME"]); os.rename("work/a/x", "work/x")"#;
        assert_eq!(shell.says(&attempt(rename)), "ok");
    });
}

#[test]
fn without_landlock_own_sockets_work_only_with_no_folder_and_no_network() {
    as_user(|| {
        require_clients!();
        disable_landlock();
        let scratch = owner(&[]);
        let file = scratch.put("work/x", "");
        let [file, folder] = [&*file, file.parent().unwrap()].map(|path| path.to_str().unwrap());
        for (flags, expected) in [
            (&[][..], "ok\n"),
            (&["--ro-bind", file, "--forward", "1"], "ok\n"),
            (&["--ro-bind", folder], "EPERM\n"),
            (&["--network"], "EPERM\n"),
        ] {
            assert_eq!(
                scratch.run_script(flags, &attempt(OWN_SOCKET)).stdout,
                expected,
                "{flags:?}"
            );
        }
        let with_junk = attempt(&format!("call({}, 1 << 32 | 1, 1, 0)", libc::SYS_socket));
        assert_eq!(scratch.run_script(&["--network"], &with_junk).stdout, "EPERM\n");

        let pool = "import multiprocessing as m; print(m.get_context('forkserver').Pool(1).map(abs, [-2]))";
        let ran = scratch.run_script(&[], &format!("{PYTHON} -c \"{pool}\"")).succeeds();
        assert_eq!(ran.stdout, "[2]\n");
    });
}
