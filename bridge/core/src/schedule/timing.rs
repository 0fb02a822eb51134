//! When a job runs. Nothing here reads the clock.

use std::time::Duration;

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use gangway_protocol::text;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use crate::Error;

/// The fields of a crontab line, each with the number of its values.
const FIELDS: [(&str, u32); 5] = [("minute", 60), ("hour", 24), ("day", 31), ("month", 12), ("weekday", 7)];

/// A crontab line in a time zone.
pub(super) struct Schedule {
    cron: Cron,
    zone: TimeZone,
}

/// What has come due, up to now.
#[derive(Debug, PartialEq)]
pub(super) struct Due {
    /// The newest occurrence.
    pub latest: Timestamp,
    /// Whether that is too long ago to run.
    pub is_stale: bool,
    pub next: Option<Timestamp>,
}

impl Schedule {
    /// As in crontab, a job at fixed times runs once for each, whatever the clocks do, and one with `*` or `/` in its
    /// time follows the clock.
    pub fn parse(line: &str, zone: &TimeZone) -> Result<Self, Error> {
        let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
        let parser = parser.fixed_time_rule(FixedTimeRule::NoWildcard).sloppy_ranges(true).build();
        let cron = parser.parse(line.trim()).map_err(|error| {
            Error::Invalid(format!(
                "`schedule` takes five fields (minute, hour, day, month, weekday), such as \"15 8 * * 1-5\": {error}"
            ))
        })?;
        Ok(Self { cron, zone: zone.clone() })
    }

    /// A step starts again with its field, so `*/90` minutes would run hourly. That is refused here and not in
    /// [`Self::parse`], so that a stored job with such a step goes on running.
    pub fn parse_new(line: &str, zone: &TimeZone) -> Result<Self, Error> {
        let schedule = Self::parse(line, zone)?;
        for (field, (name, size)) in line.split_whitespace().zip(FIELDS) {
            let mut steps =
                field.split([',', '#']).filter_map(|part| part.split_once('/')?.1.parse::<u32>().ok());
            if let Some(step) = steps.find(|step| *step > size) {
                return Err(Error::Invalid(format!(
                    "`schedule` takes a step of at most {size} in its {name} field, not {step}, since a step starts \
                     again with its field: use a step in a larger field, list the times, or make several jobs"
                )));
            }
        }
        Ok(schedule)
    }

    pub fn after(&self, time: Timestamp) -> Option<Timestamp> {
        let next =
            self.cron.find_next_occurrence(&whole_seconds(time).to_zoned_datetime(self.zone.clone()), false);
        Some(next.ok()?.timestamp())
    }

    fn up_to(&self, time: Timestamp) -> Option<Timestamp> {
        let last = self
            .cron
            .find_previous_occurrence(&whole_seconds(time).to_zoned_datetime(self.zone.clone()), true);
        Some(last.ok()?.timestamp())
    }
}

impl Due {
    /// However many occurrences have passed since `first`, at most one runs.
    pub fn at(now: Timestamp, first: Timestamp, schedule: Option<&Schedule>, grace: Duration) -> Self {
        let latest =
            schedule.and_then(|schedule| schedule.up_to(now)).map_or(first, |latest| latest.max(first));
        Self {
            latest,
            is_stale: latest + grace < now,
            next: schedule.and_then(|schedule| schedule.after(now)),
        }
    }
}

/// A time with neither an offset nor a zone in brackets is in `zone`.
pub(super) fn moment(given: &str, zone: &TimeZone) -> Result<Timestamp, Error> {
    let local =
        || Some(given.trim().parse::<DateTime>().ok()?.to_zoned_datetime(zone.clone()).ok()?.timestamp());
    let zoned = || Some(given.trim().parse::<ZonedDateTime>().ok()?.timestamp());
    given.trim().parse().ok().or_else(zoned).or_else(local).ok_or_else(|| {
        Error::Invalid(format!(
            "`at` takes a date and time such as 2030-01-31T07:00, not {:?}",
            text::preview(given, 80)
        ))
    })
}

pub(crate) fn local(time: Timestamp, zone: &TimeZone) -> String {
    time.to_zoned_datetime(zone.clone()).strftime("%a %F %H:%M %Q").to_string()
}

