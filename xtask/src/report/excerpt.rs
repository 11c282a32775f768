//! What a test has printed, as text for a report in a file.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use anstream::adapter::strip_str;

use crate::action::output::Output;

/// When a long output is shortened, this many bytes are kept at each end.
const KEPT_AT_EACH_END: u64 = 32 * 1024;

/// A part of the output as text, without its middle if it is long.
pub(super) fn excerpt(output: &mut Output, Range { start, end }: Range<u64>) -> io::Result<String> {
    let mut reader = output.reader()?;
    let mut bytes = Vec::new();
    let left_out = (end - start).saturating_sub(2 * KEPT_AT_EACH_END);
    reader.seek(SeekFrom::Start(start))?;
    reader.by_ref().take(if left_out > 0 { KEPT_AT_EACH_END } else { end - start }).read_to_end(&mut bytes)?;
    if left_out > 0 {
        write!(bytes, "\n[{left_out} bytes left out]\n")?;
        reader.seek(SeekFrom::Start(end - KEPT_AT_EACH_END))?;
        reader.take(KEPT_AT_EACH_END).read_to_end(&mut bytes)?;
    }
    Ok(plain_text(&String::from_utf8_lossy(&bytes)))
}

/// `text` without escape sequences. `quick_junit` would drop its tabs, and keep two characters that XML cannot hold.
pub(super) fn plain_text(text: &str) -> String {
    let plain: String = text.split_inclusive('\n').flat_map(strip_str).collect();
    plain.replace('\t', "    ").replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
