//! The record's own behaviour, and its form on chain.

use toolbooth_protocol::{
    Address, Amount, Listing, ReceiptKey, RecordError, ToolDefinition, ToolError, ToolStatus,
    ToolType,
};

fn record() -> ToolDefinition {
    ToolDefinition::new("tool", "1.0.0", ToolType::Api, "https://a.example", "Text", "code")
}

fn listed(definition: &str) -> Result<ToolDefinition, RecordError> {
    ToolDefinition::from_listing(&Listing {
        name: "tool".into(),
        definition: definition.into(),
        manifest: None,
    })
}

#[test]
fn a_paid_record_needs_a_wallet_that_is_not_zero() {
    let mut record = record();
    assert_eq!(record.validate_for_registration(), Ok(()));

    record.price_per_call = Amount(1);
    for wallet in [None, Some(Address::ZERO)] {
        record.creator_wallet = wallet;
        assert_eq!(
            record.validate_for_registration(),
            Err(RecordError::Wallet(ToolError::MissingCreatorWallet))
        );
    }
    record.creator_wallet = Some(Address([1; 20]));
    assert_eq!(record.validate_for_registration(), Ok(()));
}

#[test]
fn tenzro_reads_our_record_and_answers_as_we_do() {
    let lists = [None, Some(vec![]), Some(vec!["did:a:1".to_owned()])];
    let statuses = [ToolStatus::Active, ToolStatus::Inactive, ToolStatus::Deprecated];
    for ((list, status), price) in lists.into_iter().zip(statuses).zip([0, 1, u128::MAX]) {
        let mut ours = record();
        (ours.allowed_to_subjects, ours.status, ours.price_per_call) =
            (list, status, Amount(price));
        ours.set_transport_mode(ToolType::Mcp);
        let theirs: tenzro_types_2::tool::ToolDefinition =
            serde_json::from_value(ours.to_tenzro()).unwrap();

        assert_eq!(theirs.price_per_call, price);
        assert_eq!(
            (theirs.is_paid(), theirs.is_available()),
            (ours.is_paid(), ours.is_available())
        );
        assert_eq!(theirs.transport_mode().unwrap().as_str(), ours.transport_mode().to_string());
        for subject in [None, Some("did:a:1"), Some("did:a:10"), Some("")] {
            assert_eq!(theirs.is_subject_allowed(subject), ours.is_subject_allowed(subject));
        }
    }
}

#[test]
fn touching_a_record_marks_it_seen_now() {
    let mut record = record();
    record.last_seen_at = 0;
    record.touch();

    assert!(record.last_seen_at >= record.created_at);
}

#[test]
fn a_definition_cannot_claim_what_the_contract_keeps() {
    let record = listed(
        r#"{"tool_type":"native","name":"other","price_per_call":"9","functions":7,"later":1}"#,
    )
    .unwrap();

    assert_eq!((record.name.as_str(), record.price_per_call), ("tool", Amount::ZERO));
}

#[test]
fn a_malformed_definition_is_refused_with_its_cause() {
    for (definition, expected) in [
        ("", "definition: invalid JSON"),
        ("[]", "definition: invalid JSON"),
        ("{}", "missing field `tool_type`"),
        (r#"{"tool_type":"native","category":"\u0000"}"#, "category: holds a NUL"),
        (r#"{"tool_type":"api","endpoint":"javascript:alert(1)"}"#, "endpoint: expected an http"),
    ] {
        let found = listed(definition).unwrap_err().to_string();
        assert!(found.contains(expected), "{expected} is not in: {found}");
    }
}

#[test]
fn a_receipt_key_and_a_job_timeout_go_on_chain_and_bad_ones_spoil_no_record() {
    // The public key of the seed that is all zeros.
    let did = "did:key:z6MkiTBz1ymuepAQ4HEHYSF1H8quG5GLVVQR3djdX3mDooWp";
    let mut record = record();
    (record.receipt_key, record.job_timeout_secs) = (Some(did.parse().unwrap()), Some(600));
    record.validate_for_registration().unwrap();
    let read = ToolDefinition::from_listing(&record.to_listing(None).unwrap()).unwrap();
    assert_eq!(read.receipt_key.unwrap().0[..4], [0x3b, 0x6a, 0x27, 0xbc]);
    assert_eq!(
        (read.receipt_key.unwrap().to_string(), read.job_timeout_secs),
        (did.into(), Some(600))
    );

    let weak = ReceiptKey([0; 32]);
    record.receipt_key = Some(weak);
    assert!(record.validate_for_registration().unwrap_err().to_string().starts_with("receipt_key"));
    let texts = [&weak.to_string(), &did[..did.len() - 1], &format!("{did}1"), r"\u0000"];
    for bad in texts.map(|text| format!(r#""{text}""#)).into_iter().chain(["0".into(), "{}".into()])
    {
        let keys =
            format!(r#"{{"tool_type":"native","receipt_key":{bad},"job_timeout_secs":{bad}}}"#);
        let read = listed(&keys).unwrap();
        assert_eq!((read.receipt_key, read.job_timeout_secs), (None, None), "{bad}");
    }
}
