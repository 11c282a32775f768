//! `--partition`: which share of a run a target belongs to.

use std::fmt;
use std::str::FromStr;

use sha2::{Digest, Sha256};

/// One share of a run that is split into `shares` parts. `share` is counted from 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Partition {
    share: u64,
    shares: u64,
}

impl Partition {
    /// True if `id` is in this share. The formula must never change: different versions of the tool may split one run.
    pub(crate) fn holds(self, id: &impl fmt::Display) -> bool {
        let digest = Sha256::digest(id.to_string());
        let number = u64::from_be_bytes(*digest.first_chunk().expect("a digest has 32 bytes"));
        number % self.shares + 1 == self.share
    }
}

impl FromStr for Partition {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let numbers = text.split_once('/').and_then(|(share, shares)| share.parse().ok().zip(shares.parse().ok()));
        let (share, shares) = numbers.ok_or("expected K/N, such as 2/3 for the second of three shares")?;
        if (1..=shares).contains(&share) { Ok(Self { share, shares }) } else { Err("K has to be from 1 to N") }
    }
}

impl fmt::Display for Partition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.share, self.shares)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares_of(id: &str, shares: u64) -> Vec<u64> {
        (1..=shares).filter(|&share| Partition { share, shares }.holds(&id)).collect()
    }

    proptest::proptest! {
        #[test]
        fn each_target_is_in_exactly_one_share(id in ".*", shares in 1..40u64) {
            assert_eq!(shares_of(&id, shares).len(), 1);
        }
    }

    #[test]
    fn a_share_follows_from_the_sha256_of_the_id() {
        // The first 16 digits of `printf ID | sha256sum`.
        for (id, number) in [("app", 0xa172cedcae47474b_u64), ("app::parser", 0xe37214ac733bfbfb)] {
            assert_eq!(shares_of(id, 997), [number % 997 + 1]);
        }
    }

    #[test]
    fn only_a_share_that_exists_is_taken() {
        assert_eq!("3/3".parse(), Ok(Partition { share: 3, shares: 3 }));
        for text in ["", "1", "0/2", "3/2", "0/0", "1/0", "-1/2", "1/2/3", "a/b", "hash:1/2", "1/99999999999999999999"]
        {
            assert!(text.parse::<Partition>().is_err(), "{text}");
        }
    }
}
