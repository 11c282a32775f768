//! Which failures of a call are transient, and how long to pause before the next try.

use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use bazel_remote_apis::google::{protobuf, rpc};
use prost::Message;
use tonic::{Code, Status};

/// The retry count, first pause and transient codes are Bazel's. A broken connection also shows as a transient code.
const MOST_RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const TRANSIENT: [Code; 7] = [
    Code::Aborted,
    Code::Cancelled,
    Code::DeadlineExceeded,
    Code::Internal,
    Code::ResourceExhausted,
    Code::Unavailable,
    Code::Unknown,
];
/// A stream that advances by this many bytes gets all its retries back.
const HEADWAY: u64 = 64 << 10;

/// The failures of one call since it last made headway.
#[derive(Default)]
pub(crate) struct Backoff {
    retries: u32,
    first_failure: Option<Instant>,
    offset: u64,
}

/// `google.rpc.RetryInfo`, which the API's crate lacks.
#[derive(Message)]
struct RetryInfo {
    #[prost(message, optional, tag = "1")]
    retry_delay: Option<protobuf::Duration>,
}

impl Backoff {
    /// The pause before a retry. `None` if none is left, or it would start over `patience` after the first failure.
    pub(crate) fn pause(&mut self, at_least: Duration, patience: Duration, now: Instant) -> Option<Duration> {
        // The jitter keeps calls that failed together from coming back together.
        let pause = (FIRST_PAUSE * (1 << self.retries) * (90 + (random() % 21) as u32) / 100).max(at_least);
        let left = patience.saturating_sub(now - *self.first_failure.get_or_insert(now));
        self.retries += 1;
        (self.retries <= MOST_RETRIES && pause <= left).then_some(pause)
    }

    /// Notes how much of a stream has arrived.
    pub(crate) fn reached(&mut self, offset: u64) {
        if offset >= self.offset + HEADWAY {
            *self = Self { offset, ..Self::default() };
        }
    }
}

/// The least wait before a retry, or `None` if a retry is of no use. A server may ask for a retry with any code.
pub(crate) fn delay(status: &Status) -> Option<Duration> {
    let details = rpc::Status::decode(status.details()).unwrap_or_default().details;
    let info = details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"));
    let asked = info.and_then(|info| {
        let delay = RetryInfo::decode(&*info.value).ok()?.retry_delay?;
        Duration::from_secs(delay.seconds.try_into().ok()?)
            .checked_add(Duration::from_nanos(delay.nanos.try_into().ok()?))
    });
    asked.or(TRANSIENT.contains(&status.code()).then_some(Duration::ZERO))
}

pub(crate) fn random() -> u64 {
    RandomState::new().hash_one(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn pauses_double_five_times_and_only_headway_gives_more() {
        let mut backoff = Backoff::default();
        let now = Instant::now();
        for offset in [HEADWAY, 2 * HEADWAY] {
            backoff.reached(offset);
            for millis in [100, 200, 400, 800, 1600] {
                let pause = backoff.pause(Duration::ZERO, 10 * SECOND, now).unwrap().as_millis();
                assert!(pause.abs_diff(millis) <= millis / 10, "{pause} for {millis}");
            }
            for no_headway in [0, offset, offset + 1] {
                backoff.reached(no_headway);
                assert_eq!(backoff.pause(Duration::ZERO, 100 * SECOND, now), None);
            }
        }
    }

    #[test]
    fn no_retry_starts_early_or_past_the_timeout() {
        let mut backoff = Backoff::default();
        let now = Instant::now();
        assert_eq!(backoff.pause(6 * SECOND, 10 * SECOND, now), Some(6 * SECOND));
        assert_eq!(backoff.pause(6 * SECOND, 10 * SECOND, now + 6 * SECOND), None);
        assert_eq!(backoff.pause(Duration::ZERO, 10 * SECOND, now + 11 * SECOND), None);
    }

    #[test]
    fn a_delay_counts_with_any_code_unless_it_is_malformed() {
        let asking = |code, name: &str, seconds, nanos| {
            let value = RetryInfo { retry_delay: Some(protobuf::Duration { seconds, nanos }) }.encode_to_vec();
            let details = vec![protobuf::Any { type_url: format!("type.googleapis.com/google.rpc.{name}"), value }];
            delay(&Status::with_details(code, "", rpc::Status { details, ..Default::default() }.encode_to_vec().into()))
        };
        assert_eq!(asking(Code::FailedPrecondition, "RetryInfo", 2, 5), Some(Duration::new(2, 5)));
        assert_eq!(asking(Code::FailedPrecondition, "DebugInfo", 2, 5), None);
        assert_eq!(asking(Code::Internal, "RetryInfo", -1, 0), Some(Duration::ZERO));
        assert!(asking(Code::Internal, "RetryInfo", i64::MAX, i32::MAX) > Some(SECOND));
        assert_eq!(delay(&Status::with_details(Code::Internal, "", vec![0xff].into())), Some(Duration::ZERO));
        assert_eq!(delay(&Status::invalid_argument("")), None);
    }
}
