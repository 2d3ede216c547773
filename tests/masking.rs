//! Secrets that are in no file of the workspace.
#![cfg(unix)]

use crate::engine::bash;
use crate::harness::Stage;
use crate::shell::results;

#[test]
fn what_the_shells_startup_files_export_is_masked() {
    let stage = Stage::new();
    let kept = "export EDITOR=vim HISTSIZE=100000\nexport GH_TOKEN=$(pass show github)\n[ -f ~/.keys ] && . \"$HOME/.keys\"";
    stage.put_home(".bashrc", format!("export A=1 STRIPE_SECRET_KEY=Zq8vN3kLp0Xw7R; true\r\n{kept}"));
    stage.put_home(".keys", "export DB_PASSWORD='Hx7p$Q2mVz9'");
    stage.put_home(".config/fish/config.fish", "set -gx NPM_TOKEN Lk4wB7nR2xYq");
    let [own, others] =
        results(&stage, &["-y"], [bash("cat ~/.bashrc"), bash("cat ~/.keys ~/.config/fish/config.fish")]);
    assert!(own.contains("KEY=[masked:STRIPE_SECRET_KEY]; true") && own.ends_with(kept), "{own}");
    assert_eq!(others, "export DB_PASSWORD='[masked:DB_PASSWORD]'set -gx NPM_TOKEN [masked:NPM_TOKEN]");
}

#[test]
fn a_deleted_env_file_is_masked_and_source_code_is_not() {
    let stage = Stage::new();
    stage.put("api/.env", "DB_PASSWORD=Hx7pQ2mVz9LkT4wB\nPORT=8080\n");
    stage.put("test.py", "API_TOKEN = 'fixture9Xk2Lm'\n");
    stage.put("show", "git log -p");
    stage.git_commit();
    std::fs::remove_file(stage.path("api/.env")).unwrap();
    for command in
        ["sh show", "git log -p | grep =", "git show HEAD:api/.env HEAD:test.py", "git grep = HEAD"]
    {
        let [text] = results(&stage, &["-y"], [bash(command)]);
        for shown in ["DB_PASSWORD=[masked:DB_PASSWORD]", "PORT=8080", "fixture9Xk2Lm"] {
            assert!(text.contains(shown), "{command}: {text}");
        }
    }
}

#[test]
fn a_webhook_is_masked_and_one_from_the_shell_stays_out_of_the_sandbox() {
    let stage = Stage::new();
    stage.settings(serde_json::json!({"env": {
        "SLACK_WEBHOOK_URL": "https://hooks.slack.test/services/T0000/B0000/abcdEFGH1234ijklMNOP5678",
        "BOT": "https://feishu.test/open-apis/bot/v2/hook/0a1b2c3d-1111-2222-3333-444455556666",
        "PAID_WEBHOOK": "https://shop.test/api/payment-succeeded",
    }}));
    stage.env("DING_WEBHOOK", "https://ding.test/robot/send?access_token=9f8e7d6c5b4a39281706f5e4");
    stage.env("TEAMS", "https://flow.test/invoke?api-version=1&sig=c3Lm5Nb7Qx2_Zt8Rw4");
    let [signed] = results(&stage, &["-y"], [bash("printenv TEAMS")]);
    assert_eq!(signed.trim(), "https://flow.test/invoke?api-version=1&sig=[masked:TEAMS]");
    let show = [bash("printenv SLACK_WEBHOOK_URL BOT PAID_WEBHOOK; echo \"${DING_WEBHOOK-none}\"")];
    let of_settings = "https://hooks.slack.test/services/T0000/B0000/[masked:SLACK_WEBHOOK_URL]\n\
        https://feishu.test/open-apis/bot/v2/hook/[masked:BOT]\nhttps://shop.test/api/payment-succeeded\n";
    let [text] = results(&stage, &["-y"], show);
    assert_eq!(
        text.trim(),
        format!("{of_settings}https://ding.test/robot/send?access_token=[masked:DING_WEBHOOK]")
    );
    if cfg!(target_os = "linux") {
        // These only read, and a piece of the value would get past its mask.
        let pieces = [bash("echo \"${DING_WEBHOOK:50:9}\""), bash("printenv DING_WEBHOOK | cut -c 51-59")];
        for text in results(&stage, &["--mode", "accept"], pieces) {
            assert!(text.starts_with("(no output)"), "{text}");
        }
    }
}
