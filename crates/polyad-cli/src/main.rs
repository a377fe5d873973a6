//! The `polyad` command.

fn main() -> std::process::ExitCode {
    polyad_cli::run(std::env::args_os()).into()
}
