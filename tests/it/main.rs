//! Drives the real `doss` binary on real mounts, repositories and sandboxes.
#![allow(clippy::unwrap_used)]

#[macro_use]
mod support;

// Views and mounts
mod cases;
mod history;
mod http;
mod library;
mod log;
mod mount;
mod rules;
mod view;

// Sandboxes and containers
#[cfg(target_os = "linux")]
mod containers;
#[cfg(target_os = "linux")]
mod fstab;
#[cfg(target_os = "linux")]
mod machine;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod service;

// Set-up and sync
mod sync;
#[cfg(target_os = "linux")]
mod upgrade;

// Agents
mod assistant;
mod check;
mod connect;
mod doctor;
mod flags;
mod overview;
mod post_edit;
mod review;
mod tidy;
mod ui;

// Explaining, MCP and search
#[cfg(target_os = "linux")]
mod agreement;
mod connect_environment;
mod context;
mod diff;
mod expiry;
mod explain;
mod mcp;
mod mcp_client;
mod mcp_protocol;
mod mcp_transports;
mod rooms;
mod search;

// Notes from other apps
mod notes;
mod tags;

// The docs and packages
#[cfg(target_os = "linux")]
mod package;
mod packages;
mod readme;
mod requests;
#[cfg(target_os = "linux")]
mod tutorial;
