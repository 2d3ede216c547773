//! Where a path really leads, and which files are secret or would run code later.

use std::path::{Path, PathBuf};

use super::disk::{Disk, Local};
use crate::settings::{Settings, is_secret_file, path_from};

/// Wherever they are, these name programs that git, a shell, an editor or an agent will start.
pub const RUN_LATER: [&str; 9] = [
    ".deepcode",
    ".deepagents",
    ".mcp.json",
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".envrc",
    ".githooks",
    ".husky",
    ".vscode/tasks.json",
];
pub const RUN_LATER_IN_HOME: [&str; 13] = [
    ".bashrc",
    ".bash_profile",
    ".bash_login",
    ".profile",
    ".zshrc",
    ".zshenv",
    ".zprofile",
    ".gitconfig",
    ".config/git",
    ".config/fish",
    ".config/autostart",
    ".config/systemd",
    "Library/LaunchAgents",
];
const CREDENTIALS_IN_HOME: &[&str] = &[
    ".ssh",
    ".gnupg",
    ".aws",
    ".azure",
    ".kube",
    ".config/gcloud",
    ".config/gh",
    ".docker/config.json",
    ".netrc",
    ".git-credentials",
    ".npmrc",
    ".pypirc",
    ".pgpass",
    ".cargo/credentials",
    ".cargo/credentials.toml",
    ".password-store",
    ".local/share/keyrings",
    "Library/Keychains",
    ".claude/.credentials.json",
    ".codex/auth.json",
    ".cache/huggingface/token",
    ".config/git/credentials",
    ".config/hub",
    ".config/glab-cli",
    ".config/rclone",
    ".config/github-copilot",
    ".gem/credentials",
    ".terraform.d/credentials.tfrc.json",
    ".vault-token",
    ".my.cnf",
    ".claude.json",
    ".mozilla",
    ".config/google-chrome",
    ".config/chromium",
    ".local/share/fish/fish_history",
    ".bash_history",
    ".zsh_history",
    ".zhistory",
    ".python_history",
    ".node_repl_history",
    ".psql_history",
    ".mysql_history",
    ".env",
    ".authinfo",
    ".s3cfg",
    ".boto",
    ".oci",
    ".aliyun",
    ".ossutilconfig",
    ".tccli",
    ".config/doctl",
    ".config/op",
    ".config/sops",
    ".config/containers/auth.json",
    ".config/helm/registry",
    ".config/pypoetry/auth.toml",
    ".config/composer/auth.json",
    ".composer/auth.json",
    ".config/configstore",
    ".config/netlify",
    ".config/.wrangler",
    ".config/stripe",
    ".local/share/com.vercel.cli",
    ".local/share/uv/credentials",
    ".local/share/kwalletd",
    ".fly",
    ".pulumi/credentials.json",
    ".terraformrc",
    ".databrickscfg",
    ".modal.toml",
    ".kaggle",
    ".huggingface/token",
    ".cache/huggingface/stored_tokens",
    ".m2/settings-security.xml",
    ".gemini/oauth_creds.json",
    ".qwen/oauth_creds.json",
    ".local/share/opencode/auth.json",
    ".thunderbird",
    ".config/BraveSoftware",
    ".config/microsoft-edge",
    "snap/firefox",
    "Library/Cookies",
    "Library/Application Support/Google/Chrome",
    "Library/Application Support/Firefox",
];
/// In the home folder.
const CREDENTIALS_ON_WINDOWS: [&str; 14] = [
    "_netrc",
    "AppData/Local/BraveSoftware",
    "AppData/Local/Google/Chrome/User Data",
    "AppData/Local/Microsoft/Credentials",
    "AppData/Local/Microsoft/Edge/User Data",
    "AppData/Roaming/gcloud",
    "AppData/Roaming/GitHub CLI",
    "AppData/Roaming/gnupg",
    "AppData/Roaming/Microsoft/Credentials",
    "AppData/Roaming/Microsoft/Protect",
    "AppData/Roaming/Microsoft/Windows/PowerShell/PSReadLine",
    "AppData/Roaming/Mozilla",
    "AppData/Roaming/postgresql/pgpass.conf",
    "AppData/Roaming/rclone",
];
const RUN_LATER_ON_WINDOWS: [&str; 3] = [
    "AppData/Roaming/Microsoft/Windows/Start Menu/Programs/Startup",
    "Documents/PowerShell",
    "Documents/WindowsPowerShell",
];
const CREDENTIALS_OF_SYSTEM: [&str; 5] =
    ["/etc/shadow", "/etc/gshadow", "/etc/ssl/private", "/run/secrets", "/var/run/secrets"];
