//! Requests, settings and life cycles on Gardener.
