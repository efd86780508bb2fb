use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow, bail, ensure};
use doss_engine::live::{Engine, Viewers};
use doss_engine::search::Searcher;
use doss_engine::vault::Vault;
use doss_engine::vault::requests::Inbox;
use doss_engine::vault::tokens::Tokens;
use doss_serve::http::{self, Certificate, Listener, Protection};

use super::{owner_log, syncing};

/// Serve everyone's view over MCP on HTTP, to those who hold a token or connect by OAuth
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  doss serve --requests\n  \
                        doss serve --listen 0.0.0.0:7677 --tls-cert cert.pem --tls-key key.pem")]
pub struct Args {
    /// An address and a port, or a port on loopback. Port 0 takes a free one
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:7677")]
    listen: String,
    /// Offer the tool request_access, whose requests `doss requests` lists
    #[arg(long)]
    requests: bool,
    #[command(flatten)]
    syncing: syncing::Args,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE")]
    tls_cert: Option<PathBuf>,
    /// The certificate's PEM private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Serve plain HTTP beyond loopback, because a proxy in front provides TLS
    #[arg(long)]
    behind_proxy: bool,
    /// A further name by which clients reach the server; repeatable
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
    /// Calls a second for each person
    #[arg(long, value_name = "N", default_value_t = http::DEFAULT_RATE)]
    rate: u32,
}

pub fn run(args: Args, vault_path: &Path) -> Result<ExitCode> {
    #[cfg(target_os = "linux")]
    crate::sys::share_one_heap();
    let vault = Vault::open(vault_path)?;
    args.syncing.schedule(&vault)?;
    let options = options(&args, &vault)?;
    let listener = Listener::bind(address(&args.listen)?, protection(&args)?)?;
    owner_log::enable();
    let (engine, _syncing) = args.syncing.serve(&vault, || Engine::start(&vault, "http"))?;
    owner_log::start(&engine, Viewers::Everyone)?;
    if options.tokens.list()?.is_empty() {
        tell!(
            "warning: nobody has a token yet — run `doss token invite --for ID` or `doss token create --for ID`"
        );
    }
    let (url, searcher) = (listener.url()?, options.searcher.clone());
    let served = listener.serve(engine.roster(None), options, || say!("serving MCP at {url}"));
    let closed = engine.close();
    searcher.close();
    closed.and(served).map(|()| ExitCode::SUCCESS)
}

fn options(args: &Args, vault: &Vault) -> Result<http::Options> {
    ensure!(args.rate > 0, "--rate must be at least 1");
    let name =
        |typed: &String| typed.parse().map_err(|why| anyhow!("--allow-host `{typed}` — {why}"));
    Ok(http::Options {
        tokens: Tokens::of(vault),
        searcher: Searcher::new(vault),
        inbox: args.requests.then(|| Inbox::of(vault)),
        host_names: args.allow_host.iter().map(name).collect::<Result<_>>()?,
        rate: args.rate,
        fetch: crate::net::public::fetch,
    })
}

fn address(typed: &str) -> Result<SocketAddr> {
    let on_loopback = typed.trim().parse().ok().map(|port| (Ipv4Addr::LOCALHOST, port).into());
    // `localhost` has two addresses, and more clients try this one.
    let resolved = || typed.trim().to_socket_addrs().ok()?.min_by_key(SocketAddr::is_ipv6);
    on_loopback.or_else(resolved).with_context(|| {
        format!("--listen `{typed}` is not an address — write 7677, 0.0.0.0:7677 or [::1]:7677")
    })
}

fn protection(args: &Args) -> Result<Protection> {
    Ok(match (&args.tls_cert, &args.tls_key) {
        (Some(chain), Some(key)) => Protection::Tls(Certificate::load(chain, key)?),
        (None, None) if args.behind_proxy => Protection::Proxy,
        (None, None) => Protection::Loopback,
        _ => bail!("--tls-cert and --tls-key need each other — give both"),
    })
}
