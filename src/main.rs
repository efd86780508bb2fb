//! The `doss` command. All of it lives in the library.

fn main() -> std::process::ExitCode {
    doss::main()
}
