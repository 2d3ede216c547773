fn main() -> std::process::ExitCode {
    deepcode::run_command_line()
}
