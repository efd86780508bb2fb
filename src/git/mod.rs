//! The vault's repository and work tree, and the `git` program.

pub mod changed;
pub mod credentials;
pub mod gc;
pub mod large;
pub mod lock;
pub mod program;
pub mod repo;
pub mod timeout;
pub mod work_tree;
