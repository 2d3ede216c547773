fn main() -> std::process::ExitCode {
    deepcode::cli::main()
}
