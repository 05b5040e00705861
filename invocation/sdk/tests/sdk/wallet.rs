//! The wallet's journal: shared, compacted, cut short, damaged and private.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use serde_json::json;
use tempfile::TempDir;
use toolbooth_sdk::{Amount, Wallet};

fn journal(folder: &TempDir) -> PathBuf {
    folder.path().join("wallet/journal.jsonl")
}

fn append(path: &Path, bytes: &[u8]) {
    fs::File::options().append(true).open(path).unwrap().write_all(bytes).unwrap();
}

/// Adds one to the daily cap, with an entry of about `bytes`.
async fn count(wallet: &Wallet, bytes: usize) {
    let edit = wallet.set_policy(|policy| {
        policy.per_day = Some(Amount(policy.per_day.unwrap_or_default().0 + 1));
        policy.security.forwarded_env = vec!["X".repeat(bytes)];
    });
    edit.await.unwrap();
}

fn counted(folder: &TempDir) -> u128 {
    Wallet::open(folder.path()).unwrap().policy().unwrap().per_day.unwrap().0
}

#[tokio::test(flavor = "multi_thread")]
async fn no_change_is_lost_between_wallets_while_the_file_is_replaced() {
    let folder = TempDir::new().unwrap();
    let writers = [(); 4].map(|()| {
        let wallet = Wallet::open(folder.path()).unwrap();
        tokio::spawn(async move {
            for _ in 0..40 {
                count(&wallet, 10_000).await;
            }
        })
    });
    futures::future::try_join_all(writers).await.unwrap();

    assert_eq!(counted(&folder), 160);
    assert!(fs::metadata(journal(&folder)).unwrap().len() < 600_000);
}

#[tokio::test]
async fn what_a_crash_leaves_of_a_line_is_dropped() {
    let folder = TempDir::new().unwrap();
    let wallet = Wallet::open(folder.path()).unwrap();
    for remains in [&b"[{\"policy\":{\"per_d"[..], b"\0\0\0\0}]\n"] {
        append(&journal(&folder), remains);
        count(&wallet, 1).await;
    }
    assert_eq!(counted(&folder), 2);
}

#[test]
fn a_damaged_or_newer_journal_is_refused_and_left_as_it_is() {
    let folder = TempDir::new().unwrap();
    Wallet::open(folder.path()).unwrap();
    let good = fs::read_to_string(journal(&folder)).unwrap();
    let cases = [
        (format!("{good}[\"a-secret\"]\n"), "is damaged"),
        (String::new(), "is damaged"),
        (good.replacen("\"format\":4", "\"format\":5", 1), "upgrade Toolbooth"),
    ];
    for (text, cause) in cases {
        fs::write(journal(&folder), &text).unwrap();
        let error = Wallet::open(folder.path()).err().unwrap().to_string();
        assert!(error.contains(cause) && !error.contains("a-secret"), "{error}");
        assert_eq!(fs::read_to_string(journal(&folder)).unwrap(), text);
    }
}

#[test]
fn a_new_day_clears_the_counts_and_still_counts_deposits() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("wallet")).unwrap();
    // Its day is long past. It is also what the first format looks like, which must stay readable.
    fs::write(journal(&folder), include_str!("journal.jsonl")).unwrap();

    let wallet = Wallet::open(folder.path()).unwrap();

    let spending = wallet.spending_in(None).unwrap();
    assert_eq!((spending.spent_today, spending.in_channels), (Amount::ZERO, Amount(70)));
    assert_eq!(spending.left_today, Some(Amount(930)));
    assert_eq!(wallet.receipts().unwrap()[0].amount, Amount(10));
    // So that an older program asks for an upgrade, and does not take new entries for damage.
    assert!(fs::read_to_string(journal(&folder)).unwrap().starts_with(r#"{"format":4,"#));
}

#[test]
fn only_the_owner_can_read_it() {
    let folder = TempDir::new().unwrap();
    Wallet::open(folder.path()).unwrap();
    let mode = |path: PathBuf| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(folder.path().join("wallet")), mode(journal(&folder))), (0o700, 0o600));
}

#[test]
fn each_day_s_spending_is_filed_once_and_outlasts_the_day() {
    const DAY: u64 = 24 * 60 * 60;
    let folder = TempDir::new().unwrap();
    let today = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() / DAY;
    Wallet::open(folder.path()).unwrap();
    let spend_on = |day: u64, price| {
        let tool = "0b7e5a52-6f0c-4a41-9d53-3f1c2a9e8d10";
        let counted = format!(r#"{{"counted":{{"tool":"{tool}","price":"{price}","fee":"1"}}}}"#);
        append(&journal(&folder), format!("[{{\"day\":{day}}},{counted}]\n").as_bytes());
    };
    let paid = |since| {
        let lines = Wallet::open(folder.path()).unwrap().statement(since).unwrap();
        Vec::from_iter(lines.iter().map(|line| (today - line.day / DAY, line.paid.0, line.fees.0)))
    };

    spend_on(today - 9, 5);
    let before_a_crash = fs::read(journal(&folder)).unwrap();
    assert_eq!(paid(0), [(9, 5, 1)]);
    fs::write(journal(&folder), before_a_crash).unwrap();
    assert_eq!(paid(0), [(9, 5, 1)]);

    spend_on(today - 2, 7);
    assert_eq!(paid(0), [(9, 5, 1), (2, 7, 1)]);
    assert_eq!(paid((today - 2) * DAY + 60), [(2, 7, 1)]);
}

#[test]
fn what_a_closed_deposit_returns_comes_off_the_day_that_signed_it_and_frees_no_budget() {
    let folder = TempDir::new().unwrap();
    fs::create_dir(folder.path().join("wallet")).unwrap();
    // Long ago, its channel signed for 30.
    fs::write(journal(&folder), include_str!("journal.jsonl")).unwrap();
    let wallet = Wallet::open(folder.path()).unwrap();

    let (tool, handle) = ("0b7e5a52-6f0c-4a41-9d53-3f1c2a9e8d10", format!("0x{}", "01".repeat(32)));
    let chain = json!({ "id": 1, "balance": "88", "bond": "0", "claimed": "12", "bounced": false, "status": "closed" });
    let settled = json!({ "deposit": [handle, "settled"] });
    let entries = json!([
        { "counted": { "tool": tool, "price": "5", "fee": "0" } },
        { "deposit": [handle, { "seen": [chain, [[tool, "12"]]] }] },
        settled,
        settled,
    ]);
    append(&journal(&folder), format!("{entries}\n").as_bytes());

    let lines = wallet.statement(0).unwrap();
    let paid = lines.iter().filter(|line| line.tool_id.is_some()).map(|line| line.paid.0);
    assert_eq!(Vec::from_iter(paid), [12, 5]);
    assert_eq!(wallet.spending_in(None).unwrap().spent_today, Amount(5));
}
