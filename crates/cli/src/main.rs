//! The `cellmosaic` binary. The Python package runs the same library.

fn main() -> std::process::ExitCode {
    cellmosaic_cli::main(std::env::args_os()).into()
}
