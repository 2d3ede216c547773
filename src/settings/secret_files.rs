//! The names of files that hold secrets. Reading one asks, and what it holds is masked.

/// `.env`, `.env.local` or `prod.env`, but not the templates that projects commit.
pub fn is_env_file(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_variant = name.strip_prefix(".env").is_some_and(|rest| rest.starts_with(['.', '-', '_', '~']));
    let is_template =
        || name.split(['.', '-', '_']).any(|part| matches!(part, "example" | "sample" | "template" | "dist"));
    (is_variant || name.ends_with(".env") || name == ".dev.vars") && !is_template()
}

/// An `.env` file, a private key or a list of passwords.
pub fn is_secret_file(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let is_ssh_key = ["id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"].iter().any(|key| name.starts_with(key));
    is_env_file(&name)
        || (is_ssh_key && !name.ends_with(".pub"))
        || [".pem", ".key", ".p12", ".pfx", ".jks", ".ppk"].iter().any(|end| name.ends_with(end))
        || matches!(&*name, ".netrc" | ".git-credentials" | ".pgpass" | ".pypirc")
}
