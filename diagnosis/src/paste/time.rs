//! When a pasted event or an entry of a log is from.

use jiff::civil::{Date, DateTime, Time};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use regex::Captures;

use crate::evidence::{Clock, Moment};
use crate::pattern::{Pattern, pattern};

/// In `describe` the age follows the reason, and in `get events` it comes before the type. Old
/// tables have two, in either order.
static LAST_SEEN: Pattern = pattern!(
    r"^(?:Normal|Warning) \w+ ((?:\d+[dhms])+) ",
    r"|^(?:[a-z][a-z0-9-]* )?((?:\d+[dhms])+) (?:\(x\d+ over \w+\) )?(?:Normal|Warning) ",
    r"|^(?:[a-z][a-z0-9-]* )?((?:\d+[dhms])+) ((?:\d+[dhms])+) \d+ ",
);
/// klog's own time first, since it is the finest. Then that of journald, and any with a year.
static LOG_TIMES: [Pattern; 3] = [
    pattern!(r"(?-u:\b)[IWEF](\d\d)(\d\d) (\d\d:\d\d:\d\d(?:\.\d+)?)"),
    pattern!(r"^\W*([A-Z][a-z]{2}) (\d\d?) (\d\d:\d\d:\d\d(?:\.\d+)?)"),
    pattern!(r"^.{0,40}?\d{4}[-/](\d\d)[-/](\d\d)[T ](\d\d:\d\d:\d\d(?:\.\d+)?)"),
];
const LEAP_YEAR: i16 = 2000;

pub(super) fn of(record: &str) -> Option<Moment> {
    if let Some(ages) = LAST_SEEN.captures(record) {
        let age = ages.iter().skip(1).flatten().filter_map(|it| age(it.as_str())).min()?;
        return Some(Moment { clock: Clock::Age, time: -age });
    }
    let time = since_new_year(&LOG_TIMES.iter().find_map(|it| it.captures(record))?)?;
    Some(Moment { clock: Clock::Log, time })
}

/// From kubectl's `2d3h` or `45s`.
pub(super) fn age(text: &str) -> Option<SignedDuration> {
    text.parse::<Span>().ok()?.to_duration(SpanRelativeTo::days_are_24_hours()).ok()
}

fn since_new_year(found: &Captures) -> Option<SignedDuration> {
    let (_, [month, day, time]) = found.extract();
    let format = if month.len() == 2 { "%Y %m %d" } else { "%Y %b %d" };
    let date = Date::strptime(format, format!("{LEAP_YEAR} {month} {day}")).ok()?;
    let new_year = DateTime::from(date.first_of_year());
    Some(date.to_datetime(time.parse::<Time>().ok()?).duration_since(new_year))
}
