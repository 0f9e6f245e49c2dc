//! Holds failed or suspicious machines for debugging while their pool keeps working.
