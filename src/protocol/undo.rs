//! What an undo would do, and what it did. Plain data.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{FileDiff, Text, text};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Preview {
    pub files: Vec<FilePreview>,
    /// What cannot be undone, in words: "git push", "build/ (ignored), deleted by: rm -r build".
    pub irreversible: Vec<Text>,
    /// The background jobs that it would stop, in words.
    pub jobs: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FilePreview {
    /// Absolute.
    pub path: PathBuf,
    pub step: Step,
    pub doubt: Option<Doubt>,
    /// The call that last changed it: "rm old.txt".
    pub cause: Text,
    /// From the present to the restored text; `None` for binary files, links and folders.
    pub diff: Option<FileDiff>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Step {
    Revert,
    /// Revert, keeping the user's later edits to other lines.
    Merge,
    /// Bring back what was deleted.
    Restore,
    /// Remove what was created.
    Remove,
}

/// Why a file is restored only on confirmation, from the mildest to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Doubt {
    /// It changed during a call, by a write that was not observed, so the user may have done it.
    UnknownWriter,
    /// It was moved in from a place that it cannot go back to.
    OnlyCopy,
    /// The user changed it since, and the changes do not merge.
    Conflict,
    /// Something else stands where it or its folder belongs, so confirming does not help.
    Blocked,
    /// What is there now cannot be copied, so confirming does not help.
    Uncopied(NoCopy),
    /// Its earlier content is no longer stored, so confirming does not help.
    Missing,
}

impl Doubt {
    /// Whether the file cannot be restored even on confirmation.
    pub fn is_final(self) -> bool {
        self >= Self::Blocked
    }

    /// How to avoid this doubt next time.
    pub fn advice(self) -> Option<Text> {
        (self == Self::UnknownWriter && cfg!(target_os = "linux")).then(|| {
            text!(
                "Hooks and commands outside the sandbox are observed only as root, or with `setpriv --no-new-privs deepcode`, which rules out sudo.",
                "只有以 root 身份，或用 `setpriv --no-new-privs deepcode` 启动（届时无法使用 sudo），才能观察钩子和沙箱外的命令。"
            )
        })
    }

    pub fn reason(self) -> Text {
        match self {
            Self::Conflict => text!(
                "you changed it since, and the changes do not merge",
                "你之后改过它，两边的改动无法合并"
            ),
            Self::UnknownWriter => text!(
                "its writer was not observed, so it may be your own work",
                "没有观察到是谁写的，可能是你自己改的"
            ),
            Self::OnlyCopy => {
                text!("it was moved here, and may be the only copy", "它是移动过来的，可能是唯一的一份")
            }
            Self::Uncopied(why) => text!(
                "it would be lost ({}); move it away first",
                "它会丢失（{}）；请先把它移走",
                why.reason()
            ),
            Self::Blocked => text!(
                "something else is in its place; move that away first",
                "它的位置被别的东西占了；请先把那个移走"
            ),
            Self::Missing => text!("its earlier content is no longer stored", "它先前的内容已不再保存"),
        }
    }
}

/// Why undo holds no copy of a path. Undo's files store it by position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum NoCopy {
    Ignored,
    Repository,
    Large,
    OverLimit,
    Unreadable,
    Special,
    NoRoom,
    Outside,
}

impl NoCopy {
    /// Whether a copy was wanted.
    pub fn is_failure(self) -> bool {
        matches!(self, Self::Large | Self::OverLimit | Self::Unreadable | Self::NoRoom)
    }

    pub fn reason(self) -> Text {
        match self {
            Self::Ignored => text!("ignored", "已忽略"),
            Self::Repository => text!("git's own data", "git 自己的数据"),
            Self::Large => text!("too large to copy", "太大，无法复制"),
            Self::OverLimit => text!("past the limit on what is copied", "超出复制量的上限"),
            Self::Unreadable => text!("unreadable", "无法读取"),
            Self::Special => text!("not a regular file", "不是普通文件"),
            Self::NoRoom => text!("its copy could not be written", "副本无法写入"),
            Self::Outside => text!("not covered", "不在覆盖范围内"),
        }
    }
}

/// Which of a preview's files to restore.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Selection {
    /// All of them, or none if one has a doubt.
    Whole,
    /// Those without a doubt.
    Certain,
    /// All of them despite their doubts, or none if one cannot be restored.
    All,
    Only(Vec<PathBuf>),
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Restored {
    pub restored: Vec<PathBuf>,
    /// Files left as they were, each with the reason.
    pub left: Vec<(PathBuf, Text)>,
}

/// A file that the agent changed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Changed {
    pub path: PathBuf,
    pub added: usize,
    pub removed: usize,
}

/// A prompt that undo can go back to before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct UndoPoint {
    pub turn: u64,
    pub prompt: String,
    /// The stored copies of its pictures, except those that its text names.
    #[serde(default)]
    pub pictures: Vec<PathBuf>,
    pub at: jiff::Timestamp,
    pub files: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UndoScope {
    Both,
    Conversation,
    Code,
}
