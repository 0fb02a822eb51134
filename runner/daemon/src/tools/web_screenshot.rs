use std::path::{Path, PathBuf};

use gangway_browser::{Patience, Screenshot, Size};
use gangway_protocol::result::Image;
use gangway_protocol::tools::web_screenshot::{WebScreenshot, WebScreenshotDetails};
use gangway_protocol::{HOME, text};

use super::web_page::{self, CallTab};
use super::{Failure, Report, Run, blocking};
use crate::context::Context;
use crate::{file, picture};

/// Chromium paints a screenshot whole, at four bytes a pixel, and many viewers open nothing taller.
const MAX_SAVED: Size = Size { width: 2_560, height: 16_000 };

/// A tall page that is shrunk to this cannot be read, so the model gets its top at full size instead.
const MAX_SHOWN: Size = Size { width: MAX_SAVED.width, height: Image::MAX_SIDE };

impl Run for WebScreenshot {
    async fn run(self, context: &Context) -> Result<Report<WebScreenshotDetails>, Failure> {
        let address = web_page::address(&self.url, context)?;
        let path = destination(web_page::given(&self.output_path), context)?;
        let mut tab = CallTab::take(context).await?;
        tab.open_page(&address, Patience::FULL).await?;
        let (page, saved) = if self.full_page {
            let page = tab.unfold().await?;
            (page, tab.capture_top(page.within(MAX_SAVED)).await?)
        } else {
            let window = tab.capture_window().await?;
            (window.size, window)
        };
        let (size, shown) = (saved.size, saved.size.within(MAX_SHOWN));
        let top = if shown == size { None } else { Some(tab.capture_top(shown).await?) };
        let visit = tab.finish().await?;

        let (path_text, bytes) = (path.display().to_string(), text::size(saved.png.len() as u64));
        let image = blocking(move || save_and_show(&path, &saved, top.as_ref())).await?;
        let mut content = format!("{}\nSaved {path_text} ({size}, {bytes}).", web_page::heading(&visit));
        if size != page {
            content += &format!(" The page is {page}, so the file holds only its top left part.");
        }
        if shown != size {
            content += &format!(" The image shows only the top {} px, so that it can be read.", shown.height);
        }
        let details = WebScreenshotDetails { visit, path: path_text, width: size.width, height: size.height };
        Ok(Report { images: vec![image], truncated: shown != page, ..Report::new(content, details) })
    }
}

fn destination(output_path: Option<&str>, context: &Context) -> Result<PathBuf, Failure> {
    let Some(given) = output_path else {
        return Ok(Path::new(HOME).join(format!("screenshots/{}.png", context.id())));
    };
    let path = context.resolve(given);
    if given.ends_with('/') || path.is_dir() {
        return Err(Failure(format!(
            "`output_path` is a folder. Name a file, such as {}/page.png.",
            path.display()
        )));
    }
    if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("png")) {
        context.note("The file is a PNG, whatever its name.".to_owned());
    }
    Ok(path)
}

fn save_and_show(path: &Path, saved: &Screenshot, top: Option<&Screenshot>) -> Result<Image, Failure> {
    file::write_atomically(path, &saved.png).map_err(|error| Failure::of_file("write", path, &error))?;
    let picture = picture::for_model(&top.unwrap_or(saved).png)
        .map_err(|error| Failure(format!("Saved {}, but it cannot be shown: {error}.", path.display())))?;
    Ok(picture.image)
}