fn whole_seconds(time: Timestamp) -> Timestamp {
    Timestamp::from_second(time.as_second()).unwrap_or(time)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn schedule(line: &str, zone: &str) -> Schedule {
        Schedule::parse(line, &TimeZone::get(zone).unwrap()).unwrap()
    }

    fn runs(line: &str, zone: &str, from: &str, count: usize) -> String {
        let schedule = schedule(line, zone);
        let times =
            std::iter::successors(from.parse().ok(), |time| schedule.after(*time)).skip(1).take(count);
        let shown = times
            .map(|time| time.to_zoned_datetime(schedule.zone.clone()).strftime("%a %d %H:%M%z").to_string());
        shown.collect::<Vec<_>>().join(", ")
    }

    #[test]
    fn a_job_keeps_to_its_zone_and_runs_once_when_the_clocks_change() {
        assert_eq!(runs("0 7 * * *", "Asia/Kathmandu", "2027-01-01T01:15:00.5Z", 1), "Sat 02 07:00+0545");
        let berlin = |line, from, count| runs(line, "Europe/Berlin", from, count);
        assert_eq!(berlin("30 2 * * *", "2027-03-27T12:00Z", 2), "Sun 28 03:00+0200, Mon 29 02:30+0200");
        assert_eq!(berlin("30 2 * * *", "2027-10-30T12:00Z", 2), "Sun 31 02:30+0200, Mon 01 02:30+0100");
        assert_eq!(berlin("30 2,14 * * *", "2027-10-30T13:00Z", 2), "Sun 31 02:30+0200, Sun 31 14:30+0100");
        assert_eq!(berlin("30 * * * *", "2027-10-31T00:00Z", 2), "Sun 31 02:30+0200, Sun 31 02:30+0100");
        let kathmandu = TimeZone::get("Asia/Kathmandu").unwrap();
        for given in [
            "2027-01-02 07:00",
            "2027-01-02T01:15:00Z",
            " 2027-01-02T02:15+01:00",
            "2027-01-02T10:15[Asia/Tokyo]",
        ] {
            assert_eq!(moment(given, &kathmandu).unwrap().to_string(), "2027-01-02T01:15:00Z");
        }
    }

    #[test]
    fn weekdays_are_numbered_as_in_crontab() {
        let days = |line, count| runs(line, "UTC", "2027-01-01T12:00Z", count).replace(" 08:15+0000", "");
        assert_eq!(days("15 8 * * 1-5", 6), "Mon 04, Tue 05, Wed 06, Thu 07, Fri 08, Mon 11");
        assert_eq!(days("15 8 * * 0", 2), "Sun 03, Sun 10");
        assert_eq!(days("15 8 * * 7", 2), "Sun 03, Sun 10");
        assert_eq!(days("15 8 * * 5-7", 4), "Sat 02, Sun 03, Fri 08, Sat 09");
        assert_eq!(days("15 8 5 * mon", 3), "Mon 04, Tue 05, Mon 11");
        for line in ["", "* * * *", "* * * * * *", "60 * * * *", "* * * * 8", "daily"] {
            assert!(Schedule::parse(line, &TimeZone::UTC).is_err(), "{line}");
        }
    }

    #[test]
    fn a_new_step_must_fit_its_field() {
        for (line, expected) in [
            ("*/90 * * * *", "at most 60 in its minute field, not 90"),
            ("5,10-50/61 * * * *", "at most 60 in its minute field"),
            ("0 */36 * * *", "at most 24 in its hour field"),
            ("0 0 */45 * *", "at most 31 in its day field"),
            ("0 0 1 */18 *", "at most 12 in its month field"),
            ("0 0 * * */14", "at most 7 in its weekday field"),
        ] {
            let problem = Schedule::parse_new(line, &TimeZone::UTC).err().unwrap().to_string();
            assert!(problem.contains(expected), "{problem}");
            assert!(Schedule::parse(line, &TimeZone::UTC).is_ok(), "{line}");
        }
        for line in ["*/60 */24 */31 */12 *", "*/15 9-17/2 * * */7", "@daily"] {
            assert!(Schedule::parse_new(line, &TimeZone::UTC).is_ok(), "{line}");
        }
    }

    #[test]
    fn after_downtime_one_occurrence_runs_if_it_is_recent() {
        let time = |text: &str| format!("2027-01-0{text}Z").parse::<Timestamp>().unwrap();
        let due = |line: Option<&str>, now| {
            let schedule = line.map(|line| schedule(line, "UTC"));
            let due = Due::at(time(now), time("1T07:00"), schedule.as_ref(), Duration::from_mins(15));
            (due.latest, due.is_stale, due.next)
        };
        assert_eq!(due(Some("0 7 * * *"), "1T07:02"), (time("1T07:00"), false, Some(time("2T07:00"))));
        assert_eq!(due(Some("0 * * * *"), "3T07:10"), (time("3T07:00"), false, Some(time("3T08:00"))));
        assert_eq!(due(Some("0 * * * *"), "3T07:20"), (time("3T07:00"), true, Some(time("3T08:00"))));
        assert_eq!(due(None, "1T07:16"), (time("1T07:00"), true, None));
    }
}
