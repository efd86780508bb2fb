//! The vault's repository and work tree, and the `git` program.

pub mod changed;
pub mod clone;
pub mod gc;
pub mod lock;
pub mod pre_commit;
pub mod program;
pub mod repo;
pub mod timeout;
pub mod work_tree;
