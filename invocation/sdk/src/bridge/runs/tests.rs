use std::time::{Duration, Instant};

use rmcp::model::RequestId;
use tokio_util::sync::CancellationToken;
use toolbooth_protocol::Hash;

use super::{Request, RunId, Runs};

const TOOL: &str = "6f1c7a52-3b0e-4d57-9a44-0c1f6a0b8e21";
const OTHER_TOOL: &str = "7f1c7a52-3b0e-4d57-9a44-0c1f6a0b8e21";

/// A client of one call, with times in milliseconds. A run's result is its name.
struct Client {
    runs: Runs<&'static str>,
    zero: Instant,
}

impl Client {
    fn new() -> Self {
        Self { runs: Runs::default(), zero: Instant::now() }
    }

    fn at(&self, time: u64) -> Instant {
        self.zero + Duration::from_millis(time)
    }

    fn request(&self, time: u64) -> Request {
        Request {
            id: RequestId::Number(time as i64),
            function: format!("{TOOL}/read"),
            call: Hash([1; 32]),
            again: false,
            arrived: self.at(time),
            cancellation: CancellationToken::new(),
        }
    }

    fn other(&self, tool: &str, function: &str, time: u64) -> Request {
        let function = format!("{tool}/{function}");
        Request { function, call: Hash([2; 32]), ..self.request(time) }
    }

    fn start(&mut self, name: &'static str, request: Request) -> RunId {
        assert_eq!(self.runs.share(&request, request.arrived), None, "{name}");
        self.runs.start(request, name)
    }

    fn succeed(&mut self, run: RunId, time: u64) {
        self.runs.succeed(run, self.at(time));
    }

    fn shared_at(&mut self, time: u64) -> Option<&'static str> {
        self.runs.share(&self.request(time), self.at(time))
    }
}

#[test]
fn a_call_is_shared_from_its_fourth_second_until_two_minutes_after_its_answer() {
    let mut client = Client::new();
    let run = client.start("slow", client.request(0));
    assert_eq!(client.shared_at(3_999), None);
    assert_eq!(client.shared_at(4_000), Some("slow"));
    assert_eq!(client.shared_at(299_000), Some("slow"));
    let other = Request { call: Hash([2; 32]), ..client.request(299_000) };
    assert_eq!(client.runs.share(&other, other.arrived), None);

    // No share extends the two minutes.
    client.succeed(run, 300_000);
    for time in [300_000, 360_000, 419_999] {
        assert_eq!(client.shared_at(time), Some("slow"));
    }
    assert_eq!(client.shared_at(420_000), None);
    assert!(client.runs.runs.is_empty());
}

#[test]
fn a_quick_answer_is_shared_only_if_its_call_was_cancelled() {
    for (answered, cancelled, expected) in
        [(3_999, false, None), (4_000, false, Some("run")), (10, true, Some("run"))]
    {
        let mut client = Client::new();
        let request = client.request(0);
        let (cancellation, run) = (request.cancellation.clone(), client.start("run", request));
        if cancelled {
            cancellation.cancel();
            assert_eq!(client.shared_at(1), Some("run"));
        }
        client.succeed(run, answered);
        // rmcp cancels the token of every request that it has answered.
        cancellation.cancel();
        assert_eq!(client.shared_at(answered + 1), expected);
        assert_eq!(client.shared_at(answered + 100_000), expected);
    }
}

#[test]
fn a_failure_is_shared_only_while_it_runs() {
    let mut client = Client::new();
    let run = client.start("failing", client.request(0));
    assert_eq!(client.shared_at(5_000), Some("failing"));
    client.runs.fail(run);
    assert_eq!(client.shared_at(5_001), None);
}

#[test]
fn calls_that_start_together_stay_separate_and_so_do_their_repeats() {
    let mut client = Client::new();
    let one = client.start("one", client.request(0));
    let other = client.start("other", client.request(1));
    let mut repeats = [client.shared_at(5_000), client.shared_at(5_001)];
    client.succeed(one, 7_000);
    client.succeed(other, 7_001);
    let mut later = [client.shared_at(10_000), client.shared_at(10_001)];
    repeats.sort();
    later.sort();
    assert_eq!([repeats, later], [[Some("one"), Some("other")]; 2]);
}

#[test]
fn a_new_call_replaces_the_old_answer_unless_it_fails() {
    let mut client = Client::new();
    let old = client.start("old", client.request(0));
    client.succeed(old, 7_000);

    let failing = client.start("failing", Request { again: true, ..client.request(8_000) });
    for time in [13_000, 18_000] {
        assert_eq!(client.shared_at(time), Some("failing"));
    }
    client.runs.fail(failing);
    assert_eq!(client.shared_at(19_000), Some("old"));

    let quick = client.start("quick", Request { again: true, ..client.request(20_000) });
    client.succeed(quick, 20_100);
    assert_eq!(client.shared_at(20_200), None);
}

#[test]
fn a_cancelled_request_that_its_repeat_overtook_starts_no_second_run() {
    let mut client = Client::new();
    let first = client.request(0);
    first.cancellation.cancel();
    client.start("repeat", client.request(100));
    assert_eq!(client.runs.share(&first, client.at(200)), Some("repeat"));
}

#[test]
fn another_call_of_the_tool_ends_the_sharing_of_an_answer() {
    for (tool, function, expected) in
        [(TOOL, "write", None), (TOOL, "read", None), (OTHER_TOOL, "write", Some("slow"))]
    {
        let mut client = Client::new();
        let run = client.start("slow", client.request(0));
        client.succeed(run, 7_000);
        client.start("other", client.other(tool, function, 8_000));
        assert_eq!(client.shared_at(9_000), expected, "{tool}/{function}");
    }
}

#[test]
fn calls_that_overlap_are_shared_only_while_they_run() {
    for (function, arrived) in [("write", 1), ("write", 5_000), ("read", 5_000)] {
        let mut client = Client::new();
        let first = client.start("first", client.request(0));
        let second = client.start("second", client.other(TOOL, function, arrived));
        assert_eq!(client.shared_at(10_000), Some("first"));
        assert!(client.runs.is_overlapped(&client.request(10_000)));

        client.succeed(first, 11_000);
        client.succeed(second, 11_000);
        assert!(client.runs.runs.is_empty(), "{function} at {arrived}");
    }
}

#[test]
fn calls_of_one_function_that_are_sent_together_keep_their_answers() {
    let mut client = Client::new();
    let one = client.start("one", client.request(0));
    let other = client.start("other", client.other(TOOL, "read", 1));
    client.succeed(one, 7_000);
    client.succeed(other, 7_000);
    let repeat = client.other(TOOL, "read", 8_000);
    assert_eq!(client.runs.share(&repeat, repeat.arrived), Some("other"));
    assert_eq!(client.shared_at(8_001), Some("one"));
}
