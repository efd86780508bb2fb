//! The only ways out of a sandbox's empty network namespace: `--api`, `--allow-host`, `--forward`.
//!
//! Each is a listener on the sandbox's loopback, which doss accepts from outside. No key, socket
//! file or helper process is inside.

mod api;
mod hosts;
mod http_proxy;
mod idle;
mod relay;
mod server;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use anyhow::{Context, Result, bail, ensure};
use api::Api;
use doss_gate::text::printable;
use hosts::HostRule;

use super::environment::Variables;
use crate::net::address::{self, Target};

pub use server::Proxy;

const LOCALHOST: [IpAddr; 2] = [IpAddr::V4(Ipv4Addr::LOCALHOST), IpAddr::V6(Ipv6Addr::LOCALHOST)];
/// Above the kernel's ephemeral ports, and far from those that programs like to listen on.
const FIRST_OWN_PORT: u16 = 61001;

/// What answers at an address of the sandbox's loopback.
enum Route {
    Api(Box<Api>),
    HttpProxy,
    /// The first of these addresses of the host that accepts.
    Forward(Vec<SocketAddr>),
}

pub struct Egress {
    routes: BTreeMap<SocketAddr, Route>,
    allowed: Vec<HostRule>,
    variables: Variables,
}

/// An [`Egress`] whose addresses are bound.
pub struct BoundEgress {
    egress: Egress,
    sockets: Vec<(SocketAddr, TcpListener)>,
}

impl Egress {
    /// Takes the flags' values as typed, and the keys from doss's own environment.
    pub fn parse(
        apis: &[String],
        api_allows: &[String],
        hosts: &[String],
        ports: &[String],
    ) -> Result<Self> {
        let allowed = hosts.iter().map(|typed| HostRule::parse(typed)).collect::<Result<_>>()?;
        let mut egress = Self { routes: BTreeMap::new(), allowed, variables: Variables::new() };
        let mut loopback =
            Vec::from_iter(egress.allowed.iter().filter_map(HostRule::loopback).cloned());
        for typed in ports {
            let port = address::port(typed).with_context(|| {
                format!(
                    "--forward `{}` is not a port — give a number from 1 to 65535",
                    printable(typed)
                )
            })?;
            loopback.push(Target::Name("localhost".into(), port));
        }
        // NO_PROXY keeps clients from asking the proxy for loopback, so allowed hosts there are
        // forwarded too.
        loopback.into_iter().for_each(|target| egress.forward(target));

        let apis = apis.iter().map(|typed| Api::parse(typed, |name| std::env::var_os(name)));
        let mut apis = apis.collect::<Result<Vec<_>>>()?;
        for typed in api_allows {
            apis.iter_mut().find_map(|api| api.allow(typed)).context(
                "--api-allow must start with the URL_VAR of an --api — write it as in \
                 --api-allow OPENAI_BASE_URL=web_search",
            )??;
        }
        for api in apis {
            let address = egress.free_address()?;
            api.variables(address).iter().try_for_each(|(name, value)| egress.set(name, value))?;
            egress.routes.insert(address, Route::Api(Box::new(api)));
        }
        if !egress.allowed.is_empty() {
            egress.add_http_proxy()?;
        }
        Ok(egress)
    }

    fn forward(&mut self, loopback: Target) {
        match loopback {
            Target::Address(address) => {
                self.routes.entry(address).or_insert(Route::Forward(vec![address]));
            }
            Target::Name(_, port) => {
                let [v4, v6] = LOCALHOST.map(|ip| SocketAddr::new(ip, port));
                self.routes.insert(v4, Route::Forward(vec![v4, v6]));
                self.routes.insert(v6, Route::Forward(vec![v6, v4]));
            }
        }
    }

    fn add_http_proxy(&mut self) -> Result<()> {
        let address = self.free_address()?;
        self.routes.insert(address, Route::HttpProxy);
        let (url, direct) = (format!("http://{address}"), "localhost,127.0.0.1,::1");
        for (name, value) in [("HTTPS_PROXY", &*url), ("HTTP_PROXY", &url), ("NO_PROXY", direct)] {
            self.set(name, value)?;
            self.set(&name.to_lowercase(), value)?;
        }
        self.set("NODE_USE_ENV_PROXY", "1")
    }

    fn free_address(&self) -> Result<SocketAddr> {
        let mut addresses = (FIRST_OWN_PORT..=u16::MAX).map(|port| (LOCALHOST[0], port).into());
        addresses.find(|address| !self.routes.contains_key(address)).context("no port is left")
    }

    fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let earlier = self.variables.insert(name.into(), value.into());
        ensure!(
            earlier.is_none_or(|earlier| earlier == value),
            "{name} would be set twice — give each --api variables of its own"
        );
        Ok(())
    }

    /// Adds the variables that lead clients here. Fails if a key would get inside after all.
    pub(super) fn add_variables(&self, passed: &mut Variables, command: &[OsString]) -> Result<()> {
        if let Some(name) = self.variables.keys().find(|name| passed.contains_key(*name)) {
            let name = name.display();
            bail!("--api or --allow-host sets {name} inside — leave out --env {name}");
        }
        let apis = self.routes.values().filter_map(|route| match route {
            Route::Api(api) => Some(api),
            Route::HttpProxy | Route::Forward(_) => None,
        });
        let urls = Vec::from_iter(apis.clone().map(|api| OsString::from(api.url())));
        for api in apis {
            let mut words = passed.values().chain(command).chain(&urls);
            words.try_for_each(|word| api.refuse_key_in(word))?;
        }
        passed.extend(self.variables.clone());
        Ok(())
    }

    /// Must be called in the sandbox's network namespace.
    pub(super) fn listen(self) -> Result<BoundEgress> {
        let mut sockets = Vec::new();
        for &address in self.routes.keys() {
            match TcpListener::bind(address) {
                Ok(socket) => sockets.push((address, socket)),
                // The kernel may have no IPv6.
                Err(_) if address.is_ipv6() => {}
                Err(error) => {
                    return Err(error).context(format!("cannot listen on {address} inside"));
                }
            }
        }
        Ok(BoundEgress { egress: self, sockets })
    }
}
