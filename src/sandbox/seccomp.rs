//! The system calls that would reach past the sandbox's mounts and namespaces.

use anyhow::{Context, Result};
use libc::{c_int, c_long};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

/// The calls refused, each whenever one of its rules matches, or always if it has none.
type Refused = Vec<(c_long, Vec<SeccompRule>)>;

/// Filters this thread and all that it starts. A call by another architecture's numbers, such as
/// 32-bit x86, kills its process: those have `socketcall`, whose arguments no filter can read.
pub fn apply(allow_unix_sockets: bool) -> Result<()> {
    let (mut forbidden, mut unimplemented) = (forbidden(allow_unix_sockets)?, unimplemented());
    // Root's command could leave a program in a `full` folder that makes any user root.
    if rustix::process::getuid().is_root() {
        forbidden.extend(set_id_modes()?);
        // Its mode is behind a pointer.
        unimplemented.push((libc::SYS_openat2, Vec::new()));
    }
    let programs =
        [compile(forbidden, libc::EPERM)?, compile(unimplemented, libc::ENOSYS)?, no_x32()];
    for program in programs {
        seccompiler::apply_filter(&program).context("the kernel refuses a seccomp filter")?;
    }
    Ok(())
}

fn forbidden(allow_unix_sockets: bool) -> Result<Refused> {
    const KIND: SeccompCmpOp = MaskedEq(0xf);
    let new_user = || rule(&[(0, MaskedEq(libc::CLONE_NEWUSER as u64), libc::CLONE_NEWUSER)]);
    let mut families = vec![libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
    let mut pairs = vec![rule(&[(0, Ne, libc::AF_UNIX)])?];
    if allow_unix_sockets {
        families.push(libc::AF_UNIX);
    } else {
        // Either end of a datagram pair can send to any path. SOCK_RAW is another name for it.
        pairs.extend([rule(&[(1, KIND, libc::SOCK_DGRAM)])?, rule(&[(1, KIND, libc::SOCK_RAW)])?]);
    }
    let other_family: Vec<_> = families.into_iter().map(|family| (0, Ne, family)).collect();
    // Netlink's routing protocol is how programs learn their own addresses.
    let other_netlink = [(0, Eq, libc::AF_NETLINK), (2, Ne, libc::NETLINK_ROUTE)];
    let request = |request| rule(&[(1, Eq, request as c_int)]);
    Ok(vec![
        // Namespaces do not confine every family: AF_VSOCK reaches the hypervisor.
        (libc::SYS_socket, vec![rule(&other_family)?, rule(&other_netlink)?]),
        (libc::SYS_socketpair, pairs),
        (libc::SYS_ioctl, vec![request(libc::TIOCSTI)?, request(libc::TIOCLINUX)?]),
        // From a mount namespace of its own, a command could rename what is pinned in this one.
        (libc::SYS_unshare, vec![new_user()?]),
        (libc::SYS_clone, vec![new_user()?]),
        (libc::SYS_syslog, vec![]),
        (libc::SYS_bpf, vec![]),
        (libc::SYS_perf_event_open, vec![]),
    ])
}

/// Every call that gives a file a mode, when that is setuid or setgid.
fn set_id_modes() -> Result<Refused> {
    /// The same on every architecture, but libc does not have it for all.
    const FCHMODAT2: c_long = 452;
    let places_of_mode = [
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_chmod, 1),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_creat, 1),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_mknod, 1),
        #[cfg(target_arch = "x86_64")]
        (libc::SYS_open, 2),
        (libc::SYS_fchmod, 1),
        (libc::SYS_fchmodat, 2),
        (FCHMODAT2, 2),
        (libc::SYS_mknodat, 2),
        (libc::SYS_openat, 3),
    ];
    let refused = places_of_mode.into_iter().map(|(call, place)| {
        let has = |bit: u32| rule(&[(place, MaskedEq(bit.into()), bit as c_int)]);
        Ok((call, vec![has(libc::S_ISUID)?, has(libc::S_ISGID)?]))
    });
    refused.collect()
}

/// These fail with ENOSYS, which makes programs fall back on other calls.
fn unimplemented() -> Refused {
    let calls = [
        // Its flags are behind a pointer, which a filter cannot follow.
        libc::SYS_clone3,
        // A ring makes sockets with no system call.
        libc::SYS_io_uring_setup,
        libc::SYS_io_uring_enter,
        libc::SYS_io_uring_register,
        // The owner's session keyring is inherited.
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
    ];
    calls.map(|call| (call, Vec::new())).into()
}

/// Compares the low 32 bits, as the kernel does: junk in the rest must not get a call through.
fn rule(arguments: &[(u8, SeccompCmpOp, c_int)]) -> Result<SeccompRule> {
    let conditions = arguments.iter().map(|(index, compare, value)| {
        SeccompCondition::new(*index, SeccompCmpArgLen::Dword, compare.clone(), *value as u64)
    });
    Ok(SeccompRule::new(conditions.collect::<Result<_, _>>()?)?)
}

fn compile(refused: Vec<(impl Into<i64>, Vec<SeccompRule>)>, errno: c_int) -> Result<BpfProgram> {
    let architecture = std::env::consts::ARCH.try_into();
    let architecture = architecture.context("doss run needs x86-64, AArch64 or RISC-V 64")?;
    let rules = refused.into_iter().map(|(call, rules)| (call.into(), rules)).collect();
    let refusal = SeccompAction::Errno(errno as u32);
    Ok(SeccompFilter::new(rules, SeccompAction::Allow, refusal, architecture)?.try_into()?)
}

/// x32 calls pass for x86-64 but have numbers of their own, and seccompiler has no ranges.
fn no_x32() -> BpfProgram {
    const X32_BIT: u32 = 0x4000_0000;
    let step = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    vec![
        step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0),
        step(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32_BIT, 1),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ERRNO | libc::EPERM as u32, 0),
        step(libc::BPF_RET | libc::BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ]
}
