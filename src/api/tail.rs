//! Reads the end of a log, in bounded memory however long it is.

use http::{Request, header};
use http_body_util::BodyExt;

use super::{Api, Error};
use crate::base::last_lines;

impl Api {
    /// The last whole lines of the answer that fit into `most` bytes. The caller bounds the time, and
    /// `heard` tells it whenever a part arrives.
    pub async fn tail(
        &self,
        request: Result<Request<Vec<u8>>, kube::core::request::Error>,
        most: usize,
        heard: impl Fn(),
    ) -> Result<String, Error> {
        // A kubelet honours the range for a file of its node, and ignores it for a container's log. The byte to spare
        // shows whether the first line is whole.
        let mut request = request?;
        request.headers_mut().extend(format!("bytes=-{}", most + 1).parse().map(|range| (header::RANGE, range)));
        let mut body = self.send("GET", request).await?.into_body();
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await.transpose().map_err(|error| Error::unreachable(&error))? {
            heard();
            bytes.extend_from_slice(frame.data_ref().map_or(&[], |data| data));
            if bytes.len() > 2 * most {
                bytes.drain(..bytes.len() - most - 1);
            }
        }
        Ok(last_lines(&String::from_utf8_lossy(&bytes), most).into())
    }
}
