//! The controller's program.

fn main() -> std::process::ExitCode {
    machine_preserver::run_controller()
}