/// Variables that move a credential, each with its path below the one that they name.
const MOVED_CREDENTIALS: [(&str, &str); 16] = [
    ("AWS_SHARED_CREDENTIALS_FILE", ""),
    ("AWS_WEB_IDENTITY_TOKEN_FILE", ""),
    ("AZURE_CONFIG_DIR", ""),
    ("CARGO_HOME", "credentials.toml"),
    ("CLOUDSDK_CONFIG", ""),
    ("CODEX_HOME", "auth.json"),
    ("DOCKER_CONFIG", "config.json"),
    ("GH_CONFIG_DIR", ""),
    ("GNUPGHOME", ""),
    ("GOOGLE_APPLICATION_CREDENTIALS", ""),
    ("HF_HOME", "token"),
    ("HISTFILE", ""),
    ("KUBECONFIG", ""),
    ("NETRC", ""),
    ("PASSWORD_STORE_DIR", ""),
    ("PGPASSFILE", ""),
];

/// The fixed folders, with symlinks resolved.
#[derive(Clone, Debug)]
pub struct Places {
    pub home: PathBuf,
    /// Where the user started us.
    pub cwd: PathBuf,
    /// `addWorkingDirs`.
    pub added: Vec<PathBuf>,
    pub temp: Vec<PathBuf>,
    /// Our settings and store, and dcode's.
    pub ours: [PathBuf; 2],
    /// Where conversations take commands, and so approvals. No rule or mode opens it.
    pub private: PathBuf,
    /// The project's scripts that its hooks and servers run outside the sandbox.
    pub scripts: Vec<PathBuf>,
    /// The folders of `PATH`, as they are written.
    pub programs: Vec<PathBuf>,
    /// Credentials that are not at their usual place in the home folder.
    elsewhere: Vec<PathBuf>,
    /// The project and a separator, if no credential or folder of ours is in it or around it.
    ordinary: Option<PathBuf>,
}

impl Places {
    pub fn new(settings: &Settings) -> Self {
        let (dirs, disk): (_, &dyn Disk) = (&settings.dirs, &Local);
        let resolve = |path: &Path| disk.resolve(path);
        let added = settings.permissions.add_working_dirs.iter().map(|dir| resolve(&dirs.project.join(dir)));
        let mut temp: Vec<_> =
            [std::env::temp_dir(), path_from(&dirs.home, "/tmp")].iter().map(|dir| resolve(dir)).collect();
        temp.retain(|dir| dir.is_absolute());
        temp.dedup();
        let search_path = settings.env.get("PATH").map(Into::into).or_else(|| std::env::var_os("PATH"));
        let mut places = Self {
            ordinary: None,
            home: resolve(&dirs.home),
            cwd: dirs.cwd.clone(),
            added: added.collect(),
            temp,
            programs: search_path.iter().flat_map(std::env::split_paths::<std::ffi::OsString>).collect(),
            elsewhere: credentials_elsewhere(&dirs.home),
            ours: [resolve(&dirs.config), resolve(&dirs.deepagents)],
            private: resolve(&dirs.private()),
            scripts: settings
                .project_scripts
                .iter()
                .map(|script| resolve(&dirs.project.join(script)))
                .collect(),
        };
        places.ordinary = places.are_apart_from(&dirs.project).then(|| dirs.project.join(""));
        places
    }

    fn are_apart_from(&self, folder: &Path) -> bool {
        let may_hold_one = |rest: &Path| {
            let mut names = CREDENTIALS_IN_HOME.iter().chain(&CREDENTIALS_ON_WINDOWS);
            names.any(|name| begins_with(rest, name.split('/').next().unwrap_or(name)))
        };
        let proc = PathBuf::from("/proc");
        let mut others = self.elsewhere.iter().chain(&self.ours).chain([&self.private, &proc]);
        !self.home.starts_with(folder)
            && !folder.strip_prefix(&self.home).is_ok_and(may_hold_one)
            && others.all(|other| !other.starts_with(folder) && !folder.starts_with(other))
    }

    /// Whether only its name could make this path a secret. A search asks for every file, so it compares bytes.
    pub fn is_ordinary(&self, path: &Path) -> bool {
        let starts = |top: &PathBuf| {
            path.as_os_str().as_encoded_bytes().starts_with(top.as_os_str().as_encoded_bytes())
        };
        self.ordinary.as_ref().is_some_and(starts)
    }

