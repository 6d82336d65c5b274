//! Takes any bytes for a recorded connection, and replays it through the decoder.

#![no_main]

libfuzzer_sys::fuzz_target!(|recording: &[u8]| mountguard_sidecar::fuzz(recording));
