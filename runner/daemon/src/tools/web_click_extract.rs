use std::time::Duration;

use gangway_browser::{Chord, DialogPolicy, Locator, Patience, Ref, Scroll, Selector, Step, Tab, Target};
use gangway_protocol::text;
use gangway_protocol::tools::web_click_extract::{
    Action, ActionKind, WebClickExtract, WebClickExtractDetails,
};

use super::web_page::{self, CallTab, Passage, given};
use super::{Failure, Report, Run};
use crate::context::Context;

/// The page has settled by then, so this is only for what comes on a long timer.
const EXTRACT_PATIENCE: Duration = Duration::from_secs(5);

const MAX_QUOTED_BYTES: usize = 100;

impl Run for WebClickExtract {
    async fn run(self, context: &Context) -> Result<Report<WebClickExtractDetails>, Failure> {
        let address = given(&self.url).map(|url| web_page::address(url, context)).transpose()?;
        let extract_after = web_page::optional_selector(&self.extract_after)?;
        let steps = plan_all(&self.actions, context)?;
        if address.is_some() && self.actions.iter().any(|action| given(&action.reference).is_some()) {
            return Err(Failure(
                "Nothing was done: `url` would load the page anew, which ends its refs. Leave `url` out."
                    .to_owned(),
            ));
        }

        let mut tab = CallTab::take(context).await?;
        if self.accept_dialogs || given(&self.prompt_text).is_some() {
            tab.answer_dialogs(DialogPolicy::Accept { prompt_text: self.prompt_text });
        }
        match &address {
            Some(address) => tab.open_page(address, patience_after(0, &steps)).await?,
            None => tab.require_page()?,
        }
        let mut failed = None;
        for ((number, step), action) in (1..).zip(&steps).zip(&self.actions) {
            if let Err(error) = tab.perform(step, patience_after(number, &steps)).await {
                let later = if number < steps.len() { " The later steps were not tried." } else { "" };
                failed = Some((number, format!("{} failed. {error}{later}", name(number, action))));
                break;
            }
        }

        let (failed_step, outcome) = match failed {
            Some((number, why)) => (Some(number), why),
            None => (None, format!("Did {}.", text::counted(steps.len(), "step"))),
        };
        // After a failure the whole page is of more use than the part that success would have filled.
        let reading = async {
            let read = read(&tab, extract_after.as_ref().filter(|_| failed_step.is_none())).await?;
            Ok((read, tab.finish().await?))
        };
        let ((read, matches), visit) = reading.await.map_err(|Failure(why)| {
            Failure(if outcome.contains(&why) { outcome.clone() } else { format!("{outcome} {why}") })
        })?;
        let content = format!("{outcome}\n{}\n{}", web_page::heading(&visit), read.text);
        let details = WebClickExtractDetails { visit, failed_step, text: read.for_details(), matches };
        Ok(Report {
            is_error: failed_step.is_some(),
            truncated: read.is_cut,
            ..Report::new(content, details)
        })
    }
}

/// Each step waits for its own target, so only the last need wait for the page to come to rest.
fn patience_after(done: usize, steps: &[Step]) -> Patience {
    if done == steps.len() { Patience::FULL } else { Patience::BRIEF }
}

async fn read(tab: &Tab, only: Option<&Selector>) -> Result<(Passage, Vec<String>), Failure> {
    let Some(selector) = only else {
        return Ok((Passage::of_page(&tab.read().await?), Vec::new()));
    };
    tab.wait_for(selector, EXTRACT_PATIENCE).await?;
    let matches = tab.matches(selector, None).await?;
    Ok((Passage::of_matches(&matches, selector, None), matches.values))
}

/// Checks every action before any is done.
fn plan_all(actions: &[Action], context: &Context) -> Result<Vec<Step>, Failure> {
    let plan = |(number, action)| {
        plan(action, context).map_err(|Failure(why)| {
            Failure(format!("{} is wrong, so nothing was done. {why}", name(number, action)))
        })
    };
    (1..).zip(actions).map(plan).collect()
}

fn plan(action: &Action, context: &Context) -> Result<Step, Failure> {
    let needs = |what: &str| Failure(format!("It needs {what}."));
    let selector = web_page::optional_selector(&action.selector)?;
    let reference = given(&action.reference).map(Ref::parse).transpose()?;
    if reference.is_some() && selector.is_some() {
        return Err(needs("a `selector` or a `ref`, and not both"));
    }
    let target = |text: Option<&str>| {
        let locator = match reference {
            Some(reference) => Locator::Ref(reference),
            None if selector.is_none() && text.is_none() => return None,
            None => Locator::Matching { selector: selector.clone(), text: text.map(str::to_owned) },
        };
        Some(Target { locator, patience: action.patience() })
    };
    let field = || target(None).ok_or_else(|| needs("a `selector` or a `ref`"));
    let shown = target(given(&action.text));
    let needs_target = || needs("a `selector`, a `ref`, or the `text` that its target shows");
    // Models mix these two up, and no action takes both. An empty one is meant only if there is no other.
    let both = [action.text.as_deref(), action.value.as_deref()];
    let input = both.into_iter().flatten().min_by_key(|text| text.is_empty());

    Ok(match action.kind {
        ActionKind::Click => Step::Click(shown.ok_or_else(needs_target)?),
        ActionKind::Hover => Step::Hover(shown.ok_or_else(needs_target)?),
        ActionKind::Type => {
            Step::Type(field()?, input.ok_or_else(|| needs("the `text` to type"))?.to_owned())
        }
        ActionKind::Select => {
            Step::Select(field()?, input.ok_or_else(|| needs("an option as `value`"))?.to_owned())
        }
        ActionKind::Press => {
            Step::Press(target(None), Chord::parse(input.ok_or_else(|| needs("a key as `text`"))?)?)
        }
        ActionKind::Upload => {
            let path = context.resolve(input.ok_or_else(|| needs("a file's path as `value`"))?);
            if !path.is_file() {
                return Err(Failure(format!("There is no file {}.", path.display())));
            }
            Step::Upload(field()?, path)
        }
        ActionKind::Scroll => match (target(None), input.filter(|distance| !distance.is_empty())) {
            (Some(target), None) => Step::ScrollTo(target),
            (None, None) => Step::Scroll(None, Scroll::ONE_SCREEN),
            (target, Some(distance)) => {
                let needs_distance = || needs("up, down, top, bottom or a number of pixels as `value`");
                Step::Scroll(target, Scroll::parse(distance).ok_or_else(needs_distance)?)
            }
        },
        ActionKind::Wait => match (shown, action.ms) {
            (Some(target), _) => Step::WaitFor(target),
            (None, Some(_)) => Step::Pause(action.patience()),
            (None, None) => return Err(needs("a `selector`, `text` or `ms`")),
        },
    })
}

/// Such as "Step 2 (click `#send`)". What is typed is left out, since it may be a password.
fn name(number: usize, action: &Action) -> String {
    let kind = format!("{:?}", action.kind).to_lowercase();
    let shown = given(&action.text).filter(|_| action.kind != ActionKind::Type);
    match given(&action.selector).or(given(&action.reference)).or(shown) {
        Some(target) => format!("Step {number} ({kind} `{}`)", text::preview(target, MAX_QUOTED_BYTES)),
        None => format!("Step {number} ({kind})"),
    }
}