    /// On another machine, where no hook or server of ours runs.
    pub fn remote(settings: &Settings, disk: &(dyn Disk + 'static), root: &Path, home: &Path) -> Self {
        Self {
            home: home.to_owned(),
            cwd: root.to_owned(),
            added: settings
                .permissions
                .add_working_dirs
                .iter()
                .map(|dir| disk.resolve(&root.join(dir)))
                .collect(),
            temp: vec!["/tmp".into()],
            ours: [".deepcode", ".deepagents"].map(|name| home.join(name)),
            private: home.join(".deepcode/store/run"),
            scripts: Vec::new(),
            programs: Vec::new(),
            elsewhere: Vec::new(),
            ordinary: None,
        }
    }

    /// The user's keys and ours.
    pub fn credentials(&self) -> impl Iterator<Item = PathBuf> {
        let [config, deepagents] = &self.ours;
        let ours = [config.clone(), deepagents.join(".env"), deepagents.join(".state")];
        CREDENTIALS_IN_HOME.iter().map(|name| self.home.join(name)).chain(ours).chain(self.elsewhere.clone())
    }

    pub fn in_home(&self, path: &Path, names: &[&str]) -> bool {
        let Ok(rest) = path.strip_prefix(&self.home) else { return false };
        // Most projects are in the home folder, and one byte rules them out.
        (cfg!(windows)
            || matches!(rest.as_os_str().as_encoded_bytes().first(), Some(b'.' | b'L' | b'l' | b's')))
            && names.iter().any(|name| begins_with(rest, name))
    }

    pub fn runs_later_in_home(&self, path: &Path) -> bool {
        self.in_home(path, &RUN_LATER_IN_HOME) || (cfg!(windows) && self.in_home(path, &RUN_LATER_ON_WINDOWS))
    }

    pub fn is_users_credential(&self, path: &Path) -> bool {
        self.in_home(path, CREDENTIALS_IN_HOME)
            || (cfg!(windows) && self.in_home(path, &CREDENTIALS_ON_WINDOWS))
            || self.elsewhere.iter().any(|it| path.starts_with(it))
            || (path.starts_with("/proc") && path.ends_with("environ"))
    }
}

fn credentials_elsewhere(home: &Path) -> Vec<PathBuf> {
    let bases =
        [("XDG_CONFIG_HOME", ".config/"), ("XDG_DATA_HOME", ".local/share/"), ("XDG_CACHE_HOME", ".cache/")];
    let below_base = bases.into_iter().flat_map(|(variable, usual)| {
        CREDENTIALS_IN_HOME.iter().filter_map(move |name| Some((variable, name.strip_prefix(usual)?)))
    });
    // Each costs every command a little, and an ordinary user cannot open most of them anyway.
    let open = CREDENTIALS_OF_SYSTEM.into_iter().filter(|path| std::fs::File::open(path).is_ok());
    let mut found: Vec<_> = open.map(PathBuf::from).collect();
    for (variable, below) in MOVED_CREDENTIALS.into_iter().chain(below_base) {
        let Some(value) = std::env::var_os(variable) else { continue };
        found.extend(std::env::split_paths(&value).map(|path| path.join(below).components().collect()));
    }
    // `/dev/null` is how people switch one off.
    found.retain(|path| path.is_absolute() && !path.starts_with("/dev") && !home.starts_with(path));
    found
}

pub fn has_secret_name(path: &Path, disk: &dyn Disk) -> bool {
    // `.env` is also a common name for a Python environment.
    is_secret_file(&path.file_name().unwrap_or_default().to_string_lossy()) && !disk.is_dir(path)
}

pub fn runs_later(path: &Path, disk: &dyn Disk) -> bool {
    // With a file of this name, git takes any folder for a repository and obeys the `config` beside it.
    if path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("HEAD")) && !disk.is_dir(path) {
        return true;
    }
    let mut rest = path.components();
    loop {
        if begins_with(rest.as_path(), ".git")
            || RUN_LATER.iter().any(|name| begins_with(rest.as_path(), name))
        {
            return true;
        }
        if rest.next().is_none() {
            return false;
        }
    }
}

/// Ignores what macOS and Windows ignore in a name: letter case, and dots and spaces at its end.
fn begins_with(path: &Path, names: &str) -> bool {
    let mut parts = path.iter().map(|part| part.to_string_lossy());
    names.split('/').all(|name| {
        parts.next().is_some_and(|part| part.trim_end_matches(['.', ' ']).eq_ignore_ascii_case(name))
    })
}
