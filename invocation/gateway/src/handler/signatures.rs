//! Checks the signatures of calls that arrive together as one batch, which halves the cost of each.

use std::collections::HashMap;

use parking_lot::Mutex;
use schnorrkel::{PublicKey, signing_context, verify_batch};
use tokio::{sync::oneshot, task::yield_now};
use toolbooth_protocol::{SessionKey, Signature};

/// What every sr25519 signature that a Polkadot SDK chain accepts is made in.
const CONTEXT: &[u8] = b"substrate";
/// One false signature makes its whole batch be checked singly, and the thread is busy meanwhile.
const BATCH: usize = 32;
/// Keys that are kept decompressed, which takes a fifth as long as a check.
const KEYS: usize = 4_096;

#[derive(Default)]
pub(super) struct Verifier {
    waiting: Mutex<Vec<Check>>,
    keys: Mutex<HashMap<[u8; 32], PublicKey>>,
}

struct Check {
    key: PublicKey,
    message: Vec<u8>,
    signature: schnorrkel::Signature,
    verdict: oneshot::Sender<bool>,
}

impl Verifier {
    /// Whether `key` signed `message`.
    pub(super) async fn verify(
        &self,
        key: SessionKey,
        message: Vec<u8>,
        signature: Signature,
    ) -> bool {
        let (Some(key), Ok(signature)) =
            (self.key(key), schnorrkel::Signature::from_bytes(&signature.0))
        else {
            return false;
        };
        let (verdict, decided) = oneshot::channel();
        self.waiting.lock().push(Check { key, message, signature, verdict });
        // Every call that is ready to run joins in. No call waits for one that has yet to come.
        yield_now().await;
        while decided.is_empty() {
            let batch = {
                let mut waiting = self.waiting.lock();
                let count = waiting.len().min(BATCH);
                Vec::from_iter(waiting.drain(..count))
            };
            if batch.is_empty() {
                break;
            }
            decide(batch);
        }
        decided.await.unwrap_or(false)
    }

    fn key(&self, SessionKey(bytes): SessionKey) -> Option<PublicKey> {
        if let Some(known) = self.keys.lock().get(&bytes) {
            return Some(*known);
        }
        let (key, mut keys) = (PublicKey::from_bytes(&bytes).ok()?, self.keys.lock());
        if keys.len() >= KEYS {
            keys.clear();
        }
        keys.insert(bytes, key);
        Some(key)
    }
}

fn decide(batch: Vec<Check>) {
    let context = signing_context(CONTEXT);
    let all_hold = batch.len() > 1 && {
        let (signatures, keys): (Vec<_>, Vec<_>) =
            batch.iter().map(|check| (check.signature, check.key)).unzip();
        let messages = batch.iter().map(|check| context.bytes(&check.message));
        verify_batch(messages, &signatures, &keys, false).is_ok()
    };
    for Check { key, message, signature, verdict } in batch {
        verdict.send(all_hold || key.verify(context.bytes(&message), &signature).is_ok()).ok();
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use schnorrkel::{ExpansionMode, MiniSecretKey};

    use super::*;

    /// Runs 70 checks together, of which those that are `forged` carry another message's signature.
    async fn verdicts(forged: &[u8]) -> Vec<bool> {
        let verifier = Verifier::default();
        let check = |number: u8| {
            let secret = MiniSecretKey::from_bytes(&[number % 5; 32]).unwrap();
            let pair = secret.expand_to_keypair(ExpansionMode::Ed25519);
            let signed = [number + u8::from(forged.contains(&number))];
            let signature = Signature(pair.sign_simple(CONTEXT, &signed).to_bytes());
            verifier.verify(SessionKey(pair.public.to_bytes()), vec![number], signature)
        };
        join_all((0..70).map(check)).await
    }

    #[tokio::test]
    async fn a_false_signature_fails_and_takes_no_other_with_it() {
        for forged in [&[][..], &[0], &[31, 32, 69], &[4, 9]] {
            let expected = Vec::from_iter((0..70).map(|number| !forged.contains(&number)));
            assert_eq!(verdicts(forged).await, expected);
        }
        assert!(
            !Verifier::default().verify(SessionKey([0xff; 32]), vec![], Signature([0; 64])).await
        );
    }
}
