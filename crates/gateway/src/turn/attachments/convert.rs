//! Making a picture, a PDF or a document into what a model takes.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::timeout;

use super::{Read, Reader, marked_if_cut};
use crate::ports::{DocumentText, NotConverted, Obstacle};
use crate::types::{
    Caveat, MAX_PICTURE_BYTES, Media, Reading, StoredFile, is_viewable, sniff_type,
};

/// Every provider takes these.
const MAX_PICTURE_SIDE: usize = 8000;
const MAX_PDF_BYTES: usize = 10 << 20;
/// Models see no more than this, and scale down to it themselves.
const SCALED_SIDE: u32 = 2048;
/// A picture that cannot be scaled is passed on up to this size, since most providers take it.
const MAX_UNSCALED_BYTES: usize = 5 << 20;
/// With the wait for other people's conversions.
const CONVERSION_TIME: Duration = Duration::from_secs(30);
const PDF: &str = "application/pdf";

impl Reader<'_> {
    pub(super) async fn convert(&self, name: &str, bytes: Bytes) -> Read {
        let mime = sniff_type(&bytes).map_or("", |(mime, _)| mime);
        match mime {
            PDF if bytes.len() <= MAX_PDF_BYTES => self.pdf(name, bytes).await,
            _ if mime != PDF && is_viewable(mime) => self.picture(name, mime, bytes).await,
            // Text comes first, since a table that begins with "BMI" looks like a bitmap.
            _ => match self.text(bytes.clone()).await {
                Ok((text, caveat)) => Ok((Reading::Text(text), caveat)),
                Err(_) if mime.starts_with("image/") => self.scaled(name, bytes).await,
                Err(refusal) => Err(refusal.why),
            },
        }
    }

    /// A model that takes PDFs gets the file. Its text is kept for one that does not.
    async fn pdf(&self, name: &str, bytes: Bytes) -> Read {
        let (text, caveat) = match self.text(bytes.clone()).await {
            Ok((text, _)) => (Some(text.into()), None),
            Err(NotConverted { obstacle: Obstacle::Encrypted, why }) => return Err(why),
            Err(NotConverted { obstacle: Obstacle::Scanned, .. }) => (None, Some(Caveat::Scanned)),
            Err(_) => (None, None),
        };
        let file = self.turn.log.store_file(Media::new(name, PDF, bytes)).await;
        Ok((Reading::Media(StoredFile { text, ..file }), caveat))
    }

    async fn picture(&self, name: &str, mime: &str, bytes: Bytes) -> Read {
        let side = imagesize::blob_size(&bytes).map_or(0, |size| size.width.max(size.height));
        if bytes.len() > MAX_PICTURE_BYTES || side > MAX_PICTURE_SIDE {
            let scaled = self.scaled(name, bytes.clone()).await;
            if scaled.is_ok() || bytes.len() > MAX_UNSCALED_BYTES {
                return scaled;
            }
        }
        Ok(self.store(Media::new(name, mime, bytes)).await)
    }

    /// `original` is held until the smaller picture is stored, which so stays within its room.
    async fn scaled(&self, name: &str, original: Bytes) -> Read {
        let scaling = self.documents.picture(original.clone(), SCALED_SIDE, MAX_PICTURE_BYTES);
        let bytes = self.in_time(scaling).await.map_err(|refusal| refusal.why)?;
        let (mime, _) = sniff_type(&bytes).ok_or("it could not be scaled down")?;
        Ok(self.store(Media::new(name, mime, bytes)).await)
    }

    async fn store(&self, media: Media) -> (Reading, Option<Caveat>) {
        (Reading::Media(self.turn.log.store_file(media).await), None)
    }

    async fn text(&self, bytes: Bytes) -> Result<(String, Option<Caveat>), NotConverted> {
        let DocumentText { text, is_cut } =
            self.in_time(self.documents.text(bytes, self.max_text_bytes)).await?;
        Ok(marked_if_cut(text, is_cut))
    }

    async fn in_time<T>(
        &self,
        conversion: impl Future<Output = Result<T, NotConverted>>,
    ) -> Result<T, NotConverted> {
        let limit = CONVERSION_TIME.min(self.turn.deadline.time_left() / 2);
        let too_slow = |_| Err(NotConverted::because("reading it took too long; send it again"));
        timeout(limit, conversion).await.unwrap_or_else(too_slow)
    }
}
