//! Cargo's `http.low-speed-limit`.

use std::io::{self, Read};
use std::time::{Duration, Instant};

/// A body that fails once it has come too slowly for a whole period.
pub(super) struct SpeedLimitedReader<R> {
    body: R,
    /// The lowest download speed that is accepted, in bytes a second.
    limit: u32,
    period: Duration,
    /// How long this period's reads have taken, and what they gave. Our own time between reads does not count.
    waited: Duration,
    received: u64,
}

impl<R> SpeedLimitedReader<R> {
    /// Wraps `body` in a check of its speed. A `limit` or `period` of zero lets any speed pass.
    pub(super) fn new(body: R, limit: u32, period: Duration) -> Self {
        Self { body, limit, period, waited: Duration::ZERO, received: 0 }
    }

    fn count(&mut self, bytes: u64, took: Duration) -> io::Result<()> {
        (self.waited, self.received) = (self.waited + took, self.received + bytes);
        if self.received >= self.period.as_secs() * u64::from(self.limit) {
            (self.waited, self.received) = (Duration::ZERO, 0);
        } else if self.waited >= self.period {
            let limit = self.limit;
            let seconds = self.period.as_secs();
            return Err(io::Error::other(format!("too slow: less than {limit} bytes a second for {seconds} s")));
        }
        Ok(())
    }
}

impl<R: Read> Read for SpeedLimitedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = Instant::now();
        let count = self.body.read(buffer)?;
        if count > 0 {
            self.count(count as u64, start.elapsed())?;
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second in which a body fails, given what it sends in each.
    fn fails_in(limit: u32, period: u64, sent: &[u64]) -> Option<usize> {
        let mut paced = SpeedLimitedReader::new((), limit, Duration::from_secs(period));
        sent.iter().position(|bytes| paced.count(*bytes, Duration::from_secs(1)).is_err())
    }

    #[test]
    fn only_a_whole_slow_period_fails() {
        assert_eq!(fails_in(10, 3, &[10; 9]), None);
        assert_eq!(fails_in(10, 3, &[1, 1, 28, 1, 1, 28]), None);
        assert_eq!(fails_in(10, 3, &[9; 9]), Some(2));
        assert_eq!(fails_in(10, 3, &[1_000_000, 1, 1, 1]), Some(3));
        assert_eq!([fails_in(0, 3, &[1; 9]), fails_in(10, 0, &[1; 9])], [None, None]);
    }
}
