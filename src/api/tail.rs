//! Reads the end of a log, in bounded memory however long it is.

use http::{Request, header};
use http_body_util::BodyExt;

use super::{Api, Error};

impl Api {
    /// The last whole lines of the answer that fit into `most` bytes. The caller bounds the time.
    pub async fn tail(
        &self,
        request: Result<Request<Vec<u8>>, kube::core::request::Error>,
        most: usize,
    ) -> Result<String, Error> {
        // A kubelet honours the range for a file of its node, and ignores it for a container's log. The byte to spare
        // shows whether the first line is whole.
        let mut request = request?;
        request.headers_mut().extend(format!("bytes=-{}", most + 1).parse().map(|range| (header::RANGE, range)));
        let mut body = self.send("GET", request).await?.into_body();
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await.transpose().map_err(|error| Error::unreachable(&error))? {
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            if bytes.len() > 2 * most {
                bytes.drain(..bytes.len() - most - 1);
            }
        }
        Ok(last_lines(&String::from_utf8_lossy(&bytes), most).into())
    }
}

/// A single line that is too long keeps its end.
fn last_lines(text: &str, most: usize) -> &str {
    let (dropped, end) = text.split_at(text.ceil_char_boundary(text.len().saturating_sub(most)));
    let is_cut = !dropped.is_empty() && !dropped.ends_with('\n');
    end.split_once('\n').filter(|(_, rest)| is_cut && !rest.is_empty()).map_or(end, |(_, rest)| rest)
}

#[test]
fn a_tail_begins_with_a_whole_line_if_one_fits() {
    assert_eq!(
        [99, 7, 6, 5].map(|most| last_lines("one\ntwo\nsé\n", most)),
        ["one\ntwo\nsé\n", "sé\n", "sé\n", "sé\n"]
    );
    assert_eq!([8, 2].map(|most| last_lines("one\ntwo\nsé\n", most)), ["two\nsé\n", "\n"]);
}
